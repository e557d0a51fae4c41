"""opreport's views of stacks, held against the folded output of the same session."""

import re

from harness import Run, Test, matching


class StackViews(Test):
    def record(self):
        self.operf("--callgraph", self.build("stacks.c", "-g"), 200)
        self.stacks = self.folded()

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
