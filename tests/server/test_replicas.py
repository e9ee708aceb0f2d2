"""Shard servers die, freeze, come and go while seekers are being answered."""

import asyncio
import signal
import time

import grpc
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc

from muse_jobs import (
    AsyncClient,
    DeadlineExceededError,
    Filter,
    OverloadedError,
    Seeker,
    UnavailableError,
)
from muse_jobs.v1.admin_pb2 import ReplicaStatus
from tests.server.harness import (
    Cluster,
    Traffic,
    attempt,
    eventually,
    ids_of,
    is_level,
    serving_replicas,
    write_topology,
)
from tests.support import muse

pytestmark = pytest.mark.slow


@pytest.fixture
def cluster(model, few_shards):
    with Cluster(model, few_shards) as started:
        yield started


@pytest.fixture
def by_region(cluster):
    """The only server of region-02, a gateway, and a client of it."""
    first = cluster.shard_server("--shard=region-01", "--shard=_anywhere")
    second = cluster.shard_server("--shard=region-02")
    gateway = cluster.gateway([first, second])
    return second, gateway, cluster.client(gateway)


def assert_all_whole(traffic, expected):
    assert traffic.errors == []
    assert not [answer for answer in traffic.results if answer.unavailable_regions]
    assert all(ids_of(answer) == expected for answer in traffic.results)


def test_killing_or_freezing_one_of_two_replicas_fails_no_request(cluster):
    one, other = cluster.shard_server(), cluster.shard_server()
    client = cluster.client(cluster.gateway([one, other]))
    expected = ids_of(client.recommend(Seeker()))
    with Traffic.of_seekers(client) as traffic:
        one.kill()
        traffic.go_on()
        eventually(lambda: serving_replicas(client)["region-01"] == {other.address})
        cluster.restart(one)
        eventually(lambda: len(serving_replicas(client)["region-01"]) == 2)
        with other.frozen():
            traffic.go_on()
    assert_all_whole(traffic, expected)


def test_losing_a_region_gives_partial_answers_that_name_it(cluster, by_region, few_ads):
    second, gateway, client = by_region
    lost = set(few_ads.filter(region="region-02", remote=False).drop_nulls("latitude")["ad_id"])
    whole = set(ids_of(client.recommend(Seeker(), page_size=1_000)))
    with Traffic.of_seekers(client) as traffic:
        second.kill()
        traffic.go_on()
    assert traffic.errors == []
    partial = client.recommend(Seeker(), page_size=1_000)
    assert partial.unavailable_regions == ["region-02"]
    assert set(ids_of(partial)) == whole - lost != whole
    assert (
        client.recommend(Seeker(), filter=Filter(regions=["region-01"])).unavailable_regions == []
    )
    with pytest.raises(UnavailableError, match="these regions did not answer: region-02"):
        client.recommend(Seeker(), require_complete=True)

    eventually(lambda: not serving_replicas(client)["region-02"])
    shown = muse("status", "--server", gateway.address)
    assert shown.returncode == 3
    assert ["region-02", second.address, "down"] in [
        line.split()[:3] for line in shown.stdout.splitlines()
    ]
    cluster.restart(second)
    eventually(lambda: not client.recommend(Seeker()).unavailable_regions)


def test_a_frozen_shard_cannot_hold_a_request_past_its_deadline(cluster, by_region):
    second, gateway, _ = by_region
    client = cluster.client(gateway, timeout=8)
    with Traffic.of_seekers(client) as traffic, second.frozen():
        # Had the gateway waited for it, the client would raise at its own deadline.
        assert client.recommend(Seeker()).unavailable_regions == ["region-02"]
        with pytest.raises(UnavailableError, match="region-02"):
            client.recommend(Seeker(), require_complete=True)
    assert traffic.errors == []
    eventually(lambda: not client.recommend(Seeker()).unavailable_regions)


def test_the_share_of_a_frozen_server_goes_to_the_one_that_answers(model, shards):
    with Cluster(model, shards) as cluster:
        servers = [cluster.shard_server(f"--share={share}/2") for share in (1, 2)]
        client = cluster.client(cluster.gateway(servers), timeout=4)
        held = serving_replicas(client)
        with servers[1].frozen():
            answer = client.recommend(Seeker(), page_size=1_000, keep_copies=True)
    lost = [shard for shard, holders in held.items() if holders == {servers[1].address}]
    assert (len(answer.matches), answer.unavailable_regions) == (1_000, lost)


