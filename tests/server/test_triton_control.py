"""Loading and unloading models in a real Triton, which several processes share."""

import shutil
import time
from contextlib import closing

import pytest

from muse_jobs import Client, FailedPreconditionError, Seeker
from muse_jobs.cli.processes import serving
from muse_jobs.io.manifest import write_manifest
from muse_jobs.model.folder import KIND, Model
from muse_jobs.model.runtimes.samples import sample_inputs
from muse_jobs.model.runtimes.triton import TritonRuntime, open_client
from muse_server.triton.keeper import Keeper
from muse_server.triton.process import local_triton
from tests.server.harness import Cluster, Traffic, attempt, eventually, free_port
from tests.server.test_lifecycle import child_of
from tests.server.test_observability import fetch
from tests.server.test_outages import assert_stop, is_healthy
from tests.support import ROOT, TODAY, muse, write_shards

pytestmark = pytest.mark.slow
EXPLICIT = "--model-control-mode=explicit"
LEASE = 3


def loaded_ids(url):
    with open_client(url, None) as client:
        return {each.name[-12:] for each in client.get_inference_statistics().model_stats}


def regions_of(url):
    with open_client(url, None) as client:
        return {name.split("-")[1] for name in client.get_system_shared_memory_status().regions}


def keeper_of(url, lease=LEASE):
    return closing(Keeper(url, None, shared_memory=True, lease=lease))


def scores(runtime, model):
    return runtime.run("muse2", sample_inputs(model, "muse2", 2))["scores"]


def test_no_folder_that_moves_disturbs_triton_even_when_it_restarts(
    model, few_shards, next_model, few_ads, tmp_path
):
    old, new = (
        shutil.copytree(each.folder, tmp_path / each.card.id) for each in (model, next_model)
    )
    shards, port = write_shards(next_model, few_ads, tmp_path / "shards"), free_port()
    options = "--database", tmp_path / "muse.sqlite", "--at", TODAY, "--tier=2", "--gateways=2"
    with (
        serving(old, few_shards, *options, "--runtime=triton", f"--metrics-port={port}") as served,
        Client(served[1], timeout=60) as client,
    ):
        with Traffic.of_seekers(client, require_complete=True) as traffic:
            client.roll_out(new, shards)
            shutil.rmtree(old)
            new.rename(tmp_path / "elsewhere")
            traffic.go_on(calls=300)
        assert traffic.errors == []
        assert f'nv_inference_count{{model="muse2_{next_model.card.id}"' in fetch(
            port + 1, "metrics"
        )
        (dead := child_of(served[0], "tritonserver")).kill()
        eventually(lambda: not dead.is_running())
        answer = eventually(lambda: attempt(client.recommend, Seeker()))
        assert answer.matches == traffic.results[-1].matches
        eventually(lambda: not client.status().triton_unavailable)


def test_a_model_is_unloaded_once_no_process_holds_it(model, next_model):
    """Triton starts with a model of its owner's, which is not ours to unload."""
    theirs = Model.open(ROOT / "tests/promises/formats/1/model")
    with (
        local_triton(theirs.repository, EXPLICIT, "--load-model=*") as (_, url),
        keeper_of(url) as one,
    ):
        one.hold(model)
        with keeper_of(url) as other:
            before = scores(shared := other.hold(model), model)
            one.hold(next_model)
            one.release(model.card.id)
            for _ in range(20):
                time.sleep(LEASE / 8)
                assert loaded_ids(url) == {each.card.id for each in (theirs, model, next_model)}
            assert (scores(shared, model) == before).all()
        with open_client(url, None) as client:
            TritonRuntime(
                model, client
            )  # As a process that crashes, it never gives its region back.
        assert model.card.id in regions_of(url)
        eventually(lambda: loaded_ids(url) == {theirs.card.id, next_model.card.id})
        eventually(lambda: regions_of(url) == {next_model.card.id})
        assert one.problem is None


def test_a_released_model_is_loaded_and_reranks_with_no_shared_memory(tmp_path):
    released = Model.open(ROOT / "tests/promises/formats/1/model")
    with local_triton(tmp_path, EXPLICIT) as (_, url), keeper_of(url) as near:
        expected = scores(near.hold(released), released)
        with closing(Keeper(url, None, shared_memory=False)) as far:
            assert (scores(far.hold(released), released) == expected).all()


def test_a_triton_that_answers_but_lacks_the_model_is_not_ready(model, tmp_path, caplog):
    port = free_port()
    with keeper_of(f"127.0.0.1:{port}", lease=0.5) as keeper:
        with local_triton(model.repository, port=port):
            before = scores(runtime := keeper.hold(model), model)
            eventually(lambda: keeper.problem is None)
        with local_triton(tmp_path, "--model-control-mode=poll", port=port):
            eventually(lambda: keeper.problem == f"lacks model {model.card.id}")
            time.sleep(3)
            assert caplog.text.count(f"start it with {EXPLICIT}") == 1
        with local_triton(tmp_path, EXPLICIT, port=port):
            eventually(lambda: keeper.problem is None)
            assert (scores(runtime, model) == before).all()


def test_only_the_model_in_service_decides_readiness(
    model, few_shards, next_model, few_ads, tmp_path
):
    shards, port = write_shards(next_model, few_ads, tmp_path / "shards"), free_port()
    with Cluster(model, few_shards, tmp_path / "muse.sqlite") as cluster:
        with local_triton(model.repository, EXPLICIT, port=port) as (_, url):
            server = cluster.shard_server(f"--triton-url={url}")
            client = cluster.client(gateway := cluster.gateway([server], f"--triton-url={url}"))
            client.roll_out(next_model.folder, shards)
        eventually(lambda: client.status().triton_unavailable)
        with local_triton(next_model.repository, port=port):  # It cannot take the former model.
            eventually(lambda: is_healthy(server) and is_healthy(gateway))
            assert eventually(lambda: attempt(client.recommend, Seeker())).matches
            eventually(lambda: attempt(client.recommend, Seeker()) and regions_of(url))
            assert_stop(gateway, server)
            assert regions_of(url) == set()


def test_a_refused_model_gives_tritons_reason_once_and_takes_no_traffic(
    model, few_shards, next_model, few_ads, tmp_path
):
    shards = write_shards(next_model, few_ads, tmp_path / "shards")
    broken = Model(shutil.copytree(next_model.folder, tmp_path / "broken"), next_model.card)
    broken.network_file("muse2").write_bytes(b"no graph")
    (broken.folder / "manifest.json").unlink()
    write_manifest(broken.folder, KIND, broken.card)
    reason = f"refused {broken.network_name('muse2')}: .*Protobuf parsing failed"
    (empty := tmp_path / "empty").mkdir()
    with (
        local_triton(empty, EXPLICIT) as (_, url),
        Cluster(model, few_shards, tmp_path / "muse.sqlite", log := tmp_path / "log") as cluster,
    ):
        server = cluster.shard_server(f"--triton-url={url}")
        client = cluster.client(cluster.gateway([server]))
        with Traffic.of_seekers(client) as traffic:
            with pytest.raises(FailedPreconditionError, match=reason):
                client.roll_out(broken.folder, shards)
            options = f"--triton-url={url}", "--gateways=2", "--database", tmp_path / "other.sqlite"
            refused = muse("serve", broken.folder, shards, *options, "--port=0")
        assert traffic.errors == []
    assert refused.returncode and refused.stderr.count("Protobuf parsing failed") == 1
    assert log.read_text().count("Protobuf parsing failed") == 1
