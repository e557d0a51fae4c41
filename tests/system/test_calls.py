"""Exact calls: operf --trace and --trace-all, and opreport --calls."""
import collections
import os
import platform
import re
import signal
from pathlib import Path

from harness import Test


class Traced(Test):
    def paths(self, *arguments):
        """The rows by their paths, as 'a;b;c'."""
        rows = self.report("--calls", *arguments)["rows"]
        for row in rows:
            above = rows[row["parent"]]["path"] + ";" if "parent" in row else ""
            row["path"] = above + row["symbol"]
        return {row["path"]: row for row in rows}

    def ours(self):
        """Calls, and those without a return, by the test programs' own functions in a path."""
        found = collections.defaultdict(lambda: (0, 0))
        for path, row in self.paths().items():
            if re.match("t_|traced::", row["symbol"]) and row["calls"]:
                key = ";".join(re.findall(r"(?:\bt_|traced::)(\w+)", path))
                found[key] = (found[key][0] + row["calls"], found[key][1] + row["unreturned"])
        return dict(found)

    def assert_balanced(self):
        """Each path's total is its own time and its callees' totals."""
        rows = self.paths()
        for path, row in rows.items():
            below = [other for key, other in rows.items() if key.rpartition(";")[0] == path]
            self.assertEqual(row["total"], row["self"] + sum(other["total"] for other in below))
            self.assertTrue(row["p50"] <= row["p99"] <= row["max"] <= row["total"], row)


class Methods:
    """What holds for both ways of tracing."""

    def test_counts_are_callgrinds(self):
        self.need_tools("valgrind")
        program = self.build("calls.c", *self.flags)
        self.execute("valgrind", "--tool=callgrind", "--callgrind-out-file=counts",
                     "--compress-strings=no", "--separate-recs=1", program)
        expected = collections.Counter()
        for name, calls in re.findall(r"^cfn=t_(\w+)\ncalls=(\d+)",
                                      (self.dir / "counts").read_text(), re.M):
            expected[name] += int(calls)
        self.assertEqual(expected.keys(), {"fib", "leaf", "worker", "compare"})

        self.operf(self.option, program)
        found = collections.Counter()
        for path, (calls, unreturned) in self.ours().items():
            found[path.rpartition(";")[2]] += calls
            self.assertEqual(unreturned, 0, path)
        self.assertEqual(found, expected)
        self.assertEqual(self.ours()["worker;leaf"], (50, 0))
        self.assert_balanced()
        self.assert_accounted(self.report("--calls"))
        self.opcontrol("--verify")

    def test_longjmp_tail_calls_signals_fork_and_exec(self):
        program = self.build("calls.c", "-O2", *self.flags)
        self.operf(self.option, program, "awkward", status=7)
        self.assertEqual(self.ours(), {
            "catch": (5, 0), "catch;dive": (5, 5), "catch;dive;dive": (5, 5),
            "catch;dive;dive;dive": (5, 5), "catch;leaf": (5, 0),
            "tail": (1, 0), "tail;leaf": (1, 0), "handler": (1, 0), "handler;leaf": (1, 0),
            "leaf": (1, 0), **{";".join(["dive"] * depth): (1, 0) for depth in range(1, 5)}})

    def test_exceptions(self):
        done = self.operf(self.option, self.build("throws.cc", *self.flags))
        if "a build with libipt" in done.err:
            self.skipTest("needs a build with libipt")
        self.assertEqual(self.ours(), {"guard": (3, 0), "guard;dive": (3, 2),
                                       "guard;dive;dive": (3, 2), "guard;leaf": (3, 0)})
        self.assert_balanced()

    def test_a_signal_after_the_command_lets_its_descendants_go(self):
        self.need_to_sample("task")
        process = self.spawn(*self.command_line(
            "operf", self.option, self.build("hazards.c", "-DSTATIC", *self.flags), "leave"))
        self.expect_line(process.stdout, "ready")
        self.wait_until(lambda: not Path(f"/proc/{process.pid}/task/{process.pid}/children")
                        .read_text(), "operf has seen the command end")
        process.terminate()
        self.assertIn("alive", self.finish(process).out)

    def test_a_signal_ends_the_command_and_its_open_calls(self):
        self.need_to_sample("task")
        process = self.spawn(*self.command_line(
            "operf", self.option, self.build("calls.c", *self.flags), "hang"))
        self.expect_line(process.stdout, "ready")
        process.terminate()
        self.finish(process, 128 + signal.SIGTERM)
        self.assertEqual(self.ours(), {"hang": (1, 1)})


