"""libopagent and the JVMTI agent, and the source lines of generated code."""

import collections
import os
import re
import shutil
import stat

from harness import PROGRAMS, Run, UserCodeTest

FUNCTIONS = {"op_open_agent", "op_close_agent", "op_write_native_code", "op_unload_native_code",
             "op_write_debug_line_info", "op_major_version", "op_minor_version"}
UNNAMED = r"^(anon|\[jit\])\+0x"


def library(name):
    return Run.commands.parent / "lib/oprofile" / name


class WithLines(UserCodeTest):
    def setUp(self):
        super().setUp()
        self.tmp = self.dir / "tmp"
        self.tmp.mkdir()
        self.tmp.chmod(0o1777)
        self.environment["TMPDIR"] = str(self.tmp)
        self.directory = self.tmp / f".opagent-{os.geteuid()}"

    def places(self, *specification):
        """Samples in generated code, by "SYMBOL FILE:LINE" or "SYMBOL (no lines)"."""
        found = collections.Counter()
        text = self.opreport("--by=image,symbol,line", *specification).out
        for count, symbol, line in re.findall(
                r"^ *(\d+) .*?  (?:\[jit\]|anon) \(tgid:.*?\)  +(.*?)  +(\S.*)$", text, re.M):
            found[f"{symbol} {line}"] += int(count)
        return found


