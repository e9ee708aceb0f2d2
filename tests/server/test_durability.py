"""`kill -9` while several callers write: what was acknowledged stays, and replicas agree on it."""

import itertools
import threading

import polars as pl
import psycopg
import pytest

from muse_jobs import Ad, Client, MuseError, Seeker, UnavailableError
from muse_jobs.index.methods import SearchMethod
from muse_jobs.schema.messages import to_message
from muse_server.catalogue.ads import AdStore
from muse_server.catalogue.database import Database
from muse_server.catalogue.dumping import dump_ads
from tests.server.harness import Cluster, Traffic, attempt, eventually, ids_of, is_level
from tests.server.postgres import Postgres
from tests.support import InProcess, write_shards

pytestmark = pytest.mark.slow
IDS_PER_WRITER = 25


class Writers(Traffic):
    """Each thread rewrites, moves and deletes ads of its own, and all of them fight over one more.

    A write that failed may have been made all the same, so each ad has a set of possible states.
    """

    def __init__(self, client, contents):
        super().__init__(self._write)
        self._client, self._contents, self.possible = client, contents, {}
        self._counts = {}

    def _write(self, number):
        writer = threading.current_thread().name
        turn = next(self._counts.setdefault(writer, itertools.count()))
        ad_id, content = f"{writer}/{turn % IDS_PER_WRITER}", self._contents[number % 600]
        ad = None if turn % 7 == 6 else to_message(Ad, content | {"ad_id": ad_id})
        self.possible.setdefault(ad_id, [None]).append(ad)
        if ad is None:
            self._client.delete_ads([ad_id])
        else:
            self._client.upsert_ads([ad, to_message(Ad, content | {"ad_id": "contested"})])
        self.possible[ad_id] = [ad]

    def assert_nothing_acknowledged_is_lost(self):
        assert all(isinstance(error, MuseError) for error in self.errors)
        stored = {ad.ad_id: ad for ad in self._client.get_ads(list(self.possible))}
        assert len(stored) > IDS_PER_WRITER
        assert all(stored.get(ad_id) in states for ad_id, states in self.possible.items())


@pytest.fixture
def assert_converges(model, seekers, tmp_path):
    """Each replica alone answers as shards built afresh from the catalogue do."""

    def check(cluster, location, servers):
        database = Database.open(location)
        dump_ads(database, tmp_path, 0)
        position, ads = AdStore(database).head().position, pl.read_parquet(tmp_path / "ads.parquet")
        database.close()
        fresh = InProcess(model, write_shards(model, ads, tmp_path / "fresh", SearchMethod.EXACT))
        asking = pl.concat([seekers[:8], pl.DataFrame({"seeker_id": ["anyone"]})], how="diagonal")
        expected = fresh.matches(asking, top=1_000)
        for client in map(cluster.client, [cluster.gateway([server]) for server in servers]):
            eventually(lambda client=client: is_level(client, position))
            for row, (ad_ids, scores, *_) in zip(asking.to_dicts(), expected, strict=True):
                answer = client.recommend(to_message(Seeker, row), page_size=1_000)
                assert {match.ad_id: match.score for match in answer.matches} == pytest.approx(
                    dict(zip(map(bytes.decode, ad_ids), scores, strict=True)), abs=0.02
                )
        assert len(expected[-1].ad_ids) == len(ads)

    return check


def test_killing_the_gateway_or_a_shard_during_writes_loses_none(
    model, few_shards, few_ads, new_database, assert_converges
):
    location = new_database()
    with Cluster(model, few_shards, location) as cluster:
        servers = [cluster.shard_server("--compact-after=30"), cluster.shard_server()]
        gateway = cluster.gateway(servers)
        with Writers(cluster.client(gateway), few_ads.to_dicts()) as writers:
            for role in (gateway, servers[1]):
                writers.go_on(60)
                role.kill()
                cluster.restart(role)
            writers.go_on(60)
        assert writers.errors
        writers.assert_nothing_acknowledged_is_lost()
        assert_converges(cluster, location, servers)


@pytest.mark.usefixtures("postgres")
def test_reads_go_on_while_the_database_is_killed_and_no_write_is_lost(
    model, few_shards, few_ads, assert_converges
):
    with Postgres() as own, Cluster(model, few_shards, location := own.new_database()) as cluster:
        servers = [cluster.shard_server(), cluster.shard_server()]
        gateway = cluster.gateway(servers)
        client = cluster.client(gateway)
        with Traffic.of_seekers(client) as readers, Writers(client, few_ads.to_dicts()) as writers:
            writers.go_on(60)
            own.kill()
            readers.go_on(40)
            assert_degrades(gateway)
            own.start()
            writers.go_on(60)
        assert readers.errors == []
        assert not [answer for answer in readers.results if answer.unavailable_regions]
        assert {type(error) for error in writers.errors} == {UnavailableError}
        eventually(lambda: attempt(client.list_ads))
        writers.assert_nothing_acknowledged_is_lost()
        assert_converges(cluster, location, servers)


def assert_degrades(gateway):
    with Client(gateway.address, timeout=60) as client:
        answer = client.recommend(Seeker(), ad_fields=["title"])
        assert (len(ids_of(answer)), answer.ad_fields_unavailable) == (10, True)
        assert not answer.reasons_unavailable
        answer = client.recommend(Seeker(), include_reasons=True)
        assert (answer.reasons_unavailable, answer.ad_fields_unavailable) == (True, False)
        assert [match.HasField("reasons") for match in answer.matches] == [False] * 10
        with pytest.raises(UnavailableError, match="catalogue"):
            client.recommend(Seeker(), include_reasons=True, require_complete=True)
        with pytest.raises(UnavailableError, match=r"^the catalogue is unavailable; try again$"):
            client.recommend(seeker_id="stored")


def test_a_replica_cut_off_from_the_catalogue_says_that_its_answers_are_stale(
    model, few_shards, postgres
):
    location = postgres.new_database()
    with (
        psycopg.connect(location, autocommit=True) as admin,
        Cluster(model, few_shards, location.replace("muse@", "replica@")) as behind,
        Cluster(model, few_shards, location) as front,
    ):
        admin.execute("CREATE ROLE replica LOGIN SUPERUSER")
        client = front.client(front.gateway([behind.shard_server()]))
        fresh = client.recommend(Seeker(), require_complete=True)
        assert fresh.stale_regions == []
        admin.execute("ALTER ROLE replica NOLOGIN")
        sessions = "FROM pg_stat_activity WHERE usename = 'replica'"
        admin.execute(f"SELECT pg_terminate_backend(pid, 5000) {sessions}")
        client.delete_ads([deleted := fresh.matches[0].ad_id])

        eventually(lambda: client.recommend(Seeker()).stale_regions)
        answer = client.recommend(Seeker())
        assert deleted in ids_of(answer)
        assert answer.stale_regions == ["_anywhere", "region-01", "region-02"]
        with pytest.raises(UnavailableError, match="lag behind the catalogue: _anywhere, region"):
            client.recommend(Seeker(), require_complete=True)

        admin.execute("ALTER ROLE replica LOGIN")
        answer = eventually(lambda: attempt(client.recommend, Seeker(), require_complete=True))
        assert deleted not in ids_of(answer)
