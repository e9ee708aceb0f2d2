"""Which shards a query must visit, and which regions are out of its reach."""

import hashlib
import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import compress
from typing import Self

import numpy as np
from pydantic import BaseModel

from muse_jobs.features.categories import category_key, category_keys
from muse_jobs.features.geography import KM_PER_DEGREE, cosine_of, occupied_cells, positions
from muse_jobs.index.labels import Labels
from muse_jobs.index.query import Query
from muse_jobs.numeric.arrays import Doubles, Mask
from muse_jobs.schema.table import Table

_CELL_DEGREES = 0.1
_CELL_REACH_KM = _CELL_DEGREES * KM_PER_DEGREE * math.sqrt(0.5) * 1.01
"""No point of a cell is farther than this from its centre."""

Cells = list[tuple[float, float]]


class Coverage(BaseModel, frozen=True):
    """Where a shard's ads lie."""

    shard: str
    regions: list[str]
    """As the shard's ads spell them."""
    cells: Cells
    """The centres of the map cells that hold its ads, remote ones aside."""
    has_remote: bool
    has_placeless: bool
    region_cells: dict[str, Cells] | None = None
    """The same, by the key of the ads' region. `None` in format 1."""

    @classmethod
    def of(cls, shard: str, ads: Table) -> Self:
        latitudes, longitudes = ads.numbers("latitude"), ads.numbers("longitude")
        remote, regions = ads.numbers("remote") == 1, Labels.of(ads, "region", category_key)

        def cells(chosen: Mask) -> Cells:
            centres = occupied_cells(latitudes[chosen], longitudes[chosen], _CELL_DEGREES)
            return centres.round(6).tolist()

        return cls(
            shard=shard,
            regions=sorted(set(filter(None, ads.texts("region")))),
            cells=cells(~remote),
            has_remote=bool(remote.any()),
            has_placeless=bool(np.isnan(latitudes).any()),
            region_cells={
                key.decode(): cells(~remote & (regions.codes == code))
                for code, key in enumerate(regions.values.tolist())
                if key
            },
        )

    @cached_property
    def region_keys(self) -> set[str]:
        return category_keys(self.regions)

    @cached_property
    def digest(self) -> str:
        return hashlib.sha256(self.model_dump_json().encode()).hexdigest()[:16]

    def __or__(self, other: "Coverage") -> "Coverage":
        return Coverage(
            shard=self.shard,
            regions=sorted({*self.regions, *other.regions}),
            cells=sorted({*self.cells, *other.cells}),
            has_remote=self.has_remote or other.has_remote,
            has_placeless=self.has_placeless or other.has_placeless,
            region_cells=_cells_by_region([self, other]),
        )


class _Areas:
    """Groups of map cells."""

    def __init__(self, groups: Collection[Cells]) -> None:
        # A group with no cell gets one that is nowhere.
        cells = np.array([cell for own in groups for cell in own or [(math.nan, math.nan)]])
        self._centres = np.ascontiguousarray(positions(*cells.reshape(-1, 2).T).T)
        self._starts = np.cumsum([0, *(len(own) or 1 for own in groups)])[:-1]

    def nearness(self, places: Doubles) -> Doubles:
        """[..., groups] for positions [..., 3]: the cosine to each group's nearest cell, or NaN."""
        return np.maximum.reduceat(places @ self._centres, self._starts, axis=-1)


class RegionMap:
    """Where each region lies, judged by the coordinates of its ads in all shards."""

    def __init__(self, coverages: Iterable[Coverage], fitted_radius_km: float | None) -> None:
        cells = {} if fitted_radius_km is None else _cells_by_region(coverages)
        self.keys, self._areas = list(cells), _Areas(cells.values())
        self._least = cosine_of((fitted_radius_km or 0) + _CELL_REACH_KM)

    def far_from(self, places: Doubles) -> Mask:
        """[..., keys] for positions [..., 3]. Nothing is far from an unknown place."""
        return self._areas.nearness(places) < self._least

    def placed(self, query: Query) -> Query:
        far = tuple(compress(self.keys, self.far_from(query.dense["position"]).tolist()))
        return query if far == query.far_regions else replace(query, far_regions=far)


class Router:
    """Finds the shards that could hold an eligible ad, by map cells and not by borders."""

    def __init__(self, coverages: Sequence[Coverage], fitted_radius_km: float | None) -> None:
        self._coverages = coverages
        self._fitted_radius_km = fitted_radius_km
        self.region_map = RegionMap(coverages, fitted_radius_km)
        self._areas = _Areas([coverage.cells for coverage in coverages])

    def route(self, query: Query) -> dict[str, float]:
        """Nearest first, each with the cosine to its nearest cell: NaN if either has no place."""
        filters, position = query.filters, query.dense["position"]
        radius_km = filters.radius_km(self._fitted_radius_km)
        is_unbounded = radius_km is None or math.isnan(position[0])
        least = cosine_of((radius_km or 0) + _CELL_REACH_KM)
        lenient, wanted = filters.max_distance_km is None, category_keys(filters.regions)
        nearness = self._areas.nearness(position).tolist()
        found = [
            (own.shard, cosine)
            for own, cosine in zip(self._coverages, nearness, strict=True)
            if (
                is_unbounded or cosine >= least or own.has_remote or (lenient and own.has_placeless)
            )
            and not (wanted and wanted.isdisjoint(own.region_keys))
        ]
        return dict(sorted(found, key=lambda each: 2 if math.isnan(each[1]) else -each[1]))


def _cells_by_region(coverages: Iterable[Coverage]) -> dict[str, Cells]:
    """Leaves out the regions that have no cell."""
    found = defaultdict(set)
    for coverage in coverages:
        own = coverage.region_cells
        if own is None:  # In format 1, a shard with cells holds at most one region.
            own = dict.fromkeys(coverage.region_keys, coverage.cells)
        for key, cells in own.items():
            found[key].update(cells)
    return {key: sorted(found[key]) for key in sorted(found) if found[key]}
