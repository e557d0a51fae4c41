"""Whole stacks without frame pointers."""

import collections
import contextlib
import mmap
import os
import platform
import re
import shutil
import sys
import unittest
from pathlib import Path

from harness import PROGRAMS, Run, Test, joining, matching

COUNT = 40
# Each fault may bring a copy of the stack, and the ring takes them all.
EVERY_FAULT = ("--event=page-faults:1:0:0:1", "--ring-size=64M")
WITHOUT_POINTERS = ("-O2", "-fomit-frame-pointer")
FROM_MAIN = r"^[^;]+;_start;[^[]+;main;"
CUT = r"^[^;]+;\[truncated\]"
WAYS = {
    "plain": FROM_MAIN + "plain",
    "signalled": FROM_MAIN + "signalled;[^[]+;handler",
    "realigned": FROM_MAIN + "realigned",
    "called_back": FROM_MAIN + "called_back;[^[]+;compare",
    "deep": FROM_MAIN + "deep(;recurse){600}",
    "last_call": FROM_MAIN + "last_call;leave",
    "vforked": FROM_MAIN + "vforked;leave",
    "threaded": r"^awkward;[^[]+;thread",
    "crowded": FROM_MAIN + "crowded;called_back;[^[]+;compare",
}


def only(stacks, pattern):
    return collections.Counter({stack: count for stack, count in stacks.items()
                                if re.search(pattern, stack)})


def narrowed(stacks):
    """Without the frames of wide()."""
    result = collections.Counter()
    for stack, count in stacks.items():
        result[re.sub("(;wide)+;", ";", stack)] += count
    return result


class Unwinding(Test):
    method = "tables"
    # Further arguments of awkward.
    width = ()

    def setUp(self):
        if platform.machine() not in ("x86_64", "aarch64"):
            self.skipTest("stacks are unwound on x86-64 and arm64")
        super().setUp()
        self.cgroup = None
        if self.method == "bpf":
            self.need_bpf()

    def awkward(self, *flags, name=None):
        return self.build("awkward.c", *WITHOUT_POINTERS, *flags, name=name)

    def watch(self, *settings):
        """Start a daemon for `cgroup`."""
        self.cgroup = self.cgroup or self.new_cgroup()
        self.start(f"--cgroup={self.cgroup}", f"--unwind={self.method}", "--max-cpu=none",
                   *settings)
        self.seen = collections.Counter()

    def news(self):
        """The stacks that the daemon has taken since the last call."""
        self.opcontrol("--dump")
        before, self.seen = self.seen, self.folded()
        return narrowed(self.seen - before)

    def watched_run(self, *command):
        self.finish(self.spawn_in(self.cgroup, *command))
        return self.news()

    def await_stacks(self, *patterns):
        """Returns all that the daemon took meanwhile."""
        stacks = collections.Counter()
        for pattern in patterns:
            self.wait_until(lambda: stacks.update(self.news()) or matching(stacks, pattern),
                            f"there is a stack with /{pattern}/")
        return stacks

    def operf_faults(self, method, *command):
        """Root samples whole CPUs, and without a cgroup others' faults could fill the ring."""
        with contextlib.suppress(unittest.SkipTest):
            cgroup = self.new_cgroup()
            command = f"--cgroup={cgroup}", *joining(cgroup), *command
        self.operf(*EVERY_FAULT, "--callgraph", f"--unwind={method}", *command)
        return self.folded()

    def faults_of(self, program, way):
        """By chance the leaf faults on a new page of the stack, which cannot be copied then."""
        for _ in range(3):
            yield self.operf_faults("tables", program, way, COUNT)

    def assert_way(self, program, way, pattern=None, leaf=";touch$"):
        """In some run all faults in the leaf have these callers, and in none do any have others."""
        pattern = (pattern or WAYS[way]) + leaf
        for stacks in self.faults_of(program, way):
            faults = only(stacks, leaf)
            self.assertGreaterEqual(faults.total(), COUNT, stacks)
            self.assertEqual(only(faults, f"{pattern}|{CUT}"), faults)
            if only(faults, pattern) == faults:
                return stacks
        self.fail(f"not all are /{pattern}/: {faults}")


class InKernel(Unwinding):
    """No copy of the stack reaches across the wide frames. So whatever is whole has been walked by
    the kernel, which takes a run or two until it has the tables."""

    method = "bpf"
    width = ("wide",)

    def faults_of(self, program, way):
        if not self.cgroup:
            self.watch(*EVERY_FAULT, "--callgraph=700")
        for _ in range(20):
            yield self.watched_run(program, way, COUNT, *self.width)


