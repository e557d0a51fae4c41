"""The report tools on OProfile's sessions: real ones, and those of oprofile_files."""

import collections
import hashlib
import os
import re
import shutil
import struct
import subprocess
import time
from pathlib import Path

from harness import Test
from oprofile_files import Machine, Session, addresses, offsets

COMPARE = Path(__file__).resolve().parents[3] / "shared/oprofile/compare"
MACHINES = [Machine(version, order, alignment, time_size)
            for version in (0x11, 0x12, 0x13)
            for order, alignment, time_size in (("<", 8, 8), ("<", 4, 4), (">", 8, 8), (">", 8, 4))]


def digests(directory):
    return {path: (hashlib.sha256(path.read_bytes()).digest(), path.stat().st_mtime_ns)
            for path in directory.rglob("*") if path.is_file()}


class OProfileTest(Test):
    def setUp(self):
        super().setUp()
        self.program = self.build("split.c", "-g")
        self.at = offsets(self.program)
        self.old = Session(self.session)

    def symbols(self, *arguments):
        samples = collections.Counter()
        for row in self.report("--by=symbol", *arguments)["rows"]:
            samples[row["symbol"]] += row["samples"]
        return dict(samples)

    def assemble(self, text, name, *link):
        (self.dir / "code.s").write_text(text)
        self.execute("cc", *(link or ["-c"]), "code.s", "-o", name)
        return self.dir / name


class Recorded(Test):
    is_slow = True

    def test_reports_are_those_that_oprofile_printed(self):
        self.need_root()
        if not COMPARE.is_file():
            self.skipTest("needs shared/oprofile beside the checkout")
        self.environment["PATH"] = f"{self.commands}:{os.environ['PATH']}"
        self.assertRegex(self.execute(COMPARE, "-v", status=None).out, r"\A\d+ passed, 0 failed")


