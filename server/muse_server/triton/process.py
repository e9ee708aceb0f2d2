"""Running the installed tritonserver on loopback."""

import contextlib
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import tritonclient.grpc as triton
from tritonclient.utils import InferenceServerException

from muse_jobs.environment import disable_telemetry
from muse_jobs.errors import MuseError
from muse_jobs.processes import child
from muse_server.triton.installation import Installation

_START_SECONDS = 120
_HOST = "127.0.0.1"


@contextlib.contextmanager
def local_triton(repository: Path) -> Iterator[tuple[subprocess.Popen[str], str]]:
    """Yields the process and its gRPC address, once every model in `repository` is ready."""
    installation = Installation.default()
    if not installation.is_complete:
        raise MuseError("Triton is not installed; run `muse install-triton`, or give --triton-url")
    disable_telemetry()
    with socket.create_server((_HOST, 0)) as probe:
        port = probe.getsockname()[1]
    command = [
        *installation.command,
        f"--model-repository={repository}",
        "--disable-auto-complete-config",
        f"--grpc-port={port}",
        *(f"--{listener}-address={_HOST}" for listener in ("grpc", "http", "metrics")),
        "--allow-http=false",
        "--allow-metrics=false",
        "--allow-gpu-metrics=false",
        "--exit-timeout-secs=5",
        "--backend-config=python,shm-default-byte-size=8388608",
    ]
    with (
        tempfile.TemporaryFile("w+", errors="replace") as log,
        child(
            command, environment=installation.environment, stdout=log.fileno(), stderr=log.fileno()
        ) as process,
    ):
        url = f"{_HOST}:{port}"
        if not _becomes_ready(process, url):
            log.seek(0)
            lines = log.read().splitlines() or ["it printed nothing"]
            reason = next((line for line in lines if "failed to load" in line), lines[-1])
            raise MuseError(f"Triton did not start: {reason[:400]}")
        yield process, url


def _becomes_ready(process: subprocess.Popen[str], url: str) -> bool:
    deadline = time.monotonic() + _START_SECONDS
    while process.poll() is None and time.monotonic() < deadline:
        # A new client each time: a kept one would back off for seconds between tries.
        with (
            contextlib.suppress(InferenceServerException),
            triton.InferenceServerClient(url) as client,
        ):
            if client.is_server_ready(client_timeout=1):
                return True
        time.sleep(0.2)
    return False
