import json
from datetime import date
from unittest import mock

import polars as pl
import pytest

from muse_loadtest.benchmarks.country import measure_country
from muse_loadtest.benchmarks.workload import Workload
from tests.support import simulate, succeed, write_shards

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def work(model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("work")
    data = simulate(folder / "data", seekers=1_000, ads=1_500, weeks=1, today=date(2026, 1, 5))
    write_shards(model, pl.read_parquet(data / "open_ads.parquet"), folder / "shards")
    (folder / "model").symlink_to(model.folder)
    return folder


def test_the_catalogue_benchmark_sees_each_probe_offered(work):
    figures = json.loads(succeed("benchmark", "catalogue", "--work", work, "--seconds", 2).stdout)
    assert figures["probes"] == 10
    assert 0 < figures["visible_p50_seconds"] <= figures["visible_p99_seconds"]
    assert min(figures["unpaced_ads_a_second"], figures["replica_ready_seconds"]) > 0


def test_the_serving_benchmark_reports_both_costs(work):
    figures = json.loads(
        succeed(
            "benchmark", "serving", "--work", work, "--requests", 800, "--shard-servers=1"
        ).stdout
    )
    assert figures["open_ads"] == 1_500
    assert figures["cpu_ms"] > 0
    assert 0.02 < figures["ratio"] < 1  # A request is real work, and cheaper than the textbook's.
    by_process = [cost for name, cost in figures.items() if name.endswith("_cpu_ms")]
    assert sum(by_process) - figures["textbook_cpu_ms"] == pytest.approx(
        figures["cpu_ms"], rel=0.01
    )
    assert min(figures["gateway_cpu_ms"], figures["shard_server_cpu_ms"], figures["socket_kb"]) > 0


def test_the_query_benchmark_reports_both_costs(work):
    figures = json.loads(succeed("benchmark", "queries", "--work", work, "--requests", 400).stdout)
    assert min(figures["plain_cpu_ms"], figures["query_cpu_ms"]) > 0


def test_the_http_benchmark_reports_both_costs(work):
    figures = json.loads(succeed("benchmark", "http", "--work", work, "--requests", 400).stdout)
    assert min(figures["grpc_cpu_ms"], figures["http_cpu_ms"]) > 0


def test_the_search_benchmark_tells_the_graph_from_the_scan(model, data, tmp_path):
    ads = pl.read_parquet(data / "ads.parquet", n_rows=6_000).drop("opens", "closes", "region")
    write_shards(model, ads, tmp_path / "shards")
    (tmp_path / "model").symlink_to(model.folder)
    (tmp_path / "data").symlink_to(data)
    _, national = json.loads(succeed("benchmark", "search", "--work", tmp_path).stdout)["searches"]
    assert national["eligible"] > 5_000
    assert (national["scan"]["recall"], national["scan"]["by_graph"]) == (1, 0)
    narrow, *_, wide = national["hnsw_by_overfetch"].values()
    assert narrow["by_graph"] > 0.9
    assert 0.8 < narrow["recall"] < wide["recall"] <= 1


def test_the_country_benchmark_measures_each_kind_of_request_against_an_exact_search(
    model, data, tmp_path
):
    (country := tmp_path / "country").mkdir()
    small = simulate(
        country / "data", seekers=400, ads=3_000, regions=4, weeks=1, today=date(2026, 1, 5)
    )
    write_shards(model, pl.read_parquet(small / "open_ads.parquet"), country / "shards")
    (country / "shards.seconds").write_text("1")
    (country / "model").symlink_to(model.folder)
    (country / "sample").symlink_to(data)
    workload = Workload.country(tmp_path, 3_000, 400, 4)
    step = mock.Mock(rate=1)  # The search for a rate takes minutes, and has its own tests.
    with mock.patch("muse_loadtest.benchmarks.country.highest_step", return_value=step):
        figures = measure_country(workload, 400, 8, None, 1, tmp_path)
    assert figures["costs"].keys() == {"placed", "placeless", "stored", "split"}
    assert all(each["cpu_ms"] > 0 for each in figures["costs"].values())
    assert (figures["overlap"], figures["split_overlap"]) == (1, 1)
