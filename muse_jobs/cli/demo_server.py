"""The demo's cluster, which stops once it has answered, or with `--serve` stays up."""

import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from typer import echo, secho

from muse_jobs.cli.options import RuntimeName
from muse_jobs.cli.processes import announce, serving, serving_http, wait_for_success

_PORT, _HTTP_PORT = 50051, 8080


@dataclass(frozen=True)
class DemoServer:
    runtime: RuntimeName
    stays: bool
    http_port: int | None
    """By default the usual one, or another if that is taken."""

    @contextmanager
    def serving(self, *arguments: object) -> Iterator[str]:
        """Yields its gRPC address. If it stays, the block ends only with Ctrl-C."""
        arguments = *arguments, "--runtime", self.runtime
        if not self.stays:
            announce("serve", *arguments)
            with serving(*arguments) as (_, address):
                yield address
            return
        http_port = _if_free(_HTTP_PORT) if self.http_port is None else self.http_port
        announce("serve", *arguments, "--http-port", http_port)
        with serving_http(*arguments, port=_if_free(_PORT), http_port=http_port) as started:
            process, address, url = started
            yield address
            with suppress(KeyboardInterrupt):
                secho(f"\nOpen {url}", bold=True)
                echo(f"gRPC is at {address}. Ctrl-C stops the cluster.")
                wait_for_success(process, "muse serve")


def _if_free(port: int) -> int:
    """Or else 0, which asks for any."""
    try:
        socket.create_server(("127.0.0.1", port)).close()
    except OSError:
        return 0
    return port
