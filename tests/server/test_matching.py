"""Ads with only a region, and pages under a cap, on shards that are spread over servers."""

from collections import Counter
from functools import partial

import polars as pl
import pytest

from muse_jobs import Ad, Client, Filter, Seeker
from muse_jobs.cli.processes import serving
from muse_jobs.index.methods import SearchMethod
from tests.server.harness import eventually, ids_of
from tests.support import TODAY, succeed, write_shards

NORTH = {"latitude": 50.0, "longitude": 3.0}
SOUTH = {"latitude": 43.0, "longitude": 3.0}
ISLAND = {"latitude": -21.1, "longitude": 55.5}
VAGUE = Filter(contracts=["vague"])
OFFERED = {
    "north": (NORTH, {"in-NORTH", "in-Atlantis", "in-None", "remote"}),
    "south": (SOUTH, {"in-south", "in-Atlantis", "in-None", "remote"}),
    "anywhere": ({}, {"in-NORTH", "in-south", "in-Atlantis", "in-None", "remote"}),
}


@pytest.fixture(scope="module")
def placed():
    rows = [
        NORTH | {"ad_id": "north", "region": "North"},
        SOUTH | {"ad_id": "south", "region": "South"},
        {"ad_id": "remote", "region": "South", "remote": True, "contract": "vague"},
        *(
            {"ad_id": f"in-{region}", "region": region, "contract": "vague"}
            for region in ("NORTH", "south", "Atlantis", None)
        ),
    ]
    return pl.DataFrame(rows)


@pytest.fixture(scope="module")
def crowd():
    """All alike, so that they rank by id: two employers fill the candidates, one after another."""
    employers = ["big"] * 2_500 + ["large"] * 2_500 + [f"small-{n // 3}" for n in range(90)]
    return pl.DataFrame(
        ISLAND | {"ad_id": f"c{n:04}", "region": "island", "employer": employer}
        for n, employer in enumerate([*employers, *[None] * 5])
    )


@pytest.fixture(scope="module")
def client(model, placed, crowd, tmp_path_factory):
    folder, ads = tmp_path_factory.mktemp("matching"), pl.concat([placed, crowd], how="diagonal")
    shards = write_shards(model, ads, folder / "shards", SearchMethod.EXACT, max_ads=1_500)
    options = "--database", folder / "muse.sqlite", "--at", TODAY, "--shard-servers", 2
    with serving(model.folder, shards, *options) as (_, address), Client(address, timeout=60) as it:
        yield it


def vague_ads(client, place):
    return set(ids_of(client.recommend(Seeker(**place), filter=VAGUE)))


@pytest.mark.parametrize(("place", "expected"), OFFERED.values(), ids=OFFERED)
def test_an_ad_with_only_a_region_is_offered_near_that_region(client, place, expected):
    assert vague_ads(client, place) == expected


def test_ads_written_through_the_api_put_their_region_on_the_map(client):
    def offered_in():
        return ["in-new" in vague_ads(client, place) for place in (NORTH, SOUTH)]

    client.upsert_ads([Ad(ad_id="in-new", region="New", contract="vague")])
    eventually(lambda: offered_in() == [True, True])
    client.upsert_ads([Ad(ad_id="new", region="NEW", **SOUTH)])
    eventually(lambda: offered_in() == [False, True])
    client.delete_ads(["in-new"])
    eventually(lambda: offered_in() == [False, False])


@pytest.mark.slow
def test_the_batch_command_keeps_to_regions_too(model, placed, tmp_path):
    seekers, ads, out = (tmp_path / name for name in ("seekers.csv", "ads.csv", "out.csv"))
    asking = [place | {"seeker_id": name} for name, (place, _) in OFFERED.items()]
    pl.DataFrame(asking).write_csv(seekers)
    placed.write_csv(ads)
    succeed("recommend", model.folder, "--seekers", seekers, "--ads", ads, "--out", out)
    found = pl.read_csv(out).filter(~pl.col("ad_id").is_in(["north", "south"]))
    assert {name: set(rows["ad_id"]) for (name,), rows in found.group_by("seeker_id")} == {
        name: expected for name, (_, expected) in OFFERED.items()
    }


@pytest.mark.parametrize("cap", [1, 2, 600])
@pytest.mark.parametrize("ranker", ["muse0", "muse2", "preferences", "similar"])
def test_pages_fill_when_one_employer_has_every_candidate(client, crowd, ranker, cap):
    ask = partial(client.recommend, Seeker(**ISLAND), ranker=ranker)
    if ranker == "similar":
        ask = partial(client.recommend_similar, "c0000")
    ask = partial(ask, filter=Filter(regions=["island"]), max_ads_per_employer=cap)
    employers, size = dict(crowd.select("ad_id", "employer").iter_rows()), 9 if cap < 9 else 300
    pages = [ask(page_size=size)]
    while token := pages[-1].next_page_token:
        pages.append(ask(page_size=size, page_token=token))
    assert {len(page.matches) for page in pages[:-1]} == {size}
    matches = [match for page in pages for match in page.matches]
    assert matches == list(ask(page_size=1_000).matches)
    assert matches == sorted(matches, key=lambda match: (-match.score, match.ad_id))
    assert len({match.ad_id for match in matches}) == min(2 * cap + 30 * min(cap, 3) + 5, 1_000)
    counts = Counter(filter(None, (employers[match.ad_id] for match in matches)))
    assert max(counts.values()) == cap


def test_an_ad_that_was_given_counts_after_it_has_left_the_ranking(client):
    client.upsert_ads(Ad(ad_id=id_, employer=id_[0], contract="few") for id_ in ("x1", "x2", "y1"))
    ask = partial(client.recommend, Seeker(), filter=Filter(contracts=["few"]), ranker="muse0")
    eventually(lambda: len(ask().matches) == 3)
    first = ask(page_size=1, max_ads_per_employer=1)
    client.delete_ads(["x1"])
    eventually(lambda: len(ask().matches) == 2)
    rest = ask(page_token=first.next_page_token, max_ads_per_employer=1)
    assert ids_of(first) + ids_of(rest) == ["x1", "y1"]
