"""Names once binaries are shed, and frames stand for functions or whole images."""

import re
import shutil

from harness import EVERY_FAULT, PROGRAMS, Run, matching
from test_guards import GROUP
from test_lines import COUNT, HEADER, THRICE, Lines
from test_opannotate import annotated, marked


class Aging(Lines):
    def setUp(self):
        self.tool = Run.commands.parent / "tests/tools/age"
        if not self.tool.exists():
            self.skipTest("needs tests/tools/age, which make check builds")
        super().setUp()
        self.environment.pop("DEBUGINFOD_URLS", None)

    def age(self, *words):
        self.execute(self.tool, self.session, *words)

    def shed(self, *originals):
        self.age("shed")
        self.assertEqual(list(self.session.glob("images/*.file")), [])
        for path in originals:
            path.unlink()

    def symbols(self, *arguments):
        return self.opreport("-l", "-w", "-t0", *arguments).out

    def by_symbol(self, *arguments):
        return [(row["symbol"], row["samples"]) for row in self.report(*arguments)["rows"]]


class Shed(Aging):
    def test_functions_stay_and_the_report_says_what_does_not(self):
        self.record()
        before = self.symbols()
        self.shed()
        self.assertIn(f"lines.c:{THRICE}", self.opreport("--by=line").out)
        self.program.unlink()
        self.assertEqual(self.symbols(), before)
        done = self.opreport("--by=line")
        self.assertRegex(done.out, r"directly \(no lines\)")
        self.assertRegex(done.err, "lines: only its symbols are kept.*need the binary")
        for mode in ("-s", "-a"):
            self.assertIn("need the binary", self.opannotate(mode, self.own, status=1).err)

    def test_stripped_program_keeps_its_extents_and_finds_its_debug_file_later(self):
        self.compile()
        debug = self.dir / "lines.debug"
        self.execute("objcopy", "--only-keep-debug", self.program, debug)
        self.execute("objcopy", "--strip-all", f"--add-gnu-debuglink={debug}", self.program)
        self.operf(*EVERY_FAULT, self.program, COUNT)
        named = self.symbols(self.own)
        hidden = debug.rename(self.dir / "hidden")
        nameless = self.symbols(self.own)
        self.assertNotIn("directly", nameless)
        self.shed(self.program)
        self.assertEqual(self.symbols(self.own), nameless)
        hidden.rename(debug)
        self.assertEqual(self.symbols(self.own), named)
        self.assertIn(f"lines.c:{THRICE}", self.opreport("--by=line").out)
        self.age("widen")
        self.assert_counts(self.by_symbol("-l", self.own), {"directly": 5, "through_header": 1})

    def test_group_reads_only_the_symbols_of_copies_that_it_could_read(self):
        self.need_root()
        self.drop_privileges()
        member, self.user = {**self.user, "extra_groups": [GROUP]}, {}
        programs = [self.named("public"), self.named("secret")]
        programs[1].chmod(0o700)
        self.operf(f"--group={GROUP}", "sh", "-ec", "./public 50; ./secret 50")
        self.shed(*programs)
        self.operf("--append", "true")
        self.operf("--append", f"--group={GROUP}", "true")
        self.assertGreater(matching(self.folded(), ";secret$"), 0)
        self.user = member
        stacks = self.folded()
        self.assertGreater(matching(stacks, ";public$"), 0)
        self.assertEqual(matching(stacks, ";secret$"), 0)
        self.assertIn("its symbols are private", self.opreport("-l").err)

    def test_vdso(self):
        self.operf(self.build("clock.c"), 100)
        before = self.symbols("lib-image:[[]vdso]")
        self.shed()
        self.assertEqual(self.symbols("lib-image:[[]vdso]"), before)

    def test_stripped_go_program(self):
        if not shutil.which("go"):
            self.skipTest("needs go")
        self.environment.update(GOCACHE=str(self.dir / "cache"), GOPATH=str(self.dir / "path"),
                                GOFLAGS="", GOTOOLCHAIN="local")
        self.execute("go", "build", "-ldflags=-s -w", "-o", "hello", PROGRAMS / "hello.go")
        self.operf(*EVERY_FAULT, "./hello")
        before = self.symbols("lib-image:*/hello")
        self.assertIn("runtime.", before)
        self.shed(self.dir / "hello")
        self.assertEqual(self.symbols("lib-image:*/hello"), before)


class Spans(Aging):
    def record_and_coarsen(self):
        """Leaves the line `thrice` as it is, widens `twice`, and folds the header's."""
        self.record(flags=("-pie", "-fPIE"))
        self.whole = self.total()
        rows = [line.split() for line in self.opreport("-d", self.own).out.splitlines()
                if line.startswith("  ")]
        address = {int(row[1]) // COUNT: f"0x{row[0]}" for row in rows}
        self.age("widen", address[2])
        self.age("fold", address[1])

    def test_reports_show_no_more_than_is_known(self):
        self.record_and_coarsen()
        self.assertEqual(self.total(), self.whole)
        for view in ("-l", "--by=symbol"):
            self.assert_counts(self.by_symbol(view, self.own), {"directly": 5, "[folded]": 1})
        self.assertEqual(matching(self.folded(self.own), r";\[folded\]$") // 10 * 10, COUNT)
        self.assertNotIn("have no address", self.opreport("-l").err)
        done = self.opreport("--by=line", self.own)
        for times, text in ((3, f"lines.c:{THRICE}"), (2, "directly (no lines)"),
                            (1, "[folded] (no lines)")):
            self.assertRegex(done.out, rf" {times * COUNT // 10}\d .* {re.escape(text)}\n")
        self.assertNotIn(f"lines.h:{HEADER}", done.out)
        self.assertRegex(done.err, r"are \[folded\].*\n.*have no address, source line")
        self.assertRegex(self.opreport("-d", "-g", self.own).out,
                         rf"directly\n  \w+ {3 * COUNT // 10}\d .*:{THRICE}\n"
                         rf"  \[folded\] {2 * COUNT // 10}\d .*no location")
        self.assertIn("[folded]", self.opreport("-l", self.own, "{", "}", "{", "}").out)

    def test_opannotate_accounts_for_every_sample(self):
        self.record_and_coarsen()
        self.assert_counts(marked(self.opannotate("-s", self.own).out), {"thrice": 3})
        for mode in ("-s", "-a"):
            done = self.opannotate(mode, self.own)
            others = re.findall(r"(\d+) of the samples .* cannot be shown", done.err)
            others += re.findall(r"line zero> +(\d+)", done.out)
            self.assertEqual(sum(samples for samples, _ in annotated(done.out)) +
                             sum(map(int, others)), self.total(self.own))
            self.assertRegex(done.out, rf"directly total: +{3 * COUNT // 10}\d ")
            self.assertRegex(done.err, r"only their function.*\n.*\[folded\]")

    def test_widening_every_frame_changes_no_name(self):
        self.build("jit.c")
        self.operf("-g", "./jit", "anon", "dump", "load:0:first", "run:0:60", "load:0:second",
                   "run:0:60")
        before = self.opreport("-l", "-t0").out
        self.assertRegex(before, "second")
        self.age("widen")
        self.assertEqual(self.opreport("-l", "-t0").out, before)
        self.assertRegex(self.opreport("-d").out, r"second\n  \[folded\] ")
