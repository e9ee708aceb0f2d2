"""Running the installed tritonserver on loopback, or on a Unix socket."""

import contextlib
import os
import signal
import socket
import subprocess
import tempfile
import time
import uuid
from collections.abc import Iterator
from pathlib import Path

from tritonclient.utils import InferenceServerException

from muse_jobs.cli.processes import child
from muse_jobs.environment import disable_telemetry
from muse_jobs.errors import MuseError
from muse_jobs.model.runtimes.triton import open_client
from muse_server.triton.installation import Installation

_START_SECONDS = 120
_HOST = "127.0.0.1"


@contextlib.contextmanager
def local_triton(
    repository: Path, *flags: str, host: str = _HOST, port: int = 0, wait: bool = True
) -> Iterator[tuple[subprocess.Popen[str], str]]:
    """Yields the process and its gRPC address. With `wait`, it answers by then.

    `flags` win over ours. `host` may be `unix:` and a path, to which Triton adds `:port`.
    """
    installation = Installation()
    if not installation.is_complete:
        raise MuseError("Triton is not installed; run `muse install-triton`, or give --triton-url")
    disable_telemetry()
    if not port:
        with socket.create_server((_HOST, 0)) as probe:
            port = probe.getsockname()[1]
    prefix = f"muse-triton-{uuid.uuid4().hex}-"
    command = [
        *installation.command,
        f"--model-repository={repository}",
        "--disable-auto-complete-config",
        f"--grpc-port={port}",
        f"--grpc-address={host}",
        *(f"--{listener}-address={_HOST}" for listener in ("http", "metrics")),
        "--allow-http=false",
        "--allow-metrics=false",
        "--allow-gpu-metrics=false",
        "--exit-timeout-secs=5",
        "--backend-config=python,shm-default-byte-size=8388608",
        f"--backend-config=python,shm-region-prefix-name={prefix}",
        *flags,
    ]
    with contextlib.ExitStack() as stack:
        stack.callback(_remove_shared_memory, prefix)
        afterwards = stack.enter_context(contextlib.ExitStack())
        log = stack.enter_context(tempfile.TemporaryFile("w+", errors="replace"))
        output = {"stdout": log.fileno(), "stderr": log.fileno()}
        process = stack.enter_context(
            child(command, environment=installation.environment, **output)
        )
        afterwards.callback(_end_backends, process.pid)
        url = f"{host}:{port}"
        if wait and not _becomes_live(process, url):
            log.seek(0)
            lines = log.read().splitlines() or ["it printed nothing"]
            reason = next((line for line in lines if "failed to load" in line), lines[-1])
            raise MuseError(f"Triton did not start: {reason[:400]}")
        yield process, url


def answers(url: str) -> bool:
    """Whether Triton replies at all, whatever the state of its models.

    It takes a new client each time, since a kept one would back off between tries.
    """
    with contextlib.suppress(InferenceServerException), open_client(url, None) as client:
        client.is_server_live(client_timeout=1)
        return True
    return False


def _end_backends(group: int) -> None:
    """If Triton is killed, its backend processes can wait for ever on a lock that it held."""
    with contextlib.suppress(ProcessLookupError):
        os.killpg(group, signal.SIGKILL)


def _remove_shared_memory(prefix: str) -> None:
    """A Triton that was killed leaves its shared memory behind."""
    for path in Path("/dev/shm").glob(f"{prefix}*"):
        path.unlink(missing_ok=True)


def _becomes_live(process: subprocess.Popen[str], url: str) -> bool:
    """Triton listens only once it has loaded the models that it starts with."""
    deadline = time.monotonic() + _START_SECONDS
    while process.poll() is None and time.monotonic() < deadline:
        if answers(url):
            return True
        time.sleep(0.2)
    return False
