"""Compactions outlive a process, and are shared by the processes that hold the same shards."""

import itertools
import shutil
from contextlib import closing
from dataclasses import replace
from datetime import date
from unittest import mock

import polars as pl
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from muse_jobs import Ad
from muse_jobs.index.encoder import Encoder
from muse_jobs.index.methods import SearchMethod
from muse_jobs.index.snapshot import list_shards
from muse_jobs.model.runtimes.embedded import EmbeddedRuntime
from muse_jobs.ranking.retrieval import Search
from muse_jobs.schema.columns import day_number
from muse_jobs.schema.messages import to_message
from muse_jobs.schema.table import Table
from muse_server.catalogue import copying
from muse_server.catalogue.ads import AdStore
from muse_server.catalogue.database import Database
from muse_server.cluster.releases import Release
from muse_server.cluster.shard_files import sync_once
from muse_server.options import SearchOptions
from muse_server.shard import loaded_release
from muse_server.shard.checkpoints import Checkpoints
from muse_server.shard.selection import Selection
from tests.support import TODAY, write_shards

WRITE = st.dictionaries(st.sampled_from("abcdef"), st.none() | st.integers(0, 9), min_size=1)


class Site:
    """A catalogue, and releases that follow it only when they are told to."""

    def __init__(self, model, shards, ads, query, path):
        self._model, self._shards, self._ads, self.query = model, shards, ads, query
        self._runtime, self._listing = EmbeddedRuntime(model), list_shards(shards, model)
        self.open(path)

    def open(self, path):
        self.database = Database.open(str(path))
        sync_once(self.database, self._shards, self._listing)
        self.store = AdStore(self.database)

    def start(self, method=SearchMethod.AUTO):
        release = Release.of(self._model, self._shards, self._listing)
        options = Selection(), SearchOptions(method, compact_after=1)
        loaded = loaded_release.LoadedRelease(release, self._model, self._runtime, *options)
        with mock.patch.object(loaded_release, "repeat"):
            loaded.follow(self.store)
        return loaded

    def write(self, changes):
        """By id, the row of an ad's content, or None to delete it."""
        rows = {key: self._ads.row(n, named=True) for key, n in changes.items() if n is not None}
        self.store.upsert([to_message(Ad, row | {"ad_id": key}) for key, row in rows.items()])
        self.store.delete([key for key, row in changes.items() if row is None])

    def compact(self, loaded):
        loaded.catch_up(self.store)
        loaded.compact(self.store)
        loaded.catch_up(self.store)

    def scores(self, loaded):
        loaded.catch_up(self.store)
        parts = [part for shard in loaded.state.shards.values() for part in shard.view]
        (found,) = loaded.rankers["muse0"].candidates([Search(self.query, parts)])
        assert len(set(found.ad_ids)) == len(found.ad_ids)
        return dict(zip(found.ad_ids.astype(str), found.first_scores.tolist(), strict=True))


