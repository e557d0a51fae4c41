"""A month of history: what it takes on the disk, and what questions to it cost."""

import datetime
import json
import os
import pathlib
import shlex
import shutil
import statistics
import subprocess
import sys

from common import HERE, WORKLOAD, cost_of, has_tools, show

ROUNDS = 15
RECORDING_S = 60
CPUS = 16
DAYS = 30
MB = 1 << 20
TIERS = {"slices of 10 s": "*.slice", "roll-ups of 1 min": "*.60000.rollup",
         "roll-ups of 10 min": "*.600000.rollup"}
SCRIPT = "import json, re\nwhile True: re.findall(r'\\d+', json.dumps(json.loads(json.dumps(" \
         "[{'k': str(i)} for i in range(9999)]))))"


def record(build: pathlib.Path, folder: pathlib.Path, store: pathlib.Path) -> None:
    """One CPU compiles; the other takes turns between a database and an interpreter."""
    compiler = shlex.join(["g++", "-std=c++17", "-O2", "-c", "-o", "work.o", f"{HERE}/work.cc"])
    others = f"{shlex.join(WORKLOAD)}; timeout 3 python3 -c {shlex.quote(SCRIPT)}"
    loops = f"while :; do {compiler}; done & while :; do {others}; done"
    subprocess.run([build / "bin/operf", f"--session-dir={store}", "--callgraph", "--slice=100ms",
                    "--frequency=9700", "timeout", str(RECORDING_S), "sh", "-c", loops],
                   cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, check=False)


def bytes_of(files: list[pathlib.Path]) -> int:
    return sum(file.stat().st_blocks * 512 for file in files)


def keep_newest_tenth(store: pathlib.Path, tenth: pathlib.Path) -> None:
    shutil.copytree(store, tenth, copy_function=os.link)
    files = sorted((tenth / "samples/current").iterdir())
    left = bytes_of(files) * 9 // 10
    for file in files:
        left -= bytes_of([file])
        if left < 0:
            break
        file.unlink()


def ask(build: pathlib.Path, store: pathlib.Path, *arguments: str) -> tuple[float, float]:
    """Returns the CPU seconds and the peak megabytes of a report."""
    return cost_of([str(build / "bin/opreport"), f"--session-dir={store}", *arguments])


def between(start_ns: int, days: float, minutes: float) -> list[str]:
    since = datetime.datetime.fromtimestamp(start_ns // 10**9, datetime.timezone.utc)
    since += datetime.timedelta(days=days)
    until = since + datetime.timedelta(minutes=minutes)
    return [f"--since={since.isoformat()}", f"--until={until.isoformat()}"]


def folded_percent(build: pathlib.Path, store: pathlib.Path,
                   *arguments: str) -> tuple[float, float]:
    """Of the samples, those without their function, and without their whole stack."""
    report = [str(build / "bin/opreport"), f"--session-dir={store}", *arguments]
    rows = json.loads(subprocess.check_output([*report, "--by=symbol", "--format=json"],
                                              stderr=subprocess.DEVNULL))["rows"]
    stacks = [line.rsplit(" ", 1) for line in subprocess.check_output(
        [*report, "--format=folded"], stderr=subprocess.DEVNULL, text=True).splitlines()]
    folded = sum(int(count) for stack, count in stacks if "[folded]" in stack.rsplit(";", 1)[1])
    return (sum(row["percent"] for row in rows if row["symbol"] == "[folded]"),
            100 * folded / sum(int(count) for _, count in stacks))


def show_size(build: pathlib.Path, store: pathlib.Path, made: dict[str, int]) -> None:
    for (name, pattern), days, age in zip(TIERS.items(), (1 / 24, 2 - 1 / 24, DAYS - 2),
                                          (1 / 48, 1, 20)):
        files = list((store / "samples/current").glob(pattern))
        functions, stacks = folded_percent(build, store, *between(made["start"], DAYS - age, 30))
        print(f"  {len(files):,} {name}: {bytes_of(files) / days / MB:,.1f} MB a day; "
              f"{functions:.1f}% lack their function, {stacks:.1f}% part of their stack")
    megabytes = made["samples_bytes"] / MB
    print(f"  {made['samples_per_hour'] * 24 * DAYS:,} samples in {megabytes:.0f} MB, "
          f"{megabytes / DAYS:.1f} MB a day; images/ {made['images_bytes'] / MB:.0f} MB")
    if made["shed"] or made["oldest"] != made["start"]:
        sys.exit("  upkeep had to shed: the month does not fit")
    show("the store, to the default --max-disk",
         (made["samples_bytes"] + made["images_bytes"]) / made["limit_bytes"], 1)
    upkeep_s = (made["rolling_ns_per_hour"] + 12 * made["idle_pass_ns"]) / 1e9
    show(f"upkeep ({upkeep_s:.1f} s an hour), in percent of the CPUs", 100 * upkeep_s / 3600 / CPUS)


def measure_month(build: pathlib.Path, folder: pathlib.Path) -> None:
    print(f"{DAYS} days of {CPUS} busy CPUs, with the defaults (queries: median of {ROUNDS})")
    if not has_tools("g++", "sqlite3", "python3", "time"):
        return
    store, tenth = folder / "month", folder / "tenth"
    record(build, folder, store)
    made = json.loads(subprocess.check_output([build / "tests/bench/month", store]))
    show_size(build, store, made)
    keep_newest_tenth(store, tenth)
    for when, age in (("just now", 1 / 144), ("two hours ago", 1 / 12)):
        for view in ("-l", "--by=app"):
            question = [view, *between(made["start"], DAYS - age, 5)]
            rounds = [[ask(build, side, *question)[0] for side in (store, tenth)]
                      for _ in range(ROUNDS)]
            large, small = (statistics.median(side) for side in zip(*rounds))
            show(f"five minutes {when}, {view}: {large:.3f} s, to a tenth of the store",
                 large / small, 1.5)
    for question in (["-l"], ["--format=folded"], ["--timeline", "--by=unit"]):
        (seconds, large), (_, small) = (ask(build, side, *question) for side in (store, tenth))
        show(f"all of it, {' '.join(question)}: {seconds:.1f} s; {large:.0f} MB, to a tenth",
             large / small)
    shutil.rmtree(store)
    shutil.rmtree(tenth)
