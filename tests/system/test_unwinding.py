"""Whole stacks without frame pointers."""

import platform
import re
import shutil
import sys
from pathlib import Path

from harness import Run, Test, matching

COUNT = 40
# Each fault brings a copy of the stack, and the ring takes them all.
EVERY_FAULT = ("--event=page-faults:1:0:0:1", "--ring-size=64M", "--callgraph", "--unwind=tables")
WITHOUT_POINTERS = ("-O2", "-fomit-frame-pointer")
FROM_MAIN = r"^[^;]+;_start;[^[]+;main;"


class Unwinding(Test):
    def setUp(self):
        if platform.machine() not in ("x86_64", "aarch64"):
            self.skipTest("stacks are unwound on x86-64 and arm64")
        super().setUp()

    def need(self, *tools):
        for tool in tools:
            if not shutil.which(tool):
                self.skipTest(f"needs {tool}")


class Ways(Unwinding):
    def assert_way(self, program, way, pattern, *more):
        self.operf(*EVERY_FAULT, program, way, COUNT, *more)
        stacks = self.folded()
        self.assertGreaterEqual(matching(stacks, ";touch$"), COUNT)
        self.assertEqual(matching(stacks, pattern + ";touch$"), matching(stacks, ";touch$"), stacks)
        return stacks

    def test_callers_that_are_hard_to_find(self):
        program = self.build("awkward.c", *WITHOUT_POINTERS)
        for way, pattern in {
            "plain": FROM_MAIN + "plain",
            "signalled": FROM_MAIN + "signalled;[^[]+;handler",
            "realigned": FROM_MAIN + "realigned",
            "called_back": FROM_MAIN + "called_back;[^[]+;compare",
            "deep": FROM_MAIN + "deep(;recurse){600}",
            "last_call": FROM_MAIN + "last_call;leave",
            "vforked": FROM_MAIN + "vforked;leave",
            "threaded": r"^awkward;[^[]+;thread",
        }.items():
            with self.subTest(way):
                self.assert_way(program, way, pattern)

    def test_however_the_program_was_built(self):
        self.need("clang", "ld.lld", "mold")
        for flags in (("-static",), ("-no-pie",), ("-fuse-ld=lld",), ("-fuse-ld=mold",),
                      ("-g", "-gz", "-fno-asynchronous-unwind-tables"),
                      ("-fno-omit-frame-pointer", "-fno-asynchronous-unwind-tables", "-O0")):
            with self.subTest(flags):
                self.assert_way(self.build("awkward.c", *WITHOUT_POINTERS, *flags), "called_back",
                                FROM_MAIN + "called_back;[^[]+;compare")

    def test_dynamic_linker_is_unwound_too(self):
        program = self.build("awkward.c", *WITHOUT_POINTERS, "-Wl,-z,lazy")
        stacks = self.assert_way(program, "plain", FROM_MAIN + "plain")
        self.assertGreater(stacks.total(), COUNT + 20)
        # A fault in the stack itself leaves the kernel nothing to copy.
        self.assertLess(matching(stacks, r"\[truncated\]"), 6, stacks)

    def test_stack_beyond_the_copy_is_cut_and_counted(self):
        self.assert_way(self.build("awkward.c", *WITHOUT_POINTERS), "plain",
                        r";\[truncated\];wide;plain", "wide")
        self.assertGreaterEqual(self.report()["notes"]["cut_stacks"], COUNT)

    def test_code_without_description_or_frame_pointer_gets_no_invented_caller(self):
        program = self.build("awkward.c", *WITHOUT_POINTERS, "-fno-asynchronous-unwind-tables")
        self.assert_way(program, "plain", r"^awkward;\[truncated\]")

    def test_kernel_frames_lie_on_top(self):
        self.need_to_sample("kernel")
        self.operf("--callgraph", "--unwind=tables", self.build("awkward.c", *WITHOUT_POINTERS),
                   "plain", 100000)
        stacks = self.folded()
        whole = matching(stacks, FROM_MAIN + r"plain;touch;.*_\[k\];.*_\[k\]$")
        self.assertGreater(whole, 0.95 * matching(stacks, r"_\[k\]$"))
        self.assertGreater(whole, 50)

    def test_32_bit_programs_keep_their_frame_pointers(self):
        if platform.machine() != "x86_64":
            self.skipTest("needs x86-64")
        self.assert_way(self.build("awkward.c", "-m32", "-O0"), "plain", ";main;plain")

    def test_table_is_cached_and_a_damaged_one_is_made_again(self):
        program = self.build("awkward.c", *WITHOUT_POINTERS)
        self.assert_way(program, "plain", FROM_MAIN + "plain")
        tables = {path: path.stat().st_ino for path in self.session.glob("images/*.unwind")}
        self.assertGreaterEqual(len(tables), 3)
        damaged = max(tables, key=lambda path: path.stat().st_size)
        sound = damaged.read_bytes()
        damaged.chmod(0o600)
        damaged.write_bytes(sound[:-1])
        self.assertIn(damaged.name, self.opcontrol("--verify", status=1).out)
        self.assert_way(program, "plain", FROM_MAIN + "plain")
        self.assertEqual(damaged.read_bytes(), sound)
        del tables[damaged]
        self.assertEqual({path: path.stat().st_ino for path in tables}, tables)

    def test_without_privileges(self):
        program = self.build("awkward.c", *WITHOUT_POINTERS)
        self.drop_privileges()
        self.session = self.home / "session"
        self.operf("--callgraph", "--unwind=tables", "--event=cpu-clock:1000000:0:0:1", program,
                   "plain", 200000)
        stacks = self.folded()
        self.assertGreater(matching(stacks, FROM_MAIN + "plain;touch"), 0.8 * stacks.total())

    def test_daemon_unwinds_a_program_that_was_running_before_it(self):
        cgroup = self.new_cgroup()
        program = self.build("awkward.c", *WITHOUT_POINTERS)
        process = self.hold(program, "all", 0)
        (cgroup / "cgroup.procs").write_text(str(process.pid))
        program.unlink()
        self.start(f"--cgroup={cgroup}", "--unwind=tables", "--frequency=1000", "--callgraph=20")
        process.stdin.close()
        self.wait_until(lambda: matching(self.folded(), FROM_MAIN + "realigned;touch$"),
                        "its stacks are whole")
        self.wait_until(lambda: matching(self.folded(), r";\[truncated\](;recurse){19};touch$"),
                        "a deep one is cut")
        self.opcontrol("--shutdown")


