"""Starting a private Ray on this machine, or joining the user's cluster.

Ray reads its network settings when it is imported, so import it only inside `ray_session`.
"""

import logging
import os
import secrets
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache, partial
from itertools import cycle
from pathlib import Path
from typing import Any, TypeVar

import psutil
from threadpoolctl import threadpool_limits

from muse_jobs.cli.processes import usable_cores
from muse_jobs.cli.progress import progress_bar
from muse_jobs.cli.signals import handlers_lent
from muse_jobs.errors import InvalidInputError, MuseError, UnavailableError, first_line
from muse_training.cluster.capacity import (
    WAIT_VARIABLE,
    Bundle,
    room_for,
    wait_for_nodes,
    wait_limit,
)
from muse_training.cluster.processes import in_order

ItemT = TypeVar("ItemT")
ResultT = TypeVar("ResultT")

LOCAL = "local"
"""As an address, it asks for a private Ray on this machine."""
# Despite its name, this acts on Linux too. Ray then takes the address of the node that it joins, or
# else 127.0.0.1, and does not look for its route to a public address.
_NO_ROUTE_LOOK_UP = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
LOOPBACK_ONLY = _NO_ROUTE_LOOK_UP | {
    "GLOO_SOCKET_IFNAME": "lo0" if os.uname().sysname == "Darwin" else "lo",
    "NCCL_SOCKET_IFNAME": "lo",
}
_QUIET = {
    "RAY_TRAIN_HEALTH_CHECK_INTERVAL_S": "0.2",  # Each epoch's report waits for one.
    "RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO": "0",
}
_ONE_CPU, _ONE_GPU = {"CPU": 1}, {"GPU": 1}
_TOKEN = secrets.token_hex(32)
"""Ray keeps the first token that a process gives it, so each Ray that we start has the same."""


def private_home(folder: Path) -> dict[str, str]:
    """Ray asks cloud metadata addresses where it runs, unless its home holds this file."""
    (folder / "ray_bootstrap_config.yaml").write_text("{}")
    home = Path.home()
    return {
        "HOME": str(folder),
        "RAY_AUTH_TOKEN": _TOKEN,
        "XDG_CACHE_HOME": os.environ.get("XDG_CACHE_HOME", str(home / ".cache")),
        "PYTHONUSERBASE": os.environ.get("PYTHONUSERBASE", str(home / ".local")),
    }


@contextmanager
def ray_session(address: str | None, *, least_cpus: int = 1) -> Iterator[None]:
    """A Ray that we start has at least `least_cpus`, even if they must share cores."""
    address = None if address == LOCAL else address
    _require_unused_ray(private=address is None)
    if address:
        wait_limit()  # A wrong one is refused now, and not when a node is lost.
    with ExitStack() as stack:
        stack.enter_context(_environment(_QUIET | _NO_ROUTE_LOOK_UP))
        options: dict[str, Any] = {"address": address or LOCAL}
        if address is None or address.startswith(("127.", "localhost:")):
            stack.enter_context(_environment(LOOPBACK_ONLY))
        if address is None:
            home = stack.enter_context(tempfile.TemporaryDirectory(prefix="muse-ray-"))
            stack.enter_context(_environment(private_home(Path(home))))
            stack.enter_context(_environment({WAIT_VARIABLE: "0"}))  # No node will join it.
            options |= {
                "num_cpus": max(least_cpus, usable_cores()) if least_cpus > 1 else None,
                "include_dashboard": False,
                "_node_ip_address": "127.0.0.1",
            }
        import ray

        stack.enter_context(_without_state_dumps())
        with _ending_stragglers(ray.shutdown):
            try:
                with progress_bar("Starting Ray"), handlers_lent():
                    ray.init(**options, log_to_driver=False, logging_level=logging.ERROR)
            except ConnectionError as error:
                raise UnavailableError(f"no Ray at {address}: {first_line(error)}") from error
            yield


