"""A catalogue of revision 1, on SQLite and PostgreSQL, once this release has migrated it."""

import os
import shutil
from contextlib import closing
from datetime import date, timedelta
from pathlib import Path

import polars as pl
import pytest
import sqlalchemy as sa

from muse_jobs import Ad, Client, Seeker, StoredSeeker
from muse_jobs.cli.processes import serving
from muse_jobs.index.snapshot import read_shard_list
from muse_jobs.io.tables.dataset import read_dataset
from muse_jobs.schema.messages import to_message
from muse_server.catalogue import dumping, sync
from muse_server.catalogue.ads import AdStore, next_position
from muse_server.catalogue.database import Database
from muse_server.catalogue.seekers import SeekerStore
from muse_server.cluster.releases import Release, Rollout
from tests.promises.asking import FORMATS, served
from tests.promises.test_formats import answers_of, assert_holds
from tests.server.harness import ids_of
from tests.support import succeed

KEPT = FORMATS / "1"
OLD_UPSERT = sa.text(
    "INSERT INTO ads (ad_id, message, position) VALUES (:ad_id, :message, :position) "
    "ON CONFLICT (ad_id) DO UPDATE SET message = :message, position = :position, deleted = NULL"
)


@pytest.fixture
def location(new_database, tmp_path):
    """A copy keeps its source's revision, and leaves the source as it was."""
    backup, location = shutil.copy(KEPT / "catalogue.sqlite", tmp_path / "backup"), new_database()
    succeed("catalogue", "copy", "--database", backup, "--to", location)
    for each in (str(backup), location):
        with closing(Database(each)) as database:
            assert database.revision() == "1"
    return location


def write_as_the_last_release(database, ad):
    with database.writing() as connection:
        row = {"message": ad.SerializeToString(), "position": next_position(connection)}
        connection.execute(OLD_UPSERT, {"ad_id": ad.ad_id, **row})


@pytest.mark.slow
def test_it_answers_as_it_did(location, tmp_path):
    then = answers_of(KEPT)
    with served(KEPT, tmp_path, then["day"], then["position"], location) as ask:
        now = [call | {"answer": ask(call["method"], call["request"])} for call in then["calls"]]
    assert_holds(now, then["calls"])


def test_the_ads_that_seeded_it_are_the_default_sources(location):
    seed = pl.read_parquet(KEPT / "shards/*/ads.parquet")
    with closing(Database.open(location)) as database:
        ads = AdStore(database)
        (deleted,) = set(seed["ad_id"]) - set(ads.current.get(seed["ad_id"].to_list()))
        edited, gone, *_ = sorted(set(seed["ad_id"]) - {deleted})
        write_as_the_last_release(database, Ad(ad_id=edited, title="During the upgrade"))
        found = sync.compare(database, "default", seed.filter(pl.col("ad_id") != gone))
        assert found.counts == {
            "added": 0,
            "updated": 0,
            "closed": 1,
            "unchanged": len(seed) - 3,
            "skipped": 2,
        }
        with ads.changes(read_shard_list(KEPT / "shards").log_offset) as changes:
            assert not changes.whole


def test_its_events_count_in_a_dump_with_the_profiles_of_their_time(location, tmp_path):
    with closing(Database.open(location)) as database:
        people = SeekerStore(database)
        before = people.current.page("", 100).records
        people.upsert(
            [StoredSeeker(seeker={"seeker_id": each.seeker.seeker_id}) for each in before]
        )
        dumping.dump_dataset(database, tmp_path, 0)
    events = read_dataset(tmp_path).interactions
    assert set(events["kind"]) == {"shown", "click", "application", "hire", "dismissal", "rating"}
    (earlier,) = pl.read_parquet(tmp_path / "earlier_seekers.parquet").to_dicts()
    assert earlier["until"] == events["date"].max()
    assert StoredSeeker(seeker=to_message(Seeker, earlier), gender=earlier["gender"]) in before


def test_a_dry_run_does_not_migrate_it(location, tmp_path):
    pl.read_parquet(KEPT / "shards/*/ads.parquet")[2:].write_parquet(tmp_path / "ads.parquet")
    options = "--database", location, "--ads", tmp_path / "ads.parquet", "--dry-run"
    assert "0 added, 0 updated" in succeed("catalogue", "sync", *options).stdout
    with closing(Database(location)) as database:
        assert database.revision() == "1"


@pytest.mark.slow
@pytest.mark.parametrize(("days", "is_open"), [(58, True), (62, False)])
def test_its_ads_lapse_counting_from_the_migration(tmp_path, days, is_open):
    copy = shutil.copytree(KEPT, tmp_path / "copy")
    (catalogue := copy / "catalogue.sqlite").chmod(0o644)
    with closing(Database(str(catalogue))) as database:
        write_as_the_last_release(database, Ad(ad_id="undated"))
        with database.writing() as connection:
            connection.exec_driver_sql("UPDATE log SET time = 0")
    options = "--database", catalogue, "--at", date.today() + timedelta(days)
    with serving(copy / "model", copy / "shards", *options) as (_, address), Client(address) as api:
        assert ids_of(api.recommend(Seeker())) == ["undated"] * is_open
    assert catalogue.stat().st_mode & 0o777 == 0o600


@pytest.mark.slow
def test_text_that_it_took_and_todays_limits_refuse_stops_no_server_or_rebuild(tmp_path):
    copy = shutil.copytree(KEPT, tmp_path / "copy")
    model, catalogue = copy / "model", copy / "catalogue.sqlite"
    odd = [Ad(ad_id="long", title="\u0958" * 1000), Ad(ad_id="marks", text="o" + "\u0301" * 900)]
    with closing(Database(str(catalogue))) as database:
        for ad in odd:
            write_as_the_last_release(database, ad)
    succeed("shard", model, "--database", catalogue, "--at=any", "--out", copy / "rebuilt")
    assert {"long", "marks"} < set(pl.read_parquet(copy / "rebuilt/*/ads.parquet")["ad_id"])
    succeed("catalogue", "dump", "--database", catalogue, "--out", copy / "dump")
    assert {"long", "marks"} < set(read_dataset(copy / "dump").ads["ad_id"])
    with (
        serving(model, copy / "shards", "--database", catalogue) as (_, address),
        Client(address) as api,
    ):
        assert sorted(ids_of(api.recommend(Seeker()))) == ["long", "marks"]
        assert [api.get_ad(ad.ad_id) for ad in odd] == odd


def test_a_rollout_from_before_the_upgrade_outlasts_a_restart(tmp_path):
    def release(name):
        (tmp_path / name).mkdir()
        os.utime(tmp_path / name, (built := len(list(tmp_path.iterdir())), built))
        return Release(id=name, model_id="", model=Path(), shards=tmp_path / name)

    first, second, third, newer = map(release, "abcd")
    rollout = Rollout().activating(first).activating(second).activating(third)
    moved_on = [rollout.has_moved_on_from(each) for each in (first, second, third, newer)]
    assert moved_on == [True, True, False, False]
