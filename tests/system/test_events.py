"""Events of every kind that needs no hardware, ocount and ophelp."""

import csv
import os
import re
import signal
from pathlib import Path

import harness

MADVISE = "syscalls:sys_enter_madvise"


def rows_of(text):
    return [row for row in csv.reader(text.splitlines()) if len(row) > 1]


class EventTest(harness.Test):
    def setUp(self):
        super().setUp()
        self.need_to_sample("task")
        self.build("faults.c")
        self.prefix = ()

    def command_line(self, name, *arguments):
        if name in harness.EVENT_COMMANDS:
            return *self.prefix, self.commands / name, *arguments
        return *self.prefix, *super().command_line(name, *arguments)

    def counts(self, *arguments):
        return rows_of(self.command("ocount", "-b", *arguments).out)

    def assert_faults(self, text, count):
        """A program takes some more as it starts."""
        self.assertIn(int(text), range(count, count + 900))

    def need_tracepoint(self):
        if self.command("ophelp", "-e", MADVISE, status=None).returncode:
            self.skipTest(f"needs the right to open {MADVISE}")


class Sampling(EventTest):
    def test_tracepoint_has_stacks_alone_and_beside_a_clock(self):
        self.need_tracepoint()
        self.build("faults.c", "-fomit-frame-pointer")
        for events in MADVISE, f"cpu-clock,{MADVISE}":
            self.operf("-g", "-e", events, "./faults", 50)
            self.assertEqual(
                harness.matching(self.folded(f"event:{MADVISE}"), ";main;touch;_*madvise"), 50)

    def test_terms_reach_the_daemon_its_saved_settings_and_reports(self):
        event = "software/config=2,period=1/"
        self.start(f"--event=cs,{event}u", "--callgraph=0", *harness.EVERY_FAULT[1:])
        self.opcontrol("--shutdown")
        self.start()
        self.assertIn(f"Event 1: {event}:1:0:0:1\n", self.opcontrol("--status").out)
        pid = self.fault(300)
        self.opcontrol("--dump")
        self.assert_touches(pid, 300, f"event:{event}")

    def test_oprofiles_name_stays_in_the_report(self):
        self.operf("-e", "TIMER:100000", self.named("busy"), 50)
        self.assertIn("Counted TIMER events", self.opreport("event:TIMER").out)


class Hybrid(EventTest):
    """Two made-up kinds of cores, both served by the kernel's software events. On the small one,
    `misses` is major faults, of which the program has none."""

    def setUp(self):
        super().setUp()
        self.need_root()
        self.need_tools("unshare", "taskset")
        self.need_to_sample("system")
        if len(os.sched_getaffinity(0)) < 2:
            self.skipTest("needs two CPUs")
        self.big, self.small = sorted(os.sched_getaffinity(0))[:2]
        for name, cpu, misses in ("cpu_core", self.big, 2), ("cpu_atom", self.small, 6):
            for file, line in {"type": 1, "cpus": cpu, "format/event": "config:0-7",
                               "events/misses": f"event={misses}"}.items():
                path = self.dir / "pmus" / name / file
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_text(f"{line}\n")
        self.prefix = ("unshare", "--mount", "sh", "-ec",
                       'mount --bind pmus /sys/bus/event_source/devices; exec "$@"', "sh")
        if self.execute(*self.prefix, "true", status=None).returncode:
            self.skipTest("cannot mount in a namespace of its own")

    def test_each_cpu_samples_its_own_kinds_event(self):
        self.operf("-e", "misses:1,cpu_atom/event=2/:1,cpu/event=2/:1", "--ring-size=8M", "sh",
                   "-c", f"taskset -c {self.big} ./faults 100; taskset -c {self.small} ./faults 30")
        for event, count in ("misses", 100), ("cpu_atom/event=2/", 30), ("cpu/event=2/", 130):
            self.assertIn(harness.matching(self.folded(f"event:{event}"), ";touch$"),
                          range(count, count + 10), event)

    def test_cpus_of_another_kind_are_not_counted(self):
        rows = self.counts("-s", "-c", "-i", "100:1", "-e", "cpu_atom/misses/")
        self.assertEqual([row[:2] for row in rows[1:]], [[str(self.small), "cpu_atom/misses/"]])
        self.assert_refused("ocount", "-C", self.big, "-e", "cpu_atom/misses/",
                            saying="none of these CPUs")


