"""In any order of writes and compactions, a shard holds the last version of each live ad."""

from unittest import mock

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from muse_jobs.index.methods import SearchMethod
from muse_jobs.index.searcher import Searcher
from muse_jobs.schema.columns import day_number
from muse_jobs.schema.table import Table
from muse_server.options import SearchOptions
from muse_server.shard import live_shard
from muse_server.shard.live_shard import LiveShard
from tests.support import TODAY

ANYONE = pl.DataFrame({"seeker_id": ["anyone"]})
# By id, the row of an ad's content, or None to delete it.
WRITE = st.dictionaries(st.sampled_from("abcdef"), st.none() | st.integers(0, 9), min_size=1)


@pytest.fixture(scope="module")
def index(in_process, open_ads):
    def segment_of(contents):
        ads = open_ads[list(contents.values())].with_columns(ad_id=pl.Series(list(contents)))
        return in_process.encoder.index(Table.from_frame(ads))

    return segment_of


def scores_of(parts, query):
    return sorted(
        (ad_id, pytest.approx(score, abs=1e-4))
        for part in parts
        for found in part.search([query])
        for ad_id, score in zip(
            found.segment.filter_columns.ids.texts(found.rows), found.scores, strict=True
        )
    )


@settings(max_examples=40)
@given(
    st.lists(st.tuples(st.sampled_from(["write", "compact", "both", "reset"]), WRITE), max_size=6)
)
def test_a_live_shard_answers_as_a_fresh_one(model, in_process, index, steps):
    truth = {"a": 0, "b": 1, "c": 2}
    shard = LiveShard(model, SearchOptions(), Searcher(index(truth), None))
    (query,) = in_process.queries(ANYONE)

    def write(changes, reset=False):
        nonlocal truth
        kept = {} if reset else truth
        truth = {ad: row for ad, row in (kept | changes).items() if row is not None}
        written = {ad: row for ad, row in changes.items() if row is not None}
        shard.apply(None if reset else list(changes), [index(written)] if written else [])

    for kind, changes in steps:
        if kind == "write":
            write(changes)
        elif kind == "compact":
            shard.compact(None)
            assert len(shard.view) <= 1
        else:  # The write lands while the compaction is at work.

            def interrupted(segment, kind=kind, changes=changes):
                write(changes, reset=kind == "reset")
                return segment

            with mock.patch.object(live_shard, "memory_mapped", interrupted):
                shard.compact(None)
        fresh = [Searcher(index(truth), None)] if truth else []
        assert scores_of(shard.view, query) == scores_of(fresh, query)
        assert shard.ads == len(truth)


def test_compaction_is_due_after_enough_changes_and_drops_expired_ads(model, index, open_ads):
    ads = {str(row): row for row in range(200)}
    shard = LiveShard(model, SearchOptions(compact_after=30), Searcher(index(ads), None))
    shard.apply(list(ads)[:29], [])
    assert not shard.needs_compaction(None)
    shard.apply(["29"], [])
    assert shard.needs_compaction(None)
    shard.compact(later := day_number(TODAY) + 5)
    open_then = open_ads[30:200].filter(pl.col("closes").cast(pl.Int32) >= later - 1)
    assert 0 < len(shard.view[0].segment) == len(open_then) < 170
    assert not shard.needs_compaction(later)


def test_a_compacted_shard_gets_an_hnsw_index_that_hides_deleted_ads(model, in_process, index):
    ads = {str(row): row for row in range(4_000)}
    shard = LiveShard(model, SearchOptions(SearchMethod.HNSW), Searcher(index({"first": 0}), None))
    shard.apply(list(ads), [index(ads)])
    shard.compact(None)
    (query,) = in_process.queries(ANYONE)
    gone = [ad.decode() for ad, _ in scores_of(shard.view, query)[::20]]
    shard.apply(gone, [])
    found = {ad.decode() for ad, _ in scores_of(shard.view, query)}
    assert shard.view[0].hnsw is not None
    assert len(found) == 1_000
    assert found.isdisjoint(gone)
