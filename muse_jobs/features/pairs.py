"""Pair features: how well each of some ads fits one seeker.

To add one, declare it in `Fit` and compute it in `_compare`. A model names the pair features that
it reads, so an older one is not given the new one. For the same reason, never change what an
existing name computes.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Annotated, Any, NamedTuple, Protocol

import numpy as np
from scipy.sparse import csr_array

from muse_jobs.features.bags import Terms, overlap
from muse_jobs.features.columns import CATEGORICAL, DATED_HISTORY, HISTORY, Needs, both
from muse_jobs.features.dense import DENSE, OCCUPATION_PATH, OTHER_OCCUPATIONS
from muse_jobs.features.geography import EARTH_RADIUS_KM
from muse_jobs.numeric.arrays import Array, Doubles, Floats, Integers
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
_KM, _WAGE, _EXPERIENCE, _WEEKS, _FROM_USUAL = range(5)
"""The measures whose logarithms are compared."""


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


Parts = Sequence[tuple[Ads, Integers]]
"""Some rows of each of some segments."""


def fit_of(seeker: Seeker, ads: Ads, rows: Integers) -> Fit:
    return Fit(*_fits(seeker, [(ads, rows)]).T)


def pair_features(
    seeker: Seeker, parts: Parts, names: tuple[str, ...], out: Floats | None = None
) -> Floats:
    """[rows, names], as a reranker reads them: 0 where unknown."""
    fits = _fits(seeker, parts, not _PRIORS_OWN.isdisjoint(names))
    features = np.empty((len(fits), len(names)), np.float32) if out is None else out
    _copy_known(fits, _positions(names), features)
    return features


@cache
def _positions(names: tuple[str, ...]) -> Integers:
    return np.array([PAIR_FEATURES.index(name) for name in names], np.int64)


def _fits(seeker: Seeker, parts: Parts, for_the_prior: bool = True) -> Floats:
    """Logarithms are taken between two kernels, since NumPy takes sixteen at a time."""
    parts = [(ads, np.ascontiguousarray(rows, np.int64)) for ads, rows in parts]
    count, start = sum(len(rows) for _, rows in parts), 0
    today = math.nan if seeker.at is None else float(seeker.at)
    dense, skills_asked = np.empty(count, DENSE), np.empty(count, np.int32)
    for ads, rows in parts:
        ads.dense.take(rows, out=dense[start : start + len(rows)], mode="clip")
        _lengths(ads.skills.indptr, rows, skills_asked[start:])
        start += len(rows)
    cosines, measures = _measure(seeker.dense, dense, today)
    measures[_KM, :count] = EARTH_RADIUS_KM * np.arccos(cosines) + 1
    measures[_FROM_USUAL] = (measures[_KM] + (NEARBY_KM - 1)) / (NEARBY_KM + USUAL_KM)
    skills, words, categorical = (
        [(getattr(ads, name), rows) for ads, rows in parts]
        for name in ("skills", "words", "categorical")
    )
    fits = np.empty((count, len(PAIR_FEATURES)), np.float32)
    _compare(
        seeker.dense,
        dense,
        np.log(measures, out=measures),
        len(seeker.skills.ids),
        len(seeker.words.ids),
        skills_asked,
        overlap(skills, seeker.skills),
        overlap(words, seeker.past_words),
        overlap(categorical, seeker.past_categorical),
        overlap(words, seeker.words),
        overlap(categorical, seeker.categorical),
        for_the_prior,
        fits.view(_FIT).reshape(-1),
    )
    return fits


@kernel()
def _lengths(offsets: Integers, rows: Integers, out: Integers) -> None:
    for number, row in enumerate(rows):
        out[number] = offsets[row + 1] - offsets[row]


def _weeks_since(day: float, today: float) -> float:
    return 0.0 if day > today else (today - day) / 7


@kernel(_weeks_since)
def _measure(seeker: Any, ads: Array, today: float) -> tuple[Doubles, Floats]:
    """The cosine to each ad, and [measures, ads + 1] as one plus each. The seeker's come last."""
    cosines, measures = np.empty(len(ads)), np.empty((_FROM_USUAL + 1, len(ads) + 1), np.float32)
    x, y, z = seeker["position"]
    for number in range(len(ads)):
        ad = ads[number]
        cosine = x * ad["position"][0] + y * ad["position"][1] + z * ad["position"][2]
        cosines[number] = 1.0 if cosine > 1 else -1.0 if cosine < -1 else cosine
        measures[_WAGE, number] = 1 + ad["wage"]
        measures[_EXPERIENCE, number] = 1 + ad["experience_months"]
        measures[_WEEKS, number] = 1 + _weeks_since(ad["opens"], today)
    measures[_KM, -1], measures[_WAGE, -1] = 1 + seeker["max_distance_km"], 1 + seeker["wage"]
    measures[_EXPERIENCE, -1] = 1 + seeker["experience_months"]
    measures[_WEEKS, -1] = 1 + _weeks_since(seeker["last_active"], today)
    return cosines, measures


