"""The true seekers and ads, with the traits that the tables show and some that they hide."""

import numpy as np

from muse_jobs.numeric.arrays import Array, Integers
from muse_training.datasets.simulation.occupations import Occupations
from muse_training.datasets.simulation.towns import Towns

CONTRACTS = ("permanent", "fixed-term", "temporary")
LANGUAGES = ("French", "English", "German", "Spanish")
LICENCES = ("B", "C")
SHIFTS = ("days", "early shifts", "nights", "weekends")
SKILL_SLOTS = 30

# Sets are bits: of CONTRACTS, LANGUAGES, LICENCES, or the job's row of `Occupations.skills`.
_SHARED = [
    ("town", "i4"),
    ("place", "f4", 2),
    ("job", "i2"),
    ("skills", "u4"),
    ("log_wage", "f4"),
    ("hours", "i1"),
    ("education", "i1"),
    ("experience", "i2"),
    ("contracts", "u1"),
    ("languages", "u1"),
    ("licences", "u1"),
    ("shift", "i1"),  # An ad states it; a seeker's taste shows only in what they apply to.
]
SEEKER = np.dtype(
    [*_SHARED, ("other_job", "i2"), ("mobility_km", "f4"), ("age", "i1"), ("woman", "?")]
)
AD = np.dtype(
    [
        *_SHARED,
        ("remote", "?"),
        ("catchy", "?"),
        ("employer", "i4"),
        ("opens", "i4"),
        ("closes", "i4"),
    ]
)


def draw_seekers(count: int, towns: Towns, jobs: Occupations, rng: np.random.Generator) -> Array:
    seekers = _placed(np.zeros(count, SEEKER), towns, jobs, rng)
    job = seekers["job"]
    first, after = jobs.relatives(jobs.sectors)
    seekers["other_job"] = rng.integers(first[job], after[job])
    seekers["skills"] = _bits([0.3] * SKILL_SLOTS, count, rng)
    seekers["age"] = rng.integers(18, 63, count)
    seekers["experience"] = (seekers["age"] - 18.0) * 12 * rng.beta(1, 3, count)
    seniority = 0.03 * np.log1p(seekers["experience"] / 12)
    seekers["log_wage"] = jobs.log_wages[job] - 0.08 + seniority + rng.normal(0, 0.08, count)
    seekers["hours"] = rng.choice([35, 24, 39], count, p=[0.65, 0.2, 0.15])
    seekers["education"] = np.clip(jobs.education[job] + rng.integers(-1, 3, count), 0, 8)
    seekers["contracts"] = _bits([1.0, 0.6, 0.35], count, rng)
    seekers["languages"] = _bits([0.97, 0.35, 0.08, 0.12], count, rng)
    seekers["licences"] = _bits([0.72, 0.08], count, rng)
    seekers["shift"] = draw_shifts(count, rng)
    seekers["mobility_km"] = rng.choice([10, 20, 30, 50], count, p=[0.2, 0.35, 0.3, 0.15])
    seekers["woman"] = rng.random(count) < jobs.women[job]
    return seekers


def draw_posts(count: int, towns: Towns, jobs: Occupations, rng: np.random.Generator) -> Array:
    """Workplaces that always have an ad open: when one closes, the next opens."""
    posts = _placed(np.zeros(count, AD), towns, jobs, rng)
    posts["remote"] = jobs.desk[posts["job"]] & (rng.random(count) < 0.08)
    local_employer = posts["town"].astype(np.int64) * 1_000 + jobs.sectors[posts["job"]] * 50
    posts["employer"] = local_employer + rng.zipf(2.0, count) % 50
    return posts


def advertise(
    posts: Array, day: Integers | int, jobs: Occupations, rng: np.random.Generator
) -> Array:
    """A new ad for each post, opening on `day`."""
    ads, count, job = posts.copy(), len(posts), posts["job"]
    ads["skills"] = _bits([0.14] * SKILL_SLOTS, count, rng)
    ads["experience"] = rng.choice([0, 6, 12, 24, 60], count, p=[0.4, 0.15, 0.2, 0.15, 0.1])
    seniority = 0.04 * np.log1p(ads["experience"] / 12)
    ads["log_wage"] = jobs.log_wages[job] + seniority + rng.normal(0, 0.15, count)
    ads["hours"] = rng.choice([35, 24, 39], count, p=[0.6, 0.2, 0.2])
    ads["education"] = np.clip(jobs.education[job] + rng.integers(-1, 2, count), 0, 8)
    ads["contracts"] = 1 << rng.choice(len(CONTRACTS), count, p=[0.45, 0.35, 0.2])
    ads["languages"] = _bits([0.5, 0.1, 0.02, 0.02], count, rng)
    driving = jobs.driving[job]
    ads["licences"] = np.where(driving, _bits([0.6, 0.1], count, rng), _bits([0.1, 0], count, rng))
    ads["shift"] = draw_shifts(count, rng)
    ads["opens"], ads["closes"] = day, day + rng.integers(14, 57, count)
    return ads


def draw_shifts(count: int, rng: np.random.Generator) -> Integers:
    return rng.choice(len(SHIFTS), count, p=[0.46, 0.2, 0.17, 0.17])


def _placed(rows: Array, towns: Towns, jobs: Occupations, rng: np.random.Generator) -> Array:
    rows["town"] = rng.choice(len(towns), len(rows), p=towns.shares)
    rows["place"] = towns.addresses(rows["town"], rng)
    rows["job"] = rng.choice(len(jobs), len(rows), p=jobs.shares)
    return rows


def _bits(chances: list[float], count: int, rng: np.random.Generator) -> Array:
    bits = np.zeros(count, np.uint32)
    for bit, chance in enumerate(chances):
        bits |= (rng.random(count, np.float32) < chance).astype(np.uint32) << bit
    return bits
