"""The stores, on SQLite and on PostgreSQL."""

import threading
from contextlib import closing

import polars as pl
import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from muse_jobs import Ad, Event, InvalidInputError, NotFoundError, Seeker, StoredSeeker
from muse_jobs.ab_tests.assignment import Assignment
from muse_jobs.io.tables.dataset import read_dataset
from muse_jobs.schema.columns import PastKind
from muse_jobs.schema.messages import to_message
from muse_server.catalogue import copying, dumping, schema
from muse_server.catalogue.ads import AdStore
from muse_server.catalogue.database import Database, DatabaseError, now
from muse_server.catalogue.records import WriteKey
from muse_server.catalogue.seekers import KeptSkills, SeekerStore
from tests.server.harness import follow
from tests.support import refusal


@pytest.fixture
def database(new_database):
    with closing(Database.open(new_database())) as opened:
        yield opened


@pytest.fixture
def ads(database):
    return AdStore(database)


@pytest.fixture
def people(database):
    return SeekerStore(database)


def stored(seeker_id, **fields):
    return StoredSeeker(seeker=Seeker(seeker_id=seeker_id, **fields))


def event(kind, ad_id, day=0, seeker_id="s", **fields):
    time = {"seconds": day * 86_400}
    return Event(kind=kind, ad_id=ad_id, seeker_id=seeker_id, time=time, **fields)


def test_the_migrations_make_the_tables_that_the_code_declares(database):
    with database.reading() as connection:
        context = MigrationContext.configure(connection)
        assert context.get_current_revision() == schema.REVISION
        assert compare_metadata(context, schema.metadata) == []


def test_a_catalogue_of_a_later_release_is_refused(database):
    with database.writing() as connection:
        connection.execute(sa.text("UPDATE alembic_version SET version_num = '99'"))
    with pytest.raises(InvalidInputError, match=r"revision 99.*upgrade muse-jobs"):
        database.prepare(create=True)


def test_processes_that_start_together_create_one_catalogue(new_database):
    location, heads = new_database(), []

    def start():
        with closing(Database.open(location)) as opened:
            heads.append(AdStore(opened).head())

    threads = [threading.Thread(target=start) for _ in range(4)]
    [thread.start() for thread in threads]
    [thread.join() for thread in threads]
    assert heads == heads[:1] * 4


def test_a_follower_misses_nothing_while_several_writers_commit(ads):
    def write(writer):
        for step in range(25):
            ads.upsert([Ad(ad_id=f"{(writer + step) % 40}", title=f"{writer}")])
            ads.upsert([Ad(ad_id=f"own-{writer}-{step}")])
            ads.delete([f"{(writer * step) % 40}"])

    ads.upsert([Ad(ad_id="first")])
    origin, held = ads.head(), {"first": Ad(ad_id="first")}
    writers = [threading.Thread(target=write, args=(number,)) for number in range(4)]
    [thread.start() for thread in writers]
    while any(thread.is_alive() for thread in writers):
        origin = follow(ads, origin, held)
    assert follow(ads, origin, held).position == 1 + 4 * 25 * 3
    assert held == {ad.ad_id: ad for ad in ads.current.page("", 1_000).records}
    assert len(held) > 100


def test_a_late_retry_cannot_undo_a_newer_write(ads):
    key = WriteKey.of("k", b"first")
    ads.upsert([Ad(ad_id="a", title="first")], key)
    ads.upsert([Ad(ad_id="a", title="second")])
    ads.upsert([Ad(ad_id="a", title="first")], key)
    assert ads.current.get(["a"])["a"].title == "second"
    with pytest.raises(InvalidInputError, match="already used for a different write"):
        ads.delete(["a"], WriteKey.of("k", b"another"))
    assert ads.head().position == 2


def test_a_replica_older_than_the_trimmed_log_reconciles(ads, people):
    ads.upsert([Ad(ad_id=name) for name in ("kept", "gone", "applied to")])
    old, held = ads.head(), ads.current.get(["kept", "gone", "applied to"])
    people.upsert([stored("s")])
    people.record([event(Event.APPLIED, "applied to")])
    ads.delete(["gone", "applied to"])
    ads.upsert([Ad(ad_id="new")])
    assert ads.trim(now() + 1) == 1
    follow(ads, old, held)
    assert set(held) == {"kept", "new"}
    assert set(ads.ever.get(["gone", "applied to"])) == {"applied to"}


def test_a_replica_ahead_of_a_restored_backup_reconciles(database, ads, new_database):
    ads.upsert([Ad(ad_id="kept")])
    with closing(Database.open(new_database())) as backup:
        copying.copy(database, backup)
        ads.upsert([Ad(ad_id="lost")])
        origin, held = ads.head(), ads.current.get(["kept", "lost"])
        restored = AdStore(backup)
        restored.upsert([Ad(ad_id="since")])
        assert restored.head().position == origin.position
        assert follow(restored, origin, held).catalogue_id == origin.catalogue_id
        assert set(held) == {"kept", "since"}
        with pytest.raises(InvalidInputError, match="already holds a catalogue"):
            copying.copy(database, backup)


