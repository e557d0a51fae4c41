"""What the daemon costs with its default settings, by its own account in opcontrol --status."""

import concurrent.futures
import contextlib
import itertools
import json
import os
import pathlib
import re
import shutil
import subprocess
import tempfile
import threading
import time

from common import HERE, WORKLOAD, has_tools, show

CPUS = len(os.sched_getaffinity(0))
# Until the kernel's symbols and the workload's programs have been kept.
WARM_UP_S = 10
# Whole slices, so that each has its part in the figure.
LENGTH_S = 40
# A round outlasts a slice, so the first brings the memory that one takes.
PROCESSES = 50_000
ROUNDS_OF_PROCESSES = 4
MOST_MEMORY_MB = 32


class Daemon:
    """A daemon in an empty session directory, for the length of a `with` block.

    It copies stacks, so it samples only a cgroup in which this process is meanwhile."""

    def __init__(self, build: pathlib.Path, folder: pathlib.Path):
        self.session = folder / "daemon"
        self.command = [f"{build}/bin/opcontrol", f"--session-dir={self.session}"]
        mount = re.findall(r"^\S+ (\S+) cgroup2 ", open("/proc/mounts").read(), re.M)[0]
        own = re.findall(r"^0::(.*)", open("/proc/self/cgroup").read(), re.M)[0]
        self.home = pathlib.Path(mount + own)
        self.cgroup = pathlib.Path(tempfile.mkdtemp(prefix="opsight-bench-", dir=mount))

    def __enter__(self):
        shutil.rmtree(self.session, ignore_errors=True)
        subprocess.run([*self.command, "--start", f"--cgroup={self.cgroup}"], check=True,
                       capture_output=True)
        (self.cgroup / "cgroup.procs").write_text("0")
        return self

    def __exit__(self, *_):
        (self.home / "cgroup.procs").write_text("0")
        subprocess.run([*self.command, "--shutdown"], check=True, capture_output=True)
        self.cgroup.rmdir()

    def status(self) -> dict:
        return json.loads(subprocess.check_output([*self.command, "--status", "--format=json"]))

    def reading(self) -> dict[str, float]:
        """Running totals of the daemon and of the machine, and the daemon's memory."""
        status = self.status()
        lines = dict(line.split(None, 1) for line in open("/proc/stat"))
        user, nice, system, _, _, irq, softirq = map(int, lines["cpu"].split()[:7])
        if status["rate"]["slowdown"] != 1 or any(status["lost"].values()):
            raise RuntimeError(f"the daemon did not record all that it should: {status}")
        return {
            "cpu": status["cost"]["cpu_ns"] / 1e9,
            "busy": (user + nice + system + irq + softirq) / os.sysconf("SC_CLK_TCK"),
            "tasks": int(lines["processes"]),
            "memory": status["cost"]["memory_bytes"] / 2**20,
            "rings": status["cost"]["ring_bytes"] / 2**20,
        }


def change(before: dict[str, float], after: dict[str, float]) -> dict[str, float]:
    return {key: after[key] - before[key] for key in before}


@contextlib.contextmanager
def on_every_cpu(commands: list[list[str]], folder: pathlib.Path):
    """Keeps running the commands in turn, as many at once as there are CPUs."""
    turns = itertools.cycle(commands)
    is_over = threading.Event()

    def work():
        while not is_over.is_set():
            subprocess.run(next(turns), cwd=folder, stdout=subprocess.DEVNULL, check=True)

    with concurrent.futures.ThreadPoolExecutor(CPUS) as pool:
        workers = [pool.submit(work) for _ in range(CPUS)]
        try:
            yield
        finally:
            is_over.set()
        for worker in workers:
            worker.result()


def measure_under(commands: list[list[str]], build: pathlib.Path, folder: pathlib.Path) -> None:
    with Daemon(build, folder) as daemon, on_every_cpu(commands, folder):
        time.sleep(WARM_UP_S)
        before = daemon.reading()
        time.sleep(LENGTH_S)
        after = daemon.reading()
    spent = change(before, after)
    print(f"  {1e3 * spent['cpu']:.1f} ms for {spent['busy']:.1f} busy seconds and "
          f"{spent['tasks']:,} new tasks; {1e3 * before['cpu']:.0f} ms in the first {WARM_UP_S} s")
    show("its CPU, in percent of what it watches", 100 * spent["cpu"] / spent["busy"], 0.1)
    show(f"MB beside {after['rings']:.1f} MB of rings", after["memory"], MOST_MEMORY_MB)


def measure_steady(build: pathlib.Path, folder: pathlib.Path) -> None:
    print(f"The daemon with its defaults, and sqlite3 on each of {CPUS} CPUs for {LENGTH_S} s")
    if has_tools("sqlite3"):
        measure_under([WORKLOAD], build, folder)


def measure_build(build: pathlib.Path, folder: pathlib.Path) -> None:
    print(f"The daemon with its defaults, and cc on each of {CPUS} CPUs for {LENGTH_S} s")
    root = HERE.parent.parent
    compiler = ["cc", "-std=gnu11", "-O2", "-g", f"-I{root}", "-include", f"{build}/config.h", "-c"]
    sources = sorted([*root.glob("daemon/*.c"), *root.glob("libdb/*.c")])
    measure_under([[*compiler, str(source)] for source in sources], build, folder)


def measure_processes(build: pathlib.Path, folder: pathlib.Path) -> None:
    print(f"The daemon with its defaults, and {ROUNDS_OF_PROCESSES} x {PROCESSES:,} runs of true")
    with Daemon(build, folder) as daemon:
        readings = []
        for _ in range(ROUNDS_OF_PROCESSES):
            subprocess.run(["xargs", "-n1", f"-P{CPUS}", "true"], check=True,
                           input=b"x\n" * PROCESSES)
            readings.append(daemon.reading())
    spent = change(readings[0], readings[-1])
    print("  MB after each round: " + ", ".join(f"{one['memory']:.1f}" for one in readings))
    show("microseconds of its CPU for each process", 1e6 * spent["cpu"] / spent["tasks"])
    show("its CPU, in percent of what it watches", 100 * spent["cpu"] / spent["busy"])
    show("memory at the end, to that after a round",
         readings[-1]["memory"] / readings[0]["memory"], 1.1)
    show("most MB beside the rings", max(one["memory"] for one in readings), MOST_MEMORY_MB)
