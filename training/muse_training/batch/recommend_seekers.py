"""Each ad's best seekers, found by turning the seekers' own rankings round."""

from collections.abc import Iterable
from functools import partial

import numpy as np
import polars as pl

from muse_jobs.index.query import CANDIDATES
from muse_training.batch.seekers import Seekers
from muse_training.batch.workers import Pool, Ranking, Rankings, match_table


def best_seekers(pool: Pool, seekers: Seekers, ads: pl.DataFrame) -> pl.DataFrame:
    top = pool.request.top
    candidates = pool.rank(seekers, "Ranking", CANDIDATES, tabulate=partial(_candidates, top))
    best = _best_of_all(candidates, top)
    in_order = ads.select("ad_id").join(best, "ad_id", maintain_order="left_right")
    rank = pl.int_range(1, pl.len() + 1).over("ad_id")
    return in_order.select("ad_id", "seeker_id", rank=rank, score="score")


def _candidates(top: int, seeker_ids: pl.Series, matches: Rankings) -> pl.DataFrame:
    """Training fixes a seeker's scores only up to a constant, which their log-softmax drops."""
    chances = [
        Ranking(each.ad_ids, each.scores - np.logaddexp.reduce(each.scores)) for each in matches
    ]
    return _best(match_table(seeker_ids, chances).drop("rank"), top)


def _best_of_all(tables: Iterable[pl.DataFrame], top: int) -> pl.DataFrame:
    """Holds about twice the answer at most, and so sorts each row only a few times."""
    held: list[pl.DataFrame] = []
    for table in tables:
        held.append(table)
        if sum(map(len, held)) >= 2 * len(held[0]):
            held = [_best(pl.concat(held), top)]
    return _best(pl.concat(held), top)


def _best(candidates: pl.DataFrame, top: int) -> pl.DataFrame:
    """Best first, with ties by seeker id."""
    ordered = candidates.sort("score", "seeker_id", descending=[True, False])
    return ordered.filter(pl.int_range(pl.len()).over("ad_id") < top)
