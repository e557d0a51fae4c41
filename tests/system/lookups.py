"""What the tests of names share: asking tests/tools/lookup, and reading files with binutils."""

import collections
import re
import shutil
import struct
import subprocess

from harness import PATIENCE, PROGRAMS, Run, Test

# `line` is "FILE:LINE", and `frames` has a function and a line for each call, innermost first.
Answer = collections.namedtuple("Answer", "name start size code line frames")
Symbol = collections.namedtuple("Symbol", "name start size")
Section = collections.namedtuple("Section", "start offset size flags")


def line_of(source, comment):
    lines = (PROGRAMS / source).read_text().splitlines()
    number, = (i for i, line in enumerate(lines, 1) if re.search(rf"/[/*] {comment}\b", line))
    return f"{PROGRAMS / source}:{number}"


def drop_section_headers(path):
    """As sstrip does."""
    content = bytearray(path.read_bytes())
    wide = content[4] == 2
    struct.pack_into("<Q" if wide else "<I", content, 0x28 if wide else 0x20, 0)
    struct.pack_into("<HH", content, 0x3c if wide else 0x30, 0, 0)
    path.write_bytes(content)


class LookupTest(Test):
    def setUp(self):
        self.tool = Run.commands.parent / "tests/tools/lookup"
        if not self.tool.exists():
            self.skipTest("needs tests/tools/lookup, which make check builds")
        super().setUp()
        self.environment.pop("DEBUGINFOD_URLS", None)

    def need(self, *tools):
        for tool in tools:
            if not shutil.which(tool):
                self.skipTest(f"needs {tool}")

    def compile(self, compiler, source, *flags, name="program"):
        self.need(compiler, *(f"ld.{flag[9:]}" for flag in flags if flag.startswith("-fuse-ld=")))
        if "-m32" in flags and self.execute(compiler, "-m32", PROGRAMS / "stubs.c", "-o", name,
                                            status=None).returncode:
            self.skipTest("needs the libraries for -m32")
        self.execute(compiler, "-O2", *flags, PROGRAMS / source, "-o", name)
        return self.dir / name

    def converse(self, argv, questions, statuses=(0,)):
        """The output of a command that reads lines. Its complaints are left in `said`."""
        done = subprocess.run(argv, input="".join(f"{line}\n" for line in questions), cwd=self.dir,
                              env=self.environment, capture_output=True, timeout=PATIENCE,
                              encoding="utf-8", errors="replace")
        self.assertIn(done.returncode, statuses, done.stderr)
        self.said = done.stderr
        return done.stdout

    def ask(self, file, questions, *more):
        """A question is an address, or text for the tool."""
        questions = [f"{each:x}" if isinstance(each, int) else each for each in questions]
        answers = []
        for row in self.converse([self.tool, file, *more], questions).splitlines():
            name, start, size, code, line, *frames = row.split("\t")
            answers.append(Answer(name, int(start or "0", 16), int(size or "0", 16), code, line,
                                  list(zip(frames[::2], frames[1::2]))))
        self.assertEqual(len(answers), len(questions))
        return answers

    def names(self, file, questions, *more):
        return [answer.name for answer in self.ask(file, questions, *more)]

    def symbols(self, file):
        """The symbols that may be code, without their versions."""
        return [Symbol(name, int(start, 16), int(size, 0)) for start, size, name in re.findall(
            r"^ *\d+: (\w+) +(\w+) (?:I?FUNC|NOTYPE|<OS specific>: 10) +\w+ +\w+ +\d+ ([^@\n]+)",
            self.execute("readelf", "-sW", file).out, re.M)]

    def symbol(self, file, name):
        return next(symbol for symbol in self.symbols(file) if symbol.name == name)

    def sections(self, file):
        return {name: Section(int(start, 16), int(offset, 16), int(size, 16), flags)
                for name, start, offset, size, flags in re.findall(
                    r"\] (\S+) +\S+ +(\w{8,}) (\w+) (\w+) \w+ +([A-Z]*)",
                    self.execute("readelf", "-SW", file).out)}

    def build_id(self, file):
        return re.search(r"Build ID: (\w+)", self.execute("readelf", "-n", file).out)[1]
