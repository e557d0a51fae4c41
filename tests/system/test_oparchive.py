"""oparchive: the same reports without the originals, nothing but the choice, and no damage."""

import fcntl
import os
import re
import shutil
import stat
import struct
import subprocess
import time
from pathlib import Path

from harness import EVERY_FAULT, PROGRAMS, Run, Test
from oprofile_files import Session, addresses, offsets

STORE = "var/lib/oprofile"
REPORTS = (("opreport",), ("opreport", "-l", "-g"), ("opreport", "-d", "-g"),
           ("opreport", "--tree"), ("opreport", "--format=folded"), ("opannotate", "--assembly"),
           ("opannotate", "--assembly", "--objdump-params=-l --inlines"))


def contents(top):
    return {str(path.relative_to(top)): path.read_bytes() if path.is_file() else None
            for path in top.rglob("*")}


def unpacked(path):
    """The sections of a sealed file, end to end."""
    rest, plain = path.read_bytes()[32:], b""
    while rest:
        codec, _, size = struct.unpack_from("<III", rest, 12)
        stored, rest = rest[24:][:size], rest[24 + size:]
        plain += subprocess.check_output(["zstd", "-dc"], input=stored) if codec else stored
    return plain


class Archive(Test):
    """The session and the programs are in `machine`, which the archive has to do without."""

    def setUp(self):
        super().setUp()
        self.machine = self.dir / "machine"
        self.machine.mkdir()
        self.session = self.machine / "session"
        self.archive = self.dir / "archive"
        self.environment.pop("DEBUGINFOD_URLS", None)

    def use_stored(self, name):
        """One of the sessions in tests/formats."""
        shutil.copytree(PROGRAMS.parent / "formats/v1", self.machine, dirs_exist_ok=True,
                        copy_function=shutil.copyfile)
        for path in self.machine.glob("**"):
            path.chmod(0o755)
        self.session = self.machine / name

    def oparchive(self, *words, status=0):
        return self.command("oparchive", "-o", self.archive, *words, status=status)

    def archived(self, path):
        return Path(f"{self.archive}{path}")

    def need_mounts(self):
        self.need_root()
        if self.execute("unshare", "--mount", "mount", "-t", "tmpfs", "none", self.machine,
                        status=None).returncode:
            self.skipTest("cannot mount in a private namespace")

    def elsewhere(self, name, *words):
        """The output of a command on the archive, on a machine that has nothing else."""
        hide = ('for dir in machine /usr/lib/debug; do [ ! -d $dir ] || mount -t tmpfs none $dir;'
                'done; exec "$@"')
        return self.execute("unshare", "--mount", "sh", "-ec", hide, "sh", self.commands / name,
                            f"archive:{self.archive}", *words).out

    def assert_same(self, reports, *choice):
        self.need_mounts()
        for name, *options in reports:
            with self.subTest(name=name, options=options):
                here, there = (re.sub(r" \* Command line: .*", "", text) for text in (
                    self.command(name, *options, *choice).out, self.elsewhere(name, *options)))
                self.assertEqual(there, here)

    def assert_sound(self):
        self.assertNotRegex(self.execute(self.commands / "opcontrol", "--verify",
                                         f"--session-dir={self.archive / STORE}").out, "damage:")


class Builds(Archive):
    def compile(self, *flags, name="lines"):
        program = self.machine / "bin" / name
        program.parent.mkdir(exist_ok=True)
        self.execute("cc", "-O1", "-g", "-fno-omit-frame-pointer", *flags, PROGRAMS / "lines.c",
                     "-o", program)
        return program

    def strip(self, program, debug, *options):
        debug.parent.mkdir(parents=True, exist_ok=True)
        self.execute("objcopy", "--only-keep-debug", program, debug)
        self.execute("objcopy", "--strip-all", *options, program)

    def record(self, *programs):
        for program in programs:
            self.operf(*EVERY_FAULT, "--callgraph", "--unwind=fp", "--append", program, 50)

    def assert_inlined(self, *programs):
        stacks = self.elsewhere("opreport", "--format=folded")
        for program in programs:
            self.assertRegex(stacks, rf"(?m)^{program.name};.*through_header;poke 5\d$")


