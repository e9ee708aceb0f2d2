"""A server process from start to stop: listening, health, reflection and draining."""

import asyncio
import gc
import logging
import os
import signal
import threading
from collections.abc import Callable, Coroutine, Iterable, Mapping, Sequence
from contextlib import closing
from typing import Any

import grpc
import uvloop
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection
from threadpoolctl import threadpool_limits

from muse_jobs.cli.processes import PAGE, READY
from muse_jobs.client.connection import DEPENDENCIES, SERVER_KEEPALIVE
from muse_jobs.errors import MuseError
from muse_jobs.io import manifest
from muse_server.api.authentication import (
    TokenCheck,
    Tokens,
    require_protection,
    server_credentials,
)
from muse_server.api.http.origins import Origins
from muse_server.api.methods import methods_of
from muse_server.api.shedding import SheddingHandlers
from muse_server.cluster import heartbeat
from muse_server.cluster.runtimes import Runtimes
from muse_server.options import CONNECTION_SECONDS, ServerSettings
from muse_server.telemetry.logs import log_as_json
from muse_server.telemetry.metrics import serve_metrics
from muse_server.telemetry.traces import export_traces

_GRACE_SECONDS = 10.0
_EXIT_SECONDS = 3.0
_HEALTH_SECONDS = 0.25
_NEED_NO_MODEL = ("muse_jobs.v1.AdminService", "muse_jobs.v1.CatalogueService")
_OPTIONS = [
    ("grpc.max_connection_age_ms", CONNECTION_SECONDS * 1_000),
    ("grpc.enable_channelz", 0),
    *SERVER_KEEPALIVE,
]
_log = logging.getLogger(__name__)


class Host:
    def __init__(self, role: str, settings: ServerSettings) -> None:
        require_protection(settings.network.host, settings.security)
        self._settings, self._origins, telemetry = settings, Origins(settings), settings.telemetry
        self.runtimes, self.ready = Runtimes(settings.triton, settings.security), False
        self.is_draining, self.address = False, ""
        self.are_siblings_ready: Callable[[], bool] = lambda: True
        """The other processes on its port, for which it answers /ready too."""
        self.reaches_data: Callable[[], bool] = lambda: True
        """Its database and shards. Only the health check of its dependencies asks."""
        manifest.checked.update(settings.checked_folders)
        log_as_json(role, telemetry.log_level or "info")
        if telemetry.otlp_endpoint:
            export_traces(role, telemetry.otlp_endpoint)
        if telemetry.metrics_port is not None:
            probes = {"/ready": self._is_healthy, "/live": heartbeat.is_alive}
            serve_metrics(telemetry.metrics_host, telemetry.metrics_port, probes)
        heartbeat.beat_for_supervisor()

    def run(self, main: Coroutine[Any, Any, None]) -> None:
        """A server answers on one core. To use more, run more of them."""
        threadpool_limits(1)
        with closing(self.runtimes):
            uvloop.run(_then_exit(main))

    async def serve(
        self, servicers: Mapping[str, object], options: Sequence[tuple[str, Any]] = ()
    ) -> None:
        """Until SIGTERM or Ctrl-C. `servicers` are by their service's full name."""
        settings = self._settings
        methods = [each for service in servicers.items() for each in methods_of(*service)]
        # A method that lacks `@rpc` has no scope, and the server does not start.
        scopes = {each.path: each.handler.scope for each in methods}
        tokens = Tokens(settings.security.tokens, scopes) if settings.security.tokens else None
        server = grpc.aio.server(
            handlers=[SheddingHandlers(methods)],
            interceptors=[TokenCheck(tokens)] if tokens else None,
            # By gRPC's default, two servers would share one port without a word.
            options=[("grpc.so_reuseport", int(settings.share_port)), *_OPTIONS, *options],
        )
        status = health.aio.HealthServicer()
        health_pb2_grpc.add_HealthServicer_to_server(status, server)
        await _set_health(status, servicers, serving=True)
        names = *servicers, health.SERVICE_NAME, reflection.SERVICE_NAME
        reflection.enable_server_reflection(names, server)
        await _set_health(status, [DEPENDENCIES], serving=True)
        self.address, http = self._bind(server), None
        if settings.http.http_port is not None:
            from muse_server.api.http.app import HttpApp
            from muse_server.api.http.listener import Listener

            methods += methods_of(health.SERVICE_NAME, status)
            http = Listener(HttpApp(methods, tokens, self._origins), settings, _GRACE_SECONDS)

        stopping = asyncio.Event()
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, stopping.set)
        await server.start()
        if http:
            http.start()
            print(f"{PAGE}{http.url}", flush=True)
        gc.freeze()  # What start-up built lives for good; collections need not walk it.
        self.ready = True
        print(f"{READY}{self.address}", flush=True)
        reporting = asyncio.create_task(self._report_health(status, servicers))
        watching = asyncio.create_task(heartbeat.watch_event_loop())
        await stopping.wait()
        reporting.cancel()
        watching.cancel()
        _log.info("draining")
        self.ready, self.is_draining = False, True
        await status.enter_graceful_shutdown()
        async with asyncio.TaskGroup() as together:
            if http:
                together.create_task(http.drain_and_stop())
            await asyncio.sleep(settings.network.drain_seconds)
            await server.stop(_GRACE_SECONDS)

    def _is_healthy(self) -> bool:
        return self.ready and self.runtimes.are_available and self.are_siblings_ready()

    async def _report_health(self, status: health.aio.HealthServicer, names: Iterable[str]) -> None:
        dependent, serving, whole = {"", *names}.difference(_NEED_NO_MODEL), True, True
        while True:
            if self.runtimes.are_available != serving:
                serving = not serving
                await _set_health(status, dependent, serving=serving)
            if (serving and self.reaches_data()) != whole:
                whole = not whole
                await _set_health(status, [DEPENDENCIES], serving=whole)
            await asyncio.sleep(_HEALTH_SECONDS)

    def _bind(self, server: grpc.aio.Server) -> str:
        network, credentials = self._settings.network, server_credentials(self._settings.security)
        address = network.address(self._settings.port)
        try:
            if credentials:
                return network.address(server.add_secure_port(address, credentials))
            return network.address(server.add_insecure_port(address))
        except RuntimeError as error:
            raise MuseError(f"cannot listen on {address}; is the port in use?") from error


async def _set_health(
    status: health.aio.HealthServicer, names: Iterable[str], *, serving: bool
) -> None:
    states = health_pb2.HealthCheckResponse
    for name in names:
        await status.set(name, states.SERVING if serving else states.NOT_SERVING)


async def _then_exit(main: Coroutine[Any, Any, None]) -> None:
    """Python ends only once its threads have, and one may wait on a frozen database for ever."""
    code = 1
    try:
        await main
        code = 0
    finally:
        last_resort = threading.Timer(_EXIT_SECONDS, os._exit, [code])
        last_resort.daemon = True
        last_resort.start()
