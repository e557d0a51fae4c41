"""opcontrol --doctor under sysctls that hurt, and again after the fixes that it gives."""

import json

import harness
from guest import Guest

SCRIPT = """
control() { opcontrol --session-dir=/out/session "$@"; }
control --callgraph=100 --unwind=fp --frequency=2000
sysctl -w kernel.kptr_restrict=2 kernel.perf_event_max_stack=8 \
    kernel.perf_event_max_sample_rate=1000
control --doctor --format=json >before.json
control --doctor | grep -o 'sysctl kernel[a-z_.]*=[0-9]*' | sed 's/ / -w /' | sh
control --doctor --format=json >after.json

mkdir /etc
echo user:x:1000:1000::/:/bin/sh >/etc/passwd
as_user() { su user -c '/usr/local/bin/opcontrol --doctor --format=json'; }
as_user >user.json
sysctl -w kernel.perf_event_paranoid=2
as_user >allowed.json

sysctl -w kernel.perf_event_max_sample_rate=250
control --start --event=cpu-clock:250000 --callgraph=0
busy 500 </dev/null
control --shutdown
control --event=cpu-clock --frequency=97
control --doctor --format=json >throttled.json
"""


class Doctor(harness.Test):
    def test_sysctls_are_found_and_the_fixes_work(self):
        guest = Guest(self.dir)
        guest.root.chmod(0o755)
        for name in ("oprofiled", "opcontrol"):
            guest.add_program(self.commands / name)
        guest.add_program(self.named("busy"))
        out = guest.run(SCRIPT)

        def finding(name, check):
            report = json.loads((out / f"{name}.json").read_text())
            (found,) = (found for found in report["findings"] if found["check"] == check)
            return f"{found['level']}: {found['finding']} -> {found.get('fix')}"

        for check, level in (("kernel-symbols", "warning"), ("stack-depth", "warning"),
                             ("sample-rate", "problem")):
            self.assertRegex(finding("before", check), f"^{level}")
            self.assertRegex(finding("after", check), "^ok")
        self.assertRegex(finding("user", "permissions"), "nothing .*CAP_SYS_ADMIN.*paranoid=2")
        self.assertRegex(finding("allowed", "permissions"), "only their own programs")
        self.assertRegex(finding("throttled", "sample-rate"), "^problem: the kernel throttled")
