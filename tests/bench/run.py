"""Measures Opsight against its peers and prints ratios. Usage, as root: run.py BUILD_DIR

Only ratios within one run mean anything. A goal that is missed is marked, and is no failure:
the machine may be busy.
"""

import json
import os
import pathlib
import shutil
import statistics
import subprocess
import sys
import tempfile
import time

ROUNDS = 3
PERIOD_NS = "100000"
WORKLOAD = ["sqlite3", ":memory:", f".read '{pathlib.Path(__file__).resolve().parent}/work.sql'"]

# Name, sampled addresses per image, and samples per turn on a CPU.
STREAMS = [
    ("tight loops", 8, 30),
    ("spread like the workload", 2048, 30),
    ("the same, a new process every sample", 2048, 1),
]
REPLAY_LENGTHS_S = (10, 100)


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


def size_of(path: pathlib.Path) -> int:
    return sum(file.stat().st_size for file in path.rglob("*") if file.is_file())


def medians(rounds: list[dict[str, float]]) -> dict[str, float]:
    return {key: statistics.median(one[key] for one in rounds) for key in rounds[0]}


def show(label: str, ratio: float, goal: float | None = None) -> None:
    verdict = "" if goal is None else f"  goal {goal:.3g}: {'met' if ratio <= goal else 'MISSED'}"
    print(f"  {label:<52}{ratio:8.3f}{verdict}", flush=True)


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


def compare_with_perf(build: pathlib.Path, folder: pathlib.Path) -> None:
    print(f"sqlite3 at 10 kHz, flat (median of {ROUNDS})")
    missing = [tool for tool in ("perf", "sqlite3") if not shutil.which(tool)]
    if missing:
        print(f"  skipped: no {' or '.join(missing)}; see [bench] in packages.txt")
        return
    rounds = [(run_opsight(build, folder), run_perf(folder)) for _ in range(ROUNDS)]
    ours, perf = (medians(list(side)) for side in zip(*rounds))
    for name, side in (("Opsight", ours), ("perf", perf)):
        print(f"  {name}: record {side['record']:.3f} s, report {side['report']:.3f} s, "
              f"{side['bytes']:,.0f} bytes")
    print(f"  (images/, which holds the kernel's symbols once per boot: {ours['kept']:,.0f} bytes)")
    show("CPU to record and report, to perf's",
         (ours["record"] + ours["report"]) / (perf["record"] + perf["report"]), 1 / 3)
    show("samples/ to perf.data", ours["bytes"] / perf["bytes"], 1 / 20)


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


def main() -> None:
    build = pathlib.Path(sys.argv[1]).resolve()
    # Not in /tmp, which may be memory: the cost of a real file system belongs in the figures.
    with tempfile.TemporaryDirectory(dir=build) as folder:
        compare_with_perf(build, pathlib.Path(folder))
        for stream in STREAMS:
            measure_replay(build, pathlib.Path(folder), *stream)


if __name__ == "__main__":
    main()
