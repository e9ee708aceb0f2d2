"""Running the market day by day."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import date

import numpy as np

from muse_jobs.errors import InvalidInputError
from muse_jobs.numeric.arrays import Array, Integers
from muse_jobs.schema.columns import day_number
from muse_training.datasets.simulation import people
from muse_training.datasets.simulation.matching import Board, search, tilt_for_gap
from muse_training.datasets.simulation.occupations import Occupations
from muse_training.datasets.simulation.towns import Towns

EVENT = np.dtype(
    [("seeker", "i4"), ("ad", "i4"), ("day", "i4"), ("hire", "?"), ("wage_lost", "f4")]
)

# The paper's sparsity: a hire for one seeker in five; 80% never apply, and 95% fewer than four
# times; 1.07 applications a seeker.
_HIRED_SHARE = 0.21
_APPLICANT_SHARES = (0.8, 0.15, 0.05)
_KEEN_EXTRA_APPLICATIONS = 15
_SPELL_DAYS = 90
_PILOT_SEARCHES = 20_000


@dataclass(frozen=True)
class Scenario:
    seekers: int
    ads: int
    """Open on any one day, in all regions together."""
    regions: int
    today: date
    seed: int = 0
    weeks: int = 26
    noise: float = 0.25
    gender_gap: float = 0.0
    """How much lower the log wage of a woman's match is than that of the same seeker as a man."""
    gender_proxies: float = 0.0
    """The share of seekers whose tags and text hint at their gender."""
    segregation: float = 0.3
    """About how far from a half the share of women in a domain can be."""


@dataclass(frozen=True)
class Outcome:
    towns: Towns
    jobs: Occupations
    seekers: Array
    ads: Array
    """Every ad that was ever open, in order of opening."""
    events: Array


def run_market(scenario: Scenario, after_day: Callable[[int], None] = lambda days: None) -> Outcome:
    rng = np.random.default_rng(scenario.seed)
    towns, jobs = Towns.draw(scenario.regions, rng), Occupations.draw(scenario.segregation, rng)
    seekers = people.draw_seekers(scenario.seekers, towns, jobs, rng)
    today = day_number(scenario.today)
    first_day = today - 7 * scenario.weeks
    posts = people.draw_posts(scenario.ads, towns, jobs, rng)
    posts = posts[np.argsort(Board.keys(posts, towns, jobs), kind="stable")]
    opened = first_day - rng.integers(0, 14, len(posts))
    board = Board(people.advertise(posts, opened, jobs, rng), towns, jobs)
    tilts = {hire: _tilt(board, seekers, scenario, hire=hire) for hire in (False, True)}
    plans = _plan_searches(len(seekers), first_day, today, rng)

    batches, numbers, events = [board.ads.copy()], np.arange(len(posts)), []
    advertised = len(posts)
    for day in range(first_day, today):
        for hire, (searchers, days) in plans.items():
            who = searchers[slice(*days.searchsorted([day, day + 1]))]
            found = _match(board, seekers, who, scenario.noise, tilts[hire], rng, hire=hire)
            if hire:  # The first to be offered an ad fills it.
                found = found[np.unique(found["ad"], return_index=True)[1]]
                board.ads["closes"][found["ad"]] = day
            found["ad"], found["day"] = numbers[found["ad"]], day
            events.append(found)
        closed = np.flatnonzero(board.ads["closes"] <= day)
        batches.append(people.advertise(posts[closed], day + 1, jobs, rng))
        board.ads[closed], numbers[closed] = batches[-1], advertised + np.arange(len(closed))
        advertised += len(closed)
        after_day(1)

    ads, happened = np.concatenate(batches), np.concatenate(events)
    hires = happened[happened["hire"]]
    ads["closes"][hires["ad"]] = hires["day"]
    return Outcome(towns, jobs, seekers, ads, happened)


def _plan_searches(
    seekers: int, first_day: int, today: int, rng: np.random.Generator
) -> dict[bool, tuple[Integers, Integers]]:
    """Who searches on which day, in order of day: for applications, and for hires.

    A seeker applies during one spell, and a hire ends it.
    """
    habit = rng.choice(3, seekers, p=_APPLICANT_SHARES)
    keen = 3 + rng.geometric(1 / _KEEN_EXTRA_APPLICATIONS, seekers)
    counts = np.choose(habit, [0, rng.choice([1, 2, 3], seekers, p=[0.55, 0.3, 0.15]), keen])
    applicants = np.repeat(np.arange(seekers), counts)
    ends = rng.integers(first_day, today, seekers)
    hired = np.flatnonzero(rng.random(seekers) < _HIRED_SHARE)
    days = ends[applicants] - rng.integers(0, _SPELL_DAYS, len(applicants))
    # A spell that would start before the records do is moved to run past their end.
    moved = days < first_day
    days = first_day + (days - first_day) % (today - first_day)
    still_looking = ~(moved & np.isin(applicants, hired))
    plans = {False: (applicants[still_looking], days[still_looking]), True: (hired, ends[hired])}
    return {
        hire: (who[np.argsort(when, kind="stable")], np.sort(when))
        for hire, (who, when) in plans.items()
    }


def _match(
    board: Board,
    seekers: Array,
    who: Integers,
    noise: float,
    tilt: float,
    rng: np.random.Generator,
    *,
    hire: bool,
) -> Array:
    """Events for the searches that find an ad, with `ad` as a row of the board."""
    searches = search(board, seekers[who], noise, rng, hire=hire)
    tilts, wages = tilt * seekers["woman"][who], searches.log_wages
    events = np.zeros(len(who), EVENT)
    events["seeker"], events["ad"], events["hire"] = who, searches.taken(searches.rows, tilts), hire
    events["wage_lost"] = searches.taken(wages, 0.0) - searches.taken(wages, tilts)
    return events[np.isfinite(searches.utilities).any(axis=1)]


def _tilt(board: Board, seekers: Array, scenario: Scenario, *, hire: bool) -> float:
    if scenario.gender_gap == 0:
        return 0.0
    rng = np.random.default_rng([scenario.seed, 1])
    women = seekers[seekers["woman"]]
    pilot = rng.choice(women if len(women) else seekers, _PILOT_SEARCHES)
    tilt = tilt_for_gap(search(board, pilot, scenario.noise, rng, hire=hire), scenario.gender_gap)
    if tilt is None:
        raise InvalidInputError(
            f"--gender-gap {scenario.gender_gap}: the wages within reach differ too little; "
            "ask for a smaller gap or more ads"
        )
    return tilt
