"""Work whose caller has stopped waiting."""

import asyncio
import threading

import pytest

from muse_jobs import Ad, DeadlineExceededError, OverloadedError
from muse_server.catalogue.ads import AdStore
from muse_server.catalogue.database import Database
from muse_server.cluster.workers import Workers
from muse_server.gateway.async_catalogue import AsyncCatalogue


def test_abandoned_work_is_skipped_and_fills_the_queue_until_then():
    async def scenario():
        workers, hung, done = Workers("it", max_waiting=2), threading.Event(), []
        hanging = asyncio.create_task(workers.run(hung.wait))
        await asyncio.sleep(0)
        try:
            for error in (DeadlineExceededError, DeadlineExceededError, OverloadedError):
                with pytest.raises(error):
                    await workers.run(done.append, "abandoned", seconds=0.01)
        finally:
            hung.set()
        await hanging
        await workers.run(done.append, "wanted")
        return done

    assert asyncio.run(scenario()) == ["wanted"]


def test_a_write_that_its_caller_gave_up_on_does_not_commit_later(new_database):
    ads = AdStore(Database.open(location := new_database()))
    begun, go_on, ended = (threading.Event() for _ in range(3))

    def slow_write(stores):
        begun.set()
        go_on.wait()
        try:
            stores.ads.upsert([Ad(ad_id="late")])
        finally:
            ended.set()

    async def scenario():
        store = AsyncCatalogue(location)
        writing = asyncio.create_task(store.write(slow_write, 60))
        await asyncio.to_thread(begun.wait)
        writing.cancel()
        await asyncio.wait([writing])
        go_on.set()
        await asyncio.to_thread(ended.wait)
        await store.write(lambda stores: stores.ads.upsert([Ad(ad_id="next")]), 60)

    asyncio.run(scenario())
    assert list(ads.current.get(["late", "next"])) == ["next"]