class DebugFiles(Builds):
    def test_every_kind_of_debug_file_comes_along(self):
        self.need_tools("dwz", "objcopy")
        linked = self.compile("-Wl,--build-id=none", name="linked")
        debug = linked.with_suffix(".dbg")
        self.strip(linked, debug, f"--add-gnu-debuglink={debug}")
        shrunk, twin = self.compile(name="shrunk"), self.compile(name="twin")
        self.execute("dwz", "-m", self.machine / "shared", shrunk, twin)
        (self.machine / "objects").mkdir()
        split = self.compile("-gsplit-dwarf", "-dumpdir", "machine/bin/../objects/", name="split")
        self.record(linked, shrunk, split)
        self.assertNotIn("lacks", self.oparchive().err)
        self.assert_same(REPORTS)
        self.assert_inlined(linked, shrunk, split)
        self.assert_sound()
        for path, home in ((linked, linked), (debug, debug.parent / ".debug/linked.dbg")):
            self.assertEqual(self.archived(home).read_bytes(), path.read_bytes())
            self.assertEqual(self.archived(home).stat().st_mtime_ns, path.stat().st_mtime_ns)
        for path in (self.archive, *self.archive.rglob("*")):
            self.assertEqual(stat.S_IMODE(path.lstat().st_mode) & ~stat.S_IRWXU, 0, path)
        listed = self.command("oparchive", "--list-files").out.splitlines()
        self.assertLessEqual({str(path) for path in (linked, debug, self.machine / "shared",
                                                     *self.files("*.slice"))}, set(listed))
        self.assertEqual([path for path in listed if not os.path.exists(path)], [])


class RarerDebugFiles(Builds):
    is_slow = True

    def test_two_versions_with_debug_files_by_build_id_under_a_root(self):
        self.need_mounts()
        self.need_tools("objcopy")
        for build_id, flags in (("ab" * 20, "-Dpoke=older"), ("cd" * 20, "-O1")):
            program = self.compile(flags, f"-Wl,--build-id=0x{build_id}")
            self.strip(program, self.machine / "root/usr/lib/debug/.build-id" / build_id[:2] /
                       f"{build_id[2:]}.debug")
            self.record(program)
        self.oparchive(f"--root={self.machine}/root")
        self.assertEqual(self.archived(program).read_bytes(), program.read_bytes())
        self.assert_inlined(program)
        self.assertIn("through_header;older 5", self.elsewhere("opreport", "--format=folded"))

    def test_debug_file_from_a_server(self):
        self.need_mounts()
        self.need_tools("objcopy")
        program = self.compile(f"-Wl,--build-id=0x{'ef' * 20}")
        self.strip(program, self.machine / f"server/buildid/{'ef' * 20}/debuginfo")
        self.record(program)
        self.environment.update(DEBUGINFOD_URLS=f"file://{self.machine}/server",
                                DEBUGINFOD_CACHE_PATH=str(self.machine / "cache"))
        if "is ignored" in self.oparchive().err:
            self.skipTest("needs libdebuginfod")
        del self.environment["DEBUGINFOD_URLS"]
        self.assert_inlined(program)

    def test_package_of_split_dwarf(self):
        self.need_mounts()
        self.need_tools("dwp")
        program = self.compile("-gsplit-dwarf", "-gdwarf-4")
        [unit] = program.parent.glob("*.dwo")
        self.execute("dwp", unit, "-o", f"{program}.dwp")
        unit.unlink()
        self.record(program)
        self.oparchive()
        self.assert_inlined(program)

    def test_shed_binary_keeps_its_functions_and_lines(self):
        age = Run.commands.parent / "tests/tools/age"
        if not age.exists():
            self.skipTest("needs tests/tools/age, which make check builds")
        self.need_tools("objcopy")
        program = self.compile()
        debug = program.with_suffix(".dbg")
        self.strip(program, debug, f"--add-gnu-debuglink={debug}")
        self.record(program)
        self.execute(age, self.session, "shed")
        program.unlink()
        self.assertIn(f"has only the symbols of {program}", self.oparchive().err)
        self.assert_same(REPORTS[1:2])
        self.assert_inlined(program)


