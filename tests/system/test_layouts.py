"""opreport's options from OProfile, on sessions whose every count is known and on our own."""

import itertools
import re
import xml.etree.ElementTree as ElementTree

from harness import Test, matching
from oprofile_files import Session, addresses, offsets

RULE = "-" * 79
SIDES = ("{", "session:previous", "}", "{", "}")


class Known(Test):
    """`split` has six, three and one on lines in this order. The library's `aaa` comes before
    them all by its name, file and address, and by its directory after them."""

    def setUp(self):
        super().setUp()
        self.program = self.build("split.c", "-g", "-no-pie", name="a/split")
        self.library = self.named("aaa", "-g", "-shared", "-fPIC", name="z/libaaa.so")
        self.at = {**offsets(self.library), **offsets(self.program)}
        self.current = Session(self.session)

    def add(self, counts, session=None, **fields):
        for image, is_library in ((self.program, False), (self.library, True)):
            keys = {self.at[name]: count for name, count in counts.items()
                    if (name == "aaa") == is_library}
            if keys:
                (session or self.current).add(image, keys, self.program, **fields)

    def add_calls(self, counts):
        self.current.add(self.program, {(self.at[caller] + 1, self.at[callee]): count
                                        for (caller, callee), count in counts.items()},
                         callee=self.program)

    def lines(self, *options):
        return [line for line in self.opreport(*options).out.splitlines()
                if not line.startswith(("CPU:", "Counted "))]

    def fields(self, *options):
        return [" ".join(line.split()) for line in self.lines("-n", *options)]

    def names(self, *options):
        return " ".join(line.split()[-1] for line in self.fields(*options))


class Symbols(Known):
    def test_each_key_and_the_order_of_ties(self):
        self.add({"six": 5, "three": 9, "one": 5, "aaa": 5})
        by_address = sorted(("six", "three", "one"), key=self.at.get)
        for options, expected in ((["-s", "sample"], "three aaa one six"),
                                  (["-f"], "three one six aaa"),
                                  (["-s", "image"], "aaa three one six"),
                                  (["-s", "image", "-f"], "three one six aaa"),
                                  (["-s", "symbol"], "aaa one six three"),
                                  (["-s", "vma"], " ".join(["aaa", *by_address])),
                                  (["-s", "debug", "-g"], "aaa six three one"),
                                  (["-s", "debug"], "three aaa one six"),
                                  (["-s", "app-name"], "three aaa one six"),
                                  (["-s", "app-name", "-m", "lib"], "aaa three one six"),
                                  (["-s", "sample,vma"], "three aaa six one"),
                                  (["-s", "image", "-s", "symbol,image"], "aaa one six three")):
            self.assertEqual(self.names("-l", *options), expected, options)
            self.assertEqual(self.names("-l", "-r", *options).split(), expected.split()[::-1])

    def test_running_totals_start_again_in_each_symbol(self):
        self.current.add(self.program,
                         {self.at["six"]: 1, self.at["six"] + 1: 5, self.at["one"]: 2})
        six, one = (addresses(self.program)[name] for name in ("six", "one"))
        self.assertEqual(self.lines("-d", "-a", "-r"), [
            "vma      samples  cum. samples  %        cum. %     symbol name",
            f"{one:08x} 2        2             25.0000  25.0000    one",
            f"  {one:08x} 2        2             100.000  100.000",
            f"{six:08x} 6        8             75.0000  100.000    six",
            f"  {six:08x} 1        1             16.6667  16.6667",
            f"  {six + 1:08x} 5        6             83.3333  100.000"])
        self.assertEqual(self.fields("-d", "-a", "-%")[2], f"{six + 1:08x} 5 6 62.5000 75.0000")

    def test_columns_of_names_and_addresses_fit_the_rows_that_are_shown(self):
        self.add({"six": 98, "aaa": 1})
        self.assertEqual(self.fields("-l", "-t5"), ["98 98.9899 six"])
        self.assertEqual(self.fields("-l", "-t5", "-m", "lib"), ["98 98.9899 split six"])
        self.assertEqual(self.fields("-l", "-i", "six", "-m", "lib"), ["98 100.000 split six"])
        self.assertEqual(self.fields("-l", "-x", "-m", "all"), ["98 100.000 six"])

        (self.dir / "high.s").write_text(".globl _start\n_start: nop\n")
        self.execute("cc", "-nostdlib", "-static", "-Wl,-Ttext=0x500000000", "high.s", "-o", "high")
        self.current.add(self.dir / "high", {offsets(self.dir / "high")["_start"]: 1})
        self.assertEqual({len(line.split()[0]) for line in self.fields("-l", "-w")}, {16})
        self.assertEqual({len(line.split()[0]) for line in self.fields("-l", "-w", "-t5")}, {8})

    def test_shares_at_the_edges(self):
        self.add({"six": 9999998, "three": 1, "one": 1})
        self.assertEqual(self.fields("-l")[:2], ["9999998 100.000 six", "1 1.0e-05 one"])
        self.add({"six": 29, "one": 71})
        self.assertEqual(self.names("-l", "-t29"), "one six")


