"""Which shards of a release one server holds."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from muse_jobs.errors import InvalidInputError
from muse_jobs.index.snapshot import ShardList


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
        """This server's shards. Every share gets about the same number of ads."""
        named = {shard for name in self.names for shard in listing.partitioning.shards_named(name)}
        loads, own = [0] * self.shares, []
        for name in sorted(listing.shards, key=lambda name: (-listing.shards[name].ads, name)):
            if not self.names or name in named:
                lightest = loads.index(min(loads))
                loads[lightest] += listing.shards[name].ads
                own += [name] * (lightest == self.share - 1)
        return own

    def require_known(self, listing: ShardList, folder: Path) -> None:
        for name in self.names:
            if not listing.partitioning.shards_named(name):
                known = ", ".join(listing.shards)
                raise InvalidInputError(f"{folder}: no shard {name!r}; it has {known}")
