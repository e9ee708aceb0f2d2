"""Finding bad events before they are learned from, or used to judge.

A gate cannot: bad events also fill the held-out part, where the model that learned them wins. So
the judge here is the serving model, which has seen none of them. Three things are left out:

- a seeker's day with far more pairs than a person makes;
- an ad's day with far more than the usual share of pairs, from seekers whom it does not fit;
- a whole day whose other pairs fit their seekers no better than chance, or far worse than usual.

Bad events that do fit their seekers cannot be told from a change of taste, and pass.
"""

import statistics
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl

from muse_jobs.io.tables.dataset import Dataset
from muse_jobs.model.folder import Model
from muse_jobs.numeric.arrays import Array
from muse_jobs.schema.columns import day_number
from muse_training.retraining.fit import with_fit
from muse_training.retraining.quarantine import PERIOD

SEEKER_DAY, AD_DAY = ["seeker_id", "date"], ["ad_id", "date"]
_HUMAN_PAIRS, _TIMES_THE_MEDIAN = 100, 20
_CROWD, _CROWDED_SHARE, _TIMES_THE_TOP_SHARE = 20, 0.01, 2
_SAMPLED_A_DAY, _SAMPLED = 2_000, 10_000
_PAIRS_OF_A_PERIOD, _FEWEST_TO_JUDGE = 100, 20
_LEAST_FIT, _LEAST_OF_THE_USUAL = 0.2, 0.6
_STANDARD_ERRORS = 2
_PERIODS_KEPT, _PERIODS_OF_TRAINING = 28, 7


@dataclass(frozen=True)
class Findings:
    bots: pl.DataFrame
    crowds: pl.DataFrame
    days: pl.DataFrame
    """These three have the keys of what is bad: `SEEKER_DAY`, `AD_DAY` and `date`."""
    periods: Array
    """Those given, and then the new ones."""
    notes: list[str]

    def of(self, events: pl.DataFrame) -> pl.DataFrame:
        """Those of `events` that are bad."""
        events = events.with_row_index("row")
        keys = self.bots, self.crowds, self.days
        parts = (events.join(each, each.columns, how="semi") for each in keys)
        return pl.concat(parts).unique("row").drop("row")


def screen(
    new: pl.DataFrame, trusted: pl.DataFrame, dataset: Dataset, model: Model, periods: Array
) -> Findings:
    """`new` and `trusted` are pairs, and `periods` are those of earlier runs."""
    bots = _bots(new, trusted)
    notes = [f"{len(bots):,} seekers' days, with more pairs than a person makes"] * bool(len(bots))
    new = new.join(bots, SEEKER_DAY, how="anti")
    if new.is_empty():
        return Findings(bots, new.select(AD_DAY), new.select("date"), periods, notes)
    sample = with_fit(_sample(new), dataset, model)
    suspects = _crowded(new, trusted)
    of_others = _periods(sample.join(suspects, AD_DAY, how="anti"))
    earlier, periods = periods, _with_periods(periods, of_others, model.featuriser.is_prior)
    usual = _usual_fit(model, earlier) or _usual_fit(model, periods)
    least = max(_LEAST_FIT, _LEAST_OF_THE_USUAL * usual)

    by_ad = sample.group_by(AD_DAY).agg(_shown_to_fit(pl.col("fit").fill_null(0), least))
    crowds = suspects.join(by_ad.filter("fit"), AD_DAY, how="anti")
    if len(crowds):
        notes.append(f"{len(crowds):,} ads' days, with crowds of seekers whom they do not fit")
    days = []
    for period in _periods(sample.join(crowds, AD_DAY, how="anti")):
        if (fit := _mean(period)) + _STANDARD_ERRORS * _standard_error(period) < least:
            days += (own := period["date"].unique().sort().to_list())
            notes.append(
                f"{' to '.join(map(str, sorted({own[0], own[-1]})))}, whose ads fit their seekers "
                f"by {fit:.2f}, where chance gives 0 and {least:.2f} is needed"
            )
    return Findings(bots, crowds, pl.DataFrame({"date": days}, {"date": pl.Date}), periods, notes)


