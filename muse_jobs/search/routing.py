"""Which shards a query must visit."""

import hashlib
import math
from collections.abc import Sequence
from functools import cached_property
from typing import Self

import numpy as np
from pydantic import BaseModel

from muse_jobs.features.categories import category_keys
from muse_jobs.features.geography import KM_PER_DEGREE, cosine_of, occupied_cells, positions
from muse_jobs.search.query import Query
from muse_jobs.tables.table import Table

_CELL_DEGREES = 0.1
_CELL_REACH_KM = _CELL_DEGREES * KM_PER_DEGREE * math.sqrt(0.5) * 1.01
"""No point of a cell is farther than this from its centre."""


class Coverage(BaseModel, frozen=True):
    """Where a shard's ads lie."""

    shard: str
    regions: list[str]
    """As its ads spell them."""
    cells: list[tuple[float, float]]
    """The centres of the map cells that hold its ads, remote ones aside."""
    has_remote: bool
    has_placeless: bool

    @classmethod
    def of(cls, shard: str, ads: Table) -> Self:
        latitudes, remote = ads.numbers("latitude"), ads.numbers("remote") == 1
        cells = occupied_cells(latitudes[~remote], ads.numbers("longitude")[~remote], _CELL_DEGREES)
        return cls(
            shard=shard,
            regions=sorted(set(filter(None, ads.texts("region")))),
            cells=cells.round(6).tolist(),
            has_remote=bool(remote.any()),
            has_placeless=bool(np.isnan(latitudes).any()),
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
        )


class Router:
    """Finds the shards that could hold an eligible ad, by map cells and not by borders."""

    def __init__(self, coverages: Sequence[Coverage], fitted_radius_km: float | None) -> None:
        self._coverages = coverages
        self._fitted_radius_km = fitted_radius_km
        cells = [cell for coverage in coverages for cell in coverage.cells]
        self._centres = positions(*np.array(cells).reshape(-1, 2).T)
        self._owners = np.repeat(range(len(coverages)), [len(each.cells) for each in coverages])

    def route(self, query: Query) -> list[str]:
        rules, position = query.rules, query.facts["position"]
        radius_km = rules.radius_km(self._fitted_radius_km)
        near = np.ones(len(self._coverages), np.bool_)
        if radius_km is not None and not np.isnan(position[0]):
            in_reach = self._centres @ position >= cosine_of(radius_km + _CELL_REACH_KM)
            near = np.bincount(self._owners[in_reach], minlength=len(near)) > 0
        lenient, wanted = rules.max_distance_km is None, category_keys(rules.regions)
        return [
            coverage.shard
            for coverage, is_near in zip(self._coverages, near, strict=True)
            if (is_near or coverage.has_remote or (lenient and coverage.has_placeless))
            and not (wanted and wanted.isdisjoint(coverage.region_keys))
        ]
