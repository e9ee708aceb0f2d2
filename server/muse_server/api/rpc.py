"""What surrounds every call: its scope, status code, request id, span, metrics and log line."""

import asyncio
import functools
import logging
import random
import time
from collections.abc import Awaitable, Callable, Iterable
from typing import Any, NoReturn, Protocol, TypeVar

import grpc
from opentelemetry.trace import StatusCode

from muse_jobs.errors import MuseError
from muse_jobs.model.runtimes import DEADLINE
from muse_server.api.authentication import Scope
from muse_server.telemetry import logs, metrics, traces

ResultT = TypeVar("ResultT")
Metadata = Iterable[tuple[str, str]]


class Context(Protocol):
    """What servicers use of gRPC's context. A call over HTTP has the same."""

    def time_remaining(self) -> float | None: ...

    def invocation_metadata(self) -> Metadata | None: ...

    async def abort(self, code: grpc.StatusCode, details: str, trailers: Metadata) -> NoReturn: ...


Handler = Callable[[Any, Any, Context], Awaitable[ResultT]]

_DEFAULT_DEADLINE_SECONDS = 10.0
_log = logging.getLogger(__name__)


def seconds_left(context: Context, default: float = _DEFAULT_DEADLINE_SECONDS) -> float:
    seconds = context.time_remaining()
    return default if seconds is None else seconds


def rpc(scope: Scope, *, public: bool = True) -> Callable[[Handler[ResultT]], Handler[ResultT]]:
    """A `MuseError` becomes its status. Of any other error, the caller gets only the request id.

    A call that is not `public` carries many requests, so it has no span and no log line.
    """

    def decorate(handler: Handler[ResultT]) -> Handler[ResultT]:
        method = handler.__name__

        @functools.wraps(handler)
        async def guarded(self: Any, request: Any, context: Context) -> ResultT:
            logs.request_id.set(f"{random.getrandbits(128):032x}")
            if (seconds := context.time_remaining()) is not None:
                DEADLINE.set(time.monotonic() + seconds)
            started, code = time.perf_counter(), grpc.StatusCode.OK
            with traces.current_span(method, _metadata(context), wanted=public) as span:
                try:
                    return await handler(self, request, context)
                except MuseError as error:
                    code, message = error.status, str(error)
                except asyncio.CancelledError:
                    late = seconds_left(context) < 0.005
                    code = grpc.StatusCode.DEADLINE_EXCEEDED if late else grpc.StatusCode.CANCELLED
                    raise
                except Exception:
                    _log.exception("%s failed", method)
                    code, message = grpc.StatusCode.INTERNAL, f"internal error in {_call_id()}"
                finally:
                    seconds = time.perf_counter() - started
                    metrics.series(metrics.REQUESTS, method, code.name).inc()
                    metrics.series(metrics.REQUEST_SECONDS, method).observe(seconds)
                    span.set_attributes({"muse.request_id": _call_id(), "muse.code": code.name})
                    if code is not grpc.StatusCode.OK:
                        span.set_status(StatusCode.ERROR)
                    if public:
                        fields = {"code": code.name, "ms": round(seconds * 1e3, 2)}
                        _log.info(method, extra={"fields": fields})
            return await context.abort(code, message, (("request-id", _call_id()),))

        guarded.scope = scope  # type: ignore[attr-defined]
        return guarded

    return decorate


def _call_id() -> str:
    """The request id as the handler left it, less any A/B test's names, which need not be ASCII."""
    return logs.request_id.get()[:32]


def _metadata(context: Context) -> Any:
    """Lazily: it is read only for a span."""
    yield from context.invocation_metadata() or ()
