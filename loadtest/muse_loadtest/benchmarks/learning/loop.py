"""The loop itself: a day's writes and visits, and each week a retraining and a measurement.

Seekers only ever see the retrained model's answers. Each frozen model has a server and a catalogue
of its own, which get the same seekers, ads and histories.
"""

import shutil
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from muse_jobs import Event, MuseError, RecommendRequest
from muse_jobs.cli.options import CHECK_FAILED
from muse_jobs.cli.processes import child, muse_command, run_muse
from muse_jobs.cli.retraining import MODEL_FOLDER, TOO_LITTLE_DATA
from muse_jobs.numeric.arrays import Integers
from muse_loadtest.benchmarks.learning.clock import Clock
from muse_loadtest.benchmarks.learning.results import (
    FIRST_DAY,
    FIRST_LEARNED,
    RELEASED,
    RETRAINED,
    Retraining,
    Week,
)
from muse_loadtest.benchmarks.learning.site import Site, Writes
from muse_loadtest.benchmarks.learning.world import Size, World

_OUTCOMES = {0: RELEASED, CHECK_FAILED: "refused by a gate", TOO_LITTLE_DATA: "too little new data"}
_STANDARD_ERROR = 2


def run_weeks(size: Size, work: Path) -> Iterator[Week]:
    """`work` is an empty folder, with an absolute path."""
    with ExitStack() as running:
        loop = _Loop(World(size), work, running)
        yield Week(0, {}, None, *loop.recalls())
        for week in range(1, size.weeks + 1):
            kinds = Counter(event.kind for _ in range(7) for event in loop.live_a_day())
            events = {Event.Kind.Name(kind).lower(): kinds[kind] for kind in sorted(kinds)}
            yield Week(week, events, loop.retrain(), *loop.recalls())


class _Loop:
    def __init__(self, world: World, work: Path, running: ExitStack) -> None:
        self._world, self._work, self._running = world, work, running
        self._clock, self._ads = Clock(work / "clock"), work / "ads.parquet"
        self._sites, self._journal = dict[str, Site](), list[Writes]()
        self._clock.begin(world.day)
        world.first_ads.write_parquet(self._ads)
        model, environment = work / "model", self._clock.environment
        run_muse("train", self._ads, "--out", model, environment=environment, err=True)
        shards = self._sharded(model, RETRAINED)
        self._open(FIRST_DAY, model, shutil.copytree(shards, work / FIRST_DAY))
        self._open(RETRAINED, model, shards)
        self._write(Writes(seekers=world.arrivals()))

    def live_a_day(self) -> Sequence[Event]:
        """Today's visits, then tomorrow morning's writes."""
        world = self._world
        who = world.visitors()
        answers = self._sites[RETRAINED].ask(self._by_id(who))
        self._write(reactions := world.react(who, answers, self._clock.now_ns()))
        morning = world.next_day()
        self._clock.begin(world.day)
        self._write(morning)
        self._sites[RETRAINED].wait_for(morning)
        return reactions.events

    def retrain(self) -> Retraining:
        """With default settings. The first model that it releases is also frozen."""
        site, releases = self._sites[RETRAINED], self._work / "releases"
        options = "--database", site.database, "--server", site.address, "--releases", releases
        command, started = muse_command("retrain", *options), time.monotonic()
        with child(command, environment=self._clock.environment, stdout=_STANDARD_ERROR) as process:
            if (code := process.wait()) not in _OUTCOMES:
                raise MuseError(f"muse retrain failed (exit code {code})")
        retraining = Retraining(_OUTCOMES[code], time.monotonic() - started)
        if retraining.outcome == RELEASED and FIRST_LEARNED not in self._sites:
            (released,) = releases.glob(f"*/{MODEL_FOLDER}")
            model = shutil.copytree(released, self._work / "first-learned-model")
            self._open(FIRST_LEARNED, model, self._sharded(model, FIRST_LEARNED))
        return retraining

    def recalls(self) -> tuple[dict[str, float], dict[str, float]]:
        """For registered seekers, and for strangers."""
        world = self._world
        for site in self._sites.values():
            site.wait_for(self._journal[-1])
        panel = world.panel()
        profiles = [RecommendRequest(seeker=world.profiles[each]) for each in world.strangers]
        return self._recall(panel, self._by_id(panel)), self._recall(world.strangers, profiles)

    def _recall(self, who: Integers, requests: Sequence[RecommendRequest]) -> dict[str, float]:
        wanted, recalls = self._world.wanted(who), {}
        for name, site in self._sites.items():
            offered = ({match.ad_id for match in each.matches} for each in site.ask(requests))
            shares = [
                len(own & best) / len(best) for own, best in zip(offered, wanted, strict=True)
            ]
            recalls[name] = float(np.mean(shares))
        return recalls

    def _by_id(self, who: Integers) -> list[RecommendRequest]:
        return [RecommendRequest(seeker_id=self._world.profiles[each].seeker_id) for each in who]

    def _sharded(self, model: Path, name: str) -> Path:
        """The first day's ads. Those of later days come through the API."""
        sharding = "shard", model, "--ads", self._ads, "--at=any", "--out", self._work / name
        run_muse(*sharding, environment=self._clock.environment, err=True)
        return self._work / name

    def _open(self, name: str, model: Path, shards: Path) -> None:
        opened = Site.opened(model, shards, self._work / f"{name}.sqlite", self._clock.environment)
        self._sites[name] = site = self._running.enter_context(opened)
        for writes in self._journal:
            site.write(writes)

    def _write(self, writes: Writes) -> None:
        self._journal.append(writes.without_showings())
        for name, site in self._sites.items():
            site.write(writes if name == RETRAINED else self._journal[-1])
