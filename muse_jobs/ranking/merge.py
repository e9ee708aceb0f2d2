"""Merging the shards' candidates into one ranking."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from muse_jobs.index.fingerprints import FINGERPRINT
from muse_jobs.index.query import CANDIDATES, Query
from muse_jobs.index.searcher import best_under_cap
from muse_jobs.numeric.arrays import Array, Floats, Integers


class Candidates(NamedTuple):
    """What one shard server found for one seeker, in no order."""

    ad_ids: Array
    """UTF-8 of a fixed width."""
    first_scores: Floats
    final_scores: Floats
    """Before the rank term."""
    employers: Array
    fingerprints: Array

    def best_under_cap(self, query: Query) -> Integers:
        groups = self.fingerprints["job"] if query.caps_copies else self.employers
        return best_under_cap(self.first_scores, self.ad_ids, groups, query.cap)


class Matches(NamedTuple):
    """Best first."""

    ad_ids: Array
    scores: Floats
    employers: Array
    fingerprints: Array
    copies: Integers
    """How many other ads each stands for."""

    def take(self, places: slice | Integers | list[int]) -> "Matches":
        return Matches._make(column[places] for column in self)


NO_CANDIDATES = Candidates(*(np.empty(0, kind) for kind in ("S1", "f4", "f4", "u8", FINGERPRINT)))


def joined(parts: Sequence[Candidates]) -> Candidates:
    if len(parts) <= 1:
        return parts[0] if parts else NO_CANDIDATES
    *columns, fingerprints = zip(*parts, strict=True)
    # NumPy joins records field by field, which takes longer than all the other columns together.
    whole = np.frombuffer(b"".join(map(np.ndarray.tobytes, fingerprints)), FINGERPRINT)
    return Candidates._make([*map(np.concatenate, columns), whole])


def distinct(parts: Sequence[Candidates]) -> Candidates:
    """Joins parts that may have ads in common, and keeps each ad once."""
    whole = joined(parts)
    _, firsts = np.unique(whole.ad_ids, return_index=True)
    return Candidates(*(column[firsts] for column in whole))


def merge(parts: Sequence[Candidates], rank_term: Floats, top: int) -> Matches:
    """Ranks as one shard holding every ad would.

    The paper's reranker reads an ad's first-tier rank, which no shard knows. Here the rank is a
    learned term, added once the global `CANDIDATES` are known.
    """
    ad_ids, first_scores, final_scores, employers, fingerprints = joined(parts)
    kept = _best_first(first_scores, ad_ids, CANDIDATES)
    scores = final_scores.take(kept) + rank_term[: len(kept)]
    if top < len(kept):
        (contenders,) = (~(scores < np.partition(scores, -top)[-top])).nonzero()
        kept, scores = kept.take(contenders), scores.take(contenders)
    best = _best_first(scores, ad_ids.take(kept), top)
    kept, copies = kept.take(best), np.zeros(len(best), np.int64)
    return Matches(
        ad_ids.take(kept), scores.take(best), employers.take(kept), fingerprints.take(kept), copies
    )


def continued(
    ranking: Matches, parts: Sequence[Candidates], rank_term: Floats, query: Query
) -> Matches:
    """Extends a whole ranking with the other ads that the same query finds under its cap.

    If any of those outscores the end of the ranking, all of them are lowered by the same amount.
    """
    ad_ids, _, final_scores, employers, fingerprints = found = distinct(parts)
    kept = found.best_under_cap(query)
    kept = kept[~np.isin(ad_ids[kept], ranking.ad_ids)]
    scores, limit = final_scores[kept] + rank_term[-1], np.nextafter(ranking.scores[-1], -np.inf)
    scores = np.minimum(scores - (scores.max(initial=limit) - limit), limit)
    best = np.lexsort((ad_ids[kept], -scores))
    kept, copies = kept[best], np.zeros(len(best), np.int64)
    rest = ad_ids[kept], scores[best], employers[kept], fingerprints[kept], copies
    return Matches._make(map(np.concatenate, zip(ranking, rest, strict=True)))


def _best_first(scores: Floats, ad_ids: Array, count: int) -> Integers:
    order = (-scores).argsort()
    head = scores.take(order[: count + 1])
    if not (head[1:] < head[:-1]).all():  # Sorting by text is slow, and ties are rare.
        order = np.lexsort((ad_ids, -scores))
    return order[:count]
