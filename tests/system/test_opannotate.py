"""opannotate: the right lines and instructions, and sources that are missing, odd or in the way."""

import contextlib
import os
import platform
import pty
import re
import shutil
import subprocess

from harness import EVERY_FAULT, PATIENCE, PROGRAMS
from oprofile_files import Session, offsets
from test_lines import COUNT, HEADER, THRICE, TWICE, Lines, line_of

RED = "\033[1;31m"
E_MACHINE, EM_VAX = 18, 75


def annotated(text):
    """The samples of the first column and the text, for each line that has a margin."""
    return [(int(samples or 0), line)
            for samples, line in re.findall(r"^ +(\d*)[-.e\d ]* :(.*)$", text, re.M)]


def marked(text):
    """Samples by the comment on their line."""
    return [(re.search(r"/\* (.*?) \*/|$", line)[1], samples) for samples, line in annotated(text)]


def without_data_names(line):
    return re.sub(r"(# [0-9a-f]+) <.*>", r"\1", line).rstrip()


ALL_LINES = {"in the header": 1, "twice": 2, "thrice": 3}


class Source(Lines):
    def test_samples_are_beside_their_lines(self):
        self.record()
        done = self.opannotate("--source", self.own)
        self.assert_counts(marked(done.out), ALL_LINES)
        self.assertEqual(re.findall(r'Total samples for file : "(.*)"', done.out)[:2],
                         [str(self.source), str(self.source.with_suffix(".h"))])
        text = self.source.read_text().splitlines()
        self.assertEqual([re.sub(r" /\* \w+ total: .*", "", line)
                          for _, line in annotated(done.out)][:len(text)], text)
        for samples, percent, name in self.rows("-l", "-t5", self.own):
            self.assertIn(f" /* {name} total: {samples:>6} {percent:>7} */\n", done.out)
        self.assertNotIn("newer", done.err)

    def test_listing_and_warnings_account_for_every_sample(self):
        self.record()
        for mode in ("-s", "-a", "-sa"):
            with self.subTest(mode):
                done = self.opannotate(mode)
                others = re.findall(r"(\d+) of the samples .* cannot be shown", done.err)
                others += re.findall(r"line zero> +(\d+)", done.out)
                self.assertEqual(sum(samples for samples, _ in annotated(done.out)) +
                                 sum(map(int, others)), self.total())

    def test_a_column_for_each_event(self):
        self.compile()
        self.operf("--event=page-faults:1:0:0:1,minor-faults:1:0:0:1", "--ring-size=8M",
                   self.program, COUNT)
        out = self.opannotate("-s", self.own).out
        self.assertRegex(out, r"\n(   60\d [ \d]\d\.\d{4}){2}   :\t\t.* thrice ")
        self.assertIn("\n" + " " * 31 + ':#include "lines.h"\n', out)

    def test_instances_of_a_template_share_its_line(self):
        self.record_templates()
        self.assertRegex(self.opannotate("-s", "-Dnone", "*/templates").out,
                         r"( /\* _ZN4shop8checkout\w+ total:    20\d [ .\d]+ \*/){2}"
                         r" /\* total:    40\d ")

    def test_filters(self):
        self.record()
        for options, expected in (("-t20", ["twice", "thrice"]),
                                  ("--include-file=*.h", ["in the header"]),
                                  ("--include-file=src --exclude-file=*.h", ["twice", "thrice"]),
                                  ("-e directly", ["in the header"])):
            with self.subTest(options):
                self.assert_counts(marked(self.opannotate("-s", *options.split()).out),
                                   {name: ALL_LINES[name] for name in expected})
        self.assertIn("leave no file", self.opannotate("-s", "--include-file=rc", status=1).err)

    def test_moved_tree(self):
        self.record()
        self.source.parent.rename(self.dir / "moved")
        done = self.opannotate("-s", self.own)
        self.assertIn(f"cannot read the source {self.source}: No such file", done.err)
        self.assert_counts(marked(done.out),
                           {f"line {HEADER}": 1, f"line {TWICE}": 2, f"line {THRICE}": 3})
        self.assertIn(f":{self.source}:{THRICE}\n", self.opannotate("-sa", self.own).out)
        done = self.opannotate("-s", "-d/nowhere,moved", f"-b/other,{self.dir}/src/", self.own)
        self.assert_counts(marked(done.out), ALL_LINES)

    def test_search_directory_comes_before_the_recorded_path(self):
        self.record()
        shutil.copytree(self.source.parent, f"{self.dir}/root{self.source.parent}")
        self.source.write_text("/* edited since */\n")
        self.assert_counts(marked(self.opannotate("-s", "-droot", self.own).out), ALL_LINES)

    def test_relative_paths(self):
        self.record(flags=[f"-fdebug-prefix-map={self.dir}=."])
        (self.dir / "tree").mkdir()
        self.source.parent.rename(self.dir / "tree/src")
        self.assert_counts(marked(self.opannotate("-s", "-dtree", self.own).out), ALL_LINES)

    def test_shortened_source(self):
        self.record()
        self.source.write_text("".join(self.source.read_text().splitlines(True)[:TWICE]))
        os.utime(self.source, (0, self.program.stat().st_mtime + 1))
        done = self.opannotate("-s", self.own)
        self.assert_counts(marked(done.out), {"in the header": 1, "twice": 2,
                                              f"line {THRICE}, beyond the end of the file": 3})
        for err in (done.err, self.opannotate("-sa", self.own).err):
            self.assertEqual(re.findall("source (.*) is newer than (.*), so", err),
                             [(str(self.source), str(self.program))])

    def test_source_is_not_newer_than_the_same_binary_built_again(self):
        self.record()
        later = self.program.stat().st_mtime + 10
        os.utime(self.source, (0, later))
        self.assertIn("newer", self.opannotate("-s", self.own).err)
        os.utime(self.program, (0, later + 1))
        self.record()
        self.assertNotIn("newer", self.opannotate("-s", self.own).err)

    def test_warnings_name_the_sources_with_the_most_samples(self):
        (self.dir / "many.c").write_text(
            '#include "lines.h"\nint main(void) {\n'
            "char *p = mmap(0, 1, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);\n"
            + "".join(f'#line 1 "{i}.c"\n' + "*p = 1; madvise(p, 1, MADV_DONTNEED);" * 10 * i + "\n"
                      for i in range(1, 12)) + "}\n")
        self.execute("cc", "-g", "-I", PROGRAMS, "many.c", "-o", "many")
        self.operf(*EVERY_FAULT, "./many")
        for saying in ("cannot be read", "are newer than their binaries"):
            for mode in ("-s", "-sa"):
                err = self.opannotate(mode, "-i", "main").err
                self.assertEqual(re.findall(r"source \S*/(\d+)\.c", err),
                                 [str(i) for i in range(11, 3, -1)])
                self.assertIn(f"further sources that {saying}: 3", err)
            for i in range(1, 12):
                (self.dir / f"{i}.c").write_text("\n")
                os.utime(self.dir / f"{i}.c", (0, (self.dir / "many").stat().st_mtime + 1))

    def test_odd_bytes(self):
        self.record()
        self.source.write_bytes(b"\xef\xbb\xbfa\r\n\tb\xc3\xa9\x1b[2J\0\0\xc2\x9b\xff\r\n\rlast")
        self.assertEqual([line for _, line in annotated(self.opannotate("-s", self.own).out)][:4],
                         ["a", "\tb\xe9" r"\x1b[2J\x00\x00\xc2\x9b\xff", "", "last"])

    def test_only_regular_files_of_a_bounded_size_are_read(self):
        self.record()
        os.truncate(self.source, (64 << 20) + 1)
        self.source.with_suffix(".h").unlink()
        os.mkfifo(self.source.with_suffix(".h"))
        self.assertRegex(self.opannotate("-s", self.own).err,
                         r"lines.c: it is larger than 64 MiB\n.*lines.h: it is not a regular file")

    def test_no_debug_information(self):
        self.record(flags=["-g0"])
        done = self.opannotate("-s", self.own, status=1)
        self.assertEqual(done.out, "")
        self.assertRegex(done.err, r"\(100.0%\), in .*/lines, cannot be shown: .*build with -g")
        self.assertIn("none of this code has source lines", self.opannotate("-sa", self.own).err)

    def test_partial_debug_information(self):
        self.compile()
        self.execute("cc", "-O1", "-g0", "-Dmain=other", "-c", self.source)
        (self.dir / "main.c").write_text(
            "int other(int, char **); char page[1 << 16];\n"
            "int main(int argc, char **argv) { page[1 << 15] = 1; return other(argc, argv); }\n")
        self.execute("cc", "-g", "main.c", "lines.o", "-o", self.program)
        self.operf(*EVERY_FAULT, self.program, COUNT)
        self.assertIn("leaves out some code", self.opannotate("-s", self.own).err)

    def test_code_in_no_file(self):
        self.operf(self.build("anonymous.c"), 100)
        self.assertRegex(self.opannotate("-a", "lib-image:*tgid*", status=1).err,
                         "cannot be shown: its code was made at run time")