class Choice(Archive):
    def test_stored_sessions_of_every_kind(self):
        """With the kernel, a module, live tables, a JIT, roll-ups and details."""
        self.use_stored("session")
        json = ("opreport", "--format=json")
        for name, choice, reports in (
                ("session", [], [json + ("-d",), json + ("--tree",)]),
                ("aged", [], [json + ("-l",)]),
                ("details", [], [json + ("--by=field,value",), json + ("--by=arc",)]),
                ("details", ["event:IBS_OP_ALL"], [json + ("-l", "event:IBS_OP_ALL")])):
            self.session = self.machine / name
            self.archive = self.dir / f"{name}{len(choice)}"
            self.oparchive(*choice)
            self.assert_same(reports)
            self.assert_sound()

    def test_parts_of_a_slice(self):
        self.use_stored("session")
        for number, word in enumerate(("event:page-faults", "lib-image:/proc/kallsyms", "-x")):
            self.archive = self.dir / f"part{number}"
            self.oparchive(word)
            self.assert_same([("opreport", "-l"), ("opreport", "--format=folded")], word)
            self.assert_sound()

    def test_parts_of_a_rollup(self):
        self.use_stored("aged")
        for number, word in enumerate(("cgroup:/ci/a", "image:/bin/linker", "since:@1728000070")):
            self.archive = self.dir / f"part{number}"
            self.assertIn(" session:folded\n", self.oparchive("session:folded", word).err)
            also = [word] if word.startswith("since:") else []
            self.assert_same([("opreport", view, "session:folded", *also)
                              for view in ("-l", "--by=app,cgroup")], *[word][len(also):])
            self.assert_sound()

    def test_nothing_of_other_processes(self):
        self.need_mounts()
        self.need_tools("zstd")
        for name in ("wanted", "secret"):
            self.build("faults.c", f"-Wl,--defsym={name}=0", name=f"machine/{name}")
        self.operf(*EVERY_FAULT, "--record-cmdline", "sh", "-c",
                   "machine/secret 30000; machine/wanted 30000; true")
        self.oparchive("app:wanted")
        self.assert_same([("opreport", "-l"), ("opreport", "--by=cmdline")], "app:wanted")
        self.assertIn("machine/wanted 30000", self.elsewhere("opreport", "--by=cmdline"))
        self.assertEqual([name for name in contents(self.archive) if "secret" in name], [])
        slices = list((self.archive / STORE).glob("samples/*/*"))
        self.assertEqual([path.suffix for path in slices], [".slice"])
        for path in slices:
            self.assertNotIn(b"secret", unpacked(path))
            self.assertIn(b"wanted 30000", unpacked(path))

    def test_equal_names_of_two_stores_stay_apart(self):
        self.use_stored("session")
        both = f"session:current,{self.machine}/aged/samples/current"
        self.assertIn(" session:current,current.2\n", self.oparchive(both).err)
        expected = self.folded(both)
        self.session = self.archive / STORE
        self.assertEqual(self.folded("session:current,current.2"), expected)