class Counting(EventTest):
    def test_command_is_counted_with_its_children(self):
        done = self.command("ocount", "-e", "page-faults:0:0:1", "sh", "-c",
                            "./faults 2000; ./faults 3000; exit 7", status=7)
        found = re.search(r"\nEvents were actively counted for .+\.\n"
                          r"Event counts \(actual\) for /.*sh:\n\tEvent +Count +% time counted\n"
                          r"\tpage-faults:0x0:0:1 +(\d),(\d{3}) +100\.00\n\Z", done.out)
        self.assertTrue(found, done.out)
        self.assert_faults(found[1] + found[2], 5000)

    def test_tracepoint_is_exact_and_commas_are_quoted(self):
        self.need_tracepoint()
        event = "software/config=2,config1=0/"
        self.command("ocount", "-bf", "counts", "-e", f"{MADVISE},{event}", "./faults", 1234)
        calls, faults = rows_of((self.dir / "counts").read_text())
        self.assertEqual(calls, [MADVISE, "1234", "100.00"])
        self.assertEqual(faults[0], event)

    def count_running(self, process, *arguments):
        counter = self.spawn(*self.command_line("ocount", "-b", *arguments))
        while "Counting" not in (line := counter.stderr.readline()):
            self.assertTrue(line, "it has not started")
        self.finish(process)
        return rows_of(self.finish(counter).out)

    def test_running_process_is_counted_once_until_it_ends(self):
        process = self.hold("./faults", 4000)
        (row,) = self.count_running(process, "-e", "faults", "-p", f"{process.pid},{process.pid}")
        self.assert_faults(row[1], 4000)

    def test_threads_are_told_apart_and_chosen(self):
        program = self.build("threads.c")
        for option, count in ("-p", 2), ("-r", 1):
            process = self.hold(program, 50, "left", "right")
            tids = sorted(set(map(int, os.listdir(f"/proc/{process.pid}/task"))) - {process.pid})
            rows = self.count_running(process, "-te", "task-clock", option,
                                      process.pid if option == "-p" else tids[0])
            self.assertEqual([int(row[0]) for row in rows], tids[:count])
            self.assertTrue(all(int(row[2]) > 40e6 for row in rows), rows)

    def test_intervals_add_up_and_a_signal_ends_them(self):
        process = self.hold("./faults", 3000)
        rows = self.count_running(process, "-e", "faults", "-i", 100, "-p", process.pid)
        self.assertEqual({row[0] for row in rows[::2]}, {"timestamp"})
        self.assert_faults(sum(int(row[1]) for row in rows[1::2]), 3000)

        counter = self.spawn(*self.command_line("ocount", "-be", "cs", "-p", os.getpid()))
        self.expect_line(counter.stderr, "ocount: ")
        counter.send_signal(signal.SIGINT)
        self.assertEqual(rows_of(self.finish(counter).out)[0][0], "context-switches")

    def test_number_of_intervals_ends_the_run(self):
        self.need_to_sample("system")
        cpu = str(min(os.sched_getaffinity(0)))
        rows = self.counts("-C", cpu, "-c", "-i", "100:2", "-e", "cpu-clock")
        self.assertEqual([row[0] for row in rows], ["timestamp", cpu] * 2)

    def test_user_without_privileges(self):
        self.drop_privileges()
        self.need_to_sample("task")
        self.assert_faults(self.counts("-e", "faults", "./faults", 2000)[0][1], 2000)
        if self.command("ophelp", "sched:*", status=None).returncode:
            self.assert_refused("ocount", "-e", "sched:sched_switch", "true",
                                saying="no permission")

    def test_bad_input(self):
        for arguments, saying in (
            ((), "exactly one"), (("-s", "true"), "exactly one"), (("-s", "-C0"), "exactly one"),
            (("-t", "true"), "--separate-thread goes"), (("-cp1",), "--separate-cpu goes"),
            (("-i0", "true"), "--time-interval"), (("-i5:x", "true"), "--time-interval"),
            (("-p1x",), "not a process id"), (("-r2147483647",), "no thread"),
            (("-C3-1",), "not a list"), (("-C8000",), "not online"),
            (("-epage-fualts", "true"), "did you mean 'page-faults'"),
            (("-epage-faults:100000", "true"), "no unit mask"),
            (("-eoff-cpu", "true"), "cannot be counted"),
            (("-e" + ",".join(["cs"] * 25), "true"), "at most 24"),
            (("-fno/where", "true"), "cannot write no/where"), (("./absent",), "cannot run"),
        ):
            with self.subTest(arguments):
                self.assert_refused("ocount", *arguments, saying=saying)


