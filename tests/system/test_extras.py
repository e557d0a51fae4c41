"""--sample and its keys of --by: live, on public recordings from real CPUs, and on made-up ones."""

import collections
import platform
import re
import struct

from harness import EVERY_FAULT, matching
from test_import import PUBLIC, Recordings
from test_traces import KERNEL, build_branches, mapping_of, record

COUNT = 20
VARIABLES = {"initialised": 1, "zeroed": 2, "constant": 3, "in_library": 4, "[heap]": 5,
             "[anon]": 6, "mapped": 7, "[stack]": 8}


class Extras(Recordings):
    def rows(self, keys, *words, figure="samples"):
        """The figure of each row, by its values with the paths cut off."""
        def name(row):
            values = tuple(re.sub("^/.*/", "", row[key]) for key in keys.split(","))
            return values if len(values) > 1 else values[0]

        return {name(row): row.get(figure)
                for row in self.report(f"--by={keys}", *words)["rows"]}


class Live(Extras):
    def places(self, *flags):
        library = self.build("places.c", "-DLIBRARY", "-shared", "-fPIC", name="libplaces.so")
        (self.dir / "mapped").write_text("text")
        return self.build("places.c", "-Wl,--no-as-needed", str(library), *flags)

    def assert_variables(self, *words):
        self.assertEqual(self.rows("variable", "-i", "touch", *words),
                         {name: times * COUNT for name, times in VARIABLES.items()})


class Addresses(Live):
    def test_by_variable_mapping_and_address(self):
        done = self.operf(*EVERY_FAULT, "--sample=addr", self.places(), COUNT)
        self.assert_variables()
        mappings = self.rows("mapping", "-i", "touch")
        self.assertEqual((mappings["places"], mappings["libplaces.so"]), (6 * COUNT, 4 * COUNT))
        self.assertEqual(self.rows("address,symbol")[done.out.split()[-1], "touch"], 6 * COUNT)
        self.assertEqual(sum(self.rows("mapping").values()), self.total())
        self.assertRegex(self.opreport("--by=variable", "-i", "touch").out,
                         rf"\n +{8 * COUNT} +22\.22%  \[stack\]\n")

    def test_however_the_program_was_linked(self):
        for flag in ("-no-pie", "-fuse-ld=lld", "-fuse-ld=mold"):
            with self.subTest(flag):
                self.need_tools("ld.lld", "mold")
                self.operf(*EVERY_FAULT, "--sample=addr", self.places(flag), COUNT)
                self.assert_variables()

    def test_stripped_program_gives_its_name(self):
        self.operf(*EVERY_FAULT, "--sample=addr", self.places("-s"), COUNT)
        variables = self.rows("variable")
        self.assertGreaterEqual(variables["places"], 6 * COUNT)
        self.assertNotIn("zeroed", variables)

    def test_process_that_was_running_before_the_daemon(self):
        process = self.hold(self.places(), COUNT)
        self.start_counting("--sample=addr")
        self.assertEqual(self.status()["settings"]["sample"], "addr")
        self.finish(process)
        self.opcontrol("--dump")
        self.assert_variables("app:places")
        self.opcontrol("--shutdown")
        self.opcontrol("--verify")
        self.assert_variables("app:places")

    def test_with_stacks_and_beside_a_clock(self):
        for method in ("fp", "bpf"):
            with self.subTest(method):
                if method == "bpf":
                    self.need_bpf()
                self.operf(*EVERY_FAULT, "-e", "cpu-clock", "--sample=addr", "-g",
                           f"--unwind={method}", self.places("-O0"), COUNT)
                self.assert_variables()
                self.assertGreaterEqual(matching(self.folded(), ";main;touch$"), 10 * COUNT)
        self.assert_refused("opreport", "--by=variable", "through:main", saying="without callers")

    def test_from_perf(self):
        self.need_to_sample("task")
        self.perf("record", "--no-bpf-event", "-e", "page-faults:u", "-c", "1", "-d", "-m", "8M",
                  "-o", "perf.data", self.places(), COUNT)
        self.opimport()
        self.assert_variables()
        self.opimport("--sample=none")
        self.assert_refused("opreport", "--by=variable", saying="--sample=addr")

    def test_comparison_and_timeline(self):
        program = self.places()
        for count in (COUNT, 2 * COUNT):
            self.operf(*EVERY_FAULT, "--sample=addr", program, count)
        rows = self.report("--by=variable", "-i", "touch", "{", "session:previous", "}", "{}")
        self.assertEqual(
            {row["variable"]: (row["old"]["samples"], row["samples"]) for row in rows["rows"]}
            ["constant"], (3 * COUNT, 6 * COUNT))
        steps = self.report("--timeline", "--by=variable", "-i", "touch")["rows"]
        self.assertEqual(sum(row["samples"] for row in steps if row["variable"] == "constant"),
                         6 * COUNT)


