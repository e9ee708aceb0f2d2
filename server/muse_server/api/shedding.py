"""Refusing a call before its message is received, which is the least that gRPC can do for one."""

from collections.abc import Callable
from functools import cache

import grpc

from muse_server.cluster.batcher import REFUSAL
from muse_server.telemetry.metrics import REQUESTS

_CODE = grpc.StatusCode.RESOURCE_EXHAUSTED


class Shedding(grpc.GenericRpcHandler):  # type: ignore[misc]
    def __init__(self, service: grpc.GenericRpcHandler, has_room: Callable[[], bool]) -> None:
        self._service, self._has_room = service, has_room

    def service(self, call: grpc.HandlerCallDetails) -> grpc.RpcMethodHandler | None:
        handler = self._service.service(call)
        return handler if handler is None or self._has_room() else _refusal(call.method)


@cache
def _refusal(method: str) -> grpc.RpcMethodHandler:
    """The call is only counted. It gets no request id, span or log line."""
    count = REQUESTS.labels(method.rpartition("/")[2], _CODE.name).inc

    async def refuse(_: object, context: grpc.aio.ServicerContext) -> None:
        count()
        context.set_code(_CODE)
        context.set_details(REFUSAL)

    return grpc.stream_stream_rpc_method_handler(refuse)
