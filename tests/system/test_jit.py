"""Names for generated code: perf maps and jitdump, from a scripted JIT and from real ones."""

import os
import re
import shutil
import subprocess
from pathlib import Path

from harness import PROGRAMS, UserCodeTest, matching

UNNAMED = r";(anon|\[jit\])\+0x[0-9a-f]+$"
PRIVATE_TMP = ("unshare", "--mount", "--pid", "--fork", "sh", "-ec",
               'mount --bind tmp /tmp; exec "$@"', "sh")


class Jit(UserCodeTest):
    def setUp(self):
        super().setUp()
        self.build("jit.c")

    def remove_maps(self, process):
        for path in set(re.findall(r"^/tmp/perf-\d+\.map$", process.err, re.M)):
            Path(path).unlink(missing_ok=True)

    def profile(self, *steps, memory="anon"):
        """The map is gone by the time of the report."""
        done = self.operf("./jit", memory, *steps)
        self.remove_maps(done)
        self.warnings = done.err
        return self.folded()

    def assert_in_turn(self, stacks, milliseconds):
        """No name has more than its time, and most of that is not left in doubt."""
        total = sum(milliseconds.values())
        self.assertGreater(stacks.total(), total)
        for name, share in milliseconds.items():
            found = matching(stacks, f";{name}$") / stacks.total() * total
            self.assertTrue(0.5 * share < found < 1.08 * share, f"{name}: {stacks.most_common(5)}")

    def need_container(self):
        self.need_root()
        (self.dir / "tmp").mkdir(exist_ok=True)
        if self.execute(*PRIVATE_TMP, "true", status=None).returncode:
            self.skipTest("cannot make mount and pid namespaces")


class PerfMap(Jit):
    def test_ways_to_write_a_line(self):
        stacks = self.profile(
            "map:\ufeff@0 10 plain\n0x@1 0X10 with  two spaces \r\n\n  @2\t10\ttabs\nno line\n",
            "map:@3 ffffffffffffffffff overflow\n@3 0 empty\n@3 10 semi;colon\x1b\n",
            *(f"run:{slot}:100" for slot in range(4)))
        self.assert_shares(stacks, {";plain$": 25, ";with  two spaces$": 25, ";tabs$": 25,
                                    ";semi:colon $": 25})

    def test_in_a_memfd(self):
        self.assert_shares(self.profile("map:@0 10 cached\n", "run:0:200", memory="memfd"),
                           {";cached$": 100})

    def test_function_that_is_compiled_twice_is_one_row(self):
        self.profile("map:@0 10 twice\n@1 10 twice\n", "run:0:100", "run:1:100")
        self.assertGreater(self.report("-l")["rows"][0]["percent"], 90)

    def test_size_is_respected(self):
        self.assert_shares(self.profile("map:@0 100 before\n", "run:1:200"), {UNNAMED: 100})
        self.assertIn("its JIT has not named that code", self.opreport("-l").err)

    def test_without_a_map_the_report_says_how_to_get_one(self):
        self.profile("run:0:100")
        self.assertIn("--perf-basic-prof", self.opreport("-l").err)

    def test_half_a_line_waits_for_the_rest(self):
        stacks = self.profile("map:@0 10 first ha", "run:0:150", "map:lf\n@1 10 never fini",
                              "run:1:150")
        self.assert_shares(stacks, {";first half$": 50, UNNAMED: 50, "first ha$|never": 0})
        self.assertIn("the last line of its perf map is ignored", self.warnings)

    def test_written_only_at_the_exit(self):
        self.assert_shares(self.profile("run:0:200", "map:@0 10 late\n"), {";late$": 100})

    def test_line_does_not_name_what_ran_there_long_before(self):
        stacks = self.profile("map:@1 10 named\n", "run:0:200", "run:1:300", "map:@0 10 later\n")
        self.assert_shares(stacks, {UNNAMED: 40, ";named$": 60, ";later$": 0})

    def test_parent_that_leaves_its_child_to_run(self):
        self.remove_maps(self.operf("sh", "-c", '"$@" | cat', "sh", "./jit", "anon",
                                    "map:@0 10 bequeathed\n", "sh:sleep 0.2", "detach",
                                    "sh:sleep 0.2", "run:0:200"))
        self.assert_shares(self.folded(), {";bequeathed$": 95})

    def test_deleted_while_the_process_lives(self):
        self.assert_shares(self.profile("map:@0 10 brief\n", "run:0:200",
                                        "sh:rm /tmp/perf-$PPID.map", "run:0:100"), {";brief$": 100})

    def test_reused_address_has_the_name_of_its_time(self):
        stacks = self.profile("map:@0 10 first\n", "run:0:600", "map:@0 10 second\n", "run:0:400",
                              "map:@0 10 third\n", "run:0:500")
        self.assert_in_turn(stacks, {"first": 600, "second": 400, "third": 500})

    def test_reuse_that_cannot_be_dated_stays_unnamed(self):
        stacks = self.profile("run:0:200", "run:1:200",
                              "map:@0 10 one\n@1 10 same\n@0 10 other\n@1 10 same\n")
        self.assert_shares(stacks, {UNNAMED: 50, ";same$": 50, ";(one|other)$": 0})
        self.assertIn("reused their addresses", self.opreport("-l").err)

    def test_between_two_snapshots_only_what_both_say_counts(self):
        stacks = self.profile("map:@0 10 old\n@1 10 steady\n", "run:1:200", "run:0:200",
                              "rewrite:@0 10 new\n@1 10 steady\n", "sh:sleep 0.1", "run:0:200")
        self.assert_shares(stacks, {";steady$": 33, UNNAMED: 33, ";new$": 33, ";old$": 0})

    def test_child_has_its_parents_names_and_its_own(self):
        stacks = self.profile("map:@0 10 inherited\n", "run:0:100", "fork", "map:@1 10 childs\n",
                              "run:0:100", "run:1:200", "run:2:200", "join",
                              "map:@1 10 parents\n@2 10 later\n", "run:1:200")
        self.assert_shares(stacks, {";inherited$": 25, ";childs$": 25, ";parents$": 25,
                                    UNNAMED: 25, "later": 0})

    def test_written_before_the_daemon_starts(self):
        process = self.hold("./jit", "anon", "map:@0 10 long running\n", "wait", "run:0:300")
        self.start("--frequency=1000")
        self.remove_maps(self.finish(process))
        self.opcontrol("--dump")
        row = self.report("-l", f"tgid:{process.pid}")["rows"][0]
        self.assertEqual((row["symbol"], row["image"], row["address"]),
                         ("long running", f"[jit] (tgid:{process.pid})", "0x200000000"))

    def test_without_privileges(self):
        self.drop_privileges()
        self.session = self.home / "session"
        self.assert_shares(self.profile("map:@0 10 mine\n", "run:0:200"), {";mine$": 100})


