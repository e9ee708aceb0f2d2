"""Changing the model or the shards under traffic, with the commands that an operator types."""

import json
import shutil

import numpy as np
import polars as pl
import pytest

from muse_jobs import Ad, Client, FailedPreconditionError, Filter, Seeker
from muse_jobs.cli.processes import serving
from muse_jobs.index.methods import SearchMethod
from muse_jobs.index.snapshot import list_shards
from muse_jobs.io.manifest import write_manifest
from muse_jobs.model.folder import RANK_TERMS_FILE
from muse_server.catalogue.database import Database
from muse_server.cluster.rollout_store import RolloutStore
from tests.server.harness import SHAPES, Cluster, Traffic, eventually, ids_of, serving_replicas
from tests.support import TODAY, InProcess, muse, refusal, succeed, write_shards

pytestmark = pytest.mark.slow
ANYONE = pl.DataFrame({"seeker_id": ["anyone"]})


@pytest.fixture(scope="module")
def next_shards(next_model, few_ads, tmp_path_factory):
    """Its regions are split, too."""
    folder = tmp_path_factory.mktemp("next-shards")
    return write_shards(next_model, few_ads, folder, SearchMethod.AUTO, max_ads=200)


@pytest.fixture(scope="module")
def assert_unmixed(model, few_shards, next_model, next_shards):
    releases = (model, few_shards), (next_model, next_shards)
    expected = {each.card.id: InProcess(each, ads).ad_ids(ANYONE)[0] for each, ads in releases}

    def check(traffic, models):
        assert traffic.errors == []
        assert {answer.model_id for answer in traffic.results} == {each.card.id for each in models}
        assert all(ids_of(answer) == expected[answer.model_id] for answer in traffic.results)

    return check


@pytest.mark.parametrize(
    ("runtime", "shape"), [("embedded", "whole"), ("embedded", "split"), ("triton", "split")]
)
def test_a_rollout_and_a_rollback_fail_no_request_and_never_mix_models(
    model, few_shards, next_model, next_shards, assert_unmixed, runtime, shape, tmp_path
):
    options = "--database", tmp_path / "muse.sqlite", "--runtime", runtime, SHAPES[shape]
    with (
        serving(model.folder, few_shards, *options, "--at", TODAY, "--tier=2") as (_, address),
        Client(address, timeout=60) as client,
        Traffic.of_seekers(client, require_complete=True) as traffic,
    ):
        assert "no release has served before" in muse("rollback", "--server", address).stderr
        shown = succeed("rollout", next_model.folder, next_shards, "--server", address).stdout
        assert next_model.card.id in shown
        assert client.recommend(Seeker()).model_id == next_model.card.id
        traffic.go_on()
        status = json.loads(succeed("status", "--json", "--server", address).stdout)
        ads = {shard["shard"]: int(shard["replicas"][0]["ads"]) for shard in status["shards"]}
        assert ads == {k: v.ads for k, v in list_shards(next_shards, next_model).shards.items()}
        assert "region-01/2" in ads
        succeed("rollback", "--server", address)
        assert client.recommend(Seeker()).model_id == model.card.id
        traffic.go_on()
    assert_unmixed(traffic, [model, next_model])


def test_every_role_follows_a_rollout_with_the_writes_made_before_it(
    model, few_shards, next_model, next_shards, tmp_path
):
    with Cluster(model, few_shards, tmp_path / "muse.sqlite") as cluster:
        up, down = servers = [cluster.shard_server(), cluster.shard_server()]
        asked, other = map(cluster.client, [cluster.gateway(servers), cluster.gateway(servers)])
        asked.upsert_ads([Ad(ad_id="written", contract="odd")])
        down.kill()
        eventually(lambda: serving_replicas(asked)["_anywhere"] == {up.address})
        asked.roll_out(next_model.folder, next_shards)
        assert other.recommend(Seeker()).model_id == next_model.card.id
        cluster.restart(down)  # Its command line still names the first model.
        up.kill()
        eventually(lambda: serving_replicas(other)["_anywhere"] == {down.address})
        answer = other.recommend(Seeker(), filter=Filter(contracts=["odd"]))
        assert (answer.model_id, ids_of(answer)) == (next_model.card.id, ["written"])


def test_a_release_that_is_damaged_or_fails_its_warm_up_never_takes_traffic(
    model, few_shards, few_ads, next_model, next_shards, assert_unmixed, tmp_path
):
    damaged = shutil.copytree(next_shards, tmp_path / "damaged")
    vectors = next(damaged.glob("*/segment.vectors.npy"))
    vectors.write_bytes(vectors.read_bytes()[:-4] + b"\1\2\3\4")
    broken = shutil.copytree(next_model.folder, tmp_path / "broken")
    terms = {name: each * np.nan for name, each in next_model.rank_terms.items()}
    np.savez(broken / RANK_TERMS_FILE, **terms)
    (broken / "manifest.json").unlink()
    write_manifest(broken, "model", next_model.card)
    placed = few_ads.filter(pl.col("latitude").is_not_null(), ~pl.col("remote"))[0]
    later_ads = pl.concat([few_ads[1:], placed.with_columns(ad_id=pl.lit("later"))])
    later = write_shards(next_model, later_ads, tmp_path / "later", SearchMethod.AUTO)
    moved = pl.when(pl.col("ad_id") == "later").then(pl.lit("new-region")).otherwise("region")
    unheld = write_shards(next_model, later_ads.with_columns(region=moved), tmp_path / "unheld")
    refusals = [
        (next_model.folder, damaged, f"{vectors}: the snapshot is damaged: wrong checksum"),
        (next_model.folder, few_shards, f"built with model {model.card.id}"),
        (tmp_path / "absent", next_shards, "no such folder"),
        (broken, next_shards, "failed its warm-up"),
        (next_model.folder, unheld, "no server holds new-region of the new release"),
    ]
    with Cluster(model, few_shards, database := tmp_path / "muse.sqlite") as cluster:
        held = (f"--shard={name}" for name in list_shards(few_shards, model).shards)
        client = cluster.client(cluster.gateway([cluster.shard_server(*held)]))
        with Traffic.of_seekers(client) as traffic:
            for *release, cause in refusals:
                with pytest.raises(FailedPreconditionError, match=cause):
                    client.roll_out(*release)
            assert not client.get_ads(["later"])  # The file of a failed rollout is not synced.
            for release in ((next_model.folder, damaged), (broken, next_shards)):
                assert muse("serve", *release, "--database", database, "--port=0").returncode
            traffic.go_on()
        assert_unmixed(traffic, [model])
        assert RolloutStore(Database.open(str(database))).read().active.shards == few_shards
        client.roll_out(next_model.folder, later)
        assert client.get_ads(["later"]) and not client.get_ads([few_ads["ad_id"][0]])
        assert client.recommend(Seeker(), require_complete=True).model_id == next_model.card.id


def test_a_cluster_whose_shards_are_lost_starts_again_from_rebuilt_ones(
    model, few_shards, next_model, next_shards, tmp_path
):
    lost, database = shutil.copytree(few_shards, tmp_path / "lost"), tmp_path / "muse.sqlite"
    with Cluster(model, lost, database) as cluster:
        assert cluster.shard_server().address
    shutil.rmtree(lost)
    line = refusal("shard-server", next_model.folder, next_shards, "--database", database)
    assert line.startswith(f"error: {lost}: no such folder; that is the catalogue's active release")
    with Cluster(next_model, next_shards, database) as cluster:
        client = cluster.client(cluster.gateway([cluster.shard_server("--activate")]))
        assert client.recommend(Seeker()).model_id == next_model.card.id
