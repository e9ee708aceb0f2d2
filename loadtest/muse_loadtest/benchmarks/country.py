"""A whole country: what each kind of request costs, and the highest rate that it holds."""

import asyncio
import itertools
import json
import time
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import polars as pl

from muse_jobs import AsyncClient, Client, Event, Seeker
from muse_jobs.features.history import MAX_PAST_ADS
from muse_loadtest.benchmarks.capacity import highest_step
from muse_loadtest.benchmarks.meters import memory_mb
from muse_loadtest.benchmarks.serving_cost import Call, cheapest_round
from muse_loadtest.benchmarks.stages import InProcess
from muse_loadtest.benchmarks.workload import Workload, build_seconds, note_built

_PER_WRITE = 1_000
_NATIONAL_SHARE = 0.05
_COMPARED = 200
_PLACES = ["ad_id", "latitude", "longitude"]


def measure_country(
    workload: Workload,
    requests: int,
    callers: int,
    radius_km: float | None,
    seconds: float,
    out: Path,
) -> dict[str, object]:
    """No seeker is asked for twice in one server's life, except in the search for a rate."""
    seekers = list(itertools.islice(workload.seekers(), requests))
    stored = workload.shards.with_name(f"catalogue-{requests}")
    if not stored.exists():
        started = time.monotonic()
        with workload.served() as (_, address):
            asyncio.run(_store(address, workload, seekers))
        stored.touch()
        note_built(stored, started)
    kinds: dict[str, Sequence[Call]] = {
        "placed": [{"seeker": each} for each in seekers],
        "placeless": [{"seeker": _placeless(each)} for each in seekers],
        "stored": [{"seeker_id": each.seeker_id} for each in seekers],
    }
    started = time.monotonic()
    with workload.served() as (server, address):
        ready_seconds = time.monotonic() - started
        costs = {
            kind: cheapest_round(server.pid, address, own, callers) for kind, own in kinds.items()
        }
        answers = _top_ten(address, seekers[:_COMPARED])
        (filters := out / "filters.jsonl").write_text(json.dumps({"max_distance_km": radius_km}))
        mix = "--stored=1", f"--national={_NATIONAL_SHARE}", f"--filters={filters}"
        best = highest_step(address, workload, out / "search", seconds, *mix)
        memory = memory_mb(server.pid)
    with workload.served("--shard-servers=2") as (server, address):
        costs["split"] = cheapest_round(server.pid, address, kinds["placed"], callers)
        split_answers, split_memory = _top_ten(address, seekers[:_COMPARED]), memory_mb(server.pid)
    exact = InProcess(workload).exact_top_ten(_COMPARED)
    return {
        "costs": costs,
        "overlap": _overlap(answers, exact),
        "split_overlap": _overlap(split_answers, exact),
        "national_share": _NATIONAL_SHARE,
        "highest_rate": best.rate,
        "latency_ms": best.reads.latency_ms,
        "memory_mb": memory,
        "split_memory_mb": split_memory,
        "ready_seconds": ready_seconds,
        "shard_seconds": build_seconds(workload.shards),
        "catalogue_seconds": build_seconds(stored),
    }


def _placeless(seeker: Seeker) -> Seeker:
    (copy := Seeker()).CopyFrom(seeker)
    for name in ("latitude", "longitude"):
        copy.ClearField(name)
    return copy


def _top_ten(address: str, seekers: Sequence[Seeker]) -> list[list[str]]:
    with Client(address) as client:
        return [[match.ad_id for match in client.recommend(each).matches] for each in seekers]


def _overlap(found: Sequence[list[str]], exact: Sequence[list[str]]) -> float:
    common = sum(len({*own} & {*best}) for own, best in zip(found, exact, strict=True))
    return common / sum(map(len, exact))


async def _store(address: str, workload: Workload, with_history: Sequence[Seeker]) -> None:
    """Every seeker. Some have applied to random ads within their square degree, if it has any."""
    ads, rng = pl.read_parquet(workload.ads_file, columns=_PLACES), np.random.default_rng(0)
    squares = ads.with_columns(pl.col("latitude", "longitude") // 1)
    by_square = squares.partition_by("latitude", "longitude", as_dict=True)

    def applications(seeker: Seeker) -> Iterable[Event]:
        ids = by_square.get((seeker.latitude // 1, seeker.longitude // 1), ads)["ad_id"]
        rows = rng.choice(len(ids), min(MAX_PAST_ADS, len(ids)), replace=False)
        return (
            Event(seeker_id=seeker.seeker_id, ad_id=each, kind=Event.APPLIED) for each in ids[rows]
        )

    async with AsyncClient(address, timeout=60) as client:
        seekers = workload.seekers()

        async def write_seekers() -> None:
            while batch := list(itertools.islice(seekers, _PER_WRITE)):
                await client.upsert_seekers(batch)

        await asyncio.gather(write_seekers(), write_seekers())
        events = itertools.chain.from_iterable(map(applications, with_history))
        while happened := list(itertools.islice(events, _PER_WRITE)):
            await client.record_events(happened)
