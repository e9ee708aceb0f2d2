"""Several senders, each a process, which start together and are counted as one."""

import multiprocessing
import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from multiprocessing.connection import Connection, wait
from typing import cast

from muse_jobs.errors import MuseError
from muse_loadtest.load.schedule import Step
from muse_loadtest.load.sender import Job, run_sender
from muse_loadtest.load.tally import Record

_LEAD_SECONDS = 0.1
"""The start is this far ahead, so that every sender learns of it in time."""
_MOST_SECONDS_BEHIND = 30


@dataclass(frozen=True)
class Generator:
    senders: Sequence[Connection]
    timeout: float

    def run(self, seconds: Sequence[Step]) -> Iterator[Record]:
        """A record of each of `seconds`, in order, as soon as its calls have ended."""
        records, reports = defaultdict[int, Record](Record), Counter[int]()
        end = time.monotonic() + _LEAD_SECONDS
        with _naming_a_lost_sender():
            for sender in self.senders:
                sender.send((end, seconds))
            for index, second in enumerate(seconds):
                end += second.seconds
                while reports[index] < len(self.senders):
                    for sender in self._ready_senders(end, second.rate):
                        number, record = sender.recv()
                        records[number].add(record)
                        reports[number] += 1
                yield records.pop(index)

    def _ready_senders(self, end: float, rate: float) -> list[Connection]:
        timeout = end + self.timeout + _MOST_SECONDS_BEHIND - time.monotonic()
        if not (ready := wait(self.senders, max(timeout, 0))):
            raise MuseError(
                f"the generator fell {_MOST_SECONDS_BEHIND} s behind at {rate:,.0f} a second; "
                "add --processes, or lower the rate"
            )
        return cast(list[Connection], ready)


@contextmanager
def started_generator(job: Job) -> Iterator[Generator]:
    context, count = multiprocessing.get_context("spawn"), job.sending.processes
    senders: list[Connection] = []
    with ExitStack() as stack:
        for _ in range(count):
            ours, theirs = context.Pipe()
            senders.append(stack.enter_context(ours))
            with theirs:
                process = context.Process(target=run_sender, args=(theirs,))
                process.start()
            stack.callback(process.join)
            stack.callback(process.kill)
        with _naming_a_lost_sender():
            for number, sender in enumerate(senders):
                sender.send((replace(job, calls=job.calls.part(number, count)), number))
            for sender in senders:
                sender.recv()
        yield Generator(senders, job.sending.timeout)


@contextmanager
def _naming_a_lost_sender() -> Iterator[None]:
    try:
        yield
    except (EOFError, ConnectionError) as error:
        raise MuseError("one of the generator's processes died") from error