class Containers(Jit):
    def profile(self, *steps):
        self.operf(*PRIVATE_TMP, "./jit", "anon", *steps)
        return self.folded()

    def leave_stale_map(self):
        self.need_container()
        stale = self.dir / "tmp/perf-1.map"
        stale.write_text("200000000 10 stale\n200000100 10 stale\n")
        os.utime(stale, (stale.stat().st_mtime - 5,) * 2)

    def test_own_pid_and_own_tmp(self):
        self.need_container()
        self.assert_shares(self.profile("run:0:200", "map:@0 10 boxed\n"), {";boxed$": 100})
        self.assertTrue((self.dir / "tmp/perf-1.map").exists())

    def test_stale_map_is_ignored(self):
        self.leave_stale_map()
        self.assert_shares(self.profile("run:0:200"), {UNNAMED: 100, "stale": 0})

    def test_stale_map_that_is_appended_to_or_replaced(self):
        for step in ("map", "rewrite"):
            self.leave_stale_map()
            stacks = self.profile("sh:sleep 0.3", f"{step}:@0 10 fresh\n", "run:1:200", "run:0:200")
            self.assert_shares(stacks, {";fresh$": 50, UNNAMED: 50, "stale": 0})

    def test_without_a_tmp_it_does_not_get_the_map_of_our_pid_1(self):
        self.need_container()
        self.build("jit.c", "-static", name="bare/jit")
        self.execute(*PRIVATE_TMP[:2], "sh", "-ec", """exec 3<"$0"/operf; mount --bind tmp /tmp
            /proc/self/fd/3 -d session sh -c '
            (sleep 0.1; echo 200000000 10 hosts >/tmp/perf-1.map) &
            unshare --pid --fork chroot bare /jit anon run:0:400'""", self.commands)
        self.assert_shares(self.folded(), {UNNAMED: 100, ";hosts$": 0})

    def test_next_container_does_not_name_the_one_before(self):
        self.need_container()
        self.operf("sh", "-ec", '''"$@" run:0:200
                   "$@" "rewrite:@0 10 second\n" run:0:200''', "sh", *PRIVATE_TMP, "./jit", "anon")
        self.assert_shares(self.folded(), {";second$": 50, UNNAMED: 50})


