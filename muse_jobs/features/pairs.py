"""Pair features: how well each of some ads fits one seeker.

To add one, declare it in `Fit` and compute it in `_compare`. A model names the pair features that
it reads, so an older one is not given the new one. For the same reason, never change what an
existing name computes.
"""

import math
from dataclasses import dataclass
from functools import cache
from typing import Annotated, Any, NamedTuple, Protocol

import numpy as np
from scipy.sparse import csr_array

from muse_jobs.features.bags import Terms, overlap
from muse_jobs.features.columns import CATEGORICAL, DATED_HISTORY, HISTORY, Needs, both
from muse_jobs.features.dense import OCCUPATION_PATH
from muse_jobs.features.geography import EARTH_RADIUS_KM
from muse_jobs.numeric.arrays import Array, Floats, Integers
from muse_jobs.numeric.kernels import kernel
from muse_jobs.schema.columns import ADS, SEEKERS
from muse_jobs.schema.stored_names import stored_name

_SEEKER_CATEGORIES, _AD_CATEGORIES = (
    tuple(name for name in CATEGORICAL if name in {each.name for each in schema.columns})
    for schema in (SEEKERS, ADS)
)
NEARBY_KM, USUAL_KM = 5.0, 30.0
RECENT_DAY = 20_000
"""Days that are counted from this one leave float32 some room for fractions."""


class Fit(NamedTuple):
    """Each pair feature, with the columns that it needs. A field holds one value for each ad.

    A field that ends in `_met` is 1 or -1. NaN means that one side did not say.
    """

    nearness: Annotated[Array, both("latitude")]
    """Positive, and falling with the logarithm of the distance."""
    distance_ratio: Annotated[Array, Needs(("max_distance_km",), ("latitude",))]
    distance_met: Annotated[Array, Needs(("max_distance_km",), ("latitude",))]
    remote: Annotated[Array, Needs(ads=("remote",))]
    skills_cosine: Annotated[Array, both("skills")]
    skills_covered: Annotated[Array, both("skills")]
    """The share of the ad's skills that the seeker has."""
    sector_met: Annotated[Array, both("occupation")]
    domain_met: Annotated[Array, both("occupation")]
    occupation_met: Annotated[Array, both("occupation")]
    other_occupation: Annotated[Array, Needs(("other_occupations",), ("occupation",))]
    education_gap: Annotated[Array, both("education")]
    education_met: Annotated[Array, both("education")]
    experience_gap: Annotated[Array, both("experience_months")]
    experience_met: Annotated[Array, both("experience_months")]
    contract_met: Annotated[Array, Needs(("contracts",), ("contract",))]
    languages_met: Annotated[Array, Needs(ads=("languages",))]
    licences_met: Annotated[Array, Needs(ads=("licences",))]
    wage_gap: Annotated[Array, both("wage")]
    wage_met: Annotated[Array, both("wage")]
    hours_fit: Annotated[Array, both("hours")]
    full_time_met: Annotated[Array, Needs(("hours",), ("full_time", "hours"))]
    past_words: Annotated[Array, Needs((HISTORY,), ("title", "text"))]
    """The mean cosine between the ad's words and those of the seeker's past ads."""
    past_categorical: Annotated[Array, Needs((HISTORY,), _AD_CATEGORIES)]
    past_freshness: Annotated[Array, Needs(seekers=(DATED_HISTORY,))]
    ad_freshness: Annotated[Array, Needs(ads=("opens",))]
    words_cosine: Annotated[Array, Needs(("title", "text"), ("title", "text"))]
    categorical_cosine: Annotated[Array, Needs(_SEEKER_CATEGORIES, _AD_CATEGORIES)]
    past_words_alone: Annotated[Array, Needs((HISTORY,), ("title", "text"))]
    """As `past_words` for a seeker with no words of their own, and else 0."""
    proximity: Annotated[Array, both("latitude")]
    """As `nearness`, but 0 at a usual distance, so that an unknown one counts as that."""
    recency: Annotated[Array, Needs(ads=("opens",))]
    """It rises with the day on which the ad opened, even if the query has no day."""


PAIR_FEATURE_NEEDS: dict[str, Needs] = {
    stored_name(name): hint.__metadata__[0] for name, hint in Fit.__annotations__.items()
}
PAIR_FEATURES = tuple(PAIR_FEATURE_NEEDS)
"""The names of those that a model reads if it starts from the prior."""
FROM_SCRATCH = PAIR_FEATURES[: PAIR_FEATURES.index("words_cosine")]
"""With many pairs, the towers learn what the others say."""
_PRIORS_OWN = frozenset(PAIR_FEATURES) - frozenset(FROM_SCRATCH)
_FIT = np.dtype([(name, np.float32) for name in Fit._fields])