def test_a_profile_has_the_latest_applications_and_all_that_was_dealt_with(ads, people):
    ads.upsert([Ad(ad_id=name) for name in "abcde"])
    people.upsert([stored("s", title="Baker")])
    kinds = Event.APPLIED, Event.APPLIED, Event.APPLIED, Event.DISMISSED, Event.CLICKED
    people.record([event(*each) for each in zip(kinds, "abcde", range(5), strict=True)])
    people.record([event(Event.HIRED, "b", 30), event(Event.APPLIED, "c", 99)])
    ads.delete(["c"])
    people.upsert([stored("idle")])
    profiles = people.profiles(["s", "idle", "unknown"], 2)
    assert profiles.keys() == {"s", "idle"}
    assert (profiles["idle"].history, profiles["idle"].left_out) == ([], [])
    row, history, left_out = profiles["s"]
    assert row.seeker.title == "Baker"
    assert [(ad_id, day, kind) for ad_id, day, _, kind in history] == [
        ("b", 1, PastKind.APPLICATION),
        ("c", 2, PastKind.APPLICATION),
        ("e", 4, PastKind.CLICK),
    ]
    assert sorted(left_out) == list("abcd")


def test_a_profile_has_the_latest_clicks_on_ads_that_were_not_dealt_with(ads, people):
    def clicked(seeker_id):
        history = people.profiles(["s", "t"], 20)[seeker_id].history
        return {ad_id for ad_id, _, _, kind in history if kind is PastKind.CLICK}

    def click(number, second, **fields):
        time = {"seconds": second}
        return Event(kind="CLICKED", seeker_id="s", ad_id=f"{number}", time=time, **fields)

    ads.upsert([Ad(ad_id=f"{number}") for number in range(150)])
    people.upsert([stored("s"), stored("t")])
    people.record([click(number, number) for number in range(150)])
    people.record([event(Event.SHOWN, "1", 9), click(0, 200, request_id="again")])
    people.record([event(Event.DISMISSED, "149"), event(Event.APPLIED, "148")])
    assert clicked("s") == {"0", *map(str, range(129, 148))}
    ratings = {"RATED_OVERALL": [7, 6], "RATED_FIT": [0, 10, 7], "RATED_CHANCE": [0, 0, 0, 10]}
    for kind, own in ratings.items():
        people.record([event(kind, f"{n}", 0, "t", rating=each) for n, each in enumerate(own)])
    people.record([event(Event.CLICKED, "149", 0, "t")])
    assert clicked("t") == {"0", "2", "149"}


def test_inferred_skills_last_as_long_as_the_seeker_is_unchanged(people):
    before, after, kept = stored("s", text="old"), stored("s", text="new"), KeptSkills("m", ["a"])
    people.upsert([before])
    message = people.row("s").message
    people.keep_skills("s", message, kept)
    people.upsert([before])
    assert people.profiles(["s"], 1)["s"].row.kept == kept
    people.upsert([after])
    people.keep_skills("s", message, kept)
    assert people.row("s") == (after.SerializeToString(), None)
    people.delete(["s"])
    people.keep_skills("s", after.SerializeToString(), kept)
    assert people.row("s") is None


def test_events_are_stored_all_or_none_and_go_with_their_seeker(database, ads, people):
    def owners():
        with database.reading() as connection:
            return sorted(connection.scalars(sa.select(schema.events.c.seeker_id)))

    ads.upsert([Ad(ad_id="a")])
    people.upsert([stored("s"), stored("t")])
    with pytest.raises(NotFoundError, match=r"events\[1\].ad_id"):
        people.record([event(Event.SHOWN, "a"), event(Event.SHOWN, "b")])
    assert owners() == []
    for _ in range(2):
        people.record([event(Event.SHOWN, "a", seeker_id=name) for name in "sst"])
    people.upsert([stored("s", title="Changed")])
    assert owners() == ["s", "t"]
    people.delete(["s"])
    assert owners() == ["t"]


