"""What a user puts in the way of the root daemon does not stop it, fill it or mislead it."""

import contextlib
import os
import re
import shutil
import subprocess
from pathlib import Path

from harness import PROGRAMS, UNPRIVILEGED, UserCodeTest, matching, stat_of

SECRET = "200000000 10 root's secret\n"
NOBODY = UNPRIVILEGED.get("user")
GROUP = 54321


class Guarded(UserCodeTest):
    def setUp(self):
        super().setUp()
        self.need_root()
        self.drop_privileges()
        self.user = {}

    @contextlib.contextmanager
    def acting_as(self, **user):
        self.user = {**UNPRIVILEGED, **user}
        try:
            yield
        finally:
            self.user = {}

    def users_file(self, source, name):
        path = Path(shutil.copy(source, self.home / name))
        os.chown(path, NOBODY, NOBODY)
        return path

    def mount(self, *arguments):
        if self.execute("mount", *arguments, status=None).returncode:
            self.skipTest("cannot mount")
        self.addCleanup(subprocess.run, ["umount", "--lazy", arguments[-1]], check=True)

    def assert_still_at_work(self):
        program = self.named("honest")
        pid = self.execute(program, 100).pid
        self.opcontrol("--dump")
        program.unlink()
        self.assertGreater(matching(self.folded(f"tgid:{pid}"), ";honest$"), 50)
        self.assertEqual(sum(self.status()["lost"].values()), 0)

    def images(self, pattern="*"):
        return list((self.session / "images").glob(pattern))


class Maps(Guarded):
    def setUp(self):
        super().setUp()
        self.build("jit.c")
        self.secret = self.dir / "secret"
        self.daemon = self.start("--frequency=2000", "--callgraph=0")

    def run_with(self, plant, by_root=False):
        """Run a JIT that writes no map, with something planted in its place."""
        with contextlib.nullcontext() if by_root else self.acting_as():
            process = self.hold("./jit", "anon", "wait", "run:0:150")
        path = Path(f"/tmp/perf-{process.pid}.map")
        self.addCleanup(path.unlink, missing_ok=True)
        self.secret.write_text(SECRET)
        self.secret.chmod(0o600)
        plant(path)
        self.finish(process)
        self.opcontrol("--dump")
        return self.folded(f"tgid:{process.pid}")

    def write_as_user(self, path, text):
        path.write_text(text)
        os.chown(path, NOBODY, NOBODY)

    def test_links_and_special_files(self):
        def move_secret(path):
            shutil.move(self.secret, path)

        for name, plant in (("symlink", lambda path: path.symlink_to(self.secret)),
                            ("root's", move_secret), ("FIFO", os.mkfifo),
                            ("device", lambda path: os.mknod(path, 0o20666, os.makedev(1, 5)))):
            with self.subTest(name):
                self.assert_shares(self.run_with(plant), {r";anon\+0x": 100, "secret": 0})
        self.assertEqual(self.log().count("its perf map is ignored"), 4)
        self.assertEqual(self.images("*.jit"), [])
        self.assert_still_at_work()

    def test_another_users_map_names_nothing(self):
        def plant(path):
            self.write_as_user(path, "200000000 10 planted\n")

        self.assert_shares(self.run_with(plant, by_root=True), {"planted": 0})
        self.assert_shares(self.run_with(plant), {";planted$": 100})

    def test_huge_sparse_map(self):
        def plant(path):
            self.write_as_user(path, "")
            os.truncate(path, 1 << 40)

        self.assert_shares(self.run_with(plant), {r";anon\+0x": 100})
        self.assertIn("a line of more than 64 KiB", self.log())
        self.assert_still_at_work()

    def parser(self):
        for pid in filter(str.isdigit, os.listdir("/proc")):
            with contextlib.suppress(OSError):
                if stat_of(pid)[::2] == ("opsight-parser", self.daemon):
                    return int(pid)
        self.fail("the daemon has no parser")

    def test_parser_is_confined_and_replaced_when_it_dies(self):
        def plant(path):
            self.write_as_user(path, "200000000 10 parsed\n")

        self.run_with(plant)
        parser = self.parser()
        status = dict(re.findall(r"(\w+):\t(.*)", Path(f"/proc/{parser}/status").read_text()))
        self.assertNotIn("0", status["Uid"].split() + status["Gid"].split())
        self.assertEqual((status["Seccomp"], status["NoNewPrivs"], int(status["CapPrm"], 16)),
                         ("2", "1", 0))
        self.assertEqual(os.listdir(f"/proc/{parser}/fd"), ["0"])
        self.execute("kill", "-KILL", parser)
        self.assert_shares(self.run_with(plant), {";parsed$": 100})


