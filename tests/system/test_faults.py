"""The daemon goes on, and counts what it loses, whatever happens to its files and to itself."""

import bisect
import contextlib
import os
import random
import resource
import select
import shutil
import signal
import socket
import stat
import time
from pathlib import Path

from harness import PATIENCE, UNPRIVILEGED, Test, matching

PROGRAMS = ("early", "during", "late", "same", "started", "become", "unseen")


class Faults(Test):
    is_slow = True

    def begin(self, *settings):
        """Only our programs are stored, so that the rest of the machine does not fill the disk."""
        images = ",".join(str(self.dir / name) for name in PROGRAMS)
        self.daemon = self.start("--event=cpu-clock:1000000:0:0:1", "--callgraph=0", "--slice=1d",
                                 f"--image={images}", *settings)

    def work(self, name, milliseconds=200):
        """Run a program that is gone afterwards, so that only a kept copy can name it."""
        program = self.named(name)
        pid = self.execute(program, milliseconds).pid
        self.opcontrol("--dump")
        program.unlink()
        return pid

    def assert_worked(self, pid, name, milliseconds=200):
        self.assert_rate(matching(self.folded(f"tgid:{pid}"), f";{name}$"), milliseconds, 1000)

    def await_storing(self):
        self.wait_until(lambda: not self.opcontrol("--dump", status=None).returncode,
                        "samples are stored again")

    def await_log(self, text):
        def has_it():
            with contextlib.suppress(FileNotFoundError):
                return text in self.log()

        self.wait_until(has_it, f"the log says '{text}'")

    def assert_resumes_and_adds_up(self):
        """The same daemon names new work, and agrees with its files. Returns the losses."""
        self.await_storing()
        late = self.work("late")
        self.opcontrol("--stop")
        status, report = self.status(), self.report()
        self.assertEqual(status["pid"], self.daemon)
        self.assert_accounted(status)
        self.assertEqual(status["stored"], sum(row["samples"] for row in report["rows"]))
        for key in ("received", "stored", "filtered", "lost"):
            self.assertEqual(status[key], report[key], key)
        self.assert_worked(late, "late")
        return status["lost"]


class Tables(Faults):
    def test_truncated_or_removed_table_is_a_counted_loss(self):
        self.begin()
        for harm in (lambda table: os.truncate(table, 0), lambda table: os.truncate(table, 1100),
                     lambda table: shutil.rmtree(table.parent)):
            self.work("early", 100)
            before = self.status()["lost"]["broken_table"]
            harm(self.files("*.live")[-1])
            self.wait_until(lambda: self.status()["lost"]["broken_table"] > before + 50,
                            "the loss is counted")
        self.assert_resumes_and_adds_up()
        self.assertRegex(self.opreport().err, "were lost: .*cut short")


class Removal(Faults):
    def test_what_is_removed_is_made_again(self):
        self.begin(*([f"--group={UNPRIVILEGED['group']}"] if UNPRIVILEGED else []))
        parts = [self.session / name for name in (".", "images", "samples", "samples/current")]

        def rights():
            return [(stat.S_IMODE(part.stat().st_mode), part.stat().st_gid) for part in parts]

        expected = rights()
        for part in parts[:2]:
            with self.subTest(part.name):
                held = self.hold(self.named("same"), 200)
                self.execute("./same", 50)
                self.opcontrol("--dump")
                (self.session / "samples/oprofiled.log").write_text("")
                with self.stopped(self.daemon):
                    shutil.rmtree(part)
                self.await_log("made again")
                self.await_storing()
                self.finish(held)
                self.opcontrol("--dump")
                (self.dir / "same").unlink()
                self.assert_worked(held.pid, "same")
                self.assertEqual(rights(), expected)
        self.assertEqual(self.status()["pid"], self.daemon)
        self.assert_accounted(self.status())
        self.assert_refused("oprofiled", saying=f"pid {self.daemon}.* already running")

    def test_what_took_its_place_is_not_followed(self):
        self.need_root()
        self.need_to_sample("system")
        daemon = self.spawn(*self.command_line("oprofiled", "--foreground", "--paused"))
        self.wait_until((self.session / "control").exists, "the daemon listens")
        elsewhere = self.dir / "elsewhere"
        elsewhere.mkdir(0o700)
        self.status()
        with self.stopped(daemon.pid):
            shutil.rmtree(self.session)
            self.session.symlink_to(elsewhere)
        self.expect_line(daemon.stderr, "not a link")
        self.assertEqual(list(elsewhere.iterdir()), [])

        os.chown(elsewhere, UNPRIVILEGED["user"], -1)
        with self.stopped(daemon.pid):
            self.session.unlink()
            elsewhere.rename(self.session)
        time.sleep(1.1)
        self.session.rmdir()
        self.expect_line(daemon.stderr, "made again")
        self.assertEqual(self.status()["pid"], daemon.pid)