class OfOProfile(Archive):
    def setUp(self):
        super().setUp()
        self.need_tools("objcopy")
        self.program = self.build("lines.c", "-g", "-Wl,--build-id=none", name="machine/lines")
        self.keys = offsets(self.program)
        self.old = Session(self.session)

    def test_files_keep_their_layout_and_find_their_names(self):
        """The program has moved, with its debug file. The kernel's symbols are in a file too."""
        found = self.machine / "found"
        found.mkdir()
        jit = self.old.path / f"{{root}}{self.program}/{{dep}}/{{anon:anon}}/7.jo"
        self.old.add("{anon:anon}/7.0x1000.0x8fff", {addresses(self.program)["main"] - 0x1000: 3},
                     self.program)
        shutil.copy(self.program, jit)
        self.execute("objcopy", "--only-keep-debug", self.program, found / "lines.dbg")
        self.execute("objcopy", "-S", f"--add-gnu-debuglink={found}/lines.dbg", self.program)
        self.old.add(self.program, {self.keys["directly"]: 50})
        self.old.add(self.program, {(self.keys["main"], self.keys["directly"]): 40},
                     callee=self.program)
        self.program.rename(found / "lines")
        self.execute("cc", "-c", PROGRAMS / "lines.c", "-o", found / "driver.ko")
        self.old.add("driver", {addresses(found / "driver.ko")["through_header"]: 5}, self.program,
                     is_kernel=1)
        (found / "kallsyms").write_text("ffffffff81000000 T _stext\nffffffff81000100 T idle\n"
                                        "ffffffff81000200 T _etext\n")
        os.utime(self.old.add("/proc/kallsyms", {0x104: 2}, self.program, is_kernel=1, mtime=0),
                 (1, 1))
        (self.old.path / "stats").mkdir()
        (self.old.path / "stats/lost_kernel").write_text("4")

        self.assertNotIn("lacks", self.oparchive(f"-p{found}").err)
        self.assertEqual(contents(self.archive / STORE), contents(self.session))
        self.assert_same([("opreport", "-lg"), ("opreport", "-c"),
                          ("opannotate", "-a", "-idirectly")], f"-p{found}")
        self.assertEqual(re.findall(r"(?m)^(\d+) .* (\w+)$", self.elsewhere("opreport", "-ln")),
                         [("50", "directly"), ("5", "through_header"), ("3", "main"),
                          ("2", "idle")])
        # As OProfile's own archives have a module.
        self.archived(found).mkdir()
        (self.archive / "lib/modules/driver.ko").rename(self.archived(found / "driver.ko"))
        self.assertIn(" through_header\n", self.elsewhere("opreport", "-l", f"-p{found}"))

    def test_only_the_chosen_files_are_listed(self):
        library = self.build("lines.c", name="machine/library")
        own = self.old.add(self.program, {self.keys["main"]: 1})
        self.old.add(library, {self.keys["main"]: 1}, self.program)
        before = contents(self.dir)
        self.assertCountEqual(map(Path, self.oparchive("-l", "-x").out.splitlines()), [
            self.program, own, self.session / "abi", self.session / "samples/operf.log"])
        self.assertEqual(contents(self.dir), before)


class WholeSystem(Archive):
    is_slow = True

    def test_time_range_of_a_live_store_is_one_session(self):
        self.start_counting(f"--image={self.build('faults.c')}", "--slice=1h")
        early = self.fault(100)
        self.opcontrol("--save=early")
        since = int(time.time()) + 1
        self.wait_until(lambda: time.time() > since, "the second is over")
        saved = self.fault(200)
        self.opcontrol("--save=late")
        live = self.fault(300)
        self.opcontrol("--dump")
        self.assertNotEqual(self.files("*.live"), [])
        self.oparchive(f"--since=@{since}")
        self.assert_sound()
        self.session = self.archive / STORE
        for pid, count in ((early, 0), (saved, 200), (live, 300)):
            self.assert_touches(pid, count)

    def test_vdso_kernel_and_the_names_that_a_jit_inherited(self):
        jit, clock = (self.build(f"{name}.c", name=f"machine/{name}") for name in ("jit", "clock"))
        done = self.operf("sh", "-c", f"{clock} 100; {jit} anon 'map:@0 10 inherited\n' run:0:100 "
                          "fork run:0:100 join")
        for path in set(re.findall(r"^/tmp/perf-\d+\.map$", done.err, re.M)):
            Path(path).unlink(missing_ok=True)
        self.oparchive()
        self.assert_same([*REPORTS[1:3], REPORTS[5]])
        self.assertIn("[vdso]", self.elsewhere("opreport"))
        child = max(row["tgid"] for row in self.report("--by=pid", "app:jit")["rows"])
        self.archive = self.dir / "child"
        self.oparchive(f"tgid:{child}")
        self.assertIn(" inherited\n", self.elsewhere("opreport", "-l"))


