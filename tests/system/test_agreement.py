"""Functions, lines and inlined calls against llvm-symbolizer's, on seeded addresses.

Each kind of difference that is tolerated has a rule, checked against the file; any other fails.
OPSIGHT_AGREEMENT=FILE prints the tallies, and compares that file too.
"""

import bisect
import collections
import json
import os
import random
import re
from pathlib import Path

from harness import PROGRAMS
from lookups import LookupTest

ADDRESSES = 10000
EXTRA = os.environ.get("OPSIGHT_AGREEMENT")


class Agreement(LookupTest):
    is_slow = True

    def their_frames(self, file, addresses):
        self.need("llvm-symbolizer")
        rows = self.converse(["llvm-symbolizer", f"--obj={file}", "--output-style=JSON",
                              "--no-demangle"], map(hex, addresses)).splitlines()
        self.assertEqual(len(rows), len(addresses))
        return [[(frame["FunctionName"].split("@")[0],
                  f"{frame['FileName']}:{frame['Line']}" if frame["FileName"] else "")
                 for frame in json.loads(row)["Symbol"]] for row in rows]

    def function_verdict(self, address, ours, theirs):
        """For the function that was not inlined, llvm-symbolizer too reads the symbols."""
        start = self.starts[max(bisect.bisect(self.starts, address) - 1, 0)]
        here = self.symbols_at[start]
        covering = {each.name for each in here if 0 <= address - start < each.size}
        if ours.name == theirs:
            return "same"
        if {ours.name, theirs} <= covering:
            return "alias"
        if ours.name.endswith("@plt") and address in self.stubs:
            return "PLT stub" if self.stubs[address] in (ours.name, None) else None
        if not ours.name and not covering:
            return "outside every symbol's size"
        return None

    def line_verdict(self, ours, theirs):
        if ours == theirs:
            return "same"
        # It puts a relative compilation directory before itself.
        if ours and os.path.dirname(ours) + "/" + ours == theirs:
            return "directory doubled"
        # Without a line, it gives the symbol table's name of the object's source.
        if not ours and re.fullmatch(r"[^/]+:0", theirs):
            return "file from the symbol table"
        return None

    def calls_verdict(self, ours, theirs):
        ours = ours or [("", "")]
        if len(ours) != len(theirs):
            return None
        verdicts = {self.line_verdict(a[1], b[1]) for a, b in zip(ours[1:], theirs[1:])}
        for (a, _), (b, _) in zip(ours[:-1], theirs[:-1]):
            verdicts.add("same" if a == b else "qualified" if a.endswith("::" + b) else None)
        return None if None in verdicts else min(verdicts - {"same"}, default="same")

    def find_stubs(self, file, sections):
        """objdump's name for each byte of the PLT; None where it cannot tell the target."""
        self.stubs = {}
        for section in (name for name in sections if name.startswith(".plt")):
            end = sections[section].start + sections[section].size
            listing = self.execute("objdump", "-d", "-j", section, file).out
            for start, name in reversed(re.findall(r"^(\w+) <(.*)>:", listing, re.M)):
                known = name if re.fullmatch(r"[^*]+@plt", name) else None
                self.stubs.update(dict.fromkeys(range(int(start, 16), end), known))
                end = int(start, 16)

    def compare(self, file, debug=None, least_lines=0.75):
        sections = self.sections(file)
        code = [range(each.start, each.start + each.size) for each in sections.values()
                if "X" in each.flags]
        rng = random.Random(1)
        addresses = [rng.choice(part) for part in rng.choices(code, map(len, code), k=ADDRESSES)]
        self.symbols_at = collections.defaultdict(list)
        for symbol in self.symbols(debug or file):
            if symbol.size:
                self.symbols_at[symbol.start].append(symbol)
        self.starts = sorted(self.symbols_at)
        self.find_stubs(file, sections)

        tally = collections.Counter()
        unexplained = []
        answers = self.ask(file, addresses)
        for address, ours, theirs in zip(addresses, answers,
                                         self.their_frames(debug or file, addresses)):
            verdicts = {"function": self.function_verdict(address, ours, theirs[-1][0]),
                        "line": self.line_verdict(ours.line, theirs[0][1]),
                        "calls": self.calls_verdict(ours.frames, theirs)}
            tally.update(f"{what}: {verdict}" for what, verdict in verdicts.items())
            tally.update({"with a line": bool(ours.line), "inlined": len(ours.frames) > 1})
            if None in verdicts.values():
                unexplained.append(f"{address:#x} {verdicts}\n  {ours}\n  {theirs}")
        if EXTRA:
            print(file, dict(sorted(tally.items())))
        self.assertFalse(len(unexplained), "\n".join(unexplained[:8]))
        self.assertGreater(tally["with a line"], least_lines * ADDRESSES)

    def test_libc(self):
        libc = Path(self.execute("cc", "-print-file-name=libc.so.6").out.strip()).resolve()
        build_id = self.build_id(libc)
        debug = Path(f"/usr/lib/debug/.build-id/{build_id[:2]}/{build_id[2:]}.debug")
        if not debug.exists():
            self.skipTest("needs the debug file of libc")
        self.compare(libc, debug)

    def test_cxx(self):
        libraries = sorted(Path("/usr/lib").glob("*/debug/libstdc++.so.6"))
        if not libraries:
            self.skipTest("needs the debug build of libstdc++")
        self.compare(libraries[0])

    def test_rust(self):
        self.need("rustc")
        self.execute("rustc", "-g", "-O", PROGRAMS / "words.rs", "-o", "words")
        self.compare(self.dir / "words")

    if EXTRA:
        def test_extra(self):
            self.compare(EXTRA, least_lines=0)
