"""An experiment from the gateways' split to the report, through real servers."""

import json
from types import SimpleNamespace

import numpy as np
import pytest

from muse_jobs import Client, Event, RecommendRequest, Seeker
from muse_jobs.cli.processes import serving
from muse_jobs.schema.messages import to_message
from tests.server.harness import Cluster, ids_of
from tests.support import TODAY, refusal, succeed

DEFINITION = """
name = "first trial"
arms.control = { ranker = "preferences" }
arms.twin = { ranker = "preferences" }
arms.muse = { ranker = "muse0", weight = 2 }
"""
RANKERS = {"control": "preferences", "twin": "preferences", "muse": "muse0"}


@pytest.fixture(scope="module")
def ab_test(model, few_shards, seekers, tmp_path_factory):
    folder = tmp_path_factory.mktemp("ab_test")
    definition, database = folder / "ab_test.toml", folder / "muse.sqlite"
    definition.write_text(DEFINITION)
    people = [
        to_message(Seeker, row) for row in seekers.drop("latitude", "longitude")[:240].to_dicts()
    ]
    options = "--database", database, "--at", TODAY, "--tier", 2, "--shard-servers", 1
    with (
        serving(model.folder, few_shards, *options, "--experiment", definition) as (_, address),
        Client(address, timeout=60) as client,
    ):
        client.upsert_seekers(people)
        yield SimpleNamespace(
            client=client, people=people, definition=definition, database=database
        )


def test_a_seeker_gets_their_arms_ranker_stored_or_not_and_on_every_page(ab_test):
    client, arms = ab_test.client, set()
    for person in ab_test.people[:15]:
        stored, inline = client.recommend(seeker_id=person.seeker_id), client.recommend(person)
        following = client.recommend(person, page_token=inline.next_page_token)
        assert (stored.experiment, stored.arm, following.arm) == ("first trial", *[inline.arm] * 2)
        named = client.recommend(person, ranker=RANKERS[stored.arm], page_size=20)
        assert ids_of(stored) + ids_of(following) == ids_of(named)
        arms.add(stored.arm)
    assert arms == set(RANKERS)


def test_a_named_ranker_a_seeker_with_no_id_and_similar_ads_are_in_no_arm(ab_test):
    client = ab_test.client
    anonymous = client.recommend(Seeker(seeker_id=" "))
    assert ids_of(anonymous) == ids_of(client.recommend(Seeker(), ranker="muse2"))
    named = client.recommend(ab_test.people[0], ranker="muse0")
    for answer in (anonymous, named, client.recommend_similar(ids_of(named)[0])):
        assert (answer.experiment, answer.arm, len(answer.request_id)) == ("", "", 32)


def test_the_report_finds_a_planted_difference_and_none_between_twins(
    ab_test, model, few_shards, tmp_path
):
    rng, events, counts = np.random.default_rng(0), [], dict.fromkeys(RANKERS, 0)
    for start in range(0, len(ab_test.people), 20):
        ids = [person.seeker_id for person in ab_test.people[start : start + 20]]
        answers = ab_test.client.recommend_batch(RecommendRequest(seeker_id=each) for each in ids)
        for seeker_id, answer in zip(ids, answers, strict=True):
            counts[answer.arm] += 1
            appeal = 0.5 if answer.arm == "muse" else 0.2
            about = {"request_id": answer.request_id, "seeker_id": seeker_id}
            for ad_id in ids_of(answer):
                kinds = [Event.SHOWN, Event.CLICKED][: 1 + (rng.random() < appeal)]
                events += [Event(ad_id=ad_id, kind=kind, **about) for kind in kinds]
            rating = rng.binomial(10, appeal)
            events.append(Event(ad_id=ad_id, kind=Event.RATED_CHANCE, rating=rating, **about))
    outside = ab_test.client.recommend(seeker_id=seeker_id, ranker="muse1").request_id
    events.append(Event(request_id=outside, seeker_id=seeker_id, ad_id=ad_id, kind=Event.APPLIED))

    # The events come late, to a gateway that knows nothing of the experiment.
    with Cluster(model, few_shards, ab_test.database) as cluster:
        later = cluster.client(cluster.gateway([cluster.shard_server()]))
        for start in range(0, len(events), 1_000):
            later.record_events(events[start : start + 1_000])
    succeed("catalogue", "dump", "--database", ab_test.database, "--out", tmp_path / "dump")
    arguments = ab_test.definition, tmp_path / "dump/events.parquet", "--out", tmp_path
    assert "Click rate: muse is above control" in succeed("experiment", "report", *arguments).stdout

    report = json.loads((tmp_path / "report.json").read_text())
    assert {name: arm["seekers"] for name, arm in report["arms"].items()} == counts
    for measure, gap in (("click_rate", 0.3), ("rated_chance", 3)):
        twin, better = (report["measures"][measure][arm]["difference"] for arm in ("twin", "muse"))
        assert (twin["significant"], better["significant"]) == (False, True)
        assert better["value"] == pytest.approx(gap, rel=0.3)
    assert {arm["mean"]["value"] for arm in report["measures"]["application_rate"].values()} == {0}


def test_a_bad_definition_stops_the_server_from_starting(model, few_shards, tmp_path):
    (path := tmp_path / "ab_test.toml").write_text(DEFINITION.replace("muse0", "muse9"))
    line = refusal("serve", model.folder, few_shards, "--port", 0, "--experiment", path)
    assert "arms.muse.ranker: no ranker 'muse9'" in line
