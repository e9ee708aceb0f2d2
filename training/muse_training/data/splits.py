"""Holding pairs out: the later dates, some random weeks, or some seekers."""

import hashlib
from collections.abc import Iterable

import numpy as np
import polars as pl

from muse_jobs.arrays import Array, Doubles
from muse_training.settings import SplitKind


def stable_hashes(keys: Iterable[object], salt: object = "") -> Array:
    """64 bits a key, the same on every machine and in every release."""
    digests = (hashlib.blake2b(f"{salt}:{key}".encode(), digest_size=8).digest() for key in keys)
    return np.frombuffer(b"".join(digests), "<u8")


def split_keys(pairs: pl.DataFrame, by: SplitKind, salt: object) -> Doubles:
    """A number for each pair. The pairs with the highest are the ones to hold out."""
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
