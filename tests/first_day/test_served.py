"""A first day against real servers."""

import re
import signal
from datetime import timedelta

import polars as pl
import pytest

from muse_jobs import Ad, Filter, InvalidInputError, RecommendRequest, Seeker
from muse_jobs.cli.processes import child, muse_command
from tests.first_day import market
from tests.http.callers import fetch
from tests.server.harness import Cluster, eventually, ids_of, serving_replicas
from tests.support import TODAY, as_csv, family, refusal, succeed, survivors, write_shards
from tests.titles.trades import trades

GROUPS = dict(trades()["en", "group"].rows())


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("first-day")


@pytest.fixture(scope="module")
def client(coding_model, folder):
    shards = write_shards(coding_model, market.ads(), folder / "shards")
    with Cluster(coding_model, shards, folder / "muse.sqlite", folder / "log") as cluster:
        client = cluster.client(cluster.gateway([cluster.shard_server()]))
        eventually(lambda: all(serving_replicas(client).values()))
        yield client


def test_the_answer_says_what_was_understood(client):
    answer = client.recommend(query="boulangére à Lyon CDD", include_reasons=True)
    assert ids_of(answer) == ["baker-vienne"]
    assert answer.matches[0].reasons.distance.km == pytest.approx(26.8, abs=0.1)
    understood = answer.understood
    assert (understood.occupation.label, understood.place.name) == ("boulanger", "Lyon")
    assert (understood.radius_km, understood.filter) == (30, Filter(contracts=["CDD"]))
    assert {each.field: each.text for each in understood.parts}["place"] == "à Lyon"
    assert not client.recommend(Seeker()).HasField("understood")


def test_an_ad_that_only_names_its_place_comes_with_where_that_is(client):
    (match,) = client.recommend(query="boulanger Vienne CDD", ad_fields=["place"]).matches
    assert match.ad == Ad(place="Vienne")
    assert (match.place.name, match.place.latitude) == ("Vienne", pytest.approx(45.52))
    (match,) = client.recommend(query="boulanger Vienne CDD", ad_fields=["title"]).matches
    assert not match.HasField("place")


def test_the_answer_says_where_a_typed_seekers_place_lies_and_not_a_stored_ones(client):
    seeker = Seeker(seeker_id="private", place="Sens")
    client.upsert_seekers([seeker])
    assert client.recommend(seeker).seeker_place.latitude == pytest.approx(48.2)
    assert not client.recommend(seeker, query="boulanger Lyon").HasField("seeker_place")
    assert not client.recommend(seeker_id="private").HasField("seeker_place")


def test_it_says_how_far_the_nearest_fitting_ad_is(client):
    answer = client.recommend(query="serveur Grenoble")
    assert (ids_of(answer), answer.nearest_km) == ([], pytest.approx(92, abs=1))
    for radius, ads in ((answer.nearest_km, ["waiter"]), (answer.nearest_km - 0.2, [])):
        wider = client.recommend(query="serveur Grenoble", filter=Filter(max_distance_km=radius))
        assert ids_of(wider) == ads
    assert not client.recommend(query="astronaute Grenoble").HasField("nearest_km")


def test_queries_see_live_writes_and_records_stay_as_written(client):
    ad = Ad(ad_id="live", title="Grutier", text="Flèche Potain.", place="Sens")
    client.upsert_ads([ad])
    eventually(lambda: ids_of(client.recommend(query="potain Sens")) == ["live"])
    assert ids_of(client.recommend(query="potain Lyon")) == []
    assert client.get_ad("live") == ad
    client.upsert_seekers([Seeker(seeker_id="s", place="Paris")])
    assert ids_of(client.recommend(seeker_id="s", query="boulanger"))[0] == "baker-paris"
    client.delete_ads(["live"])
    eventually(lambda: not client.recommend(query="potain").matches)


def test_a_sync_of_the_same_file_changes_nothing_and_checks_places(client, folder):
    sync = "catalogue", "sync", "--database", folder / "muse.sqlite", "--ads"
    market.ads().write_parquet(folder / "ads.parquet")
    assert "0 updated, 0 closed, 20 unchanged" in succeed(*sync, folder / "ads.parquet").stdout
    market.ads().with_columns(place=pl.lit("Xyzville")).write_parquet(folder / "lost.parquet")
    assert "the place 'Xyzville' is not" in refusal(*sync, folder / "lost.parquet")


