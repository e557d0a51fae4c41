"""opgprof, judged by what gprof makes of its file."""

import re
import shutil

from harness import Run, Test
from oprofile_files import EVENT, Session, offsets


class Gprof(Test):
    def setUp(self):
        super().setUp()
        self.need_tools("gprof")
        self.gmon = self.dir / "gmon.out"

    def gprof(self, option, program):
        done = self.execute("gprof", "-b", option, program, self.gmon)
        self.assertEqual(done.err, "")
        return done.out

    def flat(self, program, unit="samples"):
        """The count of each function that has one."""
        text = self.gprof("-p", program)
        self.assertIn(f"Each sample counts as 1 {unit}.", text)
        rows = [line.split() for line in text.splitlines() if re.match(r" *\d+\.\d\d ", line)]
        return {row[-1]: float(row[2]) for row in rows if float(row[2])}

    def calls(self, program):
        found = {}
        for entry in self.gprof("-q", program).split("-----\n")[:-1]:
            callers, callee = re.search(r"(?ms)(.*)^\[\d+\][^\n]* (\w+) \[", entry).groups()
            for count, caller in re.findall(r"(\d+)/\d+ +(\w+) \[", callers):
                found[caller, callee] = int(count)
        return found

    def samples(self, program):
        rows = self.report("-l", f"lib-image:{program}")["rows"]
        return {row["symbol"]: row["samples"] for row in rows}

    def opgprof(self, *arguments):
        done = self.command("opgprof", *arguments)
        self.assertEqual(done.out, "")
        return done.err


class MadeUp(Gprof):
    """Exact counts, in sessions of OProfile."""

    def link(self, sizes, *flags, name="program", compiler="cc", far=()):
        """A program of functions with these sizes. Those named in `far` are 1 GiB away."""
        source = self.dir / f"{name}.s"
        # gprof gives its last symbol no samples.
        sizes = {**sizes, "end": 8}
        source.write_text("".join(
            (".section .far,\"ax\"" if function in far else ".text")
            + f"\n.globl {function}\n.type {function}, %function\n{function}: .space {size}\n"
              f".size {function}, {size}\n" for function, size in sizes.items()))
        done = self.execute(compiler, "-nostdlib", "-Wl,-e0,--section-start=.far=0x40000000",
                            *flags, source, "-o", name, status=None)
        if done.returncode:
            self.skipTest(f"cannot link with {flags}: {done.err}")
        return self.dir / name, offsets(self.dir / name)

    def check_machine(self, *flags, compiler="cc"):
        program, at = self.link({"outer": 40, "hot": 24, "cold": 16}, *flags, compiler=compiler)
        session = Session(self.session)
        session.add(program, {at["hot"] + 4: 700, at["hot"] + 8: 70, at["cold"]: 5})
        session.add(program, {(at["outer"] + 8, at["hot"] + 4): 700,
                              (at["outer"] + 16, at["hot"] + 8): 70,
                              (at["hot"] + 12, at["cold"]): 5}, callee=program)
        self.assertIn(f"wrote gmon.out, of {EVENT}, for the binary {program}\n", self.opgprof())
        self.assertEqual(self.flat(program), {"hot": 770, "cold": 5})
        self.assertEqual(self.calls(program), {("outer", "hot"): 770, ("hot", "cold"): 5})

    def test_position_independent(self):
        self.check_machine("-pie")

    def test_at_a_fixed_address(self):
        self.check_machine("-no-pie")

    def test_32_bit(self):
        self.check_machine("-m32", "-no-pie")

    def test_big_endian(self):
        self.need_tools("clang", "ld.lld")
        self.check_machine("--target=aarch64_be-linux-gnu", "-fuse-ld=lld", "-static",
                           compiler="clang")

    def test_no_bin_saturates(self):
        program, at = self.link({"full": 8, "over": 8, "huge": 8, "last": 8})
        counts = {"full": 65535, "over": 65536, "huge": 3_000_000_000, "last": 1}
        Session(self.session).add(program, {at[name] + 2: n for name, n in counts.items()})
        self.opgprof()
        self.assertEqual(self.flat(program), counts)
        self.assertLess(self.gmon.stat().st_size, 3 << 20)

    def test_more_than_gprof_can_count_gets_a_larger_unit(self):
        program, at = self.link({"outer": 8, "hot": 8})
        for cpu in range(3):
            Session(self.session).add(program, {at["hot"]: 4_000_000_000, at["outer"]: 7000},
                                      cpu=cpu)
            Session(self.session).add(program, {(at["outer"] + 4, at["hot"]): 4_000_000_000},
                                      callee=program, cpu=cpu)
        self.opgprof()
        self.assertEqual(self.flat(program, "ksamples"), {"hot": 12_000_000, "outer": 21})
        self.assertEqual(self.calls(program), {("outer", "hot"): 12_000_000})

    def test_samples_count_by_their_period(self):
        program, at = self.link({"often": 8, "seldom": 8})
        Session(self.session, "a").add(program, {at["often"]: 900}, count=1000)
        Session(self.session, "b").add(program, {at["seldom"]: 100}, count=9000)
        self.opgprof("session:a,b")
        self.assertEqual(self.flat(program), {"often": 500, "seldom": 500})

    def test_a_bin_across_two_functions(self):
        program, at = self.link({"first": 7, "second": 9})
        Session(self.session).add(program, {at["first"] + 6: 10, at["second"]: 3})
        self.opgprof()
        self.assertEqual(self.flat(program), {"first": 10, "second": 3})

    def test_gaps_take_no_room(self):
        sizes = {f"f{i}": 2048 if i % 10 else 1100 for i in range(4500)}
        program, at = self.link({**sizes, "distant": 8}, "-no-pie", far=["distant", "end"])
        far = self.execute("readelf", "-SW", program).out
        at["distant"] = int(re.search(r"\.far +PROGBITS +\w+ (\w+)", far)[1], 16)
        counts = {name: 1 + number % 7 for number, name in enumerate([*sizes, "distant"])}
        Session(self.session).add(program, {at[name]: n for name, n in counts.items()})
        self.opgprof()
        self.assertEqual(self.flat(program).items() ^ counts.items(), set())
        self.assertLess(self.gmon.stat().st_size, 1 << 20)

    def test_threshold_and_symbols(self):
        program, at = self.link({"hot": 8, "spread": 8, "cold": 8})
        session = Session(self.session)
        session.add(program, {at["hot"]: 81, at["spread"]: 5, at["spread"] + 4: 5, at["cold"]: 9})
        session.add("/no/such/library", {0: 900}, application=program)
        self.opgprof("-t", 10)
        self.assertEqual(self.flat(program), {"hot": 81, "spread": 10})
        self.opgprof("-e", "hot")
        self.assertEqual(self.flat(program), {"cold": 9, "spread": 10})
        self.assert_refused("opgprof", "-t", 90, saying="no function of .*program has 90%")

    def test_one_binary_and_one_event(self):
        (one, at), (two, _), (library, _) = (self.link({"work": 8}, name=name)
                                             for name in ("one", "two", "library"))
        session = Session(self.session)
        for count, program in ((10, one), (20, two)):
            session.add(program, {at["work"]: count}, tgid=count, tid=count)
            session.add(program, {at["work"]: 1}, tgid=count, tid=count + 1, unit_mask=4)
            session.add(library, {at["work"]: 10 * count}, application=program)
        session.add(two, {at["work"]: 3}, event="MISSES", count=500)
        self.gmon.write_text("precious")
        self.assert_refused("opgprof", saying=f"one binary, and 3 .*: {two}, {one}, {library}$")
        self.assert_refused("opgprof", two, saying="one event, and 2 .*event:MISSES count:500")
        self.assert_refused("opgprof", "nonsense", saying="no samples")
        self.assertEqual(self.gmon.read_text(), "precious")
        for words, count in (([one], 11), ([library], 300), ([two, "event:MISSES"], 3),
                             ([f"lib-image:{library}", f"image:{two}"], 200)):
            self.opgprof(*words)
            self.assertEqual(self.flat(one), {"work": count})

    def test_what_gprof_cannot_read(self):
        program, at = self.link({"work": 8})
        session = Session(self.session)
        session.add(program, {at["work"]: 1})
        session.add("/no/such/program", {0: 1})
        session.add(self.dir / "program.s", {0: 1})
        session.add("{anon:anon}/7.0x1000.0x1fff", {0: 1}, application=program)
        session.add("/proc/kallsyms", {0: 1}, is_kernel=1)
        for words, saying in ((["/no/such/program"], "/no/such/program: it cannot be read"),
                              (["program.s"], "not an ELF file"),
                              (["lib-image:anon*"], "in no file"),
                              (["/proc/kallsyms"], "--vmlinux"),
                              ([program, "-o", "no/such/file"], "cannot write no/such/file"),
                              ([program, "-o", "/dev/full"], "No space left")):
            done = self.command("opgprof", *words, status=1)
            self.assertIn(saying, done.err)
        self.assertFalse(self.gmon.exists())