class Agent(WithLines):
    def setUp(self):
        super().setUp()
        shutil.copy(library("libopagent.so.1"), self.dir)
        self.build("agent.c", f"-L{library('')}", "-Wl,--no-as-needed,-rpath,$ORIGIN", "-lopagent")

    def profile(self, *steps, failures="", under=()):
        self.assertEqual(self.operf(*under, "./agent", *steps).out, failures)
        return self.places()

    def assert_equal_parts(self, places, *patterns):
        self.assert_shares(places, {pattern: 100 / len(patterns) for pattern in patterns})

    def test_abi(self):
        self.need_tools("readelf")
        text = self.execute("readelf", "-dW", "--dyn-syms", library("libopagent.so")).out
        self.assertIn("soname: [libopagent.so.1]", text)
        self.assertEqual(re.findall(r"NEEDED.*\[(lib.*)\]", text), ["libc.so.6"])
        self.assertEqual(set(re.findall(r"GLOBAL +DEFAULT +\d+ (\S+)", text)),
                         {f"{name}@@OPAGENT_1.0" for name in FUNCTIONS})

    def test_header_suits_old_c_and_cxx(self):
        for compiler, language, standard in ("cc", "c", "c89"), ("c++", "c++", "c++98"):
            self.execute(compiler, "-x", language, f"-std={standard}", "-pedantic-errors",
                         "-fsyntax-only", PROGRAMS / "../../libopagent/opagent.h")

    def test_wrong_calls(self):
        results = dict(line.strip().split(": ")
                       for line in self.execute("./agent", "misuse").out.splitlines())
        self.assertEqual(results.pop("version"), "1.0")
        for harmless in "no lines", "no file", "no size", "never loaded", "close":
            self.assertEqual(results.pop(harmless), "0", harmless)
        self.assertEqual(list(results.values()), ["-1 EINVAL"] * 9)

    def test_open_fails_with_errno(self):
        done = self.execute("sh", "-c", "ulimit -f 0; exec ./agent", status=1)
        self.assertEqual(done.out, "open: EFBIG\n")
        self.assertEqual(list(self.directory.iterdir()), [])

    def test_lines_before_and_after_the_code_reach_all_reports(self):
        (self.dir / "a.toy").write_text("".join(f"text {line}\n" for line in range(1, 10)))
        places = self.profile("lines:0:a.toy:3,4", "load:0:2:early", "load:2:2:late", "run:2:50",
                              "reopen", "lines:2:a.toy:7,8", "load:4:1:bare",
                              *(f"run:{slot}:50" for slot in (0, 1, 3, 4)))
        self.assert_equal_parts(places, "early a.toy:3", "early a.toy:4", "late a.toy:7",
                                "late a.toy:8", r"bare \(no lines\)")
        listing = self.opreport("-l", "-g").out
        self.assertRegex(listing, r"a\.toy:3 +\[jit\] \(tgid:\d+\) +early\n")
        self.assertRegex(listing, r"a\.toy:7 +\[jit\] \(tgid:\d+\) +late\n")
        done = self.opannotate("--source", "--include-file=a.toy")
        self.assertEqual(
            {f"a.toy:{line}": int(count)
             for count, line in re.findall(r"^ *(\d+) +[\d.]+ :text (\d)", done.out, re.M)},
            {place.split()[1]: count for place, count in places.items() if "a.toy" in place})
        self.assertIn("its JIT gave that code no source lines", done.err)
        self.opcontrol("--verify")

    def test_reused_address_has_the_name_and_lines_of_its_time(self):
        places = self.profile("load:0:1:f", "lines:0:a:1", "run:0:100", "unload:0", "run:0:100",
                              "lines:0:a:2", "load:0:1:f", "run:0:100",
                              "lines:0:b:3", "load:0:1:g", "run:0:100", "load:0:1:h", "run:0:100")
        self.assert_equal_parts(places, "f a:1", UNNAMED, "f a:2", "g b:3", r"h \(no lines\)")
        counts = re.findall(r"^ *(\d+) +[\d.]+ :/\* line ([12])",
                            self.opannotate("--source", "--include-file=a").out, re.M)
        self.assertEqual(counts, [(str(places[f"f a:{line}"]), line) for line in "12"])

    def test_unloading_what_was_replaced_spares_its_successor(self):
        self.assert_equal_parts(self.profile("load:1:1:old", "load:0:2:new", "unload:1",
                                             "run:1:60"), "^new ")

    def test_child_has_its_parents_code_and_its_own(self):
        places = self.profile("load:0:1:shared", "lines:0:a:1", "fork", "load:1:1:childs",
                              "lines:1:a:2", "run:0:60", "run:1:60", "join", "run:1:60")
        self.assert_equal_parts(places, "shared a:1", "childs a:2", UNNAMED)

    def test_threads_and_forks_leave_the_file_whole(self):
        places = self.profile("crowd", "load:0:1:last", "lines:0:a:1", "run:0:60")
        self.assert_equal_parts(places, "last a:1")

    def test_java_names_and_long_ones(self):
        self.profile("load:0:1:La/B;run([[ILa/C;)J", "load:1:1:" + "x" * 100000, "load:2:1:after",
                     "run:0:20", "run:1:20", "run:2:20")
        self.assertLessEqual({"long a.B.run(int[][], a.C)", "x" * 32768, "after"},
                             {row["symbol"] for row in self.report("-l")["rows"]})

    def test_began_before_the_daemon(self):
        process = self.hold("./agent", "load:0:1:gone", "unload:0", "load:0:1:old", "lines:0:a:5",
                            "reopen", "wait", "run:0:100")
        shutil.rmtree(self.directory)
        self.start("--frequency=4000", "--callgraph=0")
        self.finish(process)
        self.opcontrol("--dump")
        self.assert_equal_parts(self.places(f"tgid:{process.pid}"), "old a:5")

    def test_without_privileges_and_with_a_link_for_its_directory(self):
        self.drop_privileges()
        self.session = self.home / "session"
        bait = self.home / "bait"
        self.execute("mkdir", "-m700", bait)
        (self.tmp / f".opagent-{bait.stat().st_uid}").symlink_to(bait)
        self.assert_equal_parts(self.profile("load:0:1:mine", "run:0:300"), "^mine ")
        self.assertEqual(list(bait.iterdir()), [])

    def test_directory_that_others_can_enter_or_own_is_not_used(self):
        self.directory.mkdir()
        self.execute("./agent", "load:0:1:f")
        if os.geteuid() == 0:
            self.directory.chmod(0o700)
            os.chown(self.directory, 65534, -1)
            self.execute("./agent", "load:0:1:f")
        self.assertEqual(list(self.directory.iterdir()), [])

    def test_only_old_files_of_ended_processes_are_removed(self):
        living = self.hold("./agent", "wait")
        self.execute("./agent")
        for path in self.directory.iterdir():
            os.utime(path, (0, 0))
        recent = {self.execute("./agent").pid for _ in range(2)}
        self.assertEqual({int(re.match(r"jit-(\d+)", path.name)[1])
                          for path in self.directory.iterdir()}, {living.pid, *recent})
        self.assertEqual(stat.S_IMODE(self.directory.stat().st_mode), 0o700)

    def test_descriptor_that_the_program_reused_is_left_alone(self):
        self.assertEqual(self.execute("./agent", "steal:own", "load:0:1:f").out, "load: EBADF\n")
        self.assertEqual((self.dir / "own").read_bytes(), b"")

    def assert_no_stale_name(self, reason, *steps, under=()):
        places = self.profile("load:0:1:old", *steps, "fill", "run:0:150", "load:0:1:new",
                              "run:0:150", failures=f"fill: {reason}\nload: {reason}\n",
                              under=under)
        self.assert_equal_parts(places, "^old ", UNNAMED)

    def test_limit_on_file_size_is_an_error_and_leaves_no_stale_name(self):
        self.assert_no_stale_name("EFBIG", "limit:5000")

    def test_full_disk_is_an_error_and_leaves_no_stale_name(self):
        self.need_root()
        small_tmp = ("unshare", "--mount", "sh", "-ec",
                     'mount -t tmpfs -o size=16k none tmp; exec "$@"', "sh")
        if self.execute(*small_tmp, "true", status=None).returncode:
            self.skipTest("cannot mount a tmpfs")
        self.assert_no_stale_name("ENOSPC", under=small_tmp)


