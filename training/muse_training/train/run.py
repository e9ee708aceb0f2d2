"""`muse train`: from a dataset to a model folder."""

import contextlib
import hashlib
import pickle
import shutil
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

from muse_jobs.cli.progress import progress_bar
from muse_jobs.errors import InvalidInputError
from muse_jobs.features.dense import OCCUPATION_PATH
from muse_jobs.io.files import new_folder, require_vacant
from muse_jobs.io.tables.dataset import Dataset, DatasetSource, is_filled, read_training_data
from muse_jobs.io.tables.events import interests
from muse_jobs.io.tables.opening import TableSource
from muse_jobs.model.folder import Model, Split
from muse_jobs.places.frames import located_dataset
from muse_jobs.places.gazetteer import PlaceKind
from muse_jobs.places.table import read_places
from muse_training.cluster.devices import own_torch_state, require_gpu
from muse_training.cluster.session import LOCAL, ray_session
from muse_training.datasets.featuriser_fitting import SideInformation
from muse_training.datasets.heap import trim_heap
from muse_training.datasets.splits import pair_hashes
from muse_training.datasets.training_set import TrainingSet, prepare_training_set
from muse_training.datasets.window import Window
from muse_training.occupations.coding import Coding
from muse_training.settings import Settings
from muse_training.train import stages
from muse_training.train.export import export_measured_stage, export_model
from muse_training.train.local import checkpoints_in, threads_here, train_here, training_threads
from muse_training.train.loop import Epoch
from muse_training.train.muse0_objective import pairs_per_epoch
from muse_training.train.prepare import open_prepared, prepared_file, write_prepared
from muse_training.train.search_data import SearchData, gazetteer_for
from muse_training.train.skill_cache import infer_for_training
from muse_training.train.stages import Lesson, Trained
from muse_training.train.update import Start, update
from muse_training.train.weights import weights_of

_ADS_FOR_THE_PRIOR = 20_000


def train_model(
    source: DatasetSource | pl.DataFrame,
    out: Path,
    settings: Settings,
    code_occupations: Callable[[pl.DataFrame], Coding],
    *,
    places: TableSource | None,
    workers: int,
    gpu: bool,
    address: str | None,
    checkpoints: Path | None,
    resume: bool,
    log: Callable[[str], None],
    successor_of: Model | None = None,
) -> None:
    """`code_occupations` is given the ads. It may take minutes, so the dataset is checked first.

    The prepared features outlast a finished run only in a `checkpoints` folder that was named.
    A model keeps the places and the table settings of one that it is the `successor_of`.
    """
    require_vacant(out)
    if gpu and address in (None, LOCAL):
        require_gpu()
    dataset, files = read_training_data(source)
    files |= successor_of.card.tables if successor_of else {}
    if successor_of and successor_of.card.mean_lengths:
        gazetteer, origin = successor_of.gazetteer(), "the earlier model"
    else:
        gazetteer = gazetteer_for(dataset.ads, None if places is None else read_places(places))
        origin = "GeoNames" if places is None else "your table"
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
    on_epoch, is_local_gpu = partial(log_epoch, log), gpu and address in (None, LOCAL)
    with (
        _kept_only_to_resume(run, None if checkpoints else prepared),
        own_torch_state(),
        contextlib.ExitStack() as stack,
    ):
        if has_pairs := not interests(dataset.interactions).is_empty():
            if not prepared.exists():
                write_prepared(prepared, dataset, settings, side_information, address)
            training_set = open_prepared(prepared)
        else:
            training_set = _prepare_prior(ads_alone, settings, side_information)
        search = SearchData.of(dataset.ads, gazetteer, coding.labels)
        for line in _describe_data(dataset, training_set, coding, search, origin):
            log(line)
        held_out = _held_out(dataset, training_set, settings)
        later = stack.enter_context(_set_aside(held_out)) if held_out else None
        del dataset, held_out  # Its tables are as large as the features.
        trim_heap()
        if (workers == 1 and address is None) or not has_pairs:
            trained = train_here(training_set, settings, gpu, run, on_epoch)
        else:
            with ray_session(address, least_cpus=workers):
                from muse_training.train.distributed import train_on_ray

                trained = train_on_ray(prepared, settings, workers, gpu, run, on_epoch)
        as_released = partial(_less_noise, ads_alone, settings, side_information)
        trained, training_set = as_released(trained, training_set)
        draft = stack.enter_context(new_folder(out))
        if later:
            log(f"{training_set.split.description} It goes on to learn from the rest.")
            with progress_bar("Exporting"):
                card = export_measured_stage(
                    trained, training_set, settings, draft, coding, files, search
                )
            featuriser, hashes = training_set.featuriser, np.array(training_set.pair_hashes)
            del training_set
            trim_heap()
            start = Start(card, featuriser, weights_of(trained.muse), hashes)
            learn = _fit_prior_again if featuriser.is_prior else partial(update, gpu=is_local_gpu)
            trained, training_set = as_released(
                *learn(start, later(), settings, side_information, on_epoch)
            )
        with progress_bar("Exporting"):
            export_model(trained, training_set, settings, draft, coding, files, out, search)
    log(f"{training_set.split.description} {trained.lesson or ''}".strip())


