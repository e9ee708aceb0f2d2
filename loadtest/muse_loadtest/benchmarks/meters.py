"""What a command and all of its processes use: CPU and memory."""

import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import psutil

_ROLES = ("gateway", "shard-server")
_SAMPLE_SECONDS = 0.5


def cpu_seconds(pid: int) -> dict[str, float]:
    """Of a `muse serve`, by role."""
    spent: defaultdict[str, float] = defaultdict(float)
    for process in _family(pid):
        command, times = process.cmdline(), process.cpu_times()
        role = "triton" if "triton" in process.name() else "serve"
        spent[next((each for each in _ROLES if each in command), role)] += times.user + times.system
    return spent


def memory_mb(pid: int) -> float:
    """Mapped files count, and a page that processes share counts once."""
    total = 0
    for process in _family(pid):
        with suppress(psutil.Error):
            used = process.memory_full_info()
            total += getattr(used, "pss", used.uss)
    return total / 1e6


@contextmanager
def memory_samples(pid: int) -> Iterator[list[float]]:
    """Fills the list with `memory_mb` while the block runs."""
    samples, done = [memory_mb(pid)], threading.Event()

    def watch() -> None:
        pause = _SAMPLE_SECONDS
        while not done.wait(pause):
            started = time.thread_time()
            samples.append(memory_mb(pid))
            # Walking gigabytes of pages takes CPU from what is being measured.
            pause = max(_SAMPLE_SECONDS, 50 * (time.thread_time() - started))

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield samples
    finally:
        done.set()
        watcher.join()


def cheapest_ms(work: Callable[[], object], items: int, rounds: int = 3) -> float:
    """This process's CPU an item, in the best round: a busy neighbour only ever adds time."""
    spent = []
    for _ in range(rounds):
        started = time.process_time()
        work()
        spent.append(time.process_time() - started)
    return min(spent) * 1e3 / items


def _family(pid: int) -> list[psutil.Process]:
    with suppress(psutil.NoSuchProcess):
        root = psutil.Process(pid)
        return [root, *root.children(recursive=True)]
    return []
