"""Judging models on choices that seekers made from the serving model's own lists.

Every such choice is in the serving model's top ten, so by recall no other model could ever win.
The lists still tell which model better orders the ads that were shown. Each choice is weighted by
the inverse of the chance that its position was looked at, or the order that was shown would win
for having been shown.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import polars as pl

from muse_jobs.io.tables.events import interests, showings
from muse_jobs.numeric.arrays import Doubles, Integers
from muse_training.datasets.splits import PAIR
from muse_training.evaluation.metrics import Estimate
from muse_training.evaluation.queries import HeldOutQueries
from muse_training.evaluation.systems import NO_AD

_LEAST_SHARE = 0.5
_PRESUMED_LENGTH = 10
_SHARE_DUE_TO_POSITION = 0.5
"""Of the fall in the log of the rate of choices down a list. The rest is put down to worse ads.
Only lists that were shuffled could tell the two apart."""
_LARGEST_WEIGHT = 10.0
_STANDARD_ERRORS = 1.96


@dataclass(frozen=True)
class ShownLists:
    queries: HeldOutQueries
    """Its pairs are all the ads shown on a query's day, with `chosen` and `weight`."""

    @classmethod
    def of(cls, queries: HeldOutQueries, interactions: pl.DataFrame) -> Self | None:
        """`None` unless most of the pairs were shown on their day, among ads not chosen."""
        events = interactions.join(queries.rows, "seeker_id", how="semi")
        chosen = queries.pairs.select("query", "ad_id", chosen=True)
        shown = (
            showings(events)
            .join(queries.rows.select("query", "seeker_id", "date"), ["seeker_id", "date"])
            .join(queries.ads, "ad_id", how="semi")
            .join(chosen, ["query", "ad_id"], how="left")
            .join(interests(events).select(*PAIR, wanted=True), PAIR, how="left")
            .filter(pl.col("chosen").is_not_null() | pl.col("wanted").is_null())
            .with_columns(pl.col("chosen").fill_null(False))
            .filter(pl.col("chosen").n_unique().over("query") == 2)
        )
        if shown["chosen"].sum() <= _LEAST_SHARE * len(chosen):
            return None
        # Positions 1, 2, 3 to 4, 5 to 8 and so on share a rate, so that deep ones have enough ads.
        rate = pl.mean("chosen").over(pl.col("position").log(2).ceil())
        top_rate = rate.get(pl.col("position").fill_null(1).arg_min())
        weight = ((top_rate / rate) ** _SHARE_DUE_TO_POSITION).clip(1, _LARGEST_WEIGHT)
        pairs = shown.with_columns(weight=pl.when("chosen").then(weight).otherwise(0.0))
        return cls(replace(queries, pairs=pairs.sort("query", "ad_id")))

    def order(self, ranks: Doubles) -> float:
        """The weighted share of the ads passed over that a model ranks below the one chosen."""
        by_seeker = self._by_seeker(ranks)
        return float(by_seeker["total"].sum()) / float(by_seeker["weight"].sum())

    def change(self, before: Doubles, after: Doubles) -> Estimate:
        """In `order`, with a 95% interval whose unit is the seeker."""
        old, new = self._by_seeker(before), self._by_seeker(after)
        gaps, weights = (new["total"] - old["total"]).to_numpy(), old["weight"].to_numpy()
        value = gaps.sum() / weights.sum()
        margin = _STANDARD_ERRORS * ((gaps - value * weights) ** 2).sum() ** 0.5 / weights.sum()
        return Estimate(value=value, low=value - margin, high=value + margin)

    def _by_seeker(self, ranks: Doubles) -> pl.DataFrame:
        rank, passed = pl.col("rank"), (~pl.col("chosen")).sum().over("query")
        ahead = rank.rank().over("query") - rank.rank().over("query", "chosen")
        return (
            self.queries.pairs.with_columns(rank=ranks)
            .with_columns(total=pl.col("weight") * (1 - ahead / passed))
            .group_by("seeker_id")
            .agg(pl.sum("total", "weight"))
            .sort("seeker_id")
        )


def presumed_showings(queries: HeldOutQueries, heads: Sequence[Integers]) -> pl.DataFrame:
    """For a site that records no showings: each query's first page by the serving model.

    `heads` are that model's best ads for each query, as rows of its ads.
    """
    pages = np.stack(heads)[:, :_PRESUMED_LENGTH]
    asked, places = np.nonzero(pages != NO_AD)
    return queries.rows["seeker_id", "date"][asked].with_columns(
        ad_id=queries.ads["ad_id"].gather(pages[asked, places]),
        kind=pl.lit("shown"),
        position=places + 1.0,
    )
