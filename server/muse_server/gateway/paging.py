"""Page tokens.

A token lists the ads already given, and under a cap their employers. So no gateway keeps any state,
and a token stays valid while ads come and go or the model changes, which an offset would not.
"""

import base64
from typing import NamedTuple, Self

from muse_jobs.errors import InvalidInputError
from muse_jobs.index.query import CANDIDATES
from muse_jobs.ranking.cut import MARK_BYTES, Cut, mark
from muse_jobs.ranking.merge import Matches

_LONGEST_TOKEN = (2 * CANDIDATES + 1) * MARK_BYTES * 4 // 3


class Page(NamedTuple):
    scores: dict[str, float]
    """By ad id, best first."""
    copies: list[int]
    next_token: str


class Paging(NamedTuple):
    size: int
    cut: Cut
    """It keeps one ad more than the page, to tell whether another page follows."""
    fingerprint: bytes

    @classmethod
    def of(
        cls,
        size: int,
        cap: int = 0,
        request: bytes = b"",
        token: str = "",
        folds_copies: bool = True,
    ) -> Self:
        """`request` is the part of the request that must not change from page to page."""
        fingerprint, width = mark(request + b"+" * bool(cap)), MARK_BYTES * (2 if cap else 1)
        wrong = InvalidInputError("page_token is not from an answer to this request")
        try:
            packed = base64.b64decode(token[: _LONGEST_TOKEN + 1], b"-_", validate=True)
        except ValueError as error:
            raise wrong from error
        if token and (not packed.startswith(fingerprint) or (len(packed) - MARK_BYTES) % width):
            raise wrong
        given = [packed[start : start + width] for start in range(MARK_BYTES, len(packed), width)]
        top = min(size + 1, CANDIDATES - len(given))
        return cls(size, Cut(top, cap, given, is_live=True, folds_copies=folds_copies), fingerprint)

    def page(self, matches: Matches) -> Page:
        shown, token = matches.take(slice(self.size)), ""
        if len(matches.ad_ids) > self.size:
            packed = b"".join([self.fingerprint, *self.cut.given, *self.cut.marks(shown)])
            token = base64.urlsafe_b64encode(packed).decode()
        ad_ids = map(bytes.decode, shown.ad_ids.tolist())
        return Page(
            dict(zip(ad_ids, shown.scores.tolist(), strict=True)), shown.copies.tolist(), token
        )
