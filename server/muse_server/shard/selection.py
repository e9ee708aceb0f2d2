"""Which shards of a release one server holds."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from muse_jobs.errors import InvalidInputError
from muse_jobs.features.geography import positions
from muse_jobs.index.partitioning import ANYWHERE_SHARD
from muse_jobs.index.snapshot import ShardEntry, ShardList
from muse_jobs.numeric.arrays import Doubles

_SMALL_SHARE = 0.1
"""Of all ads. Every request visits `_anywhere`, so every share holds it if it is this small."""


@dataclass(frozen=True)
class Selection:
    """Names and shares, not a fixed list, since later releases may split regions differently."""

    names: Sequence[str] = ()
    """Regions or single shards. Empty is all."""
    share: int = 1
    shares: int = 1

    @classmethod
    def parse(cls, names: Sequence[str], share: str) -> Self:
        first, _, second = share.partition("/")
        if not (first.isdecimal() and second.isdecimal() and 1 <= int(first) <= int(second) <= 999):
            raise InvalidInputError("--share must be like 2/3: the second share of three")
        return cls(names, int(first), int(second))

    def of(self, listing: ShardList) -> list[str]:
        """This server's shards. A share's lie side by side, and hold about as many ads as any."""
        named = {shard for name in self.names for shard in listing.partitioning.shards_named(name)}
        shards = {key: own for key, own in listing.shards.items() if not self.names or key in named}
        anywhere, everywhere = shards.get(ANYWHERE_SHARD), []
        if anywhere and anywhere.ads <= _SMALL_SHARE * sum(each.ads for each in shards.values()):
            everywhere = [shards.pop(ANYWHERE_SHARD).coverage.shard]
        return [*_divided(shards, self.shares)[self.share - 1], *everywhere]

    def require_known(self, listing: ShardList, folder: Path) -> None:
        for name in self.names:
            if not listing.partitioning.shards_named(name):
                known = ", ".join(listing.shards)
                raise InvalidInputError(f"{folder}: no shard {name!r}; it has {known}")


def _divided(shards: Mapping[str, ShardEntry], shares: int) -> list[list[str]]:
    """Cuts the map in two across its longest side, and then each side again."""
    if shares == 1:
        return [sorted(shards)]
    if len(shards) <= shares:
        names = sorted(shards, key=lambda name: (-shards[name].ads, name))
        return [names[number : number + 1] for number in range(shares)]
    # Rounded, so that servers on different processors agree.
    middles = {name: _middle(own).round(6) for name, own in shards.items()}
    axis = np.ptp([*middles.values()], axis=0).argmax()
    names, first = sorted(shards, key=lambda name: (middles[name][axis], name)), shares // 2
    totals = np.cumsum([shards[name].ads for name in names])
    cuts = range(first, len(names) - (shares - first) + 1)
    cut = min(cuts, key=lambda cut: abs(totals[cut - 1] * shares - totals[-1] * first))
    return [
        *_divided({name: shards[name] for name in names[:cut]}, first),
        *_divided({name: shards[name] for name in names[cut:]}, shares - first),
    ]


def _middle(shard: ShardEntry) -> Doubles:
    return positions(*np.mean(shard.coverage.cells or [(0.0, 0.0)], axis=0))
