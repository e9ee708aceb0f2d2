"""The calibration that each matcher starts from.

`hybrid`'s weights were fitted by maximum likelihood on the even half of JobBERT's Malaysian titles,
780 other French offers, held-out synonyms, ESCO's labels across languages, and model-written titles
that name no trade. Two weights for French come from 680 other titles from Réunion, which are
model-labelled. They are kept to French because they lowered MELO's Spanish score.

Before the other signals were added, a residual MLP over the encoder had an MRR of .41 on that even
half. Contrastive tuning had .400, and the frozen encoders had .359 (MiniLM), .374 (mpnet), .383
(Granite 107M) and .395 (Granite 278M, which does eight times the arithmetic). Whitening, removing
each language's direction and a non-linear second stage gained nothing.
"""

import math

import polars as pl

from muse_jobs.occupations.matcher import Calibration
from muse_jobs.occupations.methods import MatcherName

# Each signal of `Hybrid.compare`, in order, with its weight for a familiar title and for a strange
# one: first with English labels, which the encoder reads best, and then with others. A learned
# centre and a mean are nearly the same, so their weights offset each other.
_HYBRID = {
    "joint: closest label": (3.8, -0.5, 5.3, 1.7),
    "joint: mean": (-6.0, -0.8, -1.8, -1.9),
    "joint: preferred labels": (0.8, 3.1, 1.4, 2.5),
    "joint: group": (-1.9, 0.9, 0.8, 1.4),
    "joint: learned centre": (8.7, -1.6, 7.2, -2.3),
    "joint: main part": (0.0, 2.8, 0.6, 1.6),
    "semantic: mean": (4.9, 2.1, 6.1, 0.1),
    "semantic: preferred labels": (2.8, 2.0, -0.2, 2.5),
    "semantic: group": (3.0, 0.8, 0.7, 2.8),
    "semantic: learned centre": (-6.8, 3.6, -5.8, 5.8),
    "semantic: main part": (2.1, 5.0, 0.0, 0.0),
    "semantic: closest label": (4.1, 9.5, 0.4, 6.7),
    "context": (3.0, 3.0, 2.0, 3.0),
    "closest label by TF-IDF": (0.6, 4.4, 0.1, 3.9),
    "first word's kin": (0.0, 0.0, 0.0, 0.0),
    "joint: isolation": (-2.4, -2.0, 2.2, -5.1),
    "semantic: isolation": (6.5, 3.2, 0.8, 6.8),
    "a common job": (2.0, 0.0, 0.2, 0.0),
    "often coded": (0.6, 0.6, 0.6, 0.6),
}
_IN_ENGLISH, _IN_OTHERS = (
    Calibration(
        weights=tuple(row[column] for row in _HYBRID.values()),
        strange_weights=tuple(row[column + 1] for row in _HYBRID.values()),
        none=none,
        none_if_strange=if_strange,
        none_if_no_trade=1.4,
        trust_in_a_label=0.9,
    )
    for column, none, if_strange in ((0, 2.8, 7.5), (2, 5.8, 4.5))
)
_FITTED_ON_FRENCH = {"first word's kin": 0.5, "a common job": 0.8}
_IN_FRENCH = _IN_OTHERS.model_copy(
    update={"weights": tuple(_FITTED_ON_FRENCH.get(name, row[2]) for name, row in _HYBRID.items())}
)
# These matter only where a taxonomy has few synonyms to hold out.
_OTHER_MATCHERS = {
    MatcherName.DENSE: Calibration(weights=(17.5,), none=12.5),
    MatcherName.LEXICAL: Calibration(weights=(8, 4, 2, 6), none=4.5, none_if_strange=4),
    MatcherName.FUZZY: Calibration(weights=(23,), none=16.5, least_score=0.85),
}
_WHOLE_MARKET, _NONE_PER_LOG = 1_500, 0.6
"""A taxonomy with fewer occupations lacks rivals, and more titles are in none of its own."""


def prior_of(name: MatcherName, labels: pl.DataFrame) -> Calibration:
    if name is not MatcherName.HYBRID:
        return _OTHER_MATCHERS[name]
    commonest = labels["language"].mode()
    prior = _IN_ENGLISH if "en" in commonest else _IN_FRENCH if "fr" in commonest else _IN_OTHERS
    lacking = max(math.log(_WHOLE_MARKET / labels["occupation"].n_unique()), 0)
    return prior.model_copy(update={"none": round(prior.none + _NONE_PER_LOG * lacking, 3)})
