"""CPUs that go offline and return, and one that was not there at the start."""

import json
import re

import harness
from guest import Guest
from harness import matching

SCRIPT = """
control() { opcontrol --session-dir=/out/session "$@"; }
online() { echo $1 >/sys/devices/system/cpu/cpu1/online; }
work() { taskset 2 $1 400 </dev/null; }

online 0
control --start --event=cpu-clock:2000000:0:0:1 --callgraph=0
online 1
control --dump
work first

online 0
control --dump
online 1
sleep 1
work again

# Both changes fall between two looks. A known process then becomes another program on that CPU, at
# the same addresses, and does its work on the other.
mkfifo go
taskset 2 sh -c 'read line; exec successor 400' <go >ready &
exec 3>go
control --dump
kill -STOP $(cat session/lock)
online 0
online 1
taskset -p 2 $!
echo >&3
until [ -s ready ]; do sleep 0.1; done
taskset -p 1 $!
kill -CONT $(cat session/lock)
control --dump
exec 3>&-
wait $!
work unseen

control --stop
control --status --format=json >status.json
control --shutdown
"""


class Cpus(harness.Test):
    def test_sampling_follows_the_cpus_that_are_online(self):
        guest = Guest(self.dir)
        for name in ("oprofiled", "opcontrol"):
            guest.add_program(self.commands / name)
        programs = ("first", "again", "successor", "unseen")
        for name in programs:
            guest.add_program(self.named(name, "-no-pie"))
        out = guest.run(SCRIPT)

        self.session = out / "session"
        stacks = self.folded()
        for name in programs:
            with self.subTest(name):
                self.assertGreater(matching(stacks, f"^{name};{name}$"), 20, stacks.most_common(8))
        self.assert_accounted(json.loads((out / "status.json").read_text()))
        log = self.log()
        self.assertEqual(re.findall(r"CPU (\d+) (?:is|went) (\w+)", log),
                         [("1", "online"), *[("1", "offline"), ("1", "online")] * 2], log)
