"""Child processes that never outlive their parent."""

import ctypes
import os
import shlex
import signal
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from typer import secho

from muse_jobs.errors import MuseError

READY = "listening on "
"""A server prints this, then its address, once it takes calls."""
PAGE = "HTTP and the page at "
"""Just before that, it prints this and its URL, if it has one."""

_QUOTA_FILES = ("cpu.max",), ("cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us")
"""In cgroups 2 and 1."""
_GRACE_SECONDS = 20
_PR_SET_PDEATHSIG = 1
_STANDARD_ERROR = 2
# It is looked up now, since that takes a lock, which is not safe between a fork and an exec.
_prctl = ctypes.CDLL(None).prctl if sys.platform == "linux" else None


def usable_cores(cgroup: Path = Path("/sys/fs/cgroup")) -> int:
    """Those that this process may run on, or fewer if its container's CPU quota is less."""
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    for names in _QUOTA_FILES:
        with suppress(OSError, ValueError):  # With no quota, they say `max` or -1.
            quota, period = map(int, " ".join((cgroup / n).read_text() for n in names).split())
            cores = min(cores, -(-quota // period)) if quota > 0 else cores
    return cores


def end_with_parent() -> None:
    """If the parent is killed outright, Linux sends this process SIGTERM."""
    if _prctl:
        _prctl(_PR_SET_PDEATHSIG, signal.SIGTERM)


def muse_command(*arguments: object) -> list[str]:
    # -P keeps modules in the working directory from shadowing the installed ones.
    return [sys.executable, "-P", "-m", "muse_jobs", *map(str, arguments)]


@contextmanager
def child(
    command: Sequence[str],
    *,
    environment: Mapping[str, str] | None = None,
    stdout: int | None = subprocess.PIPE,
    stderr: int | None = None,
    extra_grace: float = 0,
) -> Iterator[subprocess.Popen[str]]:
    """Runs `command` for the length of the block, then ends it: politely at first.

    `environment` adds to ours. The kernel ties the child to the calling thread.
    """
    # Polars has system calls resume after Ctrl-C, so a wait for the child would not notice one.
    signal.siginterrupt(signal.SIGINT, True)
    process = subprocess.Popen(
        command,
        env={**os.environ, **(environment or {})},
        stdin=subprocess.DEVNULL,
        stdout=stdout,
        stderr=stderr,
        text=True,
        # Ctrl-C reaches the parent alone, which stops its children in order.
        start_new_session=True,
        preexec_fn=end_with_parent if _prctl else None,
    )
    with process:
        try:
            yield process
        finally:
            process.terminate()
            try:
                process.wait(_GRACE_SECONDS + extra_grace)
            except subprocess.TimeoutExpired:
                process.kill()


def address_when_ready(server: subprocess.Popen[str], name: str, after: str = READY) -> str:
    assert server.stdout is not None
    for line in server.stdout:
        if line.startswith(after):
            return line.removeprefix(after).strip()
    raise _failure(server, name)


def run_muse(
    *arguments: object, environment: Mapping[str, str] | None = None, err: bool = False
) -> None:
    """Runs a `muse` command to its end, with its output shown: on standard error if `err`."""
    stdout = _STANDARD_ERROR if err else None
    with child(muse_command(*arguments), environment=environment, stdout=stdout) as process:
        wait_for_success(process, f"muse {arguments[0]}")


def wait_for_success(process: subprocess.Popen[str], name: str) -> None:
    """If it fails, this process exits with the same code."""
    if process.wait():
        raise _failure(process, name)


@contextmanager
def serving(*arguments: object) -> Iterator[tuple[subprocess.Popen[str], str]]:
    """Runs `muse serve` on a free port, and yields its process and address."""
    with child(muse_command("serve", *arguments, "--port", 0)) as process:
        yield process, address_when_ready(process, "muse serve")


@contextmanager
def serving_http(
    *arguments: object, port: int = 0, http_port: int = 0
) -> Iterator[tuple[subprocess.Popen[str], str, str]]:
    """As `serving`, with its URL last."""
    ports = "--port", port, "--http-port", http_port
    with child(muse_command("serve", *arguments, *ports)) as process:
        url = address_when_ready(process, "muse serve", after=PAGE)
        yield process, address_when_ready(process, "muse serve"), url


def _failure(process: subprocess.Popen[str], name: str) -> BaseException:
    if process.wait() > 0:  # It has said why, on the standard error that it shares with us.
        return SystemExit(process.returncode)
    return MuseError(f"{name} was stopped (exit code {process.returncode})")


def as_typed(*arguments: object) -> str:
    """A `muse` command as the user would type it here."""
    beside = Path(".venv/bin/muse")
    return shlex.join(map(str, (beside if beside.exists() else "muse", *arguments)))


def announce(*arguments: object) -> None:
    secho(f"\n$ {as_typed(*arguments)}", bold=True)
