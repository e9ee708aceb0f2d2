import json
from datetime import date

import polars as pl
import pytest

from tests.support import simulate, succeed, write_shards


def test_the_serving_benchmark_reports_both_costs(model, tmp_path):
    data = simulate(tmp_path / "data", seekers=1_000, ads=1_500, weeks=1, today=date(2026, 1, 5))
    write_shards(model, pl.read_parquet(data / "open_ads.parquet"), tmp_path / "shards")
    (tmp_path / "model").symlink_to(model.folder)
    figures = json.loads(
        succeed("benchmark", "serving", "--work", tmp_path, "--requests", 800).stdout
    )
    assert figures["open_ads"] == 1_500
    assert figures["cpu_ms"] > 0
    assert figures["ratio"] == pytest.approx(
        figures["cpu_ms"] / figures["textbook_cpu_ms"], abs=0.01
    )