class Binaries(Guarded):
    is_slow = True

    def test_something_else_in_its_place(self):
        """The daemon is held up until the process has gone, so the path is all that it has."""
        secret = self.named("secret_code")
        secret.chmod(0o600)
        daemon = self.start("--frequency=2000", "--callgraph=0")
        for plant in (lambda path: path.symlink_to(secret), lambda path: os.link(secret, path),
                      lambda path: path.symlink_to("/dev/zero"), os.mkfifo):
            program = self.users_file(self.named("plain_code"), "program")
            self.execute("kill", "-STOP", daemon)
            with self.acting_as():
                pid = self.execute(program, 100).pid
            program.unlink()
            plant(program)
            self.execute("kill", "-CONT", daemon)
            self.opcontrol("--dump")
            self.assert_shares(self.folded(f"tgid:{pid}"), {r";program\+0x": 100})
            program.unlink()
        self.assertFalse(any(b"secret_code" in path.read_bytes() for path in self.images()))
        self.assert_still_at_work()

    def test_sparse_files_are_not_copied(self):
        self.start("--frequency=2000", "--callgraph=0")
        for size, expected in ((200 << 20, ";padded$"), (1 << 40, r";sparse\+0x")):
            program = self.users_file(self.named("padded"), "sparse")
            os.truncate(program, size)
            with self.acting_as():
                pid = self.execute(program, 100).pid
            self.opcontrol("--dump")
            self.assert_shares(self.folded(f"tgid:{pid}"), {expected: 100})
        self.assertFalse(any(path.stat().st_size >= 200 << 20 for path in self.images()))
        self.assertRegex(self.log(), "cannot keep a copy of .*/sparse.*mostly holes")
        self.assert_still_at_work()

    def test_a_user_has_only_a_share_of_the_store(self):
        """A sixteenth of the file system."""
        self.session.mkdir()
        self.mount("-t", "tmpfs", "-o", "size=1G,mode=755", "none", self.session)
        ours = [self.dir / "honest", *(self.home / f"bulky{number}" for number in range(4))]
        self.start("--frequency=2000", "--callgraph=0", "--image=" + ",".join(map(str, ours)))
        size = 25 << 20
        for number in range(4):
            program = self.users_file(self.named("bulky"), f"bulky{number}")
            program.write_bytes(program.read_bytes().ljust(size, bytes([number + 1])))
            with self.acting_as():
                pid = self.execute(program, 50).pid
            self.opcontrol("--dump")
        self.assertEqual(sum(path.stat().st_size == size for path in self.images()), 2)
        self.assertRegex(self.log(), "bulky3.*have their share")
        program.unlink()
        self.assertGreater(matching(self.folded(f"tgid:{pid}"), ";bulky$"), 50)
        self.assert_still_at_work()

    def test_copy_is_made_once_there_is_room_again(self):
        self.session.mkdir()
        self.mount("-t", "tmpfs", "-o", "size=128M,mode=755", "none", self.session)
        program = self.named("patient")
        self.start("--frequency=2000", "--callgraph=0", "--slice=100ms", f"--image={program}")
        filler = self.session / "filler"
        filler.write_bytes(bytes(115 << 20))
        self.execute(program, 100)
        self.opcontrol("--dump")
        self.assertRegex(self.log(), "cannot keep a copy of .*patient.*nearly full")
        filler.unlink()
        self.execute(program, 200)
        self.opcontrol("--dump")
        program.unlink()
        self.assert_shares(self.folded(f"lib-image:{program}"), {";patient$": 100})

    def test_mount_that_never_answers(self):
        if not os.access("/dev/fuse", os.W_OK) or not Path("/usr/include/fuse3").exists():
            self.skipTest("needs /dev/fuse and libfuse3-dev")
        mount = self.dir / "mount"
        mount.mkdir()
        self.execute("cc", "-D_FILE_OFFSET_BITS=64", PROGRAMS / "stuck_fs.c", "-lfuse3",
                     "-o", "stuck_fs")
        server = self.spawn("./stuck_fs", self.named("stuck"), mount)
        self.addCleanup(subprocess.run, ["umount", "--lazy", "--no-canonicalize", mount],
                        stderr=subprocess.DEVNULL)
        self.wait_until(lambda: str(mount) in Path("/proc/mounts").read_text()
                        or server.poll() is not None, "it is mounted")
        if server.returncode is not None:
            self.skipTest("cannot mount with FUSE")
        self.start("--frequency=2000", "--callgraph=0")
        try:
            with self.acting_as():
                for number in range(8):
                    pid = self.execute(mount / f"program{number}", 60).pid
                own = self.execute(self.users_file(self.named("own"), "own"), 100).pid
            self.wait_until(lambda: matching(self.folded(f"tgid:{own}"), ";own$") > 50,
                            "that user's other program is named")
            self.assert_shares(self.folded(f"tgid:{pid}"), {r";program7\+0x": 100})
            self.assertEqual(sum(self.status()["lost"].values()), 0)
        finally:
            server.kill()


