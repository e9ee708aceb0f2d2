"""Starting a replica while it cannot reach PostgreSQL."""

import contextlib
import socket
import threading
import uuid
from pathlib import Path

import psycopg
import pytest

from muse_jobs import Ad, Filter, Seeker, UnavailableError
from muse_jobs.index.log_offset import LogOffset
from muse_jobs.index.methods import SearchMethod
from muse_jobs.index.snapshot import list_shards
from muse_jobs.v1.admin_pb2 import ReplicaStatus
from muse_server.cluster.releases import Release
from muse_server.cluster.roster import Roster
from muse_server.shard import catalogue_link
from muse_server.shard.catalogue_link import CatalogueLink
from tests.server.harness import Cluster, attempt, eventually, free_port, ids_of
from tests.support import muse, write_shards

pytestmark = pytest.mark.slow
ODD = {"filter": Filter(contracts=["odd"]), "page_size": 1_000}


class Relay(contextlib.AbstractContextManager):
    """A second way to PostgreSQL, which refuses connections while it is closed."""

    def __init__(self, postgres):
        self._target, self._port, self._sockets = postgres.port, free_port(), []
        self.open()

    def url(self, direct):
        return direct.replace(f":{self._target}/", f":{self._port}/")

    def open(self):
        self._sockets.append(listener := socket.create_server(("127.0.0.1", self._port)))
        threading.Thread(target=self._accept, args=[listener], daemon=True).start()

    def close(self):
        while self._sockets:
            with self._sockets.pop(0) as each, contextlib.suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)

    def __exit__(self, *_):
        self.close()

    def _accept(self, listener):
        with contextlib.suppress(OSError):
            while True:
                ends = listener.accept()[0], socket.create_connection(("127.0.0.1", self._target))
                self._sockets += ends
                for pair in (ends, ends[::-1]):
                    threading.Thread(target=self._copy, args=pair, daemon=True).start()

    @staticmethod
    def _copy(source, target):
        with contextlib.suppress(OSError):
            target.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while data := source.recv(65_536):
                target.sendall(data)
            target.shutdown(socket.SHUT_WR)