class Fields(Live):
    CALLS = "syscalls:sys_enter_madvise,syscalls:sys_exit_close"

    def need_tracepoints(self):
        if self.execute(self.commands / "ophelp", "-e", self.CALLS, status=None).returncode:
            self.skipTest(f"needs the right to open {self.CALLS}")

    def test_tracepoint(self):
        self.need_tracepoints()
        done = self.operf("-e", self.CALLS, "--sample=raw", self.places(), COUNT)
        self.assertEqual(self.rows("value", "field:start")[done.out.split()[-1]], 6 * COUNT)
        self.assertEqual(self.rows("field,value", "field:len_in,behav*"),
                         {("len_in", "1"): 36 * COUNT, ("behavior", "4"): 36 * COUNT})
        self.assertEqual(self.rows("value", "field:ret")["-9"], 1)
        self.assertEqual(set(self.rows("field", figure="percent").values()), {100})
        self.assert_refused("opreport", "--by=value", "field:fd", saying="only .*behavior")
        self.assert_refused("opreport", "--by=value", "field:*", saying="needs field:NAME")
        steps = self.report("--timeline", "--by=value", "field:ret")["rows"]
        self.assertEqual([row["samples"] for row in steps if row["value"] == "-9"], [1])

    def test_registers(self):
        if platform.machine() not in ("x86_64", "aarch64"):
            self.skipTest("needs x86-64 or arm64")
        done = self.operf(*EVERY_FAULT, "--sample=regs,addr", self.places(), COUNT)
        values = self.rows("field,value", "-i", "touch")
        self.assertIn(6 * COUNT, [samples for (_, value), samples in values.items()
                                  if value == done.out.split()[-1]])
        # One for the calls from main, and one for those from touch_stack.
        self.assertEqual(sorted(self.rows("value", "field:s[p]", "-i", "touch").values()),
                         [8 * COUNT, 28 * COUNT])

    def test_copies_of_stacks_cause_no_further_samples(self):
        self.operf(*EVERY_FAULT, "--sample=regs", "-g", self.build("faults.c"), 1)
        self.assertEqual(self.report()["filtered"], 0)

    def test_what_cannot_be_had_is_named(self):
        done = self.operf(*EVERY_FAULT, "--sample=addr,weight,branches", self.places(), 1)
        self.assertEqual(re.findall(r"--sample=(\S+) has no effect", done.err),
                         ["weight", "branches"])
        for words, saying in (("--by=level", "--sample=data-src"), ("--by=arc", "=branches"),
                              ("--by=mapping,target", "do not go together"),
                              ("field:fd", "goes with"), ("event:IBS_OP_ALL", "--by=derived")):
            self.assert_refused("opreport", words, saying=saying)
        self.assert_refused("operf", "--sample=adr", "true", saying="none of addr")
        self.assert_refused("operf", "--sample=branches,branch-calls", "true", saying="either")


