"""Questions about times: ranges, timelines and comparisons."""

import json
import re
import time
from datetime import datetime

from harness import Test, matching

NAMES = ("first", "second", "third")


def now():
    return datetime.now().astimezone().isoformat()


class History(Test):
    def start_slicing(self):
        self.start("--frequency=2000", "--callgraph=0", "--slice=100ms")

    def window(self, *command):
        """Run something, well apart from the rest, and return the words for its time."""
        since = now()
        self.execute(*command)
        until = now()
        time.sleep(0.25)
        return f"since:{since}", f"until:{until}"


class Ranges(History):
    def test_each_program_is_in_its_own_window_whatever_lies_between(self):
        programs = [self.named(name) for name in NAMES]
        self.start_slicing()
        windows = [self.window(programs[0], 150)]
        self.opcontrol("--save=earlier")
        windows.append(self.window(programs[1], 150))
        self.opcontrol("--shutdown")
        time.sleep(0.3)
        self.start_slicing()
        windows.append(self.window(programs[2], 150))
        self.opcontrol("--dump")

        for name, (since, until) in zip(NAMES, windows):
            stacks = self.folded(since, until)
            self.assertEqual([other for other in NAMES if matching(stacks, f";{other}$")], [name])
            self.assert_rate(matching(stacks, f";{name}$"), 150, 2000)
            self.assertEqual(self.folded("--since=" + since[6:], "--until=" + until[6:]), stacks)
        self.assertEqual(matching(self.folded("since:1h", "session:current"), ";first$"), 0)

        done = self.opreport("--since=1h", "--format=json")
        self.assertRegex(done.err, r"Samples: from .* to .*, in \S+/current, \S+/earlier\n")
        self.assertRegex(done.err, r"nothing was recorded from .* \(59m\d+s\)")
        report = json.loads(done.out)
        gap, = report["gaps"]
        times = [report["since"], windows[0][0][6:], windows[1][1][6:], gap["since"], gap["until"],
                 windows[2][0][6:], report["until"]]
        self.assertEqual(times, sorted(times, key=datetime.fromisoformat))

    def test_programs_in_turn_in_two_cgroups(self):
        top = self.new_cgroup()
        places = dict(zip(NAMES, (top / "web.service", top / "db.service", top / "web.service")))
        programs = {name: self.named(name) for name in NAMES}
        self.start_slicing()
        windows = {}
        for name, place in places.items():
            place.mkdir()
            windows[name] = self.window("sh", "-ec", f"echo $$ >{place}/cgroup.procs; "
                                        f"exec {programs[name]} 150")
            place.rmdir()
        self.opcontrol("--dump")

        for name, place in places.items():
            found = {(row["symbol"], row["cgroup"], row["unit"]): row["samples"] for row in
                     self.report("--by=symbol,cgroup,unit", *windows[name])["rows"]
                     if row["symbol"] in NAMES}
            expected = (name, f"/{top.name}/{place.name}", place.name)
            self.assertEqual(list(found), [expected])
            self.assert_rate(found[expected], 150, 2000)

    def test_range_without_samples_says_where_they_are(self):
        self.operf(self.named("work"), 20)
        self.assert_refused("opreport", "--until=1h", saying="no samples are from that time; those")
        self.assert_refused("opreport", "since:teatime", saying="'teatime' is not a time")

    def test_program_and_thread_name_choose_all_their_samples(self):
        self.build("threads.c")
        self.named("work")
        self.operf("--separate=none", "sh", "-c", "./threads 100 one two; ./work 100")
        for word in ("app:work", "app:w*", "app:./work", f"app:{self.dir}/work", "comm:work"):
            stacks = self.folded(word)
            self.assertEqual(matching(stacks, "^work;"), stacks.total(), word)
            self.assertGreater(stacks["work;work"], 200)
            self.assertEqual(stacks["work;work"], self.folded()["work;work"])
        self.assertEqual({stack.split(";")[0] for stack in self.folded("comm:one,two")},
                         {"one", "two"})