class Recorded(Gprof):
    def test_stacks_give_the_calls(self):
        program = self.build("stacks.c", "-O0")
        self.operf("--callgraph", "--unwind=fp", program, 100)
        self.opgprof(program)
        stacks = self.folded("--no-inline")
        self.assertEqual(self.flat(program)["leaf"], self.samples(program)["leaf"])
        calls = self.calls(program)
        for caller, callee in (("main", "heavy"), ("heavy", "leaf"), ("light", "leaf")):
            self.assertEqual(calls[caller, callee], sum(
                count for stack, count in stacks.items() if f";{caller};{callee}" in stack))


class Later(Gprof):
    is_slow = True

    def test_a_binary_that_has_changed(self):
        program = self.named("old_code", name="program")
        self.operf(program, 20)
        old = self.samples(program)["old_code"]
        self.named("new_code", "-O0", name="program")
        copy = re.search(r"for the binary (.*/images/\S+)\n", self.opgprof(program))[1]
        self.assertEqual(self.flat(copy)["old_code"], old)

        self.operf("--append", program, 20)
        self.assertRegex(self.opgprof(program), "samples of other versions of .* are left out")
        self.assertEqual(self.flat(program)["new_code"], self.samples(program)["new_code"])
        shutil.copy("/bin/true", program)
        self.assertIn("2 versions of", self.command("opgprof", program, status=1).err)

    def test_samples_that_have_lost_their_address(self):
        age = Run.commands.parent / "tests/tools/age"
        self.need_tools(age)
        program = self.build("split.c")
        self.operf(program, 30)
        before = self.samples(program)
        self.execute(age, self.session, "widen")
        self.opgprof(program)
        self.assertEqual(self.flat(program)["six"], before["six"])
        self.execute(age, self.session, "fold", offsets(program)["three"])
        self.assertIn(f" {before['three']} samples have no address", self.opgprof(program))
        self.assertNotIn("three", self.flat(program))
