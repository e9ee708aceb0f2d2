"""Blocking and asyncio clients of a gateway, which have the same methods."""

import inspect
import json
from collections.abc import Callable, Coroutine
from typing import Any, Concatenate, ParamSpec, Self, TypeVar, get_args

import grpc

from muse_jobs.client import calls, connection
from muse_jobs.client.calls import Call
from muse_jobs.errors import InvalidInputError, from_rpc_error

ArgumentsP = ParamSpec("ArgumentsP")
ResultT = TypeVar("ResultT")

_MAX_REQUEST_BYTES = 4 << 20
_RETRIED = ("RecommendationService", "TitleService", "CatalogueService")
_SERVICE_CONFIG = {
    "loadBalancingConfig": [{"round_robin": {}}],
    # Not "", which also fails with Triton: writes and `status` must still get through then.
    "healthCheckConfig": {"serviceName": "muse_jobs.v1.AdminService"},
    "methodConfig": [
        {
            "name": [{"service": f"muse_jobs.v1.{name}"} for name in _RETRIED],
            "retryPolicy": {
                "maxAttempts": 3,
                "initialBackoff": "0.05s",
                "maxBackoff": "0.5s",
                "backoffMultiplier": 3,
                # A gateway that is stopping cancels the calls that it has not begun.
                "retryableStatusCodes": ["UNAVAILABLE", "CANCELLED"],
            },
        }
    ],
    "retryThrottling": {"maxTokens": 100, "tokenRatio": 0.1},
}
_OPTIONS = [
    ("grpc.service_config", json.dumps(_SERVICE_CONFIG)),
    ("grpc.max_receive_message_length", -1),
    ("grpc.per_rpc_retry_buffer_size", 2 * _MAX_REQUEST_BYTES),  # A larger call is never retried.
    *connection.KEEPALIVE,
    *connection.QUICK_RECONNECTS,
]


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
        self._channel = (
            self._library.secure_channel(target, connection.channel_credentials(tls), options)
            if tls
            else self._library.insecure_channel(target, options)
        )
        self._methods = {
            name: method
            for stub in calls.STUBS
            for name, method in vars(stub(self._channel)).items()
        }

    def _start(self, call: Call[Any]) -> Any:
        if call.request.ByteSize() > _MAX_REQUEST_BYTES:  # gRPC would report it as overload.
            raise InvalidInputError(
                "a request must be at most 4 MiB; send fewer items or less text"
            )
        method = self._methods[call.method]
        return method(call.request, timeout=self._timeout, metadata=self._metadata)


def _blocking(
    build: Callable[ArgumentsP, Call[ResultT]],
) -> Callable[Concatenate["Client", ArgumentsP], ResultT]:
    def method(
        self: "Client", /, *arguments: ArgumentsP.args, **named: ArgumentsP.kwargs
    ) -> ResultT:
        call = build(*arguments, **named)
        try:
            return call.result_of(self._start(call))
        except grpc.RpcError as error:
            raise from_rpc_error(error) from error

    return _described_as(build, method)


def _awaited(
    build: Callable[ArgumentsP, Call[ResultT]],
) -> Callable[Concatenate["AsyncClient", ArgumentsP], Coroutine[Any, Any, ResultT]]:
    async def method(
        self: "AsyncClient", /, *arguments: ArgumentsP.args, **named: ArgumentsP.kwargs
    ) -> ResultT:
        call = build(*arguments, **named)
        try:
            return call.result_of(await self._start(call))
        except grpc.RpcError as error:
            raise from_rpc_error(error) from error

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

    Calls are spread over the target's healthy addresses, and tried up to three times within their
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
        self._channel.close()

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
        await self._channel.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()
