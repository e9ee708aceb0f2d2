"""What a request costs a live cluster: the CPU of all of its processes, and the wait."""

import asyncio
import itertools
import statistics
import time
from collections.abc import Sequence

import psutil

from muse_jobs import AsyncClient, MuseError, Seeker
from muse_loadtest.benchmarks.meters import cpu_seconds
from muse_loadtest.benchmarks.workload import Workload

_ROUNDS = 3
_LONE_SHARE = 40
_LONE_GAP_SECONDS = 0.05


def measure_cost(
    workload: Workload, options: Sequence[object], requests: int, callers: int
) -> dict[str, float]:
    """Distinct seekers, each asking for the top ten of 1,000 candidates reranked by MUSE.2."""
    seekers = list(itertools.islice(workload.seekers(), requests))
    lone, seekers = seekers[: len(seekers) // _LONE_SHARE], seekers[len(seekers) // _LONE_SHARE :]
    warm_up, *batches = (seekers[start :: _ROUNDS + 1] for start in range(_ROUNDS + 1))
    with workload.served(*options) as (server, address):
        asyncio.run(_call(address, warm_up, callers))
        rounds = [_round(server.pid, address, batch, callers) for batch in batches]
        waits = asyncio.run(_call(address, lone, callers=1, gap=_LONE_GAP_SECONDS))
    # A busy neighbour only ever adds time.
    cheapest = min(rounds, key=lambda figures: figures["cpu_ms"])
    return cheapest | {"lone_median_ms": statistics.median(waits) * 1e3}


def _round(pid: int, address: str, seekers: Sequence[Seeker], callers: int) -> dict[str, float]:
    before, sent, started = cpu_seconds(pid), _loopback_bytes(), time.monotonic()
    asyncio.run(_call(address, seekers, callers))
    seconds, count = time.monotonic() - started, len(seekers)
    spent = {role: total - before[role] for role, total in cpu_seconds(pid).items()}
    return {
        "cpu_ms": sum(spent.values()) * 1e3 / count,
        **{f"{role.replace('-', '_')}_cpu_ms": own * 1e3 / count for role, own in spent.items()},
        "requests_a_second": count / seconds,
        "socket_kb": (_loopback_bytes() - sent) / 1e3 / count,
    }


async def _call(
    address: str, seekers: Sequence[Seeker], callers: int, gap: float = 0
) -> list[float]:
    """Returns how long each waited."""
    waiting, waits = iter(seekers), list[float]()

    async def caller() -> None:
        for seeker in waiting:
            started = time.perf_counter()
            if (await client.recommend(seeker)).unavailable_regions:
                raise MuseError("an answer was partial, so the measurement would flatter")
            waits.append(time.perf_counter() - started)
            if gap:
                await asyncio.sleep(gap)

    async with AsyncClient(address) as client:
        await asyncio.gather(*(caller() for _ in range(callers)))
    return waits


def _loopback_bytes() -> int:
    devices = psutil.net_io_counters(pernic=True)
    return sum(counts.bytes_sent for name, counts in devices.items() if name in ("lo", "lo0"))
