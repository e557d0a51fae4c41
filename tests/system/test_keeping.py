"""Names come from the file that ran, whatever has become of it."""

import json
import os
import re
import shutil
import time

from harness import UserCodeTest, matching

NAMELESS = {r";program\+0x[0-9a-f]+$": 100, "_code": 0}
OLD = {";old_code$": 100, ";new_code$": 0}
BOTH = {";old_code$": 50, ";new_code$": 50}


class Kept(UserCodeTest):
    """The two versions have their function at the same offset, so a mix-up would show."""

    def setUp(self):
        super().setUp()
        self.old, self.new = self.named("old_code"), self.named("new_code")
        self.program = self.named("old_code", name="program")

    def copies(self, original):
        return [path for path in (self.session / "images").glob("*.file")
                if path.stat().st_size == original.stat().st_size
                and path.read_bytes() == original.read_bytes()]

    def script(self, text, *options):
        self.operf(*options, "sh", "-ec", text)
        return self.folded()

    def need_mounts(self, commands):
        self.need_root()
        done = self.execute("unshare", "--mount", "sh", "-ec", commands, status=None)
        if done.returncode:
            self.skipTest(f"cannot mount in a private namespace: {done.err.strip()}")


class Changes(Kept):
    is_slow = True

    def test_changed_after_the_run(self):
        self.operf(self.program, 200)
        self.new.replace(self.program)
        self.assert_shares(self.folded(), OLD)
        self.program.unlink()
        self.assert_shares(self.folded(), OLD)

    def test_two_versions_from_one_path(self):
        for replace in ("mv -f next", "cp next", "cp -p next"):
            with self.subTest(replace):
                shutil.copy(self.old, self.program)
                shutil.copy(self.new, self.dir / "next")
                for path in (self.program, self.dir / "next"):
                    os.utime(path, (1, 1))
                shutil.rmtree(self.session, ignore_errors=True)
                stacks = self.script(f"./program 300; {replace} program; ./program 300")
                self.assert_shares(stacks, BOTH)

    def test_changed_while_it_runs(self):
        for change in ("rm program", "mv program aside", "chmod 700 program",
                       "sleep 0.08; touch program"):
            with self.subTest(change):
                shutil.copy(self.old, self.program)
                shutil.rmtree(self.session, ignore_errors=True)
                self.assert_shares(self.script(
                    f"(sleep 0.1 | ./program 200) | (read ready; {change}); rm -f program"), OLD)

    def test_deleted_before_the_daemon_starts(self):
        self.need_root()
        process = self.hold(self.program, 200)
        self.new.replace(self.program)
        self.start("--frequency=4000", "--callgraph=0")
        self.finish(process)
        self.opcontrol("--stop")
        self.assert_shares(self.folded(f"tgid:{process.pid}"), OLD)

    def test_gone_before_its_samples_are_counted(self):
        """At this rate the daemon takes samples in only four times a second."""
        self.start_counting()
        faults = self.build("faults.c")
        process = self.hold(faults, 500)
        self.opcontrol("--dump")
        faults.unlink()
        self.finish(process)
        self.opcontrol("--stop")
        self.assert_touches(process.pid, 500)

    def test_overwritten_at_once_by_its_like(self):
        """Whatever comes after the write does not hide it."""
        self.start("--frequency=400", "--callgraph=0")
        for after in ("chmod 700 program", "./program 0; rm program"):
            shutil.copy(self.old, self.program)
            self.new.write_bytes(self.old.read_bytes().replace(b"old_code", b"new_code"))
            for path in (self.program, self.new):
                os.utime(path, (1, 1))
            self.execute("sh", "-ec", f"sleep 0.1 | ./program 15; cp -p new_code program; {after}")
        self.opcontrol("--stop")
        stacks = self.folded(f"lib-image:{self.program}")
        self.assertGreater(stacks.total(), 10)
        self.assertLess(matching(stacks, ";new_code$"), 2)

    def test_library_that_was_touched_long_before_its_first_sample(self):
        library = self.named("old_code", "-shared", "-fPIC", name="idle.so")
        self.start("--frequency=4000", "--callgraph=0")
        process = self.hold("python3", "-c", """import ctypes, sys
work = ctypes.CDLL(sys.argv[1]).old_code
print("ready", flush=True)
sys.stdin.read()
work(200)""", library)
        self.opcontrol("--dump")
        library.touch()
        self.opcontrol("--dump")
        self.finish(process)
        self.opcontrol("--stop")
        self.assert_shares(self.folded(f"lib-image:{library}"), OLD)

    def test_overwritten_before_the_daemon_sees_it(self):
        daemon = self.start("--frequency=4000", "--callgraph=0")
        self.execute("kill", "-STOP", daemon)
        first = f"tgid:{self.execute(self.program, 100).pid}"
        os.utime(self.new, (1, 1))
        self.execute("cp", "-p", self.new, self.program)
        second = f"tgid:{self.execute(self.program, 100).pid}"
        self.execute("kill", "-CONT", daemon)
        self.opcontrol("--stop")
        self.assert_shares(self.folded(first), NAMELESS)
        self.assertRegex(self.opreport("-l", first).err, f"no name in {self.program}: .*changed")
        self.assert_shares(self.folded(second), {";new_code$": 100})

    def test_library_replaced_by_one_that_looks_older(self):
        plugin = self.build("plugin.c")
        new = self.named("new_code", "-shared", "-fPIC", name="new.so")
        os.utime(new, (1, 1))
        self.start("--frequency=4000")
        for options in (["-p"], ["-p", "--remove-destination"]):
            self.named("old_code", "-shared", "-fPIC", name="plugin.so")
            process = self.hold(plugin, "cp", *options, new, "plugin.so")
            self.opcontrol("--dump")
            stacks = self.folded(f"tgid:{process.pid}", "lib-image:*/plugin.so")
            self.assertGreater(stacks.total(), 50)
            self.assertEqual(matching(stacks, "new_code"), 0)
            self.finish(process)

    def test_the_same_build_id_does_not_make_the_same_file(self):
        for name in ("old_code", "new_code"):
            self.named(name, "-Wl,--build-id=0x" + "5a" * 20)
        self.assert_shares(self.script("./old_code 200; ./new_code 200; rm *_code"), BOTH)

    def test_without_a_build_id(self):
        self.named("old_code", "-Wl,--build-id=none")
        self.assert_shares(self.script("./old_code 200; rm old_code"), OLD)

    def test_without_privileges(self):
        self.drop_privileges()
        self.session = self.home / "session"
        self.build("from_memory.c")
        self.named("new_code", "-shared", "-fPIC", name="new.so")
        self.assert_shares(self.script("""cp program home; cd home
            (sleep 0.1 | ./program 200) | (read ready; rm program)
            ../from_memory ../new.so 200 new_code"""), BOTH)