class OutputDirectory(Lines):
    def test_lines_keep_their_numbers(self):
        self.record()
        for _ in range(2):
            self.assertEqual(self.opannotate("-s", "-o", "out/new", self.own).out, "")
        text = (self.dir / f"out/new/{self.source}").read_text()
        self.assertRegex(text.splitlines()[THRICE - 1], r"^   60\d .* thrice ")
        self.assertIn("Total samples for file", text)

    def test_no_source_is_overwritten(self):
        self.record()
        copy = self.dir / f"out/{self.source}"
        copy.parent.mkdir(parents=True)
        copy.write_text("precious")
        for directory in ("/", "out"):
            self.assertIn("no listing is in its place",
                          self.opannotate("-s", "-o", directory, self.own, status=1).err)
        self.assertEqual(self.source.read_text(), (PROGRAMS / "lines.c").read_text())
        self.assertEqual(copy.read_text(), "precious")

    def test_nothing_is_written_outside(self):
        self.record(flags=[f"-fdebug-prefix-map={self.dir}=../up/../.."])
        (self.dir / "elsewhere").mkdir()
        self.opannotate("-s", "-o", "a/b/out", self.own)
        self.assertEqual(list(self.dir.glob("a/**/lines.c")), [self.dir / "a/b/out/src/lines.c"])
        for link, target in (("one/src", "elsewhere"), ("two/src/lines.c", "elsewhere/file")):
            (self.dir / link).parent.mkdir(parents=True)
            (self.dir / link).symlink_to(self.dir / target)
            self.opannotate("-s", "-o", link[:3], self.own, status=1)
        self.assertEqual(list((self.dir / "elsewhere").iterdir()), [])


