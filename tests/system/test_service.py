"""The configuration file, the service's store, and the daemon under an init system."""

import json
import os
import re
import select
import shutil
import signal
import socket
from pathlib import Path

from harness import COMMANDS, PATIENCE, Test, reap

SOURCE = Path(__file__).resolve().parents[2]
STORE = "/var/lib/oprofile"
# The service starts with its file's settings alone, so sparing_strangers() cannot reach it.
SPARING = "\nunwind=fp\n"

CLEAN = """\
event=cpu-clock
event=page-faults:1000
frequency=199
separate=lib,cpu
callgraph=9
ring-size=64K
roll-up=2h:1m,3d:10m
max-disk=2G
max-cpu=2%
keep=9d
image=/no/such file,/no/other#1
"""

OPROFILES = """\
SESSION_DIR=/no/such/directory
CHOSEN_EVENTS_1=page-faults:1000:0:1:1
CHOSEN_EVENTS_0=cpu-clock:1000000:0:1:1
CHOSEN_EVENTS_2=LEFT_OVER:1
NR_CHOSEN=2
SEPARATE_KERNEL=1
SEPARATE_LIB=0
SEPARATE_THREAD=0
SEPARATE_CPU=1
VMLINUX=none
IMAGE_FILTER=
BUF_SIZE=65536
CPU_BUF_SIZE=0
CALLGRAPH=5
KERNEL_RANGE=ffffffff81000000,ffffffff81600000
XENIMAGE=none
"""


