"""What a request costs when built the textbook way, as a measure of the machine at hand.

The stack is hnswlib on raw inner products, a reranker of the paper's size, and two gRPC hops, one
request at a time. Weights are random, since only the cost is wanted.
"""

import asyncio
import time
from collections.abc import Callable

import grpc
import hnswlib
import numpy as np
from threadpoolctl import threadpool_limits

from muse_jobs.index.query import CANDIDATES
from muse_loadtest.benchmarks.meters import cheapest_ms

_WIDTH, _GENERAL, _EMBEDDING, _HIDDEN, _PAIR_FEATURES = 128, 500, 200, 400, 24
_OCCUPATIONS = 531
_REQUESTS, _ROUNDS, _CALLS = 100, 5, 1_000


def textbook_cpu_ms(ads: int) -> float:
    request = _request(ads, np.random.default_rng(0))
    with threadpool_limits(1):
        ranking = cheapest_ms(lambda: list(map(request, range(_REQUESTS))), _REQUESTS, _ROUNDS)
    return ranking + 2 * asyncio.run(_hop_seconds()) * 1e3


def _request(ads: int, rng: np.random.Generator) -> Callable[[int], object]:
    def normal(*shape: int) -> np.typing.NDArray[np.float32]:
        return rng.standard_normal(shape, np.float32)

    occupations = normal(_OCCUPATIONS, _WIDTH)
    ad_vectors, seekers = (
        rng.choice(occupations, count) + normal(count, _WIDTH) for count in (ads, _REQUESTS)
    )
    index = hnswlib.Index("ip", _WIDTH)
    index.init_index(ads, M=16, ef_construction=100)
    index.add_items(ad_vectors)
    descriptions, embed = normal(ads, _GENERAL + _WIDTH), normal(_GENERAL + _WIDTH, _EMBEDDING)
    hidden, heads = normal(3 * _EMBEDDING + _PAIR_FEATURES, _HIDDEN), normal(_HIDDEN, 2)
    count = min(CANDIDATES, ads // 2)
    seeker, pairs = np.tile(normal(_EMBEDDING), (count, 1)), normal(count, _PAIR_FEATURES)

    def request(number: int) -> object:
        rows = index.knn_query(seekers[number], count, num_threads=1)[0][0]
        embedded = descriptions[rows] @ embed
        return (np.hstack([seeker, embedded, seeker * embedded, pairs]) @ hidden).clip(0) @ heads

    return request


async def _hop_seconds() -> float:
    """The CPU of both ends of a call that does nothing."""

    async def nothing(request: bytes, context: object) -> bytes:
        return request

    method = {"Call": grpc.unary_unary_rpc_method_handler(nothing)}
    server = grpc.aio.server(handlers=[grpc.method_handlers_generic_handler("Empty", method)])
    address = f"127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}"
    await server.start()
    try:
        async with grpc.aio.insecure_channel(address) as channel:
            await channel.channel_ready()
            call, started = channel.unary_unary("/Empty/Call"), time.process_time()
            for _ in range(_CALLS):
                await call(bytes(1_000))
            return (time.process_time() - started) / _CALLS
    finally:
        await server.stop(1)
