"""The simulated market behind the site: what it writes, who visits, and what they truly want."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl
from google.protobuf.timestamp_pb2 import Timestamp

from muse_jobs import Ad, Event, MuseError, RecommendResponse, Seeker
from muse_jobs.numeric.arrays import Integers
from muse_jobs.schema.messages import to_message
from muse_loadtest.benchmarks.learning.site import Writes
from muse_training.datasets.simulation.behaviour import NO_RATING
from muse_training.datasets.simulation.logging_policy import LIST_LENGTH, NO_AD
from muse_training.datasets.simulation.market import Market, Scenario
from muse_training.datasets.simulation.tables import ads_table, seekers_table

_FOUNDING_SHARE = 0.6
"""Of the seekers, those who are there on the first day. The others come at an even rate."""
_VISITS_A_WEEK = 1.0
_PANEL = 500
_PAIRS_PER_CHUNK = 500_000
_REACTIONS = {
    "clicked": Event.CLICKED,
    "dismissed": Event.DISMISSED,
    "applied": Event.APPLIED,
    "hired": Event.HIRED,
}


@dataclass(frozen=True)
class Size:
    seekers: int
    ads: int
    weeks: int
    drift: float
    seed: int


class World:
    """It starts tomorrow, so that the clock only moves forward.

    The market's last seekers are `strangers`, who never register and so leave no event.
    """

    def __init__(self, size: Size) -> None:
        self._panel = min(_PANEL, size.seekers)
        everyone = np.arange(size.seekers + self._panel)
        scenario = Scenario(
            seekers=len(everyone),
            ads=size.ads,
            regions=1,
            today=datetime.now(UTC).date() + timedelta(1 + 7 * size.weeks),
            seed=size.seed,
            weeks=size.weeks,
            impressions=LIST_LENGTH * _VISITS_A_WEEK * size.weeks,
            drift=size.drift,
        )
        self._market = market = Market(scenario)
        self._rng = rng = np.random.default_rng([size.seed, 4])
        late = rng.random(size.seekers) > _FOUNDING_SHARE
        self._arrivals = market.day + late * rng.integers(1, 7 * size.weeks, size.seekers)
        self._keenness = rng.exponential(_VISITS_A_WEEK / 7, size.seekers)
        self._ruled_out: defaultdict[int, list[int]] = defaultdict(list)
        profiles = seekers_table(market.seekers, everyone, market.board.towns, market.jobs, rng)
        self.profiles = [to_message(Seeker, row) for row in profiles.iter_rows(named=True)]
        self.strangers = everyone[size.seekers :]
        self.first_ads = self._described(np.arange(size.ads))

    @property
    def day(self) -> int:
        return self._market.day

    def arrivals(self) -> list[Seeker]:
        return [self.profiles[each] for each in np.flatnonzero(self._arrivals == self.day)]

    def next_day(self) -> Writes:
        """An ad that a hire has filled is deleted. The others close by their dates."""
        market = self._market
        filled = [f"a{number}" for number in market.numbers[market.filled]]
        opened = self._described(market.next_day())
        ads = [to_message(Ad, row) for row in opened.iter_rows(named=True)]
        return Writes(seekers=self.arrivals(), deleted_ads=filled, ads=ads)

    def visitors(self) -> Integers:
        who = self._registered()
        return who[self._rng.random(len(who)) < self._keenness[who]]

    def panel(self) -> Integers:
        """A sample of the registered seekers who are still looking."""
        return self._rng.permutation(self._registered())[: self._panel]

    def react(self, who: Integers, answers: Sequence[RecommendResponse], now_ns: int) -> Writes:
        """What these seekers do with the answers that they were given."""
        time, events = Timestamp(), []
        time.FromNanoseconds(now_ns)
        request_ids = dict(zip(who.tolist(), (each.request_id for each in answers), strict=True))
        for row in pl.DataFrame(self._market.show(who, self._rows(answers))).iter_rows(named=True):
            seeker = row["seeker"]
            shared = {
                "request_id": request_ids[seeker],
                "seeker_id": self.profiles[seeker].seeker_id,
                "ad_id": f"a{row['ad']}",
                "time": time,
                "position": row["position"],
            }
            kinds = [Event.SHOWN, *(kind for did, kind in _REACTIONS.items() if row[did])]
            events += [Event(kind=kind, **shared) for kind in kinds]
            if row["rating"] != NO_RATING:
                events.append(Event(kind=Event.RATED_OVERALL, rating=row["rating"], **shared))
            if row["applied"] or row["dismissed"]:
                self._ruled_out[seeker].append(row["ad"])
        return Writes(events=events)

    def wanted(self, who: Integers) -> list[set[str]]:
        """The ten open ads that each most wants to apply to today, whatever they were shown.

        Those that they have applied to or dismissed are left out, as they are from an answer.
        """
        market, wanted = self._market, []
        for chunk in np.array_split(who, 1 + len(who) * len(market.numbers) // _PAIRS_PER_CHUNK):
            worths = market.behaviour.worth(market.seekers[chunk], market.board.ads[None])
            for seeker, worth in zip(chunk.tolist(), worths, strict=True):
                worth[np.isin(market.numbers, self._ruled_out[seeker])] = -np.inf
                best = market.numbers[np.argsort(-worth)[:LIST_LENGTH]]
                wanted.append({f"a{number}" for number in best})
        return wanted

    def _registered(self) -> Integers:
        return self._market.looking(np.flatnonzero(self._arrivals <= self.day))

    def _described(self, rows: Integers) -> pl.DataFrame:
        market, board = self._market, self._market.board
        return ads_table(board.ads[rows], market.numbers[rows], board.towns, board.jobs, self._rng)

    def _rows(self, answers: Sequence[RecommendResponse]) -> Integers:
        row_of = {f"a{number}": row for row, number in enumerate(self._market.numbers)}
        lists = np.full((len(answers), LIST_LENGTH), NO_AD)
        for own, answer in zip(lists, answers, strict=True):
            for position, match in enumerate(answer.matches):
                if match.ad_id not in row_of:
                    raise MuseError(f"the ad {match.ad_id} was recommended after it had closed")
                own[position] = row_of[match.ad_id]
        return lists
