"""OProfile's command lines, daemonrc, signals and files, and recording where it has recorded."""

import os
import re
import shutil
import signal
import stat
import time
from pathlib import Path
from xml.etree import ElementTree

import oprofile_files
from harness import EVENT_COMMANDS, EVERY_FAULT, Test, matching, may_sample, reap
from test_service import STORE, OwnMachine

DAEMONRC = """\
SESSION_DIR={session}
CHOSEN_EVENTS_0=CPU_CLK_UNHALTED:9000000:0:1:1
CHOSEN_EVENTS_1=page-faults:1000:0:0:1
NR_CHOSEN=2
SEPARATE_LIB=1
SEPARATE_KERNEL=0
SEPARATE_THREAD=1
SEPARATE_CPU=0
VMLINUX=/no/such/vmlinux-2.6.32
IMAGE_FILTER=/no/such/one,/no/such/other
BUF_SIZE=65536
BUF_WATERSHED=256
CPU_BUF_SIZE=0
NOTE_SIZE=0
CALLGRAPH=5
KERNEL_RANGE=ffffffff81000000,ffffffff81600000
XENIMAGE=none
XEN_RANGE=
S390_HW_SAMPLER_BUFSIZE=0
ONE_OF_ITS_OWN=1
"""


class OldTest(Test):
    def setUp(self):
        super().setUp()
        self.environment["HOME"] = str(self.dir)
        self.daemonrc = self.dir / ".oprofile/daemonrc"
        self.daemonrc.parent.mkdir()

    def command_line(self, name, *arguments):
        if name in EVENT_COMMANDS:
            return self.commands / name, *arguments
        return super().command_line(name, *arguments)

    def bare(self, *arguments, status=0):
        """opcontrol without --session-dir. A daemonrc has to name one, or the mounts be private."""
        return self.execute(self.commands / "opcontrol", *arguments, status=status)


class Script(OldTest, OwnMachine):
    def test_runs_unchanged(self):
        # Other methods would copy the stacks of strangers.
        self.opcontrol("--unwind=fp")
        self.environment["PATH"] = f"{self.commands}:{self.environment['PATH']}"
        self.named("busy")
        done = self.execute("sh", "-ec", """
            opcontrol --init
            opcontrol --no-vmlinux
            opcontrol --event=default
            opcontrol --reset
            opcontrol --start
            ./busy 200 >/dev/null
            opcontrol --dump
            opcontrol --save=a
            opcontrol --shutdown
            opreport session:a -l""")
        self.assertRegex(done.out, r"\ADaemon started.\nProfiler running.\nSignalling daemon... "
                                   r"done\nStopping profiling.\nKilling daemon.\n")
        self.assertRegex(done.out, r"\n\d+ +[\d.]+ .* busy\n")
        self.assertIn("there is no driver to load", done.err)
        self.assertTrue((self.root / STORE[1:] / "samples/a").is_dir())
        self.assertEqual(list(self.daemonrc.parent.iterdir()), [])

    def test_service_keeps_to_its_own_file(self):
        self.configure("callgraph=7")
        self.daemonrc.write_text("CALLGRAPH=3\n")
        self.assertIn(f"not from {self.daemonrc}", self.bare("--start-daemon").err)
        self.assertEqual(self.status()["settings"]["callgraph"], 7)