class Places(Kept):
    is_slow = True

    def test_container_that_has_gone(self):
        """Its path is that of another program here."""
        self.need_mounts("mount -t tmpfs none .")
        self.named("old_code", "-static")
        (self.dir / "box").mkdir()
        self.assert_shares(self.script(f"""unshare --mount --pid --fork sh -ec '
            mount -t tmpfs none box; mkdir -p box{self.dir}; cp old_code box{self.new}
            exec chroot box {self.new} 200'; rm old_code"""), OLD)

    def test_short_processes_in_a_container(self):
        """Most are gone before anything can look at them; their parent leads to the file."""
        self.need_mounts("mount -t tmpfs none .")
        (self.dir / "box").mkdir()
        self.build("faults.c")
        self.start_counting()
        process = self.hold("unshare", "--mount", "sh", "-ec", """mount -t tmpfs none box
            cp faults box; for i in 1 2 3 4 5 6 7 8; do box/faults 10 >/dev/null </dev/null; done
            echo ready; read line || :""")
        self.opcontrol("--stop")
        self.finish(process)
        self.assertIn(matching(self.folded("lib-image:*/box/faults"), ";touch$"), range(80, 90))

    def test_container_that_idles_and_then_ends_with_a_burst(self):
        self.need_mounts("mount -t tmpfs none .")
        (self.dir / "box").mkdir()
        self.start("--frequency=200", "--callgraph=0")
        process = self.hold("unshare", "--mount", "sh", "-ec",
                            "mount -t tmpfs none box; cp program box; exec box/program 30")
        time.sleep(3)
        self.finish(process)
        self.opcontrol("--stop")
        self.assertGreater(matching(self.folded(f"tgid:{process.pid}"), ";old_code$"), 1)

    def test_overlay(self):
        mount = """mount -t tmpfs none top; mkdir top/upper top/work
            mount -t overlay -o lowerdir=lower,upperdir=top/upper,workdir=top/work none merged"""
        for name in ("lower", "top", "merged"):
            (self.dir / name).mkdir()
        self.need_mounts(mount)
        shutil.move(self.program, self.dir / "lower")
        self.assert_shares(self.script(f"""unshare --mount sh -ec '{mount}
            merged/program 200; cp new_code merged/program; merged/program 200'"""), BOTH)

    def test_memfd(self):
        self.build("from_memory.c")
        self.named("new_code", "-shared", "-fPIC", name="new.so")
        self.assert_shares(self.script("""./from_memory old_code 200
            ./from_memory new.so 200 new_code; rm old_code new.so"""), BOTH)

    def test_library_within_a_larger_file(self):
        library = self.build("bundled.c", "-DLIBRARY", "-shared", "-fPIC", name="library")
        function = re.search(r"(\w+) T in_the_bundle", self.execute("nm", library).out)[1]
        (self.dir / "bundle").write_bytes(bytes(1 << 16) + library.read_bytes())
        self.build("bundled.c")
        self.assert_shares(self.script(f"./bundled bundle 65536 0x{function}; rm bundle library"),
                           {";in_the_bundle$": 100})

    def test_unmounting_is_not_refused(self):
        self.need_mounts("mount -t tmpfs none .")
        (self.dir / "disk").mkdir()
        # A file is held until it is kept, which new_code never is.
        operf = self.command_line("operf", f"--image={self.dir}/disk/old_code")
        # Any recorder outside this mount namespace keeps the disk busy for a while. Ours is
        # stopped, between two looks at a file, so that what it holds it holds for good.
        self.execute("unshare", "--mount", *operf, "sh", "-ec", """
            mount -t tmpfs none disk; cp old_code new_code disk
            disk/old_code 200; (sleep 0.1 | disk/new_code 0)
            trap 'kill -CONT $PPID' EXIT
            for try in $(seq 10); do
                kill -CONT $PPID; sleep 0.02; kill -STOP $PPID
                ls -l /proc/$PPID/fd | grep -q /disk/ || break
            done
            timeout 20 sh -c 'until umount disk; do sleep 0.1; done'""")
        self.assertGreater(matching(self.folded(), ";old_code$"), 400)

    def make_btrfs(self):
        if not shutil.which("mkfs.btrfs"):
            self.skipTest("needs btrfs-progs")
        (self.dir / "disk").mkdir()
        self.execute("truncate", "--size=512M", "image")
        self.execute("mkfs.btrfs", "image")
        self.need_mounts("mount -o loop image disk")

    def on_btrfs(self, script):
        return self.execute("unshare", "--mount", "sh", "-ec",
                            f"mount -o loop image disk\n{script}", self.commands).out

    def test_btrfs_snapshot_does_not_get_the_names_of_its_origin(self):
        self.make_btrfs()
        rows = json.loads(self.on_btrfs("""exec 3>&1 >/dev/null
            btrfs subvolume create disk/origin; cp old_code disk/origin/program
            btrfs subvolume snapshot disk/origin disk/copy; cp new_code disk/copy/program
            "$0"/operf -d session sh -c 'disk/origin/program 400; unshare --mount sh -ec \\
                "mount --bind disk/copy disk/origin; exec disk/origin/program 200"'
            "$0"/opreport --session-dir=session --format=json -l >&3"""))["rows"]
        for name, milliseconds in (("old_code", 400), ("new_code", 200)):
            self.assert_rate(sum(row["samples"] for row in rows if row["symbol"] == name),
                             milliseconds, 4000)

    def test_copy_on_btrfs_shares_the_blocks(self):
        self.make_btrfs()
        usage = self.on_btrfs("""head -c 4000000 /dev/urandom | cat program - >disk/program
            chmod +x disk/program; "$0"/operf -d disk/session disk/program 100 >/dev/null
            sync -f disk; btrfs filesystem du --raw -s disk/session/images | tail -1""")
        shared = int(usage.split()[2])
        self.assertGreaterEqual(shared, 4000000)


