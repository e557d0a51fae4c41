"""Measures Opsight against its peers and prints ratios.

Usage, as root: run.py BUILD_DIR [SECTION]...; by default all sections.

Only ratios within one run mean anything. A goal that is missed is marked, and is no failure:
the machine may be busy.
"""

import json
import os
import pathlib
import select
import shutil
import signal
import subprocess
import sys
import tempfile
import time

import daemon
import fleet
import history
import imports
import page
import stacks
from common import COMPILER, HERE, WORKLOAD, has_tools, medians, own_cpu, show, size_of

ROUNDS = 3
PERIOD_NS = "100000"

# For the compiler, operf's default rate of 4 kHz.
COMPILER_PERIOD_NS = "250000"
SMALL_SOURCE = "#include <vector>\nint sum(std::vector<int> v) { v.push_back(1); return v[0]; }\n"
SHORT_ROUNDS = 7
# perf can take many minutes to find source lines.
LONGEST_REPORT_S = 60

# Name, sampled addresses per image, and samples per turn on a CPU.
STREAMS = [
    ("tight loops", 8, 30),
    ("spread like the workload", 2048, 30),
    ("the same, a new process every sample", 2048, 1),
]
REPLAY_LENGTHS_S = (10, 100)


def group_cpu(group: int) -> float:
    """The CPU seconds of a process group's members, and of the children they have waited for."""
    ticks = 0
    for stat in pathlib.Path("/proc").glob("[0-9]*/stat"):
        try:
            fields = stat.read_bytes().rsplit(b")", 1)[1].split()
        except (OSError, IndexError):
            continue
        if int(fields[2]) == group:
            ticks += sum(map(int, fields[11:15]))
    return ticks / os.sysconf("SC_CLK_TCK")


def whole_cpu(command: list[str], folder: pathlib.Path) -> tuple[float, bool]:
    """Returns the CPU seconds of a command with its helpers, and whether it had to be stopped."""
    with tempfile.TemporaryFile() as errors:
        process = subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL, stderr=errors,
                                   start_new_session=True)
        is_late = True
        try:
            with open(os.pidfd_open(process.pid)) as exited:
                is_late = not select.select([exited], [], [], LONGEST_REPORT_S)[0]
            if is_late:
                return group_cpu(process.pid), True
        finally:
            if is_late:
                os.killpg(process.pid, signal.SIGKILL)
                process.wait()
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode:
            errors.seek(0)
            sys.exit(f"{command[0]} failed: {errors.read().decode(errors='replace')}")
    return usage.ru_utime + usage.ru_stime, False


def run_opsight(build: pathlib.Path, folder: pathlib.Path) -> dict[str, float]:
    session = folder / "oprofile_data"
    shutil.rmtree(session, ignore_errors=True)
    return {
        "record": own_cpu([f"{build}/bin/operf", f"-ecpu-clock:{PERIOD_NS}", *WORKLOAD], folder),
        "report": own_cpu([f"{build}/bin/opreport", "-l"], folder),
        "bytes": size_of(session / "samples"),
        "kept": size_of(session / "images"),
    }


def run_perf(folder: pathlib.Path) -> dict[str, float]:
    """perf keeps its cache of binaries from round to round, while we start from nothing."""
    perf = ["perf", "--buildid-dir", f"{folder}/build-ids"]
    return {
        "record": own_cpu([*perf, "record", "-e", "cpu-clock", "-c", PERIOD_NS, *WORKLOAD], folder),
        "report": own_cpu([*perf, "report", "--stdio"], folder),
        "bytes": (folder / "perf.data").stat().st_size,
    }


def measure_sqlite(build: pathlib.Path, folder: pathlib.Path) -> None:
    print(f"sqlite3 at 10 kHz, flat (median of {ROUNDS})")
    if not has_tools("perf", "sqlite3"):
        return
    rounds = [(run_opsight(build, folder), run_perf(folder)) for _ in range(ROUNDS)]
    ours, perf = (medians(list(side)) for side in zip(*rounds))
    for name, side in (("Opsight", ours), ("perf", perf)):
        print(f"  {name}: record {side['record']:.3f} s, report {side['report']:.3f} s, "
              f"{side['bytes']:,.0f} bytes")
    print(f"  (images/, with binaries and the kernel's symbols: {ours['kept']:,.0f} bytes)")
    show("CPU to record and report, to perf's",
         (ours["record"] + ours["report"]) / (perf["record"] + perf["report"]), 1 / 3)
    show("samples/ to perf.data", ours["bytes"] / perf["bytes"], 1 / 20)


def recorders(build: pathlib.Path, folder: pathlib.Path) -> tuple[list[str], list[str]]:
    """operf and perf, to record a command alike."""
    return ([f"{build}/bin/operf", f"-ecpu-clock:{COMPILER_PERIOD_NS}"],
            ["perf", "--buildid-dir", f"{folder}/build-ids", "record", "-e", "cpu-clock",
             "-c", COMPILER_PERIOD_NS])