@dataclass(frozen=True, match_args=False)
class Seeker(Protocol):
    """What pair features read of a query."""

    dense: np.void
    skills: Terms
    words: Terms
    categorical: Terms
    past_words: Terms
    past_categorical: Terms
    at: int | None


@dataclass(frozen=True, match_args=False)
class Ads(Protocol):
    """What pair features read of a segment."""

    dense: Array
    skills: csr_array
    words: csr_array
    categorical: csr_array


def fit_of(seeker: Seeker, ads: Ads, rows: Integers) -> Fit:
    return Fit(*_fits(seeker, ads, rows).T)


def pair_features(
    seeker: Seeker, ads: Ads, rows: Integers, names: tuple[str, ...], out: Floats | None = None
) -> Floats:
    """[rows, names], as a reranker reads them: 0 where unknown."""
    features = np.empty((len(rows), len(names)), np.float32) if out is None else out
    _copy_known(
        _fits(seeker, ads, rows, not _PRIORS_OWN.isdisjoint(names)), _positions(names), features
    )
    return features


@cache
def _positions(names: tuple[str, ...]) -> Integers:
    return np.array([PAIR_FEATURES.index(name) for name in names], np.int64)


def _fits(seeker: Seeker, ads: Ads, rows: Integers, for_the_prior: bool = True) -> Floats:
    rows = np.ascontiguousarray(rows, np.int64)
    fits = np.empty((len(rows), len(PAIR_FEATURES)), np.float32)
    _compare(
        seeker.dense,
        # Gathering the rows first lets the processor wait for many reads of memory at once.
        ads.dense.take(rows),
        len(seeker.skills.ids),
        len(seeker.words.ids),
        ads.skills.indptr,
        rows,
        overlap(ads.skills, rows, seeker.skills),
        overlap(ads.words, rows, seeker.past_words),
        overlap(ads.categorical, rows, seeker.past_categorical),
        overlap(ads.words, rows, seeker.words),
        overlap(ads.categorical, rows, seeker.categorical),
        math.nan if seeker.at is None else float(seeker.at),
        for_the_prior,
        fits.view(_FIT).reshape(-1),
    )
    return fits


def _met(holds: bool, known: bool) -> float:
    return 2.0 * holds - 1 if known else math.nan


def _reached(surplus: float) -> float:
    return _met(surplus > -1e-6, not math.isnan(surplus))


def _holds_all(held: int, asked: int) -> float:
    """A seeker who lists nothing may not have said, so that counts as half a miss."""
    return _met(asked & ~held == 0, asked > 0) * (1 if held else 0.5)


def _same_node(seeker: Any, ad: Any, level: int) -> float:
    own, wanted = seeker[OCCUPATION_PATH][level], ad[OCCUPATION_PATH][level]
    return _met(own == wanted, own > 0 and wanted > 0)


def _log1p(value: float) -> float:
    """Several times as fast as `np.log1p`, and exact enough for a feature."""
    return np.log(np.float32(1 + value))


def _freshness(days: float) -> float:
    """1 on the day, falling towards 0."""
    return 1.0 if days < 0 else 1 / (1 + _log1p(days / 7))


@kernel(_met, _reached, _holds_all, _same_node, _log1p, _freshness)
def _compare(
    seeker: Any,
    ads: Array,
    skills_held: int,
    words_held: int,
    skill_offsets: Integers,
    rows: Integers,
    skills_cosines: Floats,
    past_words: Floats,
    past_categorical: Floats,
    words_cosines: Floats,
    categorical_cosines: Floats,
    today: float,
    for_the_prior: bool,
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
        km = EARTH_RADIUS_KM * np.arccos(np.maximum(np.minimum(cosine, 1), -1))
        log_km = _log1p(km)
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
            if job and job == ad[OCCUPATION_PATH][2]:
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
        fit["full_time_met"] = 1 - 2 * abs(ad["full_time"] - seeker["full_time"])

        fit["past_words"] = past_words[number]
        fit["past_categorical"] = past_categorical[number]
        fit["past_freshness"] = past_freshness
        fit["ad_freshness"] = _freshness(today - ad["opens"])
        fit["past_words_alone"] = 0 if words_held else past_words[number]
        if not for_the_prior:
            continue
        proximity = -_log1p((km - USUAL_KM) / (NEARBY_KM + USUAL_KM))
        fit["proximity"] = 0 if ad["remote"] == 1 and not proximity > 0 else proximity
        fit["recency"] = (ad["opens"] - RECENT_DAY) / 1_000
        fit["words_cosine"] = words_cosines[number]
        fit["categorical_cosine"] = categorical_cosines[number]


@kernel()
def _copy_known(fits: Floats, columns: Integers, out: Floats) -> None:
    for row in range(len(fits)):
        for place in range(len(columns)):
            value = fits[row, np.uint64(columns[place])]
            out[row, place] = 0 if np.isnan(value) else value
