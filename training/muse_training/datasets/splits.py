"""Holding pairs out: the later dates, some random weeks, or some seekers."""

import hashlib
from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import polars as pl

from muse_jobs.errors import InvalidInputError
from muse_jobs.io.tables.dataset import Dataset
from muse_jobs.model.folder import Split
from muse_jobs.numeric.arrays import Array, Doubles
from muse_jobs.schema.columns import day_number
from muse_training.settings import Settings, SplitKind

PAIR = ["seeker_id", "ad_id"]
FEWEST_TO_HOLD_OUT = 200
_FEWEST_DAYS = 21


def choose_split(events: pl.DataFrame, settings: Settings) -> Split:
    """Which events to keep from training, for a test. Those that give no pair do not count."""
    events = events.filter(~pl.col("kind").is_in(["shown", "dismissal"]))
    asked, by = settings.split, split_kind(events, settings.split.by)
    if asked.by not in (None, by) or (asked.test_from and events["date"].has_nulls()):
        raise InvalidInputError(
            f"a split by {asked.by or 'dates'} needs interactions on {_FEWEST_DAYS} or more dates; "
            "use --split seekers"
        )
    if asked.test_from:
        if asked.by not in (None, "dates"):
            raise InvalidInputError(f"--test-from splits by dates, not by {asked.by}")
        if not (events["date"] < asked.test_from).any():
            raise InvalidInputError(f"no interaction is dated before {asked.test_from}")
        return Split(by="dates", threshold=day_number(asked.test_from))
    share = asked.test_share if len(events) >= FEWEST_TO_HOLD_OUT else 0
    least = threshold(split_keys(events, by), share)
    return Split(by=by, threshold=least if np.isfinite(least) else None)


def training_part(dataset: Dataset, split: Split) -> Dataset:
    """The dataset less its test events and, for a split by dates, less the ads of the future."""
    lacks_dates = split.by != "seekers" and dataset.interactions["date"].has_nulls()
    if split.threshold is None or lacks_dates:
        return dataset
    keys = split_keys(dataset.interactions, split.by)
    events, ads = dataset.interactions.filter(keys < split.threshold), dataset.ads
    if split.by == "dates" and "opens" in ads.columns:
        future = (ads["opens"].to_physical() >= split.threshold).fill_null(False)
        ads = ads.filter(~future | ads["ad_id"].is_in(events["ad_id"].implode()))
    return replace(dataset, ads=ads, interactions=events)


def pair_hashes(pairs: pl.DataFrame) -> Array:
    return stable_hashes(pairs.select(pl.concat_str(PAIR, separator="\0")).to_series())


def split_kind(events: pl.DataFrame, preferred: SplitKind | None) -> SplitKind:
    return (preferred or "dates") if events["date"].n_unique() >= _FEWEST_DAYS else "seekers"


def stable_hashes(keys: Iterable[object], salt: object = "") -> Array:
    """64 bits a key, the same on every machine and in every release."""
    digests = (hashlib.blake2b(f"{salt}:{key}".encode(), digest_size=8).digest() for key in keys)
    return np.frombuffer(b"".join(digests), "<u8")


def sample_seekers(seekers: pl.DataFrame, most: int, salt: str = "sample") -> pl.DataFrame:
    """By their ids, so that every study of a dataset with one `salt` takes the same ones."""
    return seekers[np.argsort(stable_hashes(seekers["seeker_id"], salt))[:most]]


def split_keys(pairs: pl.DataFrame, by: SplitKind, salt: object = 0) -> Doubles:
    """A number for each pair. The pairs with the highest are the ones to hold out.

    A test split takes no salt, so that models with different seeds can be compared on it.
    """
    if by == "dates":
        return pairs["date"].to_physical().to_numpy().astype(np.float64)
    units = pairs["seeker_id"] if by == "seekers" else pairs["date"].dt.truncate("1w")
    return stable_hashes(units, salt) / 2.0**64


def threshold(keys: Doubles, share: float) -> float:
    """The key from which about `share` of the pairs lie. Equal keys stay on one side of it."""
    values, counts = np.unique(keys, return_counts=True)
    if len(values) < 2 or share == 0:
        return np.inf
    held = np.cumsum(counts[::-1])[::-1]
    return float(values[1:][np.abs(held[1:] - share * len(keys)).argmin()])
