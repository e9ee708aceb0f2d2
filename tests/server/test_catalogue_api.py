"""Writes, and the calls that read stored records, through `muse serve` on each database."""

from collections import Counter
from contextlib import closing
from datetime import timedelta

import grpc
import polars as pl
import pytest

from muse_jobs import (
    Ad,
    Client,
    Event,
    Filter,
    InvalidInputError,
    NotFoundError,
    PastAd,
    RecommendRequest,
    Seeker,
    StoredSeeker,
)
from muse_jobs.cli.processes import serving
from muse_jobs.schema.columns import day_from_number
from muse_jobs.schema.messages import to_message
from muse_jobs.v1 import catalogue_pb2 as v1
from muse_jobs.v1.catalogue_pb2_grpc import CatalogueServiceStub
from muse_server.catalogue.ads import AdStore
from muse_server.catalogue.database import Database
from muse_server.catalogue.seekers import SeekerStore
from tests.reasons_oracle import assert_true_of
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


@pytest.fixture
def seeker(seekers):
    return to_message(Seeker, seekers.drop("latitude", "longitude").row(0, named=True))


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


def test_a_stored_seeker_is_ranked_with_their_history_until_they_are_erased(client, seeker):
    client.upsert_seekers([StoredSeeker(seeker=seeker, gender="female")])
    before = client.recommend(seeker_id=seeker.seeker_id)
    assert ids_of(before) == ids_of(client.recommend(seeker))
    applied, dismissed, clicked = ids_of(before)[:3]
    about = {"request_id": before.request_id, "seeker_id": seeker.seeker_id}
    about["time"] = {"seconds": 20_000 * 86_400}
    kinds = {applied: Event.APPLIED, dismissed: Event.DISMISSED, clicked: Event.CLICKED}
    client.record_events(Event(ad_id=ad_id, kind=kind, **about) for ad_id, kind in kinds.items())
    after = client.recommend(seeker_id=seeker.seeker_id, page_size=1_000)
    history = [PastAd(ad=client.get_ad(applied), date="2024-10-04")]
    filters = Filter(excluded_ad_ids=[dismissed])
    spelled_out = client.recommend(seeker, history=history, filter=filters, page_size=1_000)
    assert after.matches == spelled_out.matches
    assert set(kinds) & set(ids_of(after)) == {clicked}

    client.delete_seekers([seeker.seeker_id])
    with pytest.raises(NotFoundError, match="seeker_id"):
        client.recommend(seeker_id=seeker.seeker_id)
    client.upsert_seekers([seeker])
    assert ids_of(client.recommend(seeker_id=seeker.seeker_id)) == ids_of(before)


def test_a_stored_seeker_ranks_as_the_same_seeker_sent_whole_after_every_change(
    client, seeker, few_ads
):
    """Their encoding and their past ads' vectors are reused, and must never be out of date."""
    first, second, third = (to_message(Ad, row) for row in few_ads[-3:].to_dicts())
    for number, ad in enumerate((first, second, third)):
        ad.ad_id, ad.opens, ad.closes = f"past-{number}", "2001-01-01", "2001-01-02"
    first.ClearField("closes")
    seeker.seeker_id, past, seen = "changing", {}, []

    def apply(ad):
        client.upsert_ads([ad])
        time = {"seconds": 86_400 * (20_000 + len(past))}
        if ad.ad_id not in past:
            event = Event(seeker_id="changing", ad_id=ad.ad_id, kind="APPLIED", time=time)
            client.record_events([event])
        day = past[ad.ad_id].date if ad.ad_id in past else str(day_from_number(20_000 + len(past)))
        past[ad.ad_id] = PastAd(ad=ad, date=day)

    def check():
        """At once, then once the shards have the change, and last from what is remembered."""
        for _ in range(3):
            stored = client.recommend(seeker_id="changing").matches
            sent = client.recommend(seeker, history=past.values()).matches
            assert [each.score for each in stored] == pytest.approx(
                [each.score for each in sent], abs=1e-3
            )
            eventually(lambda: is_level(client, position()))
        assert all(abs(stored[0].score - each) > 1e-4 for each in seen)
        seen.append(stored[0].score)

    def position():
        return max(each.position for shard in client.status().shards for each in shard.replicas)

    client.upsert_seekers([seeker])
    check()
    for ad in (first, second):
        apply(ad)
        check()
    third.ad_id = first.ad_id
    apply(third)
    check()
    seeker.occupation, seeker.title = second.occupation, second.title
    client.upsert_seekers([seeker])
    check()
    client.delete_seekers(["changing"])
    client.delete_ads(list(past))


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


def test_shuffling_gender_changes_no_answer(client, seekers):
    people = [to_message(Seeker, row) for row in seekers[1:13].to_dicts()]
    requests = [
        RecommendRequest(seeker_id=each.seeker_id, ranker=ranker, include_reasons=True)
        for each in people
        for ranker in ("muse0", "muse1", "muse2", "preferences")
    ]

    def answers(genders):
        stored = [StoredSeeker(seeker=s, gender=g) for s, g in zip(people, genders, strict=True)]
        client.upsert_seekers(stored)
        assert client.get_seekers(each.seeker_id for each in people) == stored
        # One by one, since a score's last digit can depend on the batch that it was in.
        return [list(client.recommend_batch([request])[0].matches) for request in requests]

    genders = ["female", "male", ""] * 4
    before = answers(genders)
    assert sum(map(bool, before)) > len(requests) / 2
    assert answers(genders[1:] + genders[:1]) == before


