"""opreport's page and flame graph. What happens in the browser is in tests/browser/page.mjs."""

import collections
import json
import re
import shutil
import subprocess
from xml.etree import ElementTree

import oprofile_files
from harness import PROGRAMS, Run, Test

TESTS = PROGRAMS.parent
STORED = TESTS / "formats/v1"
MARKUP = "</script><img src=x onerror=alert(1)>"
# A quote, a backslash, a control, a byte that is no UTF-8, and what XML cannot hold.
ODD = '<!--"\\\x1b\udcff&é\uffff'
SHOWN_ODD = '<!--"\\\\x1b\\xff&é\uffff'
# 2023-11-14 22:13:20 UTC
START = 1_700_000_000
CONTAINER = "0123456789ab" + "c" * 52
DATABASE = "/bin/db", "/system.slice/db.service"
WEB = "/bin/web", f"/system.slice/docker-{CONTAINER}.scope"
# Samples in each of four slices, of which the third was not recorded.
STACKS = [
    (DATABASE, ("serve", "query", "sort"), (100, 100, 0, 400)),
    (DATABASE, ("serve", "query", "parse", "parse", "allocate"), (200, 50, 0, 0)),
    (WEB, ("listen", "allocate"), (50, 0, 0, 0)),
    (WEB, ("listen", MARKUP), (0, 0, 0, 80)),
    (WEB, ("listen", ODD), (0, 20, 0, 0)),
]
RARE = [(WEB, ("listen", "accept"), (50, 49, 0, 0)), (WEB, ("listen", "operator||"), (1, 0, 0, 0))]
HALVES = "{", f"until:@{START + 20}", "}", "{", f"since:@{START + 30}", "}"
SVG = "{http://www.w3.org/2000/svg}"


class PageTest(Test):
    def setUp(self):
        super().setUp()
        self.environment["TZ"] = "UTC"

    def invent(self, event="cpu-clock", start=START, stacks=None):
        tool = Run.commands.parent / "tests/tools/invent"
        if not tool.exists():
            self.skipTest("needs tests/tools/invent, which make check builds")
        (self.session / "samples/current").mkdir(parents=True, exist_ok=True)
        lines = ["\t".join([str(start + 10 * step), *who, str(counts[step]), *stack]) + "\n"
                 for step in range(4) for who, stack, counts in stacks or STACKS if counts[step]]
        subprocess.run([tool, self.session / "samples/current", event], input="".join(lines),
                       encoding="utf-8", errors="surrogateescape", check=True)

    def write_oprofile_session(self):
        self.session = self.dir / "oprofile"
        program = self.named("work", name="program")
        places = oprofile_files.offsets(program)
        oprofile_files.Session(self.session).add(program, {places["work"]: 30, places["main"]: 10})


class Data(PageTest):
    def data(self, *arguments):
        page = self.opreport("--format=html", *arguments).out
        return json.loads(re.search(r'id="data">([^<]*)</script>\n\Z', page)[1])

    def assert_totals(self, *arguments):
        self.assertEqual(
            [(event["name"], sum(event["rows"]["samples"]),
              sum(event["rows"]["weight"]) * event["scale"])
             for event in self.data(*arguments)["sides"][0]["events"]],
            [(event["name"], event["samples"], event["weight"])
             for event in self.report("-l", *arguments)["events"]])

    def test_totals_are_those_of_the_other_reports(self):
        self.invent()
        for arguments in ((), ("unit:db.service",), (f"--since=@{START + 10}",), ("-e", "sort")):
            self.assert_totals(*arguments)
        for self.session, *arguments in ([STORED / "session"], [STORED / "aged"],
                                         [STORED / "aged", "session:folded"]):
            self.assert_totals(*arguments)
        self.write_oprofile_session()
        self.assert_totals()

    def test_each_event_has_its_own_times(self):
        self.invent()
        self.invent("task-clock", START + 40)
        self.assertEqual([[length / 1e9 for length in event["recorded"]]
                          for event in self.data()["sides"][0]["events"]],
                         [[10, 10, 0, 10, 0, 0, 0, 0], [0, 0, 0, 0, 10, 10, 0, 10]])

    def test_names_are_as_on_a_terminal(self):
        self.invent()
        self.assertLessEqual({MARKUP, SHOWN_ODD}, set(self.data()["functions"]["name"]))

    def test_the_warnings_are_in_the_page(self):
        self.session = STORED / "session"
        warnings = re.findall("warning: (.*)", self.opreport("--format=html").err)
        self.assertGreater(len(warnings), 1)
        self.assertEqual(self.data()["sides"][0]["notes"], warnings)

    def test_what_a_flame_graph_cannot_show_is_refused(self):
        self.invent()
        for *arguments, saying in (["--format=svg", "--by=symbol", "keys that say who ran"],
                                   ["--format=html", "--by=latency", "keys that say who ran"],
                                   ["--format=html", "--by=cpu", "needs a recording with"],
                                   ["--format=html", "--threshold=1", "does not go with"],
                                   ["--format=html", "--timeline", "--timeline goes with"]):
            self.assert_refused("opreport", *arguments, saying=saying)


Box = collections.namedtuple("Box", "about left right top colour")