class Probes(Methods, Traced):
    is_slow = True
    option = "--trace=t_[a-z]*,traced::*"
    flags = ()

    def setUp(self):
        super().setUp()
        self.need_root()
        if not Path("/sys/bus/event_source/devices/uprobe").exists():
            self.skipTest("needs the uprobe PMU")

    def test_latencies_and_a_librarys_function(self):
        done = self.operf("--trace=t_sleep,absent", "--trace=usleep@libc*", self.build("calls.c"),
                          "sleep")
        self.assertIn("'absent' matched no function", done.err)
        row = self.paths()["t_sleep;usleep"]
        self.assertEqual(row["calls"], 10)
        self.assertGreaterEqual(row["p50"], 1e6)
        self.assertGreaterEqual(row["p99"], 50e6 * 15 / 16)
        self.assertGreaterEqual(row["total"], 59e6)
        self.assertEqual(row["mean"], row["total"] // 10)
        self.assertRegex(self.opreport("--calls").out,
                         r"\n +10( +[\d.]+[num]?s){6}    usleep  \(libc.so.6\)\n")
        self.assertEqual(self.folded(), {"calls;t_sleep": 10, "calls;t_sleep;usleep": 10})

    def test_calls_beyond_the_kernels_depth_are_counted(self):
        self.operf(self.option, self.build("calls.c"), "deep", "1499")
        rows = self.report("--calls")["rows"]
        self.assertEqual(sum(row["calls"] for row in rows), 1500)
        self.assertIn("[truncated]", [row["symbol"] for row in rows])

    def counts(self, patterns, *command):
        self.operf(f"--trace={patterns}", *command)
        counts = collections.Counter()
        for row in self.report("--calls")["rows"]:
            counts[row["symbol"].partition(".")[0]] += row["calls"]
        return counts

    def test_coroutines_clones_and_a_library_that_is_loaded_later(self):
        self.build("hazards.c", "-DLIBRARY", "-shared", "-fPIC", name="hazards.so")
        program = self.build("hazards.c", "-O2")
        self.assertEqual(self.counts("t_yield", program, "turns"), {"t_yield": 8})
        self.assertEqual(self.counts("t_loaded", program, "load"), {"t_loaded": 100})
        self.assertEqual(self.counts("t_cloned", program), {"t_cloned": 1})

    def test_unwinder_without_symbols(self):
        program = self.build("throws.cc", "-static-libstdc++", "-static-libgcc", "-rdynamic", "-s")
        self.assertEqual(self.counts("traced::dive", program), {"traced::dive": 6})

    def test_a_mistyped_name_leaves_the_sessions_alone(self):
        self.assertEqual(self.counts("t_dive", self.build("calls.c"), "deep", "2"), {"t_dive": 3})
        self.operf("--trace=t_dove", "./calls", "deep", "2", status=1)
        self.assertEqual(self.total(), 3)

    def test_a_full_ring_is_counted(self):
        done = self.operf(self.option, "--ring-size=16K", self.build("calls.c"), "fib", "18")
        report = self.report("--calls")
        lost = report["lost"]["ring_full"]
        self.assertTrue(8361 - lost <= report["stored"] <= 8361, report["stored"])
        self.assertEqual("raise --ring-size" in done.err, lost > 0)
        self.assertEqual(report["notes"]["trace_gaps"] > 0, lost > 0)

    def test_refusals(self):
        self.assertIn("matched no function", self.operf("--trace=absent", "true", status=1).err)
        self.assert_refused("operf", "--trace=*@libc*", "true", saying="more than 500")
        self.assert_refused("operf", "--trace=a@", "true", saying="is not FUNCTION")
        self.drop_privileges()
        self.assert_refused("operf", "--trace=main", "true", saying="needs root")


class Stepping(Traced):
    option = "--trace-all"
    # The dynamic loader takes seconds, and so does the first exception under plain -static.
    flags = ("-static-pie", "-fPIE")

    def setUp(self):
        super().setUp()
        if platform.machine() != "x86_64":
            self.skipTest("needs x86-64")


class Steps(Stepping):
    test_counts_are_callgrinds = Methods.test_counts_are_callgrinds

    def test_refusals(self):
        self.assert_refused("operf", self.option, "--trace=main", "true", saying="choose one")
        self.assert_refused("operf", self.option, "--system-wide", saying="needs a command")
        self.assert_refused("operf", self.option, "--frequency=99", "true", saying="--frequency")
        self.assert_refused("operf", self.option, "./absent", saying="cannot run")
        self.assert_refused("opreport", "--calls", "--tree", saying="does not go with")
        self.assert_refused("opreport", "--calls", "--format=folded", saying="text or json")
        self.operf("--event=page-faults:1:0:0:1", "true")
        self.assert_refused("opreport", "--calls", saying="operf --trace")


class LongSteps(Methods, Stepping):
    is_slow = True
    # That one is among the quick ones.
    test_counts_are_callgrinds = None

    def test_instructions_and_branches_are_exact_without_privileges(self):
        program = self.build("calls.c", *self.flags)
        if os.geteuid() == 0:
            self.drop_privileges()
            self.session = self.home / "session"
        self.operf(self.option, program, "deep", "0")
        row = next(row for row in self.paths().values() if row["symbol"] == "t_dive")
        self.assertTrue(row["path"].endswith(";main;t_dive"), row)
        self.assertTrue(1 <= row["branches"] <= 3 < row["total"] < 20, row)
        self.assertEqual(self.report("--calls")["unit"], "instructions")
        hidden = self.report("--calls", "--threshold=5")
        self.assertEqual(len(hidden["rows"]) + hidden["hidden_rows"], len(self.paths()))
        self.assertNotIn("t_dive", [row["symbol"] for row in hidden["rows"]])
