"""The kernel's limit on the rate of samples, lowered while the daemon runs and before it starts."""

import json
import re

import harness
from guest import Guest

MILLISECONDS = 1500
SCRIPT = f"""
control() {{ opcontrol --session-dir=/out/session "$@"; }}
phase() {{
    busy {MILLISECONDS} </dev/null
    control --stop
    control --status --format=json >$1.json
    control --save=$1
}}

control --start --frequency=2000 --callgraph=0 --max-cpu=none
phase free
control --start
sysctl -w kernel.perf_event_max_sample_rate=500
phase during
control --shutdown
control --start
phase before
control --shutdown
operf true 2>operf.err || true
"""


class Throttling(harness.Test):
    def test_what_is_missing_is_counted_and_explained(self):
        guest = Guest(self.dir)
        for name in ("oprofiled", "opcontrol", "operf"):
            guest.add_program(self.commands / name)
        guest.add_program(self.named("busy"))
        out = guest.run(SCRIPT)

        self.session = out / "session"
        self.assertEqual(self.report("session:free")["notes"]["throttles"], 0)
        self.assertNotIn("throttled", self.opreport("session:free").err)
        for phase in ("during", "before"):
            with self.subTest(phase):
                status = json.loads((out / f"{phase}.json").read_text())
                self.assert_accounted(status)
                self.assertGreater(status["notes"]["throttles"], 10)
                (event,) = self.report(f"session:{phase}", "comm:busy")["events"]
                sampled = event["weight"] / 1e6
                self.assertTrue(0 < sampled < 0.6 * MILLISECONDS, sampled)
                warning = re.search(r"([\d.]+) s of CPU time went unsampled: the kernel throttled"
                                    r".*kernel.perf_event_max_sample_rate",
                                    self.opreport(f"session:{phase}").err)
                # A busy host also makes the emulated timer skip, which nothing counts.
                unsampled = 1000 * float(warning[1])
                self.assertGreater(unsampled, sampled)
                self.assertLess(sampled + unsampled, 1.6 * MILLISECONDS)
        self.assertEqual(self.log().count("warning: the kernel throttled"), 2)
        self.assertIn("4000 Hz is above the kernel's limit of 500", (out / "operf.err").read_text())