def _met(holds: bool, known: bool) -> float:
    return 2.0 * holds - 1 if known else math.nan


def _reached(surplus: float) -> float:
    return _met(surplus > -1e-6, not math.isnan(surplus))


def _holds_all(held: int, asked: int) -> float:
    """A seeker who lists nothing may not have said, so that counts as half a miss."""
    return _met(asked & ~held == 0, asked > 0) * (1 if held else 0.5)


def _same_node(seeker: Any, ad: Any, level: int) -> float:
    own, wanted = seeker[OCCUPATION_PATH][level], ad[OCCUPATION_PATH][level]
    return _met(own == wanted, (own > 0) & (wanted > 0))


@kernel(_met, _reached, _holds_all, _same_node)
def _compare(
    seeker: Any,
    ads: Array,
    logs: Floats,
    skills_held: int,
    words_held: int,
    skills_asked: Integers,
    skills_cosines: Floats,
    past_words: Floats,
    past_categorical: Floats,
    words_cosines: Floats,
    categorical_cosines: Floats,
    for_the_prior: bool,
    out: Array,
) -> None:
    log_reach, log_wage, log_experience = logs[_KM, -1], logs[_WAGE, -1], logs[_EXPERIENCE, -1]
    past_freshness = 1 / (1 + logs[_WEEKS, -1])
    for number in range(len(ads)):
        ad, fit, asked, log_km = ads[number], out[number], skills_asked[number], logs[_KM, number]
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
        job, is_other = ad[OCCUPATION_PATH][2], False
        for place in range(OTHER_OCCUPATIONS):
            is_other |= seeker["other_occupations"][place] == job
        fit["other_occupation"] = is_other & (job > 0)

        education = seeker["education"] - ad["education"]
        fit["education_gap"], fit["education_met"] = education / 3, _reached(education)
        experience = log_experience - logs[_EXPERIENCE, number]
        fit["experience_gap"], fit["experience_met"] = experience / 3, _reached(experience)
        wanted, offered = seeker["contracts"], ad["contracts"]
        fit["contract_met"] = _met(wanted & offered > 0, (wanted > 0) & (offered > 0))
        fit["languages_met"] = _holds_all(seeker["languages"], ad["languages"])
        fit["licences_met"] = _holds_all(seeker["licences"], ad["licences"])
        wage = logs[_WAGE, number] - log_wage
        fit["wage_gap"], fit["wage_met"] = np.maximum(np.minimum(wage * 4, 3), -3), _reached(wage)
        fit["hours_fit"] = 1 / (1 + abs(ad["hours"] - seeker["hours"]) / 5)
        fit["full_time_met"] = 1 - 2 * abs(ad["full_time"] - seeker["full_time"])

        fit["past_words"] = past_words[number]
        fit["past_categorical"] = past_categorical[number]
        fit["past_freshness"] = past_freshness
        fit["ad_freshness"] = 1 / (1 + logs[_WEEKS, number])
        fit["past_words_alone"] = 0 if words_held else past_words[number]
        if not for_the_prior:
            continue
        proximity = -logs[_FROM_USUAL, number]
        fit["proximity"] = 0 if ad["remote"] == 1 and not proximity > 0 else proximity
        fit["recency"] = (ad["opens"] - RECENT_DAY) / 1_000
        fit["words_cosine"] = words_cosines[number]
        fit["categorical_cosine"] = categorical_cosines[number]


@kernel()
def _copy_known(fits: Floats, columns: Integers, out: Floats) -> None:
    is_in_order = (columns == np.arange(len(columns))).all()  # It is then copied by vectors.
    for row in range(len(fits)):
        for place in range(len(columns)):
            value = fits[row, place] if is_in_order else fits[row, np.uint64(columns[place])]
            out[row, place] = np.float32(0) if np.isnan(value) else value
