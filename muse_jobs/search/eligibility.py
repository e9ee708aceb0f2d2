"""The one rule for which ads a seeker may get, in sampling, evaluation and serving."""

import hashlib
import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from muse_jobs.arrays import Array, Doubles, Integers, Mask
from muse_jobs.features.geography import KM_PER_DEGREE, cosine_of, positions
from muse_jobs.search.query import Query
from muse_jobs.tables.table import Table

_BAND_DEGREES = 0.1
_ANYWHERE_BAND = 10_000


def is_open(opens: Array, closes: Array, first: Array | int, last: Array | int) -> Mask:
    """Open on some day from `first` to `last`. An unknown date sets no bound. Broadcasts."""
    return ~((opens > last) | (closes < first))


def in_reach(cosines: Doubles, remote: Mask, radius_km: float | None, *, strict: bool) -> Mask:
    """Remote ads pass any radius, and an unknown distance fails only a `strict` one. Broadcasts."""
    least = -np.inf if radius_km is None else cosine_of(radius_km)
    return (cosines >= least if strict else ~(cosines < least)) | remote


def latitude_bands(ads: Table) -> Integers:
    """Ads stored in order of band let a radius query read one slice, and the remote ads after."""
    latitudes = ads.numbers("latitude")
    anywhere = np.isnan(latitudes) | (ads.numbers("remote") == 1)
    return np.where(anywhere, _ANYWHERE_BAND, latitudes // _BAND_DEGREES).astype(np.int64)


@dataclass(frozen=True)
class Labels:
    """A text column as codes into its sorted values, which are UTF-8. Unknown is empty."""

    values: Array
    codes: Integers

    @classmethod
    def of(cls, ads: Table, column: str) -> Self:
        return cls.of_texts(
            np.array([(text or "").encode() for text in ads.texts(column)], np.bytes_)
        )

    @classmethod
    def of_texts(cls, texts: Array) -> Self:
        values, codes = np.unique(texts, return_inverse=True)
        return cls(values, codes.astype(np.int32))

    def texts(self, rows: Integers) -> Array:
        """As UTF-8 of a fixed width."""
        return self.values.take(self.codes.take(rows))

    def among(self, wanted: Collection[str], rows: Integers | slice = slice(None)) -> Mask:
        texts = np.array([text.encode() for text in wanted], np.bytes_)
        found = np.searchsorted(self.values, texts).clip(max=len(self.values) - 1)
        chosen = np.zeros(len(self.values), np.bool_)
        chosen[found[self.values[found] == texts]] = True
        return chosen[self.codes[rows]]


@dataclass(frozen=True)
class Openings:
    """What eligibility needs to know of each ad, in order of latitude band."""

    bands: Integers
    positions: Doubles
    remote: Mask
    opens: Array
    closes: Array
    wages: Doubles
    ids: Labels
    regions: Labels
    contracts: Labels
    occupations: Labels
    employers: Array
    """A 64-bit hash of the name, which compares across shards. 0 is unknown."""

    @classmethod
    def of(cls, ads: Table) -> Self:
        return cls(
            bands=latitude_bands(ads),
            positions=positions(ads.numbers("latitude"), ads.numbers("longitude")),
            remote=ads.numbers("remote") == 1,
            opens=ads.numbers("opens").astype(np.float32),
            closes=ads.numbers("closes").astype(np.float32),
            wages=ads.numbers("wage"),
            ids=Labels.of(ads, "ad_id"),
            regions=Labels.of(ads, "region"),
            contracts=Labels.of(ads, "contract"),
            occupations=Labels.of(ads, "occupation"),
            employers=_hashes(ads.texts("employer")),
        )

    def eligible(self, query: Query, fitted_radius_km: float | None) -> Integers:
        """The rows that pass every rule, in order."""
        rules, position = query.rules, query.facts["position"]
        radius_km = None if np.isnan(position[0]) else rules.radius_km(fitted_radius_km)
        found = []
        for span in self._spans(position, radius_km):
            passing = np.ones(span.stop - span.start, np.bool_)
            if radius_km is not None:
                strict = rules.max_distance_km is not None
                cosines = self.positions[span] @ position
                passing &= in_reach(cosines, self.remote[span], radius_km, strict=strict)
            if query.at is not None:
                passing &= is_open(self.opens[span], self.closes[span], query.at, query.at)
            if rules.min_wage is not None:
                passing &= ~(self.wages[span] < rules.min_wage)
            found.append(passing.nonzero()[0] + span.start)
        rows = np.concatenate(found)
        for labels, wanted in (
            (self.regions, rules.regions),
            (self.contracts, rules.contracts),
            (self.occupations, rules.occupations),
        ):
            if wanted:
                rows = rows[labels.among(wanted, rows)]
        if rules.excluded_ad_ids:
            rows = rows[~self.ids.among(rules.excluded_ad_ids, rows)]
        return rows

    def _spans(self, position: Doubles, radius_km: float | None) -> list[slice]:
        size = len(self.bands)
        if radius_km is None:
            return [slice(0, size)]
        latitude, reach = math.degrees(math.asin(position[2])), radius_km / KM_PER_DEGREE + 1e-6
        south, north = (latitude - reach) // _BAND_DEGREES, (latitude + reach) // _BAND_DEGREES
        start, stop, anywhere = self.bands.searchsorted(
            [int(south), int(north) + 1, _ANYWHERE_BAND]
        )
        near = [slice(start, stop)]
        return near if anywhere == size else [*near, slice(anywhere, size)]


def _hashes(names: Sequence[str | None]) -> Array:
    digests = (
        hashlib.blake2b(name.encode(), digest_size=8).digest() if name else bytes(8)
        for name in names
    )
    return np.frombuffer(b"".join(digests), "<u8")