class Reading(OProfileTest):
    def test_each_version_of_each_machine(self):
        for machine in MACHINES:
            with self.subTest(machine):
                old = Session(self.session, machine=machine)
                old.add(self.program, {self.at["six"]: 6, self.at["one"] + 1: 1})
                done = self.opreport("-l")
                self.assertRegex(done.out, r"speed 2400.5 MHz(.*\n)+6 +85.7143 +six\n1 .* one\n$")
                self.assertEqual(done.err, "")

    def test_local_files_need_no_abi_and_outlive_a_foreign_one(self):
        for version in (0x11, 0x12, 0x13):
            Session(self.session, machine=Machine(version)).add(self.program, {self.at["six"]: 6})
            (self.session / "abi").write_text(Machine(order=">").abi())
            self.assertEqual(self.symbols(), {"six": 6})
            (self.session / "abi").unlink()
            self.assertEqual(self.symbols(), {"six": 6})

    def test_equal_keys_add_up_beyond_32_bits(self):
        self.old.add(self.program, [(self.at["six"], 2**32 - 1)] * 3 + [(0, 4)] * 300)
        self.assertEqual(self.symbols(), {"six": 3 * (2**32 - 1), "split+0x0": 1200})

    def test_sessions_add_up_with_each_other_and_with_ours(self):
        self.old.add(self.program, {self.at["six"]: 6})
        Session(self.session, "saved").add(self.program, {self.at["six"]: 1, self.at["one"]: 2})
        self.assertEqual(self.symbols("session:current,saved,./session/samples/saved"),
                         {"six": 7, "one": 2})
        ours = Path(__file__).resolve().parent.parent / "formats/v1/details/samples/current"
        self.assertEqual(self.total(f"session:current,{ours}"), 6 + self.total(f"session:{ours}"))

    def test_one_event_with_two_counts_has_two_columns(self):
        self.old.add(self.program, {self.at["six"]: 6}, count=90000)
        self.old.add(self.program, {self.at["six"]: 2}, count=270000)
        self.assertRegex(self.opreport("-l").out, r"\n6 +100.000 +2 +100.000 +six\n")
        self.assertEqual(self.symbols("count:0x15f90"), {"six": 6})
        self.assertEqual(self.symbols("count:90000,all"), {"six": 8})

    def test_odd_paths_and_event_names(self):
        for directory in ("{dep}", "{cg}", "with space"):
            program = self.build("split.c", "-g", name=f"{directory}/a.b.1")
            self.old.add(program, {self.at["six"]: 1}, event="mem.loads")
            self.assertEqual(self.symbols(f"image:{program}", "event:mem.loads"), {"six": 1})

    def test_calls_are_chosen_by_their_caller(self):
        library = shutil.copy2(self.program, self.dir / "library")
        self.old.add(self.program, {self.at["main"]: 1})
        self.old.add(library, {self.at["six"]: 6}, self.program)
        self.old.add(self.program, {(self.at["main"] + 9, self.at["six"]): 6}, callee=library)
        self.assertRegex(self.opreport("-c", f"lib-image:{self.program}").out,
                         r"\n1 .* main\n  6 .* six\n")
        self.assertNotIn("main", self.opreport("-c", f"lib-image:{library}").out)

    def test_what_the_data_cannot_answer(self):
        self.old.add(self.program, {self.at["six"]: 6})
        self.old.add(self.program, {(self.at["main"], self.at["six"]): 6}, callee=self.program)
        for argument, reason in (("--tree", "whole call stacks"), ("through:main", "whole call"),
                                 ("since:1h", "do not say when"), ("--timeline", "do not say when"),
                                 ("--by=unit", "cgroups"), ("--by=pid", "separate=thread"),
                                 ("--by=cpu", "separate=cpu"), ("tid:1", "separate=thread")):
            self.assert_refused("opreport", argument, saying=reason)
        self.assertEqual(self.folded(), {"split;six": 6})

    def test_losses_and_throttling(self):
        self.old.add(self.program, {self.at["six"]: 90})
        for name, text in (("lost_records_by_kernel", "4"), ("cpu1/sample_lost_overflow", "1\n"),
                           ("lost_no_mapping", "5"), ("lost_bt_no_mapping", "70"),
                           ("throttled/CPU_CLK_UNHALTED", "")):
            (self.old.path / "stats" / name).parent.mkdir(parents=True, exist_ok=True)
            (self.old.path / "stats" / name).write_text(text)
        said = self.opreport().err
        self.assertEqual(said.count("5 samples (5.00%) were lost"), 2, said)
        self.assertIn("throttled", said)

    def test_an_archive_stands_in_for_the_files(self):
        archive = self.dir / "archive"
        Session(archive / "var/lib/oprofile").add(self.program, {self.at["six"]: 6})
        os.renames(self.program, f"{archive}{self.program}")
        before = digests(archive)
        self.assertEqual(self.symbols(f"archive:{archive}"), {"six": 6})
        self.assertEqual(digests(archive), before)
        self.assert_refused("opreport", "archive:nowhere", saying="nowhere is no archive")


class Damage(OProfileTest):
    def test_a_damaged_file_is_named_and_skipped(self):
        self.old.add(self.program, {self.at["six"]: 6})
        path = self.old.add("/other", {1: 1})
        whole = path.read_bytes()

        def patched(offset, value):
            return whole[:offset] + struct.pack("<I", value) + whole[offset + 4:]

        for content, reason in ((b"", "cut short"), (whole[:50], "cut short"),
                                (whole[:-1], "cut short"), (whole + b"\0", "damaged"),
                                (patched(0, 0), "no sample file"), (patched(4, 0x14), "0x14"),
                                (patched(4, 0x10), "0x10"), (patched(72, 2**31), "cut short"),
                                (patched(72, 100), "damaged"), (patched(76, 129), "damaged"),
                                (patched(76, 0), "damaged"), (None, "not a regular file")):
            with self.subTest(reason):
                path.unlink()
                os.mkfifo(path) if content is None else path.write_bytes(content)
                done = self.opreport("-l")
                self.assertRegex(done.out, r"\n6 +100.000 +six\n$")
                self.assertRegex(done.err, rf"\A[^\n]*{reason}[^\n]*{re.escape(str(path))}\n\Z")

    def test_strangers_are_named_and_a_session_of_nothing_else_is_an_error(self):
        path = self.old.add(self.program, {self.at["six"]: 6})
        path.rename(path.with_name("EVENT.1.2"))
        (path.parent / "loop").symlink_to(self.old.path)
        said = self.opreport(status=1).err
        self.assertIn("EVENT.1.2", said)
        self.assertIn("no samples that can be read", said)


