"""opreport: its views and specifications, and that it never gives a wrong name."""

import os
import re
import shutil

from harness import Test, matching


class Views(Test):
    def record_split(self, *options):
        self.program = self.build("split.c", "-no-pie")
        self.operf(*options, self.program, 200)

    def table(self, *options):
        """The fields of each row, without the rows nested under it."""
        lines = self.opreport("--no-header", *options).out.splitlines()
        return [line.split() for line in lines if not line.startswith("\t")]

    def test_summary(self):
        self.record_split()
        lines = self.opreport().out.splitlines()
        self.assertRegex(lines[0], "^CPU: ")
        self.assertRegex(lines[1], "^Counted cpu-clock events .* count 250000$")
        self.assertEqual(lines[2:5], [" cpu-clock:250000|", "  samples|      %|", "-" * 18])
        self.assertRegex(lines[5], r"^ +\d+ +(100\.000|99\.\d{4}) split$")
        self.assertEqual(self.table("--long-filenames")[0][-1], str(self.program))

    def test_symbols(self):
        self.record_split()
        self.assertRegex(self.opreport("-l").out, r"\nsamples  %        .*symbol name\n")
        rows, total = self.table("-l"), self.total()
        self.assertEqual([row[-1] for row in rows[:3]], ["six", "three", "one"])
        for row in rows:
            self.assertAlmostEqual(float(row[1]), 100 * int(row[0]) / total, places=3)

    def test_details_lie_within_their_symbol(self):
        self.record_split()
        symbol = re.search(r"^(\w+) (\w+) T six$", self.execute("nm", "-S", self.program).out, re.M)
        start, size = int(symbol[1], 16), int(symbol[2], 16)
        block = re.match(r"(\w+) (\d+) .* six\n((?:  .*\n)+)", self.opreport("-d", "-n").out)
        self.assertEqual(int(block[1], 16), start)
        details = [line.split() for line in block[3].splitlines()]
        self.assertEqual(sum(int(detail[1]) for detail in details), int(block[2]))
        for detail in details:
            self.assertIn(int(detail[0], 16), range(start, start + size))

    def test_threshold(self):
        self.record_split()
        self.assertEqual([(row[0], row[1], row[-1]) for row in self.table("-l", "--threshold=19")],
                         [(row[0], row[1], row[-1]) for row in self.table("-l")[:2]])
        self.assertEqual(sorted(self.folded("--threshold=19")), ["split;six", "split;three"])

    def test_formats_agree(self):
        self.record_split("--callgraph")
        total = self.report()["stored"]
        self.assertEqual(self.total(), total)
        self.assertEqual(self.folded().total(), total)
        for view in ([], ["-l"], ["-d"]):
            self.assertEqual(sum(row["samples"] for row in self.report(*view)["rows"]), total)
        for view in ([], ["--merge=lib"], ["-l"]):
            self.assertEqual(sum(int(row[0]) for row in self.table(*view)), total)

    def test_output_file(self):
        self.record_split()
        self.assertEqual(self.opreport("-l", "--output-file=report").out, "")
        self.assertEqual((self.dir / "report").read_text(), self.opreport("-l").out)
        self.assert_refused("opreport", "--output-file=/dev/full", saying="No space left")

    def test_threads(self):
        self.operf("--separate-thread", self.build("threads.c"), 100, "a", "b")
        rows = {row["symbol"]: row for row in self.report("-l")["rows"]}
        left, right = rows["left"], rows["right"]
        for row in (left, right):
            self.assertIn(f"tid:{row['tid']}|", self.opreport().out)
        self.assert_shares(self.folded(f"tid:{left['tid']}"), {"^a;left$": 100, "right": 0})
        self.assertEqual(self.total(f"tgid:{left['tgid']}"), self.total())
        merged = self.report("--merge=tid")["rows"]
        self.assertEqual({(row["tgid"], row.get("tid")) for row in merged}, {(left["tgid"], None)})
        self.assertNotIn("tid:", self.opreport("--merge=tgid").out)
        self.assertEqual(sum(int(row[0]) for row in self.table("--merge=all")), self.total())

    def test_cpus(self):
        cpus = sorted(os.sched_getaffinity(0))
        if len(cpus) < 2:
            self.skipTest("needs two CPUs")
        self.named("here")
        self.named("there")
        self.operf("--separate-cpu", "--event=cpu-clock:250000:0:0:1", "sh", "-c",
                   f"taskset -c {cpus[0]} ./here 200; taskset -c {cpus[-1]} ./there 200")
        self.assert_shares(self.folded(f"cpu:{cpus[0]}"), {";here$": 100, ";there$": 0})
        self.assert_shares(self.folded(f"cpu:{cpus[-1]}"), {";here$": 0, ";there$": 100})
        self.assertIn(f"cpu:{cpus[-1]}|", self.opreport().out)
        self.assertNotIn("cpu:", self.opreport("--merge=cpu").out)

    def test_images(self):
        for name in ("aaa", "bbb"):
            self.named(name, "-shared", "-fPIC", name=f"lib{name}.so")
        self.operf(self.build("reload.c"), 200)
        for words, expected in ((["image:reload"], "aaa bbb"), (["image:*/libaaa.so"], ""),
                                (["lib-image:*/libaaa.so"], "aaa"), (["libbbb.so"], "bbb"),
                                (["image-exclude:*aaa.so"], "bbb"), (["-x"], "")):
            stacks = self.folded(*words)
            found = [name for name in ("aaa", "bbb") if matching(stacks, f";{name}$")]
            self.assertEqual(found, expected.split(), words)
        for merge, application in (("cpu", "reload"), ("lib", "libaaa.so")):
            row, = self.report(f"--merge={merge}", "libaaa.so")["rows"]
            self.assertEqual(row["application"], str(self.dir / application))

    def test_asking_for_what_was_not_recorded(self):
        self.record_split()
        for word, saying in (("cpu:0", "--separate=cpu"), ("tid:1", "--separate=thread"),
                             ("event:page-faults", "--event was set to cpu-clock"),
                             ("session:other", "no session 'other'"),
                             ("image:other", "no samples match.*whole path")):
            self.assert_refused("opreport", word, saying=saying)


