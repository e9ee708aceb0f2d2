"""`muse catalogue sync`, and the sync of the file that shards were built from."""

import json
import os
import shutil
import subprocess
from contextlib import closing
from datetime import date, timedelta

import polars as pl
import pytest
import sqlalchemy as sa
from hypothesis import given, settings
from hypothesis import strategies as st

from muse_jobs import Ad, Event, InvalidInputError, NotFoundError, Seeker, StoredSeeker
from muse_jobs.cli.processes import muse_command
from muse_jobs.index.log_offset import LogOffset
from muse_jobs.index.methods import SearchMethod
from muse_jobs.index.snapshot import read_shard_list
from muse_jobs.io.manifest import write_manifest
from muse_jobs.io.tables.settings import TableSettings, TrainingFile
from muse_jobs.model.folder import Model
from muse_server.catalogue import dumping, schema, sync
from muse_server.catalogue.ads import AdStore
from muse_server.catalogue.database import Database, now
from muse_server.catalogue.seekers import SeekerStore
from muse_server.cluster.releases import Release
from muse_server.cluster.rollout_store import RolloutStore
from muse_server.cluster.shard_files import sync_once
from tests.server.harness import eventually, follow
from tests.support import refusal, succeed, write_shards


@pytest.fixture
def location(new_database):
    return new_database()


@pytest.fixture
def database(location):
    with closing(Database.open(location)) as opened:
        yield opened


def frame(titles):
    columns = {"ad_id": list(titles), "title": list(titles.values())}
    return pl.DataFrame(columns, {"ad_id": pl.String, "title": pl.String})


def sync_frame(database, ads, source="default"):
    origin, found = LogOffset.of_file(ads, source=source), sync.compare(database, source, ads)
    sync.apply(database, origin, ads, found)
    return origin


def titles_in(database):
    return {ad.ad_id: ad.title for ad in AdStore(database).current.page("", 50_000).records}


def every_row(database):
    with database.reading() as connection:
        tables = schema.metadata.sorted_tables
        return [set(connection.execute(table.select())) for table in tables]


def test_a_file_replaces_its_own_sources_ads_and_nothing_else(location, database, tmp_path):
    def run(titles, *options):
        if titles:
            frame(titles).write_csv(tmp_path / "ads.csv")
        command = "catalogue", "sync", "--database", location, "--ads", tmp_path / "ads.csv"
        return succeed(*command, *options)

    ads, people = AdStore(database), SeekerStore(database)
    sync_frame(database, frame(dict.fromkeys(("same", "changed", "gone", "edited", "cut"), "old")))
    assert "2 added" in run({"theirs": "old", "shared": "old"}, "--source", "Agency").stdout
    ads.upsert([Ad(ad_id="edited", title="API"), Ad(ad_id="posted", title="API")])
    ads.delete(["cut"])
    people.upsert([StoredSeeker(seeker=Seeker(seeker_id="s"))])
    people.record([Event(kind=Event.APPLIED, seeker_id="s", ad_id="gone")])
    file = dict.fromkeys(("changed", "new", "edited", "cut", "shared"), "new") | {"same": "old"}
    counts = {"source": "default", "added": 1, "updated": 1, "closed": 1, "unchanged": 1}

    before, dry = every_row(database), run(file, "--dry-run", "--json")
    assert json.loads(dry.stdout) == counts | {"skipped": 3, "dry_run": True}
    assert every_row(database) == before
    done = run(None)
    assert done.stdout == "source default: 1 added, 1 updated, 1 closed, 1 unchanged, 3 skipped\n"
    assert "3 of the file's ads were skipped" in done.stderr
    assert titles_in(database) == (
        dict.fromkeys(("same", "theirs", "shared"), "old")
        | dict.fromkeys(("changed", "new"), "new")
        | dict.fromkeys(("edited", "posted"), "API")
    )
    assert [each[0] for each in people.profiles(["s"], 5)["s"].history] == ["gone"]

    before = every_row(database)
    assert "0 added, 0 updated, 0 closed, 3 unchanged" in run(None).stdout
    assert every_row(database) == before


@pytest.mark.slow
def test_a_file_that_would_halve_the_open_ads_needs_force(tmp_path):
    path, location = tmp_path / "ads.csv", tmp_path / "muse.sqlite"
    command = "catalogue", "sync", "--database", location, "--ads", path
    ads = frame(dict.fromkeys("abcdef", "Baker"))
    ads.write_csv(path)
    assert "there is no catalogue here" in refusal(*command)
    assert "6 added" in succeed(*command, "--create", "--dry-run").stdout
    assert "no such file" in refusal(*command[:-1], tmp_path / "absent.csv", "--create")
    assert not location.exists()
    succeed(*command, "--create")

    yesterday = date.today() - timedelta(1)
    ads.with_columns(closes=pl.Series([None] * 2 + [yesterday] * 4)).write_csv(path)
    line = refusal(*command)
    assert "2 open ads where it has 6" in line and "--force" in line
    path.write_text("ad_id,wage\na,12\nb,twelve\n")
    assert "row 2: wage" in refusal(*command, "--force")
    ads[:2].write_csv(path)
    assert "0 updated, 4 closed" in succeed(*command, "--force").stdout
    ads[:1].write_csv(path)
    assert "1 closed" in succeed(*command).stdout
    ads.with_columns(opens=date.today() + timedelta(200)).write_csv(path)
    assert "0 open ads where it has 1" in refusal(*command)
    ads[:0].write_csv(path)
    assert "0 open ads where it has 1" in refusal(*command)
    assert "1 closed" in succeed(*command, "--force").stdout


