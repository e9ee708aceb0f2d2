"""Which ads a seeker may get. Sampling, evaluation and serving all use this rule."""

import hashlib
import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, fields
from datetime import date
from functools import cached_property
from operator import attrgetter
from typing import NamedTuple, Self

import numpy as np

from muse_jobs.features.categories import category_key, category_keys
from muse_jobs.features.dense import full_time_of
from muse_jobs.features.geography import cosine_of, positions
from muse_jobs.features.terms import is_code
from muse_jobs.index.labels import NO_CODES, Labels
from muse_jobs.index.ordering import BLOCK
from muse_jobs.index.query import Query, QueryFilter
from muse_jobs.numeric.arrays import Array, Doubles, Integers, Mask
from muse_jobs.numeric.kernels import inner_loop, kernel, read_only
from muse_jobs.schema.columns import day_number
from muse_jobs.schema.table import Table

SINCE = "since"
"""In a dataset with several versions of an ad, the column of the first day on which each held."""
_ROUNDING = 1e-6
"""In Earth radii: 6 metres."""
_IN_CONDITIONS = "max_distance_km", "min_wage", "excluded_ad_ids"
_other_filters = attrgetter(
    *(each.name for each in fields(QueryFilter) if each.name not in _IN_CONDITIONS)
)
_NO_OTHER_FILTERS = _other_filters(QueryFilter())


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


class Columns(NamedTuple):
    """The part of `FilterColumns` that kernels read."""

    positions: Doubles
    remote: Mask
    opens: Array
    closes: Array
    wages: Doubles
    ids: Integers
    regions: Integers
    block_centres: Doubles
    block_radii: Doubles
    """The longest chord from the centre to an ad of the block: NaN if any is remote or unplaced."""


class Conditions(NamedTuple):
    """The usual filters, which kernels test. A `day` or `min_wage` of NaN passes all."""

    x: float
    y: float
    z: float
    least_cosine: float
    is_strict: bool
    day: float
    min_wage: float
    excluded_ids: Integers
    far_regions: Integers
    """These two are sorted codes."""


NO_CONDITIONS = Conditions(0.0, 0.0, 0.0, -math.inf, False, math.nan, math.nan, NO_CODES, NO_CODES)


def has_other_filters(query: Query) -> bool:
    """Whether an ad can meet the query's `Conditions`, and yet not be eligible."""
    return _other_filters(query.filters) != _NO_OTHER_FILTERS


