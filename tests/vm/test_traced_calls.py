"""operf --trace on an older kernel, whose return probes work in another way."""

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