class Opcontrol(OldTest):
    def test_options_without_effect_say_so_in_one_line(self):
        before = self.status()["settings"]
        for words in (["--buffer-size=65536"], ["--buffer-watershed", "256"],
                      ["--cpu-buffer-size=0"], ["--note-table-size=9"], ["--xen=/boot/xen-syms"],
                      ["--kernel-range=c0100000,0xC0400000"], ["--s390hwsampbufsize=2"],
                      ["--init"], ["--deinit"]):
            done = self.opcontrol(*words)
            self.assertRegex(done.err, rf"\Aopcontrol: .*{words[0].partition('=')[0]}: .*no .*\n\Z")
            self.assertEqual(done.out, "")
        self.assertEqual(self.status()["settings"], before)

    def test_refusals(self):
        for line, saying in (
            ("opcontrol --active-domains=1,2", "other Xen domains cannot be sampled"),
            ("opcontrol --buffer-size=big", "'big' is not a number"),
            ("opcontrol --kernel-range=c0100000", "not START,END"),
            ("opcontrol --event=IBS_OP_ALL:250000", "--event=ibs_op//"),
            ("opcontrol --event=CPU_CLK_UNHALTED:often", "CPU_CLK_UNHALTED"),
            ("opcontrol --setup", "give an action or a setting"),
            ("opcontrol --setup --dump", "not with --dump"),
            ("opcontrol --init --no-vmlinux", "not with --init"),
            ("opcontrol --init --start", "one action at a time"),
            ("oprofiled -x ibs:op:IBS_OP_ALL:250000:0", "--event=ibs_op//"),
            ("oprofiled --separate-lib=2", "--separate-lib: '2' is neither"),
            ("oprofiled --events=nonsense:60:0:100000:0:1:1,", "unknown event 'nonsense'"),
        ):
            with self.subTest(line):
                self.assert_refused(*line.split(), saying=saying)

    def test_short_options_and_messages(self):
        self.need_to_sample("system")
        done = self.opcontrol("--setup", "-s", "-V", "ext", "-e", "page-faults:5000::0:1",
                              "-p=library,cpu", "-c", "4", "-i", "all", "--no-vmlinux", "--status")
        self.assertRegex(done.out, r"\ADaemon started.\nProfiler running.\nDaemon running: pid \d+"
                                   rf"\nSession-dir: {self.session}\n"
                                   "Event 0: page-faults:5000:0:0:1\n"
                                   "Separate options: library cpu\nvmlinux file: none\n"
                                   "Image filter: none\nCall-graph depth: 4\n")
        for option, out in (("-d", ""), ("--reset", "Signalling daemon... done\n"),
                            ("-t", "Stopping profiling.\n"),
                            ("--deinit", "Stopping profiling.\nKilling daemon.\n"), ("-h", "")):
            self.assertEqual(self.opcontrol(option).out, out)


class Daemonrc(OldTest):
    def write(self, text, name="daemonrc"):
        self.daemonrc.with_name(name).write_text(f"SESSION_DIR={self.session}\n{text}")

    def test_all_keys(self):
        self.need_to_sample("system")
        self.daemonrc.write_text(text := DAEMONRC.format(session=self.session))
        self.assertIn(f"Session-dir: {self.session}\nEvent 0: CPU_CLK_UNHALTED:9000000:0:1:1\n"
                      "Event 1: page-faults:1000:0:0:1\nSeparate options: library thread\n"
                      "vmlinux file: /no/such/vmlinux-2.6.32\n"
                      "Image filter: /no/such/one,/no/such/other\nCall-graph depth: 5\n",
                      self.bare("--status").out)
        said = self.bare("--start-daemon").err
        self.assertEqual(re.findall(r"daemonrc:\d+: (\w+)", said),
                         ["BUF_SIZE", "BUF_WATERSHED", "KERNEL_RANGE", "ONE_OF_ITS_OWN"])
        self.assertIn("as with --no-vmlinux", said)
        status = self.status()
        self.assertEqual((status["state"], status["settings"]["callgraph"]), ("paused", 5))
        self.bare("--shutdown")
        self.assertEqual(self.daemonrc.read_text(), text)

    def test_last_change_counts(self):
        def settings():
            found = self.status()["settings"]
            return found["events"], found["callgraph"], found["frequency"]

        self.write("CHOSEN_EVENTS[0]=page-faults:9\nNR_CHOSEN=1\nCALLGRAPH=3\n")
        self.bare("--callgraph=4", "--frequency=11")
        self.assertEqual(settings(), (["page-faults:9:0:1:1"], 4, 11))
        self.write("NR_CHOSEN=0\nCALLGRAPH=5\n", "daemonrc_new")
        os.utime(self.session / "samples/.settings", (0, time.time() - 10))
        self.assertEqual(settings(), (["cpu-clock:0:0:1:1"], 5, 11))

    def test_event_of_another_machine_can_be_replaced(self):
        self.write("CHOSEN_EVENTS_0=OF_A_PENTIUM_4:9000:1:1:1\nNR_CHOSEN=1\nCALLGRAPH=3\n")
        self.assert_refused("opcontrol", "--start", saying="daemonrc:2: .*unknown event")
        self.assertIn("Daemon not running", self.bare("--shutdown").err)
        self.bare("--event=default")
        self.assertEqual(self.status()["settings"]["callgraph"], 3)

    def test_relative_paths(self):
        self.daemonrc.write_text("SESSION_DIR=prof\nVMLINUX=../linux/vmlinux\nCALLGRAPH=3\n")
        self.assertRegex(self.opcontrol("--frequency=11").err,
                         r"\A.*daemonrc:2: VMLINUX: .*as with --no-vmlinux\n\Z")
        self.assertEqual(self.status()["settings"]["callgraph"], 3)
        self.assertIn("'prof' is not a full path", self.bare("--status", status=1).err)

    def test_file_that_others_can_write_is_not_read(self):
        self.write("CALLGRAPH=3\n")
        for path in self.daemonrc, self.daemonrc.parent:
            path.chmod(path.stat().st_mode | stat.S_IWOTH)
            done = self.opcontrol("--status")
            self.assertIn("is not read", done.err)
            self.assertIn("Call-graph depth: 512", done.out)
            path.chmod(path.stat().st_mode & ~stat.S_IWOTH)


