"""Refusing a call before its message is received, which is the least that can be done for one.

The call is only counted. It gets no request id, span or log line.
"""

from collections.abc import Iterable

import grpc

from muse_server.api.methods import Method
from muse_server.cluster.batcher import REFUSAL
from muse_server.telemetry.metrics import REQUESTS, series

_CODE = grpc.StatusCode.RESOURCE_EXHAUSTED


def is_shed(method: Method) -> bool:
    if method.has_room is None or method.has_room():
        return False
    series(REQUESTS, method.name, _CODE.name).inc()
    return True


class SheddingHandlers(grpc.GenericRpcHandler):  # type: ignore[misc]
    def __init__(self, methods: Iterable[Method]) -> None:
        self._refusal = grpc.stream_stream_rpc_method_handler(_refuse)
        self._handlers = {each.path: (each, _handler_of(each)) for each in methods}

    def service(self, call: grpc.HandlerCallDetails) -> grpc.RpcMethodHandler | None:
        method, handler = self._handlers.get(call.method, (None, None))
        return self._refusal if method and is_shed(method) else handler


def _handler_of(method: Method) -> grpc.RpcMethodHandler:
    return grpc.unary_unary_rpc_method_handler(
        method.handler, method.request.FromString, method.response.SerializeToString
    )


async def _refuse(_: object, context: grpc.aio.ServicerContext) -> None:
    context.set_code(_CODE)
    context.set_details(REFUSAL)
