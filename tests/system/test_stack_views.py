"""opreport's views of stacks, held against the folded output of the same session."""

import re
import shutil

from harness import Run, Test, matching

WAITER = """#include <unistd.h>
volatile int sink;
__attribute__((noinline)) void naps(void) { for (int i = 0; i < 200; i++) usleep(100); sink++; }
__attribute__((noinline)) void doze(void) { usleep(600000); sink++; }
int main(void) { naps(); doze(); }
"""
OVERLOADS = """volatile long sink;
__attribute__((noinline)) void put(double) { for (int i = 0; i < 100000000; i++) sink = i; }
__attribute__((noinline)) void put(int n) { put(n * 1.5); sink = n; }
int main(int n, char **) { put(n); }
"""


class StackViews(Test):
    def record(self):
        self.operf("--callgraph", "--unwind=fp", self.build("stacks.c", "-g"), 200)
        self.stacks = self.folded()

    def compiled(self, compiler, name, text):
        source = self.session.parent / name
        source.write_text(text)
        self.execute(compiler, "-O1", "-g", source, "-o", source.with_suffix(""))
        return source.with_suffix("")

    def test_waits_count_by_their_length_for_the_function_that_asked(self):
        self.need_root()
        if "by BPF" not in self.opcontrol("--doctor").out:
            self.skipTest("needs BPF")
        self.operf("-g", "--off-cpu", self.compiled("cc", "waiter.c", WAITER))
        waits = self.folded("event:off-cpu")
        dozed = matching(waits, ";doze;")
        self.assertGreaterEqual(dozed, 600000)

        first = self.opreport("-l", "-n", "event:off-cpu").out.split("\n")[0].split()
        self.assertEqual(first[-1], "doze")
        self.assertAlmostEqual(int(first[0]), dozed, delta=10)
        self.assertEqual([row["symbol"] for row in
                          self.report("-l", "-i", "doze", "event:off-cpu")["rows"]], ["doze"])
        self.assertRegex(self.opreport("--by=image,line", "event:off-cpu").out,
                         r"seconds +share +threads .*\n +0\.[6-9]\d\d .* \[blocked\] +waiter.c:4\n")
        self.assertIn("in threads waiting", self.opreport("--timeline", "event:off-cpu").out)
        listing = self.opannotate("-s", "event:off-cpu").out
        self.assertAlmostEqual(int(re.search(r"(\d+) +[\d.]+ +:.* void doze", listing)[1]), dozed,
                               delta=10)

    def test_overloads_are_no_recursion(self):
        if not shutil.which("c++"):
            self.skipTest("needs a C++ compiler")
        self.operf("-g", self.compiled("c++", "overloads.cc", OVERLOADS))
        rows = [row for row in self.report("--tree")["rows"] if row["symbol"] == "put"]
        self.assertEqual({"is_recursive" in row for row in rows}, {False})

    def test_no_inline_leaves_inlined_calls_to_their_function(self):
        self.record()
        self.assertGreater(matching(self.stacks, ";leaf;spin"), 0)
        bare = self.folded("--no-inline")
        self.assertEqual(matching(bare, ";spin(;|$)"), 0)
        self.assertEqual(matching(bare, ";leaf(;|$)"), matching(self.stacks, ";leaf(;|$)"))
        self.assertEqual(self.report("--tree=callers", "--no-inline")["rows"][0]["symbol"], "leaf")

    def test_trees_and_call_graph(self):
        self.record()
        down = self.report("--tree", "-t0")
        self.assertEqual(sum(row["self"]["samples"] for row in down["rows"]), self.stacks.total())
        [recurse] = [row for row in down["rows"] if row["symbol"] == "recurse"]
        self.assertTrue(recurse["is_recursive"])
        self.assertEqual(down["rows"][recurse["parent"]]["symbol"], "main")
        self.assertEqual(recurse["total"]["samples"], matching(self.stacks, ";recurse(;|$)"))
        self.assertEqual(down["events"][0]["stacks"]["whole"]["samples"],
                         self.stacks.total() - matching(self.stacks, r";\[truncated\]"))

        up = self.report("--tree=callers")["rows"]
        self.assertEqual([row["symbol"] for row in up[:4]], ["spin", "leaf", "heavy", "main"])
        self.assertEqual(up[2]["self"]["samples"], matching(self.stacks, ";heavy;leaf;spin$"))

        [leaf] = [row for row in self.report("-c")["rows"] if row["symbol"] == "leaf"]
        callers = {caller["symbol"]: caller["samples"] for caller in leaf["callers"]}
        for name in ("heavy", "light", "recurse"):
            self.assertEqual(callers[name], matching(self.stacks, f";{name};leaf(;|$)"))
        self.assertRegex(self.opreport("-c").out,
                         r"\n  \d+ .* heavy\n\d+ .* leaf\n  .* leaf \[self")

        text = self.opreport("--by=app", "--tree", "app:stacks").out
        self.assertRegex(text, r"\nStacks: [\d.]+% whole.*\n.* cores .*\n.* app: stacks\n")

    def test_through_in_every_view(self):
        self.record()
        heavy, light = (matching(self.stacks, f";{name}(;|$)") for name in ("heavy", "light"))
        for view in ([], ["-l"], ["-d"], ["-c"], ["--tree"], ["--by=app"], ["--timeline"]):
            self.assertEqual(self.total("--through=heavy", *view), heavy)
        self.assertEqual(self.folded("through:heavy,light").total(), heavy + light)
        self.assertEqual(self.total("not-through:heavy"), self.stacks.total() - heavy)
        self.assertEqual(self.total("through:spin"), matching(self.stacks, ";spin(;|$)"))

        diff = self.report("-l", "--through=heavy", "{", "through:light", "}", "{}")
        self.assertEqual([side["events"][0]["samples"] for side in (diff["old"], diff)],
                         [light, heavy])
        listing = self.opannotate("-a", "-i", "leaf", "through:light").out
        self.assertEqual(int(re.search(r"leaf total: +(\d+)", listing)[1]),
                         matching(self.stacks, ";light;leaf(;spin|;thread_microseconds)*$"))
        self.assertIn("no stack goes through", self.opreport("through:heav", status=1).err)

    def test_inlined_call_that_a_roll_up_lost_is_not_ruled_out(self):
        tool = Run.commands.parent / "tests/tools/age"
        if not tool.exists():
            self.skipTest("needs tests/tools/age, which make check builds")
        self.record()
        self.execute(tool, self.session, "widen")
        self.assertIn("unseen", self.opreport("through:spin", status=1).err)
        self.assertEqual(self.total("through:heavy"), matching(self.stacks, ";heavy(;|$)"))

    def test_refusals(self):
        self.operf(self.build("stacks.c", "-g"), 20)
        for asking in ("-c", "--tree", "through:main", "--not-through=main"):
            self.assert_refused("opreport", asking, saying="needs call stacks.*operf --callgraph")
        for words, saying in ((["--tree=up"], "neither"), (["-c", "-d"], "does not go with"),
                              (["--tree", "--by=line"], "who ran"),
                              (["-c", "--format=folded"], "text or json"),
                              (["--tree", "{", "app:a", "}", "{}"], "comparison")):
            self.assert_refused("opreport", *words, saying=saying)
