"""Turning similarities into chances, on labels that the matcher has not seen."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl
from scipy.optimize import minimize
from scipy.special import log_softmax

from muse_jobs.numeric.arrays import Doubles, Mask
from muse_jobs.occupations.matcher import Calibration, Matcher, signals_of
from muse_jobs.occupations.methods import MatcherName
from muse_jobs.text.normalising import folded, gendered_forms

# Used when a taxonomy has few synonyms to hold out. Those that use the encoder were fitted
# to samples of 80 to 400 ESCO occupations, asked in their language, in another and in gibberish.
PRIORS = {
    MatcherName.HYBRID: Calibration(weights=(3, 1, 2.5, 6.5, 9.5), none=4, none_if_strange=6),
    MatcherName.DENSE: Calibration(weights=(17.5,), none=12.5),
    MatcherName.LEXICAL: Calibration(weights=(8, 4, 2, 6), none=4.5, none_if_strange=4),
    MatcherName.FUZZY: Calibration(weights=(23,), none=16.5, least_score=0.85),
}
_PRIOR_SPREAD = 4.0
_STEM_LETTERS = 5
_SHARE_ABSENT = 0.05
_SHARE_GIBBERISH = 0.05
_BATCH = 100


class HeldOut(NamedTuple):
    asked: pl.DataFrame
    """Some rows of the labels."""
    kept: Mask
    """The rows left to search: neither those asked nor their near copies."""


def hold_out(labels: pl.DataFrame, text: str, most: int, seed: int) -> HeldOut:
    """Some synonyms, spread over the occupations, each of which keeps its preferred labels.

    A label's feminine form or plural goes with it: finding that would be no test. A label of
    several occupations has no one answer, and stays.
    """
    stems = pl.Series([_stems(each) for each in labels[text]], dtype=pl.String)
    rows, family = labels.with_columns(stems=stems).with_row_index("row"), ("occupation", "stems")
    first = pl.col("occupation").is_first_distinct() & ~pl.col("preferred").any().over("occupation")
    shared = pl.col("occupation").n_unique().over(pl.col(text).str.to_lowercase()) > 1
    rows = rows.with_columns(stays=pl.col("preferred") | first | shared)
    free = rows.filter(~pl.col("stays").any().over(family))
    free = free.sample(fraction=1, shuffle=True, seed=seed).unique(family, maintain_order=True)
    turn = pl.int_range(pl.len()).over("occupation")
    asked = free.sort(turn, maintain_order=True).head(min(most, len(free) // 4))
    gone = rows.join(asked, family, how="semi")["row"]
    return HeldOut(asked, ~rows["row"].is_in(gone.implode()).to_numpy())


def calibrate(matcher: Matcher, titles: Sequence[str], occupations: Sequence[str]) -> Calibration:
    """Maximum likelihood, drawn towards `matcher.calibration`. No signal may count against.

    To give `none` its meaning, a few titles lose their occupation and a few are made gibberish.
    """
    rng, labels, prior = np.random.default_rng(0), matcher.labels, matcher.calibration
    asked = [
        (matcher.cleaner(title), labels.occupations.index(occupation))
        for title, occupation in zip(titles, occupations, strict=True)
    ]
    # A title that is also another occupation's label is settled without the calibration.
    asked = [(text, own) for text, own in asked if text and folded(text) not in labels.rows_by_key]
    if not asked:
        return prior
    texts, answers = [text for text, _ in asked], np.array([own for _, own in asked])
    absent, gibberish = (
        rng.random(len(texts)) < share for share in (_SHARE_ABSENT, _SHARE_GIBBERISH)
    )
    letters = sorted(set("".join(texts)))
    for row in np.flatnonzero(gibberish):
        texts[row] = "".join(rng.choice(letters, rng.integers(5, 20)))
    parts, strange = [], []
    for start in range(0, len(texts), _BATCH):
        evidence = matcher.comparer.compare(texts[start : start + _BATCH])
        parts.append(signals_of(evidence, labels))
        strange.append(np.broadcast_to(evidence.strangeness, len(parts[-1])))
    signals, strangeness = np.concatenate(parts), np.concatenate(strange)
    signals[absent, answers[absent]] = -1
    right = np.arange(len(texts)), np.where(absent | gibberish, -1, answers)
    start_values = np.array([*prior.weights, prior.none, prior.none_if_strange])

    def calibration_of(values: Doubles) -> Calibration:
        *weights, none, strange = values.tolist()
        return Calibration(
            weights=weights, none=none, none_if_strange=strange, least_score=prior.least_score
        )

    def loss_and_slope(values: Doubles) -> tuple[float, Doubles]:
        log_chances = log_softmax(calibration_of(values).logits(signals, strangeness), axis=1)
        errors = np.exp(log_chances)
        errors[right] -= 1
        slope = [
            *np.tensordot(errors[:, :-1], signals),
            errors[:, -1].sum(),
            errors[:, -1] @ strangeness,
        ]
        drift = (values - start_values) / _PRIOR_SPREAD
        return drift @ drift / 2 - log_chances[right].sum(), slope + drift / _PRIOR_SPREAD

    bounds = [(1, None), *[(0, None)] * (len(prior.weights) - 1), (None, None), (0, None)]
    return calibration_of(
        minimize(loss_and_slope, start_values, jac=True, bounds=bounds, tol=1e-5).x.round(3)
    )


def _stems(label: str) -> str:
    found = folded(gendered_forms(label)[0]).split()
    return " ".join(sorted({word[:_STEM_LETTERS] for word in found if len(word) > 2}))
