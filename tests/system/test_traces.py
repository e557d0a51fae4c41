"""opimport --calls, on made-up traces of branches.s: Intel PT from libipt's encoder, and BTS."""
import os
import platform
import struct
import subprocess

from harness import compiled
from test_calls import Traced

PMU, TSC_BIT, NO_CPU = 8, 0x400, 0xffffffff
PT, BTS = 1, 2
KERNEL = 0xffffffff81000000
BASE = 0x400000
START = "psb=0 tsc={} mode=0 psbend=0 "
# Two rounds of the loop, with an interrupt in the second; returns are compressed or not.
FIRST_HALF = "on=_start tnt=1 tip=other tnt=1 tnt=1 tip=call_pointer tip=other fup=other_end off=0 "
SECOND_HALF = "on=other_end tip=loop_end tnt=0 off=0 on=tail_jump tip=after_work off=0 "


def record(kind, body, misc=0):
    body += bytes(-len(body) % 8)
    return struct.pack("<IHH", kind, misc, 8 + len(body)) + body


def task_record(kind, body, tid, time, cpu=0, misc=0):
    body += bytes(-len(body) % 8)
    return record(kind, body + struct.pack("<IIQQ", 7, tid, time, cpu), misc)


def auxtrace(payload, cpu=NO_CPU, offset=0):
    payload += bytes(-len(payload) % 8)
    return record(71, struct.pack("<QQQIII", len(payload), offset, 0, cpu, 7, cpu)) + payload


def arrival(tid, time, cpu):
    return task_record(14, b"", tid, time, cpu)


def build_branches(test):
    """The program, and the addresses of its labels."""
    if platform.machine() != "x86_64":
        test.skipTest("needs x86-64")
    program = test.build("branches.s", "-static", "-nostdlib", "-Wl,--build-id=0x" + "ab" * 20)
    return program, {line.split()[2]: int(line.split()[0], 16)
                     for line in test.execute("nm", program).out.splitlines()}


def mapping_of(program):
    """The body of its MMAP2 record, in process 7."""
    return (struct.pack("<IIQQQB3x20sII", 7, 7, BASE, 0x2000, 0, 20, b"\xab" * 20, 5, 2)
            + bytes(program) + b"\0")