class Ways:
    """What holds for both methods."""

    def test_however_the_program_was_built(self):
        self.need_tools("clang", "ld.lld", "mold")
        for number, flags in enumerate((
            ("-static", "-DSTATIC"), ("-no-pie",), ("-fuse-ld=lld",), ("-fuse-ld=mold",),
            ("-g", "-gz", "-fno-asynchronous-unwind-tables"),
            ("-fno-omit-frame-pointer", "-fno-asynchronous-unwind-tables", "-O0"),
        )):
            with self.subTest(flags):
                self.assert_way(self.awkward(*flags, name=f"build{number}"), "called_back")

    def test_dynamic_linker_is_unwound_too(self):
        program = self.awkward("-Wl,-z,lazy")
        stacks = self.assert_way(program, "plain")
        # The kernel copies nothing while the stack pointer is in a page that is not there yet, and
        # how many faults that befalls depends on where the stack happens to start.
        others = stacks - only(stacks, ";touch$")
        self.assertGreater(others.total(), 20)
        self.assertLess(matching(others, CUT), others.total() / 3, others)

    def test_vdso(self):
        self.assert_way(self.awkward(), "timed", FROM_MAIN, leaf="timed;[^;]*clock_gettime;.+")
        self.assertGreaterEqual(self.total("lib-image:*vdso*"), COUNT)

    def test_stubs_of_the_plt(self):
        self.assert_way(self.awkward(f"-DPAGE={mmap.PAGESIZE}"), "stubbed", FROM_MAIN + "stubbed",
                        leaf=";pthread_getconcurrency@plt$")

    def test_more_libraries_in_a_stack_than_a_walk_remembers(self):
        for number in range(12):
            self.build("relay.c", *WITHOUT_POINTERS, "-shared", "-fPIC", name=f"{number}.so")
        self.assert_way(self.awkward(), "relayed", FROM_MAIN + "(relayed;pass;){12}relayed")

    def test_library_in_the_place_of_another(self):
        for name, room in (("first", 200), ("second", 3000)):
            self.build("relay.c", *WITHOUT_POINTERS, "-shared", "-fPIC", f"-DNAME={name}",
                       f"-DROOM={room}", name=f"{name}.so")
        stacks = self.assert_way(self.awkward(), "reloaded", FROM_MAIN + "reloaded;(first|second)")
        for name in ("first", "second"):
            self.assertGreaterEqual(matching(stacks, f";{name};touch$"), COUNT)

    def test_program_that_is_rewritten_in_place(self):
        """Only the size of a frame differs, and nothing in the file's status but its ctime."""
        program, successor = self.awkward("-DROOM=200"), self.awkward("-DROOM=3000", name="next")
        self.watch(*EVERY_FAULT)
        before = program.stat()
        self.assertEqual(successor.stat().st_size, before.st_size)
        for content in (program.read_bytes(), successor.read_bytes()):
            program.write_bytes(content)
            os.utime(program, ns=(before.st_atime_ns, before.st_mtime_ns))
            self.assert_way(program, "plain")

    def test_code_without_description_or_frame_pointer_gets_no_invented_caller(self):
        program = self.awkward("-fno-asynchronous-unwind-tables")
        for _ in range(2):
            self.assert_way(program, "plain", CUT)

    def test_32_bit_programs_keep_their_frame_pointers(self):
        if platform.machine() != "x86_64":
            self.skipTest("needs x86-64")
        self.assert_way(self.build("awkward.c", "-m32", "-O0"), "plain", ";main;plain")

    def test_512_frames_by_default(self):
        self.watch(*EVERY_FAULT)
        self.assert_way(self.awkward(), "deep", CUT + "(;recurse){511,}")

    def test_kernel_frames_lie_on_top(self):
        self.need_to_sample("kernel")
        program = self.awkward()
        self.watch("--frequency=4000")
        whole = FROM_MAIN + r"plain;touch;.*_\[k\];.*_\[k\]$"
        command = program, "plain", 100000, *self.width
        self.wait_until(lambda: matching(self.watched_run(*command), whole), "tables are ready")
        stacks = only(self.watched_run(*command), r"^awkward;.*_\[k\]$")
        self.assertGreater(matching(stacks, whole), max(50, 0.95 * stacks.total()))

    def keep_running(self, *command):
        self.cgroup = self.new_cgroup()
        process = self.spawn_in(self.cgroup, *command, "all", 0, *self.width)
        self.expect_line(process.stdout, "ready")
        process.stdin.close()

    def test_program_that_was_running_and_deleted_before_the_daemon(self):
        program = self.awkward()
        self.keep_running(program)
        program.unlink()
        self.watch("--frequency=1000", "--callgraph=20")
        self.await_stacks(FROM_MAIN + "all;realigned;touch$", CUT + "(;recurse){19};touch$")

    def test_program_that_is_deleted_meanwhile(self):
        program = self.awkward()
        self.keep_running(program)
        self.watch("--frequency=1000")
        self.await_stacks(FROM_MAIN + "all;realigned;touch$")
        program.unlink()
        self.news()
        self.await_stacks(FROM_MAIN + "all;realigned;touch$")

    def test_program_on_an_overlay(self):
        self.need_root()
        for name in ("top", "merged"):
            (self.dir / name).mkdir()
        self.awkward(name="lower/awkward")
        mounted = ("unshare", "--mount", "sh", "-ec", """
            mount -t tmpfs none top; mkdir top/upper top/work
            mount -t overlay -o lowerdir=lower,upperdir=top/upper,workdir=top/work none merged
            exec "$@" """, "sh")
        if (done := self.execute(*mounted, "true", status=None)).returncode:
            self.skipTest(f"cannot mount an overlay: {done.err.strip()}")
        self.keep_running(*mounted, "merged/awkward")
        self.watch("--frequency=1000")
        self.await_stacks(FROM_MAIN + "all;realigned;touch$")


