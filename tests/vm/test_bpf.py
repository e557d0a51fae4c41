"""The BPF programs on the oldest kernel that they are for."""

import json
import re

import harness
from guest import Guest
from harness import matching

COUNT = 30
FROM_MAIN = r"^[^;]+;_start;[^[]+;main;"
WAYS = {
    "called_back": "called_back;[^[]+;compare",
    "signalled": "signalled;[^[]+;handler",
    "sidetracked": "sidetracked;[^[]+;handler",
    "crowded": "crowded;called_back;[^[]+;compare",
    "deep": "deep(;recurse){600}",
}

# No copy of the stack reaches across the wide frames, so a whole stack is the kernel's work.
SCRIPT = f"""
control() {{ opcontrol --session-dir=/out/$session "$@"; }}
online() {{ echo $1 >/sys/devices/system/cpu/cpu1/online; }}
load_tables() {{
    for file in bin/awkward libc.so.6; do
        until grep -q "$file for the kernel" $session/samples/oprofiled.log; do
            rehearsal plain $1 wide
            control --dump
        done
    done
}}
ln -s awkward /usr/local/bin/rehearsal
ln -s waits /usr/local/bin/practice
for name in returned {" ".join(WAYS)}; do ln -s awkward /usr/local/bin/$name; done

session=faults
control --start --event=page-faults:1:0:0:1 --ring-size=8M --max-cpu=none --callgraph=700 \\
    --verbose=misc
load_tables 1
for way in {" ".join(WAYS)}; do $way $way {COUNT} wide; done
control --dump
online 0
control --dump
online 1
control --dump
taskset 2 returned called_back {COUNT} wide
control --status --format=json >faults.json
control --shutdown

session=time
control --start --frequency=250 --max-cpu=none --off-cpu --verbose=misc
load_tables 1000
awkward plain 20000 wide
until grep -q "bin/waits for the kernel" time/samples/oprofiled.log; do
    practice partners 10
    control --dump
done
waits partners 500 >waits
waits rivals 150 >>waits
control --status --format=json >time.json
control --shutdown
"""


class Bpf(harness.Test):
    def test_stacks_are_walked_and_waits_are_timed(self):
        guest = Guest(self.dir)
        for name in ("oprofiled", "opcontrol"):
            guest.add_program(self.commands / name)
        for name in ("awkward", "waits"):
            guest.add_program(self.build(f"{name}.c", "-O2", "-fomit-frame-pointer"))
        out = guest.run(SCRIPT)
        for name in ("faults", "time"):
            self.assertEqual(json.loads((out / f"{name}.json").read_text())["unwinding"], "bpf")

        self.session = out / "faults"
        for name, pattern in {**WAYS, "returned": WAYS["called_back"]}.items():
            with self.subTest(name):
                stacks = self.folded(f"comm:{name}")
                self.assertGreaterEqual(matching(stacks, f"{FROM_MAIN}wide;wide;{pattern};touch$"),
                                        COUNT, stacks)

        self.session = out / "time"
        with self.subTest("kernel frames lie on top"):
            stacks = self.folded("comm:awkward")
            whole = matching(stacks, FROM_MAIN + r"wide;wide;plain;touch;.*_\[k\];.*_\[k\]$")
            self.assertGreater(whole, max(10, 0.8 * matching(stacks, r"_\[k\]$")), stacks)
        with self.subTest("off-cpu"):
            self.check_waits((out / "waits").read_text())

    def check_waits(self, truth):
        stacks = self.folded("event:off-cpu", "comm:waits")
        # Nothing of the probe comes between the scheduler and the state.
        blocked = r";__schedule_\[k\];\[blocked\]$"
        for name, pattern in {
            "slumber": FROM_MAIN + r".*slumber;.*do_nanosleep_\[k\].*" + blocked,
            "lock": r"^waits;[^[]+;lock;.*futex_wait_\[k\].*" + blocked,
            "receive": r"^waits;[^[]+;receive;.*pipe_read_\[k\].*" + blocked,
            "compete": r"^waits;[^[]+;compete;.*;__schedule_\[k\];\[waiting for a CPU\]$",
        }.items():
            expected = sum(map(int, re.findall(rf"(?m)^{name} (\d+)$", truth)))
            self.assertAlmostEqual(matching(stacks, pattern), expected, delta=0.4 * expected,
                                   msg=f"{name}: {stacks}")
