"""Congestion penalties stored with the shards, and served by real processes."""

import re

import polars as pl
import pytest

from muse_jobs import Ad, InvalidInputError, Seeker
from muse_jobs.index.methods import SearchMethod
from muse_jobs.index.snapshot import list_shards, verify_snapshots
from muse_jobs.ranking.exposure import open_penalties
from muse_jobs.schema.columns import day_number
from muse_jobs.schema.messages import to_message
from muse_training.batch.exposure.demand import predict_demand
from muse_training.batch.seekers import Seekers
from muse_training.batch.workers import Pool, Request
from tests.server.harness import Cluster, eventually, is_level
from tests.support import TODAY, succeed, write_shards

pytestmark = pytest.mark.slow

COMPACTED = r'"compacted".*"shard": ?"([^"]+)"'

TWINS = 'name = "twins"\narms.a.ranker = "muse2"\narms.b.ranker = "muse2"'


@pytest.fixture(scope="module")
def ads(open_ads):
    """So few that one answer can hold them all."""
    return open_ads.filter(pl.col("region").is_in(["region-01", "region-02"])).sample(600, seed=0)


@pytest.fixture(scope="module")
def sample(seekers):
    return seekers[:400]


def pool_of(model, ads, folder):
    write_shards(model, ads, folder, SearchMethod.EXACT)
    request = Request(model.folder, "muse2", 10, day_number(TODAY), SearchMethod.EXACT)
    return Pool.of_shards(request, folder, map)


@pytest.fixture
def penalised_shards(model, ads, sample, tmp_path_factory):
    """In more shards than `pool_of` makes."""
    folder = tmp_path_factory.mktemp("penalised")
    ads.write_parquet(folder / "ads.parquet")
    sample.write_parquet(folder / "seekers.parquet")
    options = "--ads", folder / "ads.parquet", "--seekers", folder / "seekers.parquet"
    options += "--at", TODAY, "--tier", 2, "--max-ads", 200, "--out", folder / "shards"
    printed = succeed("shard", model.folder, "--spread", 0.4, *options).stdout
    assert "when muse2 ranks" in printed
    return folder / "shards"


def assert_served(client, seeker, expected):
    """In an arm and over two pages, with reasons that the penalties leave alone."""
    first = client.recommend(seeker, page_size=5, include_reasons=True)
    matches = list(first.matches)
    if token := first.next_page_token:
        matches += client.recommend(seeker, page_size=5, page_token=token).matches
    assert first.arm and [match.ad_id for match in matches] == expected["ad_id"].to_list()
    scores = [match.score for match in matches]
    assert scores == pytest.approx(expected["score"].to_list(), abs=1e-3)
    unpenalised = client.recommend(seeker, ranker="muse0", page_size=1_000).matches
    first_scores = {match.ad_id: match.score for match in unpenalised}
    for match in first.matches:
        assert match.reasons.first_tier_score == pytest.approx(first_scores[match.ad_id], abs=1e-3)


def test_served_lists_are_the_batchs_and_a_penalty_follows_its_ad(
    model, ads, sample, penalised_shards, tmp_path
):
    pool, everyone = pool_of(model, ads, tmp_path / "batch"), Seekers.of_frame(sample)
    penalties = predict_demand(pool, everyone, ads).fit_penalties(0.4).penalties
    batch, plain = (
        pl.concat(pool.rank(everyone, "", 10, penalties)),
        pl.concat(pool.rank(everyone, "", 10)),
    )
    assert (batch["ad_id"] != plain["ad_id"]).mean() > 0.05
    busiest = penalties.ad_ids[penalties.values.argmax()].decode()
    original = ads.row(by_predicate=pl.col("ad_id") == busiest, named=True)

    log, listing = tmp_path / "log", list_shards(penalised_shards, model)
    with Cluster(model, penalised_shards, tmp_path / "muse.sqlite", log) as cluster:
        servers = [cluster.shard_server(f"--share={n}/2", "--compact-after=1") for n in (1, 2)]
        (ab_test := tmp_path / "ab_test.toml").write_text(TWINS)
        client = cluster.client(cluster.gateway(servers, "--experiment", ab_test))
        for row in sample[:40].iter_rows(named=True):
            expected = batch.filter(seeker_id=row["seeker_id"])
            assert_served(client, to_message(Seeker, row), expected)

        def assert_penalties_hold():
            matches = client.recommend(Seeker(), page_size=1_000).matches
            served = {match.ad_id: match.score for match in matches}
            assert served.keys() == unpenalised.keys()
            assert served["new"] == pytest.approx(unpenalised["new"], abs=1e-2)
            lost = unpenalised[busiest] - served[busiest]
            assert lost == pytest.approx(penalties.values.max(), abs=1e-2) and lost > 0.1

        other = "region-01" if original["region"] == "region-02" else "region-02"
        written = [original | {"region": other, "wage": 30.0}, original | {"ad_id": "new"}]
        now = pl.concat([ads.filter(pl.col("ad_id") != busiest), pl.DataFrame(written, ads.schema)])
        anyone = Seekers.of_frame(pl.DataFrame({"seeker_id": ["anyone"]}))
        (whole,) = pool_of(model, now, tmp_path / "now").rank(anyone, "", 1_000)
        unpenalised = dict(whole.select("ad_id", "score").iter_rows())
        client.upsert_ads(to_message(Ad, row) for row in written)
        eventually(lambda: is_level(client, 2))
        assert_penalties_hold()

        client.upsert_ads(to_message(Ad, row) for row in now.iter_rows(named=True))
        eventually(lambda: is_level(client, 3))
        eventually(lambda: len(set(re.findall(COMPACTED, log.read_text()))) == len(listing.shards))
        assert_penalties_hold()

    assert listing.release_id != listing.model_copy(update={"penalties": None}).release_id
    assert len(open_penalties(penalised_shards, listing, "muse0")) == 0
    (penalised_shards / "prices/prices.values.npy").write_bytes(b"")
    with pytest.raises(InvalidInputError, match=r"prices\.values\.npy.*wrong checksum"):
        verify_snapshots(penalised_shards, listing)
