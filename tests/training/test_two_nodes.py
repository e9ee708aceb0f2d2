"""Training and batch jobs on a Ray cluster whose nodes come late, and are lost."""

import os
import shutil
import sys
import threading

import polars as pl
import pytest

from muse_jobs.io.tables.dataset import read_dataset
from muse_jobs.model.folder import Model
from muse_training import api
from muse_training.evaluation.queries import build_test_queries
from muse_training.evaluation.systems import ranker_family, run_family
from tests.server.hosts.network import Network
from tests.support import TODAY, InProcess, as_csv, write_shards
from tests.training.ray_nodes import RayNodes

pytestmark = pytest.mark.slow

SETTINGS = """
data = { prior_below = 0 }
split = { test_share = 0.2, learn_held_out = true }
first_tier = { epochs = 10, refit_epochs = 1, width = 32, negatives = 256, learning_rate = 0.01 }
reranker = { epochs = 2, blind_epochs = 2, max_lists = 2000, negatives = 32 }
"""
SPREAD = {"muse0": 0.0225, "muse2": 0.0115}
"""Of one worker's recall@10 with these settings: the best less the worst of seeds 0 to 5."""
DEADLINE_SECONDS = 600


@pytest.fixture
def cluster(tmp_path_factory):
    unmet = pytest.fail if "CI" in os.environ else pytest.skip
    if sys.platform != "linux" or os.geteuid():
        unmet("network namespaces need root, on Linux")
    if not shutil.which("tc"):
        unmet("iproute2 is not installed")
    folder = tmp_path_factory.mktemp("nodes")
    with Network(folder) as network, RayNodes(network, folder) as nodes:
        nodes.start_head()
        yield nodes


def lines_until(process, words=None):
    """What it prints, up to the first line with `words`, or else to its end."""
    deadline = threading.Timer(DEADLINE_SECONDS, process.kill)
    deadline.start()
    lines = []
    try:
        for line in process.stdout:
            print(line, end="")
            lines.append(line.rstrip())
            if words and words in line:
                return lines
        assert not words, f"it ended, and never said {words!r}"
        process.wait()
        return lines
    finally:
        deadline.cancel()


def recall(model, data):
    """Of the first tier, and with a reranker."""
    model = model.measured_stage
    queries = build_test_queries(read_dataset(data), None, [model], open_days=60, max_seekers=5_000)
    runs = run_family(ranker_family(model, SPREAD), queries, "Ranking")
    return {name: (run.ranks <= 10).mean() for name, run in runs.items()}


def test_train_shard_and_recommend_on_two_nodes_that_come_late_and_are_lost(
    cluster, model, data, seekers, open_ads, tmp_path
):
    ads = "--ads", data / "open_ads.parquet", "--at", TODAY
    shard = "shard", model.folder, *ads, "--out", "shards"
    with cluster.muse(*shard, folder=tmp_path, MUSE_RAY_WAIT="1") as sharding:
        waiting, error = lines_until(sharding)
    assert sharding.returncode == 1 and not any(tmp_path.iterdir())
    assert waiting.startswith("waiting up to 1 s for nodes")
    assert error.startswith("error: after 1 s, the job needs 1 worker with a CPU")

    (settings := tmp_path / "settings.toml").write_text(SETTINGS)
    train = "train", data, "--out", "model", "--settings", settings, "--workers", 2
    with cluster.muse(*train, folder=tmp_path) as training:
        lines_until(training, "waiting up to 600 s for nodes")
        cluster.join("one")
        cluster.join("two")
        before = lines_until(training, "epoch  2")
        cluster.kill("one")
        between = lines_until(training, "needs 2 workers with a CPU, and Ray has room for 1")
        cluster.join("one")
        after = lines_until(training)
    assert training.returncode == 0
    assert any(line.startswith("a worker failed") for line in between)
    assert not any("raylet" in line for line in between)
    epochs = [line.split("loss")[0] for line in before + between + after if " loss " in line]
    assert len(set(epochs)) == len(epochs) and "new pairs" in epochs[-1]

    model = Model.open(tmp_path / "model")
    api.train(data, tmp_path / "alone", settings=settings)
    one_worker = recall(Model.open(tmp_path / "alone"), data)
    for system, reached in recall(model, data).items():
        assert reached >= one_worker[system] - SPREAD[system], system

    with cluster.muse("shard", "model", *ads, "--out", "shards", folder=tmp_path) as sharding:
        printed = lines_until(sharding)
    assert sharding.returncode == 0
    built = InProcess(model, tmp_path / "shards")
    names = {coverage.shard for coverage, _ in built.opened}
    assert names == {"region-01", "region-02", "region-03", "region-04", "_anywhere"}
    assert sum("no HNSW index" in line for line in printed) == 5
    assert not any(built.shards.glob("*/graph.*"))
    here = InProcess(model, write_shards(model, open_ads, tmp_path / "here"))
    assert built.ad_ids(seekers[:20]) == here.ad_ids(seekers[:20])

    asked = as_csv(seekers[:2_500], tmp_path / "seekers.csv").name
    recommend = "recommend", "model", "--seekers", asked, "--ads", data / "ads.parquet"
    recommend += "--at", TODAY, "--tier", 2, "--top", 7
    with cluster.muse(*recommend, "--out", "out.parquet", folder=tmp_path) as recommending:
        lines_until(recommending)
    assert recommending.returncode == 0
    found = pl.read_parquet(tmp_path / "out.parquet")
    assert found.columns == ["seeker_id", "ad_id", "rank", "score"]
    lists = found.group_by("seeker_id", maintain_order=True).all()
    assert lists["seeker_id"].equals(seekers["seeker_id"][:2_500])
    assert lists["rank"].unique().to_list() == [[1, 2, 3, 4, 5, 6, 7]]
    assert lists["ad_id"][-50:].to_list() == here.ad_ids(seekers[2_450:2_500], top=7)
