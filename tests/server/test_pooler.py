"""PostgreSQL behind PgBouncer in transaction mode, where no session is anyone's own."""

import os
import shutil
import threading
from contextlib import closing

import polars as pl
import pytest

from muse_jobs import Ad, Event, Seeker
from muse_server.catalogue.ads import AdStore
from muse_server.catalogue.database import Database
from tests.server.harness import Cluster, Traffic, eventually, ids_of
from tests.server.postgres import PgBouncer
from tests.support import succeed

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def pooler(postgres):
    if not shutil.which("pgbouncer"):
        (pytest.fail if "CI" in os.environ else pytest.skip)("PgBouncer is not installed")
    with PgBouncer(postgres, connections=3) as started:
        yield started


def test_servers_and_commands_work_together(model, few_shards, few_ads, pooler, tmp_path):
    location = pooler.new_database()
    with Cluster(model, few_shards, location) as cluster:
        client = cluster.client(cluster.gateway([cluster.shard_server(), cluster.shard_server()]))

        def step(number):
            ids = [f"{number}-{each}" for each in "ab"]
            client.upsert_ads([Ad(ad_id=each) for each in ids])
            client.upsert_seekers([Seeker(seeker_id=each) for each in ids])
            client.record_events(Event(kind=Event.APPLIED, seeker_id=i, ad_id=i) for i in ids)
            client.delete_ads(ids)
            return client.recommend(seeker_id=ids[0], ad_fields=["title"]).ad_fields_unavailable

        few_ads.head(1).with_columns(ad_id=pl.lit("synced")).write_parquet(tmp_path / "ads.parquet")
        with Traffic(step, threads=2) as traffic:
            for command in (
                ("sync", "--source=other", "--ads", tmp_path / "ads.parquet"),
                ("dump", "--out", tmp_path / "dump"),
            ):
                succeed("catalogue", *command, "--database", location)
        assert traffic.errors == []
        assert not any(traffic.results)
        asked = {"page_size": 1_000, "keep_copies": True}
        eventually(lambda: "synced" in ids_of(client.recommend(Seeker(), **asked)))
    assert "synced" in pl.read_parquet(tmp_path / "dump/ads.parquet")["ad_id"]


def test_more_syncs_than_connections_take_turns_and_leave_no_lock(pooler, postgres):
    location, inside = pooler.new_database(), []

    def sync(number):
        with closing(Database.open(location)) as database, database.sync_lock():
            inside.append(number)
            for _ in range(5):
                AdStore(database).upsert([Ad(ad_id=f"{number}")])
            inside.append(number)

    for number in range(6):
        threading.Thread(target=sync, args=[number], daemon=True).start()
    eventually(lambda: len(inside) == 12)
    assert inside[::2] == inside[1::2]
    locks = "SELECT * FROM pg_locks JOIN pg_database ON oid = database WHERE locktype = 'advisory'"
    name = location.rpartition("/")[2]
    eventually(lambda: not postgres.execute(f"{locks} AND datname = '{name}'"))
