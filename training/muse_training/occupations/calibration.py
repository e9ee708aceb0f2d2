"""Turning similarities into chances, on titles that the matcher has not seen."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import polars as pl
from scipy.optimize import minimize
from scipy.special import log_softmax

from muse_jobs.numeric.arrays import Doubles, Floats, Integers, Mask
from muse_jobs.occupations.matcher import Calibration, Matcher, signals_of
from muse_jobs.occupations.parsing import Title
from muse_jobs.text.normalising import folded, gendered_forms

_PRIOR_SPREAD = 4.0
_STEM_LETTERS = 5
_SHARE_ABSENT = 0.05
_SHARE_GIBBERISH = 0.05
_BATCH = 100
_RIVALS = 100
"""A fit sees this many of the best occupations, and as many others that stand for the rest."""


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


class Examples(NamedTuple):
    """Titles with the occupations that compete for each. The right one comes first."""

    signals: Floats
    strangeness: Floats
    no_trade: Floats
    offsets: Floats
    """[titles, occupations]: the log of how many occupations each stands for."""
    answers: Integers
    """0, or -1 where the answer is none."""


def examples_of(
    matcher: Matcher, titles: Iterable[str], occupations: Iterable[str | None]
) -> Examples | None:
    """To give `none` its meaning, a few titles lose their occupation and a few are gibberish."""
    rng, labels = np.random.default_rng(0), matcher.labels
    places = {code: place for place, code in enumerate(labels.occupations)}
    # A title that is also a label is settled without the calibration.
    asked = [
        (parsed, places.get(code or "", -1))
        for title, code in zip(titles, occupations, strict=True)
        if (parsed := matcher.parse(title)).whole and folded(parsed.whole) not in labels.rows_by_key
    ]
    letters = sorted({letter for title, _ in asked for letter in title.whole})
    for row in np.flatnonzero(rng.random(len(asked)) < _SHARE_GIBBERISH):
        text = "".join(rng.choice(letters, rng.integers(5, 20)))
        asked[row] = Title(text, text, names_a_trade=not matcher.parser), -1
    parts = [
        _examples(matcher, asked[start : start + _BATCH], rng)
        for start in range(0, len(asked), _BATCH)
    ]
    return Examples(*map(np.concatenate, zip(*parts, strict=True))) if parts else None


def _examples(
    matcher: Matcher, asked: list[tuple[Title, int]], rng: np.random.Generator
) -> Examples:
    titles, answers = [title for title, _ in asked], np.array([answer for _, answer in asked])
    signals, *rest = signals_of(matcher.comparer.compare(titles), matcher.labels, titles)
    logits = matcher.calibration.logits(signals, *rest)[:, :-1]
    logits[answers >= 0, answers[answers >= 0]] = np.inf
    order = np.argsort(-logits, axis=1)
    tail = rng.permutation(np.arange(_RIVALS, order.shape[1]))
    chosen = np.hstack([order[:, :_RIVALS], order[:, tail[:_RIVALS]]])
    offsets = np.zeros(chosen.shape, np.float32)
    offsets[:, _RIVALS:] = np.log(max(len(tail) / _RIVALS, 1))
    absent = (answers >= 0) & (rng.random(len(asked)) < _SHARE_ABSENT)
    offsets[absent, 0] = -np.inf
    strangeness, no_trade = rest
    signals = np.take_along_axis(signals, chosen[..., None], axis=1)
    return Examples(
        signals, strangeness, no_trade, offsets, np.where(absent | (answers < 0), -1, 0)
    )


def calibrate(examples: Examples | None, prior: Calibration) -> Calibration:
    """Maximum likelihood, drawn towards `prior`. A closer label never counts against."""
    if examples is None:
        return prior
    signals, strangeness, no_trade, offsets, answers = examples
    count, right = len(prior.weights), (np.arange(len(answers)), answers)
    nones = prior.none, prior.none_if_strange, prior.none_if_no_trade
    start = np.array([*nones, *prior.weights, *(prior.strange_weights or ())])
    shares = [1 - strangeness, strangeness] if prior.strange_weights else [np.ones(len(answers))]

    def calibration_of(values: Doubles) -> Calibration:
        none, if_strange, if_no_trade, *weights = values.tolist()
        fitted = {"none": none, "none_if_strange": if_strange, "none_if_no_trade": if_no_trade}
        fitted |= {"weights": tuple(weights[:count])}
        return prior.model_copy(update=fitted | {"strange_weights": tuple(weights[count:]) or None})

    def loss_and_slope(values: Doubles) -> tuple[float, Doubles]:
        logits = calibration_of(values).logits(signals, strangeness, no_trade)
        logits[:, :-1] += offsets
        log_chances = log_softmax(logits, axis=1)
        errors = np.exp(log_chances)
        errors[right] -= 1
        by_title = (errors[:, None, :-1].astype(np.float32) @ signals)[:, 0]
        of_none = errors[:, -1] @ np.column_stack([np.ones(len(answers)), strangeness, no_trade])
        slope = np.concatenate([of_none, *(share @ by_title for share in shares)])
        drift = (values - start) / _PRIOR_SPREAD
        return drift @ drift / 2 - log_chances[right].sum(), slope + drift / _PRIOR_SPREAD

    bounds: list[tuple[float | None, None]] = [(None, None), (None, None), (0, None), (1, None)]
    bounds += [(None if prior.strange_weights else 0, None)] * (len(start) - len(bounds))
    return calibration_of(
        minimize(loss_and_slope, start, jac=True, bounds=bounds, tol=1e-7).x.round(3)
    )


def _stems(label: str) -> str:
    found = folded(gendered_forms(label)[0]).split()
    return " ".join(sorted({word[:_STEM_LETTERS] for word in found if len(word) > 2}))
