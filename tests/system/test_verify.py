"""opcontrol --verify on real recordings. tests/unit has each kind of damage."""

import json
import os
import shutil
import signal
from pathlib import Path

import harness


class Verify(harness.Test):
    def verify(self, status=0):
        return json.loads(self.opcontrol("--verify", "--format=json", status=status).out)

    def contents(self):
        return {path: (path.stat().st_mtime_ns, path.is_file() and path.read_bytes())
                for path in self.session.rglob("*")}

    def test_a_store_is_sound_while_it_is_written_saved_and_reset_and_after_a_kill(self):
        pid = self.start("--slice=100ms", "--frequency=1000")
        self.spawn(self.build("stacks.c"), 60000)
        for action in ("--dump", "--save=first", "--dump", "--reset", "--dump"):
            steering = self.spawn(*self.command_line("opcontrol", action))
            while True:
                self.assertEqual(self.verify()["damaged"], 0)
                if steering.poll() is not None:
                    break
            self.finish(steering)
        os.kill(pid, signal.SIGKILL)
        harness.reap(pid)
        report = self.verify()
        self.assertEqual(report["sessions"], 2)
        self.assertGreater(report["samples"], 0)
        self.assertEqual(report["samples"], self.total("session:first,current"))

    def test_damage_is_named_with_its_cost_and_nothing_is_changed(self):
        self.operf("--event=cpu-clock:500000:0:0:1", self.build("stacks.c"), 100)
        self.assertRegex(self.opcontrol("--verify").out,
                         rf"1 session, \d+ files, {self.total()} samples\nResult: sound")
        (copy,) = (path for path in self.session.glob("images/*.file")
                   if path.read_bytes() == (self.dir / "stacks").read_bytes())
        copy.chmod(0o600)
        os.truncate(copy, 100)
        copy.chmod(0o400)
        self.assertRegex(self.opcontrol("--verify", status=1).out,
                         f"damaged: images/{copy.name}: .*\n  cost: .*/stacks\n  fix: ")
        cut = self.files("*.slice")[0]
        os.truncate(cut, 300)
        before = self.contents()
        report = self.verify(status=1)
        self.assertEqual(self.contents(), before)
        found = {found["file"]: found for found in report["findings"]}
        self.assertEqual(report["damaged"], 2)
        self.assertLessEqual({"since", "until", "cost", "fix"},
                             found[f"samples/current/{cut.name}"].keys())

    def test_the_first_format_is_sound(self):
        shutil.copytree(Path(__file__).parent.parent / "formats/v1/session", self.session)
        self.assertEqual(self.verify()["samples"], self.total())

    def test_what_cannot_be_read_is_not_called_sound(self):
        self.assert_refused("opcontrol", "--verify", saying="there is no store")
        self.assertFalse(self.session.exists())
        self.need_root()
        self.operf(self.build("stacks.c"), 20)
        self.drop_privileges()
        self.assert_refused("opcontrol", "--verify", saying="Permission denied")
        for directory in (self.session, self.session / "samples"):
            directory.chmod(0o755)
        report = self.verify(status=1)
        self.assertEqual((report["damaged"], report["unchecked"]), (0, 3), report)
