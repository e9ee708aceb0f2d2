"""The highest rate that a cluster holds, and what twice its capacity does to it."""

import itertools
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

import psutil

from muse_jobs import MuseError
from muse_jobs.cli.processes import child, muse_command
from muse_loadtest.benchmarks.meters import memory_samples
from muse_loadtest.benchmarks.serving_cost import cheapest_round
from muse_loadtest.benchmarks.workload import Workload
from muse_loadtest.load.results import Results, StepResult

_REQUESTS, _CALLERS = 8_000, 32
_CONNECTIONS = 8
"""The processes of `muse serve` share out connections, and not calls."""


def measure_overload(
    workload: Workload, options: Sequence[object], seconds: float, out: Path
) -> dict[str, object]:
    """The cluster has one core. It gets twice its capacity with no warning, and then half of it."""
    if (
        not hasattr(psutil.Process, "cpu_affinity")
        or len(cores := psutil.Process().cpu_affinity()) < 2
    ):
        raise MuseError(
            "this benchmark needs two cores, and a system that can pin a process to one"
        )
    calls = [{"seeker": each} for each in itertools.islice(workload.seekers(), _REQUESTS)]
    with ExitStack() as stack:
        with _confined(cores[:1]):
            server, address = stack.enter_context(workload.served(*options))
        stack.enter_context(_confined(cores[1:]))
        # By its CPU, since callers that wait for their answers leave it idle at times.
        capacity = 1e3 / cheapest_round(server.pid, address, calls, _CALLERS)["cpu_ms"]
        steps = f"--steps={2 * capacity}x{seconds},{capacity / 2}x{seconds / 2}"
        with memory_samples(server.pid) as memory:
            rush, after = _load(address, workload, out / "rush", steps, "--warm-up=0").steps
    missed = [each.start + each.seconds - after.start for each in after.timeline if not each.holds]
    return {
        "capacity": capacity,
        "timely_share_of_capacity": rush.reads.in_time / rush.seconds / capacity,
        "late_or_failed_share": (rush.reads.late + rush.reads.errors) / rush.reads.sent,
        "refused_share": rush.reads.refused / rush.reads.sent,
        "timely_by_second": [each.reads.in_time for each in rush.timeline],
        "recovery_seconds": max(missed, default=0),
        "memory_before_rush_mb": memory[0],
        "memory_peak_mb": max(memory),
    }


def highest_step(
    address: str, workload: Workload, out: Path, seconds: float, *mix: object
) -> StepResult:
    search = "--find-max", "--rate=50", f"--duration={seconds}", f"--connections={_CONNECTIONS}"
    results = _load(address, workload, out, *search, *mix)
    if not results.highest_rate:
        raise MuseError("no rate held the target; is the machine busy?")
    return next(step for step in results.steps if step.rate == results.highest_rate and step.holds)


def _load(address: str, workload: Workload, out: Path, *options: object) -> Results:
    files = "--seekers", workload.seekers_file, "--out", out
    with child(muse_command("loadtest", address, *files, *options), stdout=None) as process:
        if process.wait() and not out.exists():  # A missed target is a result too.
            raise SystemExit(process.returncode)
    return Results.read(out)


@contextmanager
def _confined(cores: list[int]) -> Iterator[None]:
    """Processes that start in the block keep those cores."""
    before = (own := psutil.Process()).cpu_affinity()
    own.cpu_affinity(cores)
    try:
        yield
    finally:
        own.cpu_affinity(before)
