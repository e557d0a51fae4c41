"""What the benchmarks share."""

import pathlib
import shutil
import statistics

HERE = pathlib.Path(__file__).resolve().parent
WORKLOAD = ["sqlite3", ":memory:", f".read '{HERE}/work.sql'"]


def has_tools(*tools: str) -> bool:
    missing = [tool for tool in tools if not shutil.which(tool)]
    if missing:
        print(f"  skipped: no {' or '.join(missing)}; see [bench] in packages.txt")
    return not missing


def size_of(path: pathlib.Path) -> int:
    return sum(file.stat().st_size for file in path.rglob("*") if file.is_file())


def medians(rounds: list[dict[str, float]]) -> dict[str, float]:
    return {key: statistics.median(one[key] for one in rounds) for key in rounds[0]}


def show(label: str, ratio: float, goal: float | None = None) -> None:
    verdict = "" if goal is None else f"  goal {goal:.3g}: {'met' if ratio <= goal else 'MISSED'}"
    print(f"  {label:<52}{ratio:8.3f}{verdict}", flush=True)
