"""Grouping by place, so that a block of seekers is scored against the ads of its own area alone.

This runs on the host, which then knows the size of every block without asking the device.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from muse_jobs.numeric.arrays import Doubles, Integers, Mask

_ADS_PER_TILE = 1_024
_ROUNDING = 1e-6
"""In Earth radii: 6 metres."""


def neighbourhoods(positions: Doubles, most: int) -> list[Integers]:
    """Groups of at most `most` rows that lie together. Rows with no place have their own."""
    is_unplaced = np.isnan(positions[:, 0])
    unplaced = np.flatnonzero(is_unplaced)
    groups: list[Integers] = [
        unplaced[start : start + most] for start in range(0, len(unplaced), most)
    ]
    pending = [np.flatnonzero(~is_unplaced)]
    while pending:
        if len(rows := pending.pop()) > most:
            own = positions[rows]
            widest = np.ptp(own[:: len(rows) // 256 + 1], axis=0).argmax()
            middle = math.ceil(len(rows) / most / 2) * most
            pending += np.split(rows[own[:, widest].argpartition(middle)], [middle])
        elif len(rows):
            groups.append(rows)
    return groups


@dataclass(frozen=True)
class Tiles:
    of_ads: Integers
    sizes: Integers
    centres: Doubles
    least_cosines: Doubles
    """From a seeker to a tile's centre, if any of its ads is in reach. NaN if all always are."""

    @classmethod
    def of(cls, positions: Doubles, least_cosine: float) -> Self:
        """An ad whose position is NaN is in everyone's reach."""
        groups, of_ads = (
            neighbourhoods(positions, _ADS_PER_TILE),
            np.empty(len(positions), np.int64),
        )
        centres, radii = np.empty((len(groups), 3)), np.empty(len(groups))
        for tile, rows in enumerate(groups):
            of_ads[rows], own = tile, positions[rows]
            centres[tile] = own[(own @ own.mean(axis=0)).argmax()]
            radii[tile] = np.linalg.norm(own - centres[tile], axis=1).max()
        chords = math.sqrt(2 - 2 * max(least_cosine, -1)) + radii + _ROUNDING
        return cls(of_ads, np.bincount(of_ads), centres, 1 - chords**2 / 2)

    def in_reach(self, positions: Doubles) -> Mask:
        """[tiles]: those that may hold an ad in reach of any of these seekers."""
        return ~((positions @ self.centres.T).max(axis=0) < self.least_cosines)
