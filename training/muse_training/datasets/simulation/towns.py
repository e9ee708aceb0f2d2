"""Square regions side by side, each with towns of unequal size that lie right up to its borders."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.spatial import KDTree

from muse_jobs.features.geography import KM_PER_DEGREE
from muse_jobs.numeric.arrays import Array, Doubles, Integers

_REGION_KM = 160.0
_TOWNS_PER_REGION = 60
_NEIGHBOURS = 24
_COMMUTE_KM = 14.0
_SOUTH_WEST = (43.5, -1.0)


@dataclass(frozen=True)
class Towns:
    """One row a town."""

    places: Doubles
    """[towns, 2]: kilometres north and east of the country's corner."""
    regions: Integers
    region_names: Array
    shares: Doubles
    """Of the population; Zipf's law within a region."""
    neighbours: Integers
    """[towns, 24], nearest first, whatever their region. A town is its own first neighbour."""
    pull: Doubles
    """[towns, 24]: the cumulative chance of looking for work in each neighbour."""

    @classmethod
    def draw(cls, regions: int, rng: np.random.Generator) -> Self:
        region = np.repeat(np.arange(regions), _TOWNS_PER_REGION)
        corners = np.stack(np.divmod(region, math.ceil(math.sqrt(regions))), axis=1)
        places = (corners + rng.random(corners.shape)) * _REGION_KM
        sizes = rng.lognormal(0, 0.3, regions)[region]
        sizes /= np.tile(np.arange(1, _TOWNS_PER_REGION + 1), regions)
        kilometres, neighbours = KDTree(places).query(places, k=_NEIGHBOURS)
        pull = np.cumsum(sizes[neighbours] * np.exp(-kilometres / _COMMUTE_KM), axis=1)
        names = np.array([f"region-{number + 1:02d}" for number in range(regions)])
        return cls(places, region, names, sizes / sizes.sum(), neighbours, pull / pull[:, -1:])

    def __len__(self) -> int:
        return len(self.places)

    def addresses(self, towns: Integers, rng: np.random.Generator) -> Doubles:
        """A place in each of `towns`. Large towns sprawl."""
        sprawl = 1 + 4 * np.sqrt(self.shares[towns] / self.shares.max())
        return self.places[towns] + rng.normal(0, 1, (len(towns), 2)) * sprawl[:, None]

    def commutes(self, homes: Integers, count: int, rng: np.random.Generator) -> Integers:
        """[homes, count]: towns to look for work in."""
        steps = (self.pull + np.arange(len(self))[:, None]).ravel()
        drawn = homes[:, None] + rng.uniform(1e-9, 1 - 1e-9, (len(homes), count))
        return self.neighbours.ravel()[steps.searchsorted(drawn)]


def coordinates(places: Doubles) -> tuple[Doubles, Doubles]:
    """Latitudes and longitudes."""
    south, west = _SOUTH_WEST
    km_per_degree_east = KM_PER_DEGREE * math.cos(math.radians(south + 3))
    latitudes = south + places[:, 0] / KM_PER_DEGREE
    longitudes = west + places[:, 1] / km_per_degree_east
    return latitudes.round(4), longitudes.round(4)
