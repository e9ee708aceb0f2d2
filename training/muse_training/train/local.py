"""Running the training schedule in this process, with the checkpoints that Ray's workers read."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import torch
from threadpoolctl import ThreadpoolController, threadpool_limits

from muse_jobs.cli.processes import usable_cores
from muse_jobs.io.files import written_aside
from muse_training.datasets.training_set import TrainingSet
from muse_training.settings import Settings
from muse_training.train.loop import Epoch
from muse_training.train.stages import Checkpoint, Trained, fit

STATE_FILE = "state.pt"
MOST_THREADS = 8
_OMP_PAUSE_SOFT = 1


def train_here(
    training_set: TrainingSet,
    settings: Settings,
    gpu: bool,
    run: Path,
    on_epoch: Callable[[Epoch], None],
) -> Trained:
    """Picks up from any checkpoint in the folder `run`."""

    def after_epoch(epoch: Epoch, state: Checkpoint) -> None:
        with written_aside(run / "checkpoint_local" / STATE_FILE) as draft:
            torch.save(state, draft)
        on_epoch(epoch)

    run.mkdir(parents=True, exist_ok=True)
    device = torch.device("cuda" if gpu else "cpu")
    resume = newest_checkpoint(run, device)
    with training_threads(threads_here()):
        return fit(training_set, settings, device=device, resume=resume, after_epoch=after_epoch)


def threads_here() -> int:
    """A core is left for building batches."""
    threads = torch.get_num_threads() if "OMP_NUM_THREADS" in os.environ else usable_cores() - 1
    return max(threads, 1)


def checkpoints_in(run: Path) -> list[Path]:
    """Those written here and those written on Ray, newest first."""
    paths = run.glob(f"checkpoint_*/{STATE_FILE}")
    return sorted(paths, key=lambda path: -path.stat().st_mtime_ns)


def newest_checkpoint(run: Path, device: torch.device) -> Checkpoint | None:
    for path in checkpoints_in(run):
        with suppress(RuntimeError, EOFError):  # Ray was stopped while it copied this one.
            return torch.load(path, map_location=device, weights_only=True)
    return None


@contextmanager
def training_threads(cores: int) -> Iterator[None]:
    """Sets the CPU up for training, and afterwards puts it back as it was."""
    threads, flushed = torch.get_num_threads(), not torch.tensor(1e-40).mul(1).item()
    try:
        torch.set_num_threads(min(cores, MOST_THREADS))
        _flush_denormals(True)  # Adam's moments for rare terms decay into slow arithmetic.
        with threadpool_limits(1, "blas"):  # NumPy's threads would fight torch's for the cores.
            yield
    finally:
        _flush_denormals(flushed)
        torch.set_num_threads(threads)


def _flush_denormals(flush: bool) -> None:
    """OpenMP's threads copy this mode only when they start, so those that exist are ended."""
    torch.set_flush_denormal(flush)
    for library in ThreadpoolController().select(prefix="libgomp").lib_controllers:
        with suppress(AttributeError):  # GCC has had this function since version 9.
            library.dynlib.omp_pause_resource_all(_OMP_PAUSE_SOFT)
