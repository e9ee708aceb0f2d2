"""What seekers do with a ranked list of ads: a position-based click model, then the funnel."""

from dataclasses import dataclass

import numpy as np

from muse_jobs.numeric.arrays import Array, Doubles
from muse_training.datasets.simulation.matching import (
    APPLICANTS_CAUTION,
    NOISE_SCALE,
    acceptance,
    appeal,
    gone_astray,
)
from muse_training.datasets.simulation.occupations import Occupations

NO_RATING = -1
IMPRESSION = np.dtype(
    [
        ("seeker", "i4"),
        ("ad", "i4"),
        ("day", "i4"),
        ("position", "i2"),
        ("clicked", "?"),
        ("dismissed", "?"),
        ("applied", "?"),
        ("hired", "?"),
        ("rating", "i1"),
    ]
)

_POSITION_BIAS = 0.7
# In appeal as the seeker feels it. An ad worth applying to is always worth a click.
_WORTH_A_CLICK, _WORTH_APPLYING, _UNWELCOME = 1.0, 1.3, 0.7
_CATCHINESS = 0.25
_BLIND_APPEAL = 0.7
_RATING_POINTS = 7
# The chances that a seeker takes the trouble, and that the best of applicants is hired.
_APPLIES, _DISMISSES, _RATES, _HIRES = 0.35, 0.15, 0.03, 0.15


def examination(length: int) -> Doubles:
    """The chance that a seeker looks at each position of a list."""
    return np.arange(1.0, length + 1) ** -_POSITION_BIAS


@dataclass(frozen=True)
class Behaviour:
    """It follows the day's tastes, which are in `jobs.fashions` and in the seekers."""

    jobs: Occupations
    noise: float

    def worth(self, seekers: Array, ads: Array) -> Doubles:
        """[seekers, ads]: how much each truly wants to apply, with no noise."""
        caution = APPLICANTS_CAUTION * acceptance(seekers, ads, self.jobs)
        return appeal(seekers, ads, self.jobs) + caution

    def react(self, seekers: Array, lists: Array, rng: np.random.Generator) -> Array:
        """[seekers, positions]: an impression of each ad, without its seeker, ad and day.

        A catchy ad draws more clicks, and exactly as many applications as it would if it were not.
        """
        felt, accepted = appeal(seekers, lists, self.jobs), acceptance(seekers, lists, self.jobs)
        felt[gone_astray(len(seekers), self.noise, rng)] = _BLIND_APPEAL
        felt += NOISE_SCALE * self.noise * rng.logistic(size=lists.shape)

        def chance(of: Doubles | float) -> Array:
            return rng.random(lists.shape) < of

        examined = chance(examination(lists.shape[1]))
        clicked = examined & (felt + _CATCHINESS * lists["catchy"] > _WORTH_A_CLICK)
        wanted = examined & (felt + APPLICANTS_CAUTION * accepted > _WORTH_APPLYING)
        ratings = np.clip(np.round(_RATING_POINTS * felt), 0, 10)
        impressions = np.zeros(lists.shape, IMPRESSION)
        impressions["position"] = 1 + np.arange(lists.shape[1])
        impressions["clicked"] = clicked
        impressions["dismissed"] = examined & (felt < _UNWELCOME) & chance(_DISMISSES)
        impressions["applied"] = clicked & wanted & chance(_APPLIES)
        impressions["hired"] = impressions["applied"] & chance(_HIRES * accepted)
        impressions["rating"] = np.where(examined & chance(_RATES), ratings, NO_RATING)
        return impressions
