"""Telling a frozen server from a busy one, for whatever restarts it."""

import asyncio
import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

HEARTBEAT_VARIABLE = "MUSE_HEARTBEAT_FILE"
_BEAT_SECONDS = 0.25
_STUCK_SECONDS = 15.0
"""More than a call to Triton may take, since a restart would not mend a Triton that hangs."""

_due: dict[int, float] = {}
"""By thread, the time by which it must have made progress."""


def is_alive() -> bool:
    return time.monotonic() < min(_due.copy().values(), default=float("inf"))


@contextmanager
def watched() -> Iterator[None]:
    """The server counts as frozen while this thread stays in the block for too long."""
    _due[threading.get_ident()] = time.monotonic() + _STUCK_SECONDS
    try:
        yield
    finally:
        del _due[threading.get_ident()]


async def watch_event_loop() -> None:
    """Timers run at every turn of the loop, however many calls are waiting."""
    while True:
        with watched():
            await asyncio.sleep(_BEAT_SECONDS)


def beat_for_supervisor() -> None:
    """Keeps creating the file that `muse serve` keeps removing. A thread beats during loading."""

    def beat(path: Path) -> None:
        while True:
            if is_alive():
                with suppress(OSError):
                    path.touch()
            time.sleep(_BEAT_SECONDS)

    if name := os.environ.get(HEARTBEAT_VARIABLE):
        threading.Thread(target=beat, args=[Path(name)], daemon=True).start()


def has_beaten(path: Path) -> bool:
    """Since the last time that this was asked."""
    try:
        path.unlink()
    except FileNotFoundError:
        return False
    return True