class Summaries(Known):
    def test_order_and_threshold(self):
        self.add({"six": 1, "aaa": 1})
        for name, count in (("/b/other", 96), ("module", 1), ("/a/other", 1)):
            self.current.add(name, {0: count}, self.program)
        self.current.add("/rare", {0: 1})
        self.assertEqual(self.names("-t5"), "split other split module other libaaa.so")
        self.assertEqual(self.names("-r"), "rare split split module other libaaa.so other")
        done = self.opreport("-s", "image")
        self.assertEqual(done.out, self.opreport().out)
        self.assertIn("--sort is ignored", done.err)

    def test_timer(self):
        self.add({"six": 3}, event="TIMER", count=0)
        self.assertEqual(self.lines()[:2], ["Profiling through timer interrupt",
                                            "          TIMER:0|"])


class Columns(Known):
    def test_processes_go_by_their_threads(self):
        self.add({"six": 3, "one": 1}, tgid=10, tid=10)
        self.add({"one": 2}, tgid=9, tid=9)
        self.assertEqual(self.lines()[:3], ["Processes with a thread ID of 9",
                                            "Processes with a thread ID of 10",
                                            "            tid:9|           tid:10|"])
        self.assertEqual(self.lines("-m", "tid")[1:3], ["Processes with a thread group ID of 10",
                                                        "           tgid:9|          tgid:10|"])
        self.assertEqual(self.fields("-l", "-i", "six"), ["0 0 3 100.000 six"])

    def test_events_go_by_their_masks_unless_those_are_merged(self):
        self.add({"six": 1, "one": 2}, event="A", unit_mask=0x41)
        self.add({"six": 4, "one": 3}, event="B")
        self.assertEqual(self.fields("-l")[0], "4 57.1429 1 33.3333 six")
        self.assertEqual(self.fields("-l", "-m", "unitmask")[0], "2 66.6667 3 42.8571 one")

    def test_applications_are_named_if_a_column_has_several(self):
        self.add({"six": 3}, tgid=9, tid=9)
        self.current.add(self.library, {self.at["aaa"]: 1}, tgid=10, tid=10)
        self.assertEqual(self.fields("-l")[0], "3 100.000 0 0 six")
        for choice in ([], ["-i", "six"]):
            self.assertRegex(self.fields("-l", "-m", "tgid", *choice)[0], r"^3 \S+ split six$")

    def test_anonymous_code_is_merged_like_a_library(self):
        self.add({"six": 3})
        self.current.add("{anon:[vdso]}/7.0x1000.0x1fff", {16: 1}, self.program)
        self.assertEqual(self.fields("-m", "lib"), [
            "3 75.0000 split", "1 25.0000 [vdso] (tgid:7 range:0x1000-0x1fff)"])

    def test_two_axes(self):
        for (event, cpu), count in zip(itertools.product("AB", (0, 1)), (1, 2, 3, 4)):
            self.add({"six": count}, event=event, cpu=cpu)
        self.assertEqual(self.lines("-l")[:4], [f"Samples on CPU {cpu}, event {event}"
                                                for event in "AB" for cpu in (0, 1)])
        self.assertEqual(self.fields("-l")[0].split()[:-1:2], ["1", "2", "3", "4"])


