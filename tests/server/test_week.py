"""A week on one catalogue, in fast time: daily files, API writes, a restart and rollouts."""

import os
import random
import time
from contextlib import ExitStack
from datetime import date, timedelta

import polars as pl
import pytest

from muse_jobs import Ad, Client, Event, Seeker
from muse_jobs.cli.processes import serving
from muse_jobs.index.log_offset import LogOffset
from muse_jobs.index.methods import SearchMethod
from muse_jobs.io.tables.reading import read_table
from muse_jobs.schema.columns import ADS
from muse_loadtest.benchmarks.learning.clock import Clock
from tests.server.harness import SHAPES, eventually, ids_of
from tests.support import succeed, write_shards

pytestmark = pytest.mark.slow
OPEN_DAYS = 2


@pytest.fixture
def set_day(tmp_path, monkeypatch):
    """Moves the calendar of this process and of those that it starts."""
    clock, real = Clock(tmp_path / "clock"), time.time_ns

    def move(day):
        clock.set_ahead(day * 86_400)
        monkeypatch.setattr(time, "time_ns", lambda: real() + day * 86_400 * 10**9)

    for name, value in clock.environment.items():
        monkeypatch.setenv(name, value)
    return move


class Service:
    """What an employment service does, and beside it what should be true, kept by plain rules."""

    def __init__(self, folder, location, contents):
        self.folder, self.location, self.contents = folder, location, contents
        self.first_day = date(1970, 1, 1) + timedelta(time.time_ns() // (86_400 * 10**9))
        self.day, self.random = 0, random.Random(0)
        self.files = {"default": {}, "agency": {}}
        self.written, self.deleted, self.listed_on, self.applied = {}, set(), {}, {}

    def next_file(self, source="default"):
        """Some ads have gone, some are changed and some are new. Half have no closing day."""
        ads = self.files[source]
        for ad_id in self.random.sample(sorted(ads), len(ads) // 8):
            del ads[ad_id]
        changed = self.random.sample(sorted(ads), len(ads) // 8)
        for ad_id in changed + [f"{source}-{self.day}-{n}" for n in range(8 if ads else 60)]:
            last = self.first_day + timedelta(self.day + self.random.randrange(-1, 9))
            ads[ad_id] = self.random.choice(self.contents) | {
                "ad_id": ad_id,
                "title": f"Day {self.day}",
                "closes": self.random.choice([None, last]),
            }
        self.listed_on |= dict.fromkeys(ads, self.day)
        pl.DataFrame(list(ads.values())).write_parquet(path := self.folder / f"{source}.parquet")
        os.utime(path, ns=(time.time_ns(),) * 2)
        return path

    def sync(self, source="default"):
        file = "--ads", self.next_file(source), "--source", source
        succeed("catalogue", "sync", "--database", self.location, *file)

    def shard(self, model, name):
        ads = read_table(path := self.next_file(), ADS)
        origin = LogOffset.of_file(ads, path)
        return write_shards(model, ads, self.folder / name, SearchMethod.AUTO, origin)

    def use_api(self, client):
        listed = sorted(self.files["default"].keys() - self.deleted)
        edited, deleted, applied = self.random.sample(listed, 3)
        new = [edited, f"api-{self.day}"]
        client.upsert_ads([Ad(ad_id=ad_id, title="API") for ad_id in new])
        client.delete_ads([deleted])
        self.written |= dict.fromkeys(new, self.day)
        self.deleted.add(deleted)
        client.upsert_seekers([Seeker(seeker_id=(seeker_id := f"seeker-{self.day}"))])
        client.record_events([Event(kind=Event.APPLIED, seeker_id=seeker_id, ad_id=applied)])
        self.applied[seeker_id] = applied

    def stored(self):
        ads = {ad_id: ad for file in self.files.values() for ad_id, ad in file.items()}
        ads |= {ad_id: {"title": "API", "closes": None} for ad_id in self.written}
        return {ad_id: ad for ad_id, ad in ads.items() if ad_id not in self.deleted}

    def open_ads(self):
        def last_day(ad_id, ad):
            renewed = max(self.written.get(ad_id, 0), self.listed_on.get(ad_id, 0))
            return (ad["closes"] - self.first_day).days if ad["closes"] else renewed + OPEN_DAYS

        return {ad_id for ad_id, ad in self.stored().items() if last_day(ad_id, ad) >= self.day}

    def check(self, client):
        def offered(**who):
            return set(ids_of(client.recommend(page_size=1_000, **who)))

        wanted = self.open_ads()
        assert 20 < len(wanted) < len(self.stored())
        eventually(lambda: offered(seeker=Seeker()) == wanted)
        titles = {ad.ad_id: ad.title for ad in client.list_ads(page_size=1_000).ads}
        assert titles == {ad_id: ad["title"] for ad_id, ad in self.stored().items()}
        for seeker_id, applied in self.applied.items():
            assert offered(seeker_id=seeker_id) == wanted - {applied}


def test_each_day_of_a_week_offers_exactly_the_ads_that_it_should(
    model, next_model, few_ads, new_database, set_day, tmp_path
):
    service = Service(tmp_path, new_database(), few_ads.drop("opens").to_dicts())
    options = "--database", service.location, "--open-days", OPEN_DAYS, "--compact-after=10"
    shape = SHAPES["split" if "://" in service.location else "whole"]
    command_line = model.folder, service.shard(model, "shards"), *options, shape

    def start():
        running.close()
        _, address = running.enter_context(serving(*command_line))
        return running.enter_context(Client(address, timeout=60))

    def begin(day):
        service.use_api(client)
        service.check(client)
        service.day = day
        set_day(day)

    with ExitStack() as running:
        client = start()
        service.sync("agency")
        begin(1)
        service.sync()
        begin(2)
        service.sync()
        client = start()
        begin(3)  # The agency has been silent for too long, and the first API ad has lapsed.
        client.roll_out(next_model.folder, service.shard(next_model, "shards-2"))
        begin(4)
        service.sync()
        client = start()
        assert client.status().model_id == next_model.card.id
        begin(5)
        service.sync()
        assert client.roll_back().model_id == model.card.id
        begin(6)
        service.sync()
        service.sync("agency")
        service.check(client)

    service.day = 9
    set_day(9)
    succeed("catalogue", "dump", *options[:4], "--out", tmp_path / "dump")
    events = pl.read_parquet(tmp_path / "dump/events.parquet")
    assert dict(events["seeker_id", "ad_id"].rows()) == service.applied
    closes = dict(pl.read_parquet(tmp_path / "dump/ads.parquet")["ad_id", "closes"].rows())
    today = service.first_day + timedelta(9)
    assert {k for k, last in closes.items() if (last or today) >= today} == service.open_ads()
