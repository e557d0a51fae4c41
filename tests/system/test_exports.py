"""pprof, speedscope, callgrind and CSV, and the programs that read them."""

import base64
import collections
import csv
import gzip
import html
import io
import json
import os
import platform
import pty
import re
import shutil
import subprocess
from pathlib import Path

from harness import PROGRAMS, Run, Test
from oprofile_files import Session, offsets

SPEEDSCOPE = PROGRAMS.parents[1] / "build/node/node_modules/speedscope/dist/release/index.html"
# What the functions of stacks.c are renamed to, and how they must then read.
LEAF = "</script><img src=x onerror=alert(1)>"
HEAVY = '=cmd|"/c calc",1 {lambda()#2}'
LIGHT = "(7) caf\\xe9"
RENAMED = {"leaf": LEAF, "heavy": HEAVY, "light": "(7) caf\udce9"}
PROGRAM = "@a,\"b\"\nfn=\udcff"


def fields(data):
    """The fields of a protocol buffer by number, each a list of integers or of bytes."""
    stream, found = io.BytesIO(data), collections.defaultdict(list)
    while stream.tell() < len(data):
        number, kind = divmod(varint(stream), 8)
        found[number].append(stream.read(varint(stream)) if kind == 2 else varint(stream))
    return found


def varint(stream):
    value = shift = 0
    while (byte := stream.read(1)[0]) & 0x80:
        value, shift = value | (byte & 0x7f) << shift, shift + 7
    return value | byte << shift


def packed(data):
    stream = io.BytesIO(data)
    return [varint(stream) for _ in iter(lambda: stream.tell() < len(data), False)]


def added(pairs):
    sums = collections.Counter()
    for key, count in pairs:
        sums[key] += count
    return +sums


class ExportTest(Test):
    def record(self):
        """Two events, with stacks, recursion, inlined calls and hostile names. All share it."""
        self.need_tools("objcopy")
        self.need_to_sample("task")
        self.session = Run.scratch / "exported"
        self.program = Run.scratch / PROGRAM
        if not self.session.exists():
            renames = (f"--redefine-sym={old}={new}" for old, new in RENAMED.items())
            self.execute("objcopy", *renames, self.build("stacks.c", "-g"), self.program)
            self.operf("-g", "--separate-cpu", "-e", "cpu-clock:250000:0:0:1,page-faults:1:0:0:1",
                       self.program, 100)

    def stored(self, name):
        shutil.copytree(PROGRAMS.parent / "formats/v1", self.dir, dirs_exist_ok=True)
        self.session = self.dir / name

    def export(self, name, *arguments):
        if name == "pprof" and "--without-protobuf" in self.opreport(
                "--format=pprof", "--version", status=None).err:
            self.skipTest("built without protobuf-c")
        self.opreport(f"--format={name}", "-o", name, *arguments)
        return self.dir / name

    def totals(self, *arguments):
        return [event[column] for event in self.report(*arguments)["events"]
                for column in ("samples", "weight")]

    def symbols(self, *arguments, column="samples"):
        return added((row["symbol"], row[column]) for row in self.report("-l", *arguments)["rows"]
                     if row["event_index"] == 0)

    def sessions(self):
        """Every kind of session, and the words that choose it."""
        for name, words in (("session", []), ("aged", []), ("aged", ["session:folded"])):
            self.stored(name)
            yield words
        self.session = self.dir / "oprofile"
        program = self.build("split.c", "-g")
        at = offsets(program)
        Session(self.session).add(program, {at["six"]: 6, at["one"]: 1})
        Session(self.session).add(program, {(at["main"] + 4, at["six"]): 5}, callee=program)
        yield []
        self.record()
        yield []