def _usual_fit(model: Model, periods: Array) -> float:
    """The median of the recent periods, among which the model's own training counts as a week."""
    fits = periods["fit"][periods["by_prior"] == model.featuriser.is_prior].tolist()
    fits += [model.card.usual_fit] * _PERIODS_OF_TRAINING if model.card.usual_fit else []
    return statistics.median_high(fits) if fits else 0.0


def _bots(new: pl.DataFrame, trusted: pl.DataFrame) -> pl.DataFrame:
    usual = (trusted if len(trusted) else new).group_by(SEEKER_DAY).len()["len"].to_numpy()
    most = max(_HUMAN_PAIRS, _TIMES_THE_MEDIAN * np.median(usual))
    return new.group_by(SEEKER_DAY).len().filter(pl.col("len") > most).select(SEEKER_DAY)


def _crowded(new: pl.DataFrame, trusted: pl.DataFrame) -> pl.DataFrame:
    def shares(pairs: pl.DataFrame) -> pl.DataFrame:
        counts = pairs.group_by(AD_DAY).len().with_columns(total=pl.sum("len").over("date"))
        return counts.with_columns(share=pl.col("len") / pl.col("total"))

    tops = shares(trusted).filter(pl.col("total") >= _PAIRS_OF_A_PERIOD).group_by("date").max()
    usual = tops.select(pl.median("share")).item() or 0.0
    most = max(_CROWDED_SHARE, _TIMES_THE_TOP_SHARE * usual)
    return shares(new).filter(pl.col("len") >= _CROWD, pl.col("share") > most).select(AD_DAY)


def _shown_to_fit(fits: pl.Expr, least: float) -> pl.Expr:
    """By chance, a pair's fit has a standard deviation of 1."""
    return fits.mean() >= pl.max_horizontal(least, _STANDARD_ERRORS / fits.len().sqrt())


def _sample(pairs: pl.DataFrame) -> pl.DataFrame:
    most = min(_SAMPLED_A_DAY, max(_SAMPLED // pairs["date"].n_unique(), 2 * _PAIRS_OF_A_PERIOD))
    pairs = pairs.sort("date", "seeker_id", "ad_id").sample(fraction=1, shuffle=True, seed=0)
    return pairs.filter(pl.int_range(pl.len()).over("date") < most)


def _periods(sample: pl.DataFrame) -> Iterator[pl.DataFrame]:
    """Each day that has enough pairs, and runs of the other days that have enough between them."""
    waiting = (sample := sample.drop_nulls("fit")).clear()
    for day in sample.sort("date").partition_by("date"):
        if len(day) >= _PAIRS_OF_A_PERIOD:
            yield day
        elif len(waiting := pl.concat([waiting, day])) >= _PAIRS_OF_A_PERIOD:
            yield waiting
            waiting = sample.clear()
    if len(waiting) >= _FEWEST_TO_JUDGE:
        yield waiting


def _with_periods(earlier: Array, periods: Iterator[pl.DataFrame], by_prior: bool) -> Array:
    """Those above chance count even if they are left out, so a change that lasts becomes usual."""
    rows = [
        (day_number(period["date"].sort()[-1]), len(period), by_prior, _mean(period))
        for period in periods
        if _mean(period) - _STANDARD_ERRORS * _standard_error(period) > _LEAST_FIT
    ]
    return np.unique(np.concatenate([earlier, np.array(rows, PERIOD)]))[-_PERIODS_KEPT:]


def _mean(period: pl.DataFrame) -> float:
    return round(float(period["fit"].to_numpy().mean()), 4)


def _standard_error(period: pl.DataFrame) -> float:
    """With the ad as the cluster, since the model may misjudge an ad for all of its seekers."""
    sums = period.group_by("ad_id").agg((pl.col("fit") - _mean(period)).sum())["fit"]
    return float(np.linalg.norm(sums.to_numpy())) / len(period)