class CallGraphs(Known):
    def setUp(self):
        super().setUp()
        self.add({"six": 70, "three": 20, "one": 10})
        self.add_calls({("main", "six"): 60, ("three", "six"): 10, ("main", "three"): 30,
                        ("main", "one"): 10})

    def test_choice_of_symbols_keeps_their_calls(self):
        self.assertEqual(self.fields("-c", "-i", "three"), [
            RULE, "30 100.000 main", "20 100.000 three", "20 66.6667 three [self]",
            "10 33.3333 six", RULE])
        self.assertEqual(self.fields("-c", "-i", "main"), [
            RULE, "0 0 main", "60 60.0000 six", "30 30.0000 three", "10 10.0000 one",
            "0 0 main [self]", RULE])
        self.assertEqual(self.opreport("-c", "-i", "absent", status=1).out, "")

    def test_each_list_has_its_running_totals(self):
        self.assertEqual(self.fields("-c", "-a", "-t10", "-s", "symbol")[5:11], [
            "10 10 14.2857 14.2857 three", "60 70 85.7143 100.000 main",
            "70 80 70.0000 80.0000 six", "70 70 100.000 100.000 six [self]", RULE,
            "30 30 100.000 100.000 main"])

    def test_threshold_is_of_the_list_even_with_global_shares(self):
        self.assertEqual(self.fields("-c", "-%", "-t15"), [
            RULE, "60 60.0000 main", "70 70.0000 six", "70 70.0000 six [self]", RULE,
            "30 30.0000 main", "20 20.0000 three", "20 20.0000 three [self]", "10 10.0000 six",
            RULE])


class Diffs(Known):
    def setUp(self):
        super().setUp()
        self.previous = Session(self.session, "previous")

    def test_one_column(self):
        self.add({"six": 50, "three": 30, "main": 20}, self.previous)
        self.add({"six": 51, "one": 39, "main": 10})
        self.assertEqual(self.lines("-l", "-a", *SIDES), [
            "samples  cum. samples  %        cum. %     diff %    symbol name",
            "51       51            51.0000  51.0000    +2.0000   six",
            "39       90            39.0000  90.0000    +++       one",
            "30       ---           ---      ---        ---       three",
            "10       100           10.0000  100.000    -50.0000  main"])
        self.assertEqual(self.names("-l", "-t3", *SIDES), "one three main")
        self.assertEqual(self.names("-l", "-t100", *SIDES), "one three")
        self.assertEqual(self.names("-l", "-r", "-s", "symbol", *SIDES), "three six one main")
        self.assertRegex(self.fields("-l", "-g", "-w", *SIDES)[2],
                         rf"^{addresses(self.program)['three']:08x} 30 --- --- split.c:\d+ three$")

    def test_threads_are_paired_in_order_or_else_added_up(self):
        self.add({"six": 1, "one": 1}, self.previous, tgid=1, tid=1)
        self.add({"six": 4}, self.previous, tgid=1, tid=2)
        self.add({"six": 3}, tgid=7, tid=7)
        self.add({"six": 1, "one": 3}, tgid=7, tid=8)
        self.assertEqual(self.fields("-l", *SIDES), ["3 100.000 +100.0000 1 25.0000 -75.0000 six",
                                                     "0 0 -100.0000 3 75.0000 +++ one"])
        self.add({"six": 5}, tgid=7, tid=9)
        self.assertEqual(self.fields("-l", *SIDES), ["9 75.0000 -10.0000 six",
                                                     "3 25.0000 +50.0000 one"])

    def test_events_are_paired_by_name(self):
        for session, events in ((self.previous, "AC"), (self.current, "ABC")):
            for event in events:
                self.add({"six": 1, "one": "ABC".index(event) + len(events)}, session, event=event)
        self.assertEqual(self.fields("-l", *SIDES)[1],
                         "1 25.0000 -25.0000 1 16.6667 -16.6667 six")
        self.assertEqual(re.findall(r"Counted (\w)", self.opreport("-l", *SIDES).out), ["A", "C"])
        self.assertEqual([row["samples"] for row in self.report("-l", *SIDES)["rows"]], [3, 1])


