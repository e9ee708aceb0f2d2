"""What `muse status` and the metrics say of how each release does."""

import json
import math
import threading
from contextlib import closing
from datetime import UTC, datetime, timedelta
from shutil import copytree

import pytest

from muse_jobs import Ad, Client, Event, Filter, RecommendRequest, Seeker
from muse_jobs.ab_tests.assignment import Assignment
from muse_jobs.cli.processes import serving
from muse_jobs.features.unknown_terms import TermCounts, count_terms
from muse_jobs.index.methods import SearchMethod
from muse_jobs.io.manifest import write_manifest
from muse_jobs.model.folder import KIND, Model
from muse_server.catalogue.ads import AdStore
from muse_server.catalogue.database import Database
from muse_server.catalogue.release_counts import CountStore, release_of, with_release
from muse_server.catalogue.seekers import SeekerStore
from tests.first_day import conftest as first_day
from tests.first_day import market
from tests.server.harness import eventually, free_port, ids_of
from tests.server.test_catalogue import event, stored
from tests.server.test_observability import fetch, series
from tests.support import TODAY, succeed, write_shards

plain_model = first_day.plain_model
RELEASE = "0123456789ab"


def test_a_request_id_carries_its_release_beside_its_arm():
    arm, plain = Assignment("trial", "new"), "f" * 32 + "-99"
    stamped = arm.stamp(with_release(plain, RELEASE))
    assert (release_of(stamped), Assignment.of(stamped)) == (RELEASE, arm)
    assert [release_of(each) for each in (plain, arm.stamp(plain), "", RELEASE)] == [None] * 4


def test_an_event_counts_once_however_many_writers_send_it(new_database):
    with closing(Database.open(new_database())) as database:
        people, about = SeekerStore(database), {"request_id": with_release("0" * 32, RELEASE)}
        AdStore(database).upsert([Ad(ad_id=name) for name in "abc"])
        people.upsert([stored("s")])
        events = [event(Event.SHOWN, ad_id, **about) for ad_id in "abca"]
        events += [event(Event.CLICKED, "a", **about), event(Event.CLICKED, "b")]
        events += [event(Event.RATED_FIT, "a", day, rating=day, **about) for day in (1, 2)]
        writers = [threading.Thread(target=people.record, args=[events]) for _ in range(4)]
        [thread.start() for thread in writers]
        [thread.join() for thread in writers]
        assert +CountStore(database).latest(RELEASE)[RELEASE].counts == {"shown": 3, "clicks": 1}
        assert CountStore(database).latest("another") == {}


def test_words_and_codes_are_unknown_if_training_never_met_them(model, plain_model, few_ads):
    for featuriser, ads in ((model.featuriser, few_ads), (plain_model.featuriser, market.ads())):
        title, contract = ads.drop_nulls(["title", "contract"])["title", "contract"].row(0)
        known = {"title": title.upper(), "contract": contract.upper()}
        words, *rest = count_terms(featuriser, known | {"employer": "Never Met"})
        assert words > 0 and rest == [0, 1, 0]
        odd = {"text": "zyxxy qwopp zyxxy", "skills": ["zyxxy"], "licences": ["Q9", "q9"]}
        assert count_terms(featuriser, known | odd) == TermCounts(words + 2, 2, 3, 2)


def aged(model, folder, age):
    copytree(model.folder, folder)
    trained_at = age and datetime.now(UTC) - age
    write_manifest(folder, KIND, model.card.model_copy(update={"trained_at": trained_at}))
    return Model.open(folder)


@pytest.mark.slow
def test_results_are_by_release_and_outlast_a_restart(
    model, next_model, few_shards, few_ads, tmp_path
):
    first = aged(model, tmp_path / "first", None)
    second = aged(next_model, tmp_path / "second", timedelta(days=3))
    shards = write_shards(second, few_ads, tmp_path / "shards", SearchMethod.EXACT)
    port, title = free_port(), few_ads["title"].drop_nulls()[0]
    options = "--database", tmp_path / "muse.sqlite", "--at", TODAY, f"--metrics-port={port}"

    def events(answer, kind, count):
        about = {"request_id": answer.request_id, "seeker_id": "s", "kind": kind}
        return [Event(ad_id=ad_id, **about) for ad_id in ids_of(answer)[:count]]

    with (
        serving(first.folder, few_shards, *options, "--gateways=2") as (_, address),
        Client(address, timeout=60) as client,
    ):
        client.upsert_seekers([Seeker(seeker_id="s", title=title)])
        old = client.recommend(seeker_id="s")
        assert not client.recommend(Seeker(), filter=Filter(contracts=["none"])).matches
        status = client.status()
        assert not status.HasField("model_age_seconds")
        assert math.isnan(series(fetch(port, "metrics"), "muse_model_age_seconds")[""])
        assert status.unknown_in_ads.words < 0.3 and status.unknown_in_ads.codes < 0.3

        client.roll_out(second.folder, shards)
        stranger = Seeker(title="zyxxy", occupation="Z9999")
        (new,) = client.recommend_batch([RecommendRequest(seeker=stranger)])
        for _ in range(2):
            client.record_events([*events(old, "SHOWN", 4), *events(old, "CLICKED", 2)])
            client.record_events([*events(old, "APPLIED", 1), *events(new, "CLICKED", 3)])
        client.upsert_ads(Ad(ad_id=f"{n}", title="zyxxy", skills=["qwopp"]) for n in range(200))
        rates = {release_of(old.request_id): 0.5, release_of(new.request_id): 0.3}
        eventually(lambda: series(fetch(port, "metrics"), "muse_click_rate") == rates)
        scrape = fetch(port, "metrics")
        assert series(scrape, "muse_events_total") == {"shown": 4, "clicks": 5, "applications": 1}
        assert series(scrape, "muse_answers_total") == {"": 3}
        assert series(scrape, "muse_empty_answers_total") == {"": 1}
        client.recommend(stranger)

    with serving(second.folder, shards, *options, "--gateways=1") as (_, address):
        status = json.loads(succeed("status", "--json", "--server", address).stdout)
        shown = succeed("status", "--server", address).stdout
        assert series(fetch(port, "metrics"), "muse_unknown_ad_terms_ratio")["words"] == 1
    names = "model_id", "answers", "empty_share", "click_rate", "application_rate"
    assert [[each[name] for name in names] for each in status["releases"]] == [
        [second.card.id, "2", 0, 3 / 20, 0],
        [first.card.id, "2", 1 / 2, 2 / 4, 1 / 4],
    ]
    assert status["releases"][0]["release_id"] == status["release_id"]
    assert status["unknown_in_requests"] == status["unknown_in_ads"] == {"words": 1, "codes": 1}
    assert all(each in shown for each in ("age is 3.0 days", "15.00%", "ads: words 100.00%"))
