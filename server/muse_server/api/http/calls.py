"""The servicers as a Connect application, in JSON or in protobuf's binary form."""

import asyncio
import json
import zlib
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, NoReturn

import grpc
from connectrpc.code import Code
from connectrpc.compression.gzip import GzipCompression
from connectrpc.errors import ConnectError
from connectrpc.method import IdempotencyLevel, MethodInfo, StreamType
from connectrpc.request import RequestContext
from connectrpc.server import ConnectASGIApplication, Endpoint
from google.protobuf import json_format
from google.protobuf.message import Message

from muse_jobs.client.connection import MAX_REQUEST_BYTES
from muse_jobs.errors import InvalidInputError, MuseError, first_line
from muse_server.api.methods import Method
from muse_server.api.rpc import Metadata
from muse_server.cluster.workers import Workers
from muse_server.telemetry.metrics import REQUESTS

TOO_LARGE = "a request must be at most 4 MiB; send fewer items or less text"
_MOST_NESTING, _LONGEST_LIST = 16, 10_000
_LONG_BYTES = 16 << 10
"""A longer message is converted on a thread, so that it holds up no other call."""


def connect_code(status: grpc.StatusCode) -> Code:
    return Code(status.name.lower().replace("cancelled", "canceled"))


def _from_json(data: bytes, kind: type[Message]) -> Message:
    """An unknown field is refused, since a misspelt filter would otherwise filter nothing."""
    fields = json.loads(data.decode("utf-8-sig"), object_pairs_hook=_object)
    if not isinstance(fields, dict):
        raise ValueError("it must be a JSON object")
    return json_format.ParseDict(fields, kind(), max_recursion_depth=_MOST_NESTING)


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """To make messages of a million items takes seconds, and the servicer would refuse them."""
    fields: dict[str, Any] = {}
    for name, value in pairs:
        if name in fields:
            raise ValueError(f"duplicate key {name}")
        if isinstance(value, list) and len(value) > _LONGEST_LIST:
            raise ValueError(f"{name} has far more items than any field takes")
        fields[name] = value
    return fields


def _to_json(message: Message) -> bytes:
    fields = json_format.MessageToDict(message)
    return json.dumps(fields, ensure_ascii=False, separators=(",", ":")).encode()


class _Format(NamedTuple):
    """As the library's codec, it hands the bytes on, since that converts on the event loop."""

    subtype: str
    read: Callable[[bytes, type[Message]], Message]
    write: Callable[[Message], bytes]

    def name(self) -> str:
        return self.subtype

    def decode(self, data: bytes | bytearray, message_class: type[Any]) -> Any:
        return self, data

    def encode(self, message: bytes) -> bytes:
        return message


_FORMATS = (
    _Format("json", _from_json, _to_json),
    _Format("proto", lambda data, kind: kind.FromString(data), lambda m: m.SerializeToString()),
)
CONTENT_TYPES = tuple(f"application/{each.subtype}" for each in _FORMATS)


class _Gzip(GzipCompression):
    """It reads one member. The library's time grows as the square of their number."""

    def decompress(
        self, data: bytes | bytearray | memoryview, read_max_bytes: int | None = None
    ) -> bytes:
        unpacker = zlib.decompressobj(wbits=31)
        if len(unpacked := unpacker.decompress(data, MAX_REQUEST_BYTES + 1)) > MAX_REQUEST_BYTES:
            raise ConnectError(Code.RESOURCE_EXHAUSTED, TOO_LARGE)
        if unpacker.unused_data or not unpacker.eof:
            raise ConnectError(Code.INVALID_ARGUMENT, "the body must be one whole gzip member")
        return unpacked


class _Context(NamedTuple):
    call: RequestContext[Any, Any]

    def time_remaining(self) -> float | None:
        milliseconds = self.call.timeout_ms
        return None if milliseconds is None else max(milliseconds / 1e3, 0)

    def invocation_metadata(self) -> Metadata:
        return self.call.request_headers.items()

    async def abort(
        self, code: grpc.StatusCode, details: str = "", trailers: Metadata = ()
    ) -> NoReturn:
        self.call.response_trailers.update(trailers)
        raise ConnectError(connect_code(code), details)


class Calls(ConnectASGIApplication[None]):
    def __init__(self, methods: Iterable[Method]) -> None:
        self._reader = Workers("the reader of long requests")
        endpoints = {method.path: self._endpoint(method) for method in methods}
        super().__init__(
            service=None,
            endpoints=lambda _: endpoints,
            read_max_bytes=MAX_REQUEST_BYTES,
            compressions=[_Gzip(level=1)],
            codecs=_FORMATS,
        )

    @property
    def path(self) -> str:
        return "/"

    def _endpoint(self, method: Method) -> Any:
        async def answer(body: tuple[_Format, bytes], call: RequestContext[Any, Any]) -> bytes:
            (form, data), context = body, _Context(call)
            try:
                if len(data) > _LONG_BYTES:
                    request = await self._reader.run(_read, form, data, method.request)
                else:
                    request = _read(form, data, method.request)
            except MuseError as error:
                REQUESTS.labels(method.name, error.status.name).inc()
                await context.abort(error.status, str(error))
            response = await method.handler(request, context)
            if response.ByteSize() > _LONG_BYTES:
                return await asyncio.to_thread(form.write, response)
            return form.write(response)

        described: MethodInfo[Any, Any] = MethodInfo(
            name=method.name,
            service_name=method.service,
            input=method.request,
            output=method.response,
            idempotency_level=IdempotencyLevel.UNKNOWN,  # So no GET, which any page can send.
            stream_type=StreamType.UNARY,
        )
        return Endpoint.unary(described, answer)


def _read(form: _Format, data: bytes, kind: type[Message]) -> Message:
    try:
        return form.read(data, kind)
    except Exception as error:  # Protobuf's parser of JSON lets many kinds through.
        cause = first_line(error).encode(errors="replace").decode()
        raise InvalidInputError(f"the body is no {kind.DESCRIPTOR.name}: {cause}") from None
