"""A large recording of perf's, imported and reported."""

import pathlib
import shlex
import shutil
import subprocess

from common import COMPILER, HERE, WORKLOAD, cost_of, has_tools, medians, show

ROUNDS = 3
SAMPLES = 1_000_000
PERIOD_NS = 25_000
TRIAL_S = 5.0


def measure_import(build: pathlib.Path, folder: pathlib.Path) -> None:
    print(f"perf.data of over {SAMPLES:,} samples with call chains (median of {ROUNDS})")
    if not has_tools("perf", "g++", "sqlite3", "time"):
        return
    data, session = folder / "large.data", folder / "imported"
    perf = ["perf", "--buildid-dir", f"{folder}/build-ids"]
    compiler = [*COMPILER, f"{HERE}/work.cc"]
    loop = f"while :; do find /usr; {shlex.join(compiler)}; {shlex.join(WORKLOAD)}; done"
    commands = {
        "opimport": [f"{build}/bin/opimport", f"--session-dir={session}", str(data)],
        "opreport --tree": [f"{build}/bin/opreport", f"--session-dir={session}", "--tree",
                            "--no-inline"],
        "perf report": [*perf, "report", "-i", str(data), "--stdio", "--no-inline"],
    }

    def record(seconds: float) -> int:
        """Returns the number of samples."""
        subprocess.run([*perf, "record", "-g", "-e", "cpu-clock", "-c", str(PERIOD_NS), "-o", data,
                        "timeout", str(seconds), "sh", "-c", loop], cwd=folder,
                       stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, check=False)
        return int(subprocess.run(commands["opimport"], capture_output=True, text=True,
                                  check=True).stderr.splitlines()[-1].split()[1])

    # A virtual machine takes fewer than it is asked for.
    seconds = TRIAL_S
    while (samples := record(seconds)) < SAMPLES:
        seconds *= 1.1 * SAMPLES / samples
    print(f"  {samples:,} samples")
    rounds = []
    for _ in range(ROUNDS):
        shutil.rmtree(session, ignore_errors=True)
        rounds.append([dict(zip(("cpu", "mb"), cost_of(command))) for command in commands.values()])
    importing, reporting, theirs = costs = [medians(list(side)) for side in zip(*rounds)]
    for name, cost in zip(commands, costs):
        print(f"  {name}: {cost['cpu']:.2f} s, {cost['mb']:.0f} MB")
    show("CPU of both, to perf's", (importing["cpu"] + reporting["cpu"]) / theirs["cpu"], 1 / 5)
    show("peak memory, to perf's", max(importing["mb"], reporting["mb"]) / theirs["mb"], 1 / 10)