class Store(Kept):
    is_slow = True

    def test_only_what_was_sampled_is_kept_and_only_once(self):
        shutil.copy(self.old, self.dir / "twin")
        self.script("./old_code 100; ./twin 100; ./new_code 100",
                    "--image=old_code,twin")
        self.assertEqual([len(self.copies(path)) for path in (self.old, self.new)], [1, 0])

    def test_held_files_leave_descriptors_for_the_samples(self):
        for number in range(150):
            shutil.copy("/bin/true", self.dir / f"idle{number}")
        self.need_to_sample("task")
        # The rings take most of them, as on a machine with many CPUs.
        others = [f"--event=major-faults:{1000 + number}" for number in range(23)]
        limit = 40 + 26 * os.cpu_count()
        done = self.execute("prlimit", f"--nofile={limit}",
                            *self.command_line("operf", "--event=cpu-clock", *others,
                                               "--ring-size=64K", "--slice=100ms", "sh", "-ec"),
                            'for idle in idle*; do ./$idle; done; ./program 300; rm program')
        self.assertNotIn("Too many", done.err)
        self.assert_shares(self.folded("lib-image:*/program", "event:cpu-clock"), OLD)

    def test_large_file_that_is_deleted_is_kept_however_short_the_run(self):
        with self.program.open("ab") as file:
            file.write(b"x" * ((130 << 20) + 1))
        self.assert_shares(self.script("./program 300; rm program"), OLD)

    def test_copy_goes_with_the_last_session_that_needs_it(self):
        self.operf(self.old, 50)
        self.opcontrol("--save=first")
        for _ in range(2):
            self.operf(self.new, 50)
        other = self.named("other_code")
        self.operf(other, 50)
        self.assertEqual([len(self.copies(path)) for path in (self.old, self.new)], [1, 1])
        self.operf(other, 50)
        self.assertEqual([len(self.copies(path)) for path in (self.old, self.new)], [1, 0])

    def test_reset_frees_copies_and_the_daemon_makes_them_again(self):
        self.start("--frequency=4000", "--callgraph=0")
        self.execute(self.old, 50)
        self.opcontrol("--stop")
        self.opcontrol("--reset")
        self.assertEqual(self.copies(self.old), [])
        self.opcontrol("--start")
        for action in ("--reset", "--stop"):
            pid = self.execute(self.program, 100).pid
            self.opcontrol(action)
        self.program.unlink()
        self.assert_shares(self.folded(f"tgid:{pid}"), OLD)

    def test_damaged_session_stops_all_deleting(self):
        self.operf(self.old, 50)
        self.opcontrol("--save=first")
        self.files("*.slice", "first")[0].write_bytes(b"damaged")
        self.opcontrol("--reset")
        self.assertEqual(len(self.copies(self.old)), 1)

    def test_without_a_sound_copy_the_original_serves_while_it_is_the_same(self):
        self.operf(self.program, 200)
        copy, = self.copies(self.program)
        copy.unlink()
        copy.write_bytes(self.new.read_bytes())
        self.assert_shares(self.folded(), OLD)
        shutil.copy(self.new, self.program)
        self.assert_shares(self.folded(), NAMELESS)
        self.assertRegex(self.opreport("-l").err, "program: its copy .* is damaged.* has changed")

    def test_without_a_copy_the_file_may_be_elsewhere(self):
        self.operf(self.program, 200)
        self.copies(self.program)[0].unlink()
        for directory, source in (("wrong", self.new), ("right", self.old),
                                  (f"root{self.dir}", self.old)):
            (self.dir / directory).mkdir(parents=True)
            shutil.copy(source, self.dir / directory / "program")
        self.program.unlink()
        self.assert_shares(self.folded("--image-path=wrong"), NAMELESS)
        self.assert_shares(self.folded("--image-path=wrong,right"), OLD)
        self.assert_shares(self.folded("--root=root"), OLD)

    def test_copy_that_a_power_loss_has_spoilt_is_made_again(self):
        self.operf(self.program, 50)
        copy, = self.copies(self.program)
        copy.chmod(0o600)
        copy.write_bytes(bytes(copy.stat().st_size))
        self.operf(self.program, 50)
        self.assertEqual(self.copies(self.program), [copy])