class RealOnes(WithLines):
    is_slow = True

    def java(self):
        self.need_tools("java", "javac", "jcmd")
        self.agent = library("libjvmti_oprofile.so")
        if not self.agent.exists():
            self.skipTest("configure found no JDK")
        self.execute("javac", "-d", ".", PROGRAMS / "Hot.java")
        return "java", "-XX:CompileCommand=quiet", "-XX:CompileCommand=dontinline,Hot::*"

    def assert_in_loops(self, places, heavy, light):
        self.assert_shares(places, {heavy: 72, light: 24})

    def test_jvm(self):
        command = self.java()
        self.environment["LD_LIBRARY_PATH"] = str(library(""))
        self.operf(*command, "-agentlib:jvmti_oprofile", "Hot")
        places = self.places()
        self.assert_in_loops(places, r"Hot\.heavyWork Hot\.java:1[01]$",
                             r"Hot\.lightWork Hot\.java:1[56]$")
        self.assertEqual(places.most_common(1)[0][0], "Hot.heavyWork Hot.java:11")
        self.assertRegex(self.opreport("-l", "-g").out,
                         r"Hot\.java:10 .* void Hot\.heavyWork\(\)\n")
        self.assertRegex(self.opannotate("--source", f"--search-dirs={PROGRAMS}").out,
                         r"\n +\d{3,} +[\d.]+ :\t+state = state \* 31")

    def test_jvm_that_gets_the_agent_later(self):
        process = self.hold(*self.java(), "Hot")
        self.execute("jcmd", process.pid, "JVMTI.agent_load", self.agent)
        written, = self.directory.iterdir()
        for text in b"LHot;heavyWork()V\0", b"Interpreter\0", b"java/lang/String.java\0":
            self.wait_until(lambda: text in written.read_bytes(), f"the agent writes {text}")
        self.finish(process)

    def test_node(self):
        self.need_tools("node")
        # Node 20 garbles the names of real files at times.
        self.operf("node", "--perf-prof", "--eval", (PROGRAMS / "hot.js").read_text())
        self.assert_in_loops(self.places(), r"heavyWork.* \[eval\]:[45]$",
                             r"lightWork.* \[eval\]:1[12]$")
