"""What the system tests share: programs to profile, the commands, and cleaning up after them."""

import collections
import contextlib
import functools
import json
import os
import re
import select
import shutil
import signal
import subprocess
import tempfile
import time
import unittest
from pathlib import Path

PROGRAMS = Path(__file__).resolve().parent.parent / "programs"
COMMANDS = ("oprofiled", "opcontrol", "operf", "opimport", "opreport", "opannotate", "oparchive",
            "opgprof", "optop", "opserve", "opship")
# These have no session.
EVENT_COMMANDS = ("ocount", "ophelp")
SANITIZER_STATUS = 99
CGROUP_PREFIX = "opsight-test-"
# Seconds after which we call it a hang. No test depends on how long anything takes.
PATIENCE = 60

# Every page fault in user code is a sample, so the right count is known. The large ring takes
# whatever else the machine is doing.
EVERY_FAULT = ("--event=page-faults:1:0:0:1", "--ring-size=8M", "--max-cpu=none")

# Popen's arguments for a user without privileges: nobody, unless we are such a user ourselves.
UNPRIVILEGED = {"user": 65534, "group": 65534, "extra_groups": []} if os.geteuid() == 0 else {}


class Run:
    """The runner fills this in."""

    commands: Path
    scratch: Path


@functools.cache
def compiled(source, *flags):
    output = Path(tempfile.mkdtemp(dir=Run.scratch)) / "program"
    subprocess.run(["c++" if source.endswith(".cc") else "cc", "-O1", "-D_GNU_SOURCE", "-pthread",
                    "-fno-omit-frame-pointer", *flags, PROGRAMS / source, "-o", output], check=True)
    output.parent.chmod(0o755)
    return output


def may_sample(what, **user):
    return subprocess.run([compiled("probe.c"), what], **user).returncode == 0


@functools.cache
def obstacle_to_bpf(option):
    """Why this machine or build cannot serve the option. A verifier's refusal is no excuse."""
    if tuple(map(int, re.findall(r"\d+", os.uname().release)[:2])) < (6, 1):
        return "needs Linux 6.1"
    with tempfile.TemporaryDirectory(dir=Run.scratch) as session:
        said = subprocess.run([Run.commands / "operf", f"--session-dir={session}", "--callgraph",
                               option, "true"], text=True, capture_output=True).stderr
    found = re.search(r".*(no permission to load|CONFIG_|has no BPF|x86-64 or arm64).*", said)
    return found and found[0]


def stat_of(pid):
    """A process's name, state and parent."""
    name, rest = Path(f"/proc/{pid}/stat").read_bytes().split(b"(", 1)[1].rsplit(b")", 1)
    state, parent = rest.split()[:2]
    return os.fsdecode(name), state.decode(), int(parent)


def children():
    """The runner adopts orphans, so this includes the daemons that have detached."""
    found = {}
    for pid in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError, IndexError):
            name, _, parent = stat_of(pid)
            if parent == os.getpid():
                found[int(pid)] = name
    return found


def reap(pid):
    """Wait for a child, kill it if it hangs, and return its status as Popen would."""
    with open(os.pidfd_open(pid)) as exited:
        if not select.select([exited], [], [], PATIENCE)[0]:
            os.kill(pid, signal.SIGKILL)
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])


def end_children():
    """End all that we started. Returns a line for each daemon that crashed or hung."""
    crashes = []
    while found := children():
        for pid, name in found.items():
            os.kill(pid, signal.SIGTERM if name == "oprofiled" else signal.SIGKILL)
            os.kill(pid, signal.SIGCONT)
            status = reap(pid)
            if name == "oprofiled" and status not in (0, 1):
                crashes.append(f"oprofiled ended with status {status}")
    return crashes


def remove_cgroups(top):
    for directory, _, _ in os.walk(top, topdown=False):
        os.rmdir(directory)


def joining(cgroup):
    """Put before a command, this runs it in the cgroup."""
    return "sh", "-ec", 'echo $$ >"$0"/cgroup.procs; exec "$@"', cgroup


def sparing_strangers(argv):
    """The command line, with --unwind=fp if it would have the whole system sampled.

    The other methods copy stacks, and a test may aim those only at processes of its own."""
    for at, word in enumerate(argv):
        name = word.rpartition("/")[2]
        if "/" in word and name in ("oprofiled", "opcontrol", "operf"):
            break
    else:
        return argv
    values = dict(option.partition("=")[::2] for option in argv[at + 1:])
    if name == "oprofiled":
        samples_system = "--paused" not in values
    elif name == "opcontrol":
        samples_system = values.keys() & {"--start", "-s", "--cgroup", "--unwind"}
    else:
        samples_system = values.keys() & {"--system-wide", "-s"}
    if not samples_system or CGROUP_PREFIX in values.get("--cgroup", ""):
        return argv
    if values.get("--unwind", "fp") != "fp":
        raise AssertionError(f"this would copy the stacks of strangers: {argv}")
    return [*argv[:at + 1], "--unwind=fp", *argv[at + 1:]]


