from dataclasses import replace
from unittest import mock

import numpy as np
import polars as pl
import pytest

from muse_jobs.index.filters import FilterColumns
from muse_jobs.index.fingerprints import FINGERPRINT
from muse_jobs.index.hnsw import HnswIndex
from muse_jobs.index.log_offset import LogOffset
from muse_jobs.index.methods import SearchMethod
from muse_jobs.index.planner import prefers_hnsw, scan_cost
from muse_jobs.index.quantisation import QuantisedVectors
from muse_jobs.index.query import CANDIDATES, QueryFilter
from muse_jobs.index.searcher import Searcher
from muse_jobs.index.snapshot import open_shards, open_snapshot, write_snapshot
from muse_jobs.ranking.merge import Candidates, merge
from muse_jobs.ranking.rankers import RANKERS
from muse_jobs.schema.table import Table
from muse_training.batch.indexing import describe_search
from tests.support import InProcess, write_shards

NATIONAL = QueryFilter(max_distance_km=5_000.0)


def undivided(ads):
    return ads.with_columns(region=pl.lit("all"))


@pytest.fixture(scope="module")
def large(model, data, tmp_path_factory):
    """Every ad of the simulation in one shard that was built by default, then opened for HNSW."""
    ads = pl.read_parquet(data / "ads.parquet").drop("opens", "closes", "remote")
    ads = undivided(ads.drop_nulls("latitude"))
    folder = write_shards(model, ads, tmp_path_factory.mktemp("large"))
    return InProcess(model, folder, SearchMethod.HNSW)


@pytest.fixture(scope="module")
def one_and_several(model, open_ads, tmp_path_factory):
    """The same ads, a third of them with a twin, in one shard and by region."""
    ads = open_ads.drop_nulls("latitude").drop("remote")
    twins = ads.gather_every(3).with_columns(
        ad_id="twin-" + pl.col("ad_id"), region=pl.lit("twins")
    )
    ads = pl.concat([ads, twins])
    return [
        InProcess(
            model, write_shards(model, each, tmp_path_factory.mktemp("s"), SearchMethod.EXACT)
        )
        for each in (undivided(ads), ads)
    ]


@pytest.mark.parametrize("ranker", RANKERS)
@pytest.mark.parametrize("filters", [QueryFilter(), NATIONAL], ids=["local", "national"])
def test_one_shard_and_several_give_the_same_answer(one_and_several, seekers, ranker, filters):
    assert [len(each.opened) for each in one_and_several] == [1, 5]
    one, several = (
        each.matches(seekers[:40], ranker, top=CANDIDATES, filters=filters)
        for each in one_and_several
    )
    assert max(len(matches.ad_ids) for matches in one) == CANDIDATES
    for expected, found in zip(one, several, strict=True):
        np.testing.assert_array_equal(found.ad_ids, expected.ad_ids)
        np.testing.assert_allclose(found.scores, expected.scores, atol=1e-5)


def test_a_seeker_gets_the_same_answer_alone_as_in_a_batch(in_process, seekers):
    together = in_process.ad_ids(seekers[:64], filters=NATIONAL)
    assert [in_process.ad_ids(seekers[row], filters=NATIONAL)[0] for row in range(64)] == together


@pytest.mark.parametrize("batch", [1, 20])
@pytest.mark.parametrize("filters", [QueryFilter(), NATIONAL], ids=["local", "national"])
def test_exact_search_finds_what_sorting_every_eligible_ad_finds(large, seekers, filters, batch):
    searcher = replace(large.opened[0][1], method=SearchMethod.EXACT)
    queries = large.queries(seekers[:batch], filters)
    for query, hits in zip(queries, searcher.search(queries), strict=True):
        scores = searcher.segment.vectors[searcher.eligible(query)].astype(float) @ query.vector
        best = np.sort(scores)[-CANDIDATES:]
        np.testing.assert_allclose(np.sort(hits.scores), best, atol=1e-4)


@pytest.mark.parametrize(
    "filters",
    [NATIONAL, replace(NATIONAL, contracts=("permanent",)), QueryFilter()],
    ids=["national", "one contract", "local"],
)
def test_hnsw_finds_95_percent_of_the_exact_candidates(large, seekers, filters, monkeypatch):
    ((_, searcher),) = large.opened
    assert len(searcher.segment) > 15 * CANDIDATES
    fetches, nearest = [], HnswIndex.nearest
    monkeypatch.setattr(HnswIndex, "nearest", lambda *given: fetches.append(1) or nearest(*given))
    queries = large.queries(seekers[-60:], filters)
    exact = replace(searcher, method=SearchMethod.EXACT).search(queries)
    assert not fetches
    recalls = [
        np.isin(wanted.rows, found.rows).mean()
        for wanted, found in zip(exact, searcher.search(queries), strict=True)
    ]
    assert len(fetches) > 50
    assert np.mean(recalls) >= 0.95


