"""Predicting demand from the unspread lists of a bounded sample of seekers."""

from pathlib import Path

import numpy as np
import polars as pl

from muse_jobs.index.snapshot import PenaltyCard, ShardList, add_penalties
from muse_training.batch.exposure.clearing import Clearing, Demand, Lists
from muse_training.batch.seekers import Seekers
from muse_training.batch.workers import Pool
from muse_training.datasets.open_ads import open_on

_MOST_SEEKERS = 50_000
_DEPTH = 100
"""How much of each list is kept: prices seldom lift an ad from lower down into the top ten."""


def predict_demand(pool: Pool, seekers: Seekers, ads: pl.DataFrame) -> Demand:
    ad_ids = open_on(pool.request.at, ads)["ad_id"].sort()
    tables = pool.rank(seekers.sample(_MOST_SEEKERS), "Predicting demand", _DEPTH)
    lists = [_lists(table, ad_ids) for table in tables if len(table)]
    return Demand(np.array(ad_ids.cast(pl.Binary).to_list(), np.bytes_), lists)


def price_shards(
    folder: Path, listing: ShardList, pool: Pool, seekers: Seekers, ads: pl.DataFrame, spread: float
) -> Clearing:
    """Stores with the shards the prices that `muse recommend` would use."""
    clearing = predict_demand(pool, seekers, ads).clear(spread)
    card = PenaltyCard(ranker=pool.request.ranker, spread=spread, digest=clearing.prices.digest)
    add_penalties(folder, listing, card, clearing.prices)
    return clearing


def _lists(matches: pl.DataFrame, ad_ids: pl.Series) -> Lists:
    places = matches["rank"].to_numpy() - 1
    owners = np.cumsum(places == 0) - 1
    shape = owners[-1] + 1, _DEPTH
    lists = Lists(np.zeros(shape, np.int32), np.full(shape, -np.inf, np.float32))
    lists.ads[owners, places] = ad_ids.search_sorted(matches["ad_id"]).to_numpy()
    lists.scores[owners, places] = matches["score"].to_numpy()
    return lists