class Disks(Faults):
    def mount(self, kind, megabytes, *options):
        """Put the session on a disk in a private mount namespace, which goes with the test."""
        self.need_root()
        if not shutil.which(f"mkfs.{kind}"):
            self.skipTest(f"needs mkfs.{kind}")
        (self.dir / "disk").mkdir()
        with open(self.dir / "image", "wb") as image:
            image.truncate(megabytes << 20)
        self.execute(f"mkfs.{kind}", "-q", *options, "image")
        self.holder = self.spawn("unshare", "--mount", "sh", "-c",
                                 "mount -o loop image disk && echo ready && read _")
        if not self.holder.stdout.readline():
            self.skipTest(f"cannot mount {kind} on a loop device")
        disk = Path(f"/proc/{self.holder.pid}/cwd/disk")
        self.session = disk / "session"
        return disk

    def test_full_btrfs_is_a_counted_loss(self):
        disk = self.mount("btrfs", 64, "--mixed")
        self.begin()
        early = self.work("early")
        busy = self.named("during")

        def fill():
            self.execute("sync", "--file-system", disk, status=None)
            with contextlib.suppress(OSError), open(disk / "filler", "ab", buffering=0) as filler:
                while filler.write(bytes(4096)):
                    pass

        def breaks_table():
            # Once the table has been written out, each change to it needs a new block.
            with self.stopped(self.daemon):
                fill()
                fill()
                self.execute(busy, 100)
            self.opcontrol("--dump", status=None)
            time.sleep(0.5)
            return self.status()["lost"]["broken_table"]

        self.wait_until(breaks_table, "a write to the table fails")
        (disk / "filler").unlink()
        self.execute("sync", "--file-system", disk)
        self.assert_resumes_and_adds_up()
        self.assert_worked(early, "early")

    def test_new_settings_on_a_full_disk_do_not_end_the_recording(self):
        disk = self.mount("ext4", 64)
        self.begin("--slice=200ms")
        during = self.named("during")

        def lost():
            self.execute("sh", "-c", f"cat /dev/zero >>{disk}/filler", status=1)
            self.execute(during, 50)
            return self.status()["lost"]["no_table"]

        self.wait_until(lost, "no table can be made")
        # As a reload does it; opcontrol would want room to remember the settings. The new tables
        # need more than the old ones give back.
        with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as control:
            control.connect(str(self.session / "control"))
            control.send(b"action=setup\0max-memory=none\0event=cpu-clock:1000000:0:0:1,"
                         b"page-faults:99999,minor-faults:99999,major-faults:99999,"
                         b"context-switches:99999\0")
            self.assertEqual(control.recv(999), b"done=0\0")
        before = lost()
        self.wait_until(lambda: lost() > before, "the loss is still counted")
        (disk / "filler").unlink()
        self.await_storing()
        late = self.folded(f"tgid:{self.work('late')}", "event:cpu-clock")
        self.assert_rate(matching(late, ";late$"), 200, 1000)

    def test_store_stops_growing_at_the_floor_and_keeps_its_history(self):
        disk = self.mount("ext4", 256)
        self.begin("--slice=200ms", "--keep=forever", "--min-free=100M")
        early = self.work("early")
        self.wait_until(lambda: "history" in self.status(), "upkeep has run")
        self.assertAlmostEqual(self.status()["history"]["limit_bytes"],
                               shutil.disk_usage(disk).free - (100 << 20), delta=20 << 20)
        self.execute("fallocate", "--length=200M", disk / "filler")
        self.wait_until(lambda: self.status()["history"]["limit_bytes"] == 32 << 20,
                        "the limit is the least that there is")
        history = self.status()["history"]
        self.assertEqual((history["limited_by"], history["shed"]), ("min-free", "nothing"))
        self.assert_worked(early, "early")

    def test_jit_names_resume_when_there_is_room(self):
        disk = self.mount("ext4", 64)
        self.begin("--separate=lib")
        # Too many to fit into the log's last block.
        others = "".join(f"{address + 1:x} 1 {random.Random(address).random()}\n"
                         for address in range(2000))
        jit = self.hold(self.build("jit.c", name="during"), "anon",
                        "map:@0 10 first\n@1 10 lasting\n", "run:0:300", "wait",
                        f"map:{others}@0 10 second\n", "run:0:300", "run:1:200")
        self.addCleanup(Path(f"/tmp/perf-{jit.pid}.map").unlink, missing_ok=True)
        self.opcontrol("--dump")
        self.execute("sh", "-c", f"cat /dev/zero >{disk}/filler", status=1)
        self.finish(jit)
        self.await_log("names no more code until there is room")
        self.opcontrol("--dump")

        def samples_in(name):
            return matching(self.folded(f"tgid:{jit.pid}"), f";{name}$")

        self.assertEqual(samples_in("second") + samples_in("lasting"), 0)
        self.assert_rate(samples_in("first"), 300, 1000)
        (disk / "filler").unlink()
        self.wait_until(lambda: samples_in("second"), "the names are saved")
        for name, milliseconds in (("first", 300), ("second", 300), ("lasting", 200)):
            self.assert_rate(samples_in(name), milliseconds, 1000)

    def test_samples_wait_for_a_frozen_disk(self):
        disk = self.mount("ext4", 64)
        manager = self.enterContext(socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM))
        manager.bind(str(self.dir / "notify"))
        self.environment.update(NOTIFY_SOCKET=str(self.dir / "notify"), WATCHDOG_USEC="200000")
        self.begin("--slice=200ms")
        during = self.named("during")
        # The shell thaws the disk even if the test is killed.
        freezer = self.hold("setsid", "sh", "-c",
                            f"exec 3<{disk}; fsfreeze -f /dev/fd/3 && echo ready && read _;"
                            "fsfreeze -u /dev/fd/3")
        try:
            pid = self.execute(during, 600).pid
            self.wait_until(lambda: "stalled_ns" in self.status(), "it says that it is held up")
            self.assertIn("frozen disk", self.opcontrol("--status").out)
            dump, abandoned = (self.spawn(*self.command_line("opcontrol", action))
                               for action in ("--dump", "--reset"))
            while select.select([manager], [], [], 0)[0]:
                manager.recv(99)
            manager.settimeout(PATIENCE)
            self.assertEqual({manager.recv(99) for _ in range(10)}, {b"WATCHDOG=1"})
            abandoned.kill()
            self.finish(abandoned, -signal.SIGKILL)
            self.assertIsNone(dump.poll())
        finally:
            self.finish(freezer)
        self.finish(dump)
        self.assertNotIn("stalled_ns", self.status())
        self.assertEqual(sum(self.assert_resumes_and_adds_up().values()), 0)
        self.assert_worked(pid, "during", 600)