class Names(OProfileTest):
    CODE = """
        .text
        .globl _global, __first, strong; .weak weak, weak_too
        local: _global: .fill 16, 1, 0x90
        __first: weak: .fill 16, 1, 0x90
        weak_too: strong: .fill 16, 1, 0x90
        .type short, @function; .size short, 1
        short: .fill 16, 1, 0x90
        .cfi_startproc; .fill 16, 1, 0x90; .cfi_endproc
        .section .init.text, "ax"
        starting: .fill 80, 1, 0x90
    """

    def test_aliases_and_extents(self):
        library = self.assemble(self.CODE, "library", "-shared", "-nostdlib")
        start = offsets(library)["local"]
        self.old.add(library, {start + 8 + 16 * i: i + 1 for i in range(5)})
        self.assertEqual(self.symbols(), {"_global": 1, "weak": 2, "strong": 3, "short": 4,
                                          f"library+{start + 64:#x}": 5})

    def test_a_stripped_or_missing_file_is_one_row_until_it_is_found(self):
        self.execute("objcopy", "--only-keep-debug", self.program, "split.debug")
        self.execute("objcopy", "--strip-all", "--add-gnu-debuglink=split.debug", self.program)
        self.old.add(self.program, {self.at["six"]: 6, self.at["one"]: 1})
        self.assertEqual(self.symbols(), {"six": 6, "one": 1})
        os.renames(self.dir / "split.debug", self.dir / "far/below/split.debug")
        self.assertEqual(self.symbols(), {str(self.program): 7})
        self.program.rename(self.dir / "far/below/split")
        self.assertEqual(self.symbols(), {str(self.program): 7})
        self.assertIn("--image-path", self.opreport("-l").err)
        self.assertEqual(self.symbols("--image-path=far"), {"six": 6, "one": 1})

    def test_the_file_with_the_recorded_time_is_preferred(self):
        self.old.add(self.program, {self.at["six"]: 6})
        (self.dir / "kept").mkdir()
        shutil.copy2(self.program, self.dir / "kept")
        self.execute("objcopy", "--redefine-sym=six=rebuilt", self.program)
        os.utime(self.program, (1, 1))
        done = self.opreport("-l")
        self.assertIn("rebuilt", done.out)
        self.assertIn("names may be wrong", done.err)
        done = self.opreport("-l", "-p", "kept")
        self.assertEqual((done.out.split()[-1], done.err), ("six", ""))

    def test_a_kernel_and_its_modules(self):
        vmlinux = self.build("split.c", "-no-pie", "-g", name="vmlinux")
        text = int(re.search(r"\.text +\w+ +(\w+)", self.execute("readelf", "-SW", vmlinux).out)[1],
                   16)
        (self.dir / "modules/fs").mkdir(parents=True)
        self.assemble(self.CODE, "modules/fs/my-fs.ko")
        self.old.add(vmlinux, {addresses(vmlinux)["six"] - text: 6}, is_kernel=1)
        self.old.add("my_fs", {0x20: 3}, vmlinux, is_kernel=1)
        self.old.add("no-vmlinux", {0xffffffff81000000: 1}, is_kernel=1)
        self.assertEqual(self.symbols(), {"six": 6, "/my_fs": 3, "/no-vmlinux": 1})
        self.assertEqual(self.folded("-p", "modules"),
                         {"vmlinux;six_[k]": 6, "vmlinux;strong_[k]": 3,
                          "no-vmlinux;no-vmlinux+0xffffffff81000000_[k]": 1})
        self.assertIn("split.c:", self.opreport("-l", "-g").out)
        self.assertRegex(self.opannotate("-s").err, "in /no-vmlinux, .* with --no-vmlinux")

    def test_the_running_kernel_names_only_what_this_boot_recorded(self):
        known = {name: int(address, 16) for address, _, name, *_
                 in map(str.split, Path("/proc/kallsyms").read_text().splitlines())}
        if not known.get("_stext"):
            self.skipTest("needs to see the kernel's addresses")
        path = self.old.add("/proc/kallsyms", {known["schedule"] - known["_stext"] + 1: 2},
                            is_kernel=1, mtime=0)
        self.assertEqual(self.symbols(), {"schedule": 2})
        os.utime(path, (0, time.time() - time.clock_gettime(time.CLOCK_BOOTTIME) - 60))
        self.assertEqual(self.symbols(), {"/proc/kallsyms": 2})
        self.assertIn("--image-path=/proc", self.opreport("-l").err)
        self.assertEqual(self.symbols("--image-path=/proc"), {"schedule": 2})

    def test_anonymous_code_is_named_by_its_jit_file(self):
        for tgid in (7, 8):
            path = self.old.add(f"{{anon:anon}}/{tgid}.0x70000000.0x70000fff", {0x124: tgid},
                                self.program)
        self.execute("objcopy", "--change-section-address=.text=0x70000100",
                     self.assemble(self.CODE, "jit.o"), path.parent.parent / "7.jo")
        self.assertEqual(self.symbols(),
                         {"strong": 7, "anon (tgid:8 range:0x70000000-0x70000fff)": 8})
        self.assertRegex(self.opreport("-l").out, r" 7\.jo +strong\n")

    def test_a_big_endian_program(self):
        self.need_tools("clang", "ld.lld")
        (self.dir / "big.c").write_text("int f(void) { return 1; } int _start(void) { return 2; }")
        subprocess.run(["clang", "--target=powerpc-linux-gnu", "-nostdlib", "-static",
                        "-fuse-ld=lld", "big.c", "-o", "big"], cwd=self.dir, check=True)
        big = self.dir / "big"
        Session(self.session, machine=Machine(0x12, ">")).add(big, {offsets(big)["f"] + 4: 3})
        self.assertEqual(self.symbols(), {"f": 3})


