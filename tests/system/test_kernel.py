"""BPF programs have the names that the kernel gives them. Modules are tested in tests/vm."""

import collections
import os
import re
import signal

from harness import Test, stat_of

# The exit statuses with which bpf.c says that this machine will not do.
UNFIT = (77, 78)
LONG_NAME = "longer_than_a_program_may_be_called"


class Bpf(Test):
    is_slow = True

    def setUp(self):
        super().setUp()
        self.need_root()
        self.need_to_sample("kernel")
        self.program = self.build("bpf.c")
        if not self.names_from(self.spawn(self.program, 0, "probe")):
            self.skipTest("/proc/kallsyms lists no BPF programs")

    def names_from(self, process):
        """Let the program finish, and return the kernel's names for its functions."""
        self.finish(process, status=None)
        if process.returncode in UNFIT:
            self.skipTest(process.err.strip())
        self.assertEqual(process.returncode, 0, process.err)
        return [name for name in process.out.split() if name != "ready"]

    def record(self):
        return self.start("--frequency=2000", "--callgraph=0")

    def assert_named(self, stacks, names):
        """These functions and no other of a BPF program have samples, each as many."""
        found = collections.Counter()
        for stack, count in stacks.items():
            if match := re.search(r";(bpf_prog_[0-9a-f]{16}\w*)_\[k\]$", stack):
                found[match[1]] += count
        self.assertCountEqual(found, names)
        self.assert_shares(found, {f"^{name}$": 100 / len(names) for name in names})
        return found.total()

    def samples_of(self, process):
        self.opcontrol("--dump")
        return self.folded(f"tgid:{process.pid}")

    def test_program_from_before_the_start_is_named_after_it_has_gone(self):
        processes = [self.hold(self.program, 300, "-w", name) for name in ("early", LONG_NAME)]
        self.record()
        for process in processes:
            names = self.names_from(process)
            self.assert_rate(self.assert_named(self.samples_of(process), names), 300, 2000)

    def test_program_is_named_by_operf_as_it_is_loaded(self):
        self.need_to_sample("system")
        names = self.operf(self.program, 300, LONG_NAME).out.split()
        self.assert_rate(self.assert_named(self.folded(), names), 300, 4000)

    def test_programs_that_share_an_address_keep_their_own_names(self):
        process = self.hold(self.program, 200, "-w", "first", "second", "third")
        self.record()
        names = self.names_from(process)
        self.assertEqual(len(set(names)), 6)
        self.assert_rate(self.assert_named(self.samples_of(process), names), 600, 2000)

    def test_program_that_was_replaced_unseen_is_found_by_the_next_scan(self):
        flood = self.build("flood.c")
        process = self.hold(self.program, 300, "-w", "first", "second")
        daemon = self.record()
        os.kill(daemon, signal.SIGSTOP)
        self.wait_until(lambda: all(stat_of(tid)[1] == "T"
                                    for tid in os.listdir(f"/proc/{daemon}/task")), "it stops")
        for cpu in os.sched_getaffinity(0):
            self.execute("taskset", "-c", cpu, flood, 20000)
        print(file=process.stdin, flush=True)
        process.stdout.readline()
        os.kill(daemon, signal.SIGCONT)
        self.opcontrol("--dump")

        names = self.names_from(process)
        stacks = self.samples_of(process)
        self.assertGreater(self.status()["notes"]["side_records_lost"], 0)
        self.assert_rate(self.assert_named(stacks, names[2:]), 300, 2000)