class RealProcessors(Extras):
    def samples(self, name):
        self.recordings()
        self.opimport(PUBLIC / name)
        return [item for item in self.dump(PUBLIC / name) if item["type"] == "sample"]

    def test_load_latency_and_level(self):
        samples = self.samples("perf.data.weight_struct")
        theirs = collections.defaultdict(list)
        for line in self.perf("script", "-f", "-i", PUBLIC / "perf.data.weight_struct", "-F",
                              "data_src,weight").splitlines():
            level = re.search(r"LVL (.*?)\|", line)[1].split()
            theirs[level[0].replace("LFB", "fill buffer").replace("/MAB", "") + " " + level[-1]
                   ].append(int(line.split()[-1]))
        self.assertEqual(self.rows("level"), {name: len(of) for name, of in theirs.items()})
        for name, mean in self.rows("level", figure="mean_latency").items():
            self.assertAlmostEqual(mean, sum(theirs[name]) / len(theirs[name]), 2)
        self.assertEqual(self.rows("address"),
                         collections.Counter(sample["addr"] for sample in samples))
        self.assertEqual(self.rows("access"), {"load": 12, "locked load": 2})

    def test_branches(self):
        for name in ("branch-4.14", "raw_callgraph_branch-3.4", "branch_stack_hw_index"):
            with self.subTest(name):
                taken = [branch for sample in self.samples(f"perf.data.{name}")
                         for branch in sample.get("branches", [])
                         if (branch["from"], branch["to"]) != ("0x0", "0x0")]
                rows = self.report("--by=arc")["rows"]
                self.assertEqual(sum(row["samples"] for row in rows), len(taken))
                self.assertEqual(sum(row.get("mispredicted", 0) for row in rows),
                                 sum(branch["mispredicted"] for branch in taken))
                self.assertAlmostEqual(sum(row["percent"] for row in rows), 100, delta=1)


IP, TID, TIME, CHAIN, RAW, BRANCHES, WEIGHT, SOURCE, TRANSACTION = (
    1, 2, 4, 1 << 5, 1 << 10, 1 << 11, 1 << 14, 1 << 15, 1 << 17)
CALL_STACK, USER_MARK, KERNEL_MARK = 1 << 11, 2**64 - 512, 2**64 - 128