@pytest.fixture
def relay(postgres):
    with Relay(postgres) as opened:
        yield opened


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("MUSE_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def replica_of(client, role):
    status = client.status()
    replicas = (*status.other_servers, *(own for shard in status.shards for own in shard.replicas))
    return next(each for each in replicas if each.address == role.address)


def test_a_replica_starts_stale_yields_to_a_fresh_one_and_catches_up(
    model, few_shards, few_ads, next_model, postgres, relay, cache, tmp_path
):
    next_shards = write_shards(next_model, few_ads, tmp_path / "next", SearchMethod.AUTO)
    database, early = postgres.new_database(), {f"early-{number}" for number in range(100)}
    with (
        Cluster(model, few_shards, database) as near,
        Cluster(model, few_shards, relay.url(database)) as far,
    ):
        fresh, stale = near.shard_server(), far.shard_server("--compact-after=50")
        both = near.client(near.gateway([fresh, stale]))
        both.upsert_ads([Ad(ad_id=ad_id, contract="odd") for ad_id in early])
        eventually(lambda: [*cache.glob("compactions/*/checkpoint-*")])
        stale.kill()
        relay.close()
        both.upsert_ads([Ad(ad_id="late", contract="odd")])

        far.restart(stale)
        eventually(lambda: replica_of(both, stale).state == ReplicaStatus.LAGGING)
        eventually(lambda: "late" in ids_of(both.recommend(Seeker(), **ODD)))
        for _ in range(20):
            assert "late" in ids_of(both.recommend(Seeker(), require_complete=True, **ODD))

        both.roll_out(next_model.folder, next_shards)
        fresh.kill()
        eventually(lambda: replica_of(both, fresh).state == ReplicaStatus.DOWN)

        alone = far.client(gateway := far.gateway([stale]))
        answer = alone.recommend(Seeker(), **ODD)
        assert set(ids_of(answer)) == early and answer.stale_regions
        with pytest.raises(UnavailableError, match="lag behind"):
            alone.recommend(Seeker(), require_complete=True)
        status = muse("status", "--server", gateway.address)
        assert status.returncode == 3
        assert f"{stale.address} is stale: it cannot reach the catalogue" in status.stdout
        assert both.status().model_id == next_model.card.id

        relay.open()
        for client in (both, alone):

            def is_current(client=client):
                answer = attempt(client.recommend, Seeker(), require_complete=True, **ODD)
                return answer and answer.model_id == next_model.card.id and answer

            assert set(ids_of(eventually(is_current))) == {*early, "late"}
            assert not replica_of(client, stale).catalogue_unavailable

        stale.kill()
        relay.close()
        far.restart(stale)  # Its command line names the first release.
        eventually(lambda: replica_of(alone, stale).state == ReplicaStatus.LAGGING)
        answer = eventually(lambda: attempt(alone.recommend, Seeker()))
        assert answer.model_id == next_model.card.id and answer.stale_regions


def test_a_stale_replica_is_of_one_catalogue_and_stops_if_another_comes_back(
    model, few_shards, few_ads, postgres, relay, tmp_path
):
    ours, theirs, log = postgres.new_database(), postgres.new_database(), tmp_path / "log"
    with (
        Cluster(model, few_shards, ours) as near,
        Cluster(model, few_shards, relay.url(theirs), log) as far,
    ):
        own, foreign = near.shard_server(), far.shard_server()
        assert own.address
        foreign.kill()
        relay.close()
        far.restart(foreign)
        client = near.client(near.gateway([own, foreign]))
        eventually(lambda: replica_of(client, foreign).state == ReplicaStatus.STRAY)

        origin = LogOffset(catalogue_id="another", epoch="")
        write_shards(model, few_ads, tmp_path / "other", origin=origin)
        for shards, *options in ([tmp_path / "other"], [few_shards, "--activate"]):
            command = "shard-server", model.folder, shards, "--port=0", *options
            assert "refused" in failure(*command, "--database", relay.url(theirs))

        with psycopg.connect(theirs) as connection:
            connection.execute("UPDATE head SET catalogue_id = 'another'")
        relay.open()
        assert foreign.process.wait(60) == 2
    assert "no longer holds catalogue" in log.read_text().splitlines()[-1]


def failure(*arguments):
    result = muse(*arguments)
    assert result.returncode and not result.stdout
    (line,) = result.stderr.splitlines()
    return line


def reach_once(location, model, shards):
    listing = list_shards(shards, model)
    with contextlib.closing(CatalogueLink(location, shards, listing, may_be_stale=True)) as link:
        link.start(Release.of(model, shards, listing), Roster(), activate=False)
        return link.rollout


def test_a_wrong_url_or_password_is_an_error_and_not_an_outage(model, few_shards, postgres):
    direct, user = postgres.new_database(), f"user_{uuid.uuid4().hex}"
    with psycopg.connect(direct, autocommit=True) as connection:
        connection.execute(f"CREATE ROLE {user} SUPERUSER LOGIN PASSWORD 'right'")
        rules = Path(connection.execute("SHOW hba_file").fetchone()[0])
        rules.write_text(f"host all {user} 127.0.0.1/32 scram-sha-256\n{rules.read_text()}")
        connection.execute("SELECT pg_reload_conf()")
    reach_once(known := direct.replace("//muse@", f"//{user}:right@"), model, few_shards)
    causes = {
        known.replace(":right@", ":wrong@"): "password authentication failed",
        known.replace(f":{postgres.port}/", f":{free_port()}/"): "refused",
        f"{known}_misspelt": "does not exist",
    }
    for url, cause in causes.items():
        assert cause in failure("shard-server", model.folder, few_shards, "--database", url)


def test_a_database_that_connects_and_then_hangs_is_an_outage_too(
    model, few_shards, postgres, monkeypatch
):
    rollout = reach_once(location := postgres.new_database(), model, few_shards)
    monkeypatch.setattr(catalogue_link, "_START_SECONDS", 0.5)
    with psycopg.connect(location) as holder:
        holder.execute("LOCK TABLE head")
        link = CatalogueLink(
            location, few_shards, list_shards(few_shards, model), may_be_stale=True
        )
        link.start(rollout.active, Roster(), activate=False)
        assert link.is_unavailable and link.rollout == rollout
    with contextlib.closing(link):
        eventually(lambda: not link.is_unavailable)
