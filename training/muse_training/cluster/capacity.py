"""Waiting for a Ray cluster's nodes: those that an autoscaler starts, and those that come back."""

import math
import os
import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING

from muse_jobs.errors import InvalidInputError, UnavailableError

if TYPE_CHECKING:
    from ray.util.placement_group import PlacementGroup

Bundle = Mapping[str, int]
"""What one worker needs of a node, such as `{"CPU": 2, "GPU": 1}`."""

WAIT_VARIABLE = "MUSE_RAY_WAIT"
_DEFAULT_WAIT_SECONDS = 600
_POLL_SECONDS = 1  # Ray rounds a wait down to whole seconds.
_QUIET_SECONDS = 10


def wait_limit() -> float:
    """In seconds."""
    given = os.environ.get(WAIT_VARIABLE) or _DEFAULT_WAIT_SECONDS
    try:
        seconds = float(given)
    except ValueError:
        seconds = math.nan
    if not seconds >= 0:
        raise InvalidInputError(f"{WAIT_VARIABLE} must be a number of seconds, not {given!r}")
    return seconds


def room_for(bundle: Bundle) -> int:
    """How many such workers the live nodes could hold, whatever else they are running."""
    import ray

    nodes = (node["Resources"] for node in ray.nodes() if node["Alive"])
    return sum(min(int(node.get(name, 0)) // n for name, n in bundle.items()) for node in nodes)


def wait_for_nodes(workers: int, bundle: Bundle) -> bool:
    """Returns once the cluster is large enough, and tells whether it had to grow."""
    if room_for(bundle) >= workers:
        return False

    def shortage() -> str:
        needed = f"{workers} worker{'s' * (workers > 1)} with a {' and a '.join(bundle)}"
        return f"the job needs {needed}, and Ray has room for {room_for(bundle)}"

    if not (limit := wait_limit()):
        raise InvalidInputError(shortage())
    note(f"waiting up to {limit:g} s for nodes: {shortage()}")
    deadline = time.monotonic() + limit
    with _requested(workers, bundle):
        while room_for(bundle) < workers:
            if time.monotonic() > deadline:
                remedy = f"add nodes, or raise {WAIT_VARIABLE}"
                raise UnavailableError(f"after {limit:g} s, {shortage()}; {remedy}")
            time.sleep(_POLL_SECONDS)
    return True


def wait_until_free(workers: int, bundle: Bundle) -> bool:
    """Queues behind other jobs. False if the cluster has become too small meanwhile.

    Ray lists a lost node as alive for up to a minute, but cannot place a worker there.
    """
    with _requested(workers, bundle) as request:
        polls = 0
        while not request.wait(_POLL_SECONDS):
            if room_for(bundle) < workers:
                return False
            polls += 1
            if polls == _QUIET_SECONDS // _POLL_SECONDS:
                note("waiting for Ray to place the workers; `ray status` shows what is in use")
    return True


def note(line: str) -> None:
    print(line, file=sys.stderr, flush=True)


@contextmanager
def _requested(workers: int, bundle: Bundle) -> Iterator["PlacementGroup"]:
    """An autoscaler starts nodes only for a demand that it can see."""
    from ray.util import placement_group, remove_placement_group

    request = placement_group([dict(bundle) for _ in range(workers)])
    yield request
    # After an error the job ends, which frees it. Ray itself may be gone, and would not answer.
    remove_placement_group(request)