class Jitdump(Jit):
    def test_reused_address_has_the_name_of_its_time(self):
        turns = [step for _ in range(4)
                 for step in ("load:0:heavy one", "run:0:120", "load:0:light", "run:0:40")]
        stacks = self.profile("dump", *turns, "sh:rm jit-*.dump")
        self.assert_in_turn(stacks, {"heavy one": 480, "light": 160})

    def test_moved_code_takes_its_name_along(self):
        stacks = self.profile("dump", "load:0:nomad", "run:0:100", "move:0:1", "run:1:100",
                              "move:1:2", "run:2:100", "run:0:100", memory="memfd")
        self.assert_shares(stacks, {";nomad$": 75, UNNAMED: 25})

    def test_code_has_no_name_before_it_is_loaded(self):
        self.assert_shares(self.profile("dump", "run:0:200", "load:0:later", "run:0:200"),
                           {";later$": 50, UNNAMED: 50})

    def test_in_a_directory_whose_path_is_too_long(self):
        process = self.hold("python3", "-c", """import os, sys
for _ in range(22):
    os.mkdir(200 * "d")
    os.chdir(200 * "d")
os.execv(sys.argv[1], sys.argv[1:])""", self.dir / "jit", "anon", "dump", "wait", "run:0:100")
        self.addCleanup(subprocess.run, ["rm", "-r", self.dir / (200 * "d")])
        self.start("--frequency=2000")
        self.finish(process)
        self.opcontrol("--dump")
        self.assertGreater(self.total(f"tgid:{process.pid}"), 100)

    def test_in_a_container(self):
        self.need_container()
        self.operf(*PRIVATE_TMP, "./jit", "anon", "dump", "load:0:boxed", "run:0:200")
        self.assert_shares(self.folded(), {";boxed$": 100})


class RealOnes(UserCodeTest):
    is_slow = True

    def need(self, *commands):
        for command in commands:
            if not shutil.which(command):
                self.skipTest(f"needs {command}")

    def assert_three_to_one(self, *specification):
        stacks = self.folded(*specification)
        heavy, light = (matching(stacks, f"{name}Work[^;]*$") for name in ("heavy", "light"))
        self.assertGreater(heavy, 1000, stacks.most_common(5))
        self.assertAlmostEqual(heavy / (heavy + light), 0.75, delta=0.1)

    def run_and_remove_map(self, *command):
        pid = self.operf("sh", "-c", 'echo $$; exec "$@"', "sh", *command).out.split()[0]
        Path(f"/tmp/perf-{pid}.map").unlink(missing_ok=True)

    def test_node(self):
        self.need("node")
        for option in ("--perf-basic-prof", "--perf-prof"):
            self.run_and_remove_map("node", option, PROGRAMS / "hot.js")
            self.assert_three_to_one()

    def java(self, *options):
        self.need("java", "javac", "jcmd")
        self.execute("javac", "-d", ".", PROGRAMS / "Hot.java")
        return "java", "-XX:CompileCommand=quiet", "-XX:CompileCommand=dontinline,Hot::*", \
            "-XX:+UnlockDiagnosticVMOptions", *options, "Hot"

    def test_jvm_that_writes_its_map_at_the_exit(self):
        self.run_and_remove_map(*self.java("-XX:+DumpPerfMapAtExit"))
        self.assert_three_to_one()

    def test_jvm_that_is_asked_for_its_map(self):
        command = self.java()
        self.start("--frequency=4000", "--callgraph=0")
        process = self.hold(*command)
        self.addCleanup(Path(f"/tmp/perf-{process.pid}.map").unlink, missing_ok=True)
        self.execute("jcmd", process.pid, "Compiler.perfmap")
        self.opcontrol("--dump")
        self.assert_three_to_one(f"tgid:{process.pid}")