class Group(Guarded):
    def as_member(self):
        return self.acting_as(extra_groups=[GROUP])

    def test_members_get_only_the_files_that_they_could_read(self):
        modes = {"public": 0o755, "theirs": 0o750, "run_only": 0o711, "denied": 0o705}
        for name, mode in modes.items():
            self.named(name).chmod(mode)
            os.chown(self.dir / name, 0, GROUP)
        self.named("hidden", name="private/hidden").parent.chmod(0o700)
        self.operf(f"--group={GROUP}", "sh", "-ec", f"""for program in {' '.join(modes)} private/*
            do ./$program 100; rm $program; done""")
        names = [*modes, "hidden"]
        self.assert_shares(self.folded(), {f";{name}$": 20 for name in names})
        with self.as_member():
            stacks = self.folded()
            self.assertIn("private to the user who recorded it", self.opreport("-l").err)
            readable = self.execute("sh", "-c", "cat session/images/*.file", status=1).out
        self.assertEqual([name for name in names if matching(stacks, f";{name}$")],
                         ["public", "theirs"])
        self.assertEqual([name for name in names if f"\0{name}\0" in readable],
                         ["public", "theirs"])
        with self.acting_as():
            self.assertIn("no permission", self.opreport(status=1).err)

    def test_members_get_only_the_jit_names_that_they_could_read(self):
        self.build("jit.c")
        (self.dir / "private").mkdir(0o700)
        self.operf(f"--group={GROUP}", "sh", "-ec", """./jit anon dump load:0:public run:0:100
            cd private; ../jit anon dump load:0:hidden run:0:100""")
        self.assert_shares(self.folded(), {";public$": 50, ";hidden$": 50})
        with self.as_member():
            self.assert_shares(self.folded(), {";public$": 50, ";hidden$": 0})

    def test_given_to_a_running_daemon_and_taken_back(self):
        self.start_counting()
        before = self.fault(100)
        self.opcontrol(f"--group={GROUP}")
        after = self.fault(200)
        self.opcontrol("--dump")
        with self.as_member():
            self.assert_touches(before, 100)
            self.assert_touches(after, 200)
            self.opcontrol("--stop", status=1)
            self.execute("flock", "--nonblock", "--shared", "session/lock", "true", status=66)
        self.opcontrol("--group=none")
        with self.as_member():
            self.assertIn("no permission", self.opreport(status=1).err)

    def test_directory_with_other_things_in_it_is_not_opened_up(self):
        self.session.mkdir(0o700)
        (self.session / "diary").touch()
        self.assertIn("not ours alone", self.operf(f"--group={GROUP}", "true").err)
        self.assertEqual(self.session.stat().st_mode & 0o777, 0o700)

    def test_unknown_group(self):
        self.assert_refused("operf", "--group=no-such-group", "true", saying="there is no group")