class Pprof(ExportTest):
    def read(self, *arguments):
        """Check the rules of Pyroscope and Parca. Returns the types, and (labels, values)."""
        profile = fields(gzip.decompress(self.export("pprof", *arguments).read_bytes()))
        strings = [text.decode() for text in profile[6]]
        mappings, locations, functions = ([*map(fields, profile[number])] for number in (3, 4, 5))
        self.assertEqual(strings[0], "")
        for table in mappings, locations, functions:
            self.assertEqual([row[1] for row in table], [[n + 1] for n in range(len(table))])
        for location in locations:
            self.assertLessEqual(sum(location[2]), len(mappings))
            self.assertTrue(location[4])
            for line in location[4]:
                self.assertIn(fields(line)[1][0], range(1, len(functions) + 1))
        types = ["/".join(strings[fields(kind)[n][0]] for n in (1, 2)) for kind in profile[1]]
        samples = []
        for sample in map(fields, profile[2]):
            self.assertLessEqual({*packed(sample[1][0])}, {*range(1, len(locations) + 1)})
            samples.append(({strings[label[1][0]]: strings[label[2][0]] if label[2]
                             else sum(label[3]) for label in map(fields, sample[3])},
                            packed(sample[2][0])))
            self.assertEqual(len(samples[-1][1]), len(types))
        return types, samples

    def test_every_kind_of_session_is_valid_and_whole(self):
        for words in self.sessions():
            with self.subTest(self.session.name, words=words):
                types, samples = self.read(*words)
                self.assertRegex(" ".join(types), r"^samples/count( \w+/(count|nanoseconds))+$")
                self.assertEqual([*map(sum, zip(*(values for _, values in samples)))],
                                 self.totals(*words))

    def test_labels_say_who_ran(self):
        self.stored("session")
        types, samples = self.read()
        self.assertEqual(types, ["samples/count", "cpu/nanoseconds", "page_faults_samples/count",
                                 "page_faults/count"])
        self.assertIn({"app": "/proc/self/cwd/program", "comm": "worker", "pid": 42, "tid": 43,
                       "cpu": 5}, [labels for labels, _ in samples])
        for word, keys in ("--by=tid", {"tid"}), ("--merge=tgid,cpu", {"app", "comm"}):
            self.assertEqual({key for labels, _ in self.read(word)[1] for key in labels}, keys)

    def test_a_terminal_is_spared(self):
        self.stored("session")
        self.export("pprof")
        master, terminal = pty.openpty()
        with open(master), open(terminal):
            for words in [], ["-o", os.ttyname(terminal)]:
                done = subprocess.run(self.command_line("opreport", "--format=pprof", *words),
                                      stdout=terminal, stderr=subprocess.PIPE, text=True)
                self.assertEqual(done.returncode, 1)
                self.assertIn("is binary, and would garble a terminal; use -o", done.stderr)


class Options(ExportTest):
    def test_what_an_export_cannot_honour_is_an_error(self):
        self.stored("session")
        self.export("pprof")
        for name, words, saying in [
            ("pprof", "-t 1", "--threshold does not go with --format=pprof"),
            ("pprof", "--by=symbol", "keys that say who ran"),
            ("pprof", "-c", "--callgraph does not go"),
            ("pprof", "{ } { }", "holds one profile"),
            ("speedscope", "-g", "--debug-info does not go"),
            ("speedscope", "--timeline", "--timeline does not go"),
            ("speedscope", "-s symbol", "--sort does not go"),
            ("callgrind", "--by=app", "--by does not go"),
            ("callgrind", "--tree", "--tree does not go"),
            ("callgrind", "-n", "--no-header does not go"),
        ]:
            with self.subTest(name, words=words):
                self.assert_refused("opreport", f"--format={name}", *words.split(), saying=saying)


