"""Running the installed tritonserver on loopback."""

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
from muse_jobs.client.connection import Tls
from muse_jobs.environment import disable_telemetry
from muse_jobs.errors import MuseError
from muse_jobs.model.runtimes.triton import open_client
from muse_server.triton.installation import Installation

_START_SECONDS = 120
_HOST = "127.0.0.1"


@contextlib.contextmanager
def local_triton(
    repository: Path, *, port: int = 0, tls: Tls | None = None, wait: bool = True
) -> Iterator[tuple[subprocess.Popen[str], str]]:
    """Yields the process and its gRPC address. With `wait`, every model is ready by then.

    It keeps watching `repository`. With `tls`, it asks its callers for certificates too.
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
        "--model-control-mode=poll",
        "--repository-poll-secs=1",
        # After a restart, one release that cannot load must not stop the others.
        f"--exit-on-error={str(wait).lower()}",
        "--disable-auto-complete-config",
        f"--grpc-port={port}",
        *(f"--{listener}-address={_HOST}" for listener in ("grpc", "http", "metrics")),
        *(_tls_flags(tls) if tls else ()),
        "--allow-http=false",
        "--allow-metrics=false",
        "--allow-gpu-metrics=false",
        "--exit-timeout-secs=5",
        "--backend-config=python,shm-default-byte-size=8388608",
        f"--backend-config=python,shm-region-prefix-name={prefix}",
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
        url = f"{_HOST}:{port}"
        if wait and not _becomes_ready(process, url, tls):
            log.seek(0)
            lines = log.read().splitlines() or ["it printed nothing"]
            reason = next((line for line in lines if "failed to load" in line), lines[-1])
            raise MuseError(f"Triton did not start: {reason[:400]}")
        yield process, url


def answers(url: str, tls: Tls | None) -> bool:
    """Whether Triton replies at all, whatever the state of its models."""
    with contextlib.suppress(InferenceServerException), open_client(url, tls) as client:
        client.is_server_live(client_timeout=1)
        return True
    return False


def _tls_flags(tls: Tls) -> list[str]:
    return [
        "--grpc-use-ssl-mutual=true",
        f"--grpc-server-cert={tls.certificate}",
        f"--grpc-server-key={tls.key}",
        f"--grpc-root-cert={tls.ca}",
    ]


def _end_backends(group: int) -> None:
    """If Triton is killed, its backend processes can wait for ever on a lock that it held."""
    with contextlib.suppress(ProcessLookupError):
        os.killpg(group, signal.SIGKILL)


def _remove_shared_memory(prefix: str) -> None:
    """A Triton that was killed leaves its shared memory behind."""
    for path in Path("/dev/shm").glob(f"{prefix}*"):
        path.unlink(missing_ok=True)


def _becomes_ready(process: subprocess.Popen[str], url: str, tls: Tls | None) -> bool:
    deadline = time.monotonic() + _START_SECONDS
    while process.poll() is None and time.monotonic() < deadline:
        # A new client each time: a kept one would back off for seconds between tries.
        with contextlib.suppress(InferenceServerException), open_client(url, tls) as client:
            if client.is_server_ready(client_timeout=1):
                return True
        time.sleep(0.2)
    return False
