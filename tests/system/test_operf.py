"""operf: its targets, its sessions, and what it does without privileges."""

import signal

from harness import EVERY_FAULT, Test, matching, may_sample


class Targets(Test):
    def launch(self, *arguments):
        operf = self.spawn(*self.command_line("operf", *EVERY_FAULT, *arguments))
        self.expect_line(operf.stderr, "Profiler started")
        return operf

    def test_exit_status_and_output_are_the_commands(self):
        done = self.operf("sh", "-c", "echo hello; exit 7", status=7)
        self.assertEqual(done.out, "hello\n")
        self.assertIn("Profiling done", done.err)
        self.operf("sh", "-c", "kill -TERM $$", status=128 + signal.SIGTERM)

    def test_options_end_at_the_command(self):
        self.assertEqual(self.operf("echo", "--pid=x", "-g").out, "--pid=x -g\n")

    def test_descendants_are_in_and_others_out(self):
        self.need_to_sample("task")
        self.named("child")
        self.named("grandchild")
        stranger = self.named("stranger")
        operf = self.hold(*self.command_line(
            "operf", "sh", "-c", "./child 150; sh -c './grandchild 150; true'; true"))
        self.execute(stranger, 150)
        self.finish(operf)
        self.assert_shares(self.folded(), {";child$": 50, ";grandchild$": 50, "stranger|operf": 0})
        self.assert_accounted(self.report())

    def test_pid(self):
        self.need_to_sample("system")
        self.build("faults.c")
        target = self.hold("sh", "-c", "echo ready; read _; ./faults 100 & echo $! >child; wait;"
                           "exec ./faults 200")
        operf = self.launch(f"--pid={target.pid}")
        stranger = self.fault(300)
        self.finish(target)
        self.finish(operf)
        child = int((self.dir / "child").read_text())
        for pid, count in ((child, 100), (target.pid, 200), (stranger, 0)):
            self.assert_touches(pid, count)

    def test_interrupt_leaves_the_pid_running(self):
        self.need_to_sample("system")
        target = self.hold(self.build("faults.c"), 1)
        operf = self.launch(f"--pid={target.pid}")
        operf.send_signal(signal.SIGINT)
        self.finish(operf)
        self.assertIsNone(target.poll())

    def test_sigterm_reaches_the_command(self):
        self.need_to_sample("task")
        operf = self.hold(*self.command_line("operf", "sh", "-c", "echo ready; exec sleep 600"))
        operf.terminate()
        self.assertIn("Profiling done", self.finish(operf, 128 + signal.SIGTERM).err)

    def test_system_wide_until_interrupted(self):
        self.need_to_sample("system")
        elder = self.hold(self.build("faults.c"), 100)
        operf = self.launch("--system-wide")
        self.finish(elder)
        younger = self.fault(200)
        operf.send_signal(signal.SIGINT)
        self.finish(operf)
        self.assert_touches(elder.pid, 100)
        self.assert_touches(younger, 200)

    def test_cgroup(self):
        self.need_to_sample("system")
        cgroup, program = self.new_cgroup(), self.build("faults.c")
        operf = self.launch(f"--cgroup={cgroup}")
        inside = self.execute_in(cgroup / "below", program, 100).pid
        outside = self.fault(200)
        operf.send_signal(signal.SIGINT)
        self.finish(operf)
        self.assert_touches(inside, 100)
        self.assert_touches(outside, 0)


class Sessions(Test):
    def record(self, function, *options):
        self.operf(*options, self.named(function), 30)

    def functions_in(self, session):
        stacks = self.folded(f"session:{session}")
        return [name for name in ("first", "second", "third") if matching(stacks, f";{name}$")]

    def test_a_run_moves_the_last_to_previous(self):
        for function in ("first", "second", "third"):
            self.record(function)
        self.assertEqual(self.functions_in("current"), ["third"])
        self.assertEqual(self.functions_in("previous"), ["second"])
        self.assertEqual(self.functions_in("current,previous"), ["second", "third"])

    def test_append(self):
        self.record("first")
        self.record("second")
        self.record("third", "--append")
        self.assertEqual(self.functions_in("current"), ["second", "third"])
        self.assertEqual(self.functions_in("previous"), ["first"])

    def test_command_that_cannot_run_loses_no_session(self):
        self.record("first")
        self.record("second")
        (self.dir / "data").touch()
        self.assert_refused("operf", "./missing", saying="cannot run ./missing: No such file")
        self.assert_refused("operf", "./data", saying="cannot run ./data: Permission denied")
        self.assertEqual(self.functions_in("current"), ["second"])
        self.assertEqual(self.functions_in("previous"), ["first"])


class Unprivileged(Test):
    def setUp(self):
        super().setUp()
        self.drop_privileges()
        self.session = self.home / "session"

    def need_a_refusal(self, what):
        if may_sample(what, **self.user):
            self.skipTest(f"users without privileges may sample the {what} here")

    def test_own_command(self):
        done = self.operf(self.build("threads.c"), 200, "a", "b")
        self.assert_shares(self.folded(), {"^a;left$": 50, "^b;right$": 50})
        self.assertNotIn("short-lived", done.err)

    def test_call_chains(self):
        self.operf("--callgraph", self.build("stacks.c"), 200)
        self.assert_shares(self.folded(), {";main;heavy;leaf$": 60, ";main;light;leaf$": 20})

    def test_own_running_process(self):
        self.need_to_sample("task")
        target = self.hold(self.build("threads.c"), 200, "a", "b")
        operf = self.spawn(*self.command_line("operf", f"--pid={target.pid}"))
        self.assertTrue(any("Profiler started" in line for line in operf.stderr))
        self.finish(target)
        self.finish(operf)
        self.assert_shares(self.folded(), {"^a;left$": 50, "^b;right$": 50})

    def test_warns_that_the_kernel_is_left_out(self):
        self.need_a_refusal("kernel")
        self.assertRegex(self.operf(self.build("faults.c"), 100_000).err,
                         "warning: time in the kernel is not sampled.*perf_event_paranoid")
        self.assertEqual(matching(self.folded(), r"_\[k\]"), 0)
        self.assertIn("user code only", self.opreport().out)

    def test_warns_about_short_lived_children(self):
        self.need_a_refusal("system")
        self.named("brief")
        done = self.operf("--frequency=97", "sh", "-c", "for i in $(seq 30); do ./brief 2; done")
        self.assertRegex(done.err, r"warning: \d+ short-lived processes.*CAP_PERFMON")

    def test_whole_system_names_the_sysctl(self):
        self.need_a_refusal("system")
        for command in (["operf", "--system-wide"], ["oprofiled"], ["opcontrol", "--start"]):
            self.assert_refused(*command, saying="no permission.*(perf_event_paranoid|seccomp)")
        self.assertFalse(self.session.exists())

    def test_another_users_process(self):
        self.need_root()
        self.user, user = {}, self.user
        target = self.hold(self.named("work"), 1)
        self.user = user
        self.need_a_refusal("system")
        self.assert_refused("operf", f"--pid={target.pid}", saying="no permission.*CAP_")

    def test_unwritable_directory(self):
        self.need_to_sample("task")
        self.home.chmod(0o555)
        for self.session in (self.home, self.home / "below"):
            self.assert_refused("operf", "echo", "ran", saying=f"{self.session}: Permission denied")