class MadeUp(Extras):
    def setUp(self):
        super().setUp()
        self.program, self.at = build_branches(self)

    def take(self, fields, samples, pmu=0, config=0, branch_type=0, before=b"", is_named=True):
        """Import samples of (where, the bytes of the further fields), as perf writes to a pipe."""
        attr = struct.pack("<IIQQQ40xQ", pmu, 80, config, 100, IP | TID | TIME | fields,
                           branch_type)
        (self.dir / "perf.data").write_bytes(b"".join([
            b"PERFILE2", struct.pack("<Q", 16), record(64, attr + bytes(8)), before,
            record(3, struct.pack("<II", 7, 7) + b"branches\0", 0x2000) * is_named,
            record(10, mapping_of(self.program), 0x4002),
            *(record(9, struct.pack("<QIIQ", self.at.get(where, KERNEL), 7, 7, time) + rest,
                     2 if where in self.at else 1)
              for time, (where, rest) in enumerate(samples, 1))]))
        self.opimport()

    def stack(self, *branches):
        return struct.pack("<Q", len(branches)) + b"".join(
            struct.pack("<3Q", self.at[source], self.at[target], flags)
            for source, target, flags in branches)

    def test_taken_and_mispredicted_arcs(self):
        self.take(BRANCHES, [("work", self.stack(("again", "leaf", 2), ("again", "leaf", flags),
                                                 ("leaf", "call_pointer", 0)))
                             for flags in (1, 2)], branch_type=8)
        call = f"work+{self.at['again'] - self.at['work']:#x} -> leaf"
        self.assertEqual(self.rows("symbol,target"), {("work", "leaf"): 4, ("leaf", "work"): 2})
        self.assertEqual(self.rows("arc", "-i", "work", figure="mispredicted"), {call: 1})
        self.assertEqual(list(self.rows("target", "-i", "leaf", figure="percent").values()), [100])
        self.assertRegex(self.opreport("--by=arc").out,
                         rf"branches +share +mispredicted +arc\n +4 +66.67% +25.00%  "
                         rf"{re.escape(call)}\n +2 +33.33% +-  leaf -> ")
        self.assertEqual(self.total(), 2)

    def test_branch_stacks_as_call_stacks(self):
        def chain(*words):
            return struct.pack(f"<{len(words) + 1}Q", len(words), *words)

        calls = [("again", "leaf", 0), ("call_work", "work", 0)]
        # What follows the first user frame in a chain comes from frame pointers.
        user = USER_MARK, self.at["leaf"], self.at["other"] + 1
        self.take(CHAIN | BRANCHES, [
            ("leaf", chain(*user) + self.stack(*calls)),
            ("leaf", chain() + self.stack(*calls)),
            ("kernel", chain(KERNEL_MARK, KERNEL, *user) + self.stack(*calls)),
            ("leaf", chain(*user) + self.stack(*calls[:1] * 32)),
        ], branch_type=CALL_STACK)
        stacks = self.folded()
        self.assertEqual(matching(stacks, "^branches;_start;work;leaf$"), 2)
        self.assertEqual(matching(stacks, r"^branches;_start;work;leaf;[^;]+_\[k\]$"), 1)
        self.assertEqual(matching(stacks, r"^branches;\[truncated\](;work){32};leaf$"), 1)
        self.assert_refused("opreport", "--by=arc", saying="--sample=branches")

    def test_process_that_is_mapped_but_never_named(self):
        self.take(0, [("work", b"")], is_named=False)
        self.assertEqual(self.folded(), {"[unknown];work": 1})

    def test_abort_causes(self):
        self.take(WEIGHT | TRANSACTION, [
            ("work", struct.pack("<QQ", cycles, cause))
            for cycles, cause in ((100, 0x3a), (300, 0x3a), (70, 0x42), (5, 0xff << 32 | 5))])
        self.assertEqual(self.rows("abort", figure="mean_latency"), {
            "outside event, may retry, conflict": 200, "write capacity": 70,
            "elided lock, own instruction, code 0xff": 5})
        self.assertEqual(self.rows("latency"), {"64-127": 2, "256-511": 1, "4-7": 1})

    def test_data_sources_old_and_new(self):
        def source(op=1, level=1, snoop=1, lock=1, tlb=1, number=0, remote=0):
            return "work", struct.pack("<Q", op | level << 5 | snoop << 19 | lock << 24 | tlb << 26
                                       | number << 33 | remote << 37)

        self.take(SOURCE, [source(2, 0x42, 0x10, 2, 0x1a), source(4, 0xc, tlb=0x14),
                           source(2, 2, 2, number=0xd, remote=1), source()])
        self.assertEqual(self.rows("access,level,snoop,tlb"), {
            ("locked load", "L3 hit", "hit modified", "L1 or L2 hit"): 1,
            ("store", "L1 miss", "[none]", "L2 miss"): 1,
            ("load", "remote RAM hit", "no snoop", "[none]"): 1})
        self.assertIn("25.0% of the samples are in no row", self.opreport("--by=level").err)

    def take_ibs(self, name, samples):
        pmus = struct.pack("<QIII16s", 16, 1, 11, 16, name)
        self.take(RAW, [(where, struct.pack(f"<II{len(words)}Q", 4 + 8 * len(words), 0, *words))
                        for where, words in samples], pmu=11, before=record(80, pmus))

    def test_ibs_operations(self):
        def op(data=0, fabric=0, cache=0):
            return 0, 0, data | 9 << 16 | 2, fabric, cache, 0, 0

        self.take_ibs(b"ibs_op", [
            ("work", op(0b1110 << 34)), ("leaf", op(0b1011 << 34)),
            ("other", op(fabric=0x13, cache=1 | 1 << 7 | 1 << 17 | 300 << 32)),
            ("other", op(fabric=3, cache=1 | 1 << 7 | 3 << 2 | 100 << 32)),
            ("work", op(fabric=3, cache=2 | 1 << 15)), ("work", (0, 0))])
        self.assertEqual({name[7:]: count for name, count in self.rows("derived").items()}, {
            "ALL": 5, "TAG_TO_RETIRE": 5, "COMP_TO_RET": 5, "BRANCH_RETIRED": 2, "TAKEN_BRANCH": 2,
            "MISPREDICTED_BRANCH": 1, "MISPREDICTED_BRANCH_TAKEN": 1, "RETURNS": 1,
            "ALL_LOAD_STORE": 3, "LOAD": 2, "STORE": 1, "LOCKED": 1, "DATA_HITS": 1,
            "DATA_CACHE_MISS": 2, "DC_LOAD_LAT": 2, "L1_DTLB_HITS": 1, "L1_L2_DTLB_MISS": 1,
            "NB_LOCAL_ONLY": 1, "NB_LOCAL_DRAM": 1, "NB_REMOTE_ONLY": 1, "NB_REMOTE_DRAM": 1})
        self.assertEqual({name[7:]: mean for name, mean
                          in self.rows("derived", figure="mean_latency").items() if mean},
                         {"TAG_TO_RETIRE": 9, "COMP_TO_RET": 2, "DC_LOAD_LAT": 200})
        rows = self.report("-l", "event:IBS_OP_LOAD,ibs_op_returns")["rows"]
        self.assertCountEqual([(row["event"], row["symbol"], row["weight"]) for row in rows],
                              [("IBS_OP_LOAD", "other", 200), ("IBS_OP_RETURNS", "leaf", 100)])
        self.assertEqual(self.folded("event:IBS_OP_STORE"), {"branches;work": 1})

    def test_ibs_fetches(self):
        self.take_ibs(b"ibs_fetch", [("work", (control, 0, 0)) for control in (
            0, 0b101 << 50 | 10 << 32, 0b101111 << 50 | 90 << 32, 3 << 55)])
        self.assertEqual({name[10:]: count for name, count in self.rows("derived").items()}, {
            "ALL": 4, "KILLED": 1, "ATTEMPTED": 3, "LATENCY": 3, "COMPLETED": 2, "ABORTED": 1,
            "ITLB_HITS": 1, "L1_ITLB_MISSES_L2_ITLB_HITS": 1, "L1_ITLB_MISSES_L2_ITLB_MISSES": 1,
            "ICACHE_HITS": 1, "ICACHE_MISSES": 1, "4K_PAGE": 1, "2M_PAGE": 1})

    def test_tracepoint_with_its_format_and_without(self):
        text = (b"\0name: e\nID: 5\nformat:\n"
                b"\tfield:unsigned short common_type;\toffset:0;\tsize:2;\tsigned:0;\n\n"
                b"\tfield:short level;\toffset:2;\tsize:2;\tsigned:1;\n"
                b"\tfield:char comm[8];\toffset:4;\tsize:8;\tsigned:0;\n"
                b"\tfield:const void * where;\toffset:12;\tsize:8;\tsigned:0;\n"
                b"\tfield:int beyond;\toffset:60000;\tsize:4;\tsigned:0;\n\n"
                b"print fmt: \"\"\n\tfield:int other;\toffset:0;\tsize:4;\tsigned:0;\n")
        text += bytes(-len(text) % 8)
        samples = [("work", struct.pack("<IHh8sQ", 20, 5, -2, b"", 0x80000000ffffffff))]
        self.take(RAW, samples, 2, 5, before=record(66, struct.pack("<I", len(text))) + text)
        self.assertEqual(self.rows("field,value"),
                         {("level", "-2"): 1, ("where", "0x80000000ffffffff"): 1})
        self.take(RAW, samples, 2, 5)
        self.assertEqual(self.rows("field,value"),
                         {("word0", "0xfffe0005"): 1, ("word1", "0xffffffff00000000"): 1})