def test_pages_neither_repeat_nor_skip_while_ads_come_and_go(client, seeker):
    def ask(**options):
        return client.recommend(seeker, filter=Filter(contracts=["paged"]), **options)

    def offer(numbers):
        client.upsert_ads(Ad(ad_id=f"p{n}", contract="paged", wage=10 + n) for n in numbers)

    offer(range(20))
    whole = eventually(lambda: ids_of(ask(page_size=99)))
    assert [ad for page in pages(ask, page_size=7) for ad in ids_of(page)] == whole
    first = ask(page_size=5)
    client.delete_ads(whole[:2])
    offer(range(20, 25))
    eventually(lambda: len(ids_of(ask(page_size=99))) == 23)
    rest = ask(page_size=99, page_token=first.next_page_token)
    assert sorted(ids_of(first) + ids_of(rest)) == sorted(f"p{n}" for n in range(25))
    with pytest.raises(InvalidInputError, match="page_token is not from"):
        client.recommend(seeker, page_token=first.next_page_token)


def test_the_cap_keeps_each_employers_best_ads_over_all_pages(client, seeker):
    options = {"seeker": seeker, "filter": Filter(regions=["region-01"])}
    whole = client.recommend(**options, page_size=1_000, ad_fields=["employer"]).matches
    counts, expected = Counter(), []
    for match in whole:
        counts[match.ad.employer] += 1
        expected += [match.ad_id] * (counts[match.ad.employer] == 1 or not match.ad.employer)
    capped = pages(client.recommend, **options, page_size=40, max_ads_per_employer=1)
    assert [ad for page in capped for ad in ids_of(page)] == expected
    assert len(expected) < len(whole)


def test_ad_fields_come_as_asked_and_an_unknown_value_stays_unknown(client, few_ads):
    options = {"page_size": 1_000, "filter": Filter(regions=["region-02"])}
    rows = {row["ad_id"]: row for row in few_ads.to_dicts()}
    some = client.recommend(Seeker(), ad_fields=["title", "wage"], **options).matches
    some = [(match.ad, rows[match.ad_id]) for match in some if match.ad_id in rows]
    assert all(ad == Ad(title=row["title"], wage=row["wage"]) for ad, row in some)
    assert {ad.HasField("wage") for ad, _ in some} == {True, False}
    (best,) = client.recommend(Seeker(), page_size=1, ad_fields=["*"]).matches
    assert best.ad == client.get_ad(best.ad_id)
    assert not client.recommend(Seeker()).matches[0].HasField("ad")


def test_reasons_come_on_request_and_are_true_of_the_stored_records(client, seekers, few_ads):
    rows = {row["ad_id"]: row for row in few_ads.to_dicts()}
    near = Filter(regions=["region-01"], max_distance_km=5_000, contracts=["permanent"])
    history = [PastAd(ad=to_message(Ad, few_ads.row(0, named=True)))]
    for row in seekers[20:24].to_dicts():
        options = {"seeker": to_message(Seeker, row), "filter": near, "history": history}
        plain = client.recommend(**options, ranker="muse0", page_size=1_000).matches
        assert not any(match.HasField("reasons") for match in plain)
        first_scores = {match.ad_id: match.score for match in plain}
        answer = client.recommend(**options, include_reasons=True)
        assert ids_of(answer) == ids_of(client.recommend(**options))
        assert (len(answer.matches), answer.reasons_unavailable) == (10, False)
        for match in answer.matches:
            assert_true_of(match.reasons, row, rows[match.ad_id])
            assert not match.HasField("ad")
            score = pytest.approx(first_scores[match.ad_id], abs=1e-4)
            assert match.reasons.first_tier_score == score
    rest = client.recommend(**options, page_token=answer.next_page_token)
    assert len(set(ids_of(answer) + ids_of(rest))) == 20
    with pytest.raises(InvalidInputError, match="at most 100 with include_reasons"):
        client.recommend(Seeker(), include_reasons=True, page_size=101)


def test_reasons_are_of_the_ad_as_last_written(client):
    def ask():
        options = {"filter": Filter(contracts=["rewritten"]), "include_reasons": True}
        return client.recommend(Seeker(wage=15), **options).matches

    assert not ask()
    for wage in (20, 10):
        client.upsert_ads([Ad(ad_id="rewritten", contract="rewritten", wage=wage)])
        (match,) = eventually(ask)
        assert_true_of(match.reasons, {"wage": 15}, {"wage": wage, "contract": "rewritten"})


def test_an_ads_twin_is_the_most_similar_to_it(client, few_ads):
    row = few_ads.drop_nulls(["latitude", "occupation"]).filter(~pl.col("remote")).to_dicts()[0]
    client.upsert_ads(to_message(Ad, row | {"ad_id": name}) for name in ("twin-1", "twin-2"))
    eventually(lambda: "twin-2" in ids_of(client.recommend_similar("twin-1")))
    client.delete_ads(["twin-1"])
    but_original = Filter(excluded_ad_ids=[row["ad_id"]])
    best, *others = client.recommend_similar("twin-1", filter=but_original).matches
    assert (best.ad_id, best.score) == ("twin-2", pytest.approx(1, abs=1e-4))
    assert "twin-1" not in [each.ad_id for each in others]
    with pytest.raises(NotFoundError):
        client.recommend_similar("never stored")


def test_each_request_of_a_batch_succeeds_or_fails_alone(client, seeker):
    asked = [{"seeker": seeker}, {"seeker_id": "nobody"}, {}, {"seeker": seeker, "ranker": "muse0"}]
    good, unknown, bad, first_tier = client.recommend_batch(RecommendRequest(**r) for r in asked)
    assert ids_of(good) == ids_of(client.recommend(seeker)) != ids_of(first_tier)
    assert good.request_id != first_tier.request_id
    assert (type(unknown), type(bad)) == (NotFoundError, InvalidInputError)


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
