"""Pair features: how well each of some ads fits one seeker."""

import math
from typing import Any, NamedTuple

import numpy as np

from muse_jobs.features.bags import overlap
from muse_jobs.features.geography import EARTH_RADIUS_KM
from muse_jobs.index.query import Query
from muse_jobs.index.segment import Segment
from muse_jobs.numeric.arrays import Array, Floats, Integers
from muse_jobs.numeric.kernels import kernel


class Fit(NamedTuple):
    """One value an ad in each field.

    A field that ends in `_met` is 1 or -1. NaN means that one side did not say.
    """

    nearness: Array
    """Positive, and falling with the logarithm of the distance."""
    distance_ratio: Array
    distance_met: Array
    remote: Array
    skills_cosine: Array
    skills_covered: Array
    """The share of the ad's skills that the seeker has."""
    sector_met: Array
    domain_met: Array
    occupation_met: Array
    other_occupation: Array
    education_gap: Array
    education_met: Array
    experience_gap: Array
    experience_met: Array
    contract_met: Array
    languages_met: Array
    licences_met: Array
    wage_gap: Array
    wage_met: Array
    hours_fit: Array
    past_words: Array
    """The mean cosine between the ad's words and those of the seeker's past ads."""
    past_tokens: Array
    past_freshness: Array
    ad_freshness: Array


PAIR_FEATURES = Fit._fields
_FIT = np.dtype([(name, np.float32) for name in PAIR_FEATURES])


def fit_of(query: Query, segment: Segment, rows: Integers) -> Fit:
    return Fit(*_fits(query, segment, rows).T)


def pair_features(
    query: Query, segment: Segment, rows: Integers, out: Floats | None = None
) -> Floats:
    """[rows, PAIR_FEATURES], as the reranker reads them: 0 where unknown."""
    features = _fits(query, segment, rows, out)
    _zero_unknown(features.reshape(-1))
    return features


def _fits(query: Query, segment: Segment, rows: Integers, out: Floats | None = None) -> Floats:
    rows = np.ascontiguousarray(rows, np.int64)
    fits = np.empty((len(rows), len(PAIR_FEATURES)), np.float32) if out is None else out
    _compare(
        query.dense,
        # Gathered first: in a loop that only copies, many reads wait for memory at once.
        segment.dense.take(rows),
        len(query.skills.ids),
        segment.skills.indptr,
        rows,
        overlap(segment.skills, rows, query.skills),
        overlap(segment.words, rows, query.past_words),
        overlap(segment.categorical, rows, query.past_tokens),
        math.nan if query.at is None else float(query.at),
        fits.view(_FIT).reshape(-1),
    )
    return fits


def _met(holds: bool, known: bool) -> float:
    return 2.0 * holds - 1 if known else math.nan


def _reached(surplus: float) -> float:
    return _met(surplus > -1e-6, not math.isnan(surplus))


def _holds_all(held: int, asked: int) -> float:
    """A seeker who lists nothing may have nothing or may not have said: half a miss."""
    return _met(asked & ~held == 0, asked > 0) * (1 if held else 0.5)


def _same_node(seeker: Any, ad: Any, level: int) -> float:
    own, wanted = seeker["lineage"][level], ad["lineage"][level]
    return _met(own == wanted, own > 0 and wanted > 0)


def _log1p(value: float) -> float:
    """Several times as fast as the library's, and as exact as a feature needs."""
    return np.log(np.float32(1 + value))


def _freshness(days: float) -> float:
    """1 on the day, falling towards 0."""
    return 1.0 if days < 0 else 1 / (1 + _log1p(days / 7))


@kernel(_met, _reached, _holds_all, _same_node, _log1p, _freshness)
def _compare(
    seeker: Any,
    ads: Array,
    skills_held: int,
    skill_offsets: Integers,
    rows: Integers,
    skills_cosines: Floats,
    past_words: Floats,
    past_tokens: Floats,
    today: float,
    out: Array,
) -> None:
    log_reach, log_wage = _log1p(seeker["max_distance_km"]), _log1p(seeker["wage"])
    log_experience = _log1p(seeker["experience_months"])
    past_freshness = _freshness(today - seeker["last_active"])
    here = seeker["position"]
    for number, row in enumerate(rows):
        ad, fit, asked = ads[number], out[number], skill_offsets[row + 1] - skill_offsets[row]

        there = ad["position"]
        cosine = here[0] * there[0] + here[1] * there[1] + here[2] * there[2]
        log_km = _log1p(EARTH_RADIUS_KM * np.arccos(np.maximum(np.minimum(cosine, 1), -1)))
        fit["nearness"] = 2.5 - log_km / 4
        fit["distance_ratio"] = (log_reach - log_km) / 2
        fit["distance_met"] = _reached(log_reach - log_km)
        fit["remote"] = ad["remote"]

        fit["skills_cosine"] = skills_cosines[number]
        # Skill bags are binary with unit length, so the cosine gives the count in common.
        covered = skills_cosines[number] * np.sqrt(skills_held / max(asked, 1))
        fit["skills_covered"] = covered if asked and skills_held else math.nan
        fit["sector_met"] = _same_node(seeker, ad, 0)
        fit["domain_met"] = _same_node(seeker, ad, 1)
        fit["occupation_met"] = _same_node(seeker, ad, 2)
        fit["other_occupation"] = 0
        for job in seeker["other_occupations"]:
            if job and job == ad["lineage"][2]:
                fit["other_occupation"] = 1

        education = seeker["education"] - ad["education"]
        fit["education_gap"], fit["education_met"] = education / 3, _reached(education)
        experience = log_experience - _log1p(ad["experience_months"])
        fit["experience_gap"], fit["experience_met"] = experience / 3, _reached(experience)
        wanted, offered = seeker["contracts"], ad["contracts"]
        fit["contract_met"] = _met(wanted & offered > 0, wanted > 0 and offered > 0)
        fit["languages_met"] = _holds_all(seeker["languages"], ad["languages"])
        fit["licences_met"] = _holds_all(seeker["licences"], ad["licences"])
        wage = _log1p(ad["wage"]) - log_wage
        fit["wage_gap"], fit["wage_met"] = np.maximum(np.minimum(wage * 4, 3), -3), _reached(wage)
        fit["hours_fit"] = 1 / (1 + abs(ad["hours"] - seeker["hours"]) / 5)

        fit["past_words"], fit["past_tokens"] = past_words[number], past_tokens[number]
        fit["past_freshness"] = past_freshness
        fit["ad_freshness"] = _freshness(today - ad["opens"])


@kernel()
def _zero_unknown(out: Floats) -> None:
    for place in range(len(out)):
        out[place] = 0 if np.isnan(out[place]) else out[place]
