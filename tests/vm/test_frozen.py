"""A frozen disk, on a kernel whose page faults lock the whole memory map."""

import json
import shutil

import harness
from guest import Guest
from harness import matching

SCRIPT = """
control() { opcontrol --session-dir=$session "$@"; }
start() { control --start --event=cpu-clock:2000000:0:0:1 --callgraph=0; }
insmod /modules/loop.ko
mkdir /disk
mount -t ext4 -o loop /disk.img /disk

# A process that has its memory map locked, from before the daemon's start.
mkfifo go
locked 1000 /disk/mapped <go >ready &
exec 3>go
until [ -s ready ]; do sleep 0.1; done
fsfreeze --freeze /disk
exec 3>&-
until grep -q ') D' /proc/$!/stat; do sleep 0.1; done
session=/out/elsewhere
start
during 400 </dev/null
control --dump
fsfreeze --unfreeze /disk
wait $!
control --shutdown

# The daemon's own disk, with more samples than the rings hold.
session=/disk/session
control --ring-size=16K
start
fsfreeze --freeze /disk
during 3000 </dev/null
until control --status --format=json >frozen.json && grep -q stalled frozen.json; do sleep 0.1; done
fsfreeze --unfreeze /disk
control --stop
control --status --format=json >thawed.json
control --shutdown
cp -a $session /out/session
"""


class Frozen(harness.Test):
    def test_neither_its_own_disk_nor_another_stops_the_daemon(self):
        guest = Guest(self.dir)
        if not shutil.which("mkfs.ext4"):
            self.skipTest("needs mkfs.ext4")
        self.execute("mkfs.ext4", "-q", guest.root / "disk.img", "32M")
        guest.add_modules("loop")
        for program in (self.commands / "oprofiled", self.commands / "opcontrol",
                        self.named("during"), self.build("locked.c")):
            guest.add_program(program)
        out = guest.run(SCRIPT)

        self.session = out / "elsewhere"
        stacks = self.folded()
        for pattern in ("^during;during$", "^locked;afterwards$"):
            self.assertGreater(matching(stacks, pattern), 20, stacks.most_common(8))

        self.session = out / "session"
        self.assertEqual(json.loads((out / "frozen.json").read_text())["state"], "running")
        thawed = json.loads((out / "thawed.json").read_text())
        self.assert_accounted(thawed)
        self.assertEqual(sum(thawed["lost"].values()), 0)
        self.assertGreater(matching(self.folded(), "^during;during$"), (16 << 10) // 32)
