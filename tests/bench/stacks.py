"""Whole stacks, against perf's copies of them."""

import json
import pathlib
import shutil
import statistics
import subprocess

from common import (COMPILER, HERE, WORKLOAD, has_tools, medians, own_cpu, recorder_cpu, show,
                    size_of)

ROUNDS = 3
PERIOD_NS = "100000"
DAEMON_HZ = 97
# Of the CPU that perf takes.
GOALS = {"bpf": 1 / 12, "tables": 1 / 5}
CALLGRAPH_SAMPLES = (9_000, 30_000)
CALLGRAPH_ROUNDS = 21


def whole_percent(build: pathlib.Path, folder: pathlib.Path) -> float:
    lines = subprocess.check_output([build / "bin/opreport", "--format=folded"], cwd=folder,
                                    stderr=subprocess.DEVNULL).splitlines()
    counts = [(b";[truncated]" not in line, int(line.split()[-1])) for line in lines]
    return 100 * sum(count for is_whole, count in counts if is_whole) / sum(
        count for _, count in counts)


def operf(build: pathlib.Path, method: str) -> list[str]:
    return [f"{build}/bin/operf", "--callgraph", f"--unwind={method}", f"-ecpu-clock:{PERIOD_NS}"]


def perf_record(folder: pathlib.Path) -> list[str]:
    return ["perf", "--buildid-dir", f"{folder}/build-ids", "record", "-e", "cpu-clock",
            "-c", PERIOD_NS, "-o", "perf.data"]


def run_opsight(build: pathlib.Path, folder: pathlib.Path, method: str,
                is_first: bool) -> dict[str, float]:
    session = folder / "oprofile_data"
    if is_first:
        shutil.rmtree(session, ignore_errors=True)
    return {
        "record": recorder_cpu(operf(build, method), WORKLOAD, folder),
        "report": own_cpu([f"{build}/bin/opreport", "--tree", "--no-inline"], folder),
        "bytes": size_of(session / "samples/current"),
        "whole": whole_percent(build, folder),
    }


def run_perf(folder: pathlib.Path) -> dict[str, float]:
    """perf keeps its cache of binaries from round to round."""
    result = {
        "record": recorder_cpu([*perf_record(folder), "--call-graph", "dwarf"], WORKLOAD, folder),
        "report": own_cpu([*perf_record(folder)[:3], "report", "--stdio", "--no-inline"], folder),
        "bytes": (folder / "perf.data").stat().st_size,
    }
    (folder / "perf.data").unlink()
    return result


def measure_stacks(build: pathlib.Path, folder: pathlib.Path) -> None:
    print(f"sqlite3 at 10 kHz, with stacks (median of {ROUNDS})")
    if not has_tools("perf", "sqlite3"):
        return
    ways = [(method, is_first) for method in GOALS for is_first in (True, False)]
    rounds = [[run_perf(folder), *(run_opsight(build, folder, *way) for way in ways)]
              for _ in range(ROUNDS)]
    perf, *ours = (medians(list(side)) for side in zip(*rounds))
    figures = "record {record:.3f} s, report {report:.3f} s, {bytes:,.0f} bytes"
    print("  perf --call-graph dwarf: " + figures.format(**perf))
    for (method, is_first), side in zip(ways, ours):
        print(f"  --unwind={method}, {'in an empty directory' if is_first else 'once more'}: "
              f"{figures.format(**side)}, {side['whole']:.2f}% whole")
        show("CPU to record and report, to perf's",
             (side["record"] + side["report"]) / (perf["record"] + perf["report"]), GOALS[method])
        show("samples/ to perf.data, in thousandths", 1000 * side["bytes"] / perf["bytes"], 1)


def measure_callgraph(build: pathlib.Path, folder: pathlib.Path) -> None:
    print(f"A call graph of g++ (median of {CALLGRAPH_ROUNDS})")
    if not has_tools("g++"):
        return
    opreport = f"{build}/bin/opreport"
    compiler = [*COMPILER, f"{HERE}/work.cc"]

    def record(period: int) -> int:
        """Returns the number of samples."""
        shutil.rmtree(folder / "oprofile_data", ignore_errors=True)
        own_cpu([f"{build}/bin/operf", "--callgraph", f"-ecpu-clock:{period}", *compiler], folder)
        return json.loads(subprocess.check_output([opreport, "--format=json"], cwd=folder,
                                                  stderr=subprocess.DEVNULL))["stored"]

    run_ns = 1_000_000 * record(1_000_000)
    for wanted in CALLGRAPH_SAMPLES:
        samples = record(run_ns // wanted)
        rounds = [{view: own_cpu([opreport, view], folder) for view in ("-l", "-c")}
                  for _ in range(CALLGRAPH_ROUNDS)]
        cost = medians(rounds)
        print(f"  {samples:,} samples: -l {cost['-l']:.3f} s, -c {cost['-c']:.3f} s")
        show("CPU of opreport -c, to that of -l",
             statistics.median(one["-c"] / one["-l"] for one in rounds), 2)


def measure_stolen(build: pathlib.Path, folder: pathlib.Path) -> None:
    print("What a sample takes from a thread that is 25 frames deep (median of 5)")
    if not has_tools("perf"):
        return
    recorders = {"perf, flat": perf_record(folder),
                 **{method: operf(build, method) for method in (*GOALS, "fp")}}
    rounds = [{name: int(subprocess.check_output([*recorder, build / "tests/bench/stolen"],
                                                 cwd=folder, stderr=subprocess.DEVNULL))
               for name, recorder in recorders.items()} for _ in range(5)]
    print("  " + "; ".join(f"{name} {ns / 1e3:.1f} us" for name, ns in medians(rounds).items()))
    for method in GOALS:
        show(f"--unwind={method}, to a flat sample of perf's",
             statistics.median(one[method] / one["perf, flat"] for one in rounds),
             1.5 if method == "bpf" else None)
    show(f"percent of its time at the daemon's {DAEMON_HZ} Hz",
         100 * medians(rounds)["bpf"] * DAEMON_HZ / 1e9)


def measure_switches(build: pathlib.Path, folder: pathlib.Path) -> None:
    print("Two threads on one CPU that do nothing but wake each other (median of 5)")
    command = ["taskset", "1", f"{build}/tests/bench/switches"]
    recorder = [f"{build}/bin/operf", "--callgraph", f"--frequency={DAEMON_HZ}"]
    cost = medians([{name: float(subprocess.check_output([*recorder, *flags, *command], cwd=folder,
                                                         stderr=subprocess.DEVNULL))
                     for name, flags in (("without", []), ("with", ["--off-cpu"]))}
                    for _ in range(5)])
    print("  a switch takes {without:.0f} ns, and {with:.0f} ns with --off-cpu".format(**cost))
    show("with --off-cpu, to without", cost["with"] / cost["without"])
