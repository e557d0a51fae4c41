"""Names for stripped code: debug files, unwind information and PLT stubs."""

import re
import shutil
import struct

from harness import Test

NAMED = {";six$": 60, ";three$": 30, ";one$": 10}
NAMELESS = {r";split\+0x[0-9a-f]+$": 100, ";(six|three|one)$": 0}


class Stripped(Test):
    def setUp(self):
        super().setUp()
        self.program = self.build("split.c", "-Wl,--build-id")
        self.addresses = {name: int(address, 16) for address, name in re.findall(
            r"^(\S+) [tT] (\S+)$", self.execute("nm", self.program).out, re.M)}
        self.execute("objcopy", "--only-keep-debug", self.program, "kept")
        other = self.build("split.c", "-Wl,--build-id", "-Dsix=wrong", name="other")
        self.execute("objcopy", "--only-keep-debug", other, "wrong")
        self.execute("strip", self.program)

    def test_samples_are_grouped_by_function(self):
        self.operf(self.program, 300)
        rows = self.report("-l", f"lib-image:{self.program}")["rows"][:3]
        self.assertEqual([int(row["address"], 16) for row in rows],
                         [self.addresses[name] for name in ("six", "three", "one")])
        self.assert_shares(self.folded(), {re.escape(row["symbol"]) + "$": share
                                           for row, share in zip(rows, NAMED.values())})

    def test_debuglink_is_followed_only_to_the_right_file(self):
        shutil.copy(self.dir / "kept", self.dir / "split.debug")
        self.execute("objcopy", "--add-gnu-debuglink=split.debug", self.program)
        shutil.copy(self.dir / "wrong", self.dir / "split.debug")
        self.operf(self.program, 300)
        self.assert_shares(self.folded(), NAMELESS)
        (self.dir / ".debug").mkdir()
        for place in ("split.debug", ".debug/split.debug"):
            shutil.copy(self.dir / "kept", self.dir / place)
            self.assert_shares(self.folded(), NAMED)
            (self.dir / place).unlink()

    def test_missing_debuginfod_library_is_mentioned_once(self):
        self.execute("strip", "other")
        self.operf("sh", "-c", "./split 20; ./other 20")
        (self.dir / "libdebuginfod.so.1").touch()
        self.environment.update(DEBUGINFOD_URLS=f"file://{self.dir}/server",
                                LD_LIBRARY_PATH=str(self.dir))
        self.assertEqual(self.opreport("-l").err.count("DEBUGINFOD_URLS is ignored"), 1)

    def test_build_id_finds_only_the_right_file(self):
        self.need_root()
        self.operf(self.program, 300)
        build_id = re.search(r"Build ID: (\w+)", self.execute("readelf", "-n", "kept").out)[1]
        installed = self.dir / f"lib/debug/.build-id/{build_id[:2]}/{build_id[2:]}.debug"
        installed.parent.mkdir(parents=True)
        private = ("unshare", "--mount", "sh", "-ec",
                   'mount -t overlay -o lowerdir=lib:/usr/lib none /usr/lib; exec "$@"', "sh")
        if self.execute(*private, "true", status=None).returncode:
            self.skipTest("cannot mount an overlay in a private namespace")
        for name, expected in (("wrong", []), ("kept", ["six"])):
            shutil.copy(self.dir / name, installed)
            report = self.execute(*private, *self.command_line("opreport", "-l")).out
            self.assertEqual(re.findall(r" (six|wrong)$", report, re.M), expected)


class Stubs(Test):
    def test_plt_stub_is_named_after_its_target(self):
        caller = self.build("caller.c", "-fno-builtin", "-Wl,-z,now")
        self.operf(caller, 500)
        rows = self.report("-l", f"lib-image:{caller}")["rows"]
        stubs = [row["symbol"] for row in rows if row["symbol"].endswith("@plt")]
        self.assertEqual(stubs[:1], ["labs@plt"], rows)


class OddFiles(Test):
    def test_damaged_sections_put_nothing_on_the_terminal(self):
        program = self.named("work")
        content = bytearray(program.read_bytes().replace(b".interp", b"\x1b[2Jerp"))
        # The first section claims to be in a group, and there is none.
        sections, size = struct.unpack_from("<Q10xH", content, 0x28)
        content[sections + size + 9] |= 0x02
        program.write_bytes(content)
        self.operf(program, 100)
        self.assertRegex(self.opreport("-l").err, r"\A(opreport: [^\x1b\n]*\n)*\Z")
