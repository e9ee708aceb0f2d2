"""`muse train`: from a dataset to a model folder."""

import contextlib
import hashlib
import shutil
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

import polars as pl

from muse_jobs.cli.progress import progress_bar
from muse_jobs.errors import InvalidInputError
from muse_jobs.features.dense import OCCUPATION_PATH
from muse_jobs.io.files import new_folder, require_vacant
from muse_jobs.io.tables.dataset import Dataset, DatasetSource, is_filled, read_training_data
from muse_jobs.io.tables.opening import TableSource
from muse_jobs.model.folder import Split
from muse_jobs.places.frames import located_dataset
from muse_jobs.places.gazetteer import PlaceKind
from muse_jobs.places.table import read_places
from muse_training.cluster.devices import own_torch_state, require_gpu
from muse_training.cluster.session import LOCAL, ray_session
from muse_training.datasets.featuriser_fitting import SideInformation
from muse_training.datasets.heap import trim_heap
from muse_training.datasets.training_set import TrainingSet, prepare_training_set
from muse_training.occupations.coding import OccupationCoding
from muse_training.settings import Settings
from muse_training.train import stages
from muse_training.train.export import export_model
from muse_training.train.local import checkpoints_in, train_here
from muse_training.train.loop import Epoch
from muse_training.train.prepare import open_prepared, prepared_file, write_prepared
from muse_training.train.search_data import SearchData, gazetteer_for
from muse_training.train.stages import Lesson

_ADS_FOR_THE_PRIOR = 20_000


def train_model(
    source: DatasetSource | pl.DataFrame,
    out: Path,
    settings: Settings,
    code_occupations: Callable[[pl.DataFrame], OccupationCoding],
    *,
    places: TableSource | None,
    workers: int,
    gpu: bool,
    address: str | None,
    checkpoints: Path | None,
    resume: bool,
    log: Callable[[str], None],
) -> None:
    """`code_occupations` is given the ads. It may take minutes, so the dataset is checked first.

    The prepared features outlast a finished run only in a `checkpoints` folder that was named.
    """
    require_vacant(out)
    if gpu and address in (None, LOCAL):
        require_gpu()
    dataset, files = read_training_data(source)
    gazetteer = gazetteer_for(dataset.ads, None if places is None else read_places(places))
    dataset = located_dataset(dataset, lambda: gazetteer)
    coding = code_occupations(dataset.ads)
    folder = (checkpoints or Path(f"{out.resolve()}.checkpoints")).resolve()
    data_key = _fingerprint(dataset, coding)
    digest = hashlib.sha256(f"{data_key}{settings.model_dump_json()}".encode())
    run, prepared = (
        folder / f"run-{digest.hexdigest()[:12]}",
        prepared_file(folder, data_key, settings),
    )
    if resume and not checkpoints_in(run):
        raise InvalidInputError(f"{run.parent}: no checkpoint for this data and these settings")
    if not resume and checkpoints_in(run):
        raise InvalidInputError(f"{run}: an unfinished run is here; add --resume, or remove it")

    side_information, ads_alone = coding.side_information, _ads_alone(dataset)
    labels = coding.taxonomy.labels["label"] if coding.taxonomy else ()

    def on_epoch(epoch: Epoch) -> None:
        held_out = "" if epoch.ndcg is None else f"  held-out NDCG {epoch.ndcg:.4f}"
        log(f"{epoch.stage:<18}  epoch {epoch.number:>2}  loss {epoch.loss:7.4f}{held_out}")

    with _kept_only_to_resume(run, None if checkpoints else prepared), own_torch_state():
        if has_pairs := not dataset.interactions.is_empty():
            if not prepared.exists():
                write_prepared(prepared, dataset, settings, side_information, address)
            training_set = open_prepared(prepared)
        else:
            training_set = _prepare_prior(ads_alone, settings, side_information)
        search = SearchData.of(dataset.ads, gazetteer, labels)
        for line in _describe_data(dataset, training_set, coding, search, places is not None):
            log(line)
        del dataset  # Its tables are as large as the features.
        trim_heap()
        if (workers == 1 and address is None) or not has_pairs:
            trained = train_here(training_set, settings, gpu, run, on_epoch)
        else:
            with ray_session(address, least_cpus=workers), progress_bar("Training"):
                from muse_training.train.distributed import train_on_ray

                trained = train_on_ray(prepared, settings, workers, gpu, run, on_epoch)
        if trained.lesson is Lesson.NOTHING:  # Their seekers' terms would only add noise.
            alone = _prepare_prior(ads_alone, settings, side_information)
            trained = replace(trained, muse=stages.fit(alone, settings).muse)
            split, hashes = training_set.split, training_set.pair_hashes
            training_set = replace(alone, split=split, pair_hashes=hashes)
        with progress_bar("Exporting"), new_folder(out) as draft:
            export_model(trained, training_set, settings, draft, coding, files, out, search)
    log(f"{training_set.split.description} {trained.lesson or ''}".strip())


