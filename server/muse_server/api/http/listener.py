"""Uvicorn on a gateway's own event loop, with the gateway's TLS and draining."""

import asyncio
import math
import socket
import ssl
from contextlib import nullcontext
from typing import Any

import h11
import uvicorn
from uvicorn.protocols.http.h11_impl import H11Protocol

from muse_jobs.errors import MuseError
from muse_server.api.http.app import HttpApp
from muse_server.options import CONNECTION_SECONDS, ServerSettings

ARRIVAL_SECONDS = 10
_HEAD_BYTES = 64 << 10
_IDLE_SECONDS = 75
"""Longer than a load balancer's usual 60, so that it is the one to close."""


class _Connection(H11Protocol):
    """Uvicorn would wait for ever for a request that has begun, or for a connection's first.

    Its faster parser, httptools, bounds no header, and loses the body of a request that offers an
    upgrade to HTTP/2, as Java's client does.
    """

    _timer: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._time_arrival()

    def handle_events(self) -> None:
        super().handle_events()
        # Uvicorn forgets its limit on idling if a body ends after the refusal has been sent.
        is_idle = (
            self.cycle and self.conn.their_state is h11.IDLE and not self.conn.trailing_data[0]
        )
        if is_idle and not self.timeout_keep_alive_task:
            close = self.timeout_keep_alive_handler
            self.timeout_keep_alive_task = self.loop.call_later(_IDLE_SECONDS, close)
        self._time_arrival()

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        if self._timer:
            self._timer.cancel()

    def _time_arrival(self) -> None:
        is_awaited = self.conn.their_state in (h11.IDLE, h11.SEND_BODY)
        if is_awaited and not self.timeout_keep_alive_task:
            self._timer = self._timer or self.loop.call_later(ARRIVAL_SECONDS, self.transport.abort)
        elif self._timer:
            self._timer.cancel()
            self._timer = None

    def _unsupported_upgrade_warning(self) -> None:
        """To decline the offer is usual, and worth no line in the log."""


class Listener(uvicorn.Server):
    def __init__(self, app: HttpApp, settings: ServerSettings, grace_seconds: float) -> None:
        security, network = settings.security, settings.network
        config = uvicorn.Config(
            app,
            http=_Connection,
            ws="none",
            lifespan="off",
            log_config=None,
            access_log=False,
            proxy_headers=False,
            server_header=False,
            reset_contextvars=True,  # Or a call could inherit the deadline of the one before.
            h11_max_incomplete_event_size=_HEAD_BYTES,
            limit_connection_max_age=CONNECTION_SECONDS,
            timeout_keep_alive=_IDLE_SECONDS,
            timeout_lame_duck=math.ceil(network.drain_seconds),
            timeout_graceful_shutdown=math.ceil(grace_seconds),
            ssl_certfile=security.tls_cert,
            ssl_keyfile=security.tls_key,
            ssl_ca_certs=security.tls_client_ca,
            ssl_cert_reqs=ssl.CERT_REQUIRED if security.tls_client_ca else ssl.CERT_NONE,
        )
        config.load()
        super().__init__(config)
        self._socket = _bound(settings)
        self.url = settings.http_url(self._socket.getsockname()[1])

    def start(self) -> None:
        self._serving = asyncio.create_task(self.serve([self._socket]))

    async def drain_and_stop(self) -> None:
        self.should_exit = True
        await self._serving

    def capture_signals(self) -> Any:
        """The gateway has its own handlers."""
        return nullcontext()


def _bound(settings: ServerSettings) -> socket.socket:
    host, port = settings.network.host, settings.http.http_port or 0
    try:
        family, *_ = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        return socket.create_server(
            (host, port), family=family, reuse_port=settings.share_port, dualstack_ipv6=host == "::"
        )
    except OSError as error:
        address = settings.network.address(port)
        raise MuseError(f"cannot listen on {address}; is the port in use?") from error
