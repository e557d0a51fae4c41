"""opreport's XML."""

import collections
import os
import xml.etree.ElementTree as ElementTree

from harness import Run, Test
from oprofile_files import Session, addresses, offsets


def counts(element):
    """Its own counts: a number, or with classes a dictionary."""
    found = [(count.get("class"), int(count.text)) for count in element.findall("count")]
    return dict(found) if found and found[0][0] else sum(count for _, count in found)


def attributes(root, path):
    return [element.attrib for element in root.findall(path)]


class Xml(Test):
    def xml(self, *arguments):
        root = ElementTree.fromstring(self.opreport("--xml", *arguments).out)
        table = root.findall("symboltable/symboldata")
        self.symbols = {symbol.get("id"): symbol.attrib for symbol in table}
        self.assertEqual(len(self.symbols), len(table))
        self.assertEqual({symbol.get("idref") for symbol in root.iter("symbol")},
                         set(self.symbols))
        self.assertLessEqual({count.get("class") or None for count in root.iter("count")},
                             {kind.get("name") for kind in root.iter("class")} or {None})
        return root

    def name(self, element):
        if element.tag == "symbol":
            return self.symbols[element.get("idref")]["name"]
        return element.get("pid") or element.get("tid") or os.path.basename(element.get("name"))

    def outline(self, parent):
        """(name, counts, what is within...) for each part of the body."""
        return [(self.name(part), counts(part), *self.outline(part)) for part in parent
                if part.tag in ("binary", "process", "thread", "module", "symbol")]


