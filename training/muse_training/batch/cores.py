"""Where a batch job runs: in this process, in others on this machine, or on Ray."""

from collections.abc import Iterator
from contextlib import contextmanager

from threadpoolctl import threadpool_limits

from muse_jobs.model.folder import Model
from muse_training.cluster.processes import MapOver, worker_processes
from muse_training.cluster.session import map_tasks, ray_session

# Rough CPU seconds. They choose where the work is done, and never change its result.
_PER_AD, _PER_SEEKER, _PER_MATCHED_ROW = 5e-5, 1e-3, 2e-3
_LEAST_PER_WORKER = 3.0
"""A worker spends about half of this on loading its libraries."""


def workers_worth_starting(model: Model, ads: int, seekers: int, cores: int) -> int:
    """How many processes to share the work among, or 0 if this one would end it sooner."""
    seconds, card = ads * _PER_AD + seekers * _PER_SEEKER, model.card
    if card.has_encoder or card.has_taxonomy or card.skill_matcher:
        seconds += (ads + seekers) * _PER_MATCHED_ROW
    count = min(cores, int(seconds / _LEAST_PER_WORKER))
    return count if count > 1 else 0


@contextmanager
def mapping(address: str | None, workers: int) -> Iterator[MapOver]:
    """A `map` on the Ray at `address`, or with none on `workers` other processes, or else here."""
    # NumPy's threads would only take cores from the workers, and gain a small job nothing.
    with threadpool_limits(1, "blas"):
        if address is not None:
            with ray_session(address):
                yield map_tasks
        elif workers:
            with worker_processes(workers) as map_over:
                yield map_over
        else:
            yield map
