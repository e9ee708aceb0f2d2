from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from muse_jobs.index.encoder import Encoder
from muse_jobs.index.methods import SearchMethod
from muse_jobs.index.query import CANDIDATES, QueryFilter
from muse_jobs.index.searcher import Searcher
from muse_jobs.model.runtimes.embedded import EmbeddedRuntime
from muse_jobs.schema.table import Table
from muse_training.batch import gpu_scan
from muse_training.batch.gpu_scan import TorchSearcher
from muse_training.gpu.scan_check import agreement, check_scan

RULES = [
    QueryFilter(),
    QueryFilter(max_distance_km=5),
    QueryFilter(max_distance_km=2_000),
    QueryFilter(max_distance_km=2_000, min_wage=14),
    QueryFilter(contracts=("no such contract",)),
]


@pytest.fixture(scope="module")
def encoder(model):
    return Encoder.of(model, EmbeddedRuntime(model))


@pytest.fixture(scope="module")
def segment(encoder, open_ads):
    return encoder.index(Table.from_frame(open_ads))


@pytest.fixture(scope="module")
def queries(encoder, seekers):
    return encoder.queries(Table.from_frame(seekers[:30]), RULES * 6, [None] * 30)


def assert_same_as_numpy(segment, queries, device, **options):
    found = TorchSearcher(segment, 60, device=device, **options).search(queries)
    expected = Searcher(segment, 60, method=SearchMethod.EXACT, **options).search(queries)
    overlap, difference = agreement(found, expected)
    assert [len(each.rows) for each in found] == [len(each.rows) for each in expected]
    assert overlap > 0.9995
    assert difference < 1e-4
    return found


def test_the_torch_scan_finds_what_the_numpy_search_does(segment, queries, device):
    lengths = {len(each.rows) for each in assert_same_as_numpy(segment, queries, device)}
    assert {0, CANDIDATES} < lengths


def test_it_does_so_in_chunks_and_without_deleted_ads(segment, queries, device, monkeypatch):
    monkeypatch.setattr(gpu_scan, "_SCORES_PER_SCAN", 7 * len(segment))
    monkeypatch.setattr(gpu_scan, "_ROWS_PER_RESCORING", 900)
    found = assert_same_as_numpy(segment, queries, device, alive=np.arange(len(segment)) % 2 == 0)
    assert not any((each.rows % 2).any() for each in found)


def test_it_takes_one_ad_and_a_batch_with_none_eligible(encoder, open_ads, queries, device):
    lone = encoder.index(Table.from_frame(open_ads[:1]))
    assert len(assert_same_as_numpy(lone, queries, device)[2].rows) == 1
    assert len(assert_same_as_numpy(lone, queries[4:5], device)[0].rows) == 0


def test_identical_ads_tie_and_the_lowest_ids_stay(encoder, open_ads, queries, device):
    ids = [f"copy-{number:04d}" for number in range(1_501)]
    copies = open_ads[[0] * len(ids)].with_columns(ad_id=pl.Series(ids[::-1]))
    segment = encoder.index(Table.from_frame(copies))
    found = TorchSearcher(segment, None, device=device).search(queries[:3])[2]
    assert len(set(found.scores)) == 1
    assert sorted(each.decode() for each in segment.ad_ids(found.rows)) == ids[:CANDIDATES]


@pytest.mark.parametrize(
    "fault",
    [
        lambda found: found._replace(scores=found.scores + 1e-3),
        lambda found: found._replace(scores=found.scores * np.nan),
        lambda found: found._replace(rows=found.rows[9:], scores=found.scores[9:]),
    ],
)
def test_the_check_fails_a_scan_that_is_wrong(segment, queries, device, monkeypatch, fault):
    queries = [replace(query, filters=QueryFilter()) for query in queries[:4]]
    assert [each.passed for each in check_scan(segment, queries, 60, device)] == [True, True]
    search = TorchSearcher.search
    monkeypatch.setattr(TorchSearcher, "search", lambda *given: list(map(fault, search(*given))))
    assert [each.passed for each in check_scan(segment, queries, 60, device)] == [False, False]
