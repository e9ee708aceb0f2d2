"""PostgreSQL as its administrators may have set it up."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
import sqlalchemy as sa

from muse_jobs import Ad, Event, InvalidInputError, Seeker, StoredSeeker
from muse_server.catalogue.ads import AdStore
from muse_server.catalogue.database import Database
from muse_server.catalogue.seekers import SeekerStore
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
