"""In any order of writes and compactions, a shard holds the last version of each live ad."""

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from muse_jobs.index.searcher import Searcher
from muse_jobs.schema.columns import day_number
from muse_jobs.schema.table import Table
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


def compacted(shard, today=None):
    segment = shard.compacted(today)
    return LiveShard(None, segment and Searcher(segment, None))


@settings(max_examples=40)
@given(st.lists(st.tuples(st.sampled_from(["write", "compact", "reset"]), WRITE), max_size=6))
def test_a_live_shard_answers_as_a_fresh_one(in_process, index, steps):
    truth = {"a": 0, "b": 1, "c": 2}
    shard = LiveShard(None, Searcher(index(truth), None))
    (query,) = in_process.queries(ANYONE)
    for kind, changes in steps:
        before, answer = shard, scores_of(shard.view, query)
        if kind == "compact":
            shard = compacted(shard)
        else:
            kept = {} if kind == "reset" else truth
            truth = {ad: row for ad, row in (kept | changes).items() if row is not None}
            written = {ad: row for ad, row in changes.items() if row is not None}
            touched = None if kind == "reset" else list(changes)
            shard = shard.applying(touched, [index(written)] if written else [])
        fresh = [Searcher(index(truth), None)] if truth else []
        assert scores_of(shard.view, query) == scores_of(fresh, query)
        assert shard.ads == len(truth)
        assert scores_of(before.view, query) == answer  # A search that is under way is unharmed.


def test_compaction_is_due_after_enough_changes_and_drops_expired_ads(index, open_ads):
    ads = {str(row): row for row in range(200)}
    shard = LiveShard(None, Searcher(index(ads), None)).applying(list(ads)[:29], [])
    assert not shard.needs_compaction(30, None)
    shard = shard.applying(["29"], [])
    assert shard.needs_compaction(30, None)
    shard = compacted(shard, later := day_number(TODAY) + 5)
    open_then = open_ads[30:200].filter(pl.col("closes").cast(pl.Int32) >= later - 1)
    assert 0 < len(shard.view[0].segment) == len(open_then) < 170
    assert not shard.needs_compaction(30, later)
