"""--vmlinux, with a made-up file that has the kernel's build id and one of its functions."""

import re
import struct
from pathlib import Path

from harness import Test

LINKED_AT = 0xffffffff81000000
WORK = ("dd", "if=/dev/urandom", "of=/dev/null", "bs=1M", "count=60")


def running_build_id():
    notes = Path("/sys/kernel/notes").read_bytes()
    found = re.search(rb"\x04\0\0\0(....)\x03\0\0\0GNU\0", notes, re.S)
    return found and notes[found.end():][:struct.unpack("<I", found[1])[0]].hex()


class MadeUpKernel(Test):
    def setUp(self):
        super().setUp()
        self.need_to_sample("system")
        text = re.search(r"^(\w+) T _stext$", Path("/proc/kallsyms").read_text(), re.M)
        if not text or not int(text[1], 16) or not running_build_id():
            self.skipTest("needs the kernel's addresses and its build id")
        self.operf(*WORK)
        hottest = self.report("-l", "lib-image:/proc/kallsyms")["rows"][0]
        self.function = hottest["symbol"]
        self.address = LINKED_AT + int(hottest["address"], 16) - int(text[1], 16)
        self.vmlinux = self.make_vmlinux(running_build_id())

    def make_vmlinux(self, build_id):
        """Its one function is so long that it covers others of the real kernel."""
        (self.dir / "kernel.s").write_text(
            ".type long_one, %function\nlong_one:\n"
            ".rept 0x40000; nop; .endr\n.size long_one, .-long_one\n")
        self.execute("as", "-g", "kernel.s", "-o", "kernel.o")
        self.execute("ld", "kernel.o", "-e0", f"-Ttext={self.address:#x}", "-o", "vmlinux",
                     f"--build-id=0x{build_id}", f"--defsym=_stext={LINKED_AT:#x}")
        return self.dir / "vmlinux"


class Vmlinux(MadeUpKernel):
    def test_gives_lines_and_instructions_only_where_it_fits(self):
        self.operf("-k", "vmlinux", *WORK)
        rows = self.report("-l", "-g", f"lib-image:{self.vmlinux}")["rows"]
        self.assertEqual([(row["symbol"], row["address"], row["file"]) for row in rows
                          if row.get("file")],
                         [(self.function, hex(self.address), str(self.dir / "kernel.s"))])
        self.assertGreater(len(rows), 1)
        self.assertRegex(self.command("opannotate", "-a", "-i", self.function).out,
                         r"\n *[1-9]\d* +[\d.]+ *: *ffffffff\w+:\s+nop")

    def test_one_that_was_rebuilt_since_is_not_used(self):
        self.operf("--vmlinux=vmlinux", *WORK)
        self.make_vmlinux("5a" * 20)
        done = self.opreport("-l", "-g")
        self.assertIn(self.function, done.out)
        self.assertNotIn("kernel.s", done.out)
        self.assertIn("vmlinux is not used: its build id", done.err)

    def test_wrong_files_are_refused(self):
        self.make_vmlinux("5a" * 20)
        for name, reason in (("vmlinux", "not the running kernel"), ("kernel.s", "not an ELF file"),
                             ("missing", "there is no file")):
            self.assert_refused("operf", f"--vmlinux={name}", "true", saying=reason)

    def test_opcontrol_remembers_it(self):
        self.start("--vmlinux=vmlinux")
        self.assertIn(f"vmlinux file: {self.vmlinux}\n", self.opcontrol("--status").out)
        self.assertIn("vmlinux file: none\n", self.opcontrol("--no-vmlinux", "--status").out)


class ArchivedVmlinux(MadeUpKernel):
    is_slow = True

    def test_goes_into_an_archive_by_its_path_or_by_its_build_id(self):
        def instructions(*words):
            return self.opannotate("-a", "-i", self.function, *words).out.split(">:")[1]

        build_id = running_build_id()
        installed = self.dir / f"root/usr/lib/debug/.build-id/{build_id[:2]}/{build_id[2:]}.debug"
        installed.parent.mkdir(parents=True)
        installed.hardlink_to(self.vmlinux)
        by_id = instructions("--root=root")
        self.command("oparchive", "-o", "by_id", "--root=root")
        installed.unlink()
        self.operf("-k", "vmlinux", *WORK)
        by_path = instructions()
        self.command("oparchive", "-o", "by_path")
        self.vmlinux.unlink()
        self.assertEqual(instructions("archive:by_id"), by_id)
        self.assertEqual(instructions("archive:by_path"), by_path)
