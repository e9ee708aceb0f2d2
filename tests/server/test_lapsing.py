"""Ads with no closing day."""

from datetime import date, timedelta

import polars as pl
import pytest

from muse_jobs import Ad, Seeker
from muse_jobs.index.methods import SearchMethod
from tests.server.harness import Cluster, eventually, ids_of
from tests.support import write_shards


def in_days(days):
    return date.today() + timedelta(days)


@pytest.fixture(scope="module")
def undated_shards(model, tmp_path_factory):
    ads = {
        "ad_id": ["undated", "dated", "later"],
        "opens": [None, None, in_days(30)],
        "closes": [None, in_days(400), None],
    }
    folder = tmp_path_factory.mktemp("undated")
    return write_shards(model, pl.DataFrame(ads), folder, SearchMethod.EXACT)


def offered(client):
    return set(ids_of(client.recommend(Seeker())))


def test_an_ad_lapses_after_the_models_open_days_unless_that_is_turned_off(
    model, undated_shards, tmp_path
):
    with Cluster(model, undated_shards, tmp_path / "muse.sqlite") as cluster:
        usual, endless = cluster.shard_server(), cluster.shard_server("--open-days=0")
        gateways = [
            cluster.gateway([server], "--at", in_days(days))
            for server, days in ((usual, 58), (usual, 62), (endless, 399))
        ]
        before, after, never = map(cluster.client, gateways)
        before.upsert_ads([Ad(ad_id="posted")])
        for client in (before, never):
            eventually(lambda c=client: offered(c) == {"undated", "dated", "later", "posted"})
        assert offered(after) == {"dated", "later"}
        assert after.get_ads(["undated", "posted"]) == [Ad(ad_id="undated"), Ad(ad_id="posted")]


def test_with_no_catalogue_an_ad_lapses_counting_from_its_shards(model, undated_shards):
    with Cluster(model, undated_shards) as cluster:
        gateway = cluster.gateway([cluster.shard_server()], "--at", in_days(62))
        assert offered(cluster.client(gateway)) == {"dated", "later"}