class HugePages(UserCodeTest):
    def profile(self, mode, *flags):
        self.operf(self.build("remap.c", *flags), mode, 400)
        return self.folded()

    def test_code_that_is_copied_in_place_keeps_its_names(self):
        self.assert_shares(self.profile("copy"), {";moved$": 95})

    def test_other_code_in_its_place_does_not_get_them(self):
        self.assert_shares(self.profile("other"), {r";anon\+0x[0-9a-f]$": 100, "moved": 0})

    def test_copied_before_the_daemon_starts(self):
        for linker in filter(shutil.which, ("ld.bfd", "ld.lld")):
            program = self.build("remap.c", f"-fuse-ld={linker[3:]}", name=linker)
            process = self.hold(program, "copy", 600)
            self.start("--frequency=4000", "--callgraph=0")
            self.finish(process)
            self.opcontrol("--stop")
            self.assert_shares(self.folded(f"tgid:{process.pid}"), {";moved$": 95})


class Vdso(UserCodeTest):
    def check(self, *flags):
        self.operf(self.build("clock.c", *flags), 300)
        rows = self.report("-l", "lib-image:[vdso]")["rows"]
        self.assertRegex(rows[0]["symbol"], "clock_gettime")
        self.assertGreater(rows[0]["samples"], 100)

    def test_own(self):
        self.check()

    def test_32_bit(self):
        if self.execute("sh", "-c", "echo 'int main(){}' | cc -m32 -xc - && ./a.out",
                        status=None).returncode:
            self.skipTest("cannot build and run 32-bit programs")
        self.check("-m32")
