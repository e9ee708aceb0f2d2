"""Which shard an ad lives in.

Queries are routed by where a shard's ads lie, so any shard can hold any ad. A partitioning only has
to give an ad the same shard on every server, whenever the ad is written.
"""

import math
import zlib
from bisect import bisect_right
from collections import defaultdict
from typing import Self

import numpy as np
from pydantic import BaseModel

from muse_jobs.features.categories import category_key, first_spellings, usual_spellings
from muse_jobs.index.filters import in_reach_of_all
from muse_jobs.numeric.arrays import Doubles
from muse_jobs.schema.table import Table

DEFAULT_SHARD = "_default"
ANYWHERE_SHARD = "_anywhere"
"""Holds remote ads and ads with no place, which would draw every request to their own regions."""

_JITTER_DEGREES = 1e-3


class Partitioning(BaseModel, frozen=True):
    cuts: dict[str, list[float]]
    """By region: the latitudes at which it is split, so that a short radius visits one part.

    A region has the name that most of its ads spell. In format 1, each spelling is a region.
    """

    @classmethod
    def of(cls, ads: Table, max_ads: int) -> Self:
        placeless = np.isnan(ads.numbers("latitude"))
        anywhere = in_reach_of_all(ads) & ~placeless.all()
        names = usual_spellings(filter(None, ads.texts("region")))
        names |= first_spellings([DEFAULT_SHARD, ANYWHERE_SHARD])
        keys = defaultdict(list)
        for is_anywhere, region, key in zip(anywhere, ads.texts("region"), _keys(ads), strict=True):
            home = ANYWHERE_SHARD if is_anywhere else region or DEFAULT_SHARD
            keys[names[category_key(home)]].append(key)
        return cls(cuts={region: _even_cuts(keys[region], max_ads) for region in sorted(keys)})

    @property
    def regions(self) -> dict[str, str]:
        """The region of each shard."""
        return {
            self._name(region, part): region
            for region, cuts in self.cuts.items()
            for part in range(len(cuts) + 1)
        }

    def shards_named(self, name: str) -> list[str]:
        """The shards of this region, or this one shard, whatever the spelling."""
        return [
            shard
            for shard, region in self.regions.items()
            if category_key(name) in (category_key(shard), category_key(region))
        ]

    def shards_of(self, ads: Table) -> list[str]:
        """Each ad's shard. The ads of an unknown region join one of the existing shards."""
        cuts, names = self.cuts, first_spellings(sorted(self.cuts))
        spare = next(name for name in (DEFAULT_SHARD, ANYWHERE_SHARD, *cuts) if name in cuts)
        anywhere = in_reach_of_all(ads) & (ANYWHERE_SHARD in cuts)
        homes = (
            ANYWHERE_SHARD if is_anywhere else names.get(category_key(region or ""), spare)
            for is_anywhere, region in zip(anywhere, ads.texts("region"), strict=True)
        )
        return [
            self._name(home, bisect_right(cuts[home], key))
            for home, key in zip(homes, _keys(ads).tolist(), strict=True)
        ]

    def _name(self, region: str, part: int) -> str:
        return f"{region}/{part + 1}" if self.cuts[region] else region


def _keys(ads: Table) -> Doubles:
    """The latitude plus a jitter from the id, so that even one town's ads can be split."""
    hashes = np.array([zlib.crc32((ad_id or "").encode()) for ad_id in ads.texts("ad_id")])
    return np.nan_to_num(ads.numbers("latitude")) + hashes / 2**32 * _JITTER_DEGREES


def _even_cuts(keys: list[float], max_ads: int) -> list[float]:
    ordered, parts = sorted(keys), math.ceil(len(keys) / max_ads)
    return sorted({ordered[len(keys) * part // parts] for part in range(1, parts)} - {ordered[0]})