def _require_unused_ray(*, private: bool) -> None:
    """A program that calls the Python API may have imported Ray, or connected to it, itself."""
    with suppress(KeyError, AttributeError):
        ray = sys.modules["ray"]
        if ray.is_initialized():
            raise InvalidInputError("this process is connected to Ray; call ray.shutdown() first")
        if private and ray._private.ray_constants.ENABLE_RAY_CLUSTER:
            raise InvalidInputError(
                "Ray is already imported, so a new one could not be kept on this machine; "
                "restart Python without importing it, or give a cluster's address"
            )


@contextmanager
def _without_state_dumps() -> Iterator[None]:
    """Despite `log_to_driver`, Ray prints a page of a lost node's log on standard output."""
    switches = getattr(sys.modules.get("ray._private.worker"), "__dict__", {})
    switches["_worker_logs_enabled"] = False
    try:
        yield
    finally:
        switches["_worker_logs_enabled"] = True


@contextmanager
def _ending_stragglers(stop: Callable[[], object]) -> Iterator[None]:
    """Calls `stop` on leaving, then kills the processes that the block started.

    Ray's agents can outlive its shutdown by minutes.
    """
    parent = psutil.Process()
    before = set(parent.children(recursive=True))
    try:
        yield
    finally:
        started = set(parent.children(recursive=True)) - before
        try:
            stop()
        finally:
            _kill_trees(started)


def _kill_trees(processes: Iterable[psutil.Process]) -> None:
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.suspend()  # A Ray that is still starting could fork after we have looked.
            children = process.children()
            process.kill()
            _kill_trees(children)


def map_tasks(function: Callable[[ItemT], ResultT], items: Iterable[ItemT]) -> Iterator[ResultT]:
    """`map` as Ray tasks of one core each. It takes items only as fast as results are taken."""
    import ray

    @ray.remote(num_cpus=1)
    def task(item: ItemT) -> ResultT | MuseError:
        try:
            with threadpool_limits(1):
                return function(item)
        except MuseError as error:  # Raised, it would come back wrapped in Ray's traceback.
            return error

    wait_for_nodes(1, _ONE_CPU)
    return in_order(map(task.remote, items), partial(_result, _ONE_CPU), 2 * room_for(_ONE_CPU))


@contextmanager
def gpu_workers(
    start: Callable[[], Callable[[ItemT], ResultT]],
) -> Iterator[Callable[[Iterable[ItemT]], Iterator[ResultT]]]:
    """An actor on each free GPU calls `start` once. Yields a `map` of what that returns."""
    import ray

    class Worker:
        def __init__(self) -> None:
            self._function = cache(start)

        def call(self, item: ItemT) -> ResultT | MuseError:
            try:
                return self._function()(item)
            except MuseError as error:
                return error

    def map_over(items: Iterable[ItemT]) -> Iterator[ResultT]:
        calls = (worker.call.remote(item) for worker, item in zip(cycle(workers), items))
        return in_order(calls, partial(_result, _ONE_GPU), 2 * len(workers))

    # Ray is slow to count what is free on a node that has just joined.
    resources = ray.cluster_resources if wait_for_nodes(1, _ONE_GPU) else ray.available_resources
    if not (count := int(resources().get("GPU", 0))):
        raise InvalidInputError("Ray has no free GPU; see `ray status`, or use --device cpu")
    # They reserve no core, or on a small machine they would leave none to prepare their work.
    actor: Any = ray.remote(num_gpus=1, num_cpus=0, max_restarts=1, max_task_retries=1)(Worker)
    workers = [actor.remote() for _ in range(count)]
    try:
        yield map_over
    finally:
        for worker in workers:
            ray.kill(worker)


def _result(bundle: Bundle, started: Any) -> Any:
    """Ray runs a lost node's work again, and would wait for ever if no node were left for it."""
    import ray

    while not ray.wait([started], timeout=1)[0]:
        wait_for_nodes(1, bundle)
    if isinstance(result := ray.get(started), MuseError):
        raise result
    return result


@contextmanager
def _environment(changes: dict[str, str]) -> Iterator[None]:
    before = dict(os.environ)
    os.environ.update(changes)
    try:
        yield
    finally:
        os.environ.clear()
        os.environ.update(before)
