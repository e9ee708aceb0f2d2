"""What a typed query asks of an ad: which ads fit it, and how well."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from pydantic import BaseModel

from muse_jobs.features.geography import kilometres_from
from muse_jobs.features.pairs import NEARBY_KM, USUAL_KM
from muse_jobs.numeric.arrays import Doubles, Floats, Integers

if TYPE_CHECKING:
    from muse_jobs.index.segment import Segment

_LEAST_COVERAGE = 0.7
_RELEVANCE = 10.0
"""What a perfect match of the words adds to a model's score, whose unit is a log of odds."""
_SYNONYM = 0.7
"""A label of the trade among an ad's words counts this much of being coded as that trade."""
_NAMED_TRADE, _SUGGESTED_TRADE = 1.2, 0.2
"""What being of the trade adds, beside 1 for the words."""
_TRADE_AS_WORDS = 0.4
"""Being of a named trade also makes up for this share of the words that an ad lacks."""
_GUESS = 0.6
"""A corrected word counts this much of the word as typed."""
_DISTANCE = 5.0
"""Among ads that fit, people who name a town want the nearest."""


class Keyword(NamedTuple):
    terms: tuple[int, ...]
    """As typed, and then any corrections or compounds. An ad needs one of them."""
    weight: float
    """Its inverse document frequency."""
    need: float
    """What an ad loses for lacking it, on the scale of `weight`."""


class Keywords(BaseModel, frozen=True):
    typed: tuple[Keyword, ...] = ()
    synonyms: tuple[tuple[Keyword, ...], ...] = ()
    """The taxonomy's words for the trade, which find the ads that have no occupation."""
    occupations: dict[str, float] = {}
    """By key: its likelihood, as a share of the likeliest one's."""
    names_a_trade: bool = False
    """If it only suggests one, the ads that have its words come first."""
    restricts: bool = True
    """If false, ads that do not fit only rank lower."""
    prefers_near: bool = False

    def possible(self, segment: "Segment") -> Integers | None:
        """The rows that may fit, or `None` for all."""
        if not self.restricts:
            return None
        assert segment.text is not None
        found = np.zeros(len(segment), np.bool_)
        if self.occupations:
            found = segment.filter_columns.occupations.among(self.occupations)
        for phrase in (self.typed, *self.synonyms):
            # An ad that lacks every one of the most needed words cannot cover enough.
            left, whole = 0.0, sum(max(word.weight, word.need) for word in phrase)
            for word in sorted(phrase, key=lambda word: -word.need):
                if left > (1 - _LEAST_COVERAGE) * whole or not word.need:
                    break
                left += word.need
                for term in word.terms:
                    found[segment.text.postings(term)[0]] = True
        return np.flatnonzero(found)

    def matching(
        self, segment: "Segment", rows: Integers, place: Doubles
    ) -> tuple[Integers, Floats]:
        """Those of `rows` that fit, each with what its relevance adds to its score."""
        slots = np.full(len(segment), len(rows), np.int32)
        slots[rows] = np.arange(len(rows))
        columns = segment.filter_columns
        trade = np.zeros(len(rows), np.float32)
        for key, share in self.occupations.items():
            trade[columns.occupations.among([key], rows)] = share
        least = np.full(len(rows), _LEAST_COVERAGE, np.float32)
        if self.names_a_trade and self.occupations:  # An ad of another trade needs every word.
            least[~columns.occupations.among([""], rows)] = 1
        for phrase in self.synonyms:
            scores, coverage = _bm25(phrase, segment, slots, len(rows))
            np.maximum(trade, _SYNONYM * scores * (coverage >= least), out=trade)
        scores, coverage = _bm25(self.typed, segment, slots, len(rows))
        if self.names_a_trade:
            scores += trade * (_NAMED_TRADE + _TRADE_AS_WORDS * (1 - scores))
        else:
            scores += trade * _SUGGESTED_TRADE
        boosts = _RELEVANCE * scores
        if self.restricts:
            fits = (coverage >= least) | (trade > 0)
            rows, boosts = rows[fits], boosts[fits]
        if self.prefers_near:
            km = np.nan_to_num(kilometres_from(columns.positions[rows], place), nan=USUAL_KM)
            km = np.where(columns.remote[rows], np.minimum(km, USUAL_KM), km)
            boosts = boosts - _DISTANCE * np.log1p(km / NEARBY_KM)
        return rows, boosts.astype(np.float32)


def _bm25(
    phrase: tuple[Keyword, ...], segment: "Segment", slots: Integers, count: int
) -> tuple[Floats, Floats]:
    """Each slot's score, and its share of the words that are needed. Both are from 0 to 1."""
    assert segment.text is not None
    scores, had, lacked = np.zeros((3, count), np.float32)
    for word in phrase:
        impacts = np.zeros(count + 1, np.float32)
        for number, term in enumerate(word.terms):
            rows, own = segment.text.postings(term)
            impacts[slots[rows]] = np.maximum(impacts[slots[rows]], own * _GUESS if number else own)
        has = impacts[:-1] > 0
        scores += np.float32(word.weight) * impacts[:-1]
        if word.need:
            had += np.float32(word.weight) * has
            lacked += np.float32(word.need) * ~has
    scores /= np.float32(sum(word.weight for word in phrase) or 1)
    return scores, had / np.maximum(had + lacked, np.float32(1e-9))
