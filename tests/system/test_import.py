"""opimport, on public recordings from real hardware and on perf's recordings of our programs."""

import collections
import csv
import json
import os
import re
import shutil
import signal
import subprocess
from pathlib import Path

from harness import Test, matching

PUBLIC = Path(__file__).resolve().parents[3] / "shared/perfdata"
EVERY_FAULT = ("-e", "page-faults:u", "-c", "1", "-m", "8M")
COUNT = 50


class Import(Test):
    def setUp(self):
        super().setUp()
        self.environment.update(HOME=str(self.dir), PERF_PAGER="cat")

    def opimport(self, *arguments, status=0):
        return self.command("opimport", *arguments, status=status)

    def dump(self, path):
        return [json.loads(line) for line in self.opimport("--dump", path).out.splitlines()]

    def perf(self, *arguments):
        self.need_tools("perf")
        return self.execute("perf", *arguments).out


class Recordings(Import):
    def recordings(self, for_perf=False):
        if not PUBLIC.is_dir():
            self.skipTest("needs shared/perfdata beside the checkout")
        with open(PUBLIC / "manifest.tsv") as manifest:
            return [(PUBLIC / row["file"], int(row["samples_independent_walk"]))
                    for row in csv.DictReader(manifest, delimiter="\t")
                    if row["perf_6.1_reads"] == "yes" or not for_perf]


class Public(Recordings):
    def test_each_has_the_samples_of_the_manifest(self):
        for path, count in self.recordings():
            with self.subTest(path.name):
                self.opimport(path)
                self.assertEqual(self.total(), count)
                self.assert_accounted(self.report())


class AgreementWithPerf(Recordings):
    is_slow = True

    def script(self, path, event, fields):
        """perf's lines for the samples of one event."""
        lines = self.perf("script", "-f", "-i", path, "--no-itrace", "--ns", "-G", "-F",
                          f"event,{fields}").splitlines()
        return [line.replace(f" {event}: ", " ", 1).split() for line in map(" {} ".format, lines)
                if f" {event}: " in line]

    def test_fields_of_samples(self):
        def branch(entry):
            return "{from}/{to}/".format(**entry) + (
                "M" if entry["mispredicted"] else "P" if entry["predicted"] else "-") + (
                "/X" if entry["in_transaction"] else "/-") + (
                "/A" if entry["aborted"] else "/-") + f"/{entry['cycles']}"

        forms = {
            "tid": ("pid,tid", lambda sample: ["{pid}/{tid}".format(**sample)]),
            "time": ("time", lambda sample: ["%d.%09d:" % divmod(sample["time"], 10**9)]),
            "cpu": ("cpu", lambda sample: ["[{cpu:03}]".format(**sample)]),
            "period": ("period", lambda sample: [str(sample["period"])]),
            "ip": ("ip", lambda sample: [sample["ip"][2:]]),
            "addr": ("addr", lambda sample: [sample["addr"][2:]]),
            "weight": ("weight", lambda sample: [str(sample["weight"])]),
            "data_src": ("data_src", lambda sample: [sample["data_src"][2:]]),
            "branches": ("brstack", lambda sample: list(map(branch, sample["branches"]))),
        }
        compared = collections.Counter()
        for path, _ in self.recordings(for_perf=True):
            samples = [record for record in self.dump(path) if record["type"] == "sample"]
            event = collections.Counter(sample["event"] for sample in samples).most_common()[0][0]
            samples = [sample for sample in samples if sample["event"] == event]
            for key in forms.keys() & samples[0].keys():
                with self.subTest(path.name, field=key):
                    theirs = self.script(path, event, forms[key][0])
                    if key == "data_src":
                        theirs = [words[:1] for words in theirs]
                    if key == "branches":
                        theirs = [["/".join(word.split("/")[:6]) for word in words]
                                  for words in theirs]
                    self.assertEqual(list(map(forms[key][1], samples)), theirs)
                    compared[key] += len(samples)
        self.assertEqual(compared.keys(), forms.keys())

    def test_call_chains(self):
        for name in ("perf.data.callgraph-3.8", "perf.data.raw_callgraph_branch-3.4"):
            self.recordings()
            ours = [record["callchain"] for record in self.dump(PUBLIC / name)
                    if record["type"] == "sample"]
            parts = self.perf("script", "-f", "-D", "-i", PUBLIC / name).split("... FP chain:")[1:]
            theirs = [[hex(int(word, 16)) for word in re.findall(
                r"^\.{5} +\d+: (\w{16})$", part.split("\n... ")[0], re.M)] for part in parts]
            self.assertEqual(sorted(ours), sorted(theirs))

    def test_samples_by_image(self):
        def plain(name):
            name = os.path.basename(name).strip("[]").removesuffix(".ko").replace("-", "_")
            return "kernel" if "kallsyms" in name else "anon" if re.match(
                r"perf_\d+\.map|JIT|anon", name) else name

        for path, _ in self.recordings(for_perf=True):
            with self.subTest(path.name):
                self.opimport(path)
                ours, theirs = collections.Counter(), collections.Counter()
                for event in self.report()["events"]:
                    if event["samples"]:
                        for row in self.report("--by=image", f"event:{event['name']}")["rows"]:
                            ours[plain(row["image"])] += row["samples"]
                out = self.perf("report", "-f", "-i", path, "--stdio", "--no-itrace", "-g", "none",
                                "--no-children", "--no-branch-stack", "--no-group", "-F",
                                "sample,dso")
                for count, name in re.findall(r"^ +(\d+) +(\S+)", out, re.M):
                    theirs[plain(name)] += int(count)
                # perf does not call it the kernel's where the recording has no mapping for it.
                unmapped = min(theirs["unknown"] - ours["unknown"], 2)
                theirs.update(unknown=-unmapped, kernel=unmapped)
                self.assertEqual(ours, theirs)


