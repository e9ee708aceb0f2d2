"""PostgreSQL as its administrators may have set it up."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import psycopg
import pytest
import sqlalchemy as sa

from muse_jobs import Ad, Event, InvalidInputError, Seeker, StoredSeeker
from muse_server.catalogue.ads import AdStore
from muse_server.catalogue.database import Database, DatabaseError
from muse_server.catalogue.seekers import SeekerStore
from muse_server.cluster.releases import Rollout
from muse_server.shard.last_contact import LastContact
from tests.server.harness import eventually

WAITING = sa.text("SELECT count(*) FROM pg_locks WHERE NOT granted")


def test_ids_are_listed_in_one_order_whatever_the_locale(postgres):
    ids = ["a-2", "B", "a1", "é", "_", "f", "Z"]
    french = "TEMPLATE template0 LOCALE_PROVIDER icu ICU_LOCALE 'fr'"
    with closing(Database.open(postgres.new_database(french))) as database:
        ads, people = AdStore(database), SeekerStore(database)
        ads.upsert([Ad(ad_id=each) for each in ids])
        people.upsert([StoredSeeker(seeker=Seeker(seeker_id=each)) for each in ids])
        assert [ad.ad_id for ad in ads.current.page("B", 9).records] == sorted(ids)[1:]
        assert [each.seeker.seeker_id for each in people.current.page("", 9).records] == sorted(ids)


@pytest.mark.parametrize("encoding", ["LATIN1", "SQL_ASCII"])
def test_a_database_that_cannot_hold_every_id_is_refused(postgres, encoding):
    location = postgres.new_database(f"TEMPLATE template0 ENCODING '{encoding}'")
    with pytest.raises(InvalidInputError, match=f"its encoding is {encoding}; .*UTF8"):
        Database.open(location)


def test_a_write_waits_its_turn_whatever_the_default_isolation(postgres):
    location = postgres.new_database() + "?options=-cdefault_transaction_isolation=serializable"
    with closing(Database.open(location)) as database, ThreadPoolExecutor(1) as pool:
        ads = AdStore(database)
        ads.head()  # A connection that has read is used again to write.
        with database.writing() as first:
            first.execute(sa.text("UPDATE head SET position = position + 1"))
            second = pool.submit(ads.upsert, [Ad(ad_id="a")])
            eventually(lambda: first.scalar(WAITING))
        second.result()
        assert ads.head().position == 2


def test_the_longest_key_fits_in_an_index(postgres):
    """An entry holds 2,704 bytes, and these letters take four each and do not compress."""
    seeker_id, ad_id, request_id = (
        "".join(chr(0x20000 + (number * step) % 40_000) for number in range(200))
        for step in (7_919, 12_347, 31_013)
    )
    with closing(Database.open(postgres.new_database())) as database:
        people = SeekerStore(database)
        AdStore(database).upsert([Ad(ad_id=ad_id)])
        people.upsert([StoredSeeker(seeker=Seeker(seeker_id=seeker_id))])
        people.record(
            [Event(kind=Event.APPLIED, seeker_id=seeker_id, ad_id=ad_id, request_id=request_id)]
        )
        assert people.profiles([seeker_id], 1)[seeker_id].left_out == [ad_id]


@pytest.mark.parametrize(
    "form",
    [
        "postgresql://muse:{secret}@{dead},{live}/{name}",
        "postgres://muse:{secret}@{live},[::1]:1/{name}?connect_timeout=9",
        "postgresql+psycopg://muse@/{name}?host={dead}&host={live}&password={secret}",
        "postgresql://muse:{secret}@/{name}?host=127.0.0.1,127.0.0.1&port=1,{port}",
    ],
)
def test_a_url_may_name_several_hosts_and_is_shown_without_its_password(postgres, form):
    name, secret = postgres.new_database().rpartition("/")[2], "se,c:r/e%40t"
    parts = {"dead": "127.0.0.1:1", "live": postgres.address, "port": postgres.port}
    with closing(Database.open(form.format(name=name, secret=secret, **parts))) as database:
        assert postgres.address in database.name
    with pytest.raises(DatabaseError, match="does not exist") as caught:
        Database.open(form.format(name="absent", secret=secret, **parts))
    assert "se,c" not in str(caught.value)


@pytest.mark.parametrize(
    "rest", ["muse:se@cret@127.0.0.1:1/muse", "muse:cret/muse", "127.0.0.1:1,127.0.0.1:x/muse"]
)
def test_a_url_that_cannot_be_read_is_refused_and_not_shown(rest):
    with pytest.raises(InvalidInputError, match="must be a postgresql://") as caught:
        Database(f"postgresql://{rest}")
    assert "cret" not in str(caught.value)


def test_the_note_of_a_last_contact_with_several_hosts_does_not_depend_on_the_password():
    form = "postgresql://muse:{}@127.0.0.1:1,127.0.0.1:{}/muse"
    (note := LastContact(catalogue_id="a", rollout=Rollout())).write(form.format("old", 2))
    assert LastContact.read(form.format("new", 2)) == note
    assert LastContact.read(form.format("old", 3)) is None


@pytest.mark.slow
def test_a_writer_that_goes_silent_in_the_middle_of_a_batch_loses_its_locks(postgres):
    """There, none of the server's own timeouts is running."""
    location, is_silent, go_on = postgres.new_database(), threading.Event(), threading.Event()

    def write_half():
        with closing(Database.open(location)) as database, database.writing() as connection:
            driver = connection.connection.driver_connection
            with driver.pipeline():
                driver.execute("UPDATE head SET position = 100 RETURNING position").fetchone()
                is_silent.set()
                go_on.wait()

    with closing(Database.open(location)) as database, ThreadPoolExecutor(2) as pool:
        lost = pool.submit(write_half)
        is_silent.wait(60)
        try:
            pool.submit(AdStore(database).upsert, [Ad(ad_id="a")]).result(timeout=40)
        finally:
            go_on.set()
        assert lost.exception()
        assert AdStore(database).head().position == 1


@pytest.mark.slow
def test_an_administrators_open_transaction_is_waited_for(postgres):
    location = postgres.new_database()
    with closing(Database.open(location)) as database, ThreadPoolExecutor(1) as pool:
        with psycopg.connect(location) as own:
            own.execute("UPDATE head SET position = 100")
            write = pool.submit(AdStore(database).upsert, [Ad(ad_id="a")])
            time.sleep(5)
        write.result()
        assert AdStore(database).head().position == 101


def test_a_sync_that_has_lost_its_lock_writes_no_more(postgres):
    location = postgres.new_database()
    holder = (
        "SELECT pg_terminate_backend(pid, 60000) FROM pg_locks JOIN pg_database ON oid = database "
        f"WHERE locktype = 'advisory' AND datname = '{location.rpartition('/')[2]}'"
    )
    with closing(Database.open(location)) as database:
        with suppress(DatabaseError), database.sync_lock():
            assert postgres.execute(holder) == [(True,)]
            for _ in range(2):
                with suppress(DatabaseError):
                    AdStore(database).upsert([Ad(ad_id="a")])
        assert AdStore(database).head().position == 0