def test_an_unknown_place_is_an_error_that_names_it(client):
    with pytest.raises(InvalidInputError, match=r"^seeker\.place 'Xyzville' is not in"):
        client.recommend(Seeker(place="Xyzville"))
    with pytest.raises(InvalidInputError, match=r"^ads\[1\]\.place 'Xyzville'"):
        client.upsert_ads([Ad(ad_id="a"), Ad(ad_id="b", place="Xyzville")])
    with pytest.raises(InvalidInputError, match=r"^seekers\[0\]\.seeker\.place 'Xyzville'"):
        client.upsert_seekers([Seeker(seeker_id="t", place="Xyzville")])
    requests = [RecommendRequest(query=each) for each in ("serveur à Xyzville", "serveur")]
    refused, answered = client.recommend_batch(requests)
    assert "'Xyzville'" in str(refused) and ids_of(answered) == ["waiter"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"query": " \t"}, "a query that is not blank"),
        ({"query": "x" * 2_000_000}, "query must have at most 500 characters"),
        ({"query": "a b " * 30}, "query must have at most 40 words"),
        ({"query": "e" + "\u0301" * 100}, "combining marks"),
        ({"query": "serveur", "order": "distance"}, "DISTANCE needs a place"),
        ({"query": "serveur", "order": "date", "ranker": "muse0"}, "ranker must be empty"),
        ({"query": "a", "filter": Filter(published_since="today")}, "filter.published_since"),
    ],
)
def test_a_bad_request_is_refused_with_its_cause(client, arguments, message):
    with pytest.raises(InvalidInputError, match=message):
        client.recommend(**arguments)


@pytest.mark.parametrize(
    ("filters", "ads"),
    [
        ({"remote": True}, {"admin"}),
        ({"published_since": str(TODAY - timedelta(1))}, {"baker-vienne"}),
        ({"employers": ["ORANGE"]}, {"seller-orange", "cashier-orange"}),
        ({"employers": ["Orange", "Pain Dore"], "excluded_employers": ["orange"]}, {"baker-rich"}),
        ({"occupation_groups": [GROUPS["roofer"]], "max_distance_km": 1}, {"roofer-vienne"}),
    ],
)
def test_filters_reach_the_shards(client, filters, ads):
    assert set(ids_of(client.recommend(Seeker(place="Vienne"), filter=Filter(**filters)))) == ads


def test_a_seeker_can_leave_out_what_they_are_not_qualified_for(client):
    def lost(**seeker):
        options = {"page_size": 99, "keep_copies": True}
        kept = client.recommend(Seeker(**seeker), filter=Filter(qualified_only=True), **options)
        return set(market.ads()["ad_id"]) - set(ids_of(kept))

    assert lost(experience_months=3, education=3) == {"forklift-3", "web", "nurse"}
    assert lost(licences=["CACES 3"], experience_months=24) == set()


@pytest.mark.parametrize("order", ["relevance", "date", "distance"])
def test_pages_hold_each_job_once(client, order):
    pages, token = [], ""
    while token or not pages:
        answer = client.recommend(query="couvreur Lyon", order=order, page_size=1, page_token=token)
        pages, token = [*pages, *answer.matches], answer.next_page_token
    assert sorted(each.copies for each in pages) == [0, 0, 2]
    assert len(client.recommend(query="couvreur Lyon", keep_copies=True).matches) == 5


def test_no_query_is_logged(client, folder):
    answer = client.recommend(query="secretword")
    with pytest.raises(InvalidInputError):
        client.recommend(query="serveur à Secretville")
    eventually(
        lambda: "INVALID_ARGUMENT" in (folder / "log").read_text().split(answer.request_id)[-1]
    )
    assert "secret" not in (folder / "log").read_text().lower()


@pytest.mark.slow
def test_the_demo_does_a_first_day_on_a_file_of_ads_and_stays_up(tmp_path):
    ads = as_csv(market.ads(), tmp_path / "my ads.csv")
    market.PLACES.write_csv(places := tmp_path / "places.csv")
    files = "--ads", ads, "--places", places, "--out", tmp_path / "demo"
    with child(muse_command("demo", *files, "--serve", "--http-port=0")) as demo:
        shown = ""
        while not (page := re.search("^Open (.*)", shown, re.M)):
            shown += (line := demo.stdout.readline())
            assert line, shown
        assert fetch(page[1], body=b'{"query": "serveur"}').body["matches"][0]["adId"] == "waiter"
        processes = family(demo)
        demo.send_signal(signal.SIGINT)
        assert "The cluster has stopped" in demo.stdout.read()
        assert (demo.wait(), survivors(processes)) == (0, [])
    assert "client.recommend(query='couvreur Lyon')" in shown
    assert re.search(r"^ +\d +Couvreur.* 0 km +MIS +2 *$", shown, re.M | re.I)
