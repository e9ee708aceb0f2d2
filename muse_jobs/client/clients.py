"""Blocking and asyncio clients of a gateway, which have the same methods.

Calls go to every gateway that is up, even one that lacks its database, since all of them may. When
only one is cut off, gRPC's retries can meet it again and again, and after a burst of failures it
stops retrying. So a call that is still unavailable gets a second channel, which is opened at first
need and leads only to the gateways that reach all of their dependencies.
"""

import inspect
import json
import math
import time
from collections.abc import Callable, Coroutine, Iterable
from typing import Any, Concatenate, ParamSpec, Self, TypeVar, get_args

import grpc

from muse_jobs.client import calls, connection
from muse_jobs.client.calls import Call
from muse_jobs.client.connection import MAX_REQUEST_BYTES
from muse_jobs.errors import InvalidInputError, MuseError, from_rpc_error

ArgumentsP = ParamSpec("ArgumentsP")
ResultT = TypeVar("ResultT")

_RETRIED = ("RecommendationService", "TitleService", "CatalogueService")
_TRANSIENT = grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.CANCELLED
"""A gateway that is stopping cancels the calls that it has not begun."""
_OPTIONS = [
    ("grpc.max_receive_message_length", -1),
    ("grpc.per_rpc_retry_buffer_size", 2 * MAX_REQUEST_BYTES),  # A larger call is never retried.
    *connection.KEEPALIVE,
    *connection.QUICK_RECONNECTS,
]


def _service_config(healthy: str, attempts: int, backoff: str, **others: object) -> tuple[str, str]:
    retries = {
        "maxAttempts": attempts,
        "initialBackoff": backoff,
        "maxBackoff": "0.5s",
        "backoffMultiplier": 3,
        "retryableStatusCodes": [code.name for code in _TRANSIENT],
    }
    services = [{"service": f"muse_jobs.v1.{name}"} for name in _RETRIED]
    config = {
        "loadBalancingConfig": [{"round_robin": {}}],
        "healthCheckConfig": {"serviceName": healthy},
        "methodConfig": [{"name": services, "retryPolicy": retries}],
    }
    return "grpc.service_config", json.dumps(config | others)


_CONFIGS = (
    # Not "", which also fails with Triton: writes and `status` must still get through then.
    _service_config(
        "muse_jobs.v1.AdminService",
        3,
        "0.05s",
        retryThrottling={"maxTokens": 100, "tokenRatio": 0.1},
    ),
    # Its pause is longer than a gateway takes to report a fault.
    _service_config(connection.DEPENDENCIES, 2, "0.4s"),
)


class _Connection:
    _library: Any

    def __init__(
        self,
        target: str,
        *,
        timeout: float = 10.0,
        token: str | None = None,
        tls: connection.Tls | None = None,
    ) -> None:
        self._timeout, self._metadata = timeout, connection.bearer(token)
        options = _OPTIONS + connection.proxy_options(target)
        credentials = [connection.channel_credentials(tls)] if tls else []
        connect = self._library.secure_channel if tls else self._library.insecure_channel
        self._channels = [connect(target, *credentials, [*options, each]) for each in _CONFIGS]
        self._methods = _methods_of(self._channels[0], calls.STUBS)
        retried = [stub for stub in calls.STUBS if stub.__name__.removesuffix("Stub") in _RETRIED]
        self._last_resorts = _methods_of(self._channels[1], retried)

    def _start(self, call: Call[Any]) -> Any:
        if call.request.ByteSize() > MAX_REQUEST_BYTES:  # gRPC would report it as overload.
            raise InvalidInputError(
                "a request must be at most 4 MiB; send fewer items or less text"
            )
        method = self._methods[call.method]
        return method(call.request, timeout=self._timeout, metadata=self._metadata)

    def _start_again(self, call: Call[Any], error: grpc.RpcError, started: float) -> Any:
        """Raises `error` unless another gateway might do better."""
        seconds = started + (self._timeout or math.inf) - time.monotonic()
        if error.code() not in _TRANSIENT or call.method not in self._last_resorts or seconds <= 0:
            raise error
        method = self._last_resorts[call.method]
        return method(call.request, timeout=self._timeout and seconds, metadata=self._metadata)


def _methods_of(channel: Any, stubs: Iterable[type]) -> dict[str, Any]:
    return {name: method for stub in stubs for name, method in vars(stub(channel)).items()}


def _failure(first: grpc.RpcError, last: grpc.RpcError) -> MuseError:
    """If no gateway was fit to try, the first error is the one that says why."""
    is_answer = last.code() not in (*_TRANSIENT, grpc.StatusCode.DEADLINE_EXCEEDED)
    return from_rpc_error(last if is_answer else first)


