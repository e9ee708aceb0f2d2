"""The last step: cutting a ranking to length, under a cap on employers, without repeats."""

import hashlib
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from muse_jobs.index.labels import encoded
from muse_jobs.index.query import CANDIDATES
from muse_jobs.ranking.clicked import spaced
from muse_jobs.ranking.copies import originals
from muse_jobs.ranking.merge import Matches

MARK_BYTES = 6


class Cut(NamedTuple):
    top: int
    cap: int = 0
    """The most ads of one employer, earlier pages included. 0 is any number."""
    given: Sequence[bytes] = ()
    """The `marks` of the ads on earlier pages."""
    is_live: bool = False
    """Whether ads change meanwhile. One that is moving between shards can then be in both."""
    folds_copies: bool = False
    clicked: Sequence[str] = ()
    """The ids of the ads to space out."""

    @property
    def depth(self) -> int:
        """How much of the ranking is needed. Most requests need only its head."""
        return (
            CANDIDATES if self.given or self.cap else min(self.top + len(self.clicked), CANDIDATES)
        )

    def apply(self, ranking: Matches) -> Matches:
        if self.folds_copies and ranking.fingerprints["job"].any():
            ranking = self._folded(ranking)
        if len(self.clicked) > 1:
            order, scores = spaced(ranking.ad_ids, ranking.scores, encoded(self.clicked))
            ranking = ranking.take(order)._replace(scores=scores)
        if not (self.given or self.cap or (self.is_live and _has_repeats(ranking))):
            return ranking.take(slice(self.top))
        given = {each[:MARK_BYTES] for each in self.given}
        counts = Counter(each[MARK_BYTES:] for each in self.given)
        places: dict[bytes, int] = {}
        ads = zip(ranking.ad_ids.tolist(), ranking.employers.tolist(), strict=True)
        for place, (ad_id, employer) in enumerate(ads):
            if len(places) >= self.top:
                break
            own = self._employer_mark(employer)
            is_full = employer and 0 < self.cap <= counts[own]
            if not (is_full or ad_id in places or (given and mark(ad_id) in given)):
                places[ad_id] = place
                counts[own] += 1
        return ranking.take([*places.values()])

    def _folded(self, ranking: Matches) -> Matches:
        """A job of which an earlier page had any copy is left out."""
        if _has_repeats(ranking):
            ranking = ranking.take(np.sort(np.unique(ranking.ad_ids, return_index=True)[1]))
        firsts = originals(ranking.fingerprints)
        sizes = np.bincount(firsts, minlength=len(firsts))
        ranking = ranking._replace(copies=sizes - 1)
        given = {each[:MARK_BYTES] for each in self.given}
        for place in np.flatnonzero(sizes == 0).tolist() if given else ():
            if mark(ranking.ad_ids[place]) in given:
                sizes[firsts[place]] = 0
        return ranking.take(np.flatnonzero(sizes))

    def marks(self, matches: Matches) -> list[bytes]:
        """A short hash of each ad's id, followed under a cap by one of its employer."""
        ads = zip(matches.ad_ids.tolist(), matches.employers.tolist(), strict=True)
        return [mark(ad_id) + self._employer_mark(employer) for ad_id, employer in ads]

    def _employer_mark(self, employer: int) -> bytes:
        return employer.to_bytes(8)[:MARK_BYTES] if self.cap else b""


def _has_repeats(ranking: Matches) -> bool:
    return len(set(ranking.ad_ids.tolist())) < len(ranking.ad_ids)


def mark(content: bytes) -> bytes:
    return hashlib.blake2b(content, digest_size=MARK_BYTES).digest()