class Conversion(OProfileTest):
    def convert(self, *arguments, status=0):
        return self.execute(self.commands / "opimport", *arguments, status=status)

    def test_the_result_is_what_a_local_machine_writes(self):
        counts = {key * 0x100000007: key + 1 for key in range(300)}
        header = {"cpu_type": 9, "ctr_event": 0x76, "ctr_um": 2, "ctr_count": 7, "is_kernel": 1,
                  "mtime": 1700000000, "cg_to_is_kernel": 1, "anon_start": 1 << 40,
                  "cg_to_anon_start": 1 << 41}
        for machine in MACHINES:
            with self.subTest(machine):
                (self.dir / "abi").write_text(machine.abi())
                (self.dir / "in").write_bytes(machine.sample_file(counts, **header))
                self.convert("-a", "abi", "-fo", "out", "in")
                self.assertEqual((self.dir / "out").read_bytes(),
                                 Machine(machine.version).sample_file(counts, **header))

    def test_bad_input_changes_nothing(self):
        (self.dir / "abi").write_text(Machine(order=">").abi())
        (self.dir / "short").write_text(Machine().abi().replace("offsetof_node_key", "other"))
        (self.dir / "in").write_bytes(Machine(order=">").sample_file({1: 2}))
        (self.dir / "local").write_bytes(Machine().sample_file({1: 2}))
        before = digests(self.dir)
        for line, reason in (("--abi=abi --output=local in", "--force"),
                             ("--abi=abi --output=out local", "local, by abi"),
                             ("--abi=short --output=out in", "offsetof_node_key"),
                             ("--abi=abi --output=no/out in", "cannot write no/out"),
                             ("--abi=abi -f --output=session in", "no regular file"),
                             ("--abi=abi in", "--output"), ("-f in", "--abi")):
            self.assertIn(reason, self.convert(*line.split(), status=1).err)
        self.assertEqual(digests(self.dir), before)


class Purge(OProfileTest):
    def test_the_package_leaves_them(self):
        samples = self.dir / "var/lib/oprofile/samples"
        path = Session(samples.parent, "old").add(self.program, {1: 1})
        (samples / "current").mkdir()
        (samples / "2012/march/{kern}").mkdir(parents=True)
        theirs = ["ibs_bta.log", "operf.data", "operf.log", "oprofile.log"]
        for name in *theirs, ".store", "oprofiled.log":
            (samples / name).touch()
        self.environment["DPKG_ROOT"] = str(self.dir)
        purge = "sh", Path(__file__).resolve().parents[2] / "debian/opsight.postrm", "purge"
        self.execute(*purge)
        self.assertCountEqual(os.listdir(samples), ["2012", "old", *theirs])
        self.assertTrue(path.is_file())
        # Where we have never recorded, the log of that name is its daemon's.
        (samples / "oprofiled.log").touch()
        self.execute(*purge)
        self.assertIn("oprofiled.log", os.listdir(samples))
