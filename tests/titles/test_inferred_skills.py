"""A market whose skills are only in its texts, from training to the served answer."""

import asyncio
import shutil
import threading
import time
from contextlib import closing
from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from muse_jobs import (
    Ad,
    AsyncClient,
    Client,
    Event,
    Filter,
    InvalidInputError,
    MuseError,
    Reasons,
    Seeker,
    SkillsMatch,
    StoredSeeker,
)
from muse_jobs.cli.processes import serving
from muse_jobs.features.inferred_skills import INFERRED_SKILLS, SkillInference, text_digest
from muse_jobs.index.encoder import PastAds
from muse_jobs.index.log_offset import LogOffset
from muse_jobs.index.methods import SearchMethod
from muse_jobs.index.searcher import Searcher
from muse_jobs.index.segment import merged
from muse_jobs.index.snapshot import list_shards, open_snapshot, write_snapshot
from muse_jobs.io.tables.dataset import read_dataset
from muse_jobs.model.folder import Model
from muse_jobs.model.runtimes.embedded import EmbeddedRuntime
from muse_jobs.schema.table import Table
from muse_jobs.skills.matcher import SkillMatcher
from muse_server.catalogue.ads import AdStore
from muse_server.catalogue.database import Database
from muse_server.catalogue.dumping import dump_dataset
from muse_server.catalogue.seekers import KeptSkills, SeekerStore
from muse_server.cluster.releases import Release
from muse_server.cluster.shard_files import sync_once
from muse_server.gateway.fan_out import ShardServers
from muse_server.gateway.skill_lookup import SkillLookup
from muse_server.options import SearchOptions
from muse_server.shard import skill_budget
from muse_server.shard.loaded_release import LoadedRelease
from muse_server.shard.selection import Selection
from muse_training import api
from muse_training.occupations.coding import OccupationCoding
from muse_training.train.skill_cache import infer_ahead
from tests.server.harness import eventually, ids_of
from tests.support import TODAY, InProcess, made_once, quick_settings, write_shards

BAKER, WELDER = ["knead dough", "glaze buns"], ["weld pipes", "grind seams"]
SKILLS = [*BAKER, *WELDER, "prune hedges", "audit ledgers"]
CV = "I knead dough. I am punctual."
SETTINGS = quick_settings(titles={"matcher": "lexical"})
TAXONOMY = pl.DataFrame(
    {
        "occupation": ["baker", "welder", "gardener"],
        "label": ["baker", "welder", "gardener"],
        "skills": [BAKER, WELDER, SKILLS[4:]],
    }
)
ADS = pl.DataFrame(
    [
        ("bakery", "You knead dough. You glaze buns.", None),
        ("yard", "You weld pipes.", None),
        ("park", "You prune hedges.", None),
        ("listed", "You weld pipes all day.", ["audit ledgers"]),
        ("vague", "A friendly team.", None),
    ],
    ["ad_id", "text", "skills"],
    orient="row",
)


def in_words(table):
    skill = pl.col("occupation").fill_null("").str.head(1).rank("dense") % len(SKILLS)
    named = skill.replace_strict(dict(enumerate(SKILLS)), return_dtype=pl.String)
    return table.with_columns(text=pl.format("To {} well.", named)).drop("skills")


@pytest.fixture(scope="module")
def dataset(small_data):
    read = read_dataset(small_data)
    return api.Dataset(in_words(read.seekers), in_words(read.ads), read.interactions)


@pytest.fixture(scope="module")
def skilled_model(dataset, common):
    def train(folder):
        folder.mkdir()
        api.train(dataset, folder / "model", settings=SETTINGS.model_dump(), taxonomy=TAXONOMY)

    return Model.open(made_once(common / "skilled", train) / "model")


