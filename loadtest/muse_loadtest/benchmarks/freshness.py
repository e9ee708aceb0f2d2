"""How fast a live cluster takes writes and shows them, and how soon a new replica can serve."""

import asyncio
import itertools
import time
import uuid
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import numpy as np

from muse_jobs import Ad, AsyncClient, Filter, MuseError, Seeker
from muse_jobs.cli.options import DATABASE_VARIABLE
from muse_jobs.cli.processes import address_when_ready, child, muse_command
from muse_loadtest.benchmarks.workload import Workload

ResultT = TypeVar("ResultT")

_BATCH = 250
_PROBES_PER_SECOND = 5
_POLL_SECONDS = 0.03
_TIMEOUT_SECONDS = 120


@dataclass(frozen=True)
class Load:
    seconds: float
    ads_a_second: float
    requests_a_second: float


def measure_freshness(workload: Workload, database: str, load: Load) -> dict[str, float]:
    """`database` must be empty. Any call that fails ends the measurement."""
    release = workload.model, workload.shards
    seekers, ads = list(itertools.islice(workload.seekers(), 5_000)), workload.open_ads()
    with workload.served("--database", database, "--shard-servers=1") as (_, address):
        figures = {"replica_ready_seconds": _replica_seconds(release, database)}
        figures |= asyncio.run(_under_load(address, seekers, ads, load))
        figures["replica_ready_after_writes_seconds"] = _replica_seconds(release, database)
    return figures


def _replica_seconds(release: tuple[Path, Path], database: str) -> float:
    """From the command to a server that is warm and caught up with the catalogue."""
    command, started = muse_command("shard-server", *release, "--port=0"), time.monotonic()
    with child(
        [*command, "--log-level=error"], environment={DATABASE_VARIABLE: database}
    ) as server:
        address_when_ready(server, "the new replica")
        return time.monotonic() - started


async def _under_load(
    address: str, seekers: Sequence[Seeker], ads: Sequence[Ad], load: Load
) -> dict[str, float]:
    """Writes at the load's pace, then as many again unpaced. Seekers are answered throughout."""
    readers, rewritten = itertools.cycle(seekers), itertools.cycle(ads)
    batches = max(1, round(load.seconds * load.ads_a_second / _BATCH))

    async def read() -> float:
        started = time.monotonic()
        await client.recommend(next(readers), require_complete=True)
        return time.monotonic() - started

    async def write() -> None:
        await client.upsert_ads(itertools.islice(rewritten, min(_BATCH, len(ads))))

    async def probe() -> float:
        return await _seconds_until_offered(client, next(rewritten))

    async with AsyncClient(address, timeout=_TIMEOUT_SECONDS) as client:
        waits, delays, _ = await asyncio.gather(
            _paced(read, load.requests_a_second, load.seconds),
            _paced(probe, _PROBES_PER_SECOND, load.seconds),
            _paced(write, batches / load.seconds, load.seconds),
        )
        serving_on = asyncio.create_task(_paced(read, load.requests_a_second, 3_600))
        started = time.monotonic()
        for _ in range(batches):
            await write()
        await probe()  # One server holds every shard, and applies the log in order.
        seconds = time.monotonic() - started
        serving_on.cancel()
        with suppress(asyncio.CancelledError):
            await serving_on
    return {
        "probes": len(delays),
        "visible_p50_seconds": float(np.median(delays)),
        "visible_p99_seconds": float(np.percentile(delays, 99)),
        "request_p99_seconds": float(np.percentile(waits, 99)),
        "unpaced_ads_a_second": batches * min(_BATCH, len(ads)) / seconds,
    }


async def _seconds_until_offered(client: AsyncClient, like: Ad) -> float:
    """From just before the write of a new ad, to the first recommendation that has it."""
    ad, mark, started = Ad(), uuid.uuid4().hex, time.monotonic()
    ad.CopyFrom(like)
    ad.ad_id = ad.contract = mark
    await client.upsert_ads([ad])
    while not (await client.recommend(Seeker(), filter=Filter(contracts=[mark]))).matches:
        if time.monotonic() - started > _TIMEOUT_SECONDS:
            raise MuseError(f"a written ad was not offered within {_TIMEOUT_SECONDS} s")
        await asyncio.sleep(_POLL_SECONDS)
    return time.monotonic() - started


async def _paced(
    call: Callable[[], Awaitable[ResultT]], rate: float, seconds: float
) -> list[ResultT]:
    """Each call starts on schedule, whether or not the last has ended."""
    started, calls = time.monotonic(), list[asyncio.Future[ResultT]]()
    try:
        for number in range(max(1, round(rate * seconds))):
            await asyncio.sleep(started + number / rate - time.monotonic())
            calls.append(asyncio.ensure_future(call()))
        return await asyncio.gather(*calls)
    finally:
        for each in calls:
            if not each.cancel() and not each.cancelled():
                each.result()
