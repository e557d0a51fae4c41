"""Which function an address is in, for each kind of file."""

import os
import re
import shutil
import zipfile

from harness import PROGRAMS
from lookups import LookupTest, drop_section_headers, line_of

LINKERS = ("bfd", "gold", "lld", "mold")


class Layouts(LookupTest):
    def check(self, *flags):
        program = self.compile("gcc", "split.c", *flags)
        wanted = [each for each in self.symbols(program) if each.name in ("six", "three", "one")]
        self.assertEqual(len(wanted), 3)
        edges = [at for each in wanted for at in (each.start, each.start + each.size - 1)]
        self.assertEqual([answer[:3] for answer in self.ask(program, edges)],
                         [each for each in wanted for _ in range(2)], flags)
        for each, name in zip(wanted, self.names(program, [at + 1 for at in edges[1::2]])):
            self.assertNotEqual(name, each.name)
        self.execute("strip", program)
        self.assertEqual([answer[:3] for answer in self.ask(program, edges[1::2])],
                         [("", each.start, each.size) for each in wanted], flags)

    def test_each_linker(self):
        for linker in LINKERS:
            for kind in ("-pie", "-no-pie"):
                self.check(f"-fuse-ld={linker}", kind)

    def test_static(self):
        self.check("-static")
        self.check("-static-pie")

    def test_32_bit(self):
        self.check("-m32")
        self.check("-m32", "-static")

    def test_without_section_headers(self):
        for flags in (["-Wl,--hash-style=gnu"], ["-Wl,--hash-style=sysv"], ["-m32"]):
            program = self.compile("gcc", "split.c", "-rdynamic", *flags)
            six, three = self.symbol(program, "six"), self.symbol(program, "three")
            stub = re.search(r"^(\w+) <read@plt>", self.execute("objdump", "-d", program).out, re.M)
            drop_section_headers(program)
            answers = self.ask(program, [six.start + 1, three.start + 1, stub[1]])
            self.assertEqual([answer[:3] for answer in answers],
                             [six, ("", *three[1:]), ("read@plt", int(stub[1], 16), 16)])


class Symbols(LookupTest):
    def setUp(self):
        super().setUp()
        if os.uname().machine != "x86_64":
            self.skipTest("the program is for x86-64")
        self.library = self.compile("gcc", "symbols.s", "-shared", "-nostdlib")
        self.at = {symbol.name: symbol.start for symbol in self.symbols(self.library)}

    def test_sizes_aliases_and_labels(self):
        expected = (["alias"] * 16 + [""] * 16 + ["outer"] * 16 + ["inner"] * 16 + ["outer"] * 16
                    + [""] * 16 + ["label"] * 16 + [""] * 32 + ["jumper"] * 9)
        start = self.at["alias"]
        self.assertEqual(self.names(self.library, range(start, start + len(expected))), expected)

    def test_symbol_and_code_by_name(self):
        label, jumper, last, absent = self.ask(
            self.library, ["=label", "=jumper", "=two_of_two", "=absent"])
        self.assertEqual((label.start, jumper.code), (self.at["label"], "f30f1efa"))
        self.assertEqual(absent.name, "")
        self.assertRegex(last.code, "^eb..$")

    def test_only_a_vdso_lends_the_name_of_a_lone_jump(self):
        bodies = [self.at["label"] + 20, self.at["label"] + 36]
        self.execute("strip", self.library)
        self.assertEqual(self.names(self.library, bodies, "[vdso]"), ["jumper", ""])
        self.assertEqual(self.names(self.library, bodies), ["", ""])


class Stubs(LookupTest):
    def check(self, *flags, compiler="gcc", objdump="objdump"):
        """The calls that main() makes are known from its source."""
        program = self.compile(compiler, "stubs.c", "-O0", "-fno-builtin", *flags)
        main = re.search(r"<main>:\n(.+\n)+", self.execute(objdump, "-d", program).out)[0]
        targets = [int(target, 16) for target in re.findall(
            r"\t(?:call|bl)\s+(?:0x)?(\w+) <(?!__x86.get_pc)", main)]
        if compiler == "clang":
            # It calls that stub through a register.
            targets[3:] = [self.symbol(program, "chosen").start]
        answers = self.ask(program, targets)
        self.assertEqual([answer.name.removesuffix("@plt") for answer in answers],
                         ["labs", "atoi", "rand", "chosen"], flags)
        self.assertEqual([answer.start for answer in answers], targets, flags)
        self.assertEqual(self.ask(program, [target + 5 for target in targets])[0][:3],
                         answers[0][:3])
        self.assertTrue(all(answer.name.endswith("@plt") for answer in answers), (flags, answers))

    def each_linker(self, *flags):
        if os.uname().machine != "x86_64":
            self.skipTest("these are the stubs of x86")
        for linker in LINKERS:
            self.check(f"-fuse-ld={linker}", *flags)
            self.check(f"-fuse-ld={linker}", "-fno-pie", "-no-pie", "-Wl,-z,now", *flags)
        self.check("-fcf-protection", "-Wl,-z,ibtplt", *flags)
        self.check("-fcf-protection", "-fuse-ld=lld", "-Wl,-z,force-ibt", *flags)

    def test_x86_64(self):
        self.each_linker()

    def test_i386(self):
        self.each_linker("-m32")

    def test_arm64(self):
        self.need("llvm-objdump")
        for flags in ([], ["-Wl,-z,force-bti,-z,pac-plt"]):
            self.check("--target=aarch64-linux-gnu", "-fuse-ld=lld", "-shared", "-fPIC",
                       "-nostdlib", *flags, compiler="clang", objdump="llvm-objdump")

    def test_static_program_calls_what_is_chosen_at_run_time(self):
        program = self.compile("gcc", "stubs.c", "-static")
        plt = self.sections(program)[".plt"]
        names = self.names(program, range(plt.start, plt.start + plt.size))
        self.assertLessEqual({"chosen@plt", "strlen@plt"}, set(names))


