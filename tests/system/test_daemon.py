"""The daemon's life, its settings, and who may reach it."""

import json
import os
import shutil
import signal

from harness import EVERY_FAULT, Test, matching, reap


class Life(Test):
    def test_dump_fails_when_the_samples_have_nowhere_to_go(self):
        self.start("--slice=1d")
        (self.session / "samples/current").rename(self.dir / "removed")
        (self.session / "samples/current").touch()
        shutil.rmtree(self.dir / "removed")
        self.assert_refused("opcontrol", "--dump", saying="being lost")

    def test_shifted_clock_is_refused(self):
        self.need_to_sample("system")
        shifted = ("unshare", "--time", "--fork", "--monotonic=1000")
        if self.execute(*shifted, "true", status=None).returncode:
            self.skipTest("cannot make a time namespace")
        done = self.execute(*shifted, *self.command_line("oprofiled"), status=1)
        self.assertIn("time namespace", done.err)

    def test_actions(self):
        self.assertEqual(self.status()["state"], "stopped")
        daemon = self.start_counting(action="--start-daemon")
        self.assertIn(f"Daemon paused: pid {daemon}\n", self.opcontrol("--status").out)
        before = self.fault(100)
        self.assertEqual(self.opcontrol("--start").out, "Profiler running.\n")
        self.assertIn(f"Daemon running: pid {daemon}\n", self.opcontrol("--status").out)
        during = self.fault(200)
        self.assertEqual(self.opcontrol("--stop").out, "Stopping profiling.\n")
        self.assertEqual(self.status()["state"], "paused")
        between = self.fault(300)
        self.opcontrol("--start")
        again = self.fault(400)
        self.assertIn("Killing daemon.\n", self.opcontrol("--shutdown").out)
        self.assertEqual(os.waitpid(daemon, os.WNOHANG), (daemon, 0))
        self.assertIn("Daemon not running\n", self.opcontrol("--status").out)
        for pid, count in ((before, 0), (during, 200), (between, 0), (again, 400)):
            self.assert_touches(pid, count)

    def test_actions_without_a_daemon(self):
        self.assert_refused("opcontrol", "--dump", saying="no daemon is running")
        for action in ("--stop", "--shutdown"):
            self.assertEqual(self.opcontrol(action).err, "Daemon not running\n")
        self.assertIn("no samples to save", self.opcontrol("--save=nothing").err)
        self.opcontrol("--reset")
        self.assertFalse(self.session.exists())

    def test_dump_makes_every_earlier_sample_readable(self):
        self.start_counting("--slice=1d")
        for count in range(100, 1100, 100):
            pid = self.fault(count)
            self.opcontrol("--dump")
            self.assert_touches(pid, count)

    def test_live_totals_never_fall_or_double(self):
        program = self.build("faults.c")
        self.start_counting("--slice=100ms", f"--image={program}")
        taken = seen = rounds = 0
        while rounds < 30 or len(self.files("*.slice")) < 15:
            self.fault(1000)
            taken += 1000
            rounds += 1
            now = matching(self.folded(), ";touch$")
            self.assertTrue(seen <= now < taken + 100, f"{seen}, then {now} of {taken}")
            self.assertLess(rounds, 5000, "no slices are sealed")
            seen = now
        self.assertGreater(seen, 0)
        self.opcontrol("--dump")
        self.assertIn(matching(self.folded(), ";touch$"), range(taken, taken + 100))

    def check_save_and_reset(self, settle):
        self.start_counting()
        first = self.fault(100)
        settle()
        self.opcontrol("--save=first")
        saved = self.report("-l", "session:first", f"tgid:{first}")
        contents = [path.read_bytes() for path in self.files("*", "first")]
        self.opcontrol("--start")
        second = self.fault(200)
        settle()
        self.assert_refused("opcontrol", "--save=first", saying="'first' already exists")
        self.opcontrol("--reset")
        self.opcontrol("--start")
        third = self.fault(300)
        self.opcontrol("--dump")
        for pid, count in ((first, 0), (second, 0), (third, 300)):
            self.assert_touches(pid, count)
        self.assert_touches(first, 100, "session:first")
        self.assertEqual(self.report("-l", "session:first", f"tgid:{first}"), saved)
        self.assertEqual([path.read_bytes() for path in self.files("*", "first")], contents)

    def test_save_and_reset_while_running(self):
        self.check_save_and_reset(lambda: None)

    def test_save_and_reset_without_a_daemon(self):
        self.check_save_and_reset(lambda: self.opcontrol("--shutdown"))

    def test_sigterm_drains_and_seals(self):
        daemon = self.start_counting()
        pid = self.fault(500)
        os.kill(daemon, signal.SIGTERM)
        self.assertEqual(reap(daemon), 0)
        self.assertEqual({path.suffix for path in self.files("*")}, {".slice"})
        self.assertFalse((self.session / "control").exists())
        self.assert_touches(pid, 500)

    def test_foreground(self):
        self.need_to_sample("system")
        daemon = self.spawn(*self.command_line("oprofiled", "--foreground", *EVERY_FAULT))
        self.wait_until(lambda: self.status()["state"] == "running", "it samples")
        self.assertEqual(self.status()["pid"], daemon.pid)
        pid = self.fault(500)
        daemon.send_signal(signal.SIGINT)
        self.assertEqual(self.finish(daemon).out, "")
        self.assert_touches(pid, 500)

    def test_started_with_standard_input_closed(self):
        self.need_to_sample("system")
        self.execute("sh", "-c", '"$@" <&-', "sh", *self.command_line("oprofiled"))
        daemon = self.status()["pid"]
        os.kill(daemon, signal.SIGTERM)
        self.assertEqual(reap(daemon), 0)

    def test_sighup_reopens_a_renamed_session_and_log(self):
        daemon = self.start_counting("--slice=1d")
        samples = self.session / "samples"
        before = self.fault(100)
        self.opcontrol("--dump")
        (samples / "current").rename(samples / "moved")
        (samples / "oprofiled.log").rename(samples / "moved.log")
        os.kill(daemon, signal.SIGHUP)
        self.wait_until(lambda: (samples / "oprofiled.log").exists() and "reopened" in self.log(),
                        "there is a new log")
        after = self.fault(200)
        self.opcontrol("--dump")
        self.assertEqual(self.files("*.live", "moved"), [])
        self.assert_touches(before, 100, "session:moved")
        self.assert_touches(before, 0)
        self.assert_touches(after, 200)

    def test_kill_loses_nothing_stored(self):
        daemon = self.start_counting("--slice=1d")
        before = self.fault(500)
        self.wait_until(lambda: self.touches(before) >= 500, "the samples are there without a dump")
        os.kill(daemon, signal.SIGKILL)
        reap(daemon)
        self.assertEqual(self.status()["state"], "stopped")
        self.assert_touches(before, 500)
        left_behind = self.files("*.live")
        self.assertTrue(left_behind)

        self.start()
        after = self.fault(200)
        self.opcontrol("--dump")
        self.assertRegex(self.log(), r"recovered \d+ unsealed slice")
        self.assertFalse(any(path.exists() for path in left_behind))
        self.assert_touches(before, 500)
        self.assert_touches(after, 200)
        self.assert_accounted(self.report())

    def test_one_recorder_per_directory(self):
        daemon = self.start_counting()
        for second in (["oprofiled"], ["oprofiled", "--foreground"], ["operf", "true"]):
            self.assert_refused(*second, saying=rf"\(pid {daemon}\) is already running")
        self.assertEqual(self.start(), daemon)
        pid = self.fault(100)
        self.opcontrol("--dump")
        self.assert_touches(pid, 100)

    def test_session_path_longer_than_a_socket_address(self):
        self.session = self.dir / ("long " * 50)
        self.start_counting()
        pid = self.fault(100)
        self.opcontrol("--shutdown")
        self.assert_touches(pid, 100)

    def test_relative_session_path(self):
        self.session = "relative"
        self.start_counting()
        pid = self.fault(100)
        self.opcontrol("--save=kept")
        self.assert_touches(pid, 100, "session:kept")