def test_a_file_is_read_as_the_active_model_reads_or_else_must_keep_its_columns(
    model, few_shards, tmp_path
):
    folder, settings = shutil.copytree(model.folder, tmp_path / "model"), tmp_path / "tables.toml"
    columns = {"latitude": "Breite", "longitude": "Länge"}
    trained = TrainingFile(settings=TableSettings(columns=columns), relied_on=list(columns))
    write_manifest(folder, "model", model.card.model_copy(update={"tables": {"ads": trained}}))
    release = Release.of(Model.open(folder), few_shards, read_shard_list(few_shards))
    path, location = tmp_path / "ads.csv", tmp_path / "muse.sqlite"
    command = "catalogue", "sync", "--database", location, "--ads", path
    with closing(Database.open(str(location))) as database:
        RolloutStore(database).change(lambda now: now.activating(release))
        path.write_text("ad_id,Nord,Ost\na,48.1,11.6\n")
        assert "lacks latitude, longitude" in refusal(*command)
        path.write_text("ad_id,Breite,Länge\na,48.1,11.6\n", encoding="utf-8")
        succeed(*command)
        assert AdStore(database).current.get(["a"])["a"].latitude == 48.1
        (other := tmp_path / "other.csv").write_text("ad_id,Breite,Länge,closes\nb,1,1,2099-01-01")
        succeed(*command[:-1], other, "--source=other")
        other.write_text("ad_id,Breite,Länge,Ende\nb,1,1,2099-01-01")
        assert "lacks closes" in refusal(*command[:-1], other, "--source=other")
    shutil.rmtree(folder)
    assert "nothing reads 'Breite', 'Länge'" in refusal(*command)
    settings.write_text('[tables.ads.columns]\nlatitude = "Breite"\nlongitude = "Länge"', "utf-8")
    assert "1 unchanged" in succeed(*command, "--settings", settings).stdout


@pytest.mark.slow
def test_a_killed_sync_loses_nothing_and_the_next_finishes_it(location, database, tmp_path):
    old = {f"{number}": "old" for number in range(20_000)}
    new = {f"{number}": "new" for number in range(5_000, 30_000)}
    sync_frame(database, frame(old))
    frame(new).write_parquet(tmp_path / "ads.parquet")
    command = "catalogue", "sync", "--database", location, "--ads", tmp_path / "ads.parquet"
    start = AdStore(database).head().position
    with subprocess.Popen(muse_command(*command)) as running:
        eventually(lambda: AdStore(database).head().position > start)
        with database.writing() as connection:  # So that it cannot finish before it is killed.
            connection.execute(sa.select(schema.head).with_for_update())
            running.kill()
            running.wait()
    halfway = titles_in(database)
    assert halfway not in (old, new)
    assert old.keys() & new.keys() <= halfway.keys()
    succeed(*command)
    assert titles_in(database) == new


IDS = st.sampled_from("abcde")
FILES = st.dictionaries(IDS, st.sampled_from("xy"), min_size=1)
STEPS = (
    st.tuples(st.sampled_from(["first", "second", "upsert"]), FILES)
    | st.tuples(st.just("delete"), FILES)
    | st.tuples(st.just("trim"), st.just({}))
)


@settings(max_examples=60)
@given(st.lists(STEPS, max_size=8))
def test_shards_of_any_synced_file_lead_to_the_catalogues_ads(tmp_path_factory, steps):
    truth, owners, snapshots = {}, {}, []
    with closing(Database.open(str(tmp_path_factory.mktemp("steps") / "muse.sqlite"))) as database:
        ads, listed = AdStore(database), {}
        for writer, titles in steps:
            with database.reading() as connection:
                stored = set(connection.scalars(sa.select(schema.ads.c.ad_id)))
            if writer == "upsert":
                ads.upsert([Ad(ad_id=ad_id, title=title) for ad_id, title in titles.items()])
                truth, owners = truth | titles, owners | dict.fromkeys(titles, "API")
            elif writer == "delete":
                ads.delete(list(titles))
                owners |= dict.fromkeys(titles.keys() & stored, "API")
                truth = {k: v for k, v in truth.items() if k not in titles}
            elif writer == "trim":
                ads.trim(now() + 1)
                owners = {k: v for k, v in owners.items() if k in truth or k in listed}
            else:
                snapshots.append((sync_frame(database, frame(titles), writer), titles))
                owners = {k: v for k, v in owners.items() if v != writer}
                listed = dict.fromkeys(titles, writer) | {
                    k: v for k, v in listed.items() if v != writer
                }
                own = {k: v for k, v in titles.items() if k not in owners}
                truth = {k: v for k, v in truth.items() if k in owners} | own
                owners |= dict.fromkeys(own, writer)
            assert titles_in(database) == truth
        for origin, titles in snapshots:
            held = {ad_id: Ad(ad_id=ad_id, title=title) for ad_id, title in titles.items()}
            follow(ads, origin, held)
            assert {ad_id: ad.title for ad_id, ad in held.items()} == truth