class OwnPrograms(Import):
    def record(self, *words, output="perf.data"):
        self.need_to_sample("task")
        self.perf("record", "--no-bpf-event", *EVERY_FAULT, "-o", output, *words)
        return self.dir / output

    def test_stacks_by_chain_and_by_copy(self):
        for pointers, how in (("-fno-omit-frame-pointer", ["-g"]),
                              ("-fomit-frame-pointer", ["--call-graph", "dwarf", "-z"])):
            with self.subTest(how):
                program = self.build("awkward.c", pointers, "-O0" if how == ["-g"] else "-O2")
                self.opimport(self.record(*how, program, "plain", COUNT))
                self.assertEqual(matching(self.folded(), ";main;plain;touch$"), COUNT)

    def test_through_a_pipe(self):
        self.need_tools("perf")
        self.need_to_sample("task")
        program = self.build("faults.c")
        record = ["perf", "record", "--no-bpf-event", *EVERY_FAULT, "-o"]
        quiet = ["sh", "-c", f"exec {program} {COUNT} >/dev/null"]
        for producer in ([*record, "-", *quiet], ["cat", self.record(*quiet)]):
            with self.subTest(producer[0]), subprocess.Popen(
                    producer, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE,
                    stderr=subprocess.DEVNULL, env=self.environment) as source:
                subprocess.run(self.command_line("opimport", "-"), stdin=source.stdout, check=True,
                               capture_output=True, env=self.environment)
                self.assertEqual(matching(self.folded(), "^faults;touch$"), COUNT)

    def test_interrupt_lets_a_pipe_run_out(self):
        whole = self.record(self.build("faults.c"), COUNT).read_bytes()
        with subprocess.Popen(self.command_line("opimport", "-"), stdin=subprocess.PIPE,
                              stderr=subprocess.DEVNULL, env=self.environment) as process:
            self.wait_until(lambda: re.search(r"SigCgt:\s+\w*[2367abef]\n", Path(
                f"/proc/{process.pid}/status").read_text()), "opimport catches SIGINT")
            process.send_signal(signal.SIGINT)
            process.communicate(whole)
        self.assertEqual(matching(self.folded(), "^faults;touch$"), COUNT)

    def test_another_build_gives_no_names(self):
        program = self.build("faults.c")
        with_ids = self.record(program, COUNT)
        without = self.record("-B", program, COUNT, output="bare.data")
        root = self.dir / "root"
        (root / program.parent.relative_to("/")).mkdir(parents=True)
        shutil.copy(program, root / program.relative_to("/"))
        program.unlink()
        self.build("faults.c", "-Dtouch=other", "-O0")

        self.opimport(with_ids)
        self.assertEqual(matching(self.folded(), ";touch$"), COUNT, "from perf's cache")
        shutil.rmtree(self.dir / ".debug")
        self.assertIn(f"{program} has another build here", self.opimport(with_ids).err)
        for recording in (with_ids, without):
            self.opimport(recording)
            stacks = self.folded()
            self.assertEqual(matching(stacks, ";(touch|other)$"), 0)
            self.assertGreaterEqual(matching(stacks, r";faults\+0x\w+$"), COUNT)
        self.opimport(f"--root={root}", with_ids)
        self.assertEqual(matching(self.folded(), ";touch$"), COUNT)

    def test_group_that_is_read_with_its_leader(self):
        self.need_to_sample("task")
        self.perf("record", "--no-bpf-event", "-e", "{page-faults/period=10/,minor-faults}:uS",
                  "-o", "perf.data", self.build("faults.c"), 1000)
        self.opimport()
        weights = [event["weight"] for event in self.report()["events"]]
        self.assertEqual(len(weights), 2)
        for weight in weights:
            self.assertAlmostEqual(weight, 1100, delta=110)

    def test_cut_or_unknown_records_leave_the_rest(self):
        path = self.record(self.build("faults.c"), 2000)
        whole = path.read_bytes()
        self.opimport(path)
        total = self.total()
        start, size = (int.from_bytes(whole[at:at + 8], "little") for at in (40, 48))

        path.write_bytes(whole[:start + size // 2 + 3])
        self.assertRegex(self.opimport(path).err, "cut short(.|\n)*ends within a record")
        self.assertTrue(total / 3 < self.total() < total * 2 / 3)

        path.write_bytes(whole[:start] + (999).to_bytes(4, "little") + whole[start + 4:])
        self.assertIn("skipped 1 records of unknown types", self.opimport(path).err)
        self.assertEqual(self.total(), total)

        for content, saying in ((b"", "is empty"), (b"hello, this is text", "not a recording"),
                                (whole[:50], "header is damaged"),
                                (whole[:32] + b"\xff" * 8 + whole[40:], "list of events")):
            path.write_bytes(content)
            self.assert_refused("opimport", path, saying=saying)
        path.write_bytes(whole)
        self.assert_refused("opimport", "--event=cycles", path, saying="only page-faults")
        self.assertEqual(self.total(), total)
