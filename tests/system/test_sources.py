"""Source lines, inlined calls, and the files that hold them."""

import os
import random
import shutil
import struct
import zlib

from harness import PROGRAMS
from lookups import LookupTest, drop_section_headers, line_of

SOURCE = "inlining.cc"
CHECKOUT = "_ZN4shop8checkoutEi"
TOTAL = "_ZN4shop4TillIiE5totalEi"
# gcc gives it no linkage name.
SERVE = {"gcc": "shop::(anonymous namespace)::Clerk::serve",
         "clang": "_ZN4shop12_GLOBAL__N_15Clerk5serveEi"}
# Another build with the very same layout.
OTHER = "-DTOTAL=wrong"


def chain(compiler="gcc", call="outermost"):
    return [(TOTAL, line_of(SOURCE, "innermost")), (SERVE[compiler], line_of(SOURCE, "middle")),
            (CHECKOUT, line_of(SOURCE, call))]


class SourceTest(LookupTest):
    def make(self, *flags, compiler="gcc", name="program"):
        program = self.compile(compiler, SOURCE, "-g", "-fno-exceptions", "-ffunction-sections",
                               "-Wl,--gc-sections,--build-id", *flags, name=name)
        if name == "program":
            self.addresses = [address for each in self.symbols(program) if CHECKOUT in each.name
                              for address in range(each.start, each.start + each.size)]
        return program

    def split_off(self, program, name):
        self.execute("objcopy", "--only-keep-debug", program, name)
        self.execute("strip", program)
        return self.dir / name

    def assert_calls(self, *more, compiler="gcc", file="program", why=None):
        answers = self.ask(file, self.addresses, *more)
        self.assertIn(chain(compiler), [answer.frames for answer in answers], why)
        self.assertEqual({answer.frames[-1][0] for answer in answers}, {CHECKOUT}, why)
        self.assertEqual([answer.line for answer in answers],
                         [answer.frames[0][1] for answer in answers])
        self.assertNotIn(line_of(SOURCE, "discarded"), [answer.line for answer in answers], why)
        self.assertEqual(self.said, "")
        return answers

    def assert_nameless(self):
        for answer in self.ask("program", self.addresses):
            self.assertEqual((answer.name, answer.line, answer.frames), ("", "", []))


class Dwarf(SourceTest):
    is_slow = True

    def test_gcc(self):
        for flags in (["-gdwarf-3"], ["-gdwarf-4"], ["-gdwarf-5"], ["-gdwarf64"], ["-no-pie"],
                      ["-fdebug-types-section"]):
            self.make(*flags)
            answers = self.assert_calls(why=flags)
            self.assertIn(chain(call="cold"), [answer.frames for answer in answers], flags)

    def test_clang(self):
        for version in ("-gdwarf-4", "-gdwarf-5"):
            self.make(version, compiler="clang")
            self.assertNotIn(".debug_aranges", self.sections("program"))
            self.assert_calls(compiler="clang", why=version)

    def test_32_bit(self):
        self.make("-m32")
        self.assert_calls()

    def test_what_each_linker_discards_is_ignored(self):
        for linker in ("gold", "lld", "mold"):
            for version in ("-gdwarf-4", "-gdwarf-5"):
                self.make(f"-fuse-ld={linker}", version)
                self.assert_calls(why=(linker, version))

    def test_functions_of_a_discarded_section_are_ignored(self):
        """gold leaves each at its offset in the section, which here is within main()."""
        (self.dir / "many.c").write_text(
            "volatile int sink;\n"
            + "".join(f"void unused{i}(void) {{ sink = {i}; }}\n" for i in range(600))
            + f"int main(void) {{ {'sink = 1;' * 20} }}\n")
        for linker in ("bfd", "gold", "lld", "mold"):
            program = self.compile("gcc", self.dir / "many.c", "-g", "-Wl,--gc-sections",
                                   f"-fuse-ld={linker}")
            main = self.symbol(program, "main")
            for answer in self.ask(program, range(main.start, main.start + main.size)):
                self.assertEqual(answer.frames, [("main", f"{self.dir}/many.c:602")], linker)

    def test_link_time_optimisation(self):
        self.make("-flto")
        self.assert_calls()

    def test_relative_source_is_joined_with_the_compilation_directory(self):
        (self.dir / "src").mkdir()
        shutil.copy(PROGRAMS / "stubs.c", self.dir / "src")
        for version in ("-gdwarf-4", "-gdwarf-5"):
            self.execute("gcc", version, "src/stubs.c", "-o", "program")
            self.assertEqual(self.ask("program", ["=main"])[0].line.split(":")[0],
                             str(self.dir / "src/stubs.c"))

    def test_compressed_sections(self):
        self.make()
        for method in ("zlib", "zlib-gnu", "zstd"):
            if self.execute("objcopy", f"--compress-debug-sections={method}", "program", "packed",
                            status=None).returncode:
                self.skipTest(f"objcopy cannot compress with {method}")
            self.assertNotIn(TOTAL.encode(), (self.dir / "packed").read_bytes())
            self.assert_calls(file="packed", why=method)