@pytest.fixture(scope="module")
def three_ads(model, open_ads, tmp_path_factory):
    ads = open_ads[:3].with_columns(ad_id=pl.Series(list("abc")))
    return write_shards(model, ads, tmp_path_factory.mktemp("three"), SearchMethod.EXACT)


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("MUSE_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def new_site(model, three_ads, open_ads, in_process, tmp_path, cache):
    (query,), numbers = in_process.queries(pl.DataFrame({"seeker_id": ["s"]})), itertools.count()
    query = replace(query, at=None)
    return lambda: Site(model, three_ads, open_ads, query, tmp_path / f"{next(numbers)}.sqlite")


@pytest.fixture
def site(new_site):
    with closing((made := new_site()).database):
        yield made


@pytest.fixture
def indexed(monkeypatch):
    """The ids of the ads that are embedded."""
    ad_ids, index = [], Encoder.index
    monkeypatch.setattr(
        Encoder, "index", lambda own, ads: ad_ids.extend(ads.texts("ad_id")) or index(own, ads)
    )
    return ad_ids


@settings(max_examples=10, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.lists(st.tuples(st.sampled_from(["write", "compact", "both", "restart"]), WRITE), max_size=6)
)
def test_in_any_order_of_writes_and_compactions_every_process_holds_the_catalogue(
    new_site, in_process, open_ads, steps
):
    site, truth = new_site(), {"a": 0, "b": 1, "c": 2}
    processes, write = [site.start(), site.start()], Checkpoints.write
    for number, (kind, changes) in enumerate(steps):
        site.write(changes)
        truth |= changes
        if kind == "restart":
            processes[number % 2] = site.start()
        elif kind == "compact":
            site.compact(processes[number % 2])
        elif kind == "both":  # Another write lands while the compaction is at work.
            (own := processes[number % 2]).catch_up(site.store)

            def interrupted(*arguments, own=own, truth=truth, number=number):
                site.write(late := {"a": number, "b": None})
                truth.update(late)
                own.catch_up(site.store)
                write(*arguments)

            with mock.patch.object(Checkpoints, "write", interrupted):
                own.compact(site.store)
        vectors = in_process.encoder.embed_past(
            Table.from_frame(open_ads[:10].drop("ad_id"))
        ).vectors
        expected = {
            key: vectors[row] @ site.query.vector for key, row in truth.items() if row is not None
        }
        processes[0].catch_up(site.store)
        processes[0]._open_latest(site.store)
        for each in processes:
            assert site.scores(each) == pytest.approx(expected, abs=1e-4)
    site.database.close()


def test_a_restart_embeds_only_the_writes_since_the_last_compaction(site, indexed):
    site.write({f"new{row}": row for row in range(50)} | {"a": None})
    site.compact(first := site.start())
    site.write({"late": 7})
    expected = site.scores(first)
    indexed.clear()
    assert site.scores(site.start()) == pytest.approx(expected, abs=1e-4)
    assert indexed == ["late"]
    assert len(expected) == 53


def test_a_second_process_maps_the_compaction_of_the_first(site, cache):
    first, second = site.start(), site.start()
    for turn in range(3):
        site.write({f"new{row}": row + turn for row in range(50)})
        second.catch_up(site.store)
        site.compact(first)
        before = sorted(cache.glob("compactions/*/*"))
        second.compact(site.store)
        assert site.scores(second) == site.scores(first)
        assert sorted(cache.glob("compactions/*/*")) == before
    assert not any(shard.recent for shard in second.state.shards.values())
    assert len([*cache.glob("compactions/*/segment-*")]) <= len(first.state.shards)
    first.close()
    assert not [*cache.glob("compactions/*")]


@pytest.mark.parametrize("damaged", ["segment-*/segment.vectors.npy", "checkpoint-*/manifest.json"])
def test_a_damaged_compaction_is_replaced(site, cache, indexed, damaged):
    site.write({f"new{row}": row for row in range(20)})
    site.compact(first := site.start())
    expected = site.scores(first)
    (path := next(cache.glob(f"compactions/*/{damaged}"))).unlink()
    path.write_bytes(b"damaged")
    site.compact(second := site.start())
    assert site.scores(second) == pytest.approx(expected, abs=1e-4)
    indexed.clear()
    assert site.scores(site.start()) == pytest.approx(expected, abs=1e-4)
    assert indexed == []


def test_a_compaction_of_writes_that_a_restore_has_undone_is_not_used(site, tmp_path):
    copying.copy(site.database, Database(str(tmp_path / "backup.sqlite")))
    site.write({f"lost{row}": row for row in range(20)})
    site.compact(site.start())
    site.database.close()
    site.open(tmp_path / "backup.sqlite")
    site.write({"d": 1})
    assert set(site.scores(site.start())) == set("abcd")
    site.database.close()


def test_ads_that_expired_at_a_later_day_come_back_for_an_earlier_one(site):
    (first := site.start()).note_use(day_number(date(2090, 1, 1)))
    site.compact(first)
    assert site.scores(first) == {}
    (second := site.start()).note_use(day_number(TODAY))
    assert set(site.scores(second)) == set("abc")


def test_with_no_cache_to_write_in_a_process_still_compacts(site, cache):
    shutil.rmtree(cache, ignore_errors=True)
    cache.write_text("not a folder")
    site.write({f"new{row}": row for row in range(20)})
    site.compact(loaded := site.start())
    assert len(site.scores(loaded)) == 23
    assert not any(shard.recent for shard in loaded.state.shards.values())
    loaded.close()


def test_a_compacted_shard_gets_an_hnsw_index_that_hides_deleted_ads(site):
    site.write({str(row): row for row in range(4_000)})
    site.compact(loaded := site.start(SearchMethod.HNSW))
    site.write(dict.fromkeys(gone := list(site.scores(loaded))[::20]))
    found = site.scores(loaded)
    assert max(loaded.state.shards.values(), key=lambda each: each.ads).sealed.hnsw is not None
    assert len(found) == 1_000
    assert set(found).isdisjoint(gone)
