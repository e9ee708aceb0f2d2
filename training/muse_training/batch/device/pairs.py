"""The pair features of `muse_jobs.features.pairs`, for a block of seekers at once.

A seeker's fields are [seekers, 1] and an ad's are [seekers, candidates]. Unknown is NaN in a float
and 0 in an integer.
"""

import math
from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor

from muse_jobs.numeric.arrays import Array
from muse_training.batch.device.tensors import upload

_EARTH_RADIUS_KM, _NEARBY_KM, _USUAL_KM, _RECENT_DAY = 6371.0088, 5.0, 30.0, 20_000
_OCCUPATION_PATH = "lineage"
OVERLAPS = {
    "skills": {"skills": "skills_cosine"},
    "words": {"past_words": "past_words", "words": "words_cosine"},
    "categorical": {"past_categorical": "past_tokens", "categorical": "categorical_cosine"},
}
"""For each bag of an ad: the seeker's bags that meet it, and the pair feature that each gives."""
Fields = Mapping[str, Tensor]


def fields_of(dense: Array, skills: Array, device: torch.device) -> dict[str, Tensor]:
    """A tensor for each dense feature. `skills` has the offsets of the rows' skills."""
    columns = {name: dense[name] for name in dense.dtype.names or ()}
    columns["skills"] = np.diff(skills).astype(np.float32)
    return {name: upload(column, device) for name, column in columns.items()}


def pair_features(
    seeker: Fields, ad: Fields, overlaps: Fields, at: int | None
) -> dict[str, Tensor]:
    """By their names in a model's signature. Some broadcast to [seekers, candidates]."""
    covered = overlaps["skills_cosine"] * (seeker["skills"] / ad["skills"].clamp(min=1)).sqrt()
    own_path, path = seeker[_OCCUPATION_PATH], ad[_OCCUPATION_PATH]
    sector, domain, job = _met(own_path == path, (own_path != 0) & (path != 0)).unbind(-1)
    is_other = (seeker["other_occupations"] == path[..., 2:]).any(-1) & (path[..., 2] != 0)
    return {
        **overlaps,
        **_distances(seeker, ad),
        **_criteria(seeker, ad),
        "skills_covered": covered.masked_fill(seeker["skills"] * ad["skills"] == 0, math.nan),
        "sector_met": sector,
        "domain_met": domain,
        "occupation_met": job,
        "other_occupation": is_other.float(),
        "past_freshness": _freshness(seeker["last_active"], at),
        "ad_freshness": _freshness(ad["opens"], at),
        "past_words_alone": overlaps["past_words"].masked_fill(seeker["has_words"], 0),
        "recency": (ad["opens"] - _RECENT_DAY) / 1_000,
    }


def _distances(seeker: Fields, ad: Fields) -> dict[str, Tensor]:
    cosines = (seeker["position"] * ad["position"]).sum(-1).clamp(-1, 1)
    one_plus_km = (_EARTH_RADIUS_KM * cosines.arccos() + 1).float()
    log_km = one_plus_km.log()
    surplus = _log(seeker["max_distance_km"]) - log_km
    proximity = -((one_plus_km + (_NEARBY_KM - 1)) / (_NEARBY_KM + _USUAL_KM)).log()
    return {
        "nearness": 2.5 - log_km / 4,
        "distance_ratio": surplus / 2,
        "distance_met": _reached(surplus),
        "remote": ad["remote"],
        "proximity": proximity.masked_fill((ad["remote"] == 1) & ~(proximity > 0), 0),
    }


def _criteria(seeker: Fields, ad: Fields) -> dict[str, Tensor]:
    education = seeker["education"] - ad["education"]
    experience = _log(seeker["experience_months"]) - _log(ad["experience_months"])
    wanted, offered = seeker["contracts"], ad["contracts"]
    wage = _log(ad["wage"]) - _log(seeker["wage"])
    return {
        "education_gap": education / 3,
        "education_met": _reached(education),
        "experience_gap": experience / 3,
        "experience_met": _reached(experience),
        "contract_met": _met(wanted & offered != 0, (wanted != 0) & (offered != 0)),
        "languages_met": _holds_all(seeker["languages"], ad["languages"]),
        "licences_met": _holds_all(seeker["licences"], ad["licences"]),
        "wage_gap": (wage * 4).clamp(-3, 3),
        "wage_met": _reached(wage),
        "hours_fit": 1 / (1 + (ad["hours"] - seeker["hours"]).abs() / 5),
        "full_time_met": 1 - 2 * (ad["full_time"] - seeker["full_time"]).abs(),
    }


def _log(values: Tensor) -> Tensor:
    """Not `log1p`: the usual kernel rounds the sum first, and a threshold follows."""
    return (1 + values).log()


def _freshness(days: Tensor, at: int | None) -> Tensor:
    return 1 / (1 + _log((((math.nan if at is None else at) - days) / 7).clamp(min=0)))


def _met(holds: Tensor, known: Tensor) -> Tensor:
    return (2 * holds.float() - 1).masked_fill(~known, math.nan)


def _reached(surplus: Tensor) -> Tensor:
    return _met(surplus > -1e-6, ~surplus.isnan())


def _holds_all(held: Tensor, asked: Tensor) -> Tensor:
    return _met(asked & ~held == 0, asked != 0) * (0.5 + 0.5 * (held != 0).float())
