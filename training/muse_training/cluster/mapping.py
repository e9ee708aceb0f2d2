"""Where a `map` runs: in this process, in others on this machine, or on Ray."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager

from threadpoolctl import threadpool_limits

from muse_training.cluster.processes import MapOver, worker_processes
from muse_training.cluster.session import map_tasks, ray_session


@contextmanager
def mapping(address: str | None, workers: int) -> Iterator[MapOver]:
    """A `map` on the Ray at `address`, or with none on `workers` other processes, or else here."""
    # NumPy's threads would only take cores from the workers, and gain a small job nothing.
    with threadpool_limits(1, "blas"):
        if address is not None:
            with ray_session(address):
                # Results are copied out of Ray's object store, which never gives memory back.
                yield lambda function, items: map(copy.deepcopy, map_tasks(function, items))
        elif workers:
            with worker_processes(workers) as map_over:
                yield map_over
        else:
            yield map
