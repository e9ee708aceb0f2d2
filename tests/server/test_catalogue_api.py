"""Writing records and reading them back, through `muse serve` on each database."""

from contextlib import closing
from datetime import timedelta

import grpc
import pytest

from muse_jobs import (
    Ad,
    Client,
    Event,
    Filter,
    InvalidInputError,
    NotFoundError,
    RecommendRequest,
    Seeker,
    StoredSeeker,
)
from muse_jobs.cli.processes import serving
from muse_jobs.schema.messages import to_message
from muse_jobs.v1 import catalogue_pb2 as v1
from muse_jobs.v1.catalogue_pb2_grpc import CatalogueServiceStub
from muse_server.catalogue.ads import AdStore
from muse_server.catalogue.database import Database
from muse_server.catalogue.seekers import SeekerStore
from tests.server.harness import SHAPES, eventually, ids_of, is_level
from tests.support import TODAY

ISLAND = {"latitude": -21.1, "longitude": 55.5}
HOSTILE = "'; DROP TABLE ads; -- %s é 🙂"


@pytest.fixture(scope="module")
def database(new_database):
    return new_database()


@pytest.fixture(scope="module")
def address(model, few_shards, database):
    shape = SHAPES["split" if "://" in database else "whole"]
    options = "--database", database, "--at", TODAY, "--tier", 2, shape
    with serving(model.folder, few_shards, *options) as (_, address):
        yield address


@pytest.fixture
def client(address, database):
    """Each process follows the log by itself, so all must first have the last test's writes."""
    with closing(Database.open(database)) as opened:
        position = AdStore(opened).head().position
    with Client(address, timeout=60) as connected:
        eventually(lambda: is_level(connected, position))
        yield connected


def pages(call, **options):
    found = [call(**options)]
    while token := found[-1].next_page_token:
        found.append(call(**options, page_token=token))
    return found


def test_the_shards_seed_the_catalogue_and_a_list_gives_each_ad_once(client, few_ads):
    listed = [ad for page in pages(client.list_ads, page_size=250) for ad in page.ads]
    assert len({ad.ad_id for ad in listed}) == len(listed)
    assert all(to_message(Ad, row) in listed for row in few_ads.to_dicts())


def test_a_list_of_long_records_fits_a_stock_client_and_ours_takes_any_answer(client, address):
    ids = [f"long-{number:02}" for number in range(30)]
    long = [Seeker(seeker_id=each, text="🙂" * 50_000) for each in ids]
    for half in (long[:15], long[15:]):
        client.upsert_seekers(half)
    with grpc.insecure_channel(address) as channel:
        stock = CatalogueServiceStub(channel)
        listed = pages(lambda **page: stock.ListSeekers(v1.ListSeekersRequest(**page)))
        with pytest.raises(grpc.RpcError, match="larger than max"):
            stock.BatchGetSeekers(v1.BatchGetSeekersRequest(seeker_ids=ids))
    assert set(ids) <= {each.seeker.seeker_id for page in listed for each in page.seekers}
    assert [each.seeker for each in client.get_seekers(ids)] == long
    client.delete_seekers(ids)


def test_an_ad_is_offered_once_written_and_not_once_moved_closed_or_deleted(client, few_ads):
    def on_island():
        near = Filter(max_distance_km=20, contracts=["seasonal job"])
        return sorted(ids_of(client.recommend(Seeker(**ISLAND), filter=near)))

    def ad(ad_id, **fields):
        return Ad(ad_id=ad_id, contract="seasonal job", **ISLAND | {"region": "new"} | fields)

    names = ["closed", "deleted", "moved", HOSTILE]
    client.upsert_ads(map(ad, names))
    eventually(lambda: on_island() == sorted(names))
    elsewhere = few_ads.drop_nulls("latitude").select(*ISLAND, "region").row(0, named=True)
    client.upsert_ads([ad("moved", **elsewhere), ad("closed", closes=str(TODAY - timedelta(1)))])
    client.delete_ads(["deleted", "never stored"])
    eventually(lambda: on_island() == [HOSTILE])
    anywhere = Filter(contracts=["seasonal job"])
    eventually(lambda: len(ids_of(client.recommend(Seeker(), filter=anywhere))) == 2)
    assert client.get_ads(["deleted", HOSTILE]) == [ad(HOSTILE)]
    with pytest.raises(NotFoundError, match="ad_id"):
        client.get_ad("deleted")