def test_a_dump_is_the_dataset_that_was_written(database, ads, people, small_data, tmp_path):
    source = read_dataset(small_data)
    ads.upsert([to_message(Ad, row) for row in source.ads.to_dicts()])
    people.upsert(
        [
            StoredSeeker(seeker=to_message(Seeker, row), gender=row["gender"])
            for row in source.seekers.to_dicts()
        ]
    )
    kinds = {"application": Event.APPLIED, "hire": Event.HIRED}
    rows = source.interactions.select("kind", "ad_id", pl.col("date").cast(int), "seeker_id")
    for chunk in rows.iter_slices(1_000):
        people.record([event(kinds[kind], *rest) for kind, *rest in chunk.rows()])
    someone = source.seekers["seeker_id"][0]
    people.record([event(Event.RATED_CHANCE, "a0", seeker_id=someone, rating=5)])
    counts = dumping.dump_dataset(database, tmp_path, 60)
    assert counts["events"] == len(source.interactions) + 1
    dump = read_dataset(tmp_path)
    for name in ("seekers", "ads", "interactions"):
        dumped = getattr(dump, name).drop("rating", strict=False)
        table = getattr(source, name).select(dumped.columns)
        ids = pl.col("^(.*_id|kind)$")
        assert set(dumped.columns) == set(getattr(source, name).columns)
        lists = pl.col(pl.List(pl.String))  # An empty one means unknown, as a missing one does.
        table = table.with_columns(pl.when(lists.list.len() > 0).then(lists).name.keep())
        assert dumped.sort(ids).to_dicts() == table.sort(ids).to_dicts()


def test_a_dump_has_every_kind_with_its_position_and_one_rating(database, ads, people, tmp_path):
    ads.upsert([Ad(ad_id=name) for name in "abc"])
    people.upsert([stored("s")])
    people.record(
        [
            event(Event.SHOWN, "a", 1, position=12, request_id="first"),
            event(Event.SHOWN, "a", 2, position=3, request_id="second"),
            event(Event.CLICKED, "a", 2, position=3, request_id="second"),
            event(Event.APPLIED, "a", 3, request_id="second"),
            event(Event.APPLIED, "a", 4),
            event(Event.HIRED, "a", 5),
            event(Event.DISMISSED, "b", 6),
            event(Event.RATED_OVERALL, "a", 7, rating=1),
            event(Event.RATED_OVERALL, "a", 8, rating=2, request_id="second"),
            event(Event.RATED_FIT, "a", 9, rating=3),
            event(Event.RATED_FIT, "b", 10, rating=4),
            event(Event.RATED_CHANCE, "c", 11, rating=5),
        ]
    )
    assert dumping.dump_dataset(database, tmp_path, 60)["interactions"] == 8
    dumped = read_dataset(tmp_path).interactions.sort("date", "kind")
    assert dumped.select(
        "ad_id", "kind", pl.col("date").cast(int), "position", "rating"
    ).rows() == [
        ("a", "shown", 1, 12, None),
        ("a", "click", 2, 3, None),
        ("a", "shown", 2, 3, None),
        ("a", "application", 3, None, None),
        ("a", "hire", 5, None, None),
        ("b", "dismissal", 6, None, None),
        ("a", "rating", 8, None, 2),
        ("b", "rating", 10, None, 4),
    ]
    assert pl.read_parquet(tmp_path / "events.parquet")["position"].sum() == 18
    assert not list(tmp_path.glob("earlier_*"))


def test_a_database_that_cannot_be_used_is_named_without_its_password(postgres, tmp_path):
    url = postgres.new_database().replace("muse@", "muse:secret@") + "_absent"
    with pytest.raises(DatabaseError, match="does not exist") as caught:
        Database.open(url)
    assert "secret" not in str(caught.value)
    (tmp_path / "notes.txt").write_text("not a database, but longer than its header would be")
    with pytest.raises(DatabaseError, match=r"notes\.txt: .* not a database"):
        Database.open(str(tmp_path / "notes.txt"))
    with pytest.raises(DatabaseError, match="there is no catalogue here"):
        Database.open(str(tmp_path / "absent.sqlite"), create=False)
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]
    assert "must be a postgresql://" in refusal("catalogue", "trim", "--database", "mysql://x/y")


def test_events_keep_their_answers_arm_and_the_latest_rating_stands(
    database, ads, people, tmp_path
):
    ads.upsert([Ad(ad_id="a")])
    people.upsert([stored("s")])
    answer = Assignment("trial", "treated").stamp("0" * 32 + "-7")

    def rated(day, rating):
        return event(Event.RATED_FIT, "a", day, rating=rating, request_id=answer)

    people.record([rated(3, 0), rated(1, 5), event(Event.CLICKED, "a", 1, request_id=answer)])
    people.record([rated(2, 9), event(Event.CLICKED, "a", 2, request_id=answer)])
    people.record([event(Event.SHOWN, "a", request_id="the:caller's:own")])
    dumping.dump_dataset(database, tmp_path, 60)
    events = pl.read_parquet(tmp_path / "events.parquet").sort("kind")
    assert events.select("kind", pl.col("time").dt.day() - 1, "rating", "arm").rows() == [
        ("clicked", 1, None, "treated"),
        ("rated_fit", 3, 0, "treated"),
        ("shown", 0, None, None),
    ]
