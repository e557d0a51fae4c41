"""optop, as tmux sees it."""

import os
import re
import shutil
import subprocess
import time
import unicodedata

from harness import EVERY_FAULT, PATIENCE, PROGRAMS, Test


def width(line):
    return sum(0 if unicodedata.combining(letter)
               else 2 if unicodedata.east_asian_width(letter) in "WF" else 1 for letter in line)


class Terminal(Test):
    def setUp(self):
        super().setUp()
        self.need_tools("tmux")
        self.environment.update(LC_ALL="C.UTF-8", TZ="UTC", HOME=str(self.dir), SHELL="/bin/sh")
        self.environment.pop("TMUX", None)

    def tmux(self, *arguments):
        return subprocess.run(["tmux", "-u", "-f", os.devnull, "-S", self.dir / "tmux",
                               *map(str, arguments)], cwd=self.dir, env=self.environment,
                              check=True, stdout=subprocess.PIPE, encoding="utf-8").stdout

    def optop(self, *arguments, locale="C.UTF-8"):
        if b"endwin" not in (self.commands / "optop").read_bytes():
            self.skipTest("this build is without ncurses")
        self.tmux("new-session", "-d", "-x", 100, "-y", 24, "sh", "-c",
                  '"$@"; echo "status $?"; exec sleep 600', "sh", "env", f"LC_ALL={locale}",
                  *self.command_line("optop", *arguments))

    def see(self, pattern, *keys, without=None):
        """Press the keys, and return the screen once it has the pattern."""
        if keys:
            self.tmux("send-keys", *keys)
        deadline = time.monotonic() + PATIENCE
        while True:
            screen = self.tmux("capture-pane", "-p")
            if re.search(pattern, screen, re.M) and not (without and re.search(without, screen)):
                return screen
            self.assertLess(time.monotonic(), deadline, f"no /{pattern}/ in\n{screen}")
            time.sleep(0.01)

    def resize(self, columns, lines):
        self.tmux("resize-window", "-x", columns, "-y", lines)


class Stored(Terminal):
    def setUp(self):
        super().setUp()
        shutil.copytree(PROGRAMS.parent / "formats/v1", self.dir, dirs_exist_ok=True,
                        copy_function=shutil.copyfile)

    def test_drilling_without_a_daemon(self):
        self.optop("--by=unit")
        self.see(r"PAST .*no daemon is sampling.*\nUnits\n.*UNIT.*\n100\.0% .*\[none\]")
        self.see(r"^Processes of \[none\]\n.*\n100\.0% .* program", "Enter")
        self.see(r"^Functions of \[none\] > program \(\d+\)\n.*\n 60\.0%  80\.0% .* inner +program",
                 "Enter")
        self.see(r"^Callers of .* > inner\n.*\n 50\.0%  70\.0% .* outer .*\n"
                 r" 10\.0%  10\.0% .* \[truncated\]", "Enter")
        self.see(r"^Callers of .* > inner < outer\n.*\n.*\[no caller recorded\]", "Enter")
        self.see(r"^Functions with KERN\b.*\n.*\n 20\.0% .* enter_kernel +\[kernel\]", "Left",
                 "Left", "/", "KERN", "Enter", without="inner")
        self.see(r"STOPPED[\s\S]*opcontrol --start", "n")
        self.see("^status 0", "q")

    def test_small_terminals(self):
        self.optop()
        self.see(" inner +program")
        self.resize(20, 4)
        self.see(r"\A PAST .*\nFunctions\n 60\.0%  inner\n 20\.0%  enter_kernel\n\Z")
        self.see(r"^  0\.0%  outer\n  0\.0%  \[truncated\]\n\Z", "End")
        self.resize(1, 1)
        self.tmux("send-keys", "?", "x", "Home")
        self.resize(120, 30)
        self.see(r"^ 60\.0%  80\.0% .* inner +program(.*\n){26}\? help  q quit .*\n\Z")

    def test_specification(self):
        self.optop("through:outer")
        self.see(r"only through:outer\n.*\n 71\.4% 100\.0% .* inner", without="module_work")


