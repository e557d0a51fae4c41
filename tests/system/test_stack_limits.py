"""Stacks and waits where a limit is reached, or the rate changes."""

import collections
import os
import re
import resource
import sys
import time

import test_unwinding as unwinding
from harness import matching
from test_unwinding import CUT, only


class InKernel(unwinding.Unwinding):
    is_slow = True
    method = "bpf"

    def test_weights_follow_a_lowered_rate(self):
        program = self.named("steady")
        self.watch("--event=cpu-clock:100000", "--slice=1d",
                   f"--max-cpu={max(0.04 / os.cpu_count(), 0.0001):.4f}")
        self.wait_until(lambda: self.finish(self.spawn_in(self.cgroup, program, 500)) and
                        "now sampling" in self.log(), "the rate is lowered")
        self.finish(self.spawn_in(self.cgroup, program, 500))
        self.opcontrol("--stop")
        for period in map(int, re.findall(r"cpu-clock every (\d+)", self.log())[:2]):
            (event,) = self.report(f"count:{period}")["events"]
            self.assertEqual(event["weight"], period * event["samples"])

    def test_weights_of_an_event_that_is_driven_by_frequency(self):
        faults = 200000
        self.watch("--event=cpu-clock", "--event=page-faults", "--frequency=1000")
        self.watched_run(self.awkward(), "plain", faults)
        (event,) = self.report("event:page-faults")["events"]
        self.assertLess(event["samples"], faults / 4)
        self.assertAlmostEqual(event["weight"], faults, delta=0.5 * faults)

    def test_each_library_that_passes_through_one_inode_is_named(self):
        """At the default rate, where only the program's bell brings an early look."""
        names = [f"plugin{number}" for number in range(5)]
        for name in names:
            self.named(name, "-shared", "-fPIC")
        self.watch()
        stacks = self.watched_run(sys.executable, "-c", """
import _ctypes, ctypes, pathlib, sys, time
for name in sys.argv[1:]:
    time.sleep(1.1)
    pathlib.Path("loaded").write_bytes(pathlib.Path(name).read_bytes())
    library = ctypes.CDLL("./loaded")
    library[name](150)
    _ctypes.dlclose(library._handle)
    pathlib.Path("loaded").write_bytes(b"")""", *names)
        self.assertGreaterEqual(sum(matching(stacks, f";{name}$") > 0 for name in names), 4, stacks)

    def test_code_that_was_copied_to_anonymous_memory_keeps_its_rules(self):
        program = self.build("remap.c", *unwinding.WITHOUT_POINTERS)
        self.operf("--callgraph", "--unwind=bpf", "--frequency=500", program, "copy", 700)
        stacks = self.folded()
        self.assertGreater(matching(stacks, unwinding.FROM_MAIN + "moved"), 0.8 * stacks.total())

    def test_system_call_that_ends_a_handler(self):
        self.need_to_sample("kernel")
        self.cgroup = self.new_cgroup()
        self.spawn_in(self.cgroup, self.awkward(), "all", 0).stdin.close()
        self.watch("--frequency=4000")
        self.await_stacks(unwinding.FROM_MAIN + "all;signalled")
        stacks = collections.Counter()
        self.wait_until(lambda: stacks.update(only(self.news(), "sys_rt_sigreturn")) or
                        stacks.total() > 50, "it has been sampled")
        self.assertGreater(matching(stacks, unwinding.FROM_MAIN + "all;signalled;"),
                           0.9 * stacks.total(), stacks)

    def test_crash_would_leave_no_copies_in_a_core_file(self):
        limits = resource.getrlimit(resource.RLIMIT_CORE)
        if limits[1] == 0:
            self.skipTest("core files are ruled out")
        self.addCleanup(resource.setrlimit, resource.RLIMIT_CORE, limits)
        resource.setrlimit(resource.RLIMIT_CORE, (limits[1], limits[1]))
        self.environment["ASAN_OPTIONS"] += ":disable_coredump=0"
        self.watch()
        self.assertIn(resource.prlimit(self.status()["pid"], resource.RLIMIT_CORE)[0], (0, 1))
        self.session = self.dir / "other"
        self.assertNotEqual(self.operf("--callgraph", "sh", "-c", "ulimit -c").out, "0\n")


class Waits(unwinding.Unwinding):
    is_slow = True
    method = "bpf"

    def setUp(self):
        super().setUp()
        self.need_bpf("--off-cpu")

    def test_kernel_frames_that_were_left_out_are_not_bridged(self):
        program = self.build("waits.c")
        for method in ("bpf", "fp"):
            with self.subTest(method):
                self.method = method
                self.watch("--event=off-cpu", "--callgraph=7")
                stacks = only(self.watched_run(program, "held", 50), r"do_nanosleep_\[k\]")
                self.assertTrue(stacks)
                self.assertEqual(only(stacks, CUT + r"(;[^;]+_\[k\])+;\[[^;]+$"), stacks)
                self.opcontrol("--shutdown")
                self.opcontrol("--reset")

    def test_new_thread_has_not_been_asleep_since_the_start(self):
        program = self.build("greetings.c")
        self.watch("--event=off-cpu:100000", "--ring-size=8M")
        time.sleep(1)
        done = self.finish(self.spawn_in(self.cgroup, program, 20000))
        self.assertLess(matching(self.news(), r";greeted;.*\[blocked\]$"), int(done.out))


class LargeTables(unwinding.Unwinding):
    """There is room for 16 MiB of tables, and a row takes 8 bytes."""

    is_slow = True

    def loads_while_running(self, *programs):
        self.cgroup = self.new_cgroup()
        for program in programs:
            self.spawn_in(self.cgroup, program, "all", 0).stdin.close()
        self.watch("--max-memory=16M", "--verbose=misc")
        time.sleep(8)
        return re.findall(r"unwind table of (\S+): \d+ rows", self.log())

    def test_table_beyond_the_limit_pushes_no_other_out(self):
        loads = self.loads_while_running(self.awkward("-DROWS=2200000"))
        self.assertCountEqual(loads, set(loads))
        self.assertTrue(matching(self.news(), unwinding.FROM_MAIN + "all;"))

    def test_tables_that_do_not_fit_together_are_not_loaded_over_and_over(self):
        programs = [self.awkward("-DROWS=2200000", name=name) for name in ("first", "second")]
        loads = self.loads_while_running(*programs)
        self.assertLess(len(loads), 25, loads)
        self.assertEqual(sum("/libc." in path for path in loads), 1)
        self.assertTrue(matching(self.news(), unwinding.FROM_MAIN + "all;"))
