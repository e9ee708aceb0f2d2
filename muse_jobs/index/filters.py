"""Which ads a seeker may get. Sampling, evaluation and serving all use this rule."""

import hashlib
import math
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from functools import cached_property
from typing import Self

import numpy as np

from muse_jobs.features.categories import category_key, category_keys
from muse_jobs.features.dense import full_time_of
from muse_jobs.features.geography import cosine_of, positions
from muse_jobs.features.terms import is_code
from muse_jobs.index.query import Query
from muse_jobs.numeric.arrays import Array, Doubles, Integers, Mask
from muse_jobs.numeric.kernels import kernel
from muse_jobs.schema.columns import day_number
from muse_jobs.schema.table import Table

_BAND_DEGREES = 0.1
_ANYWHERE_BAND = 10_000
_BLOCK = 64
_ROUNDING = 1e-6
"""In Earth radii: 6 metres."""


def is_open(opens: Array, closes: Array, first: Array | float, last: Array | float) -> Mask:
    """Open on some day from `first` to `last`. An unknown date sets no bound. Broadcasts."""
    return ~((opens > last) | (closes < first))


def least_cosine(radius_km: float | None) -> float:
    return -math.inf if radius_km is None else cosine_of(radius_km)


def in_reach(cosines: Doubles, remote: Mask, least: float, strict: bool) -> Mask:
    """Remote ads pass any radius, and an unknown distance fails only a `strict` one. Broadcasts."""
    return (cosines >= least if strict else ~(cosines < least)) | remote


def in_reach_of_all(ads: Table) -> Mask:
    return np.isnan(ads.numbers("latitude")) | (ads.numbers("remote") == 1)


def latitude_bands(ads: Table) -> Integers:
    """Ads are sorted by band and longitude, so a radius can accept or reject whole blocks."""
    bands = ads.numbers("latitude") // _BAND_DEGREES
    return np.where(in_reach_of_all(ads), _ANYWHERE_BAND, bands).astype(np.int64)


@dataclass(frozen=True)
class Labels:
    """A text column as codes into its sorted values, which are UTF-8. Unknown is empty."""

    values: Array
    codes: Integers

    @classmethod
    def of(cls, ads: Table, column: str, key: Callable[[str], str] = str) -> Self:
        texts = [key(text or "").encode() for text in ads.texts(column)]
        return cls.of_texts(np.array(texts, np.bytes_))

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

    def where(self, holds: Callable[[str], bool], rows: Integers) -> Mask:
        """Tries each distinct value once."""
        chosen = np.array([holds(value.decode()) for value in self.values.tolist()], np.bool_)
        return chosen[self.codes[rows]]

    def starting_with(self, start: str, rows: Integers) -> Mask:
        bounds = np.array([start.encode(), start.encode() + b"\xff"], np.bytes_)
        first, last = np.searchsorted(self.values, bounds)
        return (first <= self.codes[rows]) & (self.codes[rows] < last)