class Svg(PageTest):
    def boxes(self, *arguments):
        """By name; of several with one name, the outermost."""
        self.opreport("--format=svg", "--output-file=graph.svg", *arguments)
        boxes = {}
        for group in ElementTree.parse(self.dir / "graph.svg").iterfind(f"{SVG}g[{SVG}title]"):
            name, about = group.findtext(f"{SVG}title").removesuffix(")").rsplit(" (", 1)
            rect = group.find(f"{SVG}rect")
            left, width, top = (float(rect.get(key)) for key in ("x", "width", "y"))
            boxes.setdefault(name, Box(about, left, left + width, top, rect.get("fill")))
        return boxes

    def test_boxes_hang_from_their_callers_and_are_as_wide_as_their_share(self):
        self.invent()
        boxes = self.boxes()
        self.assertEqual(boxes["all"].about, f"{self.total()} samples, 100.00%")
        self.assertEqual(boxes["sort"].about, "600 samples, 60.00%")
        whole = boxes["all"].right - boxes["all"].left
        self.assertAlmostEqual((boxes["sort"].right - boxes["sort"].left) / whole, 0.6, places=2)
        self.assertLess(boxes["parse"].right, boxes["sort"].left)
        for caller, callee in (("all", "db"), ("query", "sort"), ("listen", MARKUP)):
            self.assertLess(boxes[caller].top, boxes[callee].top)
            self.assertLessEqual(boxes[caller].left, boxes[callee].left)
            self.assertLessEqual(boxes[callee].right, boxes[caller].right + 0.1)

    def test_a_single_sample(self):
        self.invent(stacks=RARE[1:])
        self.assertEqual(self.boxes()["operator||"].about, "1 sample, 100.00%")

    def test_xmllint_takes_any_name(self):
        self.need_tools("xmllint")
        self.invent()
        self.assertIn(SHOWN_ODD.replace("\uffff", r"\xef\xbf\xbf"), self.boxes())
        self.assertEqual(self.execute("xmllint", "--noout", "--nonet", "graph.svg").err, "")

    def test_keys_and_threshold(self):
        self.invent()
        self.assertEqual(set(self.boxes("--by=unit,app", "--threshold=50")),
                         {"all", "db.service", "db", "serve", "query", "sort"})

    def test_a_comparison_is_red_for_more_and_blue_for_less(self):
        self.invent()
        boxes = self.boxes(*HALVES)
        self.assertEqual(boxes["sort"].about, "400 samples, 83.33%, was 38.46%")
        self.assertRegex(boxes["sort"].colour, r"hsl\(6,")
        self.assertRegex(boxes["query"].colour, r"hsl\(214,")

    def test_flat_samples_hang_from_their_image(self):
        self.write_oprofile_session()
        boxes = self.boxes()
        self.assertEqual(boxes["main"].about, "10 samples, 25.00%")
        # The application is between the root and the image.
        row = boxes["program"].top - boxes["all"].top
        self.assertEqual(boxes["main"].top, boxes["all"].top + 3 * row)

    def test_so_do_their_inlined_calls_beside_samples_with_stacks(self):
        self.named("work", "-g", name="program")
        for options in ((), ("--append", "--callgraph")):
            self.operf(*options, "sh", "-c", "./program 20 </dev/null")
        boxes = self.boxes()
        row = boxes["program"].top - boxes["all"].top
        self.assertEqual([boxes[name].top for name in ("work", "spin")],
                         [boxes["all"].top + depth * row for depth in (3, 4)])


class Browser(PageTest):
    is_slow = True

    def setUp(self):
        super().setUp()
        self.need_tools("chromium", "node")
        if not (TESTS.parent / "build/node/node_modules/playwright-core").exists():
            self.skipTest("needs the packages of package.json in build/node")

    def write_page(self, name, *arguments):
        self.opreport("--format=html", f"--output-file={name}.html", *arguments)

    def browse(self, script, *arguments):
        done = self.execute("node", TESTS / "browser" / script, shutil.which("chromium"),
                            *arguments, status=None)
        self.assertEqual(done.returncode, 0, done.out + done.err)
        return done.out

    def test_a_reader_finds_their_way(self):
        self.invent()
        self.write_page("invented")
        self.write_page("pair", *HALVES)
        self.session = self.dir / "rare"
        self.invent(stacks=RARE)
        self.write_page("rare")
        self.session = STORED / "session"
        self.write_page("stored")
        self.write_oprofile_session()
        self.write_page("oprofile")
        self.browse("page.mjs")

    def test_the_table_of_a_recording_is_that_of_opreport(self):
        self.need_bpf("--off-cpu")
        self.need_tools("objcopy")
        self.execute("objcopy", f"--redefine-sym=work={MARKUP}", self.named("work"))
        self.operf("--callgraph", "--off-cpu", "sh", "-c", "sleep 0.1; ./work 50 </dev/null")
        self.write_page("real", "--no-inline")
        tables = json.loads(self.browse("tables.mjs", "real.html"))
        self.assertIn(MARKUP, tables["cpu-clock"])
        for event in ("cpu-clock", "off-cpu"):
            rows = self.report("--by=symbol", f"event:{event}")["rows"]
            self.assertTrue(rows)
            for row in rows:
                self.assertAlmostEqual(tables[event][row["symbol"]], row["percent"], delta=0.03)
