"""The highest rate that a cluster holds, what twice that does to it, and a whole country."""

import asyncio
import itertools
import json
import statistics
import time
from pathlib import Path

from muse_jobs import AsyncClient, MuseError
from muse_jobs.cli.processes import child, muse_command
from muse_jobs.index.query import QueryFilter
from muse_loadtest.benchmarks.meters import memory_mb, memory_samples
from muse_loadtest.benchmarks.stages import InProcess
from muse_loadtest.benchmarks.workload import Workload, build_seconds, note_built
from muse_loadtest.load.results import Results

_SEEKERS_PER_WRITE = 1_000
_NATIONAL_SHARE = 0.05


def measure_overload(workload: Workload, seconds: float, out: Path) -> dict[str, object]:
    """Twice the highest rate for three times `seconds`, between two spells at half of it."""
    with workload.served() as (server, address):
        memory_at_rest = memory_mb(server.pid)
        highest = _highest(_load(address, workload, out / "search", *_search(seconds)))
        calm = f"{highest / 2}x{seconds}"
        steps = f"--steps={calm},{2 * highest}x{3 * seconds},{calm}"
        with memory_samples(server.pid) as memory:
            _, rush, after = _load(address, workload, out / "rush", steps).steps
    timely = [each.reads.in_time / each.seconds for each in rush.timeline]
    missed = [each.start + each.seconds - after.start for each in after.timeline if not each.holds]
    return {
        "highest_rate": highest,
        "timely_share_of_highest": rush.reads.in_time / rush.seconds / highest,
        "settled_timely_share_of_highest": statistics.mean(timely[len(timely) // 3 :]) / highest,
        "refused": rush.reads.refused,
        "errors": rush.reads.errors,
        "recovery_seconds": max(missed, default=0),
        "memory_at_start_mb": memory_at_rest,
        "memory_before_rush_mb": memory[0],
        "memory_peak_mb": max(memory),
    }


def measure_country(
    workload: Workload, radius_km: float, seconds: float, out: Path
) -> dict[str, object]:
    """Every request names a stored seeker."""
    (filters := out / "filters.jsonl").write_text(json.dumps({"max_distance_km": radius_km}))
    mix = "--stored=1", f"--national={_NATIONAL_SHARE}", f"--filters={filters}"
    crossing = InProcess(workload).crossing_share(QueryFilter(max_distance_km=radius_km))
    stored, started = workload.shards.with_name("catalogue"), time.monotonic()
    with workload.served() as (server, address):
        if not stored.exists():
            asyncio.run(_store_seekers(address, workload))
            stored.touch()
            note_built(stored, started)
        with memory_samples(server.pid) as memory:
            results = _load(address, workload, out / "search", *mix, *_search(seconds))
    best = next(step for step in results.steps if step.rate == _highest(results) and step.holds)
    return {
        "crossing_share": crossing * (1 - _NATIONAL_SHARE),
        "national_share": _NATIONAL_SHARE,
        "shard_seconds": build_seconds(workload.shards),
        "catalogue_seconds": build_seconds(stored),
        "memory_peak_mb": max(memory),
        "highest_rate": best.rate,
        "latency_ms": best.reads.latency_ms,
    }


def _search(seconds: float) -> list[str]:
    return ["--find-max", "--rate=25", f"--duration={seconds}"]


def _load(address: str, workload: Workload, out: Path, *options: object) -> Results:
    files = "--seekers", workload.seekers_file, "--out", out
    with child(muse_command("loadtest", address, *files, *options), stdout=None) as process:
        if process.wait() and not out.exists():  # A missed target is a result too.
            raise SystemExit(process.returncode)
    return Results.read(out)


def _highest(results: Results) -> float:
    if not results.highest_rate:
        raise MuseError("no rate held the target; is the machine busy?")
    return results.highest_rate


async def _store_seekers(address: str, workload: Workload) -> None:
    seekers = workload.seekers()

    async def writer() -> None:
        while batch := list(itertools.islice(seekers, _SEEKERS_PER_WRITE)):
            await client.upsert_seekers(batch)

    async with AsyncClient(address, timeout=60) as client:
        await asyncio.gather(writer(), writer())