def test_shards_of_a_synced_file_are_not_embedded_again(database):
    sync_frame(database, frame(dict.fromkeys("abc", "old")))
    AdStore(database).upsert([Ad(ad_id="posted")])
    origin = sync_frame(database, frame(dict.fromkeys("bcd", "new")))
    with AdStore(database).changes(origin) as changes:
        assert not changes.whole
        assert [each.ad_id for chunk in changes.chunks for each in chunk] == ["posted"]


def test_trimming_erases_a_deleted_ad_that_its_file_still_cannot_bring_back(database, tmp_path):
    ads, file = AdStore(database), frame({"kept": "Baker", "fraud": "Secret"})
    sync_frame(database, file)
    ads.delete(["fraud"])
    assert ads.trim(now() + 1) == 1
    sync_frame(database, file)
    assert set(ads.ever.get(["kept", "fraud"])) == {"kept"}
    assert b"Secret" not in repr(every_row(database)).encode()
    assert dumping.dump_dataset(database, tmp_path, 60)["ads"] == 1
    SeekerStore(database).upsert([StoredSeeker(seeker=Seeker(seeker_id="s"))])
    with pytest.raises(NotFoundError):
        SeekerStore(database).record([Event(kind=Event.SHOWN, seeker_id="s", ad_id="fraud")])


@pytest.mark.slow
def test_shards_that_leave_out_expired_ads_still_stand_for_the_whole_file(model, tmp_path):
    closes = pl.Series([date.today() - timedelta(1), None, None])
    for name, ad_ids in (("monday", "abc"), ("tuesday", "abd")):
        ads = frame(dict.fromkeys(ad_ids, "Baker")).with_columns(closes=closes)
        ads.write_csv(tmp_path / f"{name}.csv")
    shards, location = tmp_path / "shards", tmp_path / "muse.sqlite"
    command = "catalogue", "sync", "--database", location, "--create", "--ads"
    succeed(*command, tmp_path / "monday.csv")
    succeed(*command, tmp_path / "tuesday.csv")
    built = succeed("shard", model.folder, "--ads", tmp_path / "monday.csv", "--out", shards)
    assert ": 2 ads" in built.stdout
    for path, expected in ((location, "abd"), (tmp_path / "new.sqlite", "abc")):
        with closing(Database.open(str(path))) as database:
            sync_once(database, shards, read_shard_list(shards))
            assert "".join(titles_in(database)) == expected


def test_shards_bring_their_file_once_and_never_over_a_newer_one(model, database, tmp_path):
    def file(name, titles, modified):
        frame(titles).write_parquet(tmp_path / name)
        os.utime(tmp_path / name, (modified, modified))
        return tmp_path / name

    def shards(path, name):
        ads = pl.read_parquet(path)
        origin = LogOffset.of_file(ads, path)
        return write_shards(model, ads, tmp_path / name, SearchMethod.EXACT, origin)

    def serve(folder):
        sync_once(database, folder, read_shard_list(folder))
        return "".join(titles_in(database))

    first = file("monday", dict.fromkeys("abc", "x"), 100)
    monday = shards(first, "monday-shards")
    passed_over = shards(file("tuesday", dict.fromkeys("abd", "x"), 200), "tuesday-shards")
    wednesday = shards(file("wednesday", dict.fromkeys("abe", "x"), 300), "wednesday-shards")
    assert serve(monday) == "abc"
    assert serve(wednesday) == "abe"
    for older in (monday, passed_over, shards(first, "retrained")):
        assert serve(older) == "abe"
    assert serve(shards(file("thursday", dict.fromkeys("abc", "x"), 400), "as-monday")) == "abc"
    assert serve(shards(file("friday", dict.fromkeys("abf", "x"), 1), "old-date")) == "abf"
    with pytest.raises(InvalidInputError, match=r"under half; .* sync --force"):
        serve(shards(file("saturday", {"a": "x"}, 600), "cut-short"))
    assert "".join(titles_in(database)) == "abf"