@pytest.mark.parametrize("method", SearchMethod)
def test_thousands_of_identical_ads_are_ranked_by_id(model, open_ads, seekers, method, tmp_path):
    ids = [f"copy-{number:04d}" for number in np.random.default_rng(0).permutation(2_500)]
    ad = open_ads.drop_nulls("latitude")[0].drop("ad_id")
    copies = pl.DataFrame({"ad_id": ids}).join(ad, how="cross")
    ranking = InProcess(model, write_shards(model, copies, tmp_path, method), method)
    (found,) = ranking.ad_ids(seekers[0], ranker="muse0", filters=NATIONAL)
    assert len(found) == 10
    assert found == sorted(set(found))
    if method is SearchMethod.EXACT:
        assert found == sorted(ids)[:10]


def test_the_planner_goes_by_the_cost_of_the_scan():
    slow, quick = scan_cost(2_000_000, 20_000), scan_cost(50_000, 2_000)
    assert prefers_hnsw(SearchMethod.AUTO, slow, fetch=2_000)
    assert not prefers_hnsw(SearchMethod.AUTO, quick, fetch=2_000)
    assert not prefers_hnsw(SearchMethod.AUTO, slow, fetch=800_000)
    assert not prefers_hnsw(SearchMethod.EXACT, slow, fetch=2_000)
    assert prefers_hnsw(SearchMethod.HNSW, quick, fetch=800_000)


def test_the_planner_chooses_hnsw_where_a_scan_can_skip_nothing_unless_few_ads_pass(
    model, in_process, seekers, tmp_path
):
    """The ads differ most in ways that seekers ignore, so quantised vectors rule none out."""
    rng = np.random.default_rng(0)
    ads = pl.select(ad_id=pl.int_range(70_000).cast(pl.String), wage=pl.int_range(70_000) % 10)
    vectors = rng.standard_normal((len(ads), 128), np.float32) * np.float32([1] * 4 + [1.1] * 124)
    calibration_queries, asked = rng.standard_normal((2, 128, 128), np.float32) * (
        np.arange(128) < 4
    )

    def planned_for(vectors):
        # A search reads only these three parts of a segment.
        segment = replace(
            in_process.opened[0][1].segment,
            vectors=vectors,
            quantised=QuantisedVectors.of(vectors),
            filter_columns=FilterColumns.of(Table.from_frame(ads)),
        )
        return Searcher(segment, None).with_hnsw(calibration_queries)

    assert planned_for(vectors * (np.arange(128) < 4)).hnsw is None
    card = write_snapshot(tmp_path, ads, planned_for(vectors), model.card.id, LogOffset(epoch=""))
    assert describe_search(card).endswith("x over-fetch")
    assert describe_search(card.model_copy(update={"scan_cost": 1})).endswith("a scan is faster")
    assert open_snapshot(tmp_path, model, SearchMethod.EXACT).hnsw is None

    planned = open_snapshot(tmp_path, model, SearchMethod.AUTO)
    (query,) = in_process.queries(seekers[0])
    queries = [replace(query, vector=vector) for vector in asked[:30]]
    exact = replace(planned, method=SearchMethod.EXACT).search(queries)
    with mock.patch.object(Searcher, "_scan", side_effect=AssertionError("it scanned")):
        found = planned.search(queries)
    recalls = [
        np.isin(one.rows, other.rows).mean() for one, other in zip(exact, found, strict=True)
    ]
    assert np.mean(recalls) >= 0.975

    selective = replace(queries[0], filters=QueryFilter(min_wage=5))
    assert planned.search_hnsw(selective) is None
    assert replace(planned, method=SearchMethod.HNSW).search_hnsw(selective) is not None


def test_a_small_shard_gets_an_hnsw_index_only_when_that_search_is_asked_for(
    model, open_ads, tmp_path
):
    ads = undivided(open_ads.drop_nulls("latitude").drop("remote")[:50])
    for method in (SearchMethod.AUTO, SearchMethod.HNSW):
        folder = write_shards(model, ads, tmp_path / method, method)
        assert any(folder.glob("*/graph.hnsw")) == (method is SearchMethod.HNSW)
        for opened_for in SearchMethod:
            ((_, searcher),) = open_shards(folder, model, opened_for)
            assert (searcher.hnsw is not None) == (opened_for is SearchMethod.HNSW)


def test_the_merge_cuts_by_the_first_tier_then_adds_the_rank_term():
    def part(ids, first, final):
        return Candidates(
            np.array(ids, "S"),
            np.float32(first),
            np.float32(final),
            np.zeros(len(ids)),
            np.zeros(len(ids), FINGERPRINT),
        )

    filler = part([f"f{n}" for n in range(997)], [5] * 997, [0] * 997)
    ads = part(["top", "b", "a", "too-low"], [9, 8, 8, 1], [1, 3, 3, 99])
    rank_term = np.zeros(CANDIDATES, np.float32)
    rank_term[0] = 10
    ad_ids, scores, *_ = merge([filler, ads], rank_term, 3)
    assert (ad_ids.tolist(), scores.tolist()) == ([b"top", b"a", b"b"], [11, 3, 3])