class Traces(Traced):
    def setUp(self):
        super().setUp()
        self.program, self.labels = build_branches(self)

    def encode(self, packets):
        if not os.path.exists("/usr/include/intel-pt.h"):
            self.skipTest("needs libipt")
        words = [f"{name}={self.labels.get(value, value)}"
                 for name, value in (word.split("=") for word in packets.split())]
        encoder = compiled("pt_encoder.c", "-Wl,--no-as-needed", "-lipt")
        return subprocess.run([encoder, *words], check=True, capture_output=True).stdout

    def take(self, kind, *records, is_timed=False, status=0, option="--calls"):
        """Import what perf would write to a pipe for process 7, with the threads 7 and 8."""
        attr = struct.pack("<IIQQQQQ", PMU, 64, TSC_BIT * is_timed, 1, 0x86, 0, 1 << 18)
        (self.dir / "perf.data").write_bytes(b"".join([
            b"PERFILE2", struct.pack("<Q", 16), record(64, attr.ljust(64, b"\0") + bytes(8)),
            record(70, struct.pack("<7Q", kind, PMU, 1, 4, 100, 1, TSC_BIT * (kind == PT))),
            task_record(3, struct.pack("<II", 7, 7) + b"branches\0", 7, 1, misc=0x2000),
            task_record(10, mapping_of(self.program), 7, 2, misc=0x4002),
            task_record(7, struct.pack("<IIIIQ", 7, 7, 8, 7, 3), 7, 3),
            *records]))
        done = self.command("opimport", option, status=None)
        if "a build with libipt" in done.err:
            self.skipTest("needs a build with libipt")
        self.assertEqual(done.returncode, status, done.err)
        return done

    def costs(self):
        return {path: (row["calls"], row["total"], row["self"], row["branches"])
                for path, row in self.paths().items()}

    def test_a_threads_pt_in_two_parts(self):
        trace = self.encode(START.format(1) + FIRST_HALF + SECOND_HALF)
        done = self.take(PT, auxtrace(trace[:35]), auxtrace(trace[35:], offset=35))
        self.assertNotIn("gaps", done.err)
        self.assertEqual(self.costs(), {"work": (1, 16, 9, 11), "work;leaf": (3, 3, 3, 3),
                                        "work;other": (2, 4, 4, 2)})
        self.assertEqual(self.report("--calls")["unit"], "instructions")

    def test_stacks_are_sampled_as_call_chains(self):
        trace = auxtrace(self.encode(START.format(1) + FIRST_HALF + SECOND_HALF))
        self.take(PT, trace, option="--sample-every=1")
        rows = self.report("-l", "event:instructions")["rows"]
        self.assertEqual({row["symbol"]: row["weight"] for row in rows},
                         {"_start": 2, "work": 9, "leaf": 3, "other": 4})
        # The last leaf was jumped to, so it returns to the caller of work.
        self.assertEqual(
            {stack.removeprefix("branches;_start") for stack in self.folded("event:instructions")},
            {"", ";work", ";work;leaf", ";work;other", ";leaf"})
        self.take(PT, trace, option="--sample-every=5")
        self.assertEqual(self.total("event:instructions"), 3)
        self.assertEqual(self.costs()["work"], (1, 16, 9, 11))

    def test_threads_that_change_places_between_two_cpus(self):
        """The records' time is 100 and twice the trace's."""
        def cpu(number):
            return auxtrace(self.encode(f"{START.format(20)} tsc={30 + number} {FIRST_HALF} "
                                        f"tsc={60 - number} {SECOND_HALF}"), number)

        self.take(PT, arrival(7, 150, 0), arrival(8, 150, 1), arrival(8, 200, 0),
                  arrival(7, 200, 1), cpu(0), cpu(1), is_timed=True)
        self.assertEqual(self.costs(), {"work": (2, 32, 18, 22), "work;leaf": (6, 6, 6, 6),
                                        "work;other": (4, 8, 8, 4)})
        self.assertIn("--per-thread", self.take(PT, cpu(0), status=1).err)

    def test_an_overflow_and_unknown_code_are_gaps(self):
        self.take(PT, auxtrace(self.encode(
            START.format(1) + "on=_start tnt=1 tip=other overflow=0 fup=again tnt=1 tip=0x9000 "
            "tnt=1 " + START.format(2) + FIRST_HALF + SECOND_HALF)))
        self.assertEqual(self.report("--calls")["notes"]["trace_gaps"], 2)
        work = self.paths()["work"]
        self.assertEqual((work["calls"], work["unreturned"]), (2, 1))

    def bts(self):
        branches = ("call_work:work again:leaf leaf:call_pointer call_pointer:other "
                    "other_end:loop_end kernel_call:K K:K K:tail_jump tail_jump:leaf "
                    "leaf:after_work")
        return auxtrace(b"".join(
            struct.pack("<QQQ", *(self.labels.get(end, KERNEL) for end in branch.split(":")), 0)
            for branch in branches.split()) + bytes(24))

    def test_bts_with_a_system_call(self):
        self.take(BTS, self.bts(), task_record(4, struct.pack("<IIIIQ", 7, 1, 7, 1, 9), 7, 9))
        costs = self.costs()
        self.assertEqual([costs.pop(path) for path in ("work", "work;leaf", "work;other")],
                         [(1, 9, 4, 9), (2, 2, 2, 2), (1, 1, 1, 1)])
        self.assertEqual(list(costs.values()), [(1, 2, 2, 2)])
        self.assertEqual(self.report("--calls")["unit"], "branches")

    def test_another_build_is_not_decoded(self):
        self.build("branches.s", "-static", "-nostdlib")
        self.assertIn(f"cannot be followed through {self.program}", self.take(BTS, self.bts()).err)
        self.assertIn("no trace", self.take(BTS, status=1).err)
