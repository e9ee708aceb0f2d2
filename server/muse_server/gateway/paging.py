"""Cutting a page from a ranking, under a cap on employers.

A page token lists the ads already given, and under a cap their employers. So it needs no state in
any gateway, and it holds while ads come and go or the model changes, when an offset or a last score
would not.
"""

import base64
import hashlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

from muse_jobs.errors import InvalidInputError
from muse_jobs.index.searcher import CANDIDATES
from muse_jobs.numeric.arrays import Floats
from muse_jobs.ranking.merge import Candidates, Matches, continued, merge

_MARK_BYTES = 6
_LONGEST_TOKEN = (2 * CANDIDATES + 1) * _MARK_BYTES * 4 // 3


class Page(NamedTuple):
    matches: dict[str, float]
    """Scores by ad id, best first."""
    next_token: str
    is_crowded_out: bool
    """The cap used up the candidates, and other ads may be eligible."""


@dataclass(frozen=True)
class Paging:
    size: int
    cap: int
    question: bytes
    """A mark of the request, less what may change from page to page."""
    given: tuple[bytes, ...]
    """Each ad's mark, followed under a cap by its employer's."""

    @classmethod
    def of(cls, size: int, cap: int, question: bytes, token: str) -> Self:
        question, width = _mark(question + b"+" * bool(cap)), _MARK_BYTES * (2 if cap else 1)
        wrong = InvalidInputError("page_token is not from an answer to this request")
        try:
            packed = base64.b64decode(token[: _LONGEST_TOKEN + 1], b"-_", validate=True)
        except ValueError as error:
            raise wrong from error
        if token and (not packed.startswith(question) or (len(packed) - _MARK_BYTES) % width):
            raise wrong
        starts = range(_MARK_BYTES, len(packed), width)
        given = tuple(packed[start : start + width] for start in starts)
        return cls(min(size, CANDIDATES - len(given)), cap, question, given)

    def cut(
        self, parts: Sequence[Candidates], rank_term: Floats, capped: Sequence[Candidates] = ()
    ) -> Page:
        """`capped` is what a search under the cap found, for a page that was crowded out."""
        # Most requests need only the head of the ranking, and one ad more to know that it goes on.
        depth = CANDIDATES if self.given or self.cap else self.size + 1
        ranking = merge(parts, rank_term, depth)
        if capped:
            ranking = continued(ranking, capped, rank_term, self.cap)
        found = self._unseen(ranking)
        if len(found) <= self.size and len(ranking.ad_ids) == depth < CANDIDATES:
            found = self._unseen(merge(parts, rank_term, CANDIDATES))
        page = list(found.items())[: self.size]
        token = ""
        if len(found) > self.size and len(self.given) + self.size < CANDIDATES:
            marks = (_mark(ad_id) + employer for ad_id, (_, employer) in page)
            packed = b"".join([self.question, *self.given, *marks])
            token = base64.urlsafe_b64encode(packed).decode()
        ends_early = not token and len(self.given) + len(page) < CANDIDATES
        is_crowded_out = ends_early and self.cap > 0 and len(ranking.ad_ids) == CANDIDATES
        return Page({ad_id.decode(): score for ad_id, (score, _) in page}, token, is_crowded_out)

    def _unseen(self, ranking: Matches) -> dict[bytes, tuple[float, bytes]]:
        """Up to one more than a page, each with its score and, under a cap, its employer's mark.

        An ad that is moving between shards can be in both.
        """
        given = {each[:_MARK_BYTES] for each in self.given}
        counts = Counter(each[_MARK_BYTES:] for each in self.given)
        found = dict[bytes, tuple[float, bytes]]()
        for ad_id, score, employer in zip(*(column.tolist() for column in ranking), strict=True):
            mark = employer.to_bytes(8)[:_MARK_BYTES] if self.cap else b""
            is_full = employer and 0 < self.cap <= counts[mark]
            if is_full or ad_id in found or (given and _mark(ad_id) in given):
                continue
            found[ad_id] = score, mark
            counts[mark] += 1
            if len(found) > self.size:
                break
        return found


def _mark(content: bytes) -> bytes:
    return hashlib.blake2b(content, digest_size=_MARK_BYTES).digest()
