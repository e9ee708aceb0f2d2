"""What `muse recommend` and `muse train` cost, timed from outside."""

import re
import subprocess
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from muse_jobs import MuseError
from muse_jobs.cli.processes import child, muse_command, usable_cores
from muse_jobs.model.folder import Model
from muse_loadtest.benchmarks.meters import memory_samples
from muse_loadtest.benchmarks.workload import TODAY, Workload

_TIMES_AS_MANY = 10
_EPOCH = re.compile(r"(\S.*?) +epoch +\d+ ")


class _Run(NamedTuple):
    seconds: float
    peak_mb: float


def measure_batch(workload: Workload, seekers: int) -> dict[str, float]:
    """The top 100 for some seekers, then for ten times as many: the difference is their cost."""
    few, many = (_recommend(workload, count) for count in (seekers, _TIMES_AS_MANY * seekers))
    added = (many.seconds - few.seconds) * usable_cores() / ((_TIMES_AS_MANY - 1) * seekers)
    return {
        "seekers": seekers,
        "seconds": few.seconds,
        "peak_mb": few.peak_mb,
        "tenfold_seconds": many.seconds,
        "tenfold_peak_mb": many.peak_mb,
        "core_ms_a_seeker": added * 1e3,
    }


def measure_training(data: Path, workers: int) -> dict[str, object]:
    """A stage's time runs from the last line of the stage before it, so it includes its set-up."""
    stages: defaultdict[str, float] = defaultdict(float)
    with tempfile.TemporaryDirectory(dir=data.parent) as scratch:
        out, started = Path(scratch) / "model", time.monotonic()
        command, last, line = muse_command("train", data, "--out", out), started, ""
        with child([*command, f"--workers={workers}"], stderr=subprocess.STDOUT) as process:
            for line in process.stdout or ():
                if epoch := _EPOCH.match(line):
                    stages[epoch[1]] += (now := time.monotonic()) - last
                    last = now
            if process.wait():
                raise MuseError(f"muse train failed: {line.strip()}")
        seconds, pairs = time.monotonic() - started, Model.open(out).card.split.training_pairs
    return {
        "pairs": pairs,
        "workers": workers,
        "seconds": seconds,
        "pairs_a_second": pairs / seconds,
        "stage_seconds": dict(stages),
    }


def _recommend(workload: Workload, seekers: int) -> _Run:
    files = "--seekers", workload.more_seekers(seekers), "--ads", workload.ads_file
    with tempfile.TemporaryDirectory(dir=workload.data.parent) as scratch:
        options = "--top=100", "--tier=2", "--at", TODAY, "--out", f"{scratch}/ranked.parquet"
        command = muse_command("recommend", workload.model, *files, *options)
        started = time.monotonic()
        with child(command) as process, memory_samples(process.pid) as samples:
            if process.wait():
                raise SystemExit(process.returncode)  # It has said why.
        return _Run(time.monotonic() - started, max(samples))
