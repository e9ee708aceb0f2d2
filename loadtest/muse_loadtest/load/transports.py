"""Sending a serialised call once, over gRPC or as JSON over HTTP."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from functools import cache
from itertools import cycle
from typing import Any
from urllib.parse import urlsplit

import grpc
import pyqwest
from connectrpc.client import ConnectClient
from connectrpc.errors import ConnectError
from connectrpc.method import IdempotencyLevel, MethodInfo, StreamType
from google.protobuf import descriptor_pool, json_format
from google.protobuf.message import Message
from google.protobuf.message_factory import GetMessageClass

from muse_jobs import MuseError, Tls
from muse_jobs.client import connection
from muse_jobs.errors import from_status
from muse_loadtest.load.calls import Call

Send = Callable[[Call, float], Awaitable[Any]]
"""Takes a timeout in seconds, and gives the answer's message."""

_OPTIONS = [
    ("grpc.lb_policy_name", "round_robin"),
    ("grpc.use_local_subchannel_pool", 1),  # Or a process's channels would share one connection.
    ("grpc.enable_retries", 0),  # They would hide errors, and add to the load.
    ("grpc.max_receive_message_length", -1),
    *connection.QUICK_RECONNECTS,
]


class CallError(Exception):
    def __init__(self, code: grpc.StatusCode, message: str) -> None:
        super().__init__(message)
        self.code = code

    def for_the_user(self, before: str) -> MuseError:
        error = from_status(self.code.value[0], str(self))
        return type(error)(f"{before}{error}")


@cache
def _described(path: str) -> MethodInfo[Any, Any]:
    method = descriptor_pool.Default().FindMethodByName(path[1:].replace("/", "."))
    return MethodInfo(
        name=method.name,
        service_name=method.containing_service.full_name,
        input=GetMessageClass(method.input_type),
        output=GetMessageClass(method.output_type),
        idempotency_level=IdempotencyLevel.UNKNOWN,
        stream_type=StreamType.UNARY,
    )


@asynccontextmanager
async def over_grpc(
    address: str, tls: Tls | None, token: str | None, connections: int, wait_seconds: float
) -> AsyncIterator[Send]:
    options, metadata = _OPTIONS + connection.proxy_options(address), connection.bearer(token)
    credentials = [connection.channel_credentials(tls)] if tls else []
    connect = grpc.aio.secure_channel if tls else grpc.aio.insecure_channel

    @cache
    def turns(path: str) -> Any:
        read = _described(path).output.FromString
        return cycle([each.unary_unary(path, response_deserializer=read) for each in channels])

    async def send(call: Call, seconds: float) -> Any:
        try:
            return await next(turns(call.method))(call.request, timeout=seconds, metadata=metadata)
        except grpc.RpcError as error:
            raise CallError(error.code(), error.details() or "") from error

    async with AsyncExitStack() as stack:
        channels = [
            await stack.enter_async_context(connect(address, *credentials, options))
            for _ in range(connections)
        ]
        # A gateway that has gone down is a result like any other, so its calls are still sent.
        with suppress(TimeoutError):
            async with asyncio.timeout(wait_seconds):
                for channel in channels:
                    await channel.channel_ready()
        yield send


class _Json:
    """The library's own codec indents, which would add to the server's work."""

    def name(self) -> str:
        return "json"

    def encode(self, message: Message) -> bytes:
        return json_format.MessageToJson(message, indent=None).encode()

    def decode(self, data: bytes | bytearray, message_class: Any) -> Any:
        return json_format.Parse(bytes(data), message_class(), ignore_unknown_fields=True)


@asynccontextmanager
async def over_http(url: str, tls: Tls | None, token: str | None) -> AsyncIterator[Send]:
    """It opens a connection for each call in flight, and uses them again."""
    tls, parts, headers = tls or Tls(), urlsplit(url), dict(connection.bearer(token))
    key, certificate = connection.read_identity(tls)
    is_local = bool(connection.proxy_options(parts.netloc))
    transport = pyqwest.HTTPTransport(
        tls_ca_cert=connection.read_authority(tls.ca),
        tls_include_system_certs=tls.ca is None and parts.scheme == "https",
        tls_key=key,
        tls_cert=certificate,
        # To name a proxy that exempts the host is the one way to ignore the environment's.
        proxy=pyqwest.Proxy(url, no_proxy=parts.hostname) if is_local else None,
        use_system_dns=True,
        follow_redirects=False,
        enable_otel=False,
    )
    client = ConnectClient(
        url.rstrip("/"),
        codec=_Json(),
        accept_compression=(),
        send_compression=None,
        http_client=pyqwest.Client(transport),
    )

    async def send(call: Call, seconds: float) -> Any:
        method = _described(call.method)
        request, milliseconds = method.input.FromString(call.request), max(round(seconds * 1e3), 1)
        try:
            return await client.execute_unary(
                request=request, method=method, headers=headers, timeout_ms=milliseconds
            )
        except ConnectError as error:
            if isinstance(error.__cause__, asyncio.CancelledError):
                raise error.__cause__ from None
            code = grpc.StatusCode[error.code.name.replace("CANCELED", "CANCELLED")]
            raise CallError(code, error.message) from error

    async with transport:
        yield send
