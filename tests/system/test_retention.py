"""History under the daemon's upkeep: roll-ups, --keep, --max-disk, and kills in their midst."""

import contextlib
import ctypes
import os
import random
import select
import signal
import struct
import time

from harness import EVERY_FAULT, PATIENCE, Test, matching, reap
from test_history import now

IN_MOVED_TO, IN_CREATE, IN_DELETE = 0x80, 0x100, 0x200
# scripts/test --all asks for 200.
KILLS = int(os.environ.get("OPSIGHT_KILLS", 5))


class Retention(Test):
    is_slow = True

    def start_on(self, program, *settings):
        """Count the page faults of one program, and nothing else that the machine does."""
        return self.start(*EVERY_FAULT, f"--image={program}", "--slice=100ms", *settings)

    def history(self, **expected):
        self.wait_until(lambda: expected.items() <= self.status().get("history", {}).items(),
                        f"the status has {expected}")
        return self.status()["history"]

    def pids(self, *arguments):
        return [row["tgid"] for row in self.report("--by=pid", *arguments)["rows"]]

    def disk_use(self):
        total = 0
        for path in self.session.rglob("*"):
            with contextlib.suppress(FileNotFoundError):
                total += path.stat().st_blocks * 512 if path.is_file() else 0
        return total


class RollUps(Retention):
    def test_reports_stay_the_same_and_a_spike_keeps_its_time(self):
        self.start_on(self.build("faults.c"), "--roll-up=none")
        early = self.fault(300)
        until = now()
        time.sleep(0.8)
        since = now()
        late = self.fault(500)
        self.opcontrol("--stop")
        views = [("-l",), ("-d",), ("--format=folded",), ("--by=pid,comm,cgroup",)]
        before = [self.opreport(*view).out for view in views]

        slices = len(self.files("*.slice"))
        self.opcontrol("--roll-up=1s:2s")
        self.wait_until(lambda: not self.files("*.slice"), "all is rolled up")
        self.assertLess(len(self.files("*.rollup")), slices / 2)
        self.assertEqual([self.opreport(*view).out for view in views], before)
        self.assertEqual(self.pids(f"since:{since}"), [late])
        self.assertEqual(self.pids(f"until:{until}"), [early])
        steps = [row["samples"] for row in self.report("--timeline")["rows"]]
        self.assertEqual(sum(steps), self.total())
        self.assertGreaterEqual(len([samples for samples in steps if samples]), 2)
        self.opcontrol("--verify")

    def test_comparison_tells_of_samples_that_are_on_both_sides(self):
        self.start_on(self.build("faults.c"), "--roll-up=none", "--slice=1h")
        self.fault(100)
        time.sleep(0.1)
        middle = now()
        time.sleep(0.1)
        self.fault(200)
        self.opcontrol("--stop")
        sides = ("{", f"until:{middle}", "}", "{", f"since:{middle}", "}")
        self.assertIn("time is on both sides", self.opreport("-l", *sides).err)
        self.assertNotIn("both sides", self.opreport("-l", "{", "since:1h", "}", *sides[3:]).err)

    def test_copy_of_a_session_is_not_counted_again_after_a_roll_up(self):
        self.start_on(self.build("faults.c"), "--roll-up=none")
        self.fault(300)
        self.opcontrol("--stop")
        total = self.total("since:1h")
        self.execute("cp", "-r", self.session / "samples/current", self.session / "samples/backup")
        self.opcontrol("--roll-up=1s:1s")
        self.wait_until(lambda: not self.files("*.slice"), "all is rolled up")
        self.assertEqual(self.total("since:1h"), total)
        self.assertEqual(self.total("session:current,backup"), total)