class Settings(Test):
    def test_status_after_an_action_is_still_json(self):
        self.need_to_sample("system")
        done = self.opcontrol("--start", "--status", "--format=json")
        self.assertEqual(json.loads(done.out)["state"], "running")

    def test_damaged_settings_stop_only_what_needs_them(self):
        self.opcontrol("--frequency=50")
        (self.session / "samples/.settings").write_text("junk")
        self.assertIn(".settings: it is cut short", self.opcontrol("--status").err)
        self.assert_refused("opcontrol", "--start", saying=".settings: it is cut short")

    def test_defaults(self):
        self.start()
        settings = self.status()["settings"]
        self.assertEqual((settings["events"], settings["frequency"]), (["cpu-clock:0:0:1:1"], 97))
        self.assertGreater(settings["callgraph"], 0)

    def test_changed_while_running_and_remembered(self):
        daemon = self.start("--frequency=500")
        self.opcontrol(*EVERY_FAULT, "--callgraph=0")
        first = self.fault(100)
        status = self.status()
        self.assertEqual((status["pid"], status["state"]), (daemon, "running"))
        self.opcontrol("--shutdown")
        self.opcontrol("--separate=cpu")
        self.start()
        second = self.fault(200)
        self.opcontrol("--dump")
        self.assertEqual(self.status()["settings"],
                         {**status["settings"], "frequency": 500, "separate": "cpu"})
        self.assert_touches(first, 100, "event:page-faults")
        self.assert_touches(second, 200, "event:page-faults")

    def test_bad_settings_leave_the_daemon_sampling(self):
        self.start_counting()
        settings = self.status()["settings"]
        self.assert_refused("opcontrol", "--event=nonsense", saying="unknown event")
        self.assert_refused("opcontrol", "--frequency=5", "--cgroup=/no/such", saying="/no/such")
        pid = self.fault(100)
        self.assertEqual(self.status()["settings"], settings)
        self.opcontrol("--shutdown")
        self.assertEqual(self.status()["settings"], settings)
        self.assert_touches(pid, 100)

    def test_failed_start_remembers_nothing(self):
        self.need_to_sample("system")
        self.assert_refused("opcontrol", "--start", "--cgroup=/no/such", saying="/no/such")
        self.assertEqual(self.status()["settings"]["cgroup"], "all")

    def test_verbose(self):
        program = self.build("stacks.c")
        for word, line in (("sfile", rf"sfile: new for {program} in {program}"),
                           ("samples", rf"sample: cpu \d+ pid \d+ .* is {program}\+0x\w+: stored"),
                           ("arcs", rf"arc: {program}\+0x\w+ -> {program}\+0x\w+")):
            with self.subTest(word):
                self.session = self.dir / word
                self.start(f"--verbose={word}", "--frequency=500", f"--image={program}")
                self.execute(program, 50)
                self.opcontrol("--shutdown")
                log = self.log()
                self.assertRegex(log, line)
                traced = [kind for kind in ("sfile", "sample", "arc") if f": {kind}: " in log]
                self.assertEqual(traced, [word.removesuffix("s")])

    def test_separate(self):
        program, kernel = str(self.build("faults.c")), "/proc/kallsyms"
        for value, expected in (("none", ""), ("lib", "lib"), ("kernel", "lib kernel"),
                                ("thread", "tid"), ("cpu", "cpu"), ("all", "lib kernel tid cpu")):
            with self.subTest(value):
                self.session = self.dir / value
                self.start("--frequency=4000", f"--separate={value}", "--callgraph=0",
                           "--event=cpu-clock,page-faults:1", "--ring-size=8M")
                pid = self.fault(20_000)
                self.opcontrol("--shutdown")
                rows = self.report(f"tgid:{pid}")["rows"]
                dependent = {row["image"] for row in rows if row["application"] == program}
                found = {"lib": any("libc" in image for image in dependent),
                         "kernel": kernel in dependent,
                         "tid": all("tid" in row for row in rows),
                         "cpu": all("cpu" in row for row in rows)}
                self.assertEqual([key for key in found if found[key]], expected.split())

    def test_image_filter(self):
        wanted, other = self.build("faults.c", name="a,b"), self.build("faults.c")
        (self.dir / "link").symlink_to(wanted)
        self.start_counting("--image=link")
        pid = self.execute(wanted, 100).pid
        self.execute(other, 5000)
        self.opcontrol("--stop")
        self.assert_touches(pid, 100)
        self.assertEqual({row["image"] for row in self.report()["rows"]}, {str(wanted)})
        self.assertGreaterEqual(self.status()["filtered"], 5000)
        self.assert_accounted(self.status())

    def test_cgroup(self):
        cgroup, program = self.new_cgroup(), self.build("faults.c")
        self.start_counting(f"--cgroup={cgroup}")
        inside = self.execute_in(cgroup, program, 100).pid
        below = self.execute_in(cgroup / "below", program, 200).pid
        outside = self.fault(300)
        self.opcontrol("--dump")
        for pid, count in ((inside, 100), (below, 200), (outside, 0)):
            self.assert_touches(pid, count)


class Privacy(Test):
    def test_socket_refuses_another_user(self):
        self.need_root()
        daemon = self.start()
        self.drop_privileges()
        self.assert_refused("opcontrol", "--shutdown", saying="no permission.*root")
        self.session.chmod(0o755)
        (self.session / "control").chmod(0o666)
        self.assert_refused("opcontrol", "--shutdown", saying="only root and the daemon's own user")
        self.user = {}
        status = self.status()
        self.assertEqual((status["pid"], status["state"]), (daemon, "running"))
        self.assertIn("refused a control connection from uid 65534", self.log())

    def test_other_users_cannot_read_a_session(self):
        self.need_root()
        self.addCleanup(os.umask, os.umask(0))
        self.start("--frequency=4000")
        self.fault(20_000)
        self.opcontrol("--save=kept")
        for path in (self.session, *self.session.rglob("*")):
            if not path.is_socket():
                self.assertEqual(path.stat().st_mode & 0o027, 0, path)
        self.drop_privileges()
        self.assert_refused("opreport", "session:kept", saying="no permission to read")
