"""What a host costs a fleet: on itself, on the wire, and on two ClickHouse shards."""

import gzip
import json
import os
import pathlib
import shutil
import statistics
import subprocess
import sys
import time
from typing import Any

import history
from common import HERE, cost_of, has_tools

sys.path.append(str(HERE.parent / "system"))
import servers  # noqa: E402

HOSTS = 4
MINUTES = 15
SLICES_PER_MINUTE = 6


def server_cpu(shards: list[Any]) -> float:
    return sum(time.clock_gettime(~shard.process.pid << 3 | 2) for shard in shards)


def ship(build: pathlib.Path, source: pathlib.Path, url: str, *options: str) -> list[Any]:
    """Each host gets its own part of the last hour, a minute at a time. Returns opship's costs."""
    slices = sorted((source / "samples/current").glob("*.slice"))
    costs = []
    for host in range(HOSTS):
        store = source.with_name(f"host{host}")
        (store / "samples/current").mkdir(parents=True)
        (store / "images").symlink_to(source / "images")
        for _ in range(MINUTES):
            for file in (slices.pop(0) for _ in range(SLICES_PER_MINUTE)):
                os.link(file, store / "samples/current" / file.name)
            costs.append(cost_of([str(build / "bin/opship"), f"--session-dir={store}", "--once",
                                  f"--host={store.name}", f"--clickhouse={url}", *options]))
        shutil.rmtree(store)
    return costs


def measure_shards(build: pathlib.Path, source: pathlib.Path, shards: list[Any]) -> None:
    def total(column: str, table: str = "%") -> int:
        return sum(int(shard.sql(f"SELECT sum({column}) FROM system.parts WHERE active AND "
                                 f"database = 'opsight' AND table LIKE '{table}'"))
                   for shard in shards)

    minutes = HOSTS * MINUTES
    relay = servers.Mock(lambda request: servers.relay(request, shards[0].url))
    before = server_cpu(shards)
    costs = ship(build, source, relay.url)
    inserting = server_cpu(shards) - before
    for shard in shards:
        for table in ("frames", "slices", "samples"):
            shard.sql(f"OPTIMIZE TABLE opsight.{table}_shard FINAL")
    merging = server_cpu(shards) - before - inserting
    bodies = [request.body for request in relay.requests]
    relay.close()
    print(f"  opship: {statistics.median(cost[0] for cost in costs):.3f} s of CPU, "
          f"{max(cost[1] for cost in costs):.0f} MB at most")
    print(f"  wire: {len(bodies) / minutes:.1f} requests, {sum(map(len, bodies)) // minutes:,} "
          f"bytes; {sum(len(gzip.decompress(body)) for body in bodies) // minutes:,} unpacked")
    print(f"  shards: {inserting / minutes:.3f} s of CPU to insert and merge meanwhile, "
          f"{merging / minutes:.3f} s for one more merge")
    print(f"  stored: {total('rows', 'samples%') // minutes:,} rows, "
          f"{total('bytes_on_disk', 's%') // minutes:,} bytes; and in all "
          f"{total('bytes_on_disk', 'frames%'):,} bytes of names")
    for view in ("--by=host", "--by=unit", "-l", "--format=folded"):
        before = server_cpu(shards)
        own, _ = cost_of([str(build / "bin/opreport"), f"--from={shards[0].url}", view])
        print(f"  {view} over all {minutes} minutes: {server_cpu(shards) - before:.2f} s of the "
              f"shards' CPU, {own:.2f} s of opreport's")


def measure_fleet(build: pathlib.Path, folder: pathlib.Path) -> None:
    print(f"A minute of a host with {history.CPUS} busy CPUs ({HOSTS} hosts, {MINUTES} minutes)")
    if not has_tools("g++", "sqlite3", "python3", "time", "clickhouse-server", "clickhouse-client"):
        return
    source = folder / "source"
    history.record(build, folder, source)
    made = json.loads(subprocess.check_output([build / "tests/bench/month", source]))
    print(f"  {made['samples_per_hour'] // 60:,} samples")
    shards = servers.start_cluster(
        folder, subprocess.check_output([build / "bin/opship", "--schema"], text=True))
    try:
        measure_shards(build, source, shards)
    finally:
        for shard in shards:
            shard.kill()
    shutil.rmtree(source)
