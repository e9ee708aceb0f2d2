"""Pair features: how well each of some ads fits one seeker."""

from typing import NamedTuple

import numpy as np

from muse_jobs.arrays import Array, Floats, Integers
from muse_jobs.features.bags import overlap
from muse_jobs.features.geography import distance_km
from muse_jobs.search.query import Query
from muse_jobs.search.segment import Segment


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
_UNKNOWN = np.float32(np.nan)


def fit_of(query: Query, segment: Segment, rows: Integers) -> Fit:
    seeker, ads = query.facts, segment.facts.take(rows)
    log_km = np.log1p(distance_km(ads["position"] @ seeker["position"]).astype(np.float32))
    spare_distance = np.log1p(seeker["max_distance_km"]) - log_km
    skills = overlap(segment.skills, rows, query.skills)
    asked = segment.skills.indptr[rows + 1] - segment.skills.indptr[rows]
    # Skill bags are binary with unit length, so the cosine gives the count in common.
    covered = skills * np.sqrt(len(query.skills.ids) / np.maximum(asked, 1), dtype=np.float32)
    tree = _met(ads["lineage"] == seeker["lineage"], (ads["lineage"] > 0) & (seeker["lineage"] > 0))
    other_occupation = np.zeros(len(rows), np.bool_)
    for job in filter(None, seeker["other_occupations"]):
        other_occupation |= ads["lineage"][:, 2] == job
    education = seeker["education"] - ads["education"]
    experience = np.log1p(seeker["experience_months"]) - np.log1p(ads["experience_months"])
    wage = np.log1p(ads["wage"]) - np.log1p(seeker["wage"])
    today = _UNKNOWN if query.at is None else np.float32(query.at)
    return Fit(
        nearness=2.5 - log_km / 4,
        distance_ratio=spare_distance / 2,
        distance_met=_reached(spare_distance),
        remote=ads["remote"],
        skills_cosine=skills,
        skills_covered=np.where((asked > 0) & (len(query.skills.ids) > 0), covered, _UNKNOWN),
        sector_met=tree[:, 0],
        domain_met=tree[:, 1],
        occupation_met=tree[:, 2],
        other_occupation=other_occupation,
        education_gap=education / 3,
        education_met=_reached(education),
        experience_gap=experience / 3,
        experience_met=_reached(experience),
        contract_met=_met(
            ads["contracts"] & seeker["contracts"] > 0,
            (ads["contracts"] > 0) & (seeker["contracts"] > 0),
        ),
        languages_met=_holds_all(seeker["languages"], ads["languages"]),
        licences_met=_holds_all(seeker["licences"], ads["licences"]),
        wage_gap=np.clip(wage * 4, -3, 3),
        wage_met=_reached(wage),
        hours_fit=1 / (1 + np.abs(ads["hours"] - seeker["hours"]) / 5),
        past_words=overlap(segment.words, rows, query.past_words),
        past_tokens=overlap(segment.tokens, rows, query.past_tokens),
        past_freshness=np.full(len(rows), _freshness(today - seeker["last_active"])),
        ad_freshness=_freshness(today - ads["opens"]),
    )


def pair_features(query: Query, segment: Segment, rows: Integers) -> Floats:
    """[rows, PAIR_FEATURES], as the reranker reads them: 0 where unknown."""
    features = np.array(fit_of(query, segment, rows), np.float32)
    features[np.isnan(features)] = 0
    return features.T


def _met(holds: Array, known: Array) -> Floats:
    return np.where(known, holds * np.float32(2) - 1, _UNKNOWN)


def _reached(surplus: Array) -> Floats:
    return np.sign(surplus + np.float32(1e-6))


def _holds_all(held: np.uint64, asked: Array) -> Floats:
    """A seeker who lists nothing may have nothing or may not have said: half a miss."""
    return _met(asked & ~held == 0, asked > 0) * np.float32(1 if held else 0.5)


def _freshness(days: Array) -> Floats:
    """1 on the day, falling towards 0."""
    return 1 / (1 + np.log1p(np.maximum(days, 0) / 7))