def test_the_calls_for_one_record_agree_with_the_batch_calls(address, client):
    ad = Ad(ad_id="single", closes="2001-01-01")
    person = StoredSeeker(seeker=Seeker(seeker_id="single"), gender="female")
    with grpc.insecure_channel(address) as channel:
        stub = CatalogueServiceStub(channel)
        stub.UpsertAd(v1.UpsertAdRequest(ad=ad))
        stub.UpsertSeeker(v1.UpsertSeekerRequest(seeker=person))
        assert (client.get_ad("single"), client.get_seeker("single")) == (ad, person)
        assert client.get_seekers(["absent", "single"]) == [person]
        assert person in client.list_seekers().seekers
        stub.DeleteAd(v1.DeleteAdRequest(ad_id="single"))
        stub.DeleteSeeker(v1.DeleteSeekerRequest(seeker_id="single"))
    assert client.get_ads(["single"]) == client.get_seekers(["single"]) == []


def test_a_retried_write_changes_nothing(client):
    first, second = (Seeker(seeker_id="retried", title=title) for title in ("first", "second"))
    client.upsert_seekers([first], idempotency_key="once")
    client.upsert_seekers([second])
    client.upsert_seekers([first], idempotency_key="once")
    assert client.get_seeker("retried").seeker == second


def test_text_that_an_earlier_release_stored_is_read_back_and_stops_no_answer(client, database):
    texts = {"title": "\u0958" * 1_000, "text": "o" + "\u0301\u0323" * 24_000}
    stored = StoredSeeker(seeker=Seeker(seeker_id="early", **texts), gender="\u0301" * 200)
    ad, its_own = Ad(ad_id="early", contract="early", **texts), Filter(contracts=["early"])
    with closing(Database.open(database)) as opened:
        SeekerStore(opened).upsert([stored])
        AdStore(opened).upsert([ad])
    client.record_events([Event(seeker_id="early", ad_id="early", kind="APPLIED")])
    assert client.get_ads(["early"]) == [ad]
    assert len(client.recommend_similar("early").matches) == 10
    eventually(lambda: client.recommend(Seeker(), filter=its_own).matches)
    client.delete_ads(["early"])
    eventually(lambda: not client.recommend(Seeker(), filter=its_own).matches)
    assert client.get_seekers(["early"]) == [stored]
    assert len(client.recommend(seeker_id="early", include_reasons=True).matches) == 10
    client.delete_seekers(["early"])


@pytest.mark.parametrize(
    ("method", "argument", "message"),
    [
        ("upsert_ads", [Ad(ad_id="half"), Ad()], r"ads\[1\].ad_id is required"),
        ("upsert_ads", [Ad(ad_id="half"), Ad(ad_id="x", hours=200)], r"ads\[1\].hours"),
        ("upsert_ads", [Ad(ad_id="half")] * 2, r"ads\[1\] has the id of ads\[0\]"),
        ("upsert_ads", [Ad(ad_id="half", opens="2026-02-02", closes="2026-01-01")], "closes"),
        ("upsert_ads", [Ad(ad_id="a\0")], "NUL"),
        ("upsert_ads", [Ad(ad_id="x" * 201)], "at most 200"),
        ("upsert_ads", [Ad(ad_id="half", title="\u0958" * 1_000)], "title .* 1,000 .* normal form"),
        ("upsert_ads", [Ad(ad_id="half", text="\u0301" * 31)], "text .* 30 combining marks"),
        (
            "upsert_seekers",
            [StoredSeeker(seeker=Seeker(seeker_id="s"), gender="\u0301" * 31)],
            "gender .* 30 combining marks",
        ),
        ("upsert_ads", [Ad()] * 1_001, "ads must have at most 1,000"),
        ("upsert_seekers", [Seeker(seeker_id="s", age=-1)], r"seekers\[0\].seeker.age"),
        ("delete_ads", "half", "must be a list"),
        ("get_seekers", ["s"] * 1_001, "at most 1,000"),
        ("record_events", [Event(seeker_id="s", ad_id="a")], r"events\[0\].kind"),
        ("record_events", [Event(seeker_id="s", ad_id="a", kind=1, time={"seconds": -1})], "time"),
        (
            "record_events",
            [Event(seeker_id="s", ad_id="a", kind="RATED_FIT")],
            "rating is required",
        ),
        ("record_events", [Event(seeker_id="s", ad_id="a", kind="SHOWN", rating=0)], "only for"),
        (
            "record_events",
            [Event(seeker_id="s", ad_id="a", kind="RATED_FIT", rating=11)],
            "0 to 10",
        ),
        ("recommend_batch", [RecommendRequest()] * 101, "at most 100"),
        ("recommend_batch", [RecommendRequest(page_size=1_000)] * 11, "at most 10,000 matches"),
    ],
)
def test_a_bad_write_or_batch_is_refused_whole(client, method, argument, message):
    with pytest.raises(InvalidInputError, match=message):
        getattr(client, method)(argument)
    assert client.get_ads(["half"]) == []
