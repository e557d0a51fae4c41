"""Whose samples they are: cgroups, units, containers and command lines; and keeping some out."""

import collections
import os
import re
import sys
import tempfile
from pathlib import Path

from harness import EVERY_FAULT, Test, matching, remove_cgroups

ID = "0123456789abcdef" * 4
# A shell's words for moving itself, and for taking a known number of page faults.
ENTER = 'echo $$ >"{}/cgroup.procs"'.format
FAULTS = "./faults {} </dev/null >/dev/null".format


class Who(Test):
    def setUp(self):
        super().setUp()
        self.build("faults.c")

    def new_old_style_cgroup(self):
        self.need_root()
        mounts = re.findall(r"^\S+ (\S+) cgroup rw\S*name=systemd",
                            Path("/proc/mounts").read_text(), re.M)
        if not mounts or "tracefs" not in Path("/proc/filesystems").read_text():
            self.skipTest("needs the hybrid layout and tracefs; tests/vm has both")
        top = Path(tempfile.mkdtemp(prefix="opsight-test-", dir=mounts[0]))
        self.addCleanup(remove_cgroups, top)
        return top

    def touches_by(self, key, *words):
        """In hundreds, since the kernel may add a few faults of its own."""
        found = collections.Counter()
        for row in self.report(f"--by={key},symbol", f"app:{self.dir}/*", *words)["rows"]:
            if row["symbol"] == "touch":
                found[row[key]] += row["samples"]
        return {name: count // 100 for name, count in found.items()}


class Cgroups(Who):
    def come_and_go(self, top):
        """A script of short processes, in cgroups that are gone before anyone could look."""
        steps = []
        for name, count in (("web.service", 100), (f"docker-{ID}.scope", 200),
                            ("web.service", 400)):
            steps += [f"mkdir {top / name}", ENTER(top / name), FAULTS(count), ENTER(top),
                      f"rmdir {top / name}"]
        return "; ".join(steps)

    def assert_came_and_went(self, top):
        self.assertEqual(self.touches_by("cgroup", f"cgroup:{top.name}"), {
            f"/{top.name}/web.service": 5, f"/{top.name}/docker-{ID}.scope": 2})

    def test_units_and_containers_under_the_daemon(self):
        top = self.new_cgroup()
        (top / "old.service").mkdir()
        elder = self.hold("./faults", 800)
        (top / "old.service/cgroup.procs").write_text(str(elder.pid))
        self.start_counting()
        self.finish(elder)
        (top / "old.service").rmdir()
        self.execute("sh", "-ec", self.come_and_go(top))
        self.opcontrol("--dump")

        units = {"old.service": 8, "web.service": 5, f"docker-{ID}.scope": 2}
        self.assertEqual(self.touches_by("unit"), units)
        self.opcontrol("--shutdown")
        self.assertEqual(self.touches_by("unit"), units)
        self.assertEqual(self.touches_by("unit", "--timeline"), units)
        self.assertEqual(self.touches_by("container"), {"[none]": 13, ID: 2})
        self.assertEqual(self.touches_by("unit", "unit:web"), {"web.service": 5})
        self.assertEqual(self.touches_by("container", "container:012345"), {ID: 2})
        self.assertEqual(self.touches_by("unit", f"cgroup:{top}"), units)
        self.assertRegex(self.opreport("--by=container", f"cgroup:{top}").out, f"(?m) {ID[:12]}$")
        changes = self.opreport("--by=unit", f"cgroup:{top}", "{", "unit:web", "}", "{", "}").out
        self.assertRegex(changes, r"(?m)\+0\.0% ~ web\.service$")
        self.assert_refused("opreport", "--by=cmdline", saying="--record-cmdline")

    def test_process_that_is_moved_in_the_middle_of_its_life(self):
        top = self.new_cgroup()
        (self.dir / "move.py").write_text(f"""import mmap, os
for place, pages in (("{top}", 3000), ("{top}/below", 5000)):
    open(place + "/cgroup.procs", "w").write(str(os.getpid()))
    memory = mmap.mmap(-1, pages * mmap.PAGESIZE)
    for page in range(pages):
        memory[page * mmap.PAGESIZE] = 1
""")
        self.operf(*EVERY_FAULT, sys.executable, "move.py")
        rows = self.report("--by=cgroup,pid", f"cgroup:{top}")["rows"]
        self.assertEqual([(row["cgroup"], row["samples"] // 1000, row["tgid"]) for row in rows],
                         [(f"/{top.name}/below", 5, rows[0]["tgid"]),
                          (f"/{top.name}", 3, rows[0]["tgid"])])

    def test_daemon_follows_a_cgroup_that_is_made_again(self):
        top = self.new_cgroup()
        service = top / "below"
        self.start_counting(f"--cgroup={service}")
        self.execute_in(service, "./faults", 100)
        service.rmdir()
        service.mkdir()
        self.wait_until(lambda: self.log().count("sampling page-faults") == 2, "it begins anew")
        self.execute_in(service, "./faults", 200)
        self.opcontrol("--dump")
        self.assertEqual(self.touches_by("cgroup"), {f"/{top.name}/below": 3})
        self.assert_accounted(self.status())

    def test_without_privileges(self):
        top = self.new_cgroup()
        self.drop_privileges()
        for path in (top, top / "cgroup.procs"):
            os.chown(path, self.user["user"], -1)
        self.session = self.home / "session"
        self.need_to_sample("task")
        self.execute_in(top, self.build("become.c"), *self.command_line(
            "operf", "--event=page-faults:1:0:0:1", "sh", "-ec", self.come_and_go(top)))
        self.assert_came_and_went(top)

    def test_systemds_own_hierarchy_on_the_hybrid_layout(self):
        top = self.new_old_style_cgroup()
        self.operf(*EVERY_FAULT, "sh", "-ec", self.come_and_go(top))
        self.assert_came_and_went(top)


class Exclusion(Who):
    def test_nothing_of_the_workload_reaches_the_store(self):
        top = self.new_cgroup()
        hidden = top / "hidden"
        self.named("classified_work")
        self.build("jit.c", name="classified_jit")
        self.start("--frequency=2000", f"--cgroup={top}", "--record-cmdline", "--slice=1d",
                   f"--exclude-cgroup=/no/such,{hidden}",
                   f"--exclude-cgroup=/nor/this,{top}/below")
        make = f"mkdir -p {hidden}/below; {ENTER(hidden / 'below')}"
        remove = f"{ENTER(top)}; rmdir {hidden}/below {hidden}"
        (self.dir / "script").write_text(f"""{make}; ./classified_work 100 </dev/null; {remove}
            {make}; ./classified_jit anon 'map:@0 10 classified_code\n' fork run:0:100 join
            {remove}; {FAULTS(20000)}""")
        done = self.execute("sh", "-e", "script")
        self.opcontrol("--dump")
        for path in re.findall(r"(?m)^/tmp/perf-\d+\.map$", done.err):
            Path(path).unlink(missing_ok=True)

        status = self.status()
        self.assert_accounted(status)
        self.assert_rate(status["filtered"], 200, 2000)
        self.assertEqual(re.findall(r"there is no cgroup (\S+)", self.log()),
                         ["/no/such", f"/{top.name}/hidden", "/nor/this"])
        self.assertIn("./faults 20000", self.opreport("--by=cmdline").out)
        self.assertEqual(list(self.session.glob("images/*.jit")), [])
        # A live table, unlike a slice, is not compressed.
        for path in (*self.files("*.live"), *self.session.glob("images/*")):
            self.assertNotIn(b"classified", path.read_bytes(), path)
        self.assertEqual(self.files("*.slice"), [])

    def test_systemds_own_hierarchy_where_moves_are_not_reported(self):
        top = self.new_old_style_cgroup()
        self.drop_privileges()
        for path in (top, top / "cgroup.procs"):
            os.chown(path, self.user["user"], -1)
        self.session = self.home / "session"
        self.named("public")
        self.named("classified")
        self.operf(f"--exclude-cgroup={top}", "sh", "-ec", f"""exec </dev/null
            ({ENTER(top).replace("$$", "0")}; exec ./classified 200); ./public 500""")
        stacks = self.folded()
        self.assertEqual(matching(stacks, "classified"), 0)
        self.assertGreater(matching(stacks, ";public$"), 0)

    def test_jit_that_moves_in_gives_no_more_names(self):
        top = self.new_cgroup()
        self.build("jit.c")
        self.named("marker")
        report = " ".join(map(str, self.command_line("opreport", "comm:marker")))
        move = (f"sh:./marker 20 </dev/null; until {report} && grep -q public session/images/*.jit;"
                f" do sleep 0.05; done >/dev/null 2>&1; echo $PPID >{top}/cgroup.procs")
        done = self.operf(f"--exclude-cgroup={top}", "./jit", "anon", "map:@0 10 public\n",
                          "run:0:100", move, "run:1:50", "map:@1 10 classified\n", "run:1:50")
        for path in re.findall(r"(?m)^/tmp/perf-\d+\.map$", done.err):
            Path(path).unlink(missing_ok=True)
        (log,) = self.session.glob("images/*.jit")
        self.assertEqual(re.findall(rb"public|classified", log.read_bytes()), [b"public"])


class CommandLines(Who):
    def test_each_run_of_a_program_is_a_row_and_text_stays_text(self):
        self.named("work")
        long = [f"-I/directory/{number}" for number in range(3000)]
        self.operf("--record-cmdline", "sh", "-c", """
            ./work 200 small.c </dev/null & ./work 200 "$0" </dev/null &
            exec ./work 400 "$@" large.c </dev/null""", "\x1b[2J\n\udcff\"", *long)
        rows = self.report("--by=cmdline", "app:work")["rows"]
        shares = {row["cmdline"][-10:]: round(row["percent"] / 25) for row in rows[:3]}
        self.assertEqual(shares, {"99 large.c": 2, "00 small.c": 1, '\x1b[2J\n\\xff"': 1})
        self.assertRegex(rows[0]["cmdline"], r"\A\./work 400 -I/directory/0 .* \.\.\. ")
        self.assertEqual(len(rows[0]["cmdline"]), 16 << 10)
        self.assertIn('./work 200 \\x1b[2J\\x0a\\xff"\n', self.opreport("--by=cmdline").out)

    def test_process_from_before_the_start_and_its_next_program(self):
        top = self.new_cgroup()
        self.named("work")
        elder = self.hold("sh", "-c", "echo ready; read line; i=0; while [ $i -lt 30000 ]; "
                          "do i=$((i + 1)); done; exec ./work 200")
        (top / "cgroup.procs").write_text(str(elder.pid))
        self.start("--frequency=2000", f"--cgroup={top}", "--record-cmdline")
        self.finish(elder)
        self.opcontrol("--dump")
        rows = self.report("--by=comm,cmdline")["rows"]
        self.assertEqual({(row["comm"], row["cmdline"][:10]) for row in rows
                          if row["samples"] > 5}, {("sh", "sh -c echo"), ("work", "./work 200")})

    def test_exec_that_was_lost_does_not_label_the_program_before_it(self):
        top = self.new_cgroup()
        self.build("flood.c")
        self.named("work")
        (self.dir / "script").write_text("""i=0
            while [ $i -lt 30000 ]; do i=$((i + 1)); done
            ./flood 1000 </dev/null >/dev/null; exec ./work 100""")
        daemon = self.start("--frequency=1000", "--callgraph=0", "--ring-size=64K",
                            f"--cgroup={top}", "--record-cmdline")
        with self.stopped(daemon):
            later = self.hold("taskset", "--cpu-list", min(os.sched_getaffinity(0)), "sh", "-c",
                              f"{ENTER(top)}; exec sh script")
        self.opcontrol("--dump")
        self.finish(later)
        self.opcontrol("--dump")
        rows = self.report("--by=comm,cmdline", f"tgid:{later.pid}")["rows"]
        self.assertEqual({row["comm"] for row in rows if row["cmdline"] == "./work 100"}, {"work"})


class Memory(Test):
    def test_rare_stacks_fold_visibly_and_the_total_stays(self):
        self.build("sprawl.c")
        self.need_to_sample("system")
        self.operf(*EVERY_FAULT, "-g", "--unwind=fp", "--max-memory=16M", "./sprawl", 10000)
        stacks = self.folded()
        self.assertIn(matching(stacks, r";(touch|\[folded\])$"), range(10000, 10020))
        self.assertGreater(matching(stacks, r";main;(descend;){41}touch$"), 100)
        self.assertGreater(matching(stacks, r"^sprawl;\[folded\];touch$"), 1000)
        said = re.search(r"(\d+) samples .* \[folded\].* --max-memory", self.opreport("-l").err)
        self.assertEqual(int(said[1]), matching(stacks, r"\[folded\]"))