def measure_compiler(build: pathlib.Path, folder: pathlib.Path) -> None:
    print(f"Reports on g++ at 4 kHz, flat (median of {ROUNDS}; perf by line once)")
    if not has_tools("perf", "g++"):
        return
    shutil.rmtree(folder / "oprofile_data", ignore_errors=True)
    for recorder in recorders(build, folder):
        own_cpu([*recorder, *COMPILER, f"{HERE}/work.cc"], folder)
    opreport = f"{build}/bin/opreport"
    perf = ["perf", "--buildid-dir", f"{folder}/build-ids", "report", "--stdio"]
    commands = {"symbols": [opreport, "-l"], "lines": [opreport, "--by=line"], "perf": perf}
    cost = medians([{name: whole_cpu(command, folder)[0] for name, command in commands.items()}
                    for _ in range(ROUNDS)])
    perf_lines, was_stopped = whole_cpu([*perf, "--sort", "srcline"], folder)
    report = json.loads(subprocess.check_output([opreport, "--by=file", "--format=json"],
                                                cwd=folder, stderr=subprocess.DEVNULL))
    with_lines = sum(row["percent"] for row in report["rows"] if "file" in row)
    print(f"  {report['stored']:,} samples, {with_lines:.0f}% with source lines")
    print(f"  Opsight: by symbol {cost['symbols']:.3f} s, by line {cost['lines']:.3f} s")
    print(f"  perf: by symbol {cost['perf']:.3f} s, by line {perf_lines:.3f} s" +
          (f" when it was stopped after {LONGEST_REPORT_S} s" if was_stopped else ""))
    show("CPU of opreport -l, to perf report's", cost["symbols"] / cost["perf"], 1 / 3)
    show("CPU of a report by line, to perf's" + (" (at most)" if was_stopped else ""),
         cost["lines"] / perf_lines, 1 / 10)


def record_briefly(recorder: list[str], folder: pathlib.Path) -> dict[str, float]:
    shutil.rmtree(folder / "oprofile_data", ignore_errors=True)
    start = time.monotonic()
    cpu = own_cpu([*recorder, *COMPILER, "small.cc"], folder)
    return {"cpu": cpu, "wall": time.monotonic() - start}


def measure_short_run(build: pathlib.Path, folder: pathlib.Path) -> None:
    """perf keeps its cache of binaries from round to round, while we start from nothing."""
    print(f"A short run of g++ into an empty session directory (median of {SHORT_ROUNDS})")
    if not has_tools("perf", "g++"):
        return
    (folder / "small.cc").write_text(SMALL_SOURCE)
    rounds = [[record_briefly(recorder, folder) for recorder in (*recorders(build, folder), [])]
              for _ in range(SHORT_ROUNDS)]
    ours, perf, alone = (medians(list(side)) for side in zip(*rounds))
    print(f"  g++ alone: wall {alone['wall']:.3f} s")
    for name, side in (("operf", ours), ("perf record", perf)):
        print(f"  {name}: own CPU {side['cpu']:.3f} s, wall {side['wall']:.3f} s")
    show("operf's CPU, to perf record's", ours["cpu"] / perf["cpu"], 1)
    show("operf's wall time, to perf record's", ours["wall"] / perf["wall"], 1)


def replay(build: pathlib.Path, folder: pathlib.Path, *arguments: int) -> dict[str, float]:
    session = folder / "replayed"
    shutil.rmtree(session, ignore_errors=True)
    result = json.loads(subprocess.check_output(
        [build / "tests/bench/replay", session, *map(str, arguments)]))
    cost = {part: result[f"{part}_ns"] / result["samples"]
            for part in ("decoding", "recording", "sealing")}
    return cost | {
        "path_ratio": cost["recording"] / cost["decoding"],
        "whole_ratio": (cost["recording"] + cost["sealing"]) / cost["decoding"],
        "peak_mb": result["peak_kb"] / 1024,
    }


def measure_replay(build: pathlib.Path, folder: pathlib.Path, name: str, *shape: int) -> None:
    print(f"Replay of 64 CPUs and 5,000 processes, {name} (median of {ROUNDS})")
    rounds = [[replay(build, folder, length, *shape) for length in REPLAY_LENGTHS_S]
              for _ in range(ROUNDS)]
    short, long = (medians(list(side)) for side in zip(*rounds))
    print("  per sample: decoding alone {decoding:.1f} ns, recording {recording:.1f} ns, "
          "sealing {sealing:.1f} ns; peak {peak_mb:.0f} MB".format(**long))
    show("recording to decoding alone", long["path_ratio"], 10)
    show("recording and sealing to decoding alone", long["whole_ratio"], 10)
    show("that ratio, to the same at a tenth of the length",
         long["whole_ratio"] / short["whole_ratio"])
    show("peak memory, to that at a tenth of the length", long["peak_mb"] / short["peak_mb"])


def measure_replays(build: pathlib.Path, folder: pathlib.Path) -> None:
    for stream in STREAMS:
        measure_replay(build, folder, *stream)


# The daemon's come first: perf links files into its cache, and the daemon takes more care of a
# file for ten minutes after any change.
SECTIONS = {
    "steady": daemon.measure_steady,
    "build": daemon.measure_build,
    "processes": daemon.measure_processes,
    "sqlite": measure_sqlite,
    "stacks": stacks.measure_stacks,
    "stolen": stacks.measure_stolen,
    "switches": stacks.measure_switches,
    "compiler": measure_compiler,
    "callgraph": stacks.measure_callgraph,
    "short": measure_short_run,
    "replay": measure_replays,
    "import": imports.measure_import,
    "page": page.measure_page,
    "month": history.measure_month,
    "fleet": fleet.measure_fleet,
}


def main() -> None:
    if len(sys.argv) < 2 or not set(sys.argv[2:]) <= set(SECTIONS):
        sys.exit(f"{__doc__}\nSections: {' '.join(SECTIONS)}")
    build = pathlib.Path(sys.argv[1]).resolve()
    # Not in /tmp, which may be memory: the cost of a real file system belongs in the figures.
    with tempfile.TemporaryDirectory(dir=build) as folder:
        for name in sys.argv[2:] or SECTIONS:
            SECTIONS[name](build, pathlib.Path(folder))


if __name__ == "__main__":
    main()
