"""The true rule by which seekers and ads meet.

It is no inner product. A seeker comes across a handful of ads and judges each by its worst point,
and an employer turns down anyone who lacks something that the ad requires.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.optimize import bisect

from muse_jobs.numeric.arrays import Array, Doubles, Integers, Mask
from muse_training.datasets.simulation.occupations import Occupations
from muse_training.datasets.simulation.towns import Towns

SEEN = 32
"""How many ads a search comes across."""
_SCOPES = (0.5, 0.15, 0.15, 0.15, 0.05)
"""The chance that it looks in the seeker's job, their other job, their domain, sector, or all."""
_REMOTE_SHARE = 0.04
_STEEPEST_TILT = 50.0
APPLICANTS_CAUTION = 0.3
"""How much an employer's likely answer weighs with a seeker who thinks of applying."""
NOISE_SCALE = 0.4


@dataclass(frozen=True)
class Board:
    """The open ads, one a post, in order of town and job. Remote ads form one last town."""

    ads: Array
    towns: Towns
    jobs: Occupations

    @staticmethod
    def keys(ads: Array, towns: Towns, jobs: Occupations) -> Integers:
        return np.where(ads["remote"], len(towns), ads["town"]) * len(jobs) + ads["job"]

    @cached_property
    def _starts(self) -> Integers:
        cells = np.arange((len(self.towns) + 1) * len(self.jobs) + 1)
        return self.keys(self.ads, self.towns, self.jobs).searchsorted(cells)

    def browse(self, seekers: Array, rng: np.random.Generator) -> tuple[Integers, Mask]:
        """[seekers, SEEN]: rows of `ads`, and whether each look found an ad at all."""
        jobs, shape = self.jobs, (len(seekers), SEEN)
        job, other = seekers["job"], seekers["other_job"]
        spans = [
            (job, job + 1),
            (other, other + 1),
            tuple(edge[job] for edge in jobs.relatives(jobs.domains)),
            tuple(edge[job] for edge in jobs.relatives(jobs.sectors)),
            (job * 0, job * 0 + len(jobs)),
        ]
        scope = rng.choice(len(_SCOPES), shape, p=_SCOPES)
        towns = self.towns.commutes(seekers["town"], SEEN, rng)
        towns[jobs.desk[job][:, None] & (rng.random(shape) < _REMOTE_SHARE)] = len(self.towns)
        first, after = (
            self._starts[towns * len(jobs) + np.take_along_axis(np.stack(edges, 1), scope, 1)]
            for edges in zip(*spans, strict=True)
        )
        rows = first + (rng.random(shape) * (after - first)).astype(np.int64)
        return np.minimum(rows, len(self.ads) - 1), after > first


def kilometres(seekers: Array, ads: Array) -> Doubles:
    return np.linalg.norm(ads["place"] - seekers["place"], axis=-1) * ~ads["remote"]


def kinship(seekers: Array, ads: Array, jobs: Occupations) -> Doubles:
    wanted, offered = seekers["job"], ads["job"]
    return np.select(
        [
            offered == wanted,
            offered == seekers["other_job"],
            jobs.domains[offered] == jobs.domains[wanted],
            jobs.sectors[offered] == jobs.sectors[wanted],
        ],
        [1.0, 0.8, 0.6, 0.4],
        0.15,
    )


def appeal(seekers: Array, ads: Array, jobs: Occupations) -> Doubles:
    """[seekers, SEEN]: mostly the worst of the criteria, each from 0 to 1, and any fashion."""
    seekers = seekers[:, None]
    criteria = np.stack(
        [
            kinship(seekers, ads, jobs),
            1 / (1 + (kilometres(seekers, ads) / seekers["mobility_km"]) ** 2),
            1 / (1 + np.exp((seekers["log_wage"] - ads["log_wage"] - 0.12) / 0.08)),
            np.where(ads["contracts"] & seekers["contracts"], 1.0, 0.35),
            1 - np.abs(ads["hours"] - seekers["hours"]) / 25,
            np.where(ads["shift"] == seekers["shift"], 1.0, 0.55),
        ]
    )
    fashion = jobs.fashions.bonus(jobs.sectors[seekers["job"]], ads)
    return criteria.min(axis=0) + 0.5 * criteria.mean(axis=0) + fashion


