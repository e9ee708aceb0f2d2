"""What servers say and do while something that they depend on is gone."""

import urllib.error

import grpc
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc

from muse_jobs import Ad, DeadlineExceededError, Seeker, UnavailableError
from muse_server.triton.process import local_triton
from tests.server.harness import Cluster, attempt, eventually, free_port, serving_replicas
from tests.server.test_observability import fetch
from tests.support import muse

pytestmark = pytest.mark.slow


def is_healthy(role, service=""):
    with grpc.insecure_channel(role.address) as channel:
        asked = health_pb2.HealthCheckRequest(service=service)
        answer = health_pb2_grpc.HealthStub(channel).Check(asked)
    return answer.status == answer.SERVING


def assert_stop(*roles):
    for role in roles:
        role.process.terminate()
        assert role.process.wait(60) == 0


def test_health_and_status_show_a_dead_triton_until_it_is_back(model, few_shards, tmp_path):
    port, metrics_port = free_port(), free_port()
    triton = f"--triton-url=127.0.0.1:{port}"
    with Cluster(model, few_shards, tmp_path / "muse.sqlite") as cluster:
        with local_triton(model.repository, port=port):
            server = cluster.shard_server(triton, f"--metrics-port={metrics_port}")
            client = cluster.client(gateway := cluster.gateway([server], triton))
            assert is_healthy(server) and is_healthy(gateway)

        eventually(lambda: not (is_healthy(server) or is_healthy(gateway)))
        eventually(lambda: not any(serving_replicas(client).values()))
        assert not is_healthy(gateway, "muse_jobs.v1.RecommendationService")
        assert is_healthy(gateway, "muse_jobs.v1.CatalogueService")
        with pytest.raises(urllib.error.HTTPError, match="503"):
            fetch(metrics_port, "ready")
        status = muse("status", "--server", gateway.address)
        assert status.returncode == 3
        assert "The gateway's Triton does not answer" in status.stdout
        with pytest.raises(UnavailableError, match="the model is unavailable"):
            client.recommend(Seeker())
        client.upsert_ads([Ad(ad_id="meanwhile")])

        with local_triton(model.repository, port=port):
            eventually(lambda: is_healthy(server) and is_healthy(gateway))
            eventually(lambda: all(serving_replicas(client).values()))
            assert not client.status().triton_unavailable
            assert eventually(lambda: attempt(client.recommend, Seeker())).matches
            assert_stop(gateway, server)


def test_servers_stop_while_the_database_is_frozen(model, few_shards, postgres):
    with Cluster(model, few_shards, postgres.new_database()) as cluster:
        gateway = cluster.gateway([server := cluster.shard_server()])
        assert cluster.client(gateway).list_ads().ads
        with postgres.frozen():
            with pytest.raises(DeadlineExceededError):
                cluster.client(gateway, timeout=2).list_ads()
            assert_stop(gateway, server)
