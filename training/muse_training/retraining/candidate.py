"""From a dump and the serving model to a model that has passed every gate."""

import shutil
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

from muse_jobs.cli.options import CHECK_FAILED
from muse_jobs.cli.progress import progress_bar
from muse_jobs.cli.retraining import MODEL_FOLDER, TOO_LITTLE_DATA, Job
from muse_jobs.io.files import new_folder
from muse_jobs.io.tables.dataset import read_training_data
from muse_jobs.io.tables.events import interests
from muse_jobs.model.folder import Model
from muse_jobs.places.frames import located_dataset
from muse_training.cluster.devices import require_gpu
from muse_training.datasets.heap import trim_heap
from muse_training.datasets.splits import PAIR, pair_hashes
from muse_training.datasets.trained_pairs import read_trained_pairs
from muse_training.datasets.window import Window
from muse_training.occupations.coding import KeptCoding
from muse_training.retraining.fit import queries_of
from muse_training.retraining.gates import Comparison, judge_fairness, require_valid
from muse_training.retraining.new_events import (
    NoReleaseError,
    compared_pairs_file,
    sort_events,
    with_known_pairs,
)
from muse_training.settings import Settings, load_settings
from muse_training.train.export import export_model
from muse_training.train.run import log_epoch, train_model
from muse_training.train.search_data import SearchData
from muse_training.train.update import Start, update

Log = Callable[[str], None]
_GROWTH_FOR_A_FULL_TRAINING = 2
"""Updates keep the scalers, the lexicon and the default ranker. At this rate, the full trainings
that renew them cost no more in all than twice the last one."""


def make_candidate(job: Job, log: Log) -> int:
    """Returns the exit code. With 0, the model is in the job's release."""
    try:
        _make(job, log)
    except NoReleaseError as error:
        log(f"{error}. Nothing has changed.")
        return error.exit_code
    return 0


def _make(job: Job, log: Log) -> None:
    require_valid(job.gates)
    if job.learning.device == "cuda":
        require_gpu()
    serving, dataset = Model.open(job.serving), read_training_data(job.dump)[0]
    if dataset.interactions.is_empty():
        raise NoReleaseError(TOO_LITTLE_DATA, "Too little new data: the catalogue has no events")
    if serving.card.mean_lengths:
        dataset = located_dataset(dataset, serving.gazetteer)
    serving, settings = with_known_pairs(serving, dataset, job.dump), _settings_of(serving)
    events = sort_events(dataset, serving, job, log)
    held_out, queries = (
        pair_hashes(events.held_out),
        queries_of(events.held_out, events.dataset, serving),
    )
    comparison = Comparison.of(
        serving,
        queries,
        events.dataset.interactions,
        job.gates,
        follow_answers=_follow_answers(events.held_out, job.dump),
    )
    usable = events.dataset.interactions.join(
        events.held_out, PAIR, how="anti", maintain_order="left"
    )
    usable.write_parquet(job.dump / "interactions.parquet")

    pairs, seen = interests(usable), read_trained_pairs(serving)
    ways: list[tuple[bool, Callable[[Path], None]]] = []
    if start := None if job.learning.full else Start.of(serving, seen):
        is_new = ~np.isin(pair_hashes(pairs), seen)
        window = Window.of(replace(dataset, interactions=usable), is_new, pairs, settings)
        ways.append((True, partial(_update, start, window, serving, settings, job, log)))
    if not start or len(pairs) >= _GROWTH_FOR_A_FULL_TRAINING * serving.card.full_training_pairs:
        ways.insert(0, (False, partial(_train_from_the_start, serving, settings, job, log)))
    del dataset, events, usable, pairs
    trim_heap()

    for number, (is_update, train) in enumerate(ways):
        folder = job.dump / f"candidate-{number}"
        candidate = _like(serving, train, folder / MODEL_FOLDER, job.dump / f"float32-{number}")
        verdicts = [comparison.judge(candidate, is_update=is_update)]
        if verdicts[0].passed:
            verdicts += judge_fairness(candidate, job.dump, job.gates)
        for verdict in verdicts:
            log(verdict.description)
        if all(verdict.passed for verdict in verdicts):
            compared_pairs_file(candidate).touch(0o600)
            np.save(compared_pairs_file(candidate), held_out)
            for path in folder.iterdir():
                shutil.move(path, job.release)
            return
    raise NoReleaseError(CHECK_FAILED, "The new model did not pass")


def _follow_answers(pairs: pl.DataFrame, dump: Path) -> bool:
    """Whether most of them have an event with the `request_id` of an answer."""
    if not (path := dump / "events.parquet").exists():
        return False
    answered = pl.scan_parquet(path, glob=False).filter(pl.col("request_id") != "")
    return 2 * len(pairs.lazy().join(answered, PAIR, how="semi").collect()) > len(pairs)


def _settings_of(model: Model) -> Settings:
    """Its own, but with nothing more held out."""
    split = model.card.settings["split"] | {"by": None, "test_share": 0, "test_from": None}
    return load_settings(model.card.settings | {"split": split})


def _like(serving: Model, train: Callable[[Path], None], out: Path, spare: Path) -> Model:
    """In half precision if the serving model is, since what is rolled out must be what passed."""
    if not serving.card.half_precision:
        train(out)
        return Model.open(out)
    from muse_training.gpu.half import write_half_model

    train(spare)
    return write_half_model(Model.open(spare), out)


def _update(
    start: Start, window: Window, serving: Model, settings: Settings, job: Job, log: Log, out: Path
) -> None:
    log(f"Updating it with {len(window.new):,} pairs, and replaying {len(window.replayed):,}")
    coding, gpu = KeptCoding(serving), job.learning.device == "cuda"
    side_information, on_epoch = coding.side_information, partial(log_epoch, log)
    trained, training_set = update(
        start, window, settings, side_information, on_epoch, tunes_rerankers=True, gpu=gpu
    )
    search, files = SearchData.kept_by(serving), serving.card.tables
    with progress_bar("Exporting"), new_folder(out) as draft:
        export_model(trained, training_set, settings, draft, coding, files, out, search)


def _train_from_the_start(
    serving: Model, settings: Settings, job: Job, log: Log, out: Path
) -> None:
    log("Training from the start, with its settings")
    train_model(
        job.dump,
        out,
        settings,
        lambda ads: KeptCoding(serving),
        places=None,
        workers=1,
        gpu=job.learning.device == "cuda",
        address=None,
        checkpoints=None,
        resume=False,
        log=log,
        successor_of=serving,
    )