class MadeUp(Xml):
    """Exact counts, in sessions of OProfile."""

    def setUp(self):
        super().setUp()
        self.program = self.build("split.c", "-g", "-O2", "-no-pie")
        self.library = self.named("work", "-shared", "-fPIC", name="libwork.so")
        self.at = {**offsets(self.library), **offsets(self.program)}
        self.files = Session(self.session)

    def add(self, image, samples, application=None, **details):
        self.files.add(image, {self.at[name]: count for name, count in samples.items()},
                       application or self.program, **details)

    def test_binaries_and_modules(self):
        self.add(self.program, {"one": 10, "six": 60, "three": 10})
        self.add(self.library, {"work": 15})
        self.add("/no/such/zlib", {"one": 2, "six": 1})
        self.add(self.library, {"work": 2}, application="/no/such/app")
        root = self.xml()
        self.assertEqual(self.outline(root), [
            ("app", 0, ("libwork.so", 2, ("work", 2))),
            ("split", 80, ("six", 60), ("one", 10), ("three", 10),
             ("libwork.so", 15, ("work", 15)), ("zlib", 3, ("/no/such/zlib", 3)))])
        self.assertEqual([part.tag for part in root],
                         ["options", "setup", "binary", "binary", "symboltable"])
        self.assertEqual([root.get(name) for name in ("schemaversion", "mhz", "separatedcpus")],
                         ["3.1", "2400.5", None])
        self.assertEqual(attributes(root, "setup/*"), [
            {"id": "0", "eventname": "CPU_CLK_UNHALTED", "unitmask": "0", "setupcount": "100000"}])
        starts = {symbol["name"]: symbol.get("startingaddr") for symbol in self.symbols.values()}
        self.assertEqual(len(self.symbols), 5)
        self.assertEqual(starts["six"], f"{addresses(self.program)['six']:08x}")
        self.assertIsNone(starts["/no/such/zlib"])
        self.assertEqual(self.outline(self.xml("-l", "-t", 12)),
                         [("split", 60, ("six", 60), ("libwork.so", 15, ("work", 15)))])
        self.assertEqual(self.outline(self.xml("-l", "-x", "-r")),
                         [("split", 80, ("three", 10), ("one", 10), ("six", 60))])
        self.assertEqual(self.outline(self.xml("-l", "-t", 99)), [])

    def test_options_are_repeated(self):
        self.add(self.program, {"one": 1, "six": 6})
        root = self.xml("-dgx", "-i", "one,six", "-i", "main", "-e", "one", "-m", "cpu,tid",
                        "-p", self.dir, "session:current", self.program)
        self.assertEqual(attributes(root, "options"), [{
            "session": f"session:current,{self.program}", "debuginfo": "true", "details": "true",
            "imagepath": str(self.dir), "merge": "cpu,tid", "excludedependent": "true",
            "excludesymbols": "one", "includesymbols": "one,six,main"}])
        self.assertRegex(root.get("title"), r"\Aopreport --session-dir=\S+ --xml -dgx -i one,six ")

    def test_events_masks_and_cpus_are_classes(self):
        self.add(self.program, {"six": 1}, event="A", cpu=0)
        self.add(self.program, {"six": 2}, event="A", cpu=3)
        self.add(self.program, {"six": 3}, event="B", cpu=3, unit_mask=2, count=500)
        self.add(self.program, {"one": 4}, event="B", cpu=3, unit_mask=16, count=500)
        root = self.xml()
        self.assertEqual(root.get("separatedcpus"), "4")
        self.assertEqual([(event["id"], event["eventname"], event["setupcount"])
                          for event in attributes(root, "setup/*")],
                         [("0", "A", "100000"), ("1", "B", "500")])
        self.assertEqual([list(kind.values()) for kind in attributes(root, "classes/*")],
                         [["c0", "0", "0", "0"], ["c1", "3", "0", "0"], ["c2", "3", "1", "2"],
                          ["c3", "3", "1", "16"]])
        self.assertEqual(self.outline(root), [
            ("split", {"c0": 1, "c1": 2, "c2": 3, "c3": 4},
             ("six", {"c0": 1, "c1": 2, "c2": 3}), ("one", {"c3": 4}))])
        self.assertEqual(attributes(self.xml("-m", "cpu", "unit-mask:16"), "classes/*"),
                         [{"name": "c0", "mask": "16"}])
        self.assertEqual(self.outline(self.xml("-m", "all", "event:B")),
                         [("split", 7, ("one", 4), ("six", 3))])

    def test_timer_mode(self):
        self.add(self.program, {"six": 5}, event="TIMER", count=0)
        root = self.xml()
        self.assertEqual(attributes(root, "setup/timersetup"), [{"rtcinterrupts": "0"}])
        self.assertEqual(self.outline(root), [("split", 5, ("six", 5))])

    def test_processes_and_threads(self):
        self.add(self.program, {"six": 1}, tgid=7, tid=7, cpu=0)
        self.add(self.program, {"six": 20, "one": 3}, tgid=7, tid=10, cpu=1)
        self.add(self.library, {"work": 4}, tgid=7, tid=10, cpu=0)
        self.add(self.library, {"work": 5}, application="/no/such/app", tgid=8, tid=8, cpu=1)
        root = self.xml("-m", "cpu")
        self.assertEqual(self.outline(root), [
            ("7", 28, ("7", 1, ("split", 1, ("six", 1))),
             ("10", 27, ("libwork.so", 4, ("work", 4)), ("split", 23, ("six", 20), ("one", 3)))),
            ("8", 5, ("8", 5, ("libwork.so", 5, ("work", 5))))])
        self.assertEqual([process["name"] for process in attributes(root, "process")],
                         [str(self.program), "/no/such/app"])
        self.assertEqual([counts(thread) for thread in self.xml().iter("thread")],
                         [{"c0": 1}, {"c0": 4, "c1": 23}, {"c1": 5}])
        self.assertEqual([part[:2] for process in self.outline(self.xml("-m", "cpu,tid"))
                          for part in process[2:]], [("7", 28), ("8", 5)])
        self.assertEqual([part[0] for part in self.outline(self.xml("-m", "tgid"))],
                         ["app", "split"])
        self.assertEqual([part[0] for part in self.outline(self.xml("-l", "-i", "one"))], ["7"])

    def test_threads_share_the_details_of_a_symbol(self):
        six, start = self.at["six"], addresses(self.program)["six"]
        self.files.add(self.program, {six + 8: 2, six: 1}, tgid=7, tid=7)
        self.files.add(self.program, {six + 4: 3}, tgid=7, tid=8)
        root = self.xml("-d", "-g")
        self.assertEqual(attributes(root, ".//symbol"),
                         [{"idref": "0", "detaillo": "0", "detailhi": "1"},
                          {"idref": "0", "detaillo": "2", "detailhi": "2"}])
        details = root.findall("detailtable/symboldetails[@id='0']/detaildata")
        self.assertEqual([(detail.get("id"), int(detail.get("vmaoffset"), 16), counts(detail))
                          for detail in details],
                         [("0", start, 1), ("1", start + 8, 2), ("2", start + 4, 3)])
        self.assertRegex(self.symbols["0"]["file"], r"/split\.c$")
        self.assertEqual(self.symbols["0"]["line"], "5")
        end = min(offset for offset in offsets(self.program).values() if offset > six)
        self.assertEqual(bytes.fromhex(root.find("bytestable/bytes[@id='0']").text),
                         self.program.read_bytes()[six:end])

    def test_callers_and_callees(self):
        at = self.at
        self.add(self.program, {"six": 6})
        self.add(self.library, {"work": 9})
        self.files.add(self.program, {(at["main"] + 9, at["six"]): 15}, callee=self.program)
        self.files.add(self.program, {(at["six"] + 9, at["work"]): 9}, callee=self.library)
        root = self.xml("-c")
        self.assertEqual(self.outline(root), [
            ("split", 6, ("six", 6), ("main", 0), ("libwork.so", 9, ("work", 9)))])
        six, work = root.find("binary/symbol"), root.find("binary/module/symbol")
        self.assertEqual(self.outline(six.find("callers")), [("main", 15)])
        self.assertEqual(self.outline(six.find("callees")), [("work", 9), ("six", 6)])
        self.assertEqual([callee.get("self") for callee in six.find("callees")], [None, "true"])
        self.assertEqual(self.outline(work.find("callers")), [("split", 0, ("six", 9))])

    def test_addresses_are_whole_bytes(self):
        self.files.add("{anon:anon}/7.0x123456000.0x123456fff", {0x10: 1}, self.program,
                       anon_start=0x123456000)
        self.assertEqual(self.xml("-d").find(".//detaildata").get("vmaoffset"), "0000000123456010")


