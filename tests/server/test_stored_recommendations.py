"""Recommendations that read stored seekers and ads, through `muse serve` on each database."""

from collections import Counter

import polars as pl
import pytest

from muse_jobs import (
    Ad,
    Event,
    Filter,
    InvalidInputError,
    NotFoundError,
    PastAd,
    RecommendRequest,
    Seeker,
    StoredSeeker,
)
from muse_jobs.schema.columns import day_from_number
from muse_jobs.schema.messages import to_message
from tests.reasons_oracle import assert_true_of
from tests.server import test_catalogue_api as catalogue
from tests.server.harness import eventually, ids_of, is_level
from tests.server.test_catalogue_api import pages

database, address, client = catalogue.database, catalogue.address, catalogue.client


@pytest.fixture
def seeker(seekers):
    return to_message(Seeker, seekers.drop("latitude", "longitude").row(0, named=True))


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
    history = [
        PastAd(ad=client.get_ad(ad_id), date="2024-10-04", only_clicked=ad_id == clicked)
        for ad_id in sorted([applied, clicked])
    ]
    filters = Filter(excluded_ad_ids=[dismissed])
    spelled_out = client.recommend(seeker, history=history, filter=filters, page_size=1_000)
    assert after.matches == spelled_out.matches
    assert set(kinds) & set(ids_of(after)) == {clicked}

    client.delete_seekers([seeker.seeker_id])
    with pytest.raises(NotFoundError, match="seeker_id"):
        client.recommend(seeker_id=seeker.seeker_id)
    client.upsert_seekers([seeker])
    assert ids_of(client.recommend(seeker_id=seeker.seeker_id)) == ids_of(before)


def test_a_click_shapes_the_next_answer_until_its_ad_is_dismissed(client, seeker):
    def scores(*given, **options):
        answer = client.recommend(*given, page_size=1_000, **options)
        return {match.ad_id: match.score for match in answer.matches}

    seeker.seeker_id = "clicking"
    client.upsert_seekers([seeker])
    before = scores(seeker_id="clicking")
    ad = client.get_ad([*before][-1])
    client.record_events([Event(seeker_id="clicking", ad_id=ad.ad_id, kind="CLICKED", position=9)])
    after = scores(seeker_id="clicking")
    assert after.keys() == before.keys()
    assert after != pytest.approx(before, abs=1e-3)
    both = [PastAd(ad=ad, only_clicked=True), PastAd(ad=ad)]
    assert scores(seeker, history=both) == scores(seeker, history=both[1:])
    assert ad.ad_id not in scores(seeker_id="clicking", history=both[1:])

    client.record_events([Event(seeker_id="clicking", ad_id=ad.ad_id, kind="DISMISSED")])
    assert scores(seeker_id="clicking") == scores(seeker, filter=Filter(excluded_ad_ids=[ad.ad_id]))
    with pytest.raises(InvalidInputError, match=r"events\[0\].position must be a number from 1"):
        client.record_events([Event(seeker_id="clicking", ad_id="a", kind="SHOWN", position=0)])
    client.delete_seekers(["clicking"])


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