class OurSessions(Test):
    def test_order_totals_and_calls(self):
        self.operf("--callgraph", "--unwind=fp", self.build("split.c", "-g"), 100)
        own = ("-i", "six,three,one")
        for view in ("-l", "--by=symbol"):
            rows = self.report(view, *own, "-s", "symbol", "-r", "-a")["rows"]
            counts = [row["samples"] for row in rows]
            totals = list(itertools.accumulate(counts))
            self.assertEqual([row["symbol"] for row in rows], ["three", "six", "one"])
            self.assertEqual([row["accumulated"]["samples"] for row in rows], totals)
            self.assertEqual(rows[-1]["accumulated"]["percent"], 100)
            lines = self.opreport(view, *own, "-s", "symbol", "-r", "-a", "-n").out.splitlines()
            self.assertEqual([int(line.split()[1 if view == "-l" else 3]) for line in lines],
                             totals)
        rows = self.report("--by=symbol", *own, "-s", "symbol", "{}", "{}")["rows"]
        self.assertEqual([row["symbol"] for row in rows], ["one", "six", "three"])

        self.assertEqual(*([(row["symbol"], row["samples"]) for row in self.report(view)["rows"]
                            if row["samples"]] for view in ("-c", "-l")))
        [main] = self.report("-c", "-i", "main")["rows"]
        self.assertEqual((main["callees"][0]["symbol"], main["callees"][0]["samples"]),
                         ("six", matching(self.folded(), ";main;six(;|$)")))

        done = self.opreport("-X", "-l", "-s", "vma")
        self.assertIn("--sort is ignored", done.err)
        self.assertIn("-X -l -s vma", ElementTree.fromstring(done.out).get("title"))
        self.assertIn('name="six"', self.opreport("--format=xml", "-c").out)

    def test_fields_and_titles_stay_ours(self):
        program = self.build("split.c", "-g")
        self.operf("--separate-thread", "--callgraph", "--unwind=fp", "sh", "-c",
                   f"{program} 50; ls -R /usr/include >/dev/null")
        self.assertRegex(self.opreport().out, r"tgid:\d+\| +tgid:\d+\|")
        self.assertRegex(self.opreport("-l", "-i", "six").out, r"\nsamples +% +symbol name\n")
        self.assertIn("image name", self.opreport("-l", "-m", "tgid", "-t", "100").out)
        self.assertRegex(self.opreport("-c", "-i", "six").out, r"\n(samples +% +){2}")
        self.assertRegex(self.opreport("-l", "-w", "-m", "tgid").out, r"\n[0-9a-f]{8} .* six\n")
        self.assertRegex(self.opreport("-l", "{}", "{}").out, r"\nsamples +% +diff % +image name")

    def test_what_does_not_go_together(self):
        for words, saying in ((["-a"], "needs --symbols"), (["-s", "vma"], "needs --symbols"),
                              (["-l", "-s", "size"], "'size' is none of"),
                              (["--by=pid", "-s", "image"], "--by=image"),
                              (["-l", "-%"], "--global-percent needs"),
                              (["-x", "-m", "lib"], "--merge=lib"),
                              (["-X", "-l", "-a"], "--xml does not"), (["-X", "-%"], "--xml does"),
                              (["-X", "--by=app"], "--xml does"), (["-X", "--tree"], "or json"),
                              (["--tree", "-r"], "do not go with"),
                              (["--format=folded", "-s", "sample"], "do not go with"),
                              (["-X", "-l", *SIDES], "comparison"), (["-d", *SIDES], "--details"),
                              (["-c", *SIDES], "--callgraph"),
                              (["--by=app", "-a", *SIDES], "--accumulated")):
            self.assert_refused("opreport", *words, saying=saying)