class Runtimes(Unwinding):
    def stacks_of(self, *command):
        self.operf("--callgraph", "--unwind=tables", "--event=cpu-clock:1000000:0:0:1", *command)
        return self.folded()

    def assert_whole(self, stacks, percent):
        self.assertLess(matching(stacks, r";\[truncated\]"), stacks.total() * (1 - percent / 100),
                        [stack for stack in stacks if "[truncated]" in stack][:5])

    def test_python(self):
        stacks = self.stacks_of(sys.executable, "-c",
                                "import json\nfor _ in range(30): json.loads(json.dumps([{}] * 9999))")
        self.assert_whole(stacks, 97)

    def test_node_has_generated_and_native_frames_in_one_stack(self):
        self.need("node")
        stacks = self.stacks_of("node", "--perf-basic-prof", "--interpreted-frames-native-stack",
                                "-e", """
            function sorter() { return Array.from({length: 9999}, Math.random).join().length; }
            for (const end = Date.now() + 500; Date.now() < end;) sorter();
            require('fs').writeFileSync('pid', '' + process.pid);""")
        Path(f"/tmp/perf-{(self.dir / 'pid').read_text()}.map").unlink()
        self.assertGreater(matching(stacks, r";_start;.*node::Start.*sorter.*;v8::internal::"), 20)

    def test_go_is_followed_by_its_frame_pointers(self):
        self.need("go")
        self.environment.update(GOCACHE=str(Run.scratch / "go-cache"), CGO_ENABLED="0")
        (self.dir / "main.go").write_text(
            "package main\n//go:noinline\nfunc inner() (n int) { for i := 0; i < 3e8; i++ "
            "{ n += deeper(i) }; return }\n//go:noinline\nfunc deeper(i int) int { return i }\n"
            "func main() { println(inner()) }\n")
        self.execute("go", "build", "-o", "program", "main.go")
        stacks = self.stacks_of("./program")
        self.assertGreater(matching(stacks, r"^program;runtime.goexit.*;main.main;"),
                           0.8 * stacks.total())


class AgreementWithLibdw(Unwinding):
    def assert_agrees(self, *words, at_least):
        tool = Run.commands.parent / "tests/tools/compare"
        if not tool.exists():
            self.skipTest("needs tests/tools/compare, which make check builds")
        self.environment["ASAN_OPTIONS"] += ":detect_leaks=0"
        self.environment.pop("DEBUGINFOD_URLS", None)
        out = self.execute(tool, *words).out
        compared = re.fullmatch(r"compared (\d+), different 0\n", out)
        self.assertTrue(compared, out)
        self.assertGreater(int(compared[1]), at_least)

    def assert_stacks_agree(self, *command, at_least):
        self.need_to_sample("task")
        process = self.hold(*command)
        process.stdin.close()
        self.assert_agrees("stacks", process.pid, 600, at_least=at_least)

    def test_stacks_of_awkward_code(self):
        self.assert_stacks_agree(self.build("awkward.c", *WITHOUT_POINTERS), "all", 0, at_least=9000)

    def test_stacks_of_an_interpreter(self):
        self.assert_stacks_agree(sys.executable, "-c", """import json, re, zlib
print("ready", flush=True)
while True: zlib.compress(re.sub(r"\\d", "x", json.dumps([{"k": [1.5]}] * 999)).encode())""",
                                 at_least=6000)

    def test_rules_of_the_c_library(self):
        libc = self.execute("cc", "-print-file-name=libc.so.6").out.strip()
        self.assert_agrees("rules", libc, at_least=20000)

    def test_rules_for_arm64(self):
        self.need("clang", "ld.lld")
        (self.dir / "frames.c").write_text("""
            void use(void *);
            int leaf(int i) { return i + 1; }
            int shrunk(int i) { if (i) { use(&i); use(&i); } return i; }
            void large(void) { char buffer[70000]; use(buffer); }
            void variable(int n) { _Alignas(64) char a[64], b[n]; use(a); use(b); }""")
        for flags in (("-fomit-frame-pointer",), ("-mbranch-protection=standard",),
                      ("-g", "-fno-asynchronous-unwind-tables", "-fno-unwind-tables")):
            with self.subTest(flags):
                self.execute("clang", "--target=aarch64-linux-gnu", "-O2", "-shared", "-nostdlib",
                             "-fuse-ld=lld", "-funwind-tables", *flags, "frames.c", "-o", "arm64.so")
                self.assert_agrees("rules", "arm64.so", at_least=10)
