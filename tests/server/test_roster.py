"""The list of live gateways, as the processes that hold shards keep it in the catalogue."""

import time
import uuid
from contextlib import closing

import pytest

from muse_jobs import InvalidInputError
from muse_server.catalogue.database import Database, DatabaseError
from muse_server.catalogue.schema import gateways
from muse_server.cluster import roster
from muse_server.cluster.releases import GatewayReport
from muse_server.cluster.roster import GONE_SECONDS, Roster


@pytest.fixture
def database(new_database):
    with closing(Database.open(new_database())) as opened:
        yield opened


@pytest.fixture
def wait(database, monkeypatch):
    """Lets some seconds pass, for the processes and the database alike."""

    class Clock:
        ahead = 0
        monotonic = classmethod(lambda cls: time.monotonic() + cls.ahead)

    def skip(seconds):
        Clock.ahead += seconds
        database.jot(gateways.update().values(heard=gateways.c.heard - seconds))

    monkeypatch.setattr(roster, "time", Clock)
    return skip


def new_gateway():
    return GatewayReport(id=uuid.uuid4().hex, host="here", process_id=1)


def test_a_gateway_is_listed_everywhere_until_it_falls_silent(database, wait):
    near, far, steady, dying = Roster(), Roster(), new_gateway(), new_gateway()
    near.hear(dying)
    for turn in range(12):
        near.hear(steady)
        near.exchange(database)
        far.exchange(database)
        if turn == 1:
            assert set(far.live()) == {steady, dying}
        wait(GONE_SECONDS / 8)
    assert near.live() == far.live() == [steady]


def test_the_list_comes_back_in_a_database_that_was_restored_without_it(database):
    near, far = Roster(), Roster()
    near.exchange(database)
    with database.writing() as connection:
        gateways.drop(connection)
    with pytest.raises(DatabaseError):
        near.exchange(database)
    near.hear(gateway := new_gateway())
    for each in (near, far):
        each.exchange(database)
    assert far.live() == [gateway]


def test_a_report_that_comes_late_does_not_replace_a_newer_one(database):
    slow, quick, far, old = Roster(), Roster(), Roster(), new_gateway()
    slow.hear(old)
    quick.hear(new := old.model_copy(update={"version": 1, "state": "SERVING"}))
    for each in (quick, slow, far):
        each.exchange(database)
    assert slow.live() == far.live() == [new]


def test_an_outage_of_the_database_is_not_taken_for_the_death_of_every_gateway(database, wait):
    near, far, gateway = Roster(), Roster(), new_gateway()
    near.hear(gateway)
    near.exchange(database)
    far.exchange(database)
    wait(10 * GONE_SECONDS)
    far.exchange(database)
    assert far.live() == [gateway]
    for _ in range(9):
        wait(GONE_SECONDS / 8)
        far.exchange(database)
    assert far.live() == []


@pytest.mark.parametrize(
    "change", [{"id": "\0"}, {"version": 2**63}, {"process_id": -1}, {"failure": "long" * 20_000}]
)
def test_a_report_that_could_not_be_stored_or_shown_is_refused(change):
    gateway = new_gateway()
    assert GatewayReport.parse(gateway.model_dump_json()) == gateway
    with pytest.raises(InvalidInputError):
        GatewayReport.parse(gateway.model_copy(update=change).model_dump_json())
