"""The one pipeline gives the same matches over any backend, and cuts them as asked."""

import asyncio
from collections import Counter
from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from muse_jobs.index.query import QueryFilter
from muse_jobs.ranking.backend import Found
from muse_jobs.ranking.cut import Cut
from muse_jobs.recommender import Recommender

NATIONAL = QueryFilter(max_distance_km=40_000)


class Servers:
    """A backend that waits, and gets each part of its answer from another backend."""

    def __init__(self, *backends, unavailable=()):
        self.backends, self.unavailable, self.caps = backends, unavailable, []

    async def search(self, queries, ranker, deadline):
        await asyncio.sleep(0)
        self.caps += [query.cap for query in queries]
        answers = [await each.search(queries, ranker, deadline) for each in self.backends]
        return [
            Found([part for each in found for part in each.parts], self.unavailable)
            for found in zip(*answers, strict=True)
        ]


@pytest.fixture(scope="module")
def ads(open_ads):
    """One employer has more ads than there are candidates."""
    employer = pl.when(pl.int_range(pl.len()) < 1_500).then(pl.lit("large")).otherwise("ad_id")
    return open_ads[:1_530].with_columns(employer=employer)


@pytest.fixture(scope="module")
def recommender(model, ads):
    return Recommender.of_ads(ads, model, "muse2")


@pytest.fixture(scope="module")
def queries(in_process, seekers):
    return in_process.queries(seekers[:5], NATIONAL)


def search(recommender, backend, queries, cut):
    return asyncio.run(replace(recommender, backend=backend).search(queries, cut))


def test_two_servers_give_the_matches_of_one_process(recommender, model, ads, queries):
    halves = (Recommender.of_ads(ads[half::2], model).backend for half in (0, 1))
    served = search(recommender, Servers(*halves), queries, Cut(20))
    for (matches, _), expected in zip(served, recommender.rank(queries, 20), strict=True):
        assert matches.ad_ids.tolist() == expected.ad_ids.tolist()
        np.testing.assert_allclose(matches.scores, expected.scores, atol=1e-5)


def test_an_ad_that_two_live_shards_hold_is_given_once(recommender, queries):
    twice = Servers(recommender.backend, recommender.backend)
    for matches, _ in search(recommender, twice, queries, Cut(20, is_live=True)):
        assert len(set(matches.ad_ids.tolist())) == len(matches.ad_ids) == 20


def test_a_cap_that_uses_up_the_candidates_searches_once_more(recommender, queries):
    servers = Servers(recommender.backend, unavailable=["north"])
    ((matches, found),) = search(recommender, servers, queries[:1], Cut(40, cap=2))
    assert servers.caps == [0, 2]
    assert sorted(Counter(matches.employers.tolist()).values()) == [1] * 30 + [2]
    assert found.unavailable == ["north"]


def test_the_ads_of_earlier_pages_are_skipped(recommender, queries):
    (whole,) = recommender.rank(queries[:1], 10)
    cut = Cut(6, given=Cut(4).marks(whole.take(slice(4))))
    ((rest, _),) = search(recommender, recommender.backend, queries[:1], cut)
    assert rest.ad_ids.tolist() == whole.ad_ids[4:].tolist()


def test_it_ranks_inside_a_running_event_loop_as_in_a_notebook(recommender, queries):
    async def cell():
        return recommender.rank(queries, 3)

    assert [len(each.ad_ids) for each in asyncio.run(cell())] == [3] * 5


def test_a_backend_that_waits_must_be_awaited(recommender, queries):
    with pytest.raises(TypeError, match="await `search`"):
        replace(recommender, backend=Servers(recommender.backend)).rank(queries, 3)
