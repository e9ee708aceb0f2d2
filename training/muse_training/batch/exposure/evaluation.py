"""`muse exposure`: what each value of --spread does to exposure, recall and simulated hires."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import polars as pl

from muse_jobs.errors import InvalidInputError
from muse_jobs.io.tables.dataset import Dataset, read_dataset
from muse_jobs.io.tables.events import interests
from muse_jobs.model.folder import Model
from muse_jobs.model.reading import read_dataset_for
from muse_jobs.recommender import Recommender
from muse_jobs.schema.columns import day_from_number, day_number
from muse_training.batch.exposure.demand import predict_demand
from muse_training.batch.exposure.hiring import TRUTH_FILE, Hires, TrueMarket
from muse_training.batch.exposure.penalties import SHOWN
from muse_training.batch.seekers import Seekers, history_of
from muse_training.batch.workers import Pool, Request
from muse_training.datasets.open_ads import open_on, unexpired
from muse_training.datasets.splits import PAIR, sample_seekers
from muse_training.datasets.trained_pairs import stages_to_score, trained_on
from muse_training.evaluation.metrics import Exposure, exposure


@dataclass(frozen=True)
class EvaluationSet:
    """Seekers who compete for some ads on one day, and the pairs that their lists should hold."""

    seekers: pl.DataFrame
    ads: pl.DataFrame
    pairs: pl.DataFrame
    at: int | None
    truth: TrueMarket | None
    stage: Model | None = None
    """For recorded pairs, the stage of the model that has not seen them."""


class Result(NamedTuple):
    spread: float
    exposure: Exposure
    recall: float
    hires: Hires | None
    reached: bool


def read_evaluation_set(
    model: Model, folder: Path, at: int | None, max_seekers: int
) -> EvaluationSet:
    dataset = read_dataset_for(folder, model)
    if not (folder / TRUTH_FILE).exists():
        (stage,) = stages_to_score([model], dataset.interactions)
        return replace(_recorded(stage, dataset, at, max_seekers), stage=stage)
    truth = TrueMarket.behind(folder, dataset)
    today = day_number(truth.scenario.today)
    if at not in (None, today):
        raise InvalidInputError("a simulated market is tried on its last day; drop --at")
    seekers = sample_seekers(dataset.seekers, max_seekers)
    pairs = truth.wanted(seekers["seeker_id"])
    return EvaluationSet(seekers, open_on(today, dataset.ads), pairs, today, truth)


def evaluate_spreads(
    market: EvaluationSet,
    model: Model,
    ranker: str,
    spreads: Sequence[float],
    history: Path | None = None,
) -> Iterator[Result]:
    """Ranks in this process, with the same code as `muse recommend`."""
    model = market.stage or model
    events = history_of(read_dataset(history), market.at) if history else None
    if events is not None and not market.truth:
        events = events.join(market.pairs, PAIR, how="anti")  # A past ad is never offered again.
    seekers = Seekers.of_frame(market.seekers, events)
    request = Request(model.folder, ranker, SHOWN, market.at)
    pool = Pool.here(request, Recommender.of_ads(market.ads, model, ranker))
    demand = predict_demand(pool, seekers, market.ads)
    for spread in spreads:
        penalties, _, _, reached = demand.fit_penalties(spread)
        shown = pl.concat(pool.rank(seekers, f"Spread {spread:g}", SHOWN, penalties))
        yield Result(
            spread,
            exposure([shown["ad_id"].to_numpy()], len(market.ads)),
            len(market.pairs.join(shown, PAIR, how="semi")) / max(len(market.pairs), 1),
            market.truth.hires(shown) if market.truth else None,
            reached,
        )


def _recorded(model: Model, dataset: Dataset, at: int | None, max_seekers: int) -> EvaluationSet:
    ads, pairs = open_on(at, unexpired(at, dataset.ads)), interests(dataset.interactions)
    pairs = pairs.filter(~trained_on(model, pairs)).join(ads, "ad_id", how="semi")
    if at is not None:
        pairs = pairs.filter(pl.col("date").is_null() | (pl.col("date") > day_from_number(at)))
    if pairs.is_empty():
        when = "" if at is None else f" of an ad open on {day_from_number(at)}, later and"
        raise InvalidInputError(f"recall needs a pair{when} that the model did not train on")
    seekers = sample_seekers(dataset.seekers.join(pairs, "seeker_id", how="semi"), max_seekers)
    return EvaluationSet(seekers, ads, pairs.join(seekers, "seeker_id", how="semi"), at, None)
