"""What the benchmarks share."""

import os
import pathlib
import re
import resource
import shutil
import statistics
import subprocess
import sys
import tempfile
import time

HERE = pathlib.Path(__file__).resolve().parent
WORKLOAD = ["sqlite3", ":memory:", f".read '{HERE}/work.sql'"]
COMPILER = ["g++", "-std=c++17", "-O2", "-c", "-o", "work.o"]


def has_tools(*tools: str) -> bool:
    missing = [tool for tool in tools if not shutil.which(tool)]
    if missing:
        print(f"  skipped: no {' or '.join(missing)}; see [bench] in packages.txt")
    return not missing


def own_cpu(command: list[str], folder: pathlib.Path) -> float:
    """Runs the command; returns the CPU seconds of all its threads, but not of its children."""
    with tempfile.TemporaryFile() as errors:
        process = subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL, stderr=errors)
        os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT)
        # This is clock_getcpuclockid(), which Python lacks.
        seconds = time.clock_gettime(~process.pid << 3 | 2)
        if process.wait():
            errors.seek(0)
            sys.exit(f"{command[0]} failed: {errors.read().decode(errors='replace')}")
    return seconds


def recorder_cpu(recorder: list[str], command: list[str], folder: pathlib.Path) -> float:
    """Records the command; returns the CPU seconds of the recorder with its helpers."""
    spent = folder / "spent"
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    own_cpu([*recorder, "bash", "-c", f'"$@"; times >{spent}', "bash", *command], folder)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    theirs = sum(60 * int(minutes) + float(seconds)
                 for minutes, seconds in re.findall(r"(\d+)m([\d.]+)s", spent.read_text()))
    return after.ru_utime + after.ru_stime - usage.ru_utime - usage.ru_stime - theirs


def cost_of(command: list[str]) -> tuple[float, float]:
    """Runs the command; returns its CPU seconds and its peak megabytes."""
    # time(1) is small; a child of this process would start out as large as Python.
    with subprocess.Popen(["time", "-f", "%M", *command], stdout=subprocess.DEVNULL,
                          stderr=subprocess.PIPE) as process:
        errors = process.stderr.read().decode() if process.stderr else ""
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        sys.exit(f"{command[0]} failed: {errors}")
    return usage.ru_utime + usage.ru_stime, int(errors.split()[-1]) / 1024


def size_of(path: pathlib.Path) -> int:
    return sum(file.stat().st_size for file in path.rglob("*") if file.is_file())


def medians(rounds: list[dict[str, float]]) -> dict[str, float]:
    return {key: statistics.median(one[key] for one in rounds) for key in rounds[0]}


def show(label: str, ratio: float, goal: float | None = None) -> None:
    verdict = "" if goal is None else f"  goal {goal:.3g}: {'met' if ratio <= goal else 'MISSED'}"
    print(f"  {label:<52}{ratio:8.3f}{verdict}", flush=True)