class Configuration(Test):
    def setUp(self):
        super().setUp()
        self.file = self.dir / "daemonrc"

    def launch(self, text, *flags):
        self.need_to_sample("system")
        self.file.write_bytes(text.encode())
        self.command("oprofiled", "--config=daemonrc", *flags)
        return self.status()["settings"]

    def reloaded(self, text):
        self.file.write_bytes(text.encode())
        done = self.opcontrol("--reload", "--status", "--format=json")
        return json.loads(done.out)["settings"]

    def test_file_as_people_type_it(self):
        clean = self.launch(CLEAN, "--paused")
        self.assertEqual(
            (len(clean["events"]), clean["frequency"], clean["separate"], clean["image"]),
            (2, 199, "lib,cpu", "/no/such file,/no/other#1"))
        self.assertEqual(self.reloaded("")["frequency"], 97)
        for text in (
            CLEAN.replace("\n", "\r\n"),
            CLEAN.replace("\n", "\r"),
            "\ufeff" + CLEAN.rstrip(),
            CLEAN.replace("=", " \t= ").replace("\n", " \n\n  ").replace(",", " , "),
            re.sub("=(.*)", r'="\1" # a "comment"', CLEAN),
            re.sub("=(.*)", r" = '\1'", CLEAN),
            "# frequency=1\n; slice=1d\n" + CLEAN.replace("\n", " # slice=1d\n"),
            re.sub("(?m)^[^/\n]*", lambda key: key[0].upper(), CLEAN).replace("G-S", "G_S"),
            re.sub(r"(?<=\d)(?=[dGK%])", " ", CLEAN).replace("h:", "h : "),
            re.sub("(?m)^(?=.)", "--", CLEAN),
            "frequency=5\nno-vmlinux\ngroup=None\ncgroup=ALL\n" + CLEAN,
        ):
            with self.subTest(text):
                self.assertEqual(self.reloaded(text), clean)

    def test_shipped_file_shows_the_defaults(self):
        shipped = (SOURCE / "daemon/service/daemonrc").read_text()
        defaults = self.status()["settings"]
        self.assertEqual(self.launch(shipped, "--paused"), defaults)
        self.assertEqual(self.reloaded(re.sub(r"(?m)^#(?=\w)", "", shipped)), defaults)

    def test_oprofiles_file(self):
        settings = self.launch(OPROFILES, "--paused")
        self.assertEqual([event.split(":")[:2] for event in settings["events"]],
                         [["cpu-clock", "1000000"], ["page-faults", "1000"]])
        self.assertEqual((settings["separate"], settings["callgraph"], settings["image"]),
                         ("lib,kernel,cpu", 5, "all"))

    def test_mistake_is_named_with_its_line(self):
        for line, saying in (
            ("frequncy=5", "frequncy: there is no such setting"),
            ("Frequency = fast", "Frequency: 'fast' is not a number"),
            ("frequency=", "frequency: '' is not a number"),
            ("frequency 5", "frequency 5: a line has the form KEY=VALUE"),
            ("group='adm", "group: the closing quote is missing"),
            ("group='adm' staff", "group: 'staff' follows the closing quote"),
            ("group=no-such-group", "group: there is no group 'no-such-group'"),
            ("image=/bin/sh,daemonrc", "image: 'daemonrc' is not a full path"),
            ("SESSION_DIR=here", "SESSION_DIR: 'here' is not a full path"),
            ("SEPARATE_CPU=2", "SEPARATE_CPU: '2' is neither"),
            ("CHOSEN_EVENTS_0=nonsense", "CHOSEN_EVENTS_0: unknown event"),
            ("CHOSEN_EVENTS_24=cpu-clock", "CHOSEN_EVENTS_24: events are numbered"),
            ("NR_CHOSEN=1", "NR_CHOSEN: there is no CHOSEN_EVENTS_0"),
        ):
            with self.subTest(line):
                self.file.write_bytes(f"# first\r\n\r\n{line}\r\nslice=1s\r\n".encode())
                self.assert_refused("oprofiled", "--config=daemonrc",
                                    saying=re.escape(f"{self.file}:3: {saying}"))
        self.file.write_text(CLEAN, "utf-16")
        self.assert_refused("oprofiled", "--config=daemonrc", saying="save it as UTF-8")
        self.assert_refused("oprofiled", "--config=missing", saying="missing: No such file")
        self.assert_refused("oprofiled", "--config=.", saying="not a plain file")
        self.assertFalse(self.session.exists())

    def test_flags_override_the_file_after_a_reload_too(self):
        program = self.build("faults.c")
        settings = self.launch(CLEAN, "--paused", "--event=task-clock", "--image=faults")
        self.assertEqual((len(settings["events"]), settings["image"]), (1, str(program)))
        self.assertEqual(self.reloaded(CLEAN + "callgraph=3"), {**settings, "callgraph": 3})

    def test_file_names_the_session_directory(self):
        self.need_to_sample("system")
        self.file.write_text(f"session-dir={self.session}")
        self.execute(self.commands / "oprofiled", "--config=daemonrc", "--paused")
        self.file.write_text(f"session-dir={self.dir}/other")
        self.assert_refused("opcontrol", "--reload", saying="daemonrc:1: .* takes a restart")

    def test_bad_reload_leaves_the_recording_alone(self):
        settings = self.launch("event=page-faults:1:0:0:1\nring-size=8M\ncallgraph=0")
        for text, saying in (("callgraph=1\nslice=never", "daemonrc:2: slice: 'never'"),
                             ("cgroup=/no/such/cgroup", "/no/such/cgroup")):
            self.file.write_text(text)
            self.assert_refused("opcontrol", "--reload", saying=saying)
            self.assertIn(saying, self.log())
            self.assertEqual(self.status()["settings"], settings)
        pid = self.fault(100)
        self.opcontrol("--dump")
        self.assert_touches(pid, 100)

    def test_hangup_reloads(self):
        self.launch("frequency=50")
        self.file.write_text("frequency=60")
        os.kill(self.status()["pid"], signal.SIGHUP)
        self.wait_until(lambda: self.status()["settings"]["frequency"] == 60, "it reloads")

    def test_reload_needs_a_file(self):
        self.assert_refused("opcontrol", "--reload", saying="no daemon is running")
        self.start(action="--start-daemon")
        self.assert_refused("opcontrol", "--reload", saying="started without --config")


