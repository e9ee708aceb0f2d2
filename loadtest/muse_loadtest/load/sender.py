"""One process's share of the load.

Arrivals are a Poisson process that never waits for an answer, and latency counts from when a call
was due. A server that stalls is thus charged for every call that it kept waiting.
"""

import asyncio
import gc
import signal
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection
from random import Random

import uvloop

from muse_loadtest.load.calls import RECOMMEND, Call, Calls
from muse_loadtest.load.gateway import Gateway
from muse_loadtest.load.options import Sending, Target
from muse_loadtest.load.schedule import Step
from muse_loadtest.load.tally import OK, PARTIAL, Record
from muse_loadtest.load.transports import CallError, Send

_CONNECT_SECONDS = 5.0


@dataclass(frozen=True)
class Job:
    gateway: Gateway
    calls: Calls
    sending: Sending
    target: Target


def run_sender(parent: Connection) -> None:
    """A sender's process. It is given its job, says that it is ready, then sends each schedule."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent ends us.
    # The pipe closes if the parent is killed.
    with suppress(EOFError, ConnectionError):
        uvloop.run(_send_schedules(parent, *parent.recv()))


async def _send_schedules(parent: Connection, job: Job, number: int) -> None:
    async with job.gateway.connect(job.sending.connections, _CONNECT_SECONDS) as send:
        sender = Sender(job, send, Random(f"{job.sending.seed} {number}"))
        gc.freeze()  # A full collection would hold up calls.
        parent.send(None)
        while True:
            start, seconds = parent.recv()
            try:
                await sender.run(start, seconds, lambda *report: parent.send(report))
            except* ConnectionError as lost:
                raise EOFError from lost


class Sender:
    def __init__(self, job: Job, send: Send, rng: Random) -> None:
        self._rng, self._calls = rng, job.calls.stream(rng)
        self._sending, self._limit = job.sending, job.target.p99_ms / 1e3
        self._call = send

    async def run(
        self, start: float, seconds: Sequence[Step], report: Callable[[int, Record], None]
    ) -> None:
        """Sends `seconds` back to back, and reports each once its calls have ended."""

        async def report_later(index: int, record: Record, calls: list[asyncio.Task[None]]) -> None:
            for call in calls:
                await call
            report(index, record)

        async with asyncio.TaskGroup() as reports:
            for index, second in enumerate(seconds):
                record = Record()
                calls = await self._send_second(start, second, record)
                reports.create_task(report_later(index, record, calls))
                start += second.seconds

    async def _send_second(
        self, start: float, second: Step, record: Record
    ) -> list[asyncio.Task[None]]:
        rate, end = second.rate / self._sending.processes, start + second.seconds
        due, cpu, calls = start, time.process_time(), []
        while (due := due + self._rng.expovariate(rate)) < end:
            await asyncio.sleep(due - time.monotonic())
            calls.append(asyncio.create_task(self._send(next(self._calls), due, record)))
        await asyncio.sleep(end - time.monotonic())
        record.cpu_seconds = time.process_time() - cpu
        return calls

    async def _send(self, call: Call, due: float, record: Record) -> None:
        sent = time.monotonic()
        due = min(due, sent)  # A timer may fire early, which would take that much off the latency.
        is_read = call.method == RECOMMEND
        try:
            answer = await self._call(call, self._sending.timeout)
            outcome = PARTIAL if is_read and answer.unavailable_regions else OK
        except CallError as error:
            outcome = error.code.name
            record.messages.setdefault(outcome, str(error))
        tally = record.reads if is_read else record.writes
        tally.record(outcome, time.monotonic() - due, self._limit)
        record.lateness.record(sent - due)
