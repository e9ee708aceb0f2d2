"""Hearing Ray Train's reports as they are made. Import this only inside `ray_session`.

Ray gives them to a callback in its controller, which is another process on the caller's node.
"""

import json
import secrets
import socket
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from ray.train import UserCallback

Metrics = dict[str, Any]

_MOST_BYTES = 65_536


@dataclass(frozen=True)
class _Relay(UserCallback):
    address: tuple[str, int]
    key: bytes
    """Any user of the machine could write to the port."""

    def after_report(self, run_context: object, metrics: list[Metrics], checkpoint: object) -> None:
        self.send(json.dumps(metrics[0]).encode())

    def send(self, message: bytes) -> None:
        with socket.socket(type=socket.SOCK_DGRAM) as sender:
            sender.sendto(self.key + message, self.address)


@contextmanager
def reports_to(receive: Callable[[Metrics], None]) -> Iterator[UserCallback]:
    """Yields a callback for `RunConfig`. `receive` gets the first worker's metrics, on a thread."""

    def listen() -> None:
        while (datagram := inbox.recv(_MOST_BYTES)) != relay.key:
            if datagram.startswith(relay.key):
                receive(json.loads(datagram.removeprefix(relay.key)))

    with socket.socket(type=socket.SOCK_DGRAM) as inbox, ThreadPoolExecutor(1) as pool:
        inbox.bind(("127.0.0.1", 0))
        relay = _Relay(inbox.getsockname(), secrets.token_bytes(16))
        listening = pool.submit(listen)
        try:
            yield relay
        finally:
            relay.send(b"")
        listening.result()