class Starvation(Faults):
    def test_long_stop_gives_no_wrong_name(self):
        become, flood = self.build("become.c", "-no-pie"), self.build("flood.c")
        unseen = self.named("unseen", "-no-pie")
        on_one_cpu = ("taskset", "--cpu-list", min(os.sched_getaffinity(0)))
        self.begin("--ring-size=16K", "--slice=100ms")
        known = self.hold(*on_one_cpu, become, unseen, 1000)
        self.opcontrol("--dump")
        with self.stopped(self.daemon):
            # With the side ring full, the program changes unseen, and keeps its addresses.
            self.execute(*on_one_cpu, flood, 1000)
            self.finish(known)
        self.assertGreater(self.assert_resumes_and_adds_up()["ring_full"], 200)
        stacks = self.folded(f"tgid:{known.pid}")
        self.assert_shares(stacks, {r";\[unknown\]": 100})

    def test_start_with_the_fewest_descriptors_is_real(self):
        def starts(limit):
            done = self.execute("prlimit", f"--nofile={limit}",
                                *self.command_line("oprofiled", "--image=/no/such"), status=None)
            if done.returncode:
                self.assertIn("open files", done.err)
            else:
                self.assertIn("Daemon running", self.opcontrol("--status").out)
                self.opcontrol("--shutdown")
            return not done.returncode

        self.need_to_sample("system")
        limits = range(12, 64 + 4 * os.cpu_count())
        self.assertLess(bisect.bisect_left(limits, True, key=starts), len(limits))

    def test_lack_of_descriptors_is_a_counted_loss(self):
        self.begin("--slice=100ms")
        limits = resource.prlimit(self.daemon, resource.RLIMIT_NOFILE)
        resource.prlimit(self.daemon, resource.RLIMIT_NOFILE, (8, limits[1]))
        started = self.hold(self.named("started"), 200)
        self.await_log("samples are lost until")
        self.execute(self.named("during"), 300)
        resource.prlimit(self.daemon, resource.RLIMIT_NOFILE, limits)
        self.await_storing()
        self.finish(started)
        self.assertGreater(self.assert_resumes_and_adds_up()["no_table"], 0)
        self.assert_worked(started.pid, "started")
