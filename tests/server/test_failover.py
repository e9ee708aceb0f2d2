"""A standby takes the place of the primary, and both are named in one URL."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from muse_jobs import Ad, Seeker
from muse_server.catalogue.ads import AdStore
from muse_server.catalogue.database import Database, DatabaseError
from muse_server.catalogue.records import WriteKey
from tests.server.harness import Cluster, Traffic, attempt, eventually, ids_of
from tests.server.postgres import Postgres

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("postgres")]


@pytest.fixture
def pair():
    """A primary, its asynchronous standby, and a URL that names the standby first."""
    with Postgres() as primary:
        location = primary.new_database()
        Database.open(location).close()
        with Postgres(primary) as standby:
            both = f"{standby.address},{primary.address}"
            yield primary, standby, location.replace(primary.address, both)


def until_replayed(primary, standby):
    ((written,),) = primary.execute("SELECT pg_current_wal_lsn()")
    eventually(lambda: standby.execute(f"SELECT pg_last_wal_replay_lsn() >= '{written}'")[0][0])


def test_a_replica_that_is_ahead_of_the_promoted_standby_goes_back(model, few_shards, pair):
    primary, standby, location = pair
    with Cluster(model, few_shards, location) as cluster:
        client = cluster.client(cluster.gateway([cluster.shard_server()]))

        def offered():
            return set(ids_of(client.recommend(Seeker(), page_size=1_000, keep_copies=True)))

        before = offered()
        until_replayed(primary, standby)
        standby.kill()
        with Traffic.of_seekers(client) as traffic:
            client.upsert_ads([Ad(ad_id="lost")])
            client.delete_ads([deleted := min(before)])
            eventually(lambda: offered() == before - {deleted} | {"lost"})
            primary.kill()
            standby.start()
            standby.promote()
            for ad_id in "abc":  # These take the positions of the lost writes.
                client.upsert_ads([Ad(ad_id=ad_id)])
            eventually(lambda: offered() == before | set("abc"))
        assert traffic.errors == []


def test_open_connections_leave_a_primary_that_has_been_made_read_only(pair):
    primary, standby, location = pair
    with closing(Database.open(location)) as one, closing(Database.open(location)) as other:
        writer, reader = AdStore(one), AdStore(other)
        writer.upsert([Ad(ad_id="before")])
        primary.set("default_transaction_read_only", "on")
        until_replayed(primary, standby)
        standby.promote()
        writer.upsert([Ad(ad_id="after")])
        assert reader.current.get(["before", "after"]).keys() == {"before", "after"}


def test_a_standby_that_is_named_alone_can_be_read(pair):
    primary, _, location = pair
    with closing(Database.open(location.replace(f",{primary.address}", ""))) as database:
        assert AdStore(database).head().position == 0


def test_a_retry_is_not_acknowledged_before_the_synchronous_standby_has_the_write(pair):
    primary, standby, location = pair
    waiting = "FROM pg_stat_activity WHERE wait_event = 'SyncRep'"
    primary.set("synchronous_standby_names", "*")
    standby.kill()
    with closing(Database.open(location)) as database, ThreadPoolExecutor(1) as pool:
        write = AdStore(database).upsert, [Ad(ad_id="a")], WriteKey.of("key", b"")
        first = pool.submit(*write)
        eventually(lambda: primary.execute(f"SELECT pg_terminate_backend(pid) {waiting}"))
        assert isinstance(first.exception(), DatabaseError)  # Yet the primary has committed it.
        retry = pool.submit(*write)
        eventually(lambda: retry.done() or primary.execute(f"SELECT pid {waiting}"))
        was_early = retry.done()
        standby.start()
        retry.result()
    assert not was_early


def test_a_replica_starts_while_the_database_takes_no_writes(model, few_shards, pair):
    primary, standby, location = pair
    with Cluster(model, few_shards, location) as cluster:
        client = cluster.client(cluster.gateway([server := cluster.shard_server()]))
        client.upsert_ads([Ad(ad_id="written")])
        server.kill()
        primary.set("synchronous_standby_names", "*")
        standby.kill()
        cluster.restart(server)
        assert eventually(lambda: attempt(client.recommend, Seeker(), require_complete=True))


def test_a_write_outlives_a_crash_though_the_server_commits_lazily():
    with Postgres() as server, closing(Database.open(server.new_database())) as database:
        server.set("wal_writer_delay", "10s")
        server.set("synchronous_commit", "off")
        (ads := AdStore(database)).upsert([Ad(ad_id="a")])
        server.kill()
        server.start()
        assert eventually(lambda: attempt(ads.head)).position == 1