class Embedded(LookupTest):
    def test_each_file_in_a_bundle_has_its_own_names(self):
        files = {name: self.compile("gcc", "named.c", "-g", f"-DNAME={name}", name=name)
                 for name in ("first", "second", "third")}
        padded = [path.read_bytes() + bytes(-path.stat().st_size % 4096) for path in files.values()]
        (self.dir / "joined").write_bytes(b"".join(padded))
        with zipfile.ZipFile(self.dir / "zipped", "w") as archive:
            for name, path in files.items():
                entry = zipfile.ZipInfo(name)
                entry.extra = bytes(-(archive.fp.tell() + 30 + len(name)) % 4096)
                archive.writestr(entry, path.read_bytes())
        for bundle in ("joined", "zipped"):
            content = (self.dir / bundle).read_bytes()
            wanted = [self.symbol(files[name], name) for name in ("second", "first", "third")]
            offsets = []
            for symbol in wanted:
                text = self.sections(files[symbol.name])[".text"]
                offsets.append(content.index(files[symbol.name].read_bytes())
                               + text.offset + symbol.start - text.start)
            *answers, header = self.ask(bundle, [f"+{offset + 1:x}" for offset in (*offsets, 0)])
            self.assertEqual([answer[:3] for answer in answers], wanted)
            self.assertEqual([answer.frames[-1][0] for answer in answers],
                             [symbol.name for symbol in wanted])
            self.assertEqual(header.name, "")

    def test_file_without_elf_is_refused(self):
        (self.dir / "text").write_bytes(b"text\x7fELF" * 4096)
        self.converse([self.tool, "text"], [], statuses=[1])
        self.assertEqual(self.said, "lookup: Exec format error\n")


class Go(LookupTest):
    is_slow = True

    def check(self, *flags, link="", **variables):
        """Stripped, it must have the functions and lines that its symbols and DWARF tell."""
        self.need("go")
        self.environment.update(GOCACHE=str(self.dir / "cache"), GOPATH=str(self.dir / "path"),
                                GOFLAGS="", GOTOOLCHAIN="local", **variables)
        self.execute("go", "build", *flags, f"-ldflags={link}", "-o", "full", PROGRAMS / "hello.go")
        program = shutil.copy(self.dir / "full", self.dir / "program")
        self.execute("strip", program)
        work = self.symbol("full", "main.work")
        functions = [each for each in self.symbols("full")
                     if each.size and re.match(r"(runtime|main)\.[a-zA-Z(]", each.name)
                     and not re.search(r"\[|^runtime\.e?text$", each.name)]
        self.assertGreater(len(functions), 500)
        addresses = [each.start + each.size // 2 for each in functions]
        for full, bare in zip(self.ask("full", addresses), self.ask(program, addresses)):
            self.assertEqual((bare.name, bare.start),
                             (full.name.removesuffix(".abi0").replace("·", "."), full.start))
        addresses = range(work.start, work.start + work.size)
        answers = self.ask(program, addresses)
        self.assertEqual([answer.line for answer in answers],
                         [answer.line for answer in self.ask("full", addresses)])
        self.assertIn([("", line_of("hello.go", "inlined")), ("main.work", "")],
                      [answer.frames for answer in answers])
        return program, work

    def test_stripped_program_has_its_own_table(self):
        program, work = self.check()
        drop_section_headers(program)
        self.assertEqual(self.names(program, [work.start]), ["main.work"])

    def test_position_independent_and_linked_externally(self):
        self.need("ld.lld")
        for link in ("", "-linkmode=external", "-linkmode=external -extldflags=-fuse-ld=lld"):
            self.check("-buildmode=pie", link=link)