class Limits(Retention):
    def padded(self, name, size):
        program = self.named(name)
        with program.open("ab") as file:
            file.write(random.Random(name).randbytes(size))
        return program

    def test_old_samples_and_their_binaries_go_but_no_saved_ones(self):
        saved, brief = self.named("saved"), self.named("brief")
        self.start("--event=cpu-clock:500000:0:0:1", f"--image={saved},{brief}", "--slice=100ms")
        self.execute(saved, 50)
        self.opcontrol("--save=safe")
        self.execute(brief, 50)
        self.opcontrol("--stop")
        copies = {path.read_bytes(): path for path in self.session.glob("images/*.file")}
        last = self.files("*.slice")[-1].name
        self.opcontrol("--keep=1s")
        self.wait_until(lambda: not copies[brief.read_bytes()].exists(), "the copy has gone")
        self.wait_until(lambda: not self.files("*"), "all samples have gone")
        saved.unlink()
        self.assertTrue(matching(self.folded("session:safe"), ";saved$"))
        self.assertGreater(self.history(shed="nothing")["saved_bytes"], 0)

        self.opcontrol("--shutdown")
        self.start("--keep=1d")
        self.assertGreater(self.files("*.live")[0].name[:10], last[:10])

    def test_store_stays_within_its_limit_and_names_outlast_their_binaries(self):
        programs = [self.padded(f"padded{i}", 700_000) for i in range(8)]
        self.start("--event=cpu-clock:500000:0:0:1", "--image=" + ",".join(map(str, programs)),
                   "--slice=100ms", "--max-disk=4M")
        for program in programs:
            self.execute(program, 30)
            self.opcontrol("--dump")
            program.unlink()
            self.assertLessEqual(self.disk_use(), 4 << 20)
            time.sleep(0.2)
            self.status()
        self.history(shed="binaries", limit_bytes=4 << 20)
        self.assertIn("copies of binaries are making way for their symbols", self.log())
        stacks = self.folded()
        for program in programs:
            self.assertTrue(matching(stacks, f";{program.name}$"), program.name)
        self.opcontrol("--verify")

    def test_binaries_of_saved_sessions_leave_room_for_new_ones(self):
        programs = [self.padded(f"padded{i}", 900_000) for i in range(6)]
        self.start("--event=cpu-clock:500000:0:0:1", "--image=" + ",".join(map(str, programs)),
                   "--slice=100ms", "--max-disk=4M")
        for program in programs:
            self.execute(program, 30)
            self.opcontrol(f"--save={program.name}")
            self.status()
        # The first shares its room with the C library.
        copies = [path.read_bytes() for path in self.session.glob("images/*.file")]
        self.assertEqual([program.read_bytes() in copies for program in programs[1:]], [True] * 5)

    def test_log_leaves_room_for_the_samples(self):
        self.start_on(self.build("faults.c"), "--max-disk=1G")
        pid = self.fault(100)
        self.opcontrol("--shutdown")
        for name in ("oprofiled.log", "oprofiled.log.old"):
            (self.session / "samples" / name).write_text("an old line\n" * 400_000)
        self.start("--max-disk=4M")
        self.history(limit_bytes=4 << 20)
        self.assertLess(self.disk_use(), 4 << 20)
        self.assertIn(pid, self.pids())

    def test_status_projects_the_retention(self):
        self.start_on(self.build("faults.c"), "--keep=2h")
        self.history(limited_by="keep")
        self.assertRegex(self.opcontrol("--status").out,
                         r"Disk use: [\d.]+M of 1.0G \(samples .*\nHistory since: 2.*\n"
                         r"Projected retention: 2h, limited by --keep\n")
        self.opcontrol("--stop")
        self.opcontrol("--keep=forever", "--max-disk=8M")
        history = self.history(limited_by="max-disk", limit_bytes=8 << 20)
        self.assertAlmostEqual(history["samples_bytes"] + history["images_bytes"], self.disk_use(),
                               delta=8192)

    def test_operf_deletes_nothing_unless_it_is_told_to(self):
        program = self.named("busy")
        self.operf("--slice=100ms", program, 100)
        first = self.files("*.slice")
        time.sleep(1)
        self.operf("--append", program, 10)
        self.assertEqual(self.files("*.slice")[:len(first)], first)
        self.operf("--append", "--keep=1s", program, 10)
        self.assertFalse(set(first) & set(self.files("*")))


class Kills(Retention):
    def kill_at(self, daemon, changes):
        """Kill the daemon as it changes its session for that many times; return the last file."""
        libc = ctypes.CDLL(None)
        with open(libc.inotify_init1(os.O_CLOEXEC), "rb", buffering=0) as events:
            libc.inotify_add_watch(events.fileno(), bytes(self.session / "samples/current"),
                                   IN_CREATE | IN_MOVED_TO | IN_DELETE)
            while changes > 0:
                self.assertTrue(select.select([events], [], [], PATIENCE)[0])
                data = events.read(4096)
                while data and changes > 0:
                    end = 16 + struct.unpack_from("I", data, 12)[0]
                    name, data, changes = data[16:end].rstrip(b"\0"), data[end:], changes - 1
            os.kill(daemon, signal.SIGKILL)
        self.assertEqual(reap(daemon), -signal.SIGKILL)
        return name.decode()

    def test_nothing_is_lost_or_counted_twice(self):
        program = self.build("faults.c")
        seeded = random.Random(4)
        touches = 0
        victims = set()
        for life in range(KILLS):
            self.need_to_sample("system")
            self.command("oprofiled", *EVERY_FAULT, f"--image={program}", "--slice=100ms",
                         "--roll-up=1s:1s,3s:4s")
            pid = self.fault(100)
            self.opcontrol("--dump")
            touches += self.touches(pid)
            self.assertGreaterEqual(touches, 100 * (life + 1))
            daemon = int((self.session / "lock").read_text())
            victims.add(self.kill_at(daemon, seeded.randint(1, 12)).rsplit(".", 1)[1])
            self.assertEqual(matching(self.folded(), ";touch$"), touches)
        if KILLS >= 200:
            self.assertLessEqual({"live", "slice", "rollup"}, victims)
        self.opcontrol("--verify")
