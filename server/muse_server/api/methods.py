"""The methods of a server's services, as both transports serve them."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from google.protobuf import descriptor_pool, message_factory
from google.protobuf.message import Message


class Method(NamedTuple):
    service: str
    name: str
    request: type[Message]
    response: type[Message]
    handler: Any
    has_room: Callable[[], bool] | None
    """Asked before a request is read, if its service sheds load."""

    @property
    def path(self) -> str:
        return f"/{self.service}/{self.name}"


def methods_of(service: str, servicer: object) -> Iterator[Method]:
    """The unary ones of the service with that full name."""
    for method in descriptor_pool.Default().FindServiceByName(service).methods:
        if not method.server_streaming:
            yield Method(
                service,
                method.name,
                message_factory.GetMessageClass(method.input_type),
                message_factory.GetMessageClass(method.output_type),
                getattr(servicer, method.name),
                getattr(servicer, "has_room", None),
            )