class WithTables(Ways, Unwinding):
    is_slow = True

    def faults_of(self, program, way):
        if self.cgroup:
            return [self.watched_run(program, way, COUNT)]
        return super().faults_of(program, way)

    def test_callers_that_are_hard_to_find(self):
        program = self.awkward()
        for way in WAYS:
            with self.subTest(way):
                self.assert_way(program, way)

    def test_stack_beyond_the_copy_is_cut_and_counted(self):
        stacks = self.operf_faults("tables", self.awkward(), "plain", COUNT, "wide")
        faults = only(stacks, ";touch$")
        self.assertEqual(list(faults), ["awkward;[truncated];wide;plain;touch"])
        self.assertGreaterEqual(min(faults.total(), self.report()["notes"]["cut_stacks"]), COUNT)

    def test_handler_on_a_stack_of_its_own_is_cut(self):
        self.assert_way(self.awkward(), "sidetracked", CUT + ";[^[]+;handler")

    def test_table_is_cached_and_a_damaged_one_is_made_again(self):
        program = self.awkward()
        self.assert_way(program, "plain")
        tables = {path: path.stat().st_ino for path in self.session.glob("images/*.unwind")}
        self.assertGreaterEqual(len(tables), 3)
        damaged = max(tables, key=lambda path: path.stat().st_size)
        sound = damaged.read_bytes()
        damaged.chmod(0o600)
        damaged.write_bytes(sound[:-1])
        self.assertIn(damaged.name, self.opcontrol("--verify", status=1).out)
        self.assert_way(program, "plain")
        self.assertEqual(damaged.read_bytes(), sound)
        del tables[damaged]
        self.assertEqual({path: path.stat().st_ino for path in tables}, tables)


class WithBpf(Ways, InKernel):
    def test_handler_on_a_stack_of_its_own(self):
        self.assert_way(self.awkward(), "sidetracked", FROM_MAIN + "sidetracked;[^[]+;handler")

    def test_first_samples_are_whole_before_the_kernel_has_a_table(self):
        """Even across one frame that is larger than a copy."""
        program = self.awkward("-DROOM=200000")
        for way in ("signalled", "plain"):
            with self.subTest(way):
                faults = only(self.operf_faults("bpf", program, way, COUNT), ";touch$")
                self.assertGreaterEqual(matching(faults, WAYS[way]), max(COUNT, faults.total()))

    def test_it_is_what_auto_means(self):
        self.watch("--unwind=auto")
        self.assertEqual(self.status()["unwinding"], "bpf")

    def test_callers_that_are_hard_to_find_equal_those_from_copies(self):
        """With the C library's own frames and their inlined calls, which depend on addresses."""
        program = self.awkward()
        walked = set()
        for way in WAYS:
            with self.subTest(way):
                walked.update(only(self.assert_way(program, way), ";touch$"))
        self.session = self.dir / "copies"
        copied = self.operf_faults("tables", "sh", "-ec",
                                   f"for way in {' '.join(WAYS)}; do {program} $way 3; done")
        self.assertEqual(walked, set(only(copied, ";touch$")) - set(only(copied, CUT)))
        self.assertEqual(len(walked), len(WAYS))


