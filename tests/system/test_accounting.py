"""received = stored + filtered + lost: under load, with full rings and on a full disk."""

import contextlib
import os
import signal
from pathlib import Path

from harness import Test, matching, stat_of


def cpu_ticks(pid):
    return int(Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split()[11])


class Accounting(Test):
    is_slow = True

    def stop_and_compare(self):
        """Stop sampling, check that the daemon and the files agree, and return the counts."""
        self.opcontrol("--stop")
        status, report = self.status(), self.report()
        self.assert_accounted(status)
        self.assertEqual(status["stored"], sum(row["samples"] for row in report["rows"]))
        for key in ("received", "stored", "filtered", "lost"):
            self.assertEqual(status[key], report[key], key)
        return status

    def test_default_rings_hold_a_fork_storm(self):
        storm = self.build("storm.c")
        self.start("--frequency=10000", "--separate=kernel")
        before = os.times()
        self.execute(storm, 1500)
        after = os.times()
        status = self.stop_and_compare()
        self.assertEqual(sum(status["lost"].values()), 0, status["lost"])
        self.assertEqual(status["notes"]["side_records_lost"], 0)
        if status["notes"]["throttles"]:
            self.skipTest("the kernel throttled the sampling")
        seconds = (after.children_user + after.children_system
                   - before.children_user - before.children_system)
        self.assert_rate(self.total(f"image:{storm}"), 1000 * seconds, 10000)

    def test_overflowing_rings_are_counted_and_made_good(self):
        storm, split = self.build("storm.c"), self.build("split.c")
        daemon = self.start("--frequency=2000", "--ring-size=16K", "--callgraph=0")
        os.kill(daemon, signal.SIGSTOP)
        self.wait_until(lambda: all(stat_of(tid)[1] == "T"
                                    for tid in os.listdir(f"/proc/{daemon}/task")), "it stops")
        self.execute(storm, 1000)
        unseen = self.hold(split, 400)
        os.kill(daemon, signal.SIGCONT)
        self.opcontrol("--dump")
        self.finish(unseen)

        status = self.stop_and_compare()
        self.assertGreater(status["lost"]["ring_full"], 500)
        self.assertGreater(status["notes"]["side_records_lost"], 0)
        self.assertRegex(self.log(), r"warning: lost \d+ samples: .*--ring-size")
        warnings = self.opreport().err
        self.assertRegex(warnings, rf"{status['lost']['ring_full']} samples .* lost: .*--ring-size")
        self.assertIn("records of processes and mappings were lost", warnings)
        self.assert_shares(self.folded(f"tgid:{unseen.pid}"), {"^split;(six|three|one)$": 100})

    def test_flood_of_mappings_does_not_cost_others_their_names(self):
        flood, victim = self.build("flood.c"), self.hold(self.build("split.c"), 60_000)
        daemon = self.start("--frequency=1000", "--callgraph=0")
        self.opcontrol("--dump")
        os.kill(daemon, signal.SIGSTOP)
        self.execute(flood, 20000)
        victim.stdin.close()
        self.wait_until(lambda: cpu_ticks(victim.pid) >= 20, "the other program has run")
        os.kill(victim.pid, signal.SIGSTOP)
        os.kill(daemon, signal.SIGCONT)
        self.assertGreater(self.stop_and_compare()["notes"]["side_records_lost"], 0)
        self.assert_shares(self.folded(f"tgid:{victim.pid}"), {"^split;(six|three|one)$": 100})

    def small_disk(self):
        """A tmpfs in a private mount namespace, which goes when the test's processes do."""
        self.need_root()
        (self.dir / "disk").mkdir()
        mount = "mount -t tmpfs -o size=12m none disk"
        if self.execute("unshare", "--mount", "sh", "-c", mount, status=None).returncode:
            self.skipTest("cannot mount a tmpfs in a private namespace")
        holder = self.hold("unshare", "--mount", "sh", "-c", f"{mount} && echo ready && read _")
        return Path(f"/proc/{holder.pid}/cwd/disk")

    def test_full_disk_is_a_counted_loss(self):
        disk, work = self.small_disk(), self.named("work")
        self.session = disk / "session"
        daemon = self.start("--frequency=1000", "--slice=100ms", "--callgraph=0")
        early = self.execute(work, 200).pid
        self.opcontrol("--dump")

        def loses_samples():
            with contextlib.suppress(OSError), open(disk / "filler", "ab") as filler:
                filler.write(bytes(12 << 20))
            self.execute(work, 50)
            return self.status()["lost"]["no_table"]

        self.wait_until(loses_samples, "the full disk costs samples")
        (disk / "filler").unlink()
        self.wait_until(lambda: "being stored again" in self.log(), "the daemon resumes")
        late = self.execute(work, 200).pid

        self.assertEqual(self.stop_and_compare()["pid"], daemon)
        self.assertRegex(self.opreport().err, "were lost: .*check the disk")
        self.assertEqual(self.files("*.live"), [], "what the full disk kept unsealed is retried")
        for pid in (early, late):
            self.assert_rate(matching(self.folded(f"tgid:{pid}"), ";work$"), 200, 1000)
