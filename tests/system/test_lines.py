"""Source lines, inlined calls, symbol filters and --by in opreport.

A page fault is sampled at the very instruction that took it, so each line's count is known.
"""

import re
import shutil

from harness import EVERY_FAULT, PROGRAMS, Test, matching

COUNT = 200


def line_of(text, source="lines.c"):
    lines = (PROGRAMS / source).read_text().splitlines()
    return next(number for number, line in enumerate(lines, 1) if text in line)


HEADER, TWICE, THRICE = line_of("0x11", "lines.h"), line_of("0x22"), line_of("0x33")


class Lines(Test):
    """Builds from a copy of the sources, which a test may then change."""

    def compile(self, *flags):
        self.source = self.dir / "src/lines.c"
        self.program = self.dir / "lines"
        self.source.parent.mkdir(exist_ok=True)
        for name in ("lines.c", "lines.h", "work.h"):
            shutil.copy(PROGRAMS / name, self.source.parent)
        self.execute("cc", "-O1", "-g", "-fno-omit-frame-pointer", *flags, self.source,
                     "-o", self.program)
        self.own = f"lib-image:{self.program}"

    def record(self, *options, flags=()):
        self.compile(*flags)
        self.operf(*EVERY_FAULT, *options, self.program, COUNT)

    def record_templates(self, *options):
        self.operf(*EVERY_FAULT, *options, self.build("templates.cc", "-g"), COUNT)

    def assert_counts(self, found, expected):
        """`expected` is in units of COUNT. Starting a program takes a few faults elsewhere."""
        self.assertEqual({key: samples // 10 * 10 for key, samples in found if samples >= COUNT},
                         {key: times * COUNT for key, times in expected.items()})

    def rows(self, *arguments):
        return [line.split() for line in self.opreport("-n", *arguments).out.splitlines()]


class DebugInfo(Lines):
    def test_symbols_have_the_line_where_they_start(self):
        self.record()
        lines = self.opreport("-l", "-g", "-t5", self.own).out.splitlines()
        self.assertEqual(lines[2], "samples  %        linenr info                 symbol name")
        for line, name in zip(lines[3:], ("directly", "through_header"), strict=True):
            start = line_of(f"void {name}")
            self.assertIn(line[18:], [f"{f'lines.c:{start + n}':28}{name}" for n in (1, 2)])

    def test_addresses_have_their_own_lines(self):
        self.record()
        self.assert_counts(((row[3], int(row[1])) for row in self.rows("-d", "-g", self.own)
                            if len(row) == 4),
                           {f"lines.h:{HEADER}": 1, f"lines.c:{TWICE}": 2, f"lines.c:{THRICE}": 3})
        row = max(self.report("-d", "-g")["rows"], key=lambda row: row["samples"])
        self.assertEqual((row["file"], row["line"]), (str(self.source), THRICE))

    def test_code_without_lines_says_so(self):
        self.record(flags=["-g0"])
        self.assertRegex(self.opreport("-l", "-g", self.own).out,
                         r"  \(no location information\)   directly\n")

    def test_inlined_calls_are_frames_only_with_stacks(self):
        self.record_templates("--callgraph")
        stacks = self.folded()
        for kind in ("long", "int"):
            self.assertGreaterEqual(
                matching(stacks, rf";main;void shop::checkout<{kind}>\([^;]*\);"
                                 rf"(shop::Till<{kind}>::)?ring[^;]*;poke[^;]*$"), COUNT, stacks)
        self.record_templates()
        self.assertGreaterEqual(matching(self.folded(), r"^templates;void shop::[^;]*$"), 2 * COUNT)


class Names(Lines):
    def test_styles(self):
        self.record_templates()
        for options, name in (
                (["-l"], r"void shop::checkout<int>\(std::__cxx11::basic_string<char, .*\)"),
                (["-l", "-Dsmart"], r"void shop::checkout<int>\((std::)?string const ?&, .*\)"),
                (["-l", "-Dnone"], "_ZN4shop8checkoutIiE.*"),
                (["--by=symbol"], "shop::checkout<int>"),
                (["--by=symbol", "-Dnormal"], r"void shop::checkout<int>\(.*\)")):
            with self.subTest(options):
                self.assertRegex(self.opreport(*options).out, f" {name}\n")

    def test_merged_functions_are_pointed_out(self):
        if not shutil.which("ld.gold"):
            self.skipTest("needs ld.gold")
        self.operf(*EVERY_FAULT, self.build("twins.cc", "-g", "-ffunction-sections",
                                            "-fuse-ld=gold", "-Wl,--icf=all"), COUNT)
        for done in (self.opreport("-l"), self.opreport("--by=line"), self.opannotate("-s")):
            self.assertEqual(re.findall(r"shown as (\w+).*, but is also (\w+)", done.err),
                             [("idle", "working")])
        self.assertNotIn("merged", self.opreport("-l", "-e", "idle").err)

    def test_filters_take_any_spelling(self):
        self.record_templates()
        for options in (["-l"], ["-l", "-Dnone"], ["-l", "-Dsmart"], ["--by=symbol"]):
            name = next(row["symbol"] for row in self.report(*options)["rows"]
                        if re.search("checkout(<int>|Ii)", row["symbol"]))
            for view in ("-l", "--by=symbol"):
                [row] = self.report(view, "-i", name.replace(",", r"\,"))["rows"]
                self.assertRegex(row["symbol"], "checkout<int>")

    def test_shares_cover_what_the_filters_leave(self):
        self.record()
        for options in (["-i", "directly"], ["-i", "directly,through_header", "-ethrough_header"]):
            self.assertEqual([row[1:] for row in self.rows("-l", *options)],
                             [["100.000", "directly"]])
        self.assertEqual(self.total("-l", "-e", "directly") + self.total("-l", "-i", "directly"),
                         self.total())
        self.assertEqual(list(self.folded("-i", "directly")), ["lines;directly"])
        self.assert_refused("opreport", "-l", "-i", "direct", saying="no samples are in the chosen")


class Groups(Lines):
    def test_lines_and_files(self):
        self.record()
        self.assert_counts(((row[2], int(row[0])) for row in self.rows("--by=line")),
                           {f"lines.h:{HEADER}": 1, f"lines.c:{TWICE}": 2, f"lines.c:{THRICE}": 3})
        self.assert_counts((((row["symbol"], row.get("file")), row["samples"])
                            for row in self.report("--by=symbol,file")["rows"]),
                           {("directly", str(self.source)): 5,
                            ("through_header", str(self.source.with_suffix(".h"))): 1})

    def test_code_without_lines_goes_by_function_or_image(self):
        self.record(flags=["-g0"])
        self.assertEqual(self.rows("--by=line")[0][2:], ["directly", "(no", "lines)"])
        self.assertEqual(self.rows("--by=file")[0][2:], ["lines", "(no", "lines)"])
        self.assertEqual(self.rows("--by=symbol,line")[0][2:], ["directly", "(no", "lines)"])
        row = self.report("--by=line")["rows"][0]
        self.assertEqual((row["without_lines"], row.get("line")), ("directly", None))

    def test_every_key_adds_up(self):
        self.record("--separate-thread", "--separate-cpu")
        total = self.total()
        for keys in "app comm pid tid cpu image symbol file line app,tid,cpu,symbol,line".split():
            with self.subTest(keys):
                self.assertEqual(sum(int(row[0]) for row in self.rows(f"--by={keys}")), total)
        row = self.report("--by=app,comm,pid,tid")["rows"][0]
        self.assertEqual((row["application"], row["comm"], row["tid"]),
                         (str(self.program), "lines", row["tgid"]))

    def test_threshold_changes_no_row(self):
        self.record()
        rows = self.rows("--by=symbol,line")
        self.assertEqual(self.rows("--by=symbol,line", "-t20"), rows[:2])

    def test_bad_requests(self):
        self.record()
        for options, saying in (("--by=tid", "--separate=thread"), ("--by=cpu", "--separate=cpu"),
                                ("--by=hour", "'hour' is none of app, comm"),
                                ("--by=", "'' is none of"), ("--by=pid,pid", "twice"),
                                ("--by=pid -l", "does not go with"),
                                ("--by=pid --format=folded", "does not go with"),
                                ("-g", "needs --symbols"), ("-i main", "need --symbols"),
                                ("-Dclever", "'clever' is none"), ("-Vloud", "'loud' is none")):
            with self.subTest(options):
                self.assert_refused("opreport", *options.split(), saying=saying)