class SplitDwarf(SourceTest):
    def assert_only_lines(self):
        frames = [answer.frames for answer in self.ask("program", self.addresses)]
        self.assertIn([("", line_of(SOURCE, "innermost"))], frames)
        self.assertEqual({function for calls in frames for function, _ in calls}, {""})
        self.assertRegex(self.said, r"\Alookup: .*\.dwo is missing or another build's\n\Z")

    def make_split(self, compiler, *flags):
        """The unit in question comes second, so that none of its tables starts a section."""
        self.need(compiler)
        common = (compiler, "-O2", "-g", "-gsplit-dwarf", "-ffunction-sections", *flags, "-c")
        self.execute(*common, "-Dmain=first", PROGRAMS / "split.c", "-o", "first.o")
        self.execute(*common, "-fno-exceptions", PROGRAMS / SOURCE, "-o", "unit.o")
        self.execute(compiler, "-Wl,--gc-sections", "first.o", "unit.o", "-o", "program")
        checkout = self.symbol("program", CHECKOUT)
        self.addresses = range(checkout.start, checkout.start + checkout.size)

    def test_dwo_and_dwp(self):
        self.need("llvm-dwp", "dwp")
        for compiler, version, packer in (("gcc", 4, "dwp"), ("gcc", 5, None),
                                          ("clang", 4, "llvm-dwp"), ("clang", 5, "llvm-dwp")):
            self.make_split(compiler, f"-gdwarf-{version}")
            self.assert_calls(compiler=compiler, why=(compiler, version))
            if packer:
                self.execute(packer, "first.dwo", "unit.dwo", "-o", "program.dwp")
                (self.dir / "unit.dwo").unlink()
                self.assert_calls(compiler=compiler, why=(compiler, version, packer))

    def test_dwo_with_type_units(self):
        for compiler in ("gcc", "clang"):
            self.make_split(compiler, "-gdwarf-5", "-fdebug-types-section")
            self.assert_calls(compiler=compiler, why=compiler)

    def test_wrong_dwo_and_fifo_leave_only_lines(self):
        self.make_split("gcc", OTHER)
        wrong = (self.dir / "unit.dwo").read_bytes()
        self.make_split("gcc")
        (self.dir / "unit.dwo").write_bytes(wrong)
        self.assert_only_lines()
        (self.dir / "unit.dwo").unlink()
        os.mkfifo(self.dir / "unit.dwo")
        os.mkfifo(self.dir / "program.dwp")
        self.assert_only_lines()