def _ads_alone(dataset: Dataset) -> Dataset:
    ads = dataset.ads.sample(min(len(dataset.ads), _ADS_FOR_THE_PRIOR), seed=0)
    return Dataset(dataset.seekers.clear(), ads, dataset.interactions.clear())


def _prepare_prior(
    ads_alone: Dataset, settings: Settings, side_information: SideInformation
) -> TrainingSet:
    """The prior needs only vocabularies, which are not worth matching every title and text for."""
    coder = replace(side_information.coder, skill_matcher_id=None)
    with progress_bar("Fitting features"):
        return prepare_training_set(
            ads_alone,
            settings,
            replace(side_information, coder=coder),
            Split(by="seekers", threshold=None),
        )


@contextlib.contextmanager
def _kept_only_to_resume(run: Path, prepared: Path | None) -> Iterator[None]:
    finished = False
    try:
        yield
        finished = True
    finally:
        if finished or not checkpoints_in(run):
            shutil.rmtree(run, ignore_errors=True)
            if prepared:
                prepared.unlink(missing_ok=True)
            with contextlib.suppress(OSError):  # It stays if it holds anything else.
                run.parent.rmdir()


def _fingerprint(dataset: Dataset, coding: OccupationCoding) -> str:
    """So that no checkpoint and no prepared file is ever used with other data."""
    digest = hashlib.sha256(coding.key.encode())
    for table in (dataset.seekers, dataset.ads, dataset.interactions):
        digest.update(f"{table.columns}".encode() + table.hash_rows().to_numpy().tobytes())
    return digest.hexdigest()


def _describe_data(
    dataset: Dataset,
    training_set: TrainingSet,
    coding: OccupationCoding,
    search: SearchData,
    has_own_places: bool,
) -> Iterator[str]:
    sides = {"ads": training_set.ads}
    if len(training_set.pairs):
        sides = {"seekers": training_set.seekers} | sides
        counts = (f"{len(side):,} {name}" for name, side in sides.items())
        yield f"{len(training_set.pairs):,} pairs, {', '.join(counts)}"
    else:
        filled = (each.name for each in dataset.ads.drop("ad_id") if is_filled(each).any())
        yield f"no interactions; {len(dataset.ads):,} ads, with {', '.join(filled) or 'only ids'}"
    if coding.taxonomy:
        shares = (
            f"{side.dense[OCCUPATION_PATH].any(axis=1).mean():.0%} of {name}"
            for name, side in sides.items()
        )
        yield f"with titles matched, {' and '.join(shares)} have an occupation"
    towns = len(search.gazetteer.table.filter(kind=PlaceKind.TOWN))
    origin = "your table" if has_own_places else "GeoNames"
    yield f"for queries, {len(search.lexicon.words):,} words, and {towns:,} places from {origin}"
