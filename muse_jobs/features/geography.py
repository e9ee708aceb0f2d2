"""Places on the globe, and the grid of reference points behind the geography facet.

A position is a unit vector, so nothing special happens at a pole or at the date line.
"""

import math
from functools import cached_property

import numpy as np
from pydantic import BaseModel
from scipy.sparse import csr_array
from scipy.spatial import KDTree

from muse_jobs.numeric.arrays import Doubles

EARTH_RADIUS_KM = 6371.0088
KM_PER_DEGREE = EARTH_RADIUS_KM * np.pi / 180


def positions(latitudes: Doubles, longitudes: Doubles) -> Doubles:
    """[places, 3], NaN where the place is unknown."""
    north, east = np.radians(latitudes), np.radians(longitudes)
    ring = np.cos(north)
    return np.stack([ring * np.cos(east), ring * np.sin(east), np.sin(north)], axis=-1)


def distance_km(cosines: Doubles) -> Doubles:
    """The great-circle distance between positions, from their inner products."""
    return EARTH_RADIUS_KM * np.arccos(np.clip(cosines, -1, 1))


def kilometres_from(places: Doubles, place: Doubles) -> Doubles:
    """Not by a matrix product, whose rounding depends on a row's position."""
    return distance_km(places[:, 0] * place[0] + places[:, 1] * place[1] + places[:, 2] * place[2])


def cosine_of(kilometres: float) -> float:
    """Positions within this distance have at least this inner product, rounding allowed for."""
    return math.cos(min(kilometres / EARTH_RADIUS_KM, math.pi)) - 1e-15


def occupied_cells(
    latitudes: Doubles, longitudes: Doubles, degrees: float, fewest: int = 1
) -> Doubles:
    """[cells, 2]: the centres of the square map cells that hold at least `fewest` of the places."""
    places = np.stack([latitudes, longitudes], axis=1)[~np.isnan(latitudes)]
    cells, counts = np.unique(np.round(places / degrees), axis=0, return_counts=True)
    return cells[counts >= fewest] * degrees


class Grid(BaseModel, frozen=True):
    """Reference points, laid only where the training data has seekers or ads."""

    points: list[tuple[float, float]] = []
    """Latitude and longitude."""
    spacing_km: float = 10.0
    tau: int = 6
    """How many points near a place get a weight."""

    @cached_property
    def positions(self) -> Doubles:
        return positions(*np.array(self.points).reshape(-1, 2).T)

    @cached_property
    def _tree(self) -> KDTree:
        return KDTree(self.positions * EARTH_RADIUS_KM)

    @property
    def width(self) -> int:
        return max(len(self.points), 1)

    def bags(self, places: Doubles) -> csr_array:
        """[places, width]: a Gaussian of the distance to the nearest points, summing to 1.

        A place that is unknown, or far from every point, has an empty bag.
        """
        kilometres = np.full((len(places), self.tau), np.inf)
        nearest = np.zeros(kilometres.shape, np.int32)
        known = ~np.isnan(places[:, 0])
        if self.points and known.any():
            kilometres[known], nearest[known] = self._tree.query(
                places[known] * EARTH_RADIUS_KM,
                k=range(1, self.tau + 1),
                distance_upper_bound=6 * self.spacing_km,
            )
        near = np.isfinite(kilometres)
        weights = np.exp(-0.5 * (kilometres / self.spacing_km) ** 2)
        weights /= weights.sum(axis=1, keepdims=True) + 1e-30
        offsets = np.append(0, near.sum(axis=1).cumsum()).astype(np.int32)
        arrays = weights[near].astype(np.float32), nearest[near], offsets
        return csr_array(arrays, shape=(len(places), self.width))
