"""The client's channel, against gateways that misbehave."""

import asyncio
import contextlib
import sys
from concurrent.futures import ThreadPoolExecutor

import grpc
import psutil
import pytest
from grpc_health.v1 import health, health_pb2, health_pb2_grpc

from muse_jobs import Ad, AsyncClient, Client, UnavailableError
from muse_jobs.cli.processes import child
from muse_jobs.client.connection import DEPENDENCIES

SERVER = """
import grpc, concurrent.futures as futures
class Empty(grpc.GenericRpcHandler):
    def service(self, call):
        if "muse_jobs" in call.method:
            return grpc.unary_unary_rpc_method_handler(lambda *_: b"")
server = grpc.server(futures.ThreadPoolExecutor(1), [Empty()])
port = server.add_insecure_port("127.0.0.1:0")
server.start()
print(f"127.0.0.1:{port}", flush=True)
server.wait_for_termination()
"""


@contextlib.contextmanager
def gateway(upsert, is_cut_off=False):
    methods = {"BatchUpsertAds": grpc.unary_unary_rpc_method_handler(upsert)}
    service = grpc.method_handlers_generic_handler("muse_jobs.v1.CatalogueService", methods)
    server = grpc.server(ThreadPoolExecutor(1), [service])
    checks, states = health.HealthServicer(), health_pb2.HealthCheckResponse
    checks.set("muse_jobs.v1.AdminService", states.SERVING)
    checks.set(DEPENDENCIES, states.NOT_SERVING if is_cut_off else states.SERVING)
    health_pb2_grpc.add_HealthServicer_to_server(checks, server)
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    try:
        yield port
    finally:
        server.stop(0)


@pytest.mark.parametrize("ads", [1, 83])
def test_a_write_is_tried_three_times_whatever_its_size(ads):
    tries = []

    def upsert(request, context):
        tries.append(request)
        return b"" if len(tries) == 3 else context.abort(grpc.StatusCode.UNAVAILABLE, "not yet")

    with gateway(upsert) as port, Client(f"127.0.0.1:{port}", timeout=60) as connected:
        connected.upsert_ads([Ad(ad_id="a", text="x" * 50_000)] * ads)
    assert tries == tries[:1] * 3


def unavailable(_, context):
    context.abort(grpc.StatusCode.UNAVAILABLE, "the catalogue is unavailable")


def test_a_burst_of_calls_gets_past_a_gateway_that_is_cut_off():
    async def burst(target):
        async with AsyncClient(target, timeout=60) as connected:
            await asyncio.gather(*(connected.upsert_ads([Ad(ad_id="a")]) for _ in range(300)))

    with gateway(unavailable, is_cut_off=True) as one, gateway(lambda *_: b"") as other:
        for _ in range(3):  # At first, it may be connected to only one of them.
            asyncio.run(burst(f"ipv4:127.0.0.1:{one},127.0.0.1:{other}"))


def test_if_every_gateway_is_cut_off_the_error_is_their_own():
    with (
        gateway(unavailable, is_cut_off=True) as port,
        Client(f"127.0.0.1:{port}", timeout=60) as connected,
        pytest.raises(UnavailableError, match="the catalogue is unavailable"),
    ):
        connected.upsert_ads([Ad(ad_id="a")])


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost"])
def test_a_gateway_on_this_machine_is_not_called_through_a_proxy(dead_proxy, host):
    written = []
    with (
        gateway(lambda request, _: written.append(request) or b"") as port,
        Client(f"{host}:{port}", timeout=60) as connected,
    ):
        connected.upsert_ads([Ad(ad_id="a")])
    assert len(written) == 1


@pytest.mark.slow
def test_a_frozen_gateway_is_dropped_when_it_misses_a_ping():
    """Left to itself, gRPC would wait a minute, and so past this deadline."""
    with (
        child([sys.executable, "-c", SERVER]) as server,
        Client(server.stdout.readline().strip(), timeout=50) as connected,
    ):
        connected.status()
        psutil.Process(server.pid).suspend()
        try:
            with pytest.raises(UnavailableError, match="timeout"):
                connected.status()
        finally:
            server.kill()


def test_a_client_with_no_timeout_still_reports_a_failure():
    def refuse(request, context):
        context.abort(grpc.StatusCode.UNAVAILABLE, "not now")

    with (
        gateway(refuse) as port,
        Client(f"127.0.0.1:{port}", timeout=None) as client,
        pytest.raises(UnavailableError, match="not now"),
    ):
        client.upsert_ads([Ad(ad_id="a")])