class WithLittleMemory(InKernel):
    """The kernel has room for 12 MiB of tables, and a row takes 8 bytes."""

    is_slow = True

    def setUp(self):
        super().setUp()
        self.watch("--event=page-faults:1:0:0:1", "--max-memory=16M", "--ring-size=16M",
                   "--verbose=misc")

    def await_whole(self, program, *width):
        self.wait_until(lambda: matching(self.watched_run(program, "plain", COUNT, *width),
                                         WAYS["plain"] + ";touch$") >= COUNT,
                        f"the stacks of {program.name} are whole")

    def test_table_that_does_not_fit_is_used_on_copies(self):
        program = self.awkward("-DROWS=1700000")
        self.await_whole(program)
        self.assertRegex(self.log(), f"{program} for the kernel: .* No space")
        stacks = self.watched_run(program, "plain", COUNT, "wide")
        self.assertGreaterEqual(matching(stacks, CUT + ";plain;touch$"), COUNT)

    def test_idle_table_gives_way(self):
        first, second = (self.awkward("-DROWS=900000", name=name) for name in ("first", "second"))
        with second.open("ab") as file:
            file.write(b"another content")
        self.await_whole(first, "wide")
        self.await_whole(second, "wide")
        self.assertIn(f"{first} leaves the kernel", self.log())
        self.await_whole(first)


class WithoutPrivileges(Unwinding):
    def setUp(self):
        super().setUp()
        self.program = self.awkward()
        self.drop_privileges()
        self.session = self.home / "session"
        self.need_to_sample("task")

    def test_copies_are_unwound(self):
        for method in ("tables", "auto"):
            with self.subTest(method):
                self.operf("--callgraph", f"--unwind={method}", "--event=cpu-clock:1000000:0:0:1",
                           self.program, "plain", 200000)
                stacks = self.folded()
                self.assertGreater(matching(stacks, FROM_MAIN + "plain;touch"),
                                   0.8 * stacks.total())

    def test_what_needs_bpf_is_refused(self):
        for option, saying in (("--unwind=bpf", "--unwind=bpf: "),
                               ("--off-cpu", "cannot record off-cpu: ")):
            with self.subTest(option):
                self.assert_refused("operf", "--callgraph", option, "true",
                                    saying=saying + ".*(root|has no BPF)")


class Commands(Unwinding):
    event = "cpu-clock:1000000:0:0:1"

    def recording(self, *command):
        self.need_to_sample("task")
        return self.spawn(*self.command_line("operf", "--callgraph", f"--unwind={self.method}",
                                             f"--event={self.event}", *command))

    def stacks_of(self, *command):
        self.finish(self.recording(*command))
        return self.folded()

    def assert_whole(self, stacks, percent):
        if matching(stacks, CUT) >= stacks.total() * (1 - percent / 100):
            causes = self.report("--tree")["events"][0]["stacks"]["cut"]
            self.fail(f"of {stacks.total()}: {causes}, {only(stacks, CUT).most_common(5)}")


class Runtimes(Commands):
    def test_python(self):
        stacks = self.stacks_of(sys.executable, "-c", "import json\n"
                                "for _ in range(30): json.loads(json.dumps([{}] * 9999))")
        self.assert_whole(stacks, 97)

    def test_node_has_generated_and_native_frames_in_one_stack(self):
        self.need_tools("node")
        stacks = self.stacks_of("node", "--perf-basic-prof", "--interpreted-frames-native-stack",
                                "-e", """
            function sorter() { return Array.from({length: 9999}, Math.random).join().length; }
            for (const end = Date.now() + 500; Date.now() < end;) sorter();
            require('fs').writeFileSync('pid', '' + process.pid);""")
        Path(f"/tmp/perf-{(self.dir / 'pid').read_text()}.map").unlink()
        self.assertGreater(matching(stacks, r";_start;.*node::Start.*sorter.*;v8::internal::"), 20)

    def test_go_is_followed_by_its_frame_pointers(self):
        self.need_tools("go")
        self.environment.update(GOCACHE=str(Run.scratch / "go-cache"), CGO_ENABLED="0")
        (self.dir / "main.go").write_text(
            "package main\n//go:noinline\nfunc inner() (n int) { for i := 0; i < 3e8; i++ "
            "{ n += deeper(i) }; return }\n//go:noinline\nfunc deeper(i int) int { return i }\n"
            "func main() { println(inner()) }\n")
        self.execute("go", "build", "-o", "program", "main.go")
        stacks = self.stacks_of("./program")
        self.assertGreater(matching(stacks, r"^program;runtime.goexit.*;main.main;"),
                           0.8 * stacks.total())