class Csv(ExportTest):
    def table(self, *arguments):
        text = self.export("csv", *arguments).read_bytes().decode()
        self.assertRegex(text, r"\A([^\0-\x1f]+\r\n)+\Z")
        header, *records = csv.reader(io.StringIO(text, newline=""), strict=True)
        self.assertEqual(len({*header}), len(header))
        return [dict(zip(header, record, strict=True)) for record in records]

    def assert_like_json(self, *words):
        def flat(row, prefix=""):
            for key, value in row.items():
                if isinstance(value, dict):
                    yield from flat(value, f"{key}_")
                elif not isinstance(value, list):
                    yield prefix + key, value

        rows = [dict(flat(row)) for row in self.report(*words)["rows"]]
        records = [row for row in self.table(*words) if row.get("relation", "self") == "self"]
        self.assertEqual(len(records), len(rows))
        self.assertTrue(rows)
        for record, row in zip(records, rows):
            for key, value in row.items():
                if key != "children" and not key.startswith("hidden") and (value or key in record):
                    self.assertEqual(record[key] if isinstance(value, str) else float(record[key]),
                                     value, key)

    def test_each_view_has_the_rows_of_json(self):
        self.stored("session")
        for words in ("", "-l", "-dg", "-la", "-c", "--by=pid,cpu,image,line", "--by=file,line",
                      "--timeline event:page-faults", "--tree --by=comm", "--tree=callers",
                      "-l { tid:43 } { }", "--by=image { } { tid:43 }"):
            with self.subTest(words):
                self.assert_like_json(*words.split())
        self.stored("details")
        for keys in "latency,level,address", "arc":
            self.assert_like_json(f"--by={keys}")

    def test_a_call_graph_lists_its_arcs(self):
        self.stored("session")
        self.assertEqual(added(((row["relation"], row["other_symbol"]), int(row["samples"]))
                               for row in self.table("-c", "event:cpu-clock")
                               if row["symbol"] == "inner" and row["relation"] != "self"),
                         {("caller", "outer"): 140, ("callee", "enter_kernel"): 40})

    def test_names_stay_text(self):
        self.record()
        rows = self.table("-c")
        self.assertLessEqual({LEAF, f"'{HEAVY}", LIGHT}, {row["symbol"] for row in rows})
        self.assertIn("'@a,\"b\"\\x0afn=\\xff", [row["comm"] for row in self.table("--by=comm")])


class Speedscope(ExportTest):
    def read(self, *arguments):
        """For each event, the weights by stack."""
        content = json.loads(self.export("speedscope", *arguments).read_bytes())
        names = [frame["name"] for frame in content["shared"]["frames"]]
        return [added((";".join(names[frame] for frame in stack), weight) for stack, weight
                      in zip(profile["samples"], profile["weights"], strict=True))
                for profile in content["profiles"]]

    def test_every_kind_of_session_is_whole(self):
        for words in self.sessions():
            self.assertEqual([stacks.total() for stacks in self.read(*words)],
                             self.totals(*words)[1::2])

    def test_keys_are_the_outermost_frames(self):
        self.stored("session")
        self.assertEqual(self.read("--by=app,tid")[1], {"program;tid 43;inner": 26})

    def test_symbols_put_what_a_roll_up_kept_of_functions_below_folded(self):
        self.stored("aged")
        plain, opened = (self.read("session:folded", *words)[0] for words in ([], ["-l"]))
        self.assertEqual(plain.total(), opened.total())
        self.assertEqual([any(";[folded];" in stack for stack in stacks)
                          for stacks in (plain, opened)], [False, True])