class Oprofiled(OldTest):
    def test_command_line_of_oprofiles_opcontrol(self):
        self.need_to_sample("system")
        for flags, events, separate in (
            ("--separate-lib=0 --separate-kernel=1 --separate-thread=0 --separate-cpu=1 "
             "--events=CPU_CLK_UNHALTED:60:0:9000000:0:1:1,page-faults:2:1:500:0:0:1, "
             "--no-vmlinux -r ffffffff81000000,ffffffff81600000 --xen-image=/x --xen-range=1,2",
             ["CPU_CLK_UNHALTED:9000000:0:1:1", "page-faults:500:0:0:1"], "lib,kernel,cpu"),
            ("--events= --separate-thread=1 --verbose=ext", ["TIMER:0:0:1:1"], "thread"),
        ):
            self.command("oprofiled", "--paused", *flags.split())
            settings = self.status()["settings"]
            self.assertEqual((settings["events"], settings["separate"]), (events, separate))
            self.opcontrol("--shutdown")

    def test_signals_and_files(self):
        daemon = self.start_counting()
        lock, mark, pipe = (self.session / name for name in ("lock", "complete_dump", "opd_pipe"))
        self.assertEqual((lock.read_text(), mark.read_text()), (str(daemon), "1\n"))
        self.assertEqual(stat.filemode(pipe.stat().st_mode), "prw-------")
        for number in signal.SIGUSR1, signal.SIGUSR2, signal.SIGALRM:
            os.kill(daemon, number)
        self.wait_until(lambda: "samples: " in self.log(), "statistics are logged")
        for ask in lambda: pipe.write_text("do_jitconv\n"), lambda: None:
            pid = self.fault(100)
            mark.unlink()
            ask()
            self.wait_until(mark.exists, "it has dumped")
            self.assert_touches(pid, 100)
        os.kill(daemon, signal.SIGTERM)
        reap(daemon)
        self.assertEqual(sorted(os.listdir(self.session)), ["images", "samples"])

    def test_stale_lock_is_removed(self):
        daemon = self.start(action="--start-daemon")
        os.kill(daemon, signal.SIGKILL)
        reap(daemon)
        self.assertTrue((self.session / "lock").exists())
        self.assertEqual(self.opcontrol("--stop").err, "Daemon not running\n")
        self.assertFalse((self.session / "lock").exists())


class StuckDaemon(OldTest):
    is_slow = True

    def test_shutdown_kills_it(self):
        daemon = self.start(action="--start-daemon")
        os.kill(daemon, signal.SIGSTOP)
        self.assertEqual(self.opcontrol("--shutdown").out, "Killing daemon.\n")
        self.assertEqual(reap(daemon), -signal.SIGKILL)