def matching(stacks, pattern):
    return sum(count for stack, count in stacks.items() if re.search(pattern, stack))


class Test(unittest.TestCase):
    """Each test has a directory, `dir`, in which everything runs, and in it a `session`."""

    maxDiff = None
    # Left to scripts/test --all.
    is_slow = False

    def setUp(self):
        self.dir = Path(tempfile.mkdtemp(dir=Run.scratch))
        self.addCleanup(shutil.rmtree, self.dir)
        self.dir.chmod(0o755)
        self.session = self.dir / "session"
        self.commands = Run.commands
        self.user = {}
        self.processes = []
        self.findings = self.dir / "sanitizers"
        self.findings.mkdir()
        self.findings.chmod(0o1777)
        self.environment = {**os.environ, "LC_ALL": "C"}
        for name in ("ASAN_OPTIONS", "UBSAN_OPTIONS"):
            self.environment[name] = (f"{os.environ.get(name, '')}:exitcode={SANITIZER_STATUS}"
                                      f":log_path={self.findings}/report")

    def tearDown(self):
        faults = end_children()
        for process in self.processes:
            with process:
                pass
        faults += [report.read_text(errors="replace") for report in self.findings.iterdir()]
        if faults:
            self.fail("\n".join(faults))

    # What a test needs

    def need_root(self):
        if os.geteuid() != 0:
            self.skipTest("needs root")

    def need_to_sample(self, what):
        if not may_sample(what, **self.user):
            self.skipTest(f"perf_event_open does not let this user sample the {what}")

    def need_tools(self, *tools):
        for tool in tools:
            if not shutil.which(tool):
                self.skipTest(f"needs {tool}")

    def need_bpf(self, option="--unwind=bpf"):
        self.need_root()
        self.need_to_sample("system")
        if obstacle := obstacle_to_bpf(option):
            self.skipTest(obstacle)

    def drop_privileges(self):
        """Go on as another user, with a copy of the commands and a home that are in reach."""
        self.commands = self.dir / "bin"
        self.commands.mkdir()
        for name in COMMANDS + EVENT_COMMANDS:
            shutil.copy(Run.commands / name, self.commands)
            (self.commands / name).chmod(0o755)
        self.home = self.dir / "home"
        self.home.mkdir()
        try:
            os.chown(self.home, UNPRIVILEGED.get("user", -1), -1)
            subprocess.run([compiled("probe.c")], **UNPRIVILEGED)
        except OSError as error:
            self.skipTest(f"cannot act as another user in {Run.scratch}: {error.strerror}")
        self.user = UNPRIVILEGED

    def new_cgroup(self):
        self.need_root()
        mounts = re.findall(r"^\S+ (\S+) cgroup2 rw", Path("/proc/mounts").read_text(), re.M)
        if not mounts:
            self.skipTest("needs a writable cgroup2 file system")
        if re.search(r"^\d+:.*perf_event.*:", Path("/proc/self/cgroup").read_text(), re.M):
            self.skipTest("the perf_event controller is not in the cgroup2 hierarchy")
        try:
            top = Path(tempfile.mkdtemp(prefix=CGROUP_PREFIX, dir=mounts[0]))
        except OSError as error:
            self.skipTest(f"cannot create a cgroup: {error.strerror}")
        self.addCleanup(remove_cgroups, top)
        (top / "below").mkdir()
        return top

    # Programs

    def build(self, source, *flags, name=None):
        path = self.dir / (name or Path(source).stem)
        path.parent.mkdir(exist_ok=True)
        return Path(shutil.copy(compiled(source, *flags), path))

    def named(self, function, *flags, name=None):
        return self.build("named.c", f"-DNAME={function}", *flags, name=name or function)

    def spawn(self, *argv):
        environment = dict(self.environment)
        # Our commands must not meet the ~/.oprofile of whoever runs the tests.
        if (Path(str(argv[0])).parent == self.commands
                and environment.get("HOME") == os.environ.get("HOME")):
            environment["HOME"] = str(self.dir)
        process = subprocess.Popen(
            sparing_strangers([str(word) for word in argv]), cwd=self.dir, env=environment,
            **self.user, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE,
            encoding="utf-8", errors="surrogateescape")
        self.processes.append(process)
        return process

    def finish(self, process, status=0):
        """Let a process go on to its end. It then has its output in `out` and `err`."""
        process.out, process.err = process.communicate(timeout=PATIENCE)
        self.assertNotIn("runtime error:", process.err)
        if status is not None:
            self.assertEqual(process.returncode, status, f"{process.args}: {process.err}")
        return process

    def execute(self, *argv, status=0):
        return self.finish(self.spawn(*argv), status)

    def expect_line(self, pipe, text):
        self.assertTrue(select.select([pipe], [], [], PATIENCE)[0], f"no line with '{text}'")
        self.assertIn(text, pipe.readline())

    def hold(self, *argv):
        """Start a program that waits for finish() before it does its work."""
        process = self.spawn(*argv)
        self.expect_line(process.stdout, "ready")
        return process

    def spawn_in(self, cgroup, *argv):
        return self.spawn(*joining(cgroup), *argv)

    def execute_in(self, cgroup, *argv):
        process = self.hold(*argv)
        (cgroup / "cgroup.procs").write_text(str(process.pid))
        return self.finish(process)

    def fault(self, count):
        """Take that many page faults in the function `touch`, and return the process's id."""
        if not (self.dir / "faults").exists():
            self.build("faults.c")
        return self.execute("./faults", count).pid

    @contextlib.contextmanager
    def stopped(self, pid):
        os.kill(pid, signal.SIGSTOP)
        self.wait_until(lambda: all(stat_of(tid)[1] == "T"
                                    for tid in os.listdir(f"/proc/{pid}/task")), "it stops")
        yield
        os.kill(pid, signal.SIGCONT)

    def wait_until(self, condition, what):
        deadline = time.monotonic() + PATIENCE
        while not condition():
            self.assertLess(time.monotonic(), deadline, f"waited in vain until {what}")
            time.sleep(0.01)

    # The commands

    def command_line(self, name, *arguments):
        return self.commands / name, f"--session-dir={self.session}", *arguments

    def command(self, name, *arguments, status=0):
        return self.execute(*self.command_line(name, *arguments), status=status)

    def opcontrol(self, *arguments, status=0):
        return self.command("opcontrol", *arguments, status=status)

    def operf(self, *arguments, status=0):
        self.need_to_sample("task")
        return self.command("operf", *arguments, status=status)

    def opreport(self, *arguments, status=0):
        return self.command("opreport", *arguments, status=status)

    def opannotate(self, *arguments, status=0):
        return self.command("opannotate", *arguments, status=status)

    def start(self, *settings, action="--start"):
        """Start the daemon, and return its process id."""
        self.need_to_sample("system")
        self.opcontrol(action, *settings)
        return self.status()["pid"]

    def start_counting(self, *settings, action="--start"):
        return self.start(*EVERY_FAULT, "--callgraph=0", *settings, action=action)

    def status(self):
        return json.loads(self.opcontrol("--status", "--format=json").out)

    def log(self):
        path = self.session / "samples/oprofiled.log"
        return path.read_text("utf-8", "surrogateescape")

    def files(self, pattern, session="current"):
        return sorted((self.session / "samples" / session).glob(pattern))

    def report(self, *arguments):
        return json.loads(self.opreport("--format=json", *arguments).out)

    def total(self, *arguments):
        return sum(event["samples"] for event in self.report(*arguments)["events"])

    def folded(self, *arguments):
        """Samples by stack; none if opreport says that it has none."""
        done = self.opreport("--format=folded", *arguments, status=None)
        if done.returncode:
            self.assertEqual(done.returncode, 1, done.err)
            self.assertRegex(done.err, "no samples")
        stacks = collections.Counter()
        for line in done.out.splitlines():
            stack, count = line.rsplit(" ", 1)
            stacks[stack] += int(count)
        return stacks

    def touches(self, pid, *arguments):
        return matching(self.folded(f"tgid:{pid}", *arguments), ";touch$")

    # Assertions

    def assert_shares(self, stacks, expected):
        """`expected` has, for each pattern, the percentage of `stacks` that should match it."""
        total = stacks.total()
        self.assertGreaterEqual(total, 100, stacks)
        for pattern, percent in expected.items():
            self.assertAlmostEqual(100 * matching(stacks, pattern) / total, percent,
                                   delta=min(10, 0.7 * percent),
                                   msg=f"/{pattern}/ in {stacks.most_common(8)}")

    def assert_rate(self, samples, milliseconds, hertz):
        """Loosely, since a host can hold up a virtual CPU and its timer."""
        expected = milliseconds * hertz / 1000
        self.assertTrue(0.6 * expected < samples < 1.6 * expected, f"{samples}, not {expected}")

    def assert_touches(self, pid, count, *arguments):
        """None is missing. The kernel may add a few faults of its own, as when it moves a page."""
        self.assertIn(self.touches(pid, *arguments), range(count, count + 10) if count else [0])

    def assert_accounted(self, counts):
        self.assertEqual(counts["received"],
                         counts["stored"] + counts["filtered"] + sum(counts["lost"].values()))

    def assert_refused(self, name, *arguments, saying):
        done = self.command(name, *arguments, status=1)
        self.assertEqual(done.out, "")
        self.assertRegex(done.err, r"\Ao[a-z]+: [^\n]+\n\Z")
        self.assertRegex(done.err, saying)


class UserCodeTest(Test):
    """Leaves out the kernel, whose share in a short run varies with the machine's load."""

    def folded(self, *arguments):
        return collections.Counter({stack: count
                                    for stack, count in super().folded(*arguments).items()
                                    if not stack.endswith("_[k]")})
