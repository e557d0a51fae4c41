"""Time off the CPU."""

import os
import re
import time

from harness import Test, matching, stat_of

FROM_MAIN = r"^waits;_start;[^[]+;main;measure;"
IN_THREAD = r"^waits;[^[]+;measure;"
# Nothing of the probe comes between the scheduler and the state.
BLOCKED = r".*schedule_\[k\];\[blocked\]$"
RUNNABLE = r".*schedule\w*_\[k\];\[waiting for a CPU\]$"


def truth(process, function):
    """The microseconds for which the function has seen itself off the CPU."""
    return sum(map(int, re.findall(rf"(?m)^{function} (\d+)$", process.out)))


class OffCpu(Test):
    def setUp(self):
        super().setUp()
        self.need_bpf("--off-cpu")
        self.program = self.build("waits.c", "-O2", "-fomit-frame-pointer")

    def waits(self):
        return self.folded("event:off-cpu")

    def assert_near(self, stacks, pattern, expected, share=0.25):
        self.assertAlmostEqual(matching(stacks, pattern), expected, delta=share * expected,
                               msg=f"/{pattern}/ in {stacks.most_common(8)}")


class Commands(OffCpu):
    def test_futex_and_pipe_have_their_stacks(self):
        for method in ("bpf", "tables"):
            with self.subTest(method):
                done = self.operf("--off-cpu", f"--unwind={method}", self.program, "partners", 300)
                stacks = self.waits()
                for function, pattern in {
                    "slumber": FROM_MAIN + r"slumber;.*nanosleep_\[k\]",
                    "lock": IN_THREAD + r"lock;.*mutex_lock.*futex\w*_\[k\]",
                    "receive": IN_THREAD + r"receive;.*pipe_read_\[k\]",
                }.items():
                    self.assert_near(stacks, f"{pattern}({BLOCKED}|{RUNNABLE})",
                                     truth(done, function))
                self.assertEqual([event["name"] for event in self.report()["events"]],
                                 ["cpu-clock", "off-cpu"])
                self.assert_accounted(self.report())

    def test_frame_pointers(self):
        done = self.operf("--off-cpu", "--unwind=fp", self.build("waits.c"), "held", 200)
        self.assert_near(self.waits(), r";main;measure;(slumber;)?syscall;.*nanosleep_\[k\]",
                         truth(done, "slumber"))

    def test_wait_that_began_earlier_counts_from_the_start(self):
        target = self.hold(self.program, "held", 1)
        self.wait_until(lambda: stat_of(target.pid)[1] == "S", "it sleeps")
        time.sleep(0.3)
        launched_at = time.monotonic()
        operf = self.spawn(*self.command_line("operf", "--off-cpu", f"--pid={target.pid}"))
        self.expect_line(operf.stderr, "Profiler started")
        time.sleep(0.3)
        self.finish(target)
        longest = time.monotonic() - launched_at
        self.finish(operf)
        stacks = self.waits()
        self.assertTrue(0.3 <= matching(stacks, FROM_MAIN + "held;" + BLOCKED) / 1e6 <= longest,
                        stacks)


class InCgroup(OffCpu):
    """The waits of other processes would make the samples fewer."""

    def record(self, event, *command):
        cgroup = self.new_cgroup()
        self.start(f"--cgroup={cgroup}", f"--event={event}", "--max-cpu=none", "--ring-size=8M")

        def has_tables():
            self.finish(self.spawn_in(cgroup, self.program, "held", 20))
            self.opcontrol("--dump")
            return matching(self.waits(), FROM_MAIN + "slumber;")

        self.wait_until(has_tables, "stacks are whole")
        self.opcontrol("--reset")
        done = self.finish(self.spawn_in(cgroup, *command))
        self.opcontrol("--dump")
        return done


class Weights(InCgroup):
    def test_long_sleep_outweighs_a_thousand_short_ones(self):
        done = self.record("off-cpu:250000", self.program, "sleeps", 1000)
        stacks = self.waits()
        slumber = matching(stacks, FROM_MAIN + "slumber;" + BLOCKED)
        self.assertTrue(990000 < slumber < 1.01 * truth(done, "slumber"), stacks)
        self.assertGreater(slumber, matching(stacks, FROM_MAIN + "nap;" + BLOCKED))
        self.assert_near(stacks, FROM_MAIN + "nap;", truth(done, "nap"))
        self.assert_near(stacks, FROM_MAIN, truth(done, "nap") + truth(done, "slumber"), 0.1)

    def test_waiting_for_a_cpu_is_told_from_being_blocked(self):
        done = self.record("off-cpu:250000", self.program, "rivals", 150)
        stacks = self.waits()
        waited = truth(done, "compete")
        self.assert_near(stacks, IN_THREAD + "compete;" + RUNNABLE, waited)
        self.assertLess(matching(stacks, r";compete;.*\[blocked\]$"), 0.05 * waited)
        # The main thread waits for the three to end.
        self.assertGreater(matching(stacks, r";main;.*join" + BLOCKED), 300000)

    def test_other_cgroups_are_left_out(self):
        self.record("off-cpu:250000", self.program, "held", 50)
        self.execute(self.build("waits.c", name="stranger"), "held", 50)
        self.opcontrol("--dump")
        names = {stack.split(";")[0] for stack in self.waits()}
        self.assertEqual(names - {"sh"}, {"waits"})
        self.assertEqual(self.status()["filtered"], 0)


class Sampling(InCgroup):
    is_slow = True

    def blocked_samples(self):
        rows = self.report("--by=image", "comm:waits")["rows"]
        (blocked,) = [row for row in rows if row["image"] == "[blocked]"]
        return blocked["samples"]

    def test_period_says_how_many_short_waits_are_sampled(self):
        for period, samples in ((20000, range(900, 1100)), (10000000, range(1, 300))):
            with self.subTest(period):
                self.record(f"off-cpu:{period}", self.program, "sleeps", 20)
                self.assertIn(self.blocked_samples(), samples)
                self.opcontrol("--shutdown")
                self.opcontrol("--reset")

    def test_crowd_gives_few_samples_with_the_right_total(self):
        """300 threads wait a hundred times each."""
        done = self.record("off-cpu:2000000", "taskset", "--cpu-list",
                           min(os.sched_getaffinity(0)), self.program, "crowd", 1000)
        self.assert_near(self.waits(), IN_THREAD + "doze;", truth(done, "doze"))
        self.assertLess(self.blocked_samples(), 30000 / 3)