@dataclass(frozen=True)
class FilterColumns:
    """The columns that filters read, with one row an ad, in order of latitude band."""

    bands: Integers
    positions: Doubles
    remote: Mask
    opens: Array
    closes: Array
    wages: Doubles
    full_time: Array
    ids: Labels
    regions: Labels
    contracts: Labels
    occupations: Labels
    """Regions, contracts and occupations are held as category keys."""
    employers: Array
    """A 64-bit hash of the name's key, which is the same in every shard. 0 is unknown."""
    groups: Labels
    """The key of the occupation's group in the taxonomy."""
    licences: Labels
    """The keys of those that the ad asks for, with spaces between."""
    experience: Array
    education: Array

    @classmethod
    def of(cls, ads: Table, groups: Mapping[str, str] | None = None) -> Self:
        """`groups` is by the key of the occupation."""
        group_of = (groups or {}).get
        licences = [" ".join(sorted(category_keys(own))).encode() for own in ads.lists("licences")]
        return cls(
            bands=latitude_bands(ads),
            positions=positions(ads.numbers("latitude"), ads.numbers("longitude")),
            remote=ads.numbers("remote") == 1,
            opens=ads.numbers("opens").astype(np.float32),
            closes=ads.numbers("closes").astype(np.float32),
            wages=ads.numbers("wage"),
            full_time=full_time_of(ads.numbers("full_time"), ads.numbers("hours")),
            ids=Labels.of(ads, "ad_id"),
            regions=Labels.of(ads, "region", category_key),
            contracts=Labels.of(ads, "contract", category_key),
            occupations=Labels.of(ads, "occupation", category_key),
            employers=_hashes(ads.texts("employer")),
            groups=Labels.of(
                ads, "occupation", lambda code: category_key(group_of(category_key(code), ""))
            ),
            licences=Labels.of_texts(np.array(licences, np.bytes_)),
            experience=ads.numbers("experience_months").astype(np.float32),
            education=ads.numbers("education").astype(np.float32),
        )

    def eligible(
        self, query: Query, fitted_radius_km: float | None, among: Integers | None = None
    ) -> Integers:
        """The rows that pass every filter, in order. With `among`, only those rows are tried."""
        filters, position = query.filters, query.dense["position"].copy()
        radius_km = None if math.isnan(position[0]) else filters.radius_km(fitted_radius_km)
        least = least_cosine(radius_km)
        if among is None:
            starts, all_near = _blocks_in_reach(*self._blocks, position, least)
        else:
            starts, all_near = among, np.zeros(len(among), np.bool_)
        rows = _passing(
            starts,
            all_near,
            _BLOCK if among is None else 1,
            self.positions,
            self.remote,
            self.opens,
            self.closes,
            self.wages,
            position,
            least,
            radius_km is not None and filters.max_distance_km is not None,
            math.nan if query.at is None else float(query.at),
            math.nan if filters.min_wage is None else float(filters.min_wage),
        )
        if query.far_regions and self._has_placeless:
            rows = rows[~(self.placeless[rows] & self.regions.among(query.far_regions, rows))]
        for labels, wanted in (
            (self.regions, filters.regions),
            (self.contracts, filters.contracts),
            (self.occupations, filters.occupations),
        ):
            if wanted:
                rows = rows[labels.among(category_keys(wanted), rows)]
        if filters.full_time is not None:
            rows = rows[self.full_time[rows] == filters.full_time]
        if filters.excluded_ad_ids:
            rows = rows[~self.ids.among(filters.excluded_ad_ids, rows)]
        if filters.remote is not None:
            rows = rows[self.remote[rows] == filters.remote]
        if filters.published_since:
            rows = rows[self.opens[rows] >= day_number(date.fromisoformat(filters.published_since))]
        for names, kept in ((filters.employers, True), (filters.excluded_employers, False)):
            if names:
                rows = rows[np.isin(self.employers[rows], _hashes(names)) == kept]
        if filters.occupation_groups:
            rows = rows[self._in_groups(category_keys(filters.occupation_groups), rows)]
        return self._qualifying(query, rows)

    def _in_groups(self, keys: Collection[str], rows: Integers) -> Mask:
        found = self.groups.among(keys, rows)
        for key in keys:
            if is_code(key) or len(key) == 1:
                has_no_group = self.groups.among([""], rows)
                found |= self.groups.starting_with(key, rows)
                found |= self.occupations.starting_with(key, rows) & (has_no_group | is_code(key))
        return found

    def _qualifying(self, query: Query, rows: Integers) -> Integers:
        filters = query.filters
        bounds = [
            (self.experience, filters.max_experience_months),
            (self.education, filters.max_education),
        ]
        if filters.qualified_only:
            held = set(query.licences)
            rows = rows[self.licences.where(lambda asked: held.issuperset(asked.split()), rows)]
            bounds.append((self.experience, query.dense["experience_months"]))
            bounds.append((self.education, query.dense["education"]))
        for asked, most in bounds:
            if most is not None:
                rows = rows[~(asked[rows] > np.float32(most))]
        return rows

    @cached_property
    def placeless(self) -> Mask:
        """On site, with no coordinates: only its region can put such an ad out of reach."""
        return np.isnan(self.positions[:, 0]) & ~self.remote

    @cached_property
    def _has_placeless(self) -> bool:
        return bool(self.placeless.any())

    @cached_property
    def _blocks(self) -> tuple[Doubles, Doubles]:
        """Each block's centre, and its longest chord to an ad: NaN if any is remote or unplaced."""
        starts = np.arange(0, len(self.positions), _BLOCK)
        centres = self.positions[(starts + _BLOCK // 2).clip(max=len(self.positions) - 1)]
        own = centres.repeat(_BLOCK, axis=0)[: len(self.positions)]
        away = np.where(self.remote, np.nan, np.linalg.norm(own - self.positions, axis=1))
        return centres, np.maximum.reduceat(away, starts) + _ROUNDING


@kernel()
def _blocks_in_reach(
    centres: Doubles, radii: Doubles, place: Doubles, least: float
) -> tuple[Integers, Mask]:
    """The first row of each block that may be in reach, and whether all of its ads surely are."""
    starts, all_near = np.empty(len(centres), np.int64), np.empty(len(centres), np.bool_)
    x, y, z = place
    reach, count = math.sqrt(2 - 2 * least), 0
    for block in range(len(centres)):
        apart = centres[block, 0] - x, centres[block, 1] - y, centres[block, 2] - z
        beyond = math.sqrt(apart[0] ** 2 + apart[1] ** 2 + apart[2] ** 2) - reach
        if not beyond > radii[block]:
            starts[count] = block * _BLOCK
            all_near[count] = math.isinf(reach) or -beyond > radii[block]
            count += 1
    return starts[:count], all_near[:count]


@kernel(is_open, in_reach)
def _passing(
    starts: Integers,
    all_near: Mask,
    length: int,
    positions: Doubles,
    remote: Mask,
    opens: Array,
    closes: Array,
    wages: Doubles,
    place: Doubles,
    least: float,
    strict: bool,
    day: float,
    min_wage: float,
) -> Integers:
    """Filters the blocks of `length` rows at `starts`. A `day` or `min_wage` of NaN passes all."""
    found, count = np.empty(len(starts) * length, np.int64), 0
    x, y, z = place
    for run, start in enumerate(starts):
        for row in range(np.uint64(start), np.uint64(min(start + length, len(opens)))):
            passes = is_open(opens[row], closes[row], day, day)
            if not all_near[run]:
                cosine = positions[row, 0] * x + positions[row, 1] * y + positions[row, 2] * z
                passes &= in_reach(cosine, remote[row], least, strict)
            if not np.isnan(min_wage):
                passes &= not wages[row] < min_wage
            found[np.uint64(count)] = row
            count += int(passes)
    return found[:count]


def _hashes(names: Sequence[str | None]) -> Array:
    digests = (
        hashlib.blake2b(category_key(name).encode(), digest_size=8).digest() if name else bytes(8)
        for name in names
    )
    return np.frombuffer(b"".join(digests), "<u8")
