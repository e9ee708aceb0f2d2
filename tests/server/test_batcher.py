import asyncio

from muse_jobs import OverloadedError
from muse_server.cluster.batcher import Batcher


def run(scenario, **limits):
    """Runs `scenario(batcher)`, and returns its outcomes and the batches that were formed."""
    batches = []

    async def double(items):
        batches.append(items)
        await asyncio.sleep(0)
        return [2 * item for item in items]

    async def main():
        futures = await scenario(Batcher(double, **limits))
        return await asyncio.gather(*futures, return_exceptions=True)

    return asyncio.run(main()), batches


def test_a_lone_item_goes_at_once_and_later_ones_form_the_next_batches():
    async def scenario(batcher):
        first = batcher.submit(1)
        await asyncio.sleep(0)
        return [first, *map(batcher.submit, (2, 3, 4))]

    assert run(scenario, max_batch=2) == ([2, 4, 6, 8], [[1], [2, 3], [4]])


def test_a_lingering_batch_takes_the_items_that_come_meanwhile():
    async def scenario(batcher):
        first = batcher.submit(1)
        await asyncio.sleep(0)
        return [first, batcher.submit(2)]

    assert run(scenario, before=lambda: asyncio.sleep(0.05)) == ([2, 4], [[1, 2]])


def test_a_withdrawn_item_is_not_worked_on():
    async def scenario(batcher):
        batcher.submit(1).cancel()
        return [batcher.submit(2)]

    assert run(scenario) == ([4], [[2]])


def test_a_failed_batch_does_not_stop_the_next():
    async def scenario(batcher):
        return [batcher.submit(None), batcher.submit(5)]

    (failure, result), _ = run(scenario, max_batch=1)
    assert isinstance(failure, TypeError)
    assert result == 10


def test_a_full_queue_refuses():
    async def scenario(batcher):
        return [batcher.submit(item) for item in range(3)]

    (*results, refused), _ = run(scenario, max_waiting=2)
    assert results == [0, 2]
    assert isinstance(refused, OverloadedError)


def test_an_item_that_is_too_late_is_refused_and_takes_no_place():
    async def scenario(batcher):
        return [batcher.submit(item) for item in range(3)]

    (refused, *results), batches = run(scenario, max_batch=2, is_too_late=lambda item: item == 0)
    assert isinstance(refused, OverloadedError)
    assert (results, batches) == ([2, 4], [[1, 2]])


def test_with_patience_a_batch_that_hangs_holds_up_no_other():
    async def main():
        other_is_done = asyncio.Event()

        async def work(items):
            await (other_is_done.wait() if items == ["hangs"] else asyncio.sleep(0))
            other_is_done.set()
            return items

        batcher = Batcher(work, max_batch=1, patience=0.01)
        return await asyncio.wait_for(asyncio.gather(*map(batcher.submit, ["hangs", "b"])), 30)

    assert asyncio.run(main()) == ["hangs", "b"]
