"""Links and hosts fail under reads and writes. The tests share one cluster, and mend it after them.

A fault lasts longer than it takes to notice, and until calls succeed again: any call that it has
caught must end by then, well or badly.
"""

import contextlib
import os
import shutil
import sys

import psycopg
import pytest

from muse_jobs import Seeker, UnavailableError
from tests.server.harness import eventually
from tests.server.hosts.deployment import GATEWAYS, SHARD_SERVERS, Site
from tests.server.hosts.network import Network
from tests.server.postgres import programs

pytestmark = pytest.mark.slow
WRITES = "write_ads", "write_seekers"


@pytest.fixture(scope="module")
def site(model, few_shards, tmp_path_factory):
    unmet = pytest.fail if "CI" in os.environ else pytest.skip
    if sys.platform != "linux" or os.geteuid():
        unmet("network namespaces need root, on Linux")
    if not (programs() and shutil.which("tc")):
        unmet("PostgreSQL or iproute2 is not installed")
    folder = tmp_path_factory.mktemp("hosts")
    with Network(folder) as network, Site(network, model, few_shards, folder) as site:
        site.start()
        yield site


def both_ways(one, *others):
    return [link for other in others for link in ((one, other), (other, one))]


def test_delay_and_loss_on_every_link_fail_no_call(site):
    with site.under_load() as failures, site.network.degraded(seconds=0.005, loss=0.01):
        site.go_on(5)
    assert failures == []


def test_a_shard_server_is_cut_off_one_way_and_then_lost(site):
    with site.under_load() as failures:
        with site.network.cut(("gateway-1", "shard-1"), ("shard-2", "gateway-2")):
            eventually(lambda: [*map(site.serving, GATEWAYS)] == [{"shard-2"}, {"shard-1"}])
            site.go_on()
        eventually(lambda: all(len(site.serving(each)) == 2 for each in GATEWAYS))
        with site.network.isolated("shard-1"):
            site.go_on(4)
            assert site.serving("gateway-1") == {"shard-2"}
    assert failures == []


def test_a_gateway_is_lost_while_its_transaction_holds_the_logs_lock(site):
    ip = site.network.hosts["gateway-1"].ip
    sessions = f"SELECT pid FROM pg_stat_activity WHERE client_addr = '{ip}'"
    waiting = f"{sessions} AND wait_event_type = 'Lock' AND query LIKE 'INSERT INTO ads%'"

    def holds_the_lock():
        """A write of ads takes that lock first, and then meets ours."""
        with psycopg.connect(site.primary.local_url("muse")) as connection:
            connection.execute("LOCK ads IN SHARE MODE")
            eventually(lambda: site.query("SELECT pid FROM pg_locks WHERE NOT granted"))
            return site.query(waiting) and lose("gateway-1")

    def lose(name):
        lost.enter_context(site.network.isolated(name))
        return True

    with site.under_load() as failures, contextlib.ExitStack() as lost:
        eventually(holds_the_lock)
        site.go_on()
        eventually(lambda: not site.query(sessions))  # Nor does it keep its connections for hours.
    assert failures == []


@pytest.mark.parametrize(
    "links",
    [
        [("primary", "gateway-1"), ("shard-1", "primary")],
        both_ways("triton", "gateway-2", "shard-2"),
        both_ways("gateway-1", *SHARD_SERVERS),
    ],
    ids=["database", "triton", "shard-servers"],
)
def test_servers_that_are_cut_off_from_what_they_need_leave_the_calls_to_the_others(site, links):
    with site.under_load() as failures, site.network.cut(*links):
        site.go_on(8)
    assert failures == []


def test_servers_come_back_when_the_only_triton_does(site):
    with site.under_load() as failures, site.network.isolated("triton"):
        eventually(lambda: all(site.call(each, "status").triton_unavailable for each in GATEWAYS))
        with pytest.raises(UnavailableError, match="the model is unavailable"):
            site.call("gateways", "recommend", seeker=Seeker())
        site.go_on(kinds=WRITES)
    assert [(kind, error) for kind, error in failures if kind in WRITES] == []


def test_removing_a_shard_server_from_dns_fails_no_call(site):
    """Even if it was the last, and the one in its place is slow to answer or the name is gone."""

    def only(name):
        return all(set(site.replicas(each)) == {name} for each in GATEWAYS)

    with site.under_load() as failures:
        site.network.point("shards", "shard-1")
        eventually(lambda: only("shard-1"))
        with site.network.cut(*((each, "shard-2") for each in GATEWAYS)):
            site.network.point("shards", "shard-2")
            site.go_on(2)
        eventually(lambda: only("shard-2"))
        site.network.point("shards")
        site.go_on(1.5)
        site.network.point("shards", *SHARD_SERVERS)
    assert failures == []


def test_the_primary_is_lost_and_its_standby_is_promoted(site):
    """It comes last, since it leaves no standby."""
    with contextlib.ExitStack() as lost, site.under_load() as failures:
        lost.enter_context(site.network.isolated("primary"))
        site.standby.promote()
        site.primary = site.standby
        site.go_on()
    # Until the shard servers have followed, only a call that refuses stale answers may fail.
    assert [error for _, error in failures if "lag behind the catalogue" not in error] == []