def log_epoch(log: Callable[[str], None], epoch: Epoch) -> None:
    held_out = "" if epoch.ndcg is None else f"  held-out NDCG {epoch.ndcg:.4f}"
    log(f"{epoch.stage:<18}  epoch {epoch.number:>2}  loss {epoch.loss:7.4f}{held_out}")


def _held_out(dataset: Dataset, training_set: TrainingSet, settings: Settings) -> Window | None:
    """What the model goes on to learn from, if anything. The prior starts again, on all of it."""
    if not settings.split.learn_held_out or training_set.split.threshold is None:
        return None
    pairs = interests(dataset.interactions)
    hashes = pair_hashes(pairs)
    if not (is_new := ~np.isin(hashes, training_set.pair_hashes)).any():
        return None
    if training_set.featuriser.is_prior:
        return Window(dataset, hashes[is_new], hashes[~is_new])
    if training_set.split.by == "dates":
        return Window.of(dataset, is_new, pairs, settings)
    # These are no newer than the others, so dwelling on them would only make the model forget.
    return Window.of(dataset, is_new, pairs, settings, pairs_per_epoch(len(pairs)))


@contextlib.contextmanager
def _set_aside(window: Window) -> Iterator[Callable[[], Window]]:
    """Out of memory while the model trains, in a nameless file that ends with the process."""
    with tempfile.TemporaryFile() as file:
        pickle.dump(window, file)
        del window
        file.seek(0)
        yield partial(pickle.load, file)


def _fit_prior_again(
    start: Start,
    window: Window,
    settings: Settings,
    side_information: SideInformation,
    on_epoch: Callable[[Epoch], None],
) -> tuple[Trained, TrainingSet]:
    """It stays a prior, like the stage that is measured, even if the pairs are now enough."""
    data = settings.data.model_copy(update={"prior_below": len(window.dataset.interactions) + 1})
    split = Split(by=start.card.split.by, threshold=None)
    infer_for_training(side_information.coder, window.dataset)
    with progress_bar("Fitting features"):
        training_set = prepare_training_set(
            window.dataset, settings.model_copy(update={"data": data}), side_information, split
        )
    with training_threads(threads_here()):
        trained = stages.fit(training_set, settings, after_epoch=lambda epoch, _: on_epoch(epoch))
    hashes = np.concatenate([start.pair_hashes, np.sort(window.new)])
    return trained, replace(training_set, pair_hashes=hashes)


def _less_noise(
    ads_alone: Dataset,
    settings: Settings,
    side_information: SideInformation,
    trained: Trained,
    training_set: TrainingSet,
) -> tuple[Trained, TrainingSet]:
    """If the pairs taught the prior nothing, their seekers' terms would only add noise."""
    if trained.lesson is not Lesson.NOTHING:
        return trained, training_set
    alone = _prepare_prior(ads_alone, settings, side_information)
    return (
        replace(trained, muse=stages.fit(alone, settings).muse),
        replace(alone, split=training_set.split, pair_hashes=training_set.pair_hashes),
    )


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


def _fingerprint(dataset: Dataset, coding: Coding) -> str:
    """So that no checkpoint and no prepared file is ever used with other data."""
    digest = hashlib.sha256(coding.key.encode())
    for table in (each for each in vars(dataset).values() if each is not None):
        digest.update(f"{table.columns}".encode() + table.hash_rows().to_numpy().tobytes())
    return digest.hexdigest()


def _describe_data(
    dataset: Dataset,
    training_set: TrainingSet,
    coding: Coding,
    search: SearchData,
    origin: str,
) -> Iterator[str]:
    sides = {"ads": training_set.ads}
    if len(training_set.pairs):
        sides = {"seekers": training_set.seekers} | sides
        counts = (f"{len(side):,} {name}" for name, side in sides.items())
        yield f"{len(training_set.pairs):,} pairs, {', '.join(counts)}"
    else:
        filled = (each.name for each in dataset.ads.drop("ad_id") if is_filled(each).any())
        yield f"no interactions; {len(dataset.ads):,} ads, with {', '.join(filled) or 'only ids'}"
    if coding.has_taxonomy:
        shares = (
            f"{side.dense[OCCUPATION_PATH].any(axis=1).mean():.0%} of {name}"
            for name, side in sides.items()
        )
        yield f"with titles matched, {' and '.join(shares)} have an occupation"
    towns = len(search.gazetteer.table.filter(kind=PlaceKind.TOWN))
    yield f"for queries, {len(search.lexicon.words):,} words, and {towns:,} places from {origin}"
