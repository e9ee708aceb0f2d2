"""Who searches, and who visits the site, on which day."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from muse_jobs.numeric.arrays import Integers

# The paper's sparsity: a hire for one seeker in five; 80% never apply, and 95% fewer than four
# times; 1.07 applications a seeker.
_HIRED_SHARE = 0.21
_APPLICANT_SHARES = (0.8, 0.15, 0.05)
_KEEN_EXTRA_APPLICATIONS = 15
_SPELL_DAYS = 90


@dataclass(frozen=True)
class Plan:
    """Seekers and their days, in order of day."""

    seekers: Integers
    days: Integers

    @classmethod
    def of(cls, seekers: Integers, days: Integers) -> Self:
        return cls(seekers[np.argsort(days, kind="stable")], np.sort(days))

    def on(self, day: int) -> Integers:
        return self.seekers[slice(*self.days.searchsorted([day, day + 1]))]


@dataclass(frozen=True)
class Plans:
    applications: Plan
    hires: Plan
    visits: Plan

    @classmethod
    def draw(cls, seekers: int, visits: float, days: range, rng: np.random.Generator) -> Self:
        """A seeker applies and visits during one spell, and a hire ends it.

        `visits` is the mean for a seeker. Many make none, and a few make many.
        """
        habit = rng.choice(3, seekers, p=_APPLICANT_SHARES)
        keen = 3 + rng.geometric(1 / _KEEN_EXTRA_APPLICATIONS, seekers)
        counts = np.choose(habit, [0, rng.choice([1, 2, 3], seekers, p=[0.55, 0.3, 0.15]), keen])
        ends = rng.integers(days.start, days.stop, seekers)
        hired = rng.random(seekers) < _HIRED_SHARE

        def in_spells(counts: Integers) -> Plan:
            who = np.repeat(np.arange(len(counts)), counts)
            when = ends[who] - rng.integers(0, _SPELL_DAYS, len(who))
            # A spell that would start before the records do is moved to run past their end.
            still_looking = (when >= days.start) | ~hired[who]
            when = days.start + (when - days.start) % len(days)
            return Plan.of(who[still_looking], when[still_looking])

        return cls(
            applications=in_spells(counts),
            hires=Plan.of(np.flatnonzero(hired), ends[hired]),
            # With no visits nothing is drawn, so the rest of the market keeps its seed.
            visits=in_spells(rng.geometric(1 / (1 + visits), seekers if visits else 0) - 1),
        )