@dataclass(frozen=True)
class FilterColumns:
    """The columns that filters read, with one row an ad."""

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
            positions=positions(ads.numbers("latitude"), ads.numbers("longitude")),
            remote=ads.numbers("remote") == 1,
            opens=np.fmax(ads.numbers("opens"), ads.numbers(SINCE)).astype(np.float32),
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
        filters, conditions = query.filters, self.conditions(query, fitted_radius_km)
        if among is None:
            rows = _passing(self.for_kernels, conditions)
        else:
            rows = _passing_among(self.for_kernels, conditions, among)
        for labels, wanted in (
            (self.regions, filters.regions),
            (self.contracts, filters.contracts),
            (self.occupations, filters.occupations),
        ):
            if wanted:
                rows = rows[labels.among(category_keys(wanted), rows)]
        if filters.full_time is not None:
            rows = rows[self.full_time[rows] == filters.full_time]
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

    def conditions(self, query: Query, fitted_radius_km: float | None) -> Conditions:
        filters, (x, y, z) = query.filters, query.position
        radius_km = None if math.isnan(x) else filters.radius_km(fitted_radius_km)
        return Conditions(
            *(x, y, z),
            least_cosine(radius_km),
            radius_km is not None and filters.max_distance_km is not None,
            math.nan if query.at is None else float(query.at),
            math.nan if filters.min_wage is None else float(filters.min_wage),
            self.ids.codes_of(filters.excluded_ad_ids),
            self.regions.codes_of(query.far_regions if self._has_placeless else ()),
        )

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
    def for_kernels(self) -> Columns:
        starts = np.arange(0, len(self.positions), BLOCK)
        centres = self.positions[(starts + BLOCK // 2).clip(max=len(self.positions) - 1)]
        own = centres.repeat(BLOCK, axis=0)[: len(self.positions)]
        away = np.where(self.remote, np.nan, np.linalg.norm(own - self.positions, axis=1))
        own = self.positions, self.remote, self.opens, self.closes, self.wages
        radii = np.maximum.reduceat(away, starts) + _ROUNDING
        return Columns(*read_only(*own, self.ids.codes, self.regions.codes, centres, radii))


def may_be_in_reach(ads: Columns, block: int, wanted: Conditions) -> bool:
    if wanted.least_cosine == -math.inf:
        return True
    centres = ads.block_centres
    apart = centres[block, 0] - wanted.x, centres[block, 1] - wanted.y, centres[block, 2] - wanted.z
    farthest = math.sqrt(2 - 2 * wanted.least_cosine) + ads.block_radii[block]
    return not apart[0] ** 2 + apart[1] ** 2 + apart[2] ** 2 > farthest**2


def _holds(codes: Integers, code: int) -> bool:
    low, high = 0, len(codes)
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if codes[middle] < code else (low, middle)
    return low < len(codes) and codes[low] == code


def passes(ads: Columns, place: int, wanted: Conditions) -> bool:
    """It reads no column that the conditions leave free, since each is a wait for memory."""
    row = np.uint64(place)  # Unsigned spares a test for wrapping.
    found = is_open(ads.opens[row], ads.closes[row], wanted.day, wanted.day)
    if wanted.least_cosine > -math.inf:
        x, y, z = ads.positions[row, 0], ads.positions[row, 1], ads.positions[row, 2]
        cosine = x * wanted.x + y * wanted.y + z * wanted.z
        found &= in_reach(cosine, ads.remote[row], wanted.least_cosine, wanted.is_strict)
    if not math.isnan(wanted.min_wage):
        found &= not ads.wages[row] < wanted.min_wage
    if len(wanted.far_regions) and math.isnan(ads.positions[row, 0]) and not ads.remote[row]:
        found &= not _holds(wanted.far_regions, ads.regions[row])
    if len(wanted.excluded_ids):
        found &= not _holds(wanted.excluded_ids, ads.ids[row])
    return bool(found)


FILTER_HELPERS = is_open, in_reach, may_be_in_reach, _holds, passes


@inner_loop
def _keep_all(ads: Columns, wanted: Conditions, out: Integers) -> int:
    count = 0
    for block in range(len(ads.block_radii)):
        if may_be_in_reach(ads, block, wanted):
            for row in range(block * BLOCK, min(block * BLOCK + BLOCK, len(out))):
                out[np.uint64(count)] = row
                count += passes(ads, row, wanted)
    return count


@inner_loop
def _keep_some(ads: Columns, wanted: Conditions, rows: Integers, out: Integers) -> int:
    count = 0
    for row in rows:
        out[np.uint64(count)] = row
        count += passes(ads, row, wanted)
    return count


@kernel(*FILTER_HELPERS, _keep_all)
def _passing(ads: Columns, wanted: Conditions) -> Integers:
    found = np.empty(len(ads.opens), np.int64)
    return found[: _keep_all(ads, wanted, found)]


@kernel(*FILTER_HELPERS, _keep_some)
def _passing_among(ads: Columns, wanted: Conditions, rows: Integers) -> Integers:
    found = np.empty(len(rows), np.int64)
    return found[: _keep_some(ads, wanted, rows, found)]


def _hashes(names: Sequence[str | None]) -> Array:
    digests = (
        hashlib.blake2b(category_key(name).encode(), digest_size=8).digest() if name else bytes(8)
        for name in names
    )
    return np.frombuffer(b"".join(digests), "<u8")