class Timeline(History):
    def test_programs_follow_each_other_and_add_up(self):
        for name in NAMES:
            self.named(name)
        self.operf("--slice=100ms", "sh", "-c", "./first 300; ./second 300; sleep 0.4; ./third 300")
        report = self.report("--timeline")
        steps = {name: [row for row in report["rows"] if row["application"].endswith(name)]
                 for name in NAMES}
        self.assertLessEqual(steps["first"][-1]["since"], steps["second"][0]["since"])
        self.assertLess(steps["second"][-1]["until"], steps["third"][0]["since"])
        self.assertEqual(sum(row["samples"] for row in report["rows"]), self.total())
        for rows in steps.values():
            seconds = sum(row["cores"] for row in rows[1:-1]) * report["step_ns"] / 1e9
            self.assertAlmostEqual(seconds, sum(row["weight"] for row in rows[1:-1]) / 1e9,
                                   delta=0.02)

        bars = dict((name, bar) for bar, name in re.findall(
            r"\|(.*)\| (.*)", self.opreport("--timeline", "--by=symbol", "-t10").out))
        self.assertEqual(len({len(bar) for bar in bars.values()}), 1)
        self.assertRegex(bars["first"], r"\A {,4}[_.:=+*#-][ _.:=+*#-]* {6,}\Z")
        self.assertRegex(bars["third"], r"\A {8,}[_.:=+*#-][ _.:=+*#-]*\Z")
        self.assertRegex(list(bars)[-1], r"\(\d+ more\)")


class Comparisons(History):
    SIDES = ("{", "session:previous", "}", "{", "}")

    def test_functions_are_matched_across_builds(self):
        self.operf(self.build("split.c", name="old/split"), 300)
        self.operf(self.build("split.c", "-O2", "-Done=uno", name="new/split"), 300)
        lines = self.opreport("-l", "-n", "lib-image:*/split", *self.SIDES).out.splitlines()
        rows = {fields[-1]: fields[1:3] for fields in map(str.split, lines)}
        self.assertLess(abs(float(rows["six"][1])), 15)
        self.assertEqual((rows["uno"][1], rows["one"]), ("+++", ["---", "---"]))

    def test_doubled_use_shows_as_doubled(self):
        """Counted in page faults, so that the machine's load does not matter."""
        for name in ("busier", "steady"):
            self.build("faults.c", name=name)
        for count in (4000, 8000):
            self.operf("-e", "page-faults:10:0:0:1", "sh", "-c",
                       f"sleep 0.6 & ./busier {count}; ./steady 4000; wait")
        report = self.report("--by=app", *self.SIDES)
        rows = {row["application"].rsplit("/", 1)[-1]: row for row in report["rows"]}
        stretch = report["events"][0]["duration_ns"] / report["old"]["events"][0]["duration_ns"]
        for name, ratio in (("busier", 2), ("steady", 1)):
            self.assertAlmostEqual((1 + rows[name]["change_percent"] / 100) * stretch, ratio,
                                   delta=0.15)
        self.assertFalse(rows["busier"]["is_noise"])
        same = self.opreport("--by=app", "-n", "{", "}", "{", "}").out
        self.assertRegex(same, r"(?m)^ +([\d.]+) +\1 +\+0\.0 +\+0\.0% ~ busier$")

    def test_what_cannot_be_compared(self):
        self.operf(self.named("work"), 20)
        for words, reason in ((self.SIDES, "needs --symbols or --by"),
                              (("-l", "{", "}"), "is written COMMON"),
                              (("-l", "{", "{", "}", "}"), "is written COMMON"),
                              (("-l", "{}", "{}", "late"), "is written COMMON"),
                              (("-l", *self.SIDES), "the old profile: there is no session")):
            self.assert_refused("opreport", *words, saying=reason)