class Notification(Test):
    def test_ready_watchdog_and_stopping(self):
        self.need_to_sample("system")
        for address in (str(self.dir / "notify"), f"@{self.dir}"):
            with self.subTest(address), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
                manager.bind(re.sub("^@", "\0", address))
                manager.settimeout(PATIENCE)
                self.environment.update(NOTIFY_SOCKET=address, WATCHDOG_USEC="200000")
                daemon = self.spawn(*self.command_line("oprofiled", "--foreground", "--paused"))
                self.assertEqual([manager.recv(99) for _ in range(4)],
                                 [b"READY=1"] + 3 * [b"WATCHDOG=1"])
                daemon.terminate()
                while (state := manager.recv(99)) == b"WATCHDOG=1":
                    pass
                self.assertEqual(state, b"STOPPING=1")
                self.finish(daemon)

    def test_watchdog_is_not_fed_while_the_main_loop_hangs(self):
        self.need_to_sample("system")
        manager = self.enterContext(socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM))
        manager.bind(str(self.dir / "notify"))
        self.environment.update(NOTIFY_SOCKET=str(self.dir / "notify"), WATCHDOG_USEC="40000")
        self.start(action="--start-daemon")

        def goes_hungry():
            # The main thread waits a second for a client that says nothing.
            with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as client:
                client.connect(str(self.session / "control"))
                while select.select([manager, client], [], [], 0.4)[0] == [manager]:
                    manager.recv(99)
                return not select.select([client], [], [], 0)[0]

        self.wait_until(goes_hungry, "the feeding stops")
        manager.settimeout(PATIENCE)
        self.assertEqual(manager.recv(99), b"WATCHDOG=1")


class OwnMachine(Test):
    """In a mount namespace with an /etc, a /var/lib and a /run of its own."""

    def setUp(self):
        super().setUp()
        self.need_root()
        self.need_to_sample("system")
        self.prefix = ()
        (self.dir / "layers").mkdir()
        holder = self.spawn("unshare", "--mount", "--propagation=private", "sh", "-ec", """
            mount -t tmpfs none layers
            mkdir layers/upper layers/work
            mount -t overlay -o lowerdir=/etc,upperdir=layers/upper,workdir=layers/work none /etc
            mount -t tmpfs none /var/lib
            mount -t tmpfs none /run
            rm -rf /etc/oprofile /etc/init.d/opsight
            mkdir -p /etc/oprofile /etc/init.d
            echo ready
            read -r line""")
        if holder.stdout.readline() != "ready\n":
            self.skipTest(f"cannot make a mount namespace: {holder.stderr.read().strip()}")
        self.prefix = ("nsenter", f"--target={holder.pid}", "--mount", "--wd")
        self.root = Path(f"/proc/{holder.pid}/root")
        self.file = self.root / "etc/oprofile/daemonrc"
        self.session = Path(STORE)

    def spawn(self, *argv):
        return super().spawn(*self.prefix, *argv)

    def configure(self, text):
        self.file.write_text(text + SPARING)


