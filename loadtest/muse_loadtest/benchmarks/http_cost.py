"""What the same requests cost one cluster over gRPC, and as JSON over HTTP."""

import asyncio
import itertools

from muse_jobs import MuseError, RecommendRequest
from muse_jobs.cli.processes import serving_http
from muse_loadtest.benchmarks.meters import cpu_seconds
from muse_loadtest.benchmarks.workload import Workload
from muse_loadtest.load.calls import RECOMMEND, Call
from muse_loadtest.load.gateway import Gateway

_ROUNDS = 4
"""The first is a warm-up."""
_TIMEOUT_SECONDS = 60


def measure_transports(workload: Workload, requests: int, callers: int) -> dict[str, float]:
    """CPU a call, in the cheapest round. The transports take turns.

    There is one gateway, since HTTP's many connections would else make other batches than gRPC's.
    """
    asked = (RecommendRequest(seeker=each) for each in workload.seekers())
    calls = [
        Call(RECOMMEND, each.SerializeToString()) for each in itertools.islice(asked, requests)
    ]
    spent = {"grpc": list[float](), "http": list[float]()}
    with serving_http(*workload.serve_arguments, "--gateways=1") as (server, *addresses):
        for start in range(_ROUNDS):
            batch = calls[start::_ROUNDS]
            for rounds, address in zip(spent.values(), addresses, strict=True):
                before = sum(cpu_seconds(server.pid).values())
                asyncio.run(_send_all(Gateway(address), batch, callers))
                rounds.append((sum(cpu_seconds(server.pid).values()) - before) * 1e3 / len(batch))
    return {f"{name}_cpu_ms": min(rounds[1:]) for name, rounds in spent.items()}


async def _send_all(gateway: Gateway, calls: list[Call], callers: int) -> None:
    waiting = iter(calls)

    async def caller() -> None:
        for call in waiting:
            if (await send(call, _TIMEOUT_SECONDS)).unavailable_regions:
                raise MuseError("an answer was partial, so the measurement would flatter")

    async with gateway.connect() as send:
        await asyncio.gather(*(caller() for _ in range(callers)))
