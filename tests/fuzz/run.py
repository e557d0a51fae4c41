#!/usr/bin/env python3
"""Run each fuzz target briefly from its seeds, or for longer with --seconds."""

import argparse
import concurrent.futures
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

# Inputs per target, so that a slow machine tries as much as a fast one. Each takes about a second.
USUAL_RUNS = 3000
RUNS = {
    "import": 500,
    "event-pmus": 1000,
    "event-vendor": 200,
    **dict.fromkeys(("recorder", "slice", "roll-up", "live-table", "file-names", "request",
                     "parser-replies", "oprofile-session"), 1000),
    **dict.fromkeys(("record", "order", "elf-notes", "demangle", "kallsyms", "cgroup-moves",
                     "perf-map", "jitdump", "numbers", "tiers", "times", "lists"), 20000),
}
# Seconds for one input, after which we call it a hang.
PATIENCE = 60
# Most targets write a file for each input, which is several times faster in memory.
SCRATCH = "/dev/shm" if os.access("/dev/shm", os.W_OK) else None
ENVIRONMENT = {"TZ": "CET-1CEST,M3.5.0,M10.5.0/3", "LC_ALL": "C",
               "UBSAN_OPTIONS": "print_stacktrace=1"}


def fuzz(program, target, options):
    """Returns whether it passed, and what to say."""
    import seeds

    findings = program.parent / "findings"
    findings.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="opsight-fuzz-", dir=SCRATCH) as scratch:
        scratch = Path(scratch)
        (scratch / "seeds").mkdir()
        (scratch / "work").mkdir()
        start = time.monotonic()

        def run(*arguments, cwd):
            return subprocess.run([program, f"--target={target}", *arguments], cwd=cwd, text=True,
                                  env={**os.environ, **ENVIRONMENT}, errors="replace",
                                  stdout=subprocess.PIPE, stderr=subprocess.STDOUT)

        done = run("--seeds", cwd=scratch)
        for number, seed in enumerate(seeds.seeds_for(target, scratch)):
            (scratch / f"seeds/{number}").write_bytes(seed)
        if done.returncode or not any((scratch / "seeds").iterdir()):
            return False, f"{target} has no seeds\n{done.stdout}"
        # What was found before comes first, so a run shows whether it has been fixed.
        for finding in findings.glob(f"{target}.*"):
            shutil.copy(finding, scratch / "seeds")
        length = ([f"-max_total_time={options.seconds}"] if options.seconds
                  else ["-seed=1", f"-runs={RUNS.get(target, USUAL_RUNS)}"])
        done = run(*length, f"-timeout={PATIENCE}", "-malloc_limit_mb=4096", "-rss_limit_mb=4096",
                   "-reload=0", f"-artifact_prefix={findings}/{target}.", scratch / "seeds",
                   cwd=scratch / "work")
    totals = re.search(r"#(\d+)\s+DONE\s+cov: (\d+)", done.stdout)
    if done.returncode or not totals:
        lines = [line for line in done.stdout.splitlines() if not re.match(r"#\d|\tNEW_F", line)]
        return False, "\n".join([target, *lines])
    seconds = time.monotonic() - start
    return True, f"{target} ({totals[1]} inputs, {totals[2]} edges, {seconds:.1f} s)"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path, help="the build's tests/fuzz/fuzz")
    parser.add_argument("names", nargs="*", help="run the targets whose names contain one of these")
    parser.add_argument("--seconds", type=int, help="for each target, with a new random seed")
    parser.add_argument("--jobs", type=int, default=len(os.sched_getaffinity(0)))
    options = parser.parse_intermixed_args()

    sys.dont_write_bytecode = True
    program = options.program.resolve()
    targets = [target for target in subprocess.check_output([program, "--list"], text=True).split()
               if any(name in target for name in options.names or [""])]
    if not targets:
        parser.error("no target has such a name")
    failures = 0
    with concurrent.futures.ThreadPoolExecutor(options.jobs) as pool:
        for has_passed, text in pool.map(lambda target: fuzz(program, target, options), targets):
            print("ok  " if has_passed else "FAIL", text, flush=True)
            failures += not has_passed
    print(f"{len(targets) - failures} passed, {failures} failed")
    sys.exit(1 if failures else 0)


if __name__ == "__main__":
    main()
