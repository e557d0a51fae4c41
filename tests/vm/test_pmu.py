"""Hardware events, on the PMU that QEMU emulates for arm64. Of the generic ones it has cycles."""

import csv
import json
import re

import arm64
import harness

# It has seven counters.
CROWD = ",".join(["cycles:20000000"] * 10)
SCRIPT = f"""
control() {{ opcontrol --session-dir=/out/session "$@"; }}
has_table() {{
    for copy in session/images/*.file; do
        cmp -s $copy $1 && [ -e ${{copy%.file}}.unwind ] && return
    done
    return 1
}}

ophelp >list
control --start --max-cpu=none \\
    --event=cycles:10000000,cpu/event=0x11,name=ticks/,CPU_CYCLES:P:10000000
# Emulated, compiling the unwind tables takes longer than samples wait for them.
until has_table /usr/local/bin/hot && has_table /lib/libc.so.6; do hot 200; control --dump; done
control --save=warming
hot 1500
control --stop
control --status --format=json >status.json
control --save=three
control --start --event={CROWD} --callgraph=0
hot 500
control --shutdown
ocount -bf alone -e CPU_CYCLES,r11,cpu_cycles,task-clock hot 300
ocount -f crowded -e task-clock,{CROWD.replace(':20000000', '')} hot 1000
ocount -e cache-misses true 2>missing || true
"""


class Arm64(harness.Test):
    def test_cycles_are_sampled_counted_and_multiplexed(self):
        guest = arm64.Guest(self.dir)
        for command in arm64.build("oprofiled", "opcontrol", "ocount", "ophelp"):
            guest.add_program(command)
        guest.add_test_program("hot.c", "-fomit-frame-pointer")
        out = guest.run(SCRIPT)
        self.session = out / "session"

        with self.subTest("list"):
            listed = (out / "list").read_text()
            self.assertRegex(listed, r"\n  cycles +sample, count")
            self.assertRegex(listed, r"\n  armv8\w+/cpu_cycles/ +sample, count")
            self.assertNotIn("cache-misses", listed)
            self.assertIn("no hardware counter that can count", (out / "missing").read_text())

        self.assert_accounted(json.loads((out / "status.json").read_text()))
        for event in "cycles", "ticks", "CPU_CYCLES:P":
            with self.subTest(event):
                stacks = self.folded("session:three", f"event:{event}", "comm:hot")
                # How much goes to reading the clock depends on the emulator's host.
                own = harness.matching(stacks, r";(main|outer|middle|inner)$")
                whole = harness.matching(stacks, r"^hot;_start;.*;main;outer;middle;inner$")
                self.assertGreater(whole, max(20, 0.9 * own), stacks.most_common(3))

        with self.subTest("a period that varies is each sample's weight"):
            cycles, ticks, _ = self.report("session:three", "comm:hot")["events"]
            self.assertAlmostEqual(ticks["weight"] / cycles["weight"], 1, delta=0.6)
            self.assertNotIn("multiplexed", self.opreport("session:three").err)

        with self.subTest("samples take turns"):
            shares = re.findall(r"multiplexed, .* for ([\d.]+)%", self.opreport().err)
            self.assertGreaterEqual(len(shares), 5)
            self.assertTrue(all(30 < float(share) < 95 for share in shares), shares)

        # The emulated cycles are nanoseconds.
        with self.subTest("counts"):
            *cycles, clock = filter(None, csv.reader((out / "alone").read_text().splitlines()))
            self.assertEqual(len(cycles), 3)
            for _, count, percent in cycles:
                self.assertAlmostEqual(int(count) / int(clock[1]), 1, delta=0.3)
                self.assertEqual(percent, "100.00")

        with self.subTest("counts take turns"):
            table = (out / "crowded").read_text()
            self.assertIn("Event counts (scaled)", table)
            (clock, _), *cycles = [(int(count.replace(",", "")), float(percent)) for count, percent
                                   in re.findall(r"([\d,]+) +([\d.]+)$", table, re.M)]
            self.assertAlmostEqual(sum(percent for _, percent in cycles), 700, delta=70)
            self.assertAlmostEqual(sum(count for count, _ in cycles) / 10 / clock, 1, delta=0.2)
