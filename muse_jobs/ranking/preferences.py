"""The preference-based system: a weighted sum of how well an ad meets each criterion."""

from typing import Annotated

import numpy as np
from pydantic import BaseModel, Field

from muse_jobs.features.pairs import Fit, fit_of
from muse_jobs.index.query import Query
from muse_jobs.index.segment import Segment
from muse_jobs.numeric.arrays import Floats, Integers

Weight = Annotated[float, Field(ge=0, allow_inf_nan=False)]


class Preferences(BaseModel, frozen=True, extra="forbid"):
    """The weight of each criterion."""

    occupation: Weight = 4.0
    mobility: Weight = 3.0
    skills: Weight = 2.0
    wage: Weight = 1.0
    contract: Weight = 1.0
    hours: Weight = 1.0
    education: Weight = 0.5
    experience: Weight = 0.5
    languages: Weight = 0.5
    licences: Weight = 0.5

    def score(self, query: Query, segment: Segment, rows: Integers) -> Floats:
        weights = np.array(list(vars(self).values()), np.float32)
        return (criteria(fit_of(query, segment, rows)) * weights).sum(axis=1)


def criteria(fit: Fit) -> Floats:
    """[ads, criteria] in the order of `Preferences`: from 0 to 1, and a half where unknown."""
    similarity = (fit.sector_met + fit.domain_met + 2 * fit.occupation_met + 4) / 8
    # Distance is judged against the seeker's own limit. With no limit, nearer is better.
    mobility = np.where(
        np.isnan(fit.distance_ratio), fit.nearness / 2.5, 0.7 + 1.5 * fit.distance_ratio
    )
    met = fit.contract_met, fit.education_met, fit.experience_met, fit.full_time_met
    contract, education, experience, full_time = ((each + 1) / 2 for each in met)
    values = {
        "occupation": np.where(fit.other_occupation, np.fmax(similarity, 0.75), similarity),
        "mobility": np.where(fit.remote == 1, 1, mobility),
        "skills": fit.skills_covered,
        "wage": 1 + fit.wage_gap,
        "contract": contract,
        "hours": np.where(np.isnan(fit.hours_fit), full_time, fit.hours_fit),
        "education": education,
        "experience": experience,
        # An ad that names none requires none.
        "languages": ~(fit.languages_met < 0),
        "licences": ~(fit.licences_met < 0),
    }
    stacked = np.stack([values[name] for name in Preferences.model_fields], axis=1)
    return np.nan_to_num(stacked.clip(0, 1), nan=0.5).astype(np.float32)