class Refusals(Test):
    def test_refusals(self):
        self.assert_refused("optop", saying="nothing has been recorded in .*opcontrol --start")
        self.assert_refused("optop", "--delay=0", saying="--delay: '0' is not a time")
        self.assert_refused("optop", "--by=line", saying="none of unit, pid, symbol")
        shutil.copytree(PROGRAMS.parent / "formats/v1/session", self.session)
        self.assert_refused("optop", "tgid:x", saying="tgid: takes numbers")
        self.assert_refused("optop", "session:old", saying="neither archive: nor session:")
        self.assert_refused("optop", saying="no terminal|without ncurses")

    def test_private_store(self):
        self.need_root()
        (self.session / "samples/current").mkdir(parents=True)
        self.session.chmod(0o750)
        self.drop_privileges()
        self.assert_refused("optop", saying="no permission to read .*--group")


class Live(Terminal):
    is_slow = True

    def toucher(self, name, function):
        program = self.build("faults.c", name=name)
        self.execute("objcopy", "--redefine-sym", f"touch={function}", program)
        return program

    def watch(self, *words):
        """With a minute's span, what has happened stays on the screen while a test looks."""
        self.optop("--delay=100ms", "--span=1m", *words)
        self.see("LIVE")

    def see_it_pass(self, name):
        """Shorten the span to a second, and wait until the function has left that."""
        self.see(r"LIVE[\s\S]*showing 1s at a time", *"-----", without=name)

    def test_only_what_is_recent_and_then_the_past(self):
        both = r"\n(.*\n){2} (59|60)\.\d% .* second +late\n (39|40)\.\d% .* first +early"
        early, late = self.toucher("early", "first"), self.toucher("late", "second")
        self.start(*EVERY_FAULT, "--callgraph=8", "--slice=1h", f"--image={early},{late}")
        self.watch("app:early,late")
        self.execute(early, 20000)
        self.see(r"LIVE .* 20\d\d\d samples of page-faults\n(.*\n){2}.* first +early")
        self.see_it_pass("first")
        self.execute(late, 30000)
        self.see(r"LIVE .* 50\d\d\d samples of page-faults" + both, *"+++++")
        self.assertEqual(self.files("*.slice"), [])

        self.see(r"PAUSED[\s\S]*^Callers of second .*\n.*\n.* main +late", "Space", "Enter")
        self.opcontrol("--stop")
        self.see(r"STOPPED", "f", "n")
        self.see(r"PAST .*" + both, "[")
        self.see("nothing older has been kept", "[")
        self.see("STOPPED", "]")
        self.see(r"PAST [\s\S]* first ", "t", "1h", "Enter")

        self.opcontrol("--start")
        self.spawn(late, 10**12).stdin.close()
        self.see(r"LIVE .*\n(.*\n){2}100\.0% .* second +late", "n", *"-----", without="first")

    def test_symbols_are_read_once(self):
        program, images = self.toucher("steady", "repeated"), self.session / "images"
        self.start(*EVERY_FAULT, "--callgraph=0", "--slice=1s", f"--image={program}")
        self.watch("app:steady")
        self.execute(program, 20000)
        self.see(r" 20\d\d\d samples .*\n(.*\n){2}.* repeated +steady")
        self.see_it_pass("repeated")
        # Nothing but optop's memory has the name now.
        held = self.hold(program, 20000)
        self.wait_until(lambda: [*images.glob("*.file")], "the program has been copied")
        for path in (program, *images.glob("*.file")):
            path.rename(self.dir / f"{path.name}.gone")
        self.finish(held)
        self.see(r" 40\d\d\d samples .*\n(.*\n){2}( 99|100)\.\d% .* repeated +steady", *"+++++")

    def test_names_stay_text(self):
        names = ["\033[2J\033]0;x\a%s%n", "\udcff\n\u202e", "e\u0301" + "\u6f22" * 60]
        for number, name in enumerate(names):
            self.toucher(f"p{number}", name)
        self.operf("--event=page-faults:1:0:0:1", "sh", "-c", "./p0 3000; ./p1 2000; ./p2 1000")
        self.optop()
        screen = self.see(r"\\x1b\[2J\\x1b\]0;x\\x07%s%n +p0\n.*\\xff\\x0a\S+ +p1\n"
                          ".*e\u0301\u6f22+\u2026 +p2$")
        self.assertNotIn("\u202e", screen)
        self.assertEqual(len({width(line) for line in screen.splitlines()[3:6]}), 1, screen)
        self.tmux("send-keys", "q")
        self.see("^status 0")
        self.tmux("rename-session", "first")
        self.optop(locale="C")
        self.assertTrue(self.see(r"e\\xcc\\x81\\xe6\\xbc\\xa2.*~ +p2$").isascii())
