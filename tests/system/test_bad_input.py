"""Bad input gets one clear line, damaged files are skipped, and names cannot drive a terminal."""

import os
import re

from harness import COMMANDS, Test, matching, may_sample

RECORDERS = (["oprofiled"], ["opcontrol", "--start"], ["operf", "--system-wide"])


class Options(Test):
    def test_help_and_version(self):
        for name in COMMANDS:
            with self.subTest(name):
                done = self.command(name, "--help")
                self.assertRegex(done.out, rf"(?s)\AUsage: {name} .*--session-dir")
                self.assertEqual(done.err, "")
                self.assertRegex(self.command(name, "--version").out,
                                 rf"\A{name} \(Opsight\) \d+\.\d+\.\d+\n\Z")
                self.assert_refused(name, "--nonsense", saying=f"--nonsense: .*{name} --help")
        self.assertFalse(self.session.exists())

    def test_bad_settings(self):
        for setting, saying in (
            ("--event=nonsense", "unknown event 'nonsense'; ophelp lists the events"),
            ("--event=cpu-clock:often", "count must be a whole number"),
            ("--event=cpu-clock:5", "nanoseconds and must be at least"),
            ("--event=cpu-clock:0:0:0:0", "neither kernel nor user"),
            ("--event=", "--event"),
            ("--frequency=0", "--frequency: '0'"),
            ("--frequency=-1", "--frequency: '-1'"),
            ("--frequency=99999999999999999999999", "--frequency"),
            ("--frequency", "missing argument"),
            ("--separate=lib,nonsense", "'nonsense' is none of lib"),
            ("--slice=1ms", "--slice: '1ms'"),
            ("--ring-size=100K", "power of two"),
            ("--image=missing", "no file 'missing'"),
            ("--verbose=nonsense", "'nonsense' is none of sfile"),
        ):
            for recorder in RECORDERS:
                with self.subTest(recorder=recorder, setting=setting):
                    self.assert_refused(*recorder, setting, saying=saying)
        self.assertFalse(self.session.exists())

    def test_bad_command_lines(self):
        for line, saying in (
            ("oprofiled extra", "unexpected argument 'extra'"),
            ("opcontrol", "give an action"),
            ("opcontrol --start --stop", "one action at a time"),
            ("opcontrol --dump --frequency=5", "not with --dump"),
            ("opcontrol --callgraph=deep", "--callgraph: 'deep'"),
            ("opcontrol --status --format=xml", "neither text nor json"),
            ("operf", "give a command"),
            ("operf --pid=0", "not a process id"),
            ("operf --pid=2147483647", "no process 2147483647"),
            ("operf --pid=1 true", "--pid goes with neither"),
            ("opreport", "no samples in"),
            ("opreport --format=yaml", "'yaml' is none of text"),
            ("opreport --merge=nonsense", "--merge: 'nonsense'"),
            ("opreport --threshold=101", "0 to 100"),
            ("opreport --threshold=nan", "0 to 100"),
            ("opreport cpu:first", "cpu: takes numbers"),
            ("opreport image:", "value is missing"),
        ):
            with self.subTest(line):
                self.assert_refused(*line.split(), saying=saying)

    def test_bad_session_names(self):
        self.operf("true")
        for name in ("", "..", "../outside", ".hidden", "x" * 256):
            self.assert_refused("opcontrol", f"--save={name}", saying="bad session name")
        self.assert_refused("opcontrol", "--save=current", saying="already exists")

    def test_session_cannot_take_the_name_of_the_log(self):
        self.operf("true")
        for name in ("oprofiled.log", "oprofiled.log.old"):
            self.assert_refused("opcontrol", f"--save={name}", saying=name)

    def test_hardware_event_without_counters(self):
        self.need_to_sample("system")
        if may_sample("cycles"):
            self.skipTest("this machine has hardware counters")
        for recorder in RECORDERS:
            self.assert_refused(*recorder, "--event=instructions", saying="no hardware counter")

    def test_unusable_session_directory(self):
        self.need_to_sample("system")
        (self.dir / "file").touch()
        for self.session in (self.dir / "file", self.dir / "missing/below"):
            for recorder in RECORDERS:
                self.assert_refused(*recorder, saying=f"session directory {self.session}: ")


