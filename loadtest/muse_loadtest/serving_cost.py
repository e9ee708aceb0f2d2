"""The CPU that a live cluster spends on a request, counted over all of its processes."""

import asyncio
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import psutil

from muse_jobs import AsyncClient, MuseError, Seeker
from muse_jobs.processes import serving
from muse_loadtest.workload import TODAY, first_seekers

_ROUNDS = 3


@dataclass(frozen=True)
class Cost:
    """Of the cheapest round: a busy neighbour only ever adds time."""

    cpu_ms: float
    requests_a_second: float


def measure_cost(folder: Path, runtime: str, requests: int, callers: int) -> Cost:
    """Distinct seekers, each asking for the top ten of 1,000 candidates reranked by MUSE.2."""
    seekers = first_seekers(folder, requests)
    warm_up, *rounds = (seekers[start :: _ROUNDS + 1] for start in range(_ROUNDS + 1))
    options = "--runtime", runtime, "--tier", 2, "--at", TODAY
    with serving(folder / "model", folder / "shards", *options) as (server, address):
        asyncio.run(_call(address, warm_up, callers))
        root = psutil.Process(server.pid)
        processes = [root, *root.children(recursive=True)]
        costs = []
        for batch in rounds:
            cpu, started = _cpu_seconds(processes), time.monotonic()
            asyncio.run(_call(address, batch, callers))
            rate = len(batch) / (time.monotonic() - started)
            costs.append(Cost((_cpu_seconds(processes) - cpu) * 1e3 / len(batch), rate))
    return min(costs, key=lambda cost: cost.cpu_ms)


async def _call(address: str, seekers: Sequence[Seeker], callers: int) -> None:
    waiting = iter(seekers)

    async def caller() -> None:
        for seeker in waiting:
            if (await client.recommend(seeker)).unavailable_regions:
                raise MuseError("an answer was partial, so the measurement would flatter")

    async with AsyncClient(address) as client:
        await asyncio.gather(*(caller() for _ in range(callers)))


def _cpu_seconds(processes: Sequence[psutil.Process]) -> float:
    return sum(times.user + times.system for times in map(psutil.Process.cpu_times, processes))