def _blocking(
    build: Callable[ArgumentsP, Call[ResultT]],
) -> Callable[Concatenate["Client", ArgumentsP], ResultT]:
    def method(
        self: "Client", /, *arguments: ArgumentsP.args, **named: ArgumentsP.kwargs
    ) -> ResultT:
        call, started = build(*arguments, **named), time.monotonic()
        try:
            return call.result_of(self._start(call))
        except grpc.RpcError as error:
            try:
                return call.result_of(self._start_again(call, error, started))
            except grpc.RpcError as last:
                raise _failure(error, last) from error

    return _described_as(build, method)


def _awaited(
    build: Callable[ArgumentsP, Call[ResultT]],
) -> Callable[Concatenate["AsyncClient", ArgumentsP], Coroutine[Any, Any, ResultT]]:
    async def method(
        self: "AsyncClient", /, *arguments: ArgumentsP.args, **named: ArgumentsP.kwargs
    ) -> ResultT:
        call, started = build(*arguments, **named), time.monotonic()
        try:
            return call.result_of(await self._start(call))
        except grpc.RpcError as error:
            try:
                return call.result_of(await self._start_again(call, error, started))
            except grpc.RpcError as last:
                raise _failure(error, last) from error

    return _described_as(build, method)


def _described_as(build: Callable[..., Any], method: Any) -> Any:
    """For `help` and `inspect.signature`."""
    signature = inspect.signature(build)
    own = inspect.Parameter("self", inspect.Parameter.POSITIONAL_ONLY)
    method.__signature__ = signature.replace(
        parameters=[own, *signature.parameters.values()],
        return_annotation=get_args(signature.return_annotation)[0],
    )
    method.__name__, method.__doc__ = build.__name__, build.__doc__
    return method


class Client(_Connection):
    """A connection to the gateways at `target` (host:port). Threads may share it.

    Calls are spread over the target's healthy addresses, and tried up to five times within their
    deadline, which is `timeout` seconds. A failed call raises a `MuseError`.
    """

    _library = grpc

    recommend = _blocking(calls.recommend)
    recommend_batch = _blocking(calls.recommend_batch)
    recommend_similar = _blocking(calls.recommend_similar)
    match_title = _blocking(calls.match_title)
    match_titles = _blocking(calls.match_titles)
    match_skills = _blocking(calls.match_skills)
    match_skills_batch = _blocking(calls.match_skills_batch)
    upsert_ads = _blocking(calls.upsert_ads)
    get_ad = _blocking(calls.get_ad)
    get_ads = _blocking(calls.get_ads)
    list_ads = _blocking(calls.list_ads)
    delete_ads = _blocking(calls.delete_ads)
    upsert_seekers = _blocking(calls.upsert_seekers)
    get_seeker = _blocking(calls.get_seeker)
    get_seekers = _blocking(calls.get_seekers)
    list_seekers = _blocking(calls.list_seekers)
    delete_seekers = _blocking(calls.delete_seekers)
    record_events = _blocking(calls.record_events)
    status = _blocking(calls.status)
    roll_out = _blocking(calls.roll_out)
    roll_back = _blocking(calls.roll_back)

    def close(self) -> None:
        for channel in self._channels:
            channel.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class AsyncClient(_Connection):
    """`Client` for asyncio. Create it inside the event loop that will use it."""

    _library = grpc.aio

    recommend = _awaited(calls.recommend)
    recommend_batch = _awaited(calls.recommend_batch)
    recommend_similar = _awaited(calls.recommend_similar)
    match_title = _awaited(calls.match_title)
    match_titles = _awaited(calls.match_titles)
    match_skills = _awaited(calls.match_skills)
    match_skills_batch = _awaited(calls.match_skills_batch)
    upsert_ads = _awaited(calls.upsert_ads)
    get_ad = _awaited(calls.get_ad)
    get_ads = _awaited(calls.get_ads)
    list_ads = _awaited(calls.list_ads)
    delete_ads = _awaited(calls.delete_ads)
    upsert_seekers = _awaited(calls.upsert_seekers)
    get_seeker = _awaited(calls.get_seeker)
    get_seekers = _awaited(calls.get_seekers)
    list_seekers = _awaited(calls.list_seekers)
    delete_seekers = _awaited(calls.delete_seekers)
    record_events = _awaited(calls.record_events)
    status = _awaited(calls.status)
    roll_out = _awaited(calls.roll_out)
    roll_back = _awaited(calls.roll_back)

    async def close(self) -> None:
        for channel in self._channels:
            await channel.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()
