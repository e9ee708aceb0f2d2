"""The occupations that the words of a query may name."""

from collections.abc import Sequence
from typing import NamedTuple

from muse_jobs.occupations.matcher import Candidate, Matcher

_CANDIDATES = 8
_LEAST_CONFIDENCE = 0.12
_LEAST_IN_A_FIELD = 0.03
"""A field such as `logistique` has many trades, and the likeliest is often its manager."""


class Trade(NamedTuple):
    text: str
    """The spelling of the query that matched."""
    occupations: list[Candidate]
    """The likeliest first."""
    synonyms: list[str]
    """First the text with its slang spelt out, and then the occupation's label."""
    is_named: bool
    """False for `Kubernetes`, which suggests a trade and names none."""


def read_trades(queries: Sequence[Sequence[str]], matcher: Matcher) -> list[Trade | None]:
    """Each query is its words as typed, and perhaps as corrected. The surer reading wins."""
    found = {text: [label] for own in queries for text in own if (label := matcher.labelled(text))}
    unsure = [text for own in queries if found.keys().isdisjoint(own) for text in own]
    matched = dict(zip(unsure, matcher.candidates(unsure, _CANDIDATES), strict=True)) | found
    return [
        _surest({text: matched.get(text, []) for text in own}, matcher) if own else None
        for own in queries
    ]


def _surest(readings: dict[str, list[Candidate]], matcher: Matcher) -> Trade | None:
    """`nurse` is several occupations, none of them likely alone, so their confidences add up."""
    titles = {text: matcher.parse(text) for text in readings}
    likely = {
        text: [each for each in found if each.confidence >= least]
        for text, found in readings.items()
        for least in [_LEAST_CONFIDENCE if titles[text].names_a_trade else _LEAST_IN_A_FIELD]
    }
    sums = {text: sum(each.confidence for each in found) for text, found in likely.items()}
    text = max(sums, key=sums.__getitem__)
    if not sums[text] or sums[text] < matcher.threshold:
        title = titles[text := [*readings][-1]]
        return Trade(text, [], [title.whole], True) if title.names_a_trade else None
    title, label = titles[text], matcher.parse(likely[text][0].label)
    return Trade(text, likely[text], [title.whole, label.whole], title.names_a_trade)
