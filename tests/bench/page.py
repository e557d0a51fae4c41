"""The HTML page of a large profile, in a browser that draws without a GPU."""

import pathlib
import random
import shutil
import subprocess

from common import HERE, cost_of, has_tools

STACKS = 100_000
FUNCTIONS = 20_000
STEPS = 100
# In how many of the steps each stack occurs.
REPEATS = 3
START = 1_700_000_000


def invent_lines() -> list[str]:
    """Each stack branches off an earlier one, so they share their callers as real ones do."""
    chance = random.Random(1)
    stacks = {(f"main_{app}",): None for app in range(20)}
    known = list(stacks)
    while len(stacks) < STACKS:
        base = chance.choice(known)
        stack = base[:max(1, len(base) - chance.randrange(4))] + tuple(
            f"project::Module::function_{chance.randrange(FUNCTIONS)}"
            for _ in range(chance.randrange(1, 10)))
        stacks[stack] = None
        known.append(stack)
    print(f"  {STACKS:,} stacks of {sum(map(len, stacks)) / STACKS:.0f} frames on average")
    return sorted("\t".join([str(START + 10 * step), f"/bin/{stack[0]}", f"/{stack[0]}.service",
                             str(int(chance.paretovariate(1.5))), *stack]) + "\n"
                  for stack in stacks for step in chance.sample(range(STEPS), REPEATS))


def measure_page(build: pathlib.Path, folder: pathlib.Path) -> None:
    print("The HTML page, in headless Chromium")
    if not has_tools("chromium", "node", "time"):
        return
    if not (HERE.parents[1] / "build/node/node_modules/playwright-core").exists():
        print("  skipped: needs the packages of package.json in build/node")
        return
    current, page = folder / "invented/samples/current", folder / "page.html"
    current.mkdir(parents=True)
    subprocess.run([build / "tests/tools/invent", current], input="".join(invent_lines()),
                   text=True, check=True)
    cpu, peak = cost_of([f"{build}/bin/opreport", f"--session-dir={folder}/invented",
                         "--format=html", f"--output-file={page}"])
    print(f"  opreport: {cpu:.2f} s and {peak:.0f} MB, for {page.stat().st_size / 1e6:.1f} MB",
          flush=True)
    subprocess.run(["node", HERE.parent / "browser/speed.mjs", shutil.which("chromium"), page],
                   check=True)
