"""operf --trace on an older kernel, whose return probes work in another way."""

import re
import shutil
from pathlib import Path

import test_calls
from guest import Guest

SCRIPT = "operf -d session '--trace=t_[a-z]*' calls awkward || [ $? = 7 ]"


class OlderKernel(test_calls.Traced):
    def test_longjmp_and_a_tail_call(self):
        guest = Guest(self.dir)
        guest.add_program(self.commands / "operf")
        guest.add_program(self.build("calls.c", "-O2"))
        self.session = guest.run(SCRIPT) / "session"
        found = self.ours()
        self.assertEqual([found[path] for path in ("catch", "catch;dive", "tail", "tail;leaf")],
                         [(5, 0), (5, 5), (1, 0), (1, 0)])

    def test_a_ring_is_unmapped_before_its_probes_are_closed(self):
        """The other order can lock the kernel's tracing for good, hence the guest."""
        self.need_tools("strace")
        guest = Guest(self.dir)
        for program in (self.commands / "operf", self.build("calls.c", "-O2"),
                        Path(shutil.which("strace"))):
            guest.add_program(program)
        calls = (guest.run(f"strace -o log -y -e mmap,munmap,ioctl {SCRIPT}") / "log").read_text()
        rings = re.findall(r"^mmap\(.*perf_event.* = (0x\w+)$", calls, re.M)
        before_closing = calls[:calls.index("PERF_EVENT_IOC_DISABLE")].splitlines()[-2]
        self.assertRegex(before_closing, rf"^munmap\(({'|'.join(rings)}),")