class Assembly(Lines):
    def listing(self, *options):
        lines = annotated(self.opannotate("-a", "-i", "directly", *options).out)
        return [without_data_names(line) for _, line in lines][6:]

    def objdump(self, *options):
        out = self.execute("objdump", "--disassemble=directly", "--no-show-raw-insn", "-w",
                           *options, self.program).out
        body = out.split("<directly>:\n")[1].split("\nDisassembly of section")[0]
        return [without_data_names(line) for line in body.rstrip().splitlines()]

    def test_instructions_are_objdumps(self):
        for flags in (["-no-pie"], []):
            self.record(flags=flags)
            self.assertEqual(self.listing(), self.objdump())
        if platform.machine() == "x86_64":
            for options in (["-M", "intel"], ["--show-raw-insn", "-Mintel,intel-mnemonic"]):
                self.assertEqual(self.listing("--objdump-params=" + " ".join(options)),
                                 self.objdump(*options))

    def test_source_is_mixed_in_as_by_objdump(self):
        self.record(flags=["-O0"])
        self.assertEqual(self.listing("-s"), self.objdump("-S"))

    def test_samples_are_beside_the_stores(self):
        self.record()
        hot = [(samples, line) for samples, line in annotated(self.opannotate("-a", self.own).out)
               if samples >= COUNT]
        self.assertEqual([samples // COUNT for samples, _ in hot], [2, 3, 1])
        for (_, line), value in zip(hot, ("22", "33", "11")):
            self.assertRegex(line, rf":\t(movb +\$0x{value},|strb\t)")

    def test_lines_and_inlined_calls(self):
        self.record()
        out = self.opannotate("-a", "--objdump-params=-l,--inlines", self.own).out
        self.assertRegex(out, rf":{self.source.parent}/lines.h:{HEADER}\n"
                              rf" +:inlined by {self.source}:{line_of('poke(')} \(through_header\)")

    def test_stripped_function_is_whole(self):
        self.compile()
        expected = [line.split("<")[0] for line in self.objdump()]
        self.execute("strip", self.program)
        self.operf(*EVERY_FAULT, self.program, COUNT)
        name = self.report("-l")["rows"][0]["symbol"]
        out = self.opannotate("-a", "-t50").out
        self.assertRegex(out, rf"\n0+{expected[0].split(':')[0].strip()} <{re.escape(name)}>: /\*")
        self.assertRegex(name, r"^lines\+0x")
        self.assertEqual([line.split("<")[0] for _, line in annotated(out)][6:], expected)

    def test_without_extents_only_instructions_with_samples_are_shown(self):
        self.record(flags=["-s", "-fno-asynchronous-unwind-tables", "-fno-unwind-tables"])
        lines = annotated(self.opannotate("-a", "-t10", self.own).out)
        self.assertEqual([samples // COUNT for samples, line in lines if ":\t" in line], [3, 2, 1])

    def test_unknown_architecture(self):
        program = self.build("foreign.c", "-pie", "-fPIE")
        offset = re.search(r"(\w+) T count_down", self.execute("nm", program).out)[1]
        content = bytearray(program.read_bytes())
        content[E_MACHINE] = EM_VAX
        (self.dir / "vax").write_bytes(content)
        self.operf(program, "vax", offset)
        self.assertIn("cannot disassemble its architecture",
                      self.opannotate("-a", "lib-image:vax", status=1).err)


class Versions(Lines):
    def test_each_version_from_one_path_has_its_own_lines_and_instructions(self):
        """The two have the same layout, so either would give plausible answers for the other."""
        self.record()
        changed = self.source.with_name("changed.c")
        changed.write_text(
            "\n" + self.source.read_text().replace("0x33; /* thrice", "0x44; /* new"))
        self.execute("cc", "-O1", "-g", "-fno-omit-frame-pointer", changed, "-o", self.program)
        self.operf(*EVERY_FAULT, "--append", self.program, 3 * COUNT)
        self.program.unlink()
        self.assert_counts((((row.get("file"), row.get("line")), row["samples"])
                            for row in self.report("--by=line", "-i", "directly")["rows"]),
                           {(str(self.source), TWICE): 2, (str(self.source), THRICE): 3,
                            (str(changed), TWICE + 1): 6, (str(changed), THRICE + 1): 9})
        found = marked(self.opannotate("-s", "-i", "directly").out)
        self.assert_counts((each for each in found if each[0] != "twice"), {"thrice": 3, "new": 9})
        listings = self.opannotate("-a", "-i", "directly").out.split("<directly>:")[1:]
        self.assertEqual([(re.findall(r"[$#]0x(33|44)\b", listing),
                           [samples // COUNT for samples, _ in annotated(listing) if samples])
                          for listing in listings], [(["44"], [6, 9]), (["33"], [2, 3])])
        self.assertEqual([row["samples"] // COUNT for row in self.report("-d", "-idirectly")["rows"]
                          if row["samples"] >= COUNT], [6, 9, 2, 3])


class OfOProfile(Lines):
    def test_files_go_by_their_largest_share_and_variables_have_names(self):
        for name, text in (("a.c", "int b(void); int main(void) { return b(); }"),
                           ("b.c", "int table[4]; int b(void) { return table[2]; }")):
            (self.dir / name).write_text(text + "\n")
        program = self.dir / "program"
        self.execute("cc", "-O1", "-g", "-fPIE", "-pie", "a.c", "b.c", "-o", program)
        session, keys = Session(self.session), offsets(program)
        session.add(program, {keys["main"]: 600, keys["b"]: 400}, cpu=0)
        session.add(program, {keys["main"]: 1, keys["b"]: 9}, cpu=1)
        for options, files in (([], ["b.c", "a.c"]), (["-t61"], ["b.c"]),
                               (["-mcpu"], ["a.c", "b.c"])):
            self.assertEqual(re.findall(r'for file : ".*/(.*)"',
                                        self.opannotate("-s", *options).out), files)
        listing = self.opannotate("-a").out
        self.assertEqual(re.findall(r"(?m)^\w+ <(\w+)>:", listing), ["main", "b"])
        if platform.machine() == "x86_64":
            self.assertRegex(listing, r"# [0-9a-f]+ <table\+0x8>\n")


class Colour(Lines):
    def on_terminal(self, *options, **variables):
        ours, theirs = pty.openpty()
        environment = {**self.environment, "TERM": "xterm", "NO_COLOR": "", **variables}
        process = subprocess.Popen(self.command_line("opannotate", self.own, *options),
                                   stdout=theirs, stderr=subprocess.DEVNULL, env=environment)
        os.close(theirs)
        out = b""
        # Reading fails once the other side is closed.
        with open(ours, "rb", 0) as terminal, contextlib.suppress(OSError):
            while data := terminal.read(4096):
                out += data
        self.assertEqual(process.wait(PATIENCE), 0)
        return out.decode()

    def test_hot_lines_are_red_on_a_terminal_only(self):
        self.record()
        red = re.findall(re.escape(RED) + "(.*)\033\\[0m\r\n", self.on_terminal("-s", "-t5"))
        self.assertEqual([name for name, _ in marked("\n".join(red))],
                         ["twice", "thrice", "in the header"])
        self.assertIn(RED, self.on_terminal("-a"))
        self.assertIn(RED, self.opannotate("-s", "--color=always").out)
        for out in (self.opannotate("-s").out, self.on_terminal("-s", NO_COLOR="1"),
                    self.on_terminal("-s", TERM="dumb"), self.on_terminal("-s", "--color=never")):
            self.assertNotIn("\033", out)


class BadOptions(Lines):
    def test_refusals(self):
        for options, saying in (("", "--source, --assembly or both"),
                                ("-a -o out", "does not go with"),
                                ("-a --include-file=x", "do not go with"),
                                ("-s -b /x", "needs --search-dirs"),
                                ("-s --objdump-params=-l", "needs --assembly"),
                                ("-a --objdump-params=--reloc", "'--reloc' is none of"),
                                ("-a --objdump-params=intel", "'intel' is none of"),
                                ("-a --objdump-params=-M", "'-M' is none of"),
                                ("-s --color=red", "'red' is none of"),
                                ("-s", "no samples in")):
            with self.subTest(options):
                self.assert_refused("opannotate", *options.split(), saying=saying)