class Choices(Test):
    def test_session_named_twice_counts_once(self):
        self.operf(self.named("work"), 100)
        shutil.copytree(self.session / "samples/current", self.session / "samples/copy")
        self.assertEqual(self.total("session:current,current/,copy"), self.total())

    def test_empty_reports_say_why(self):
        work = self.named("work")
        self.operf("-e", "major-faults:1000000,cpu-clock", work, 100)
        self.assert_refused("opreport", "--format=folded", saying="major-faults.*event:NAME")
        self.assert_refused("opreport", "count:5", saying="cpu-clock:250000")
        self.assert_refused("opreport", "session-exclude:current", saying="leaves no session")
        self.operf("--image=/no/such/file", work, 100)
        self.assert_refused("opreport", saying="--image")


class Names(Test):
    def test_stripped_function_is_not_given_to_its_neighbour(self):
        self.operf(self.build("split.c", "-rdynamic", "-s"), 300)
        self.assert_shares(self.folded(), {";six$": 60, r";split\+0x[0-9a-f]+$": 30, ";one$": 10})
        self.assertRegex(self.opreport("-l").err, "no name in .*/split: .*stripped")

    def test_stripped_function_is_not_given_to_a_stub_without_a_size(self):
        self.execute("strip", "--discard-all", self.build("split.c", "-c", name="split.o"))
        self.execute("cc", "split.o", "-o", "split")
        self.operf("./split", 300)
        self.assert_shares(self.folded(), {";six$": 60, r";split\+0x[0-9a-f]+$": 30})
