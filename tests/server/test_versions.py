"""Earlier versions of seekers and ads: what a dump says of them, and what erases them."""

import random
import threading
from contextlib import closing
from unittest.mock import patch

import polars as pl
import pytest
import sqlalchemy as sa

from muse_jobs import Ad, Event, Seeker, StoredSeeker
from muse_server.catalogue import copying, schema
from muse_server.catalogue.ads import AdStore
from muse_server.catalogue.database import Database, now
from muse_server.catalogue.dumping import dump_dataset
from muse_server.catalogue.seekers import SeekerStore
from muse_server.catalogue.versions import AD_VERSIONS, SEEKER_VERSIONS
from tests.server.test_catalogue import stored
from tests.server.test_sync import frame, sync_frame
from tests.support import succeed

HOUR = 3_600 * 10**6


@pytest.fixture
def location(new_database):
    return new_database()


@pytest.fixture
def database(location):
    with closing(Database.open(location)) as opened:
        yield opened


def at(hour):
    return patch("muse_server.catalogue.versions.now", lambda: hour * HOUR)


def kept(database):
    """The titles of the earlier seekers, and of the earlier ads."""
    with database.reading() as connection:
        seekers, ads = (
            connection.scalars(sa.select(table.c.message)).all()
            for table in (schema.earlier_seekers, schema.earlier_ads)
        )
    return (
        sorted(StoredSeeker.FromString(each).seeker.title for each in seekers),
        sorted(Ad.FromString(each).title for each in ads),
    )


def titles_by_day(database, folder):
    """What the dump gives each id on each day with an event, and how many rows are earlier ones."""
    folder.mkdir()
    dump_dataset(database, folder, 0)
    events, titles, count = pl.read_parquet(folder / "interactions.parquet"), {}, 0
    for name, key in (("seekers", "seeker_id"), ("ads", "ad_id")):
        current = dict(pl.read_parquet(folder / f"{name}.parquet")[key, "title"].rows())
        earlier = pl.read_parquet(folder / f"earlier_{name}.parquet").sort("until")
        assert not earlier[key, "until"].is_duplicated().any()
        rows = earlier.select(key, pl.col("until").cast(int), "title").rows()
        count += len(rows)
        for id_, day in events.select(key, pl.col("date").cast(int)).rows():
            later = (title for own, until, title in rows if own == id_ and until >= day)
            titles[id_, day] = next(later, current[id_])
    return titles, count


@pytest.mark.parametrize("seed", range(3))
def test_each_day_has_the_version_of_its_first_event_also_once_trimmed_or_copied(
    database, new_database, tmp_path, seed
):
    ads, people, chance = AdStore(database), SeekerStore(database), random.Random(seed)
    ads.upsert([Ad(ad_id=id_, title=f"{id_} first") for id_ in "ab"])
    people.upsert([stored(id_, title=f"{id_} first") for id_ in "st"])
    titles, expected, events = {id_: f"{id_} first" for id_ in "abst"}, {}, []
    for hour in sorted(chance.sample(range(24 * 8), 90)):
        seeker_id, ad_id, step = chance.choice("st"), chance.choice("ab"), chance.random()
        with at(hour):
            if step < 0.3:
                titles[ad_id] = f"{ad_id} {hour}"
                ads.upsert([Ad(ad_id=ad_id, title=titles[ad_id])])
            elif step < 0.6:
                titles[seeker_id] = f"{seeker_id} {hour}"
                people.upsert([stored(seeker_id, title=titles[seeker_id])])
            else:
                about = {"seeker_id": seeker_id, "ad_id": ad_id, "request_id": f"{hour}"}
                events.append(Event(kind="CLICKED", time={"seconds": hour * 3_600}, **about))
                for id_ in (seeker_id, ad_id):
                    expected.setdefault((id_, hour // 24), titles[id_])
    people.record(events)
    needed = sorted(set(expected.values()) - set(titles.values()))
    assert titles_by_day(database, tmp_path / "whole") == (expected, len(needed))

    whole = kept(database)
    assert not any(each.trim(database, 0) for each in (AD_VERSIONS, SEEKER_VERSIONS))
    trimmed = sum(each.trim(database, now()) for each in (AD_VERSIONS, SEEKER_VERSIONS))
    assert trimmed == sum(map(len, whole)) - len(needed) > 0
    with closing(Database(new_database())) as copy:
        copying.copy(database, copy)
        assert sorted(title for side in kept(copy) for title in side) == needed
        assert titles_by_day(copy, tmp_path / "trimmed") == (expected, len(needed))


def test_a_profile_edited_just_after_a_hire_stays_out_of_its_row_but_for_gender(database, tmp_path):
    people = SeekerStore(database)
    AdStore(database).upsert([Ad(ad_id="a")])
    people.upsert([stored("s", title="Waiter")])
    people.record([Event(kind="HIRED", seeker_id="s", ad_id="a")])
    later = Seeker(seeker_id="s", title="Baker", text="I bake now")
    people.upsert([StoredSeeker(seeker=later, gender="female")])
    assert dump_dataset(database, tmp_path, 0)["earlier seekers"] == 1
    (day,) = pl.read_parquet(tmp_path / "interactions.parquet")["date"]
    assert pl.read_parquet(tmp_path / "earlier_seekers.parquet").to_dicts() == [
        {"seeker_id": "s", "title": "Waiter", "text": None, "gender": "female", "until": day}
    ]
    assert not (tmp_path / "earlier_ads.parquet").exists()


def test_only_a_change_keeps_a_version_and_erasing_takes_them_all(location, database):
    ads, people = AdStore(database), SeekerStore(database)
    for title in ("one", "one", "two", "two", "three"):
        sync_frame(database, frame({"synced": f"file {title}", "posted": "file"}))
        ads.upsert([Ad(ad_id="posted", title=title)])
        people.upsert([stored("s", title=title), stored("t", title=f"t {title}")])
    assert kept(database) == (
        ["one", "t one", "t two", "two"],
        ["file", "file one", "file two", "one", "two"],
    )
    people.delete(["s"])
    ads.delete(["posted"])
    assert ads.trim(now() + 1) == 1
    assert kept(database) == (["t one", "t two"], ["file one", "file two"])
    trimming = succeed("catalogue", "trim", "--database", location, "--keep-days=0")
    assert "and 4 earlier versions" in trimming.stdout
    assert kept(database) == ([], [])


def test_writers_that_race_lose_no_version(database):
    people = SeekerStore(database)

    def write(writer):
        for step in range(10):
            people.upsert([stored(id_, title=f"{id_} {writer} {step}") for id_ in "st"])

    writers = [threading.Thread(target=write, args=(number,)) for number in range(4)]
    [thread.start() for thread in writers]
    [thread.join() for thread in writers]
    last = [each.seeker.title for each in people.current.get(["s", "t"]).values()]
    assert len({*kept(database)[0], *last}) == 2 * 4 * 10
