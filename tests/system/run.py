#!/usr/bin/env python3
"""Run the system tests against a directory that holds the commands."""

import argparse
import collections
import ctypes
import os
import signal
import sys
import tempfile
import time
import unittest
from pathlib import Path

PR_SET_CHILD_SUBREAPER = 36


def flatten(suite):
    for test in suite:
        yield from flatten(test) if isinstance(test, unittest.TestSuite) else [test]


def run_one(test):
    result = unittest.TestResult()
    start = time.monotonic()
    test.run(result)
    faults = result.errors + result.failures
    if result.skipped and not faults:
        print(f"skip {test.id()}: {result.skipped[0][1]}", flush=True)
        return "skipped"
    seconds = time.monotonic() - start
    print("FAIL" if faults else "ok  ", test.id(), f"({seconds:.1f} s)", flush=True)
    for part, trace in faults:
        print(f"---- {part}\n{trace}", flush=True)
    return "failed" if faults else "passed"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("commands", type=Path, help="the directory of opcontrol and the others")
    parser.add_argument("names", nargs="*", help="run the tests whose names contain one of these")
    parser.add_argument("--slow", action="store_true",
                        help="without names, run the slow tests in place of the others")
    options = parser.parse_args()

    sys.dont_write_bytecode = True
    import harness

    for name in harness.COMMANDS:
        if not (options.commands / name).is_file():
            parser.error(f"there is no {name} in {options.commands}")
    loader = unittest.TestLoader()
    tests = [test for test in flatten(loader.discover(str(Path(__file__).parent)))
             if (any(name in test.id() for name in options.names) if options.names
                 else getattr(test, "is_slow", False) == options.slow)]
    if loader.errors or not tests:
        parser.error("\n".join(loader.errors) or "no test has such a name")

    # A daemon that detaches then stays our child, whose end we can see and bring about.
    if ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, ctypes.c_ulong(1)):
        sys.exit("cannot adopt orphaned processes")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    sys.stdout.reconfigure(errors="backslashreplace")
    os.umask(0o022)
    outcomes = collections.Counter()
    with tempfile.TemporaryDirectory(prefix="opsight-") as scratch:
        os.chmod(scratch, 0o755)
        harness.Run.commands = options.commands.resolve()
        harness.Run.scratch = Path(scratch).resolve()
        for test in tests:
            try:
                outcomes[run_one(test)] += 1
            except KeyboardInterrupt:
                harness.end_children()
                test.doCleanups()
                sys.exit("interrupted")
    print(", ".join(f"{outcomes[word]} {word}" for word in ("passed", "failed", "skipped")))
    sys.exit(1 if outcomes["failed"] else 0)


if __name__ == "__main__":
    main()