class DebugFiles(SourceTest):
    def link(self):
        debug = self.split_off(self.make(), "program.debug")
        self.execute("objcopy", "--add-gnu-debuglink=program.debug", "program")
        return debug

    def serve(self, debug, build_id):
        if "define HAVE_DEBUGINFOD" not in (self.commands.parent / "config.h").read_text():
            self.skipTest("this build is without debuginfod")
        served = self.dir / f"server/buildid/{build_id}/debuginfo"
        served.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(debug, served)
        shutil.rmtree(self.dir / "cache", ignore_errors=True)
        self.environment.update(DEBUGINFOD_URLS=f"file://{self.dir}/server",
                                DEBUGINFOD_CACHE_PATH=str(self.dir / "cache"))

    def test_debuglink_counts_from_where_the_program_ran(self):
        self.link()
        (self.dir / "kept").mkdir()
        (self.dir / "program").rename(self.dir / "kept/copy")
        self.assert_calls(self.dir / "program", file="kept/copy")

    def test_refused_debug_file_is_named(self):
        debug = self.link()
        (self.dir / ".debug").mkdir()
        (self.dir / ".debug/program.debug").write_bytes(debug.read_bytes() + b"more")
        self.assert_calls(self.dir / "program")
        debug.unlink()
        self.assertEqual(set(self.names("program", self.addresses, self.dir / "program")), {""})
        self.assertRegex(self.said, r"\Alookup: .*/\.debug/program.debug is not used for .*\n\Z")
        (self.dir / ".debug/program.debug").unlink()
        self.ask("program", self.addresses, shutil.copy(self.dir / "program", debug))
        self.assertEqual(self.said, "")

    def test_odd_files_in_place_of_a_debug_file(self):
        debug = self.link()
        os.truncate(debug, 7 << 30)
        for replace in (os.mkfifo, lambda path: path.symlink_to("/dev/zero"), os.mkdir):
            self.assertEqual(set(self.names("program", self.addresses, self.dir / "program")), {""})
            debug.unlink()
            replace(debug)
        self.assert_nameless()

    def test_right_checksum_does_not_excuse_other_code(self):
        other = self.split_off(self.make("-O1", name="other"), "other.debug")
        self.split_off(self.make(), "program.debug")
        (self.dir / "link").write_bytes(b"other.debug\0"
                                        + struct.pack("<I", zlib.crc32(other.read_bytes())))
        self.execute("objcopy", "--add-section=.gnu_debuglink=link", "program")
        self.assertEqual(set(self.names("program", self.addresses, self.dir / "program")), {""})

    def test_debuginfod(self):
        debug = self.split_off(self.make(), "debug")
        build_id = self.build_id(debug)
        self.assert_nameless()
        self.serve(debug, build_id)
        self.assert_calls()
        self.assertEqual(self.assert_calls(build_id, file="--id")[0].code, "")
        self.assertEqual(self.names("--id", ["=main"], build_id), ["main"])
        drop_section_headers(self.dir / "program")
        self.assert_calls()

    def test_debuginfod_serves_the_wrong_file(self):
        build_id = self.build_id(self.split_off(self.make(), "debug"))
        self.serve(self.make(OTHER, name="other"), build_id)
        self.assert_nameless()
        self.serve(self.make("-O1", f"-Wl,--build-id=0x{build_id}", name="forged"), build_id)
        self.assert_nameless()
        self.assertRegex(self.said, r"\Alookup: .* but other code, and is not used\n\Z")

    def test_mini_debug_info(self):
        self.need("xz")
        self.split_off(self.make(), "mini")
        self.execute("strip", "--strip-debug", "mini")
        self.execute("xz", "mini")
        self.execute("objcopy", "--add-section=.gnu_debugdata=mini.xz", "program")
        self.assertEqual(set(self.names("program", self.addresses)), {CHECKOUT, CHECKOUT + ".cold"})

    def share(self, link, *flags):
        self.need("dwz")
        shutil.copy(self.make(*flags), self.dir / "twin")
        self.execute("dwz", "-m", "shared", "-M", link, "program", "twin")
        return self.dir / "shared"

    def test_dwz(self):
        for link in (self.dir / "shared", "shared"):
            shared = self.share(link)
            self.assertNotIn(TOTAL.encode(), (self.dir / "program").read_bytes())
            self.assert_calls(self.dir / "program")
        self.serve(shared, self.build_id(shared))
        shared.unlink()
        self.assert_calls()

    def test_wrong_dwz_file_and_fifo_lend_no_names(self):
        wrong = self.share(self.dir / "shared", OTHER).read_bytes()
        shared = self.share(self.dir / "shared")
        for replace in (lambda path: path.write_bytes(wrong), os.mkfifo):
            shared.unlink()
            replace(shared)
            frames = [frame for answer in self.ask("program", self.addresses)
                      for frame in answer.frames]
            self.assertIn(("", line_of(SOURCE, "innermost")), frames)
            self.assertRegex(self.said, "shared is missing or another build's")


class Damage(SourceTest):
    ROUNDS = int(os.environ.get("OPSIGHT_DAMAGE_ROUNDS", 60))

    def damage(self, victim, asked="program"):
        """Change a few bytes of the headers or of one section, many times over."""
        content = victim.read_bytes()
        targets = [(0, 1024), (len(content) - 2048, 2048)] + [
            (section.offset, section.size) for name, section in self.sections(victim).items()
            if section.size and "bss" not in name and name != ".text"]
        questions = [f"{address:x}" for section in self.sections(asked).values()
                     if "X" in section.flags for address in range(
                         section.start, section.start + section.size, section.size // 200 + 3)]
        for seed in range(self.ROUNDS):
            rng = random.Random(seed)
            changed = bytearray(content)
            start, size = rng.choice(targets)
            for _ in range(rng.choice((1, 4, 32))):
                at = (start + rng.randrange(rng.choice((size, min(size, 96))))) % len(content)
                new = rng.choice((b"\0", b"\xff" * 4, b"\x80", rng.randbytes(1), rng.randbytes(1)))
                changed[at:at + len(new)] = new
            victim.write_bytes(changed)
            with self.subTest(seed=seed):
                self.converse([self.tool, self.dir / asked], questions, statuses=(0, 1))
                self.assertRegex(self.said, r"\A(lookup: .*\n)*\Z")
        victim.write_bytes(content)

    def test_program(self):
        self.damage(self.make())
        self.damage(self.make("-gdwarf-4", "-gz", "-rdynamic"))
        self.damage(self.make("-fuse-ld=lld", compiler="clang"))

    def test_split_dwarf(self):
        self.need("llvm-dwp")
        self.damage(self.make("-gsplit-dwarf", compiler="clang"))
        dwo, = self.dir.glob("*.dwo")
        self.damage(dwo)
        self.execute("llvm-dwp", dwo, "-o", "program.dwp")
        self.damage(self.dir / "program.dwp")

    def test_go(self):
        self.need("go")
        self.environment.update(GOCACHE=str(self.dir / "cache"), GOPATH=str(self.dir / "path"))
        self.execute("go", "build", "-ldflags=-s -w", "-o", "program", PROGRAMS / "hello.go")
        self.damage(self.dir / "program")
