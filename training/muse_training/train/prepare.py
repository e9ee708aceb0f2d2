"""The prepare stage: a dataset is featurised once, into a file that every worker maps."""

import hashlib
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path

import joblib
import psutil

from muse_jobs.cli.processes import usable_cores
from muse_jobs.cli.progress import progress_bar
from muse_jobs.errors import InvalidInputError
from muse_jobs.io.files import written_aside
from muse_jobs.io.tables.dataset import Dataset
from muse_training.cluster.mapping import mapping
from muse_training.datasets.featuriser_fitting import SideInformation
from muse_training.datasets.training_set import TrainingSet, prepare_training_set
from muse_training.settings import Settings
from muse_training.train.skill_cache import infer_for_training

_PREFIX = "prepared-"
_ROWS_PER_WORKER = 100_000
"""Fewer are featurised in less time than a process takes to start."""
_CONTAINER_LIMITS = "/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"
_LIBRARY_BYTES, _BYTES_PER_ROW, _COPIES_OF_THE_TEXT = 4e8, 550, 0.5


def prepared_file(folder: Path, data_key: str, settings: Settings) -> Path:
    """Runs that differ only in how they learn share one."""
    own = settings.model_dump_json(exclude={"first_tier", "reranker", "preferences"})
    inputs = settings.first_tier.history, settings.first_tier.known_ads
    digest = hashlib.sha256(f"{version('muse-jobs')}{data_key}{own}{inputs}".encode())
    return folder / f"{_PREFIX}{digest.hexdigest()[:12]}.joblib"


def write_prepared(
    path: Path,
    dataset: Dataset,
    settings: Settings,
    side_information: SideInformation,
    address: str | None,
) -> None:
    """It replaces the files of other data, unless an unfinished run beside them may need one."""
    _require_memory(dataset)
    infer_for_training(side_information.coder, dataset)
    useful = (len(dataset.seekers) + len(dataset.ads)) // _ROWS_PER_WORKER
    workers = min(useful, usable_cores())
    with (
        mapping(address if useful > 1 else None, workers if workers > 1 else 0) as map_over,
        progress_bar("Fitting features"),
    ):
        training_set = prepare_training_set(dataset, settings, side_information, None, map_over)
    if not any(path.parent.glob("run-*")):
        for older in path.parent.glob(f"{_PREFIX}*"):
            older.unlink(missing_ok=True)
    path.parent.mkdir(parents=True, exist_ok=True)
    with written_aside(path) as draft:
        draft.touch(0o600)  # It describes each seeker.
        joblib.dump(training_set, draft)


def open_prepared(path: Path) -> TrainingSet:
    """A process reads only the pages that it touches, and those of one machine share them."""
    return joblib.load(path, mmap_mode="c")


def _require_memory(dataset: Dataset) -> None:
    """Besides the tables, which are in memory already. It errs low, to refuse no run that fits."""
    tables = dataset.seekers, dataset.ads, dataset.interactions
    rows = len(dataset.ads) + int((dataset.interactions["kind"] != "shown").sum())
    size = sum(each.estimated_size() for each in tables)
    needed = _LIBRARY_BYTES + _BYTES_PER_ROW * rows + _COPIES_OF_THE_TEXT * size
    if needed > (free := _free_memory()):
        raise InvalidInputError(
            f"training on {len(dataset.interactions):,} events and {len(dataset.ads):,} ads needs "
            f"about {needed / 1e9:.1f} GB more memory, and {free / 1e9:.1f} GB is free; "
            "leave out the oldest, or use a larger machine"
        )


def _free_memory() -> int:
    free: int = psutil.virtual_memory().available
    for limit in _CONTAINER_LIMITS:
        with suppress(OSError, ValueError):  # It says `max` if there is none.
            free = min(free, int(Path(limit).read_text()) - psutil.Process().memory_info().rss)
    return max(free, 0)