class WithoutCounters(OldTest):
    def setUp(self):
        super().setUp()
        self.need_to_sample("task")
        if may_sample("cycles"):
            self.skipTest("this machine has hardware counters")

    def assert_warned_once(self, done):
        self.assertEqual(len(re.findall("warning: .*no hardware counter", done.err)), 1, done.err)
        self.assertIn("cpu-clock", done.err)

    def test_names_for_cycles(self):
        for event in ("cycles", "cycles:P", "ref-cycles", "default", "cpu_clk_unhalted:100000",
                      "CPU_CLK_UNHALTED:100000:0x01:1:1", "CPU_CLK_UNHALTED:100000:thread_p",
                      "CPU_CYCLES:100000", "GLOBAL_POWER_EVENTS:100000:1", "PM_RUN_CYC:100000"):
            with self.subTest(event):
                self.assert_warned_once(self.command("ophelp", "-e", event))
        done = self.command("ocount", "-b", "-e", "CPU_CLK_UNHALTED:0:0:1", "true")
        self.assert_warned_once(done)
        self.assertRegex(done.out, r"\A\ncpu-clock:0x0:0:1,[1-9]\d*,100.00\n\Z")

    def test_count_becomes_time(self):
        done = self.operf("-e", "CPU_CLK_UNHALTED:2000000:0:0:1,cycles:u:2000000",
                          self.named("busy"), 150)
        period, mhz = map(int, re.search(r"every (\d+) ns .* at (\d+) MHz", done.err).groups())
        self.assertEqual(period, 2000000 * 1000 // mhz)
        (event,) = self.report()["events"]
        self.assertEqual((event["name"], event["weight"]), ("cpu-clock", event["samples"] * period))
        self.assert_rate(event["samples"], 150, 1e9 / period)
        self.assertEqual(self.total("event:CPU_CLK_UNHALTED"), event["samples"])
        self.assert_refused("opreport", "event:INST_RETIRED", saying="no such event")

    def test_opcontrol_warns_once_a_call(self):
        self.need_to_sample("system")
        self.assert_warned_once(self.opcontrol("--event=cycles"))
        self.assert_warned_once(self.opcontrol("--start"))
        self.assert_warned_once(self.opcontrol("--event=CPU_CLK_UNHALTED:9000000:thread_p"))
        self.assertIn("Rate in force: cpu-clock every ", self.opcontrol("--status").out)


class Operf(OldTest):
    def test_lazy_conversion_spools_nothing(self):
        done = self.operf("-l", "-g", "-V", "debug,record,convert", "-k", "/proc/kallsyms", "sh",
                          "-c", f"{self.named('busy')} 30; find session/samples -type f -size +0")
        self.assertIn("--lazy-conversion: no effect", done.err)
        names = [Path(line).name for line in done.out.splitlines() if "samples/" in line]
        self.assertEqual([name for name in names if not name.endswith((".live", ".slice"))],
                         [".store"])
        self.assertGreater(matching(self.folded(), ";busy$"), 0)

    def test_threads_and_cpus_in_one_mapping_get_their_own_samples(self):
        cpus = sorted(os.sched_getaffinity(0))[:2]
        process = self.hold(self.build("threads.c"), 100, "one", "other")
        tids = sorted(set(map(int, os.listdir(f"/proc/{process.pid}/task"))) - {process.pid})
        for tid, cpu in zip(tids, cpus * 2):
            os.sched_setaffinity(tid, {cpu})
        operf = self.spawn(*self.command_line("operf", "-t", "-c", f"--pid={process.pid}"))
        while "Profiler started" not in (line := operf.stderr.readline()):
            self.assertTrue(line, "it has not started")
        self.finish(process)
        self.finish(operf)
        self.assertEqual({(row["symbol"], row["tid"], row["cpu"])
                          for row in self.report("-l")["rows"]
                          if row["symbol"] in ("left", "right")},
                         set(zip(("left", "right"), tids, cpus * 2)))

    def test_application_is_neither_operf_nor_a_wrapper(self):
        program = self.named("busy")
        self.operf("env", "sh", "-c", f"exec {program} 50")
        rows = self.report("-l")["rows"]
        self.assertEqual({row["application"] for row in rows if row["image"] == str(program)},
                         {str(program)})
        self.assertNotIn(str(self.commands / "operf"), {row["application"] for row in rows})


class Ophelp(OldTest):
    def test_xml(self):
        self.need_to_sample("task")
        root = ElementTree.fromstring(self.command("ophelp", "-X", "-c", "timer").out)
        self.assertEqual((root.tag, root[0].tag), ("help_events", "header"))
        least = {event.get("event_name"): event.get("min_count") for event in root.iter("event")}
        self.assertEqual((least["cpu-clock"], least["page-faults"]), ("10000", "1"))

    def test_oprofiles_cpu_types_and_default_masks(self):
        self.assertEqual(self.command("ophelp", "-u", "LLC_MISSES:6000").out, "65\n")
        self.assertEqual(self.command("ophelp", "-r", "--cpu-type=4").out, "timer\n")
        if self.command("ophelp", "-r", "-cskl", status=None).returncode:
            self.skipTest("needs a build for x86-64 with libpfm4")
        for name in "i386/skylake", "80":
            self.assertEqual(self.command("ophelp", "-r", "-c", name).out, "skl\n")


def contents(top):
    return {path.relative_to(top): (path.stat().st_mode, path.stat().st_gid,
                                    path.is_file() and (path.stat().st_mtime_ns, path.read_bytes()))
            for path in top.rglob("*")}


class Inheritance(OldTest):
    """The session directory is one that OProfile has recorded into."""

    def setUp(self):
        super().setUp()
        self.samples = self.session / "samples"
        self.theirs = {}
        for name, count in ("current", 7), ("previous", 5):
            session = oprofile_files.Session(self.session, name)
            session.add("/no/such/program", {0x1000: count})
            session.add("no-vmlinux", {0xffffffff81000000: 10})
            (session.path / "stats").mkdir()
            (session.path / "stats/total_samples").write_text("99")
            self.theirs[name] = contents(session.path)
        (self.samples / "operf.log").write_text("operf's")
        (self.samples / "oprofiled.log").write_text("the daemon's")
        self.abi = (self.session / "abi").read_bytes()

    def assert_kept(self, current, previous):
        for was, name, total in ("current", current, 17), ("previous", previous, 15):
            self.assertEqual(contents(self.samples / name), self.theirs[was])
            self.assertEqual(self.total(f"session:{name}"), total)
        self.assertEqual((self.session / "abi").read_bytes(), self.abi)
        self.assertEqual([(self.samples / name).read_text() for name in ("operf.log",
                                                                         "oprofile.log")],
                         ["operf's", "the daemon's"])

    def test_operf(self):
        self.operf("./absent", status=1)
        self.assert_kept("current", "previous")
        (self.samples / "oprofile").mkdir()
        said = self.operf("true").err
        self.assertIn("'current' is kept as 'oprofile-2'; read it with opreport "
                      f"--session-dir={self.session} session:oprofile-2\n", said)
        for _ in range(2):
            self.assertNotIn("OProfile", self.operf("true").err)
        self.assert_kept("oprofile-2", "oprofile-previous")

    def test_append(self):
        self.operf("--append", "--keep=1s", *EVERY_FAULT, "true")
        self.assertEqual([event["name"] for event in self.report()["events"]], ["page-faults"])
        self.assert_kept("oprofile", "previous")

    def test_daemon(self):
        self.need_to_sample("system")
        said = self.opcontrol("--start", "--max-disk=4M", "--keep=1s", "--group=65534" if
                              os.geteuid() == 0 else "--group=none").err
        self.assertIn("session:oprofile\n", said)
        self.status()
        for action in "--save=ours", "--reset", "--shutdown", "--verify":
            self.opcontrol(action)
        self.assert_kept("oprofile", "previous")

    def test_without_a_daemon(self):
        self.assertIn("samples/current: it is OProfile's", self.opcontrol("--verify").out)
        self.opcontrol("--save=named")
        self.assert_kept("named", "previous")
        (self.samples / "named").rename(self.samples / "current")
        self.opcontrol("--reset")
        self.assert_kept("oprofile", "previous")

    def test_log_without_sessions(self):
        self.need_to_sample("system")
        for name in self.theirs:
            shutil.rmtree(self.samples / name)
        self.start(action="--start-daemon")
        self.assertEqual((self.samples / "oprofile.log").read_text(), "the daemon's")

    def test_import(self):
        recording = Path(__file__).resolve().parents[3] / "shared/perfdata/sleep.compressed.data"
        if not recording.exists():
            self.skipTest(f"there is no {recording}")
        for _ in range(3):
            self.command("opimport", recording)
        self.assert_kept("oprofile", "oprofile-previous")

    def test_samples_of_both_in_one_session_are_parted(self):
        self.operf(*EVERY_FAULT, "true")
        ours = self.total()
        for part in (self.samples / "oprofile").iterdir():
            shutil.move(part, self.samples / "current")
        (self.samples / "oprofile").rmdir()
        self.operf("true")
        self.assert_kept("oprofile", "oprofile-previous")
        self.assertEqual(self.total("session:previous"), ours)
