"""The daemon tells what it costs, and keeps that within a limit."""

import os
import re
import time

from harness import Test


class Cost(Test):
    is_slow = True

    def test_status_agrees_with_the_kernel(self):
        daemon = self.start("--ring-size=64K")
        clock = ~daemon << 3 | 2
        before = time.clock_gettime_ns(clock)
        status = self.status()
        cost = status["cost"]
        self.assertGreaterEqual(cost["cpu_ns"], before)
        self.assertAlmostEqual(cost["cpu_percent"] * cost["cpus"] * cost["uptime_ns"] / 100,
                               cost["cpu_ns"], delta=cost["cpu_ns"] / 1000)
        self.assertEqual(cost["cpus"], os.cpu_count())
        self.assertIn(cost["ring_bytes"] // cost["cpus"] - (96 << 10),
                      range(1, 4 * os.sysconf("SC_PAGESIZE") + 1))
        self.assertGreater(cost["memory_bytes"], 1 << 20)
        self.assertEqual(status["rate"],
                         {"slowdown": 1, "events": [{"name": "cpu-clock", "frequency": 97}]})
        self.assertRegex(self.opcontrol("--status").out,
                         r"Rate in force: cpu-clock at 97 Hz\n(.*\n)*"
                         r"Daemon's CPU: [\d.]+% of \d+ CPU.*\n"
                         r"Daemon's memory: [\d.]+M, and [\d.]+[KM] of rings\n")
        self.opcontrol("--stop")
        self.assertNotIn("rate", self.status())
        self.assertEqual(self.status()["cost"]["ring_bytes"], 0)

    def test_rate_backs_off_and_weights_stay_right(self):
        period = 100_000
        program = self.named("steady")
        self.start(f"--event=cpu-clock:{period}", "--slice=1d",
                   f"--max-cpu={max(0.04 / os.cpu_count(), 0.0001):.4f}")
        runs = []
        self.wait_until(lambda: runs.append(self.execute(program, 500)) or
                        "now sampling" in self.log(), "the rate is lowered")
        runs.append(self.execute(program, 500))
        self.opcontrol("--stop")

        periods = [int(number) for number in re.findall(r"cpu-clock every (\d+)", self.log())]
        self.assertEqual(periods[0], period)
        self.assertGreaterEqual(periods[1], 4 * period)
        report = self.report()
        self.assert_accounted(report)
        by_period = [self.report(f"count:{each}")["events"][0] for each in periods]
        for each, event in zip(periods, by_period):
            self.assertEqual(event["weight"], each * event["samples"])
        self.assertEqual(report["notes"]["slowed_samples"],
                         sum(event["samples"] for event in by_period[1:]))
        # A few of the samples in the rings, taken for ones at the new rate, would double this.
        (ours,) = self.report(f"tgid:{','.join(str(run.pid) for run in runs)}")["events"]
        self.assert_rate(ours["weight"] / 1e6, 500 * len(runs), 1000)
        self.assertRegex(self.opreport().err, "taken at a lower rate.*--max-cpu")