class Readers(ExportTest):
    """The real programs."""

    is_slow = True

    def pprof(self, *words):
        self.need_tools("go")
        self.environment["HOME"] = str(self.dir)
        done = self.execute("go", "tool", "pprof", *words, "pprof")
        self.assertRegex(done.err, r"\A(tagfocus:Interpreted .*\n)?\Z")
        return done.out

    def pprof_top(self, *words):
        """The flat and the cumulative samples of each function."""
        top = self.pprof("-top", "-sample_index=0", "-nodefraction=0", *words)
        rows = re.findall(r"(?m)^ +(\d+) +\S+% +\S+% +(\d+) +\S+%  (.*)$", top)
        return [added((row[2], int(row[column])) for row in rows) for column in (0, 1)]

    def annotated(self, *words):
        """The totals, and the samples of each function."""
        self.need_tools("callgrind_annotate")
        done = self.execute("callgrind_annotate", "--auto=no", "--threshold=100", *words,
                            "callgrind")
        self.assertEqual(done.err, "")
        text = re.sub(r"\( *[\d.]+%\)|(?<=\d),(?=\d{3})", "", done.out)
        rows = re.findall(r"(?m)^ *(\d+) [\d. ]+ \S.*?:(.*?)(?: \[.*\])?$", text)
        return ([*map(int, re.search(r"(.*)PROGRAM TOTALS", text)[1].split())],
                added((name, int(count)) for count, name in rows))

    def assert_inclusive(self, found):
        stacks = self.folded("--no-inline")
        for name in "main", "recurse", LEAF, HEAVY, LIGHT:
            self.assertEqual(found[name], sum(count for stack, count in stacks.items()
                                              if name in stack.split(";")), name)
            self.assertGreater(found[name], 0, name)

    def test_go_tool_pprof_has_the_totals(self):
        for words in self.sessions():
            with self.subTest(self.session.name, words=words):
                self.export("pprof", *words)
                flat, cumulative = self.pprof_top("-noinlines")
                self.assertEqual(flat, added((stack.split(";")[-1].removesuffix("_[k]"), count)
                                             for stack, count
                                             in self.folded("--no-inline", *words).items()))
                self.assertEqual(flat.total(), self.totals(*words)[0])
        self.assert_inclusive(cumulative)

    def test_go_tool_pprof_has_lines_inlines_mappings_and_labels(self):
        self.record()
        self.export("pprof")
        flat = self.pprof_top("-lines")[0]
        self.assertEqual(
            added((re.search(r"work\.h:\d+", name)[0], count) for name, count in flat.items()
                  if re.match(r"(spin|thread_microseconds) .* \(inline\)", name)),
            added((f"work.h:{row['line']}", row["samples"])
                  for row in self.report("--by=line", "event:cpu-clock")["rows"]
                  if row.get("file", "").endswith("work.h") and row["line"] < 40))
        self.assertTrue(any(name.startswith("spin ") for name in flat))
        build_id = re.search(r"Build ID: (\w+)", self.execute("readelf", "-n", self.program).out)[1]
        self.assertRegex(self.pprof("-raw"), rf"Mappings\n1: .*\\xff {build_id} \[FN\]\[FL\]")
        row = self.report("--by=pid,cpu", "event:cpu-clock")["rows"][0]
        self.assertEqual(self.pprof_top(f"-tagfocus=cpu={row['cpu']}")[0].total(), row["samples"])

    def test_callgrind_annotate_has_the_totals(self):
        for words in self.sessions():
            with self.subTest(self.session.name, words=words):
                self.export("callgrind", *words)
                self.assertEqual(self.annotated(), (self.totals(*words), self.symbols(*words)))
                if self.session.name == "oprofile":
                    self.assertEqual(self.annotated("--inclusive=yes")[1]["main"], 5)
        self.assert_inclusive(self.annotated("--inclusive=yes")[1])

    def test_waits_are_weighed_by_their_time(self):
        self.need_bpf("--off-cpu")
        self.operf("--off-cpu", self.build("waits.c"), "partners", 50)
        totals = self.totals()
        self.export("callgrind")
        self.assertEqual(self.annotated()[0], totals)
        self.export("pprof")
        self.assertIn(f" of {totals[3]}ns total",
                      self.pprof("-top", "-sample_index=off_cpu", "-unit=ns"))

    def test_traced_calls_keep_their_counts_and_lengths(self):
        if platform.machine() != "x86_64":
            self.skipTest("needs x86-64")
        self.operf("--trace-all", self.build("calls.c", "-static-pie", "-fPIE"), "fib", 5)
        rows = self.report("--calls")["rows"]
        records = [*csv.DictReader(self.export("csv", "--calls").read_text().splitlines())]
        for record, row in zip(records, rows, strict=True):
            for key in ("parent depth symbol calls unreturned branches total self mean p50 p99 max"
                        .split()):
                self.assertEqual(record[key], str(row.get(key, "")), key)
        fibs = [record for record in records if record["symbol"] == "t_fib"]
        self.assertEqual([int(record["calls"]) for record in fibs], [1, 2, 4, 6, 2])
        self.assertEqual({record["unit"] for record in records}, {"instructions"})

        self.need_tools("callgrind_annotate")
        text = self.execute("callgrind_annotate", "--auto=no", "--threshold=100", "--tree=caller",
                            "--inclusive=yes", self.export("callgrind")).out
        block = re.search(r"((?:.+\n)*)(.*\* .*:t_fib .*)", text)
        self.assertEqual(dict(re.findall(r":(\w+) \((\d+)x\)", block[1])),
                         {"main": "1", "t_fib": "14"})
        self.assertEqual(re.findall(r"([\d,]+) \(", block[2]),
                         ["15", f"{int(fibs[0]['total']):,}"])

    def test_flamegraph_pl_has_the_totals(self):
        script = next(Path("/usr/share").glob("perl5/**/flamegraph.pl"), None)
        script = script or shutil.which("flamegraph.pl")
        if not script:
            self.skipTest("needs flamegraph.pl")
        self.record()
        done = self.execute("perl", script, "--minwidth=0", self.export("folded"))
        self.assertEqual(done.err, "")
        self.assertNotIn("<img", done.out)
        boxes = added((html.unescape(name), int(count.replace(",", ""))) for name, count
                      in re.findall(r"<title>(.*?) \(([\d,]+) samples, ", done.out))
        self.assertEqual(boxes["all"], self.totals()[0])
        self.assertEqual(boxes["recurse"], sum(count * stack.count(";recurse")
                                               for stack, count in self.folded().items()))

    def test_speedscope_has_the_totals(self):
        self.need_tools("chromium")
        if not SPEEDSCOPE.exists():
            self.skipTest("needs the packages of package.json in build/node")
        self.record()
        content = base64.b64encode(self.export("speedscope").read_bytes()).decode()
        (self.dir / "load.js").write_text(
            "window.alert = text => { document.title = 'ALERT ' + text };"
            f"speedscope.loadFileFromBase64('profile', '{content}')")
        page = self.execute(
            "chromium", "--headless", *(["--no-sandbox"] if os.geteuid() == 0 else []),
            "--disable-quic", "--no-first-run", "--disable-background-networking",
            "--disable-component-update", "--disable-sync", f"--user-data-dir={self.dir}/browser",
            "--use-angle=swiftshader", "--enable-unsafe-swiftshader", "--window-size=1200,2000",
            "--virtual-time-budget=5000", "--dump-dom",
            f"{SPEEDSCOPE.as_uri()}#localProfilePath={self.dir}/load.js&view=sandwich").out
        self.assertNotIn("<title>ALERT", page)
        rows = [[html.unescape(re.sub("<[^>]*>", "", cell)) for cell
                 in re.findall(r'<td(?:[^>"]|"[^"]*")*>(.*?)</td>', row, re.S)]
                for row in re.findall(r"<tr.*?</tr>", page, re.S)]
        totals = {name: total.split()[0] for total, _, name in filter(None, rows)}
        stacks = self.folded()
        # A sample is 0.25 ms.
        for name in "main", "recurse", LEAF, HEAVY, LIGHT:
            count = sum(count for stack, count in stacks.items() if name in stack.split(";"))
            self.assertEqual(totals[name], f"{count / 4:.2f}ms", name)
