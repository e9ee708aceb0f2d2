"""`muse exposure`: what each setting of the dial does to exposure, recall and simulated hires."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import polars as pl

from muse_jobs.errors import InvalidInputError
from muse_jobs.io.tables.dataset import Dataset, distinct_pairs, read_dataset
from muse_jobs.model.folder import Model
from muse_jobs.schema.columns import day_from_number, day_number
from muse_training.batch.exposure.clearing import SHOWN
from muse_training.batch.exposure.demand import predict_demand
from muse_training.batch.exposure.hiring import TRUTH_FILE, Hires, TrueMarket
from muse_training.batch.seekers import Seekers, past_events
from muse_training.batch.workers import Pool, Recommender, Request
from muse_training.datasets.open_ads import open_on, unexpired
from muse_training.datasets.splits import PAIR, sample_seekers
from muse_training.datasets.trained_pairs import trained_on
from muse_training.evaluation.metrics import Exposure, exposure


@dataclass(frozen=True)
class Trial:
    """Seekers who compete for some ads on one day, and the pairs that their lists should hold."""

    seekers: pl.DataFrame
    ads: pl.DataFrame
    pairs: pl.DataFrame
    at: int | None
    truth: TrueMarket | None


class Result(NamedTuple):
    spread: float
    exposure: Exposure
    recall: float
    hires: Hires | None
    reached: bool


def read_trial(model: Model, folder: Path, at: int | None, max_seekers: int) -> Trial:
    dataset = read_dataset(folder)
    if not (folder / TRUTH_FILE).exists():
        return _recorded(model, dataset, at, max_seekers)
    truth = TrueMarket.behind(folder, dataset)
    today = day_number(truth.scenario.today)
    if at not in (None, today):
        raise InvalidInputError("a simulated market is tried on its last day; drop --at")
    seekers = sample_seekers(dataset.seekers, max_seekers)
    pairs = truth.wanted(seekers["seeker_id"])
    return Trial(seekers, open_on(today, dataset.ads), pairs, today, truth)


def run_trial(
    trial: Trial, model: Model, ranker: str, spreads: Sequence[float], history: Path | None = None
) -> Iterator[Result]:
    """In this process, by the code of `muse recommend`."""
    events = past_events(read_dataset(history), trial.at) if history else None
    if events is not None and not trial.truth:
        events = events.join(trial.pairs, PAIR, how="anti")  # A past ad is never offered again.
    seekers = Seekers.of_frame(trial.seekers, events)
    request = Request(model.folder, ranker, SHOWN, trial.at)
    pool = Pool.here(request, Recommender.of_ads(trial.ads, model, ranker))
    demand = predict_demand(pool, seekers, trial.ads)
    for spread in spreads:
        prices, _, _, reached = demand.clear(spread)
        shown = pl.concat(pool.rank(seekers, f"Spread {spread:g}", SHOWN, prices))
        yield Result(
            spread,
            exposure([shown["ad_id"].to_numpy()], len(trial.ads)),
            len(trial.pairs.join(shown, PAIR, how="semi")) / max(len(trial.pairs), 1),
            trial.truth.hires(shown) if trial.truth else None,
            reached,
        )


def _recorded(model: Model, dataset: Dataset, at: int | None, max_seekers: int) -> Trial:
    ads, pairs = open_on(at, unexpired(at, dataset.ads)), distinct_pairs(dataset.interactions)
    pairs = pairs.filter(~trained_on(model, pairs)).join(ads, "ad_id", how="semi")
    if at is not None:
        pairs = pairs.filter(pl.col("date").is_null() | (pl.col("date") > day_from_number(at)))
    if pairs.is_empty():
        when = "" if at is None else f" of an ad open on {day_from_number(at)}, later and"
        raise InvalidInputError(f"recall needs a pair{when} that the model did not train on")
    seekers = sample_seekers(dataset.seekers.join(pairs, "seeker_id", how="semi"), max_seekers)
    return Trial(seekers, ads, pairs.join(seekers, "seeker_id", how="semi"), at, None)