def acceptance(seekers: Array, ads: Array, jobs: Occupations) -> Doubles:
    """[seekers, SEEN]: what the employer makes of the seeker, from 0 to 1."""
    seekers = seekers[:, None]
    same_skill = jobs.skills[:, None] == jobs.skills[None]  # [job, job, slot]
    comparable = (same_skill << np.arange(same_skill.shape[-1])).sum(axis=-1).astype(np.uint32)
    held = ads["skills"] & seekers["skills"] & comparable[seekers["job"], ads["job"]]
    skilled = (np.bitwise_count(held) + 0.5) / (np.bitwise_count(ads["skills"]) + 1.0)
    lacks = (
        (ads["licences"] & ~seekers["licences"] > 0)
        | (ads["languages"] & ~seekers["languages"] > 0)
        | (ads["education"] > seekers["education"] + 1)
        | (ads["experience"] > 2 * seekers["experience"] + 6)
    )
    return np.where(lacks, 0.0, 0.5 + 0.5 * np.sqrt(skilled))


@dataclass(frozen=True)
class Searches:
    """Some seekers' looks at the board, with a utility for each; -inf where no ad was found."""

    rows: Integers
    utilities: Doubles
    log_wages: Doubles

    def taken(self, values: Array, tilts: Doubles | float) -> Array:
        """The value of the look that each seeker takes, when `tilts` penalises an ad's log wage."""
        choices = (self.utilities - np.reshape(tilts, (-1, 1)) * self.log_wages).argmax(axis=1)
        return values[np.arange(len(values)), choices]


def gone_astray(count: int, noise: float, rng: np.random.Generator) -> Mask:
    """Who looks anywhere and chooses blindly. At a `noise` of 1, everyone does."""
    return rng.random(count) < noise**4


def look_around(
    board: Board, seekers: Array, noise: float, rng: np.random.Generator
) -> tuple[Integers, Mask, Mask]:
    """As `Board.browse`, and then the seekers who have gone astray."""
    rows, found = board.browse(seekers, rng)
    astray = gone_astray(len(seekers), noise, rng)
    rows[astray], found[astray] = rng.integers(len(board.ads), size=(astray.sum(), SEEN)), True
    return rows, found, astray


def search(
    board: Board, seekers: Array, noise: float, rng: np.random.Generator, *, hire: bool
) -> Searches:
    rows, found, astray = look_around(board, seekers, noise, rng)
    ads = board.ads[rows]
    utilities = appeal(seekers, ads, board.jobs)
    utilities += (1.5 if hire else APPLICANTS_CAUTION) * acceptance(seekers, ads, board.jobs)
    utilities[astray] = 0
    utilities += NOISE_SCALE * noise * rng.gumbel(size=utilities.shape)
    return Searches(rows, np.where(found, utilities, -np.inf), ads["log_wage"].astype(np.float64))


def tilt_for_gap(searches: Searches, gap: float) -> float | None:
    """The tilt that lowers the mean log wage chosen by `gap`, or `None` if none can."""
    usable = np.isfinite(searches.utilities).any(axis=1)
    untilted = searches.taken(searches.log_wages, 0.0)

    def excess(tilt: float) -> float:
        return float((untilted - searches.taken(searches.log_wages, tilt))[usable].mean()) - gap

    if not (usable.any() and excess(-_STEEPEST_TILT) <= 0 <= excess(_STEEPEST_TILT)):
        return None
    return float(bisect(excess, -_STEEPEST_TILT, _STEEPEST_TILT, xtol=1e-7))
