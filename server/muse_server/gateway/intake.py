"""Letting calls in before the event loop starts on more work.

gRPC hands over one waiting call at a time, at every few turns of the loop. If each turn also did a
batch of work, the queue would form inside gRPC, where nothing can time, batch or refuse a call.
"""

import asyncio
import os
import time

from muse_server.gateway.admission import Admission

_FEW_REQUESTS, _FEW_TURNS = 2, 8
_QUIET_TURNS, _QUIET_SECONDS = 32, 0.000_3
"""Well over the time between two calls that are waiting, on a slow machine or a fast one."""
_LONGEST_SECONDS = 0.25
"""Enough to take in more calls than a batch answers, so that an overload shows as a queue here."""
_LONGEST_SECONDS_WHILE_REFUSING = 0.05
"""So that answers still flow under a flood."""


async def let_calls_in(admission: Admission) -> None:
    """Returns once no more are waiting. A lone request goes on at once."""
    started = last = time.monotonic()
    arrivals, turns = admission.arrivals, 0
    longest = _LONGEST_SECONDS_WHILE_REFUSING if admission.is_refusing else _LONGEST_SECONDS
    while (now := time.monotonic()) - started < longest:
        if admission.arrivals != arrivals:
            arrivals, turns, last = admission.arrivals, 0, now
        is_lone = turns >= _FEW_TURNS and admission.in_flight <= _FEW_REQUESTS
        if is_lone or (turns >= _QUIET_TURNS and now - last > _QUIET_SECONDS):
            return
        if turns and turns % _FEW_TURNS == 0:
            os.sched_yield()  # gRPC's thread may need this core, and no timer is this short.
        turns += 1
        await asyncio.sleep(0)
