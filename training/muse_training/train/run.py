"""`muse train`: from a dataset to a model folder."""

import contextlib
import hashlib
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path

from muse_jobs.cli.progress import progress_bar
from muse_jobs.errors import InvalidInputError
from muse_jobs.features.dense import OCCUPATION_PATH
from muse_jobs.io.files import new_folder, require_vacant
from muse_jobs.io.tables.dataset import Dataset, read_dataset_and_files
from muse_jobs.model.folder import Model
from muse_training.cluster.devices import require_gpu
from muse_training.cluster.session import ray_session
from muse_training.datasets.training_set import TrainingSet, prepare_training_set
from muse_training.occupations.coding import OccupationCoding
from muse_training.settings import Settings
from muse_training.train.export import export_model
from muse_training.train.loop import Epoch


def train_model(
    dataset_folder: Path,
    out: Path,
    settings: Settings,
    *,
    taxonomy: Path | None,
    corrections: Path | None,
    workers: int,
    gpu: bool,
    address: str | None,
    checkpoints: Path | None,
    resume: bool,
    log: Callable[[str], None],
) -> Model:
    require_vacant(out)
    if gpu and address is None:
        require_gpu()
    dataset, files = read_dataset_and_files(dataset_folder)
    coding = OccupationCoding.of(taxonomy, corrections, settings.titles)
    storage = (
        checkpoints or out.resolve().with_name(f"{out.resolve().name}.checkpoints")
    ).resolve()
    run = storage / _fingerprint(dataset, settings, coding)
    if resume and not _has_checkpoint(run):
        raise InvalidInputError(f"{storage}: no checkpoint for this data and these settings")
    if not resume and _has_checkpoint(run):
        raise InvalidInputError(f"{run}: an unfinished run is here; add --resume, or remove it")

    with progress_bar("Fitting features"):
        training_set = prepare_training_set(dataset, settings, coding.side_information)
    log(
        f"{len(training_set.pairs):,} pairs, {len(training_set.seekers):,} seekers, "
        f"{len(training_set.ads):,} ads"
    )
    if taxonomy:
        log(_describe_coding(training_set))
    with _kept_only_to_resume(run):
        with progress_bar("Training"), ray_session(address, least_cpus=workers):
            from muse_training.train.distributed import train_on_ray

            trained = train_on_ray(
                training_set,
                settings,
                workers=workers,
                gpu=gpu,
                run=run,
                on_epoch=lambda epoch: log(_describe(epoch)),
            )
        with progress_bar("Exporting"), new_folder(out) as draft:
            export_model(trained, training_set, settings, draft, coding, files, out)
    return Model.open(out)


def _has_checkpoint(run: Path) -> bool:
    return any(run.glob("checkpoint_*/"))


@contextlib.contextmanager
def _kept_only_to_resume(run: Path) -> Iterator[None]:
    finished = False
    try:
        yield
        finished = True
    finally:
        if finished or not _has_checkpoint(run):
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
    shares = (
        side.dense[OCCUPATION_PATH].any(axis=1).mean()
        for side in (training_set.seekers, training_set.ads)
    )
    return "with titles matched, {:.0%} of seekers and {:.0%} of ads have an occupation".format(
        *shares
    )


def _describe(epoch: Epoch) -> str:
    held_out = "" if epoch.ndcg is None else f"  held-out NDCG {epoch.ndcg:.4f}"
    return f"{epoch.stage:<18}  epoch {epoch.number:>2}  loss {epoch.loss:7.4f}{held_out}"
