"""`muse train`: from a dataset to a model folder."""

import contextlib
import hashlib
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path

import polars as pl

from muse_jobs.cli.progress import progress_bar
from muse_jobs.errors import InvalidInputError
from muse_jobs.features.dense import OCCUPATION_PATH
from muse_jobs.io.files import new_folder, require_vacant
from muse_jobs.io.tables.dataset import Dataset, DatasetSource, read_dataset_and_files
from muse_training.cluster.devices import own_torch_state, require_gpu
from muse_training.cluster.session import LOCAL, ray_session
from muse_training.datasets.training_set import TrainingSet, prepare_training_set
from muse_training.occupations.coding import OccupationCoding
from muse_training.settings import Settings
from muse_training.train.export import export_model
from muse_training.train.local import checkpoints_in, train_here
from muse_training.train.loop import Epoch
from muse_training.train.skill_cache import infer_for_training
from muse_training.train.stages import Trained


def train_model(
    source: DatasetSource,
    out: Path,
    settings: Settings,
    code_occupations: Callable[[pl.DataFrame], OccupationCoding],
    *,
    workers: int,
    gpu: bool,
    address: str | None,
    checkpoints: Path,
    resume: bool,
    log: Callable[[str], None],
) -> None:
    """`code_occupations` is given the ads. It may take minutes, so the dataset is checked first."""
    require_vacant(out)
    if gpu and address in (None, LOCAL):
        require_gpu()
    dataset, files = read_dataset_and_files(source)
    coding = code_occupations(dataset.ads)
    run = checkpoints / _fingerprint(dataset, settings, coding)
    if resume and not checkpoints_in(run):
        raise InvalidInputError(f"{run.parent}: no checkpoint for this data and these settings")
    if not resume and checkpoints_in(run):
        raise InvalidInputError(f"{run}: an unfinished run is here; add --resume, or remove it")

    infer_for_training(coding.side_information.coder, dataset)
    with progress_bar("Fitting features"):
        training_set = prepare_training_set(dataset, settings, coding.side_information)
    log(
        f"{len(training_set.pairs):,} pairs, {len(training_set.seekers):,} seekers, "
        f"{len(training_set.ads):,} ads"
    )
    if coding.taxonomy:
        log(_describe_coding(training_set))

    def on_epoch(epoch: Epoch) -> None:
        held_out = "" if epoch.ndcg is None else f"  held-out NDCG {epoch.ndcg:.4f}"
        log(f"{epoch.stage:<18}  epoch {epoch.number:>2}  loss {epoch.loss:7.4f}{held_out}")

    def fit() -> Trained:
        if workers == 1 and address is None:
            return train_here(training_set, settings, gpu, run, on_epoch)
        with ray_session(address, least_cpus=workers):
            from muse_training.train.distributed import train_on_ray

            return train_on_ray(training_set, settings, workers, gpu, run, on_epoch)

    with _kept_only_to_resume(run), own_torch_state():
        with progress_bar("Training"):
            trained = fit()
        with progress_bar("Exporting"), new_folder(out) as draft:
            export_model(trained, training_set, settings, draft, coding, files, out)
    log(training_set.split.description)


@contextlib.contextmanager
def _kept_only_to_resume(run: Path) -> Iterator[None]:
    finished = False
    try:
        yield
        finished = True
    finally:
        if finished or not checkpoints_in(run):
            shutil.rmtree(run, ignore_errors=True)
            with contextlib.suppress(OSError):  # It stays if it holds other runs.
                run.parent.rmdir()


def _fingerprint(dataset: Dataset, settings: Settings, coding: OccupationCoding) -> str:
    """Names the run, so that a checkpoint is never resumed with other data or settings."""
    digest = hashlib.sha256(f"{settings.model_dump_json()}{coding.key}".encode())
    for table in (dataset.seekers, dataset.ads, dataset.interactions):
        digest.update(table.hash_rows().to_numpy().tobytes())
    return f"run-{digest.hexdigest()[:12]}"


def _describe_coding(training_set: TrainingSet) -> str:
    sides = training_set.seekers, training_set.ads
    seekers, ads = (side.dense[OCCUPATION_PATH].any(axis=1).mean() for side in sides)
    return f"with titles matched, {seekers:.0%} of seekers and {ads:.0%} of ads have an occupation"
