"""What a request costs a live cluster: the CPU of all of its processes, and the wait."""

import asyncio
import itertools
import statistics
import time
from collections.abc import Mapping, Sequence
from typing import Any

import psutil

from muse_jobs import AsyncClient, MuseError
from muse_loadtest.benchmarks.meters import cpu_seconds
from muse_loadtest.benchmarks.workload import Workload

Call = Mapping[str, Any]
"""The arguments of `recommend`."""

_ROUNDS = 3
_LONE_SHARE = 40
_LONE_GAP_SECONDS = 0.05


def measure_cost(
    workload: Workload, options: Sequence[object], requests: int, callers: int
) -> dict[str, float]:
    """Distinct seekers, each asking for the top ten of 1,000 candidates reranked by MUSE.2."""
    calls = [{"seeker": each} for each in itertools.islice(workload.seekers(), requests)]
    lone, calls = calls[: len(calls) // _LONE_SHARE], calls[len(calls) // _LONE_SHARE :]
    with workload.served(*options) as (server, address):
        cheapest = cheapest_round(server.pid, address, calls, callers)
        waits = asyncio.run(_call(address, lone, callers=1, gap=_LONE_GAP_SECONDS))
    return cheapest | {"lone_median_ms": statistics.median(waits) * 1e3}


def cheapest_round(pid: int, address: str, calls: Sequence[Call], callers: int) -> dict[str, float]:
    """Shares the calls among a warm-up and three rounds. A busy neighbour only ever adds time."""
    _, *rounds = (
        _round(pid, address, calls[start :: _ROUNDS + 1], callers) for start in range(_ROUNDS + 1)
    )
    return min(rounds, key=lambda figures: figures["cpu_ms"])


def measure_queries(workload: Workload, queries: Sequence[str], callers: int) -> dict[str, float]:
    """CPU a call, for queries and for as many seekers. Their rounds alternate in one cluster."""
    kinds: dict[str, Sequence[Call]] = {
        "plain": [{"seeker": each} for each in itertools.islice(workload.seekers(), len(queries))],
        "query": [{"query": each} for each in queries],
    }
    spent = {kind: list[float]() for kind in kinds}
    with workload.served() as (server, address):
        for start in range(_ROUNDS + 1):
            for kind, calls in kinds.items():
                batch = calls[start :: _ROUNDS + 1]
                spent[kind].append(_round(server.pid, address, batch, callers)["cpu_ms"])
    return {f"{kind}_cpu_ms": min(rounds[1:]) for kind, rounds in spent.items()}


def _round(pid: int, address: str, calls: Sequence[Call], callers: int) -> dict[str, float]:
    before, sent, started = cpu_seconds(pid), _loopback_bytes(), time.monotonic()
    asyncio.run(_call(address, calls, callers))
    seconds, count = time.monotonic() - started, len(calls)
    spent = {role: total - before[role] for role, total in cpu_seconds(pid).items()}
    return {
        "cpu_ms": sum(spent.values()) * 1e3 / count,
        **{f"{role.replace('-', '_')}_cpu_ms": own * 1e3 / count for role, own in spent.items()},
        "requests_a_second": count / seconds,
        "socket_kb": (_loopback_bytes() - sent) / 1e3 / count,
    }


async def _call(address: str, calls: Sequence[Call], callers: int, gap: float = 0) -> list[float]:
    """Returns how long each waited."""
    waiting, waits = iter(calls), list[float]()

    async def caller() -> None:
        for call in waiting:
            started = time.perf_counter()
            if (await client.recommend(**call)).unavailable_regions:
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