def test_a_request_that_no_shard_can_answer_fails_with_the_cause(cluster):
    server = cluster.shard_server()
    client = cluster.client(cluster.gateway([server]), timeout=2)
    with server.frozen(), pytest.raises(DeadlineExceededError):
        client.recommend(Seeker())
    server.kill()
    with pytest.raises(UnavailableError, match="no shard in reach"):
        client.recommend(Seeker())


def test_a_rolling_restart_of_shard_servers_and_gateways_fails_no_request(cluster):
    servers = [cluster.shard_server("--drain-seconds=1") for _ in range(2)]
    gateways = [cluster.gateway(servers, "--drain-seconds=1") for _ in range(2)]
    client, each_alone = cluster.client(*gateways), [*map(cluster.client, gateways)]
    expected = ids_of(client.recommend(Seeker()))

    def all_are_back():
        seen = (attempt(serving_replicas, alone) or {} for alone in each_alone)
        return all(len(replicas.get("region-01", ())) == 2 for replicas in seen)

    with Traffic.of_seekers(client) as traffic:
        for role in (*servers, *gateways):
            role.process.terminate()
            assert role.process.wait(60) == 0
            cluster.restart(role)
            eventually(all_are_back)
            time.sleep(1.5)  # Longer than a client waits before it connects again.
    assert_all_whole(traffic, expected)


def test_a_draining_gateway_says_so_and_goes_on_answering(cluster):
    gateway = cluster.gateway([cluster.shard_server()], "--drain-seconds=600")
    with grpc.insecure_channel(gateway.address) as channel:
        health, asked = health_pb2_grpc.HealthStub(channel), health_pb2.HealthCheckRequest()
        assert health.Check(asked).status == health_pb2.HealthCheckResponse.SERVING
        gateway.process.send_signal(signal.SIGTERM)
        eventually(lambda: health.Check(asked).status == health_pb2.HealthCheckResponse.NOT_SERVING)
        recommend = channel.unary_unary("/muse_jobs.v1.RecommendationService/Recommend")
        assert recommend(b"\n\0")  # An empty seeker.
    gateway.kill()


def test_the_topology_file_adds_and_removes_servers_with_no_restart(cluster, tmp_path):
    first = cluster.shard_server("--shard=region-01", "--shard=_anywhere")
    second, both = cluster.shard_server("--shard=region-02"), cluster.shard_server()
    topology = write_topology(tmp_path / "topology.toml", [first])
    client = cluster.client(cluster.gateway([], "--topology", topology))
    assert client.recommend(Seeker()).unavailable_regions == ["region-02"]
    write_topology(topology, [first, second])
    eventually(lambda: not client.recommend(Seeker()).unavailable_regions)
    expected = ids_of(client.recommend(Seeker()))
    with Traffic.of_seekers(client) as traffic:
        write_topology(topology, [first, second, both])
        eventually(lambda: both.address in serving_replicas(client)["region-02"])
        write_topology(topology, [both])
        eventually(lambda: serving_replicas(client)["region-02"] == {both.address})
        first.kill()
        second.kill()
        traffic.go_on()
    assert_all_whole(traffic, expected)


def test_a_server_with_another_catalogue_or_none_gets_no_traffic(cluster, tmp_path):
    ours, other = (f"--database={tmp_path / name}" for name in ("ours", "other"))
    mismatched = cluster.shard_server(), cluster.shard_server(other)
    client = cluster.client(cluster.gateway([*mismatched, cluster.shard_server(ours)], ours))
    client.delete_ads([deleted := ids_of(client.recommend(Seeker()))[0]])
    eventually(lambda: len(client.status().other_servers) == 2 and is_level(client, 2))
    assert {(each.address, each.state) for each in client.status().other_servers} == {
        (each.address, ReplicaStatus.STRAY) for each in mismatched
    }
    assert not [_ for _ in range(30) if deleted in ids_of(client.recommend(Seeker()))]


def test_overload_is_shed_and_the_admitted_requests_are_answered(cluster):
    server = cluster.shard_server()
    gateway = cluster.gateway([server], "--max-requests=4")

    async def rush():
        async with AsyncClient(gateway.address, timeout=60) as client:
            with server.frozen():
                calls = [asyncio.create_task(client.recommend(Seeker())) for _ in range(20)]
                while sum(call.done() for call in calls) < 16:
                    await asyncio.wait(
                        [call for call in calls if not call.done()], return_when="FIRST_COMPLETED"
                    )
            return await asyncio.gather(*calls, return_exceptions=True)

    outcomes = asyncio.run(rush())
    admitted = [each for each in outcomes if not isinstance(each, OverloadedError)]
    assert [len(answer.matches) for answer in admitted] == [10] * 4