class Destination(Archive):
    def test_refusals(self):
        self.use_stored("session")
        before = contents(self.dir)
        for words, saying in (("", "--output-directory or --list-files"),
                              ("-o /", "cannot be /"),
                              ("-o new/a -i main", "--include-symbols does not choose"),
                              ("-o new/a through:main", "do not choose"),
                              ("-o new/a { tgid:1 } { tgid:2 }", "a comparison"),
                              ("-o new/a tgid:1", "no samples match"),
                              ("-o machine/program/a", "cannot create .*Not a directory"),
                              ("-o machine/session/samples/current/a", "cannot be within")):
            with self.subTest(words):
                self.assert_refused("oparchive", *words.split(), saying=saying)
                self.assertEqual(contents(self.dir), before)

    def test_an_archive_only_gains(self):
        self.use_stored("aged")
        self.oparchive()
        first = contents(self.archive)
        (self.archive / ".new-archive/left/over").mkdir(parents=True)
        self.oparchive()
        self.assertEqual(contents(self.archive), first)
        self.assertIn("already has another var/lib/oprofile/samples/current/0",
                      self.oparchive("lib-image:/proc/kallsyms", status=1).err)
        self.oparchive("session:folded")
        second = contents(self.archive)
        self.assertGreater(second.items(), first.items())
        for self.session, saying in ((self.machine / "details", "other samples in the session"),
                                     (self.archive / STORE, "into itself")):
            self.assertIn(saying, self.oparchive(status=1).err)
            self.assertEqual(contents(self.archive), second)
        lock = os.open(self.archive, os.O_RDONLY)
        self.addCleanup(os.close, lock)
        fcntl.flock(lock, fcntl.LOCK_EX)
        self.assertIn("another oparchive is writing", self.oparchive(status=1).err)

    def test_links_are_not_followed(self):
        self.use_stored("session")
        (self.dir / "outside").mkdir()
        self.archive.mkdir()
        (self.archive / "var").symlink_to("../outside")
        self.assertIn("already has another var;", self.oparchive(status=1).err)
        self.assertEqual(os.listdir(self.dir / "outside"), [])
        self.assertEqual(os.listdir(self.archive), ["var"])

    def test_names_that_lead_out_get_no_file(self):
        self.use_stored("session")
        [table] = self.files("*.0.live")
        original, name = table.read_bytes(), b"/proc/self/cwd/program"
        for other in {*self.files("*")} - {table}:
            other.unlink()
        for number, other in enumerate((b"/../../program", b"/.new-archive/program")):
            table.write_bytes(original.replace(name, other.ljust(len(name), b"\0")))
            around = self.dir / f"around{number}"
            self.archive = around / "archive"
            self.assertIn(os.fsdecode(other), self.oparchive(f"-p{self.machine}", "-l").out)
            self.oparchive(f"-p{self.machine}")
            self.assertEqual(list(around.rglob("program")), [])
            self.assertIn((self.machine / "program").read_bytes(), contents(around).values())

    def test_full_disk(self):
        self.need_mounts()
        self.operf(*EVERY_FAULT, self.build("faults.c"), 10)
        self.archive.mkdir()
        done = self.execute("unshare", "--mount", "sh", "-c", """
            mount -t tmpfs -o size=64k none archive && echo kept >archive/old || exit 2
            "$@"; status=$?; ls -A archive; cat archive/old; exit $status""", "sh",
                            *self.command_line("oparchive", "-o", "archive"), status=1)
        self.assertRegex(done.err, r"\Aoparchive: cannot write archive/\S+: No space left")
        self.assertEqual(done.out, "old\nkept\n")
