"""A cheap search never waits behind a costly one."""

import asyncio
import threading
import time
from dataclasses import replace
from types import SimpleNamespace

import pytest

from muse_jobs.index.query import QueryFilter
from muse_jobs.index.snapshot import list_shards
from muse_jobs.ranking.rankers import Exhaustive, FirstTier
from muse_server.cluster import lanes
from muse_server.cluster.runtimes import Runtimes
from muse_server.gateway.admission import Admission
from muse_server.gateway.own_shards import OwnShards
from muse_server.options import NetworkOptions, Security, ServerSettings, Telemetry, Triton
from muse_server.shard.release_manager import ReleaseManager


def test_a_search_takes_a_later_lane_the_more_it_must_read(in_process, seekers):
    (query,) = in_process.queries(seekers[0])
    filtered = replace(query, filters=QueryFilter(contracts=("permanent",)))
    scan, every_ad = FirstTier(), Exhaustive(None)
    found = [
        lanes.lane_of(*search)
        for search in (
            (query, scan, 70_000),
            (query, scan, 1_000_000),
            (filtered, scan, 1_000_000),
            (query, every_ad, 1_000_000),
        )
    ]
    assert found == list(range(len(lanes.BATCH_SIZES)))


@pytest.mark.parametrize("is_on_the_loop", [True, False])
def test_a_cheap_search_ends_while_a_costly_one_is_at_work(
    model, shards, in_process, seekers, monkeypatch, is_on_the_loop
):
    monkeypatch.setattr(lanes, "_MOST_WORK", (20_000, 40_000, 80_000))
    options = NetworkOptions(), Security(), Telemetry(), Triton()
    settings = ServerSettings(model.folder, 0, None, *options, shards=shards)
    manager = ReleaseManager(settings, Runtimes(Triton(), Security()))
    release_id, cheap_is_done = list_shards(shards, model).release_id, threading.Event()
    rankers, started = manager.releases[release_id].rankers, threading.Event()
    preferences = rankers["preferences"]

    def held_up(searches):
        started.set()
        assert cheap_is_done.wait(30)
        return preferences.candidates(searches)

    rankers["preferences"] = SimpleNamespace(candidates=held_up)
    queries = in_process.queries(seekers[0].drop("latitude", "longitude"))

    async def both():
        admission = Admission(10, 0.1) if is_on_the_loop else None
        own = OwnShards(release_id, model.card.radius_km, manager, list, admission)
        costly = asyncio.create_task(own.search(queries, preferences, time.monotonic() + 60))
        await asyncio.to_thread(started.wait, 30)
        cheap = await own.search(queries, rankers["muse2"], time.monotonic() + 60)
        cheap_is_done.set()
        return cheap + await costly

    assert [len(found.parts[0].ad_ids) >= 1_000 for found in asyncio.run(both())] == [True, True]