class Listing(EventTest):
    def listed(self, *arguments):
        return dict(re.findall(r"^  (\S+) +(sample, count|sample|count|-)(?: |$)",
                               self.command("ophelp", *arguments).out, re.M))

    def test_list_agrees_with_what_can_be_counted(self):
        listed, everything = self.listed(), self.listed("--all")
        self.assertEqual(listed["page-faults"], "sample, count")
        self.assertEqual(listed, {name: uses for name, uses in everything.items() if uses != "-"})
        for name in "instructions", "LLC-load-misses", "task-clock", "off-cpu", "INST_RETIRED":
            done = self.command("ocount", "-e", name, "true", status=None)
            self.assertEqual("count" in everything[name], not done.returncode, name)
        if "msr/tsc/" in listed:
            self.assertEqual(listed["msr/tsc/"], "count")

    def test_help_and_version(self):
        for name in harness.EVENT_COMMANDS:
            self.assertRegex(self.command(name, "--help").out, rf"\AUsage: {name} ")
            self.assertRegex(self.command(name, "--version").out, rf"\A{name} \(Opsight\) ")

    def test_opcontrol_lists_them_too(self):
        self.assertRegex(self.opcontrol("--list-events").out, r"\n  cpu-clock +sample")

    def test_tracepoints_are_listed_by_pattern(self):
        self.need_tracepoint()
        self.assertEqual(self.listed("*:sys_enter_madv*"), {MADVISE: "sample, count"})

    def test_questions(self):
        for arguments, answer in (
            (("page-faults",), "2"), (("r1a8",), "424"), (("-d",), "cpu-clock:0:0:1:1"),
            (("-e", "cpu-clock:100000,faults", "task-clock"), "0 1 2"), (("-ei", "cs:0:0:1"), "0"),
        ):
            self.assertEqual(self.command("ophelp", *arguments).out, answer + "\n")
        for arguments, saying in (
            (("cylces",), "did you mean 'cycles'"), (("zzz*",), "matches"), (("-u",), "needs"),
            (("-rd",), "one question"), (("a", "b"), "unexpected"), (("-e",), "takes 1 to"),
            (("-cnonsense",), "--cpu-type"),
        ):
            self.assert_refused("ophelp", *arguments, saying=saying)

    def test_another_cpus_table(self):
        if os.uname().machine != "x86_64" or b"libpfm.so" not in Path(
                self.commands / "ophelp").read_bytes():
            self.skipTest("needs a build for x86-64 with libpfm4")
        self.assertIn("\n  L2_RQSTS:MISS ", self.command("ophelp", "-cskl", "l2_*").out)
        self.assertEqual(self.command("ophelp", "-cskl", "-u", "L2_RQSTS:9:MISS").out, "63\n")
