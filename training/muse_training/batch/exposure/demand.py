"""Predicting demand for ads from the candidates of a bounded sample of seekers."""

from pathlib import Path

import numpy as np
import polars as pl

from muse_jobs.ranking.exposure import write_penalties
from muse_training.batch.exposure.penalties import CandidateLists, Demand, FittedPenalties
from muse_training.batch.seekers import Seekers
from muse_training.batch.workers import Pool
from muse_training.datasets.open_ads import open_on

_MOST_SEEKERS = 50_000
_DEPTH = 100
"""How much of each list is kept: penalties seldom lift an ad from lower down into the top ten."""


def predict_demand(pool: Pool, seekers: Seekers, ads: pl.DataFrame) -> Demand:
    ad_ids = open_on(pool.request.at, ads)["ad_id"].sort()
    tables = pool.rank(seekers.sample(_MOST_SEEKERS), "Predicting demand", _DEPTH)
    lists = [_lists(table, ad_ids) for table in tables if len(table)]
    return Demand(np.array(ad_ids.cast(pl.Binary).to_list(), np.bytes_), lists)


def add_penalties(
    shards: Path, pool: Pool, seekers: Seekers, ads: pl.DataFrame, spread: float
) -> FittedPenalties:
    """Stores with the shards the penalties that `muse recommend` would use."""
    fitted = predict_demand(pool, seekers, ads).fit_penalties(spread)
    write_penalties(shards, fitted.penalties, pool.request.ranker, spread)
    return fitted


def _lists(matches: pl.DataFrame, ad_ids: pl.Series) -> CandidateLists:
    places = matches["rank"].to_numpy() - 1
    owners = np.cumsum(places == 0) - 1
    shape = owners[-1] + 1, _DEPTH
    lists = CandidateLists(np.zeros(shape, np.int32), np.full(shape, -np.inf, np.float32))
    lists.ads[owners, places] = ad_ids.search_sorted(matches["ad_id"]).to_numpy()
    lists.scores[owners, places] = matches["score"].to_numpy()
    return lists
