"""Exposure re-ranking: the ads in most demand lose a congestion penalty from their final scores.

The penalties are fitted offline, by `muse_training.batch.exposure`, and stored beside the shards.
"""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from muse_jobs.index import snapshot
from muse_jobs.index.snapshot import PenaltyCard, ShardList
from muse_jobs.io.manifest import read_manifest, write_manifest
from muse_jobs.numeric.arrays import Array, Floats, Integers, Mask
from muse_jobs.ranking.merge import Candidates
from muse_jobs.ranking.rankers import Ranker
from muse_jobs.ranking.retrieval import Search

_BUCKETS_PER_AD = 32
_HASH_BASE = 16_777_619


@dataclass(frozen=True)
class Penalties:
    """Keyed by ad id, so a penalty follows its ad through rewrites and moves between shards."""

    ad_ids: Array
    """Sorted, as UTF-8 of a fixed width. An ad that is not listed has no penalty."""
    values: Floats

    def __len__(self) -> int:
        return len(self.values)

    def of(self, ad_ids: Array) -> Floats:
        found = np.zeros(len(ad_ids), np.float32)
        rows = np.flatnonzero(self._filter[_buckets(ad_ids, len(self._filter))])
        wanted = ad_ids[rows]
        # Given wider ids, NumPy would widen the whole table on every call.
        places = self.ad_ids.searchsorted(wanted.astype(self.ad_ids.dtype)).clip(max=len(self) - 1)
        found[rows] = self.values[places] * (self.ad_ids[places] == wanted)
        return found

    @cached_property
    def _filter(self) -> Mask:
        """Most ads have no penalty, and a hash shows that faster than a search by text."""
        listed = np.zeros(_BUCKETS_PER_AD * len(self) + 1, np.bool_)
        listed[_buckets(self.ad_ids, len(listed))] = True
        return listed


NO_PENALTIES = Penalties(np.empty(0, "S1"), np.empty(0, np.float32))


def penalised(ranker: Ranker, penalties: Penalties) -> Ranker:
    """With no penalties this is `ranker` itself, so the feature costs nothing while it is off."""
    if not len(penalties):
        return ranker
    return _Penalised(ranker.name, ranker.rank_term, ranker.scores_every_ad, ranker, penalties)


@dataclass(frozen=True)
class _Penalised:
    """First-tier scores stay as they are, and so do the candidates and the rank term."""

    name: str
    rank_term: Floats
    scores_every_ad: bool
    ranker: Ranker
    penalties: Penalties

    def candidates(self, searches: Sequence[Search]) -> list[Candidates]:
        return [
            found._replace(final_scores=found.final_scores - self.penalties.of(found.ad_ids))
            for found in self.ranker.candidates(searches)
        ]


def write_penalties(shards: Path, penalties: Penalties, ranker: str, spread: float) -> None:
    """Adds one table, which every shard reads, to shards that are not yet published."""
    digest = hashlib.sha256(penalties.ad_ids.tobytes() + penalties.values.tobytes()).hexdigest()
    card = PenaltyCard(ranker=ranker, spread=spread, digest=digest[:16])
    listing = snapshot.read_shard_list(shards)
    (folder := shards / card.FOLDER).mkdir()
    snapshot.save_arrays(penalties, folder, card.FOLDER)
    write_manifest(folder, card.KIND, card)
    snapshot.write_shard_list(shards, listing.model_copy(update={"penalties": card}))


def open_penalties(shards: Path, listing: ShardList, ranker: str) -> Penalties:
    if (card := listing.penalties) is None or card.ranker != ranker:
        return NO_PENALTIES
    read_manifest(shards / card.FOLDER, card.KIND, PenaltyCard)
    return snapshot.load_arrays(Penalties, shards / card.FOLDER, card.FOLDER)


def _buckets(ad_ids: Array, count: int) -> Integers:
    """Padding adds nothing to the sum, so an id has the same bucket at any width."""
    letters = np.ascontiguousarray(ad_ids).view(np.uint8).reshape(-1, ad_ids.itemsize)
    weights = np.full(ad_ids.itemsize, _HASH_BASE, np.uint32).cumprod(dtype=np.uint32)
    return letters @ weights % count