class Service(OwnMachine):
    def frequency(self):
        return self.status()["settings"]["frequency"]

    def test_history_is_safe_from_old_habits(self):
        self.assert_refused("operf", "true", saying="service's history")
        self.start_counting()
        pid = self.fault(100)
        (self.dir / "link").symlink_to(STORE)
        for self.session in (STORE, "/var/lib/../lib/oprofile/", "link"):
            self.assert_refused("opcontrol", "--reset", saying="add --force")
            self.opcontrol("--shutdown")
            self.assert_refused("operf", "true", saying="service's history")
        self.assert_touches(pid, 100)
        self.assert_refused("opcontrol", "--stop", "--force", saying="goes with --reset")
        self.opcontrol("--reset", "--force")
        self.assertFalse(self.folded())

    def test_only_the_file_lasts(self):
        self.opcontrol("--frequency=11")
        self.assertEqual(self.frequency(), 11)
        self.configure("frequency=22\n")
        self.assertEqual(self.frequency(), 22)
        self.opcontrol("--no-vmlinux")
        self.assert_refused("opcontrol", "--frequency=33", saying="from /etc/oprofile/daemonrc")
        self.assertIn("until the service reloads", self.opcontrol("--start", "--frequency=33").err)
        self.assertEqual(self.frequency(), 33)
        self.opcontrol("--reload")
        self.assertEqual(self.frequency(), 22)
        self.opcontrol("--frequency=44")
        self.opcontrol("--shutdown")
        self.start()
        self.assertEqual(self.frequency(), 22)
        self.assertEqual(self.file.read_text(), "frequency=22\n" + SPARING)

    def test_bad_file_stops_only_the_service(self):
        for text, saying in (("nonsense=1", "daemonrc:1: nonsense"),
                             ("SESSION_DIR=/srv", f"daemonrc:1: .* make {STORE} a link to /srv")):
            self.configure(text)
            self.assert_refused("opcontrol", "--start", saying=saying)
            self.assert_refused("oprofiled", saying=saying)
        self.session = self.dir / "scratch"
        self.start("--frequency=55")
        self.assertEqual(self.frequency(), 55)
        self.assertEqual(self.file.read_text(), text + SPARING)

    def test_init_script(self):
        if not shutil.which("start-stop-daemon") or not Path("/lib/lsb/init-functions").exists():
            self.skipTest("needs start-stop-daemon and the LSB's init functions")
        script = "/etc/init.d/opsight"
        text = (SOURCE / "daemon/service/opsight.init.in").read_text()
        (self.root / script[1:]).write_text(text.replace("@bindir@", str(self.commands)))
        (self.root / script[1:]).chmod(0o755)
        self.configure("frequency=22")
        self.execute(script, "try-restart")
        self.execute(script, "status", status=3)
        self.assertIn("Starting the system-wide profiler", self.opcontrol("--start").err)
        pid = self.status()["pid"]
        self.execute(script, "start")
        self.execute(script, "status")
        self.configure("frequency=33")
        self.execute(script, "reload")
        self.configure("frequency=fast")
        self.assertIn("daemonrc:1", self.execute(script, "reload", status=1).err)
        self.assertEqual((self.status()["pid"], self.frequency()), (pid, 33))
        stopping = self.spawn(*self.command_line("opcontrol", "--shutdown"))
        # We stand in for init: the script waits until the process has been reaped.
        self.assertEqual(reap(pid), 0)
        self.assertIn("Stopping the system-wide profiler", self.finish(stopping).err)
        self.execute(script, "stop")
        self.execute(script, "start", status=1)
        self.execute(script, "status", status=3)


class Packaging(Test):
    def test_build_dependencies_agree(self):
        groups = dict(re.findall(r"(?ms)^\[(\w+)\]$(.*?)(?=^\[|\Z)",
                                 (SOURCE / "packages.txt").read_text()))
        field = re.search(r"(?m)^Build-Depends:((\n .*)*)", (SOURCE / "debian/control").read_text())
        declared = set(re.findall(r"(?m)^ ([^\s,]+)", field[1].replace("-compat", "")))
        essential = {"gcc", "libc6-dev", "make"}
        self.assertEqual(declared - set(groups["package"].split()),
                         set(groups["build"].split()) - essential)

    def test_unit_allows_the_system_calls_that_the_daemon_makes_by_number(self):
        if not shutil.which("systemd-analyze"):
            self.skipTest("needs systemd-analyze")
        unit = (SOURCE / "daemon/service/opsight.service.in").read_text()
        names = " ".join(re.findall(r"(?m)^SystemCallFilter=(.*)", unit)).split()
        for name in names:
            if name.startswith("@"):
                listing = self.execute("systemd-analyze", "syscall-filter", name).out
                names += re.findall(r"(?m)^ +([@\w-]+)$", listing)
        made = {call for part in ("daemon", "libdb", "libop")
                for path in (SOURCE / part).rglob("*.c")
                for call in re.findall(r"\bSYS_(\w+)", path.read_text())}
        self.assertIn("perf_event_open", made)
        self.assertEqual(made - set(names), set())

    def test_version_agrees(self):
        version = self.command("opcontrol", "--version").out.split()[-1]
        self.assertEqual((SOURCE / "debian/changelog").read_text().split()[1], f"({version})")

    def complete(self, name, word):
        shutil.copy(SOURCE / "utils/completion.bash", self.dir / name)
        script = f""". ./{name}; complete -p {name} >&2 || exit
                     COMP_WORDS=({name} {word}) COMP_CWORD=1
                     _opsight "$0"; echo "${{COMPREPLY[@]}}" """
        return self.execute("bash", "-c", script, self.commands / name).out.split()

    def test_completion(self):
        for name in COMMANDS:
            self.assertEqual(self.complete(name, "--sess"), ["--session-dir="])
        self.assertEqual(self.complete("opcontrol", "--star"), ["--start", "--start-daemon"])
        self.assertEqual(self.complete("opcontrol", "star"), [])
