"""Running the market day by day.

One seeker in five is hired, and 80% never apply. A seeker comes across 32 ads and judges each
mostly by its worst point, and employers reject anyone who lacks a requirement.
"""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import date

import numpy as np

from muse_jobs.errors import InvalidInputError
from muse_jobs.numeric.arrays import Array, Integers, Mask
from muse_jobs.schema.columns import day_number
from muse_training.datasets.simulation import people
from muse_training.datasets.simulation.behaviour import IMPRESSION, Behaviour
from muse_training.datasets.simulation.logging_policy import LIST_LENGTH, NO_AD, ranked_lists
from muse_training.datasets.simulation.matching import Board, search, tilt_for_gap
from muse_training.datasets.simulation.occupations import Occupations
from muse_training.datasets.simulation.plans import Plans
from muse_training.datasets.simulation.towns import Towns

EVENT = np.dtype(
    [("seeker", "i4"), ("ad", "i4"), ("day", "i4"), ("hire", "?"), ("wage_lost", "f4")]
)

_CATCHY_SHARE = 0.25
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
    impressions: float = 0.0
    """About how many ads the site shows a seeker, besides those that they find themselves."""
    drift: float = 0.0
    """The share of tastes that changes in a week."""

    def __post_init__(self) -> None:
        if self.gender_gap and self.impressions:
            raise InvalidInputError(
                "--gender-gap cannot go with --impressions: the gap is planted in seekers' own "
                "searches, and matches from the site's lists would dilute it"
            )

    @property
    def days(self) -> range:
        today = day_number(self.today)
        return range(today - 7 * self.weeks, today)


@dataclass(frozen=True)
class Outcome:
    towns: Towns
    jobs: Occupations
    seekers: Array
    ads: Array
    """Every ad that was ever open, in order of opening."""
    events: Array
    """What came of seekers' own searches."""
    impressions: Array
    """What came of the site's lists."""

    @property
    def hires(self) -> int:
        return int(self.events["hire"].sum() + self.impressions["hired"].sum())


class Market:
    """The true market on one day, which starts as the scenario's first."""

    def __init__(self, scenario: Scenario) -> None:
        self.scenario, self.day = scenario, scenario.days.start
        self.rng = rng = np.random.default_rng(scenario.seed)
        towns = Towns.draw(scenario.regions, rng)
        self.jobs = jobs = Occupations.draw(scenario.segregation, rng)
        self.seekers = people.draw_seekers(scenario.seekers, towns, jobs, rng)
        self.employed = np.zeros(scenario.seekers, np.bool_)
        self.behaviour = Behaviour(jobs, scenario.noise)
        posts = people.draw_posts(scenario.ads, towns, jobs, rng)
        self._posts = posts[np.argsort(Board.keys(posts, towns, jobs), kind="stable")]
        opened = self.day - rng.integers(0, 14, len(posts))
        self.board = Board(self._advertise(self._posts, opened), towns, jobs)
        self.numbers = np.arange(len(posts))
        """Of the ads on the board, counted in order of opening."""
        self.filled = np.zeros(len(posts), np.bool_)
        """The ads on the board that a hire closed today."""
        self._advertised = len(posts)

    def looking(self, who: Integers) -> Integers:
        return who[~self.employed[who]]

    def show(self, who: Integers, lists: Integers) -> Array:
        """The impressions of `lists`: [who, positions] rows of the board, or `NO_AD`."""
        impressions = self.behaviour.react(self.seekers[who], self.board.ads[lists], self.rng)
        impressions["seeker"], impressions["day"] = who[:, None], self.day
        impressions["ad"] = self.numbers[lists]
        impressions, rows = impressions[lists != NO_AD], lists[lists != NO_AD]
        offers = np.flatnonzero(impressions["hired"])
        impressions["hired"][offers] = self.hire(impressions["seeker"][offers], rows[offers])
        return impressions

    def hire(self, who: Integers, rows: Integers) -> Mask:
        """Which offers end in a hire. The first to be offered an ad fills it."""
        hired = np.zeros(len(who), np.bool_)
        for offer, (seeker, row) in enumerate(zip(who.tolist(), rows.tolist(), strict=True)):
            if not (self.employed[seeker] or self.filled[row]):
                hired[offer] = self.employed[seeker] = self.filled[row] = True
        self.board.ads["closes"][rows[hired]] = self.day
        return hired

    def next_day(self) -> Integers:
        """Replaces the ads that have closed, and gives their rows."""
        closed = np.flatnonzero(self.board.ads["closes"] <= self.day)
        self.day += 1
        self.board.ads[closed] = self._advertise(self._posts[closed], self.day)
        self.numbers[closed] = self._advertised + np.arange(len(closed))
        self._advertised += len(closed)
        self.filled[closed] = False
        if self.scenario.drift:
            share = 1 - (1 - self.scenario.drift) ** (1 / 7)
            self.jobs.fashions.drift(share, self.rng)
            fickle = np.flatnonzero(self.rng.random(len(self.seekers), np.float32) < share)
            self.seekers["shift"][fickle] = people.draw_shifts(len(fickle), self.rng)
        return closed

    def _advertise(self, posts: Array, day: Integers | int) -> Array:
        ads = people.advertise(posts, day, self.jobs, self.rng)
        if self.scenario.impressions:
            ads["catchy"] = self.rng.random(len(ads)) < _CATCHY_SHARE
        return ads


def run_market(scenario: Scenario, after_day: Callable[[int], None] = lambda days: None) -> Outcome:
    market = Market(scenario)
    board, seekers, rng = market.board, market.seekers, market.rng
    tilts = {hire: _tilt(board, seekers, scenario, hire=hire) for hire in (False, True)}
    plans = Plans.draw(len(seekers), scenario.impressions / LIST_LENGTH, scenario.days, rng)

    batches, events, shown = [board.ads.copy()], [], [np.zeros(0, IMPRESSION)]
    for day in scenario.days:
        if len(visitors := market.looking(plans.visits.on(day))):
            lists = ranked_lists(board, seekers[visitors], day, scenario.noise, rng)
            shown.append(market.show(visitors, lists))
        for hire, plan in ((False, plans.applications), (True, plans.hires)):
            who = market.looking(plan.on(day))
            found = _match(board, seekers, who, scenario.noise, tilts[hire], rng, hire=hire)
            if hire:
                found = found[market.hire(found["seeker"], found["ad"])]
                found = found[np.argsort(found["ad"])]
            found["ad"], found["day"] = market.numbers[found["ad"]], day
            events.append(found)
        opened = market.next_day()
        batches.append(board.ads[opened])
        after_day(1)

    ads, happened, impressions = map(np.concatenate, (batches, events, shown))
    for hires in (happened[happened["hire"]], impressions[impressions["hired"]]):
        ads["closes"][hires["ad"]] = hires["day"]
    return Outcome(board.towns, market.jobs, seekers, ads, happened, impressions)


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