class Damage(Test):
    def test_bad_slice_is_named_and_the_rest_reported(self):
        self.operf("--slice=1d", self.named("spoiled"), 30)
        victims = {path: path.read_bytes() for path in self.files("*.slice")}
        self.operf("--append", self.named("intact"), 30)
        intact = matching(self.folded(), ";intact$")
        self.assertGreater(intact, 0)
        for damage, saying in (
            (lambda data: b"", "cut short"),
            (lambda data: data[:20], "cut short"),
            (lambda data: data[:-1], "cut short"),
            (lambda data: data[:-9] + bytes([data[-9] ^ 1]) + data[-8:], "damaged"),
            (lambda data: b"not ours" + data[8:], "wrong magic"),
            (lambda data: data[:8] + (99).to_bytes(4, "little") + data[12:], "version 99, newer"),
        ):
            with self.subTest(saying):
                for path, data in victims.items():
                    path.write_bytes(damage(data))
                warnings, stacks = self.opreport().err, self.folded()
                for path in victims:
                    self.assertRegex(warnings, f"skipping {path}: .*{saying}")
                    self.assertEqual(warnings.count(path.name), 1)
                self.assertEqual((matching(stacks, ";intact$"), matching(stacks, "spoiled")),
                                 (intact, 0))

    def test_nothing_but_damage_is_an_error(self):
        self.operf("true")
        for path in self.files("*.slice"):
            os.truncate(path, 40)
        self.assertRegex(self.opreport(status=1).err, "skipping .*\n.*no samples that can be read")


class ControlCharacters(Test):
    # Clear the screen, a new line, the C1 form of ESC [, and a byte that is no UTF-8.
    NASTY = os.fsdecode(b"\x1b[2J\nNEXT\xc2\x9b\xff")

    def assert_tame(self, text, showing):
        self.assertNotRegex(text, r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]|\nNEXT")
        for word in showing:
            self.assertRegex(text, rf"{word}\S* ?\[2J")

    def test_names_of_threads_files_and_symbols(self):
        program = self.build("threads.c", name=f"file{self.NASTY}")
        self.execute("objcopy", f"--redefine-sym=left=symbol{self.NASTY}", program)
        self.start("--frequency=1000", "--verbose=all", f"--image={program}")
        self.execute(program, 50, f"T{self.NASTY}", "other")
        for form in ("text", "json"):
            self.assert_tame(self.opcontrol("--status", f"--format={form}").out, ["file"])
        self.opcontrol("--shutdown")

        self.assert_tame(self.log(), ["file"])
        for options, showing in (([], ["file"]), (["-l", "-f", "-m", "all"], ["symbol"]),
                                 (["-d"], ["symbol"]), (["--format=folded"], ["T", "symbol"]),
                                 (["-l", "--format=json"], ["file", "symbol"])):
            with self.subTest(options):
                self.assert_tame(self.opreport(*options).out, showing)
        self.assertTrue(any(re.match(r"symbol\x1b\[2J\nNEXT", row["symbol"])
                            for row in self.report("-l")["rows"]))
        for path in (program, *self.session.glob("images/*.file")):
            path.unlink()
        self.assert_tame(self.opreport("-l").err, ["file"])
        self.assert_tame(self.opreport("--format=folded").out, ["file"])

    def test_arguments_in_messages(self):
        for name, option in (("opreport", "session:"), ("opreport", "--"), ("operf", "--event="),
                             ("opcontrol", "--separate="), ("oprofiled", "--slice=")):
            done = self.command(name, f"{option}word{self.NASTY}", status=1)
            self.assert_tame(done.err, ["word"])