@pytest.fixture(scope="module")
def local(skilled_model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("release") / "shards"
    return InProcess(skilled_model, write_shards(skilled_model, ADS, folder))


@pytest.fixture
def texts_read(monkeypatch, tmp_path):
    """Every text that a skill matcher reads in this process, starting from an empty cache."""
    texts, find = [], SkillMatcher.find
    monkeypatch.setenv("MUSE_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(SkillMatcher, "find", lambda own, new: texts.extend(new) or find(own, new))
    return texts


def served(model, shards, database):
    return serving(model, shards, "--database", database, "--at", TODAY, "--tier", 2)


def scores(answer):
    return {match.ad_id: match.score for match in answer.matches}


def ranked(local, seeker, **options):
    (found,) = local.matches(pl.DataFrame([seeker]), **options)
    ids = (each.decode() for each in found.ad_ids)
    return pytest.approx(dict(zip(ids, found.scores.tolist(), strict=True)), abs=1e-4)


@pytest.mark.slow
def test_only_a_row_with_a_text_and_no_skills_gets_them_and_the_model_learns_them(local):
    coded = local.encoder.occupation_coder(Table.from_frame(ADS))
    expected = [sorted(BAKER), ["weld pipes"], ["prune hedges"], ["audit ledgers"], []]
    assert [sorted(each) for each in coded.lists("skills")] == expected
    assert [each is None for each in coded.texts(INFERRED_SKILLS)] == [0, 0, 0, 1, 0]
    (query,) = local.queries(pl.DataFrame({"text": [CV]}))
    assert [local.model.featuriser.skills.terms[each] for each in query.skills.ids] == [
        "kneaddough"
    ]
    assert "skills" in local.model.card.facets


@pytest.mark.slow
def test_segments_keep_their_skills_when_they_are_merged(local, tmp_path):
    first, second = (local.encoder.index(Table.from_frame(ads)) for ads in (ADS[:2], ADS[2:]))
    kept = first.filter_columns.ids.rows_of([ADS["ad_id"][1]])
    searcher = Searcher(merged([(second, np.arange(3)), (first, kept)]), None)
    write_snapshot(tmp_path, None, searcher, local.model.card.id, LogOffset(epoch=""))
    whole = open_snapshot(tmp_path, local.model, SearchMethod.EXACT).segment
    assert whole.inferred_skills.get([*map(text_digest, ADS["text"])]) == {
        text_digest("You weld pipes."): ["weld pipes"],
        text_digest("You prune hedges."): ["prune hedges"],
        text_digest("A friendly team."): [],
    }


@pytest.mark.slow
def test_a_later_job_reads_only_new_ads_and_seekers(local, texts_read, tmp_path):
    seekers, new = pl.DataFrame({"text": [CV, CV]}), pl.DataFrame({"text": ["You glaze buns."]})
    coder = local.encoder.occupation_coder
    infer_ahead(replace(coder), [ADS, ADS], seekers)
    assert sorted(texts_read) == sorted([CV, *ADS.filter(pl.col("skills").is_null())["text"]])
    texts_read.clear()
    write_shards(local.model, ADS, tmp_path / "shards")
    infer_ahead(replace(coder), [ADS, new], seekers)
    assert texts_read == ["You glaze buns.", CV]


@pytest.mark.slow
def test_an_evaluation_reads_each_text_once(skilled_model, dataset, texts_read):
    api.evaluate(skilled_model.folder, dataset, baselines=False, max_seekers=20)
    assert texts_read and len(texts_read) == len(set(texts_read))


@pytest.mark.slow
def test_served_skills_are_inferred_once_and_rank_as_in_batch(local, tmp_path):
    model, path = shutil.copytree(local.model.folder, tmp_path / "model"), tmp_path / "db.sqlite"
    late, shipped = Ad(ad_id="late", text="You grind seams."), Filter(excluded_ad_ids=["late"])
    with served(model, local.shards, path) as (_, address), Client(address, timeout=60) as client:
        assert scores(client.recommend(Seeker(text=CV))) == ranked(local, {"text": CV})
        client.upsert_seekers([Seeker(seeker_id="written", text=CV)])
        client.upsert_ads([late])
        client.record_events([Event(seeker_id="written", ad_id="park", kind=Event.APPLIED)])
        with closing(Database.open(str(path))) as database:
            people, loaded = SeekerStore(database), Seeker(seeker_id="loaded", text="I weld pipes.")
            assert eventually(lambda: people.row("written").kept).skills == ["knead dough"]
            people.upsert([StoredSeeker(seeker=loaded)])
            other = KeptSkills(f"other {text_digest(loaded.text)}", ["glaze buns"])
            people.keep_skills("loaded", people.row("loaded").message, other)
            answer = client.recommend(seeker_id="loaded", filter=shipped)
            assert scores(answer) == ranked(local, {"text": loaded.text})
            eventually(lambda: people.row("loaded").kept.skills == ["weld pipes"])
            dump_dataset(database, tmp_path, 0)
        assert pl.read_parquet(tmp_path / "seekers.parquet").columns == ["seeker_id", "text"]
        assert client.get_seeker("written").seeker == Seeker(seeker_id="written", text=CV)
        assert_matches_skills(client, address)

    with served(model, local.shards, path) as (_, address), Client(address, timeout=60) as client:
        shutil.rmtree(model / "skills")  # The gateway has yet to load it, and now never can.
        with pytest.raises(MuseError, match="INTERNAL"):
            client.recommend(Seeker(text=CV))
        past = PastAds.of_events(ADS[2].with_columns(owner=0, date=0.0))
        answer = client.recommend(seeker_id="written", filter=shipped, ranker="muse0")
        assert scores(answer) == ranked(local, {"text": CV}, past=past, ranker="muse0")
        assert "bakery" in ids_of(client.recommend_similar("yard"))
        assert_marks_inferred_skills(client)
        client.upsert_seekers([Seeker(seeker_id=f"s{n}", text=f"CV {n}") for n in range(1_000)])


@pytest.mark.slow
def test_a_large_write_is_served_before_its_texts_are_read(local, tmp_path, monkeypatch):
    monkeypatch.setattr(skill_budget, "SECONDS", 1e-9)  # Enough for one text a step.
    listing = list_shards(local.shards, local.model)
    release = Release.of(local.model, local.shards, listing)
    options = EmbeddedRuntime(local.model), Selection(), SearchOptions()
    loaded = LoadedRelease(release, local.model, *options)
    new = [Ad(ad_id=f"new{n}", text=f"Day {n}. You grind seams.") for n in range(9)]
    digests = [text_digest(ad.text) for ad in new]

    def state():
        ads = sum(shard.ads for shard in loaded.state.shards.values())
        return ads, loaded.state.inferred_skills(digests)

    with closing(Database.open(str(tmp_path / "db.sqlite"))) as database:
        sync_once(database, local.shards, listing)
        (store := AdStore(database)).upsert(new)
        loaded.close()  # So that it follows only when it is told to.
        loaded.follow(store)
        ads, read = state()
        assert (ads, len(read)) == (len(ADS) + 9, 2)
        gone = next(ad for ad in new if text_digest(ad.text) not in read)
        store.delete([gone.ad_id])
        for _ in new:
            loaded.catch_up(store)
        left = set(digests) - {text_digest(gone.text)}
        assert state() == (len(ADS) + 8, {digest: ["grind seams"] for digest in left})


def assert_marks_inferred_skills(client):
    options = {"include_reasons": True, "require_complete": True, "ranker": "muse0"}
    matches = client.recommend(seeker_id="loaded", **options).matches
    said = {match.ad_id: match.reasons.skills for match in matches}
    assert {ad: (each.verdict, each.ad_inferred) for ad, each in said.items()} == {
        "yard": (Reasons.MET, True),
        **dict.fromkeys(["bakery", "park", "late"], (Reasons.MISSED, True)),
        "listed": (Reasons.MISSED, False),
        "vague": (Reasons.UNKNOWN, False),
    }
    assert (said["yard"].in_common, said["late"].lacking) == (["weld pipes"], ["grind seams"])
    assert all(each.seeker_inferred for each in said.values())
    shares = [match.reasons.first_tier_score for match in matches]
    assert shares == pytest.approx([match.score for match in matches], abs=1e-3)
    matches = client.recommend(Seeker(skills=BAKER, text=CV), **options).matches
    assert matches and not any(match.reasons.skills.seeker_inferred for match in matches)


def assert_matches_skills(client, address):
    found, nothing = client.match_skills_batch([CV, ""], candidate_count=1)
    (skill,) = found.skills
    assert (skill.code, skill.label) == ("knead dough", "knead dough")
    assert skill.sentence.startswith("I knead dough") and "punctual" not in skill.sentence
    assert [each.code for each in found.candidates] == [skill.code] and not nothing.skills

    async def alone():
        async with AsyncClient(address, timeout=60) as caller:
            return await caller.match_skills(CV)

    assert asyncio.run(alone()) == SkillsMatch(skills=[skill])
    for call, message in (
        (lambda: client.match_skills("x" * 50_001), "^text must have at most 50,000"),
        (lambda: client.match_skills_batch(["a"] * 17), "^texts must have at most 16"),
        (lambda: client.match_skills("a", candidate_count=101), "^candidate_count"),
    ):
        with pytest.raises(InvalidInputError, match=message):
            call()


def test_a_slow_text_holds_up_no_other():
    other_is_done = threading.Event()

    def find(texts):
        return [texts if texts == ["quick"] or other_is_done.wait(30) else []]

    async def both(slow, quick):
        lookup = SkillLookup(SkillInference("id", find), ShardServers("release", None, None))
        waiting = asyncio.create_task(lookup.fill([slow], [], time.monotonic() + 60))
        await asyncio.sleep(0)
        await lookup.fill([quick], [], time.monotonic() + 60)
        other_is_done.set()
        await waiting

    asyncio.run(both(slow := {"text": "slow"}, quick := {"text": "quick"}))
    assert (slow[INFERRED_SKILLS], quick[INFERRED_SKILLS]) == (("slow",), ("quick",))


def test_the_cache_forgets_the_text_that_was_used_longest_ago():
    read = []
    inference = SkillInference("id", lambda texts: read.extend(texts) or [[]])
    inference.cache_size = 2
    for text in "abacab":
        inference.skills_of(text)
    assert read == list("abcb")


def test_a_setting_turns_inference_off(tmp_path):
    TAXONOMY.write_parquet(path := tmp_path / "taxonomy.parquet")
    for wanted in (True, False):
        titles = quick_settings(titles={"matcher": "fuzzy", "infer_skills": wanted}).titles
        coder = OccupationCoding.of(path, None, titles).side_information.coder
        assert bool(coder(Table.from_rows([{"text": CV}])).lists("skills")[0]) == wanted


def test_the_title_matcher_is_given_the_coded_table_and_the_coded_ads(monkeypatch, tmp_path):
    def given(taxonomy, settings, corrections, coded, *, download):
        raise InvalidInputError(f"given {sorted(coded['title'])}")

    monkeypatch.setattr("muse_training.occupations.coding.FittedMatcher.of", given)
    dataset = api.Dataset(
        pl.DataFrame({"seeker_id": ["s"], "title": "private", "occupation": "baker"}),
        pl.DataFrame(
            {"ad_id": ["a", "b"], "title": ["mitron", "odd jobs"], "occupation": ["baker", None]}
        ),
        pl.DataFrame({"seeker_id": ["s"], "ad_id": "a", "kind": "hire"}),
    )
    coded = pl.DataFrame({"title": ["tig hand"], "occupation": "welder"})
    with pytest.raises(InvalidInputError, match=r"given \['mitron', 'tig hand'\]"):
        api.train(dataset, tmp_path / "model", taxonomy=TAXONOMY, coded=coded)
    with pytest.raises(InvalidInputError, match="--coded needs --taxonomy"):
        api.train(dataset, tmp_path / "model", coded=coded)
