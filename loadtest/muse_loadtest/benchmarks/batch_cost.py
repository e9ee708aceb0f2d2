"""What `muse recommend` and `muse train` cost, timed from outside."""

import re
import subprocess
import tempfile
import time
from collections import defaultdict
from pathlib import Path

from muse_jobs import MuseError
from muse_jobs.cli.processes import child, muse_command, usable_cores
from muse_jobs.model.folder import Model
from muse_loadtest.benchmarks.meters import memory_samples
from muse_loadtest.benchmarks.workload import TODAY, Workload

_TIMES_AS_MANY = 10
_EPOCH = re.compile(r"(\S.*?) +epoch +\d+ ")


def measure_batch(workload: Workload, seekers: int) -> dict[str, float]:
    """The top 100 for some seekers, then for ten times as many: the difference is their cost."""
    seconds, peak_mb = _recommend(workload, seekers)
    tenfold_seconds, tenfold_peak_mb = _recommend(workload, _TIMES_AS_MANY * seekers)
    added = (tenfold_seconds - seconds) * usable_cores() / ((_TIMES_AS_MANY - 1) * seekers)
    return {
        "seekers": seekers,
        "seconds": seconds,
        "peak_mb": peak_mb,
        "tenfold_seconds": tenfold_seconds,
        "tenfold_peak_mb": tenfold_peak_mb,
        "core_ms_a_seeker": added * 1e3,
    }


def measure_training(data: Path, workers: int) -> dict[str, object]:
    """A stage's time runs from the last line of the stage before it, so it includes its set-up."""
    stages: defaultdict[str, float] = defaultdict(float)
    with tempfile.TemporaryDirectory(dir=data.parent) as scratch:
        out, started = Path(scratch) / "model", time.monotonic()
        command, last, line = muse_command("train", data, "--out", out), started, ""
        with (
            child([*command, f"--workers={workers}"], stderr=subprocess.STDOUT) as process,
            memory_samples(process.pid) as samples,
        ):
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
        "peak_mb": max(samples),
        "stage_seconds": dict(stages),
    }


def _recommend(workload: Workload, seekers: int) -> tuple[float, float]:
    """Its seconds, and its peak memory in MB."""
    files = "--seekers", workload.more_seekers(seekers), "--ads", workload.ads_file
    with tempfile.TemporaryDirectory(dir=workload.data.parent) as scratch:
        options = "--top=100", "--tier=2", "--at", TODAY, "--out", f"{scratch}/ranked.parquet"
        command = muse_command("recommend", workload.model, *files, *options)
        started = time.monotonic()
        with child(command) as process, memory_samples(process.pid) as samples:
            if process.wait():
                raise SystemExit(process.returncode)  # It has said why.
        return time.monotonic() - started, max(samples)
