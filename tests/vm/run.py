#!/usr/bin/env python3
"""Run the tests that need a kernel of their own against a directory that holds the commands."""

import argparse
import collections
import importlib
import signal
import sys
import tempfile
import unittest
from pathlib import Path

HERE = Path(__file__).resolve().parent


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("commands", type=Path, help="the directory of opcontrol and the others")
    parser.add_argument("names", nargs="*", help="run the tests whose names contain one of these")
    options = parser.parse_args()

    sys.dont_write_bytecode = True
    sys.path.insert(0, str(HERE.parent / "system"))
    harness, system = map(importlib.import_module, ("harness", "run"))
    loader = unittest.TestLoader()
    tests = [test for test in system.flatten(loader.discover(str(HERE)))
             if any(name in test.id() for name in options.names or [""])]
    if loader.errors or not tests:
        parser.error("\n".join(loader.errors) or "no test has such a name")

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with tempfile.TemporaryDirectory(prefix="opsight-") as scratch:
        harness.Run.commands = options.commands.resolve()
        harness.Run.scratch = Path(scratch).resolve()
        outcomes = collections.Counter(map(system.run_one, tests))
    print(", ".join(f"{outcomes[word]} {word}" for word in ("passed", "failed", "skipped")))
    sys.exit(1 if outcomes["failed"] else 0)


if __name__ == "__main__":
    main()