class RuntimesWithBpf(Runtimes):
    is_slow = True
    method = "bpf"


class DistributionsPrograms(Commands):
    is_slow = True
    event = "cpu-clock:1000000"

    def setUp(self):
        super().setUp()
        self.need_to_sample("kernel")

    def test_sqlite(self):
        self.need_tools("sqlite3")
        self.assert_whole(self.stacks_of("sqlite3", ":memory:", """
            create table t as with recursive n(i) as (select 1 union all select i + 1 from n
                limit 1000000) select i, hex(randomblob(9)) as text from n;
            create index by_text on t(text);
            select count(*) from t a join t b using (text) where a.i % 4 = 0;"""), 99.5)

    def test_redis(self):
        self.need_tools("redis-check-rdb", "redis-benchmark", "redis-cli")
        # It is the server under another name, in a package that starts no service.
        (self.dir / "redis-server").symlink_to(shutil.which("redis-check-rdb"))
        operf = self.recording("./redis-server", "--port", "0", "--unixsocket", "socket",
                               "--save", "")
        self.wait_until((self.dir / "socket").exists, "it listens")
        self.execute("redis-benchmark", "-s", "socket", "-q", "-n", 60000, "-P", 8, "-r", 99999,
                     "-t", "set,get,lpush,sadd,zadd,lrange_100")
        self.execute("redis-cli", "-s", "socket", "shutdown", "nosave")
        self.finish(operf)
        self.assert_whole(self.folded(), 99.5)

    def test_python(self):
        self.need_tools("/usr/bin/python3")
        self.assert_whole(self.stacks_of("/usr/bin/python3", "-c", r"""import json, re, time, zlib
while time.process_time() < 2:
    text = json.dumps(sorted([{"k": [i / 7]} for i in range(999)], key=str))
    json.loads(zlib.decompress(zlib.compress(re.sub(r"[1-9]", "1", text).encode())))"""), 99.5)

    def test_parallel_build(self):
        self.need_tools("make", "gcc")
        names = ("awkward", "jit", "storm", "threads", "waits", "split", "remap", "sprawl")
        targets = [f"{name}.{copy}" for name in names for copy in range(2)]
        (self.dir / "Makefile").write_text(
            f"{' '.join(targets)}:\n\tgcc -O2 -g -D_GNU_SOURCE {PROGRAMS}/$(basename $@).c -o $@\n")
        self.assert_whole(self.stacks_of("make", "-j4", *targets), 98)

    def test_java_has_generated_and_native_frames_in_one_stack(self):
        self.need_tools("java", "javac")
        self.execute("javac", "-d", ".", PROGRAMS / "Hot.java")
        stacks = self.stacks_of(
            "sh", "-c", 'echo $$ >pid; exec "$@"', "sh", "java", "-XX:+PreserveFramePointer",
            "-XX:+UnlockDiagnosticVMOptions", "-XX:+DumpPerfMapAtExit", "-XX:CompileCommand=quiet",
            "-XX:CompileCommand=dontinline,Hot::*", "Hot")
        Path(f"/tmp/perf-{(self.dir / 'pid').read_text().strip()}.map").unlink()
        hot = only(stacks, "heavyWork")
        self.assertGreater(matching(hot, r"^[^[]+;start_thread;.*JavaCalls::call.*heavyWork"),
                           max(100, 0.95 * hot.total()), hot.most_common(5))


class DistributionsProgramsWithBpf(DistributionsPrograms):
    method = "bpf"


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
        self.assert_stacks_agree(self.awkward(), "all", 0, at_least=9000)

    def test_stacks_of_an_interpreter(self):
        self.assert_stacks_agree(sys.executable, "-c", """import json, re, zlib
print("ready", flush=True)
while True: zlib.compress(re.sub(r"\\d", "x", json.dumps([{"k": [1.5]}] * 999)).encode())""",
                                 at_least=6000)

    def test_rules_of_the_c_library(self):
        libc = self.execute("cc", "-print-file-name=libc.so.6").out.strip()
        self.assert_agrees("rules", libc, at_least=20000)

    def test_rules_for_arm64(self):
        self.need_tools("clang", "ld.lld")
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
                             "-fuse-ld=lld", "-funwind-tables", *flags, "frames.c",
                             "-o", "arm64.so")
                self.assert_agrees("rules", "arm64.so", at_least=10)