class Recorded(Xml):
    def test_it_agrees_with_json(self):
        self.operf("--separate-thread", "--separate-cpu", "--callgraph", "--unwind=fp",
                   "--events=cpu-clock,page-faults:5", self.build("threads.c", "-g"), 30, "a", "b")
        expected = collections.Counter()
        for event in ("cpu-clock", "page-faults"):
            for row in self.report("-l", "-m", "tgid,cpu", f"event:{event}")["rows"]:
                expected[event, row["symbol"]] += row["samples"]
        for view in ("-l", "-c", "-dg"):
            root, found = self.xml(view), collections.Counter()
            events = {event["id"]: event["eventname"] for event in attributes(root, "setup/*")}
            classes = {kind["name"]: events[kind["event"]]
                       for kind in attributes(root, "classes/*")}
            for symbol in root.findall("process/thread/module/symbol"):
                for kind, count in (counts(symbol) or {}).items():
                    found[classes[kind], self.name(symbol)] += count
            self.assertEqual(found, expected)
        self.assertEqual(sum(int(count.text) for count in root.findall(".//detaildata/count")),
                         expected.total())

    def test_names_stay_text(self):
        name = "a<b>&\"c' \t\n\x1b\u00e9\u202e\uffff\udcff]]>"
        shown = "a<b>&\"c' \t\n\\x1b\u00e9\u202e\\xef\\xbf\\xbf\\xff]]>"
        program = self.named("work", name=name)
        self.execute("objcopy", f"--redefine-sym=work={name}", program)
        self.operf(program, 20)
        root = self.xml("-l", "-i", name)
        self.assertEqual([part[0] for part in self.outline(root)], [shown])
        self.assertEqual([symbol["name"] for symbol in self.symbols.values()], [shown])
        self.assertEqual(root.find("options").get("includesymbols"), shown)
        self.assertIn(shown, root.get("title"))

    def test_samples_that_have_lost_their_address_are_no_details(self):
        age = Run.commands.parent / "tests/tools/age"
        self.need_tools(age)
        self.operf(self.named("work"), 20)
        before = self.outline(self.xml("-d", "-i", "work"))
        self.execute(age, self.session, "widen")
        root = self.xml("-d", "-i", "work")
        self.assertEqual(self.outline(root), before)
        self.assertEqual(attributes(root, ".//symbol"), [{"idref": "0"}])
        self.assertEqual(root.findall(".//detaildata"), [])
