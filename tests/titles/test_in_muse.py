"""A market with no codes or skills: seekers write in French, and ads are titled in German."""

import asyncio
import shutil
from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from muse_jobs import (
    AsyncClient,
    Client,
    FailedPreconditionError,
    Filter,
    InvalidInputError,
    MuseError,
    Seeker,
)
from muse_jobs.cli.processes import serving
from muse_jobs.features.dense import OCCUPATION_PATH
from muse_jobs.io.tables.dataset import read_dataset
from muse_jobs.model.folder import Model
from muse_jobs.schema.table import Table
from muse_training.datasets.training_set import prepare_training_set
from muse_training.models.muse import Tower
from muse_training.occupations.coding import OccupationCoding
from muse_training.train.export import export_model
from muse_training.train.stages import fit
from tests.support import (
    TODAY,
    InProcess,
    assert_suits_nvidias_backend,
    family,
    plain,
    quick_settings,
    write_shards,
)
from tests.titles.trades import trades

pytestmark = pytest.mark.slow


def titled(table, pattern, language):
    table = table.join(trades()["code", language], left_on="occupation", right_on="code")
    return table.with_columns(title=pl.format(pattern, language)).drop(
        "occupation", "skills", "text", "other_occupations", language, strict=False
    )


@pytest.fixture(scope="module")
def uncoded(small_data):
    dataset = read_dataset(small_data)
    seekers, ads = (
        titled(dataset.seekers, "{} en CDI", "fr"),
        titled(dataset.ads, "{} (m/w/d)", "de"),
    )
    return replace(dataset, seekers=seekers, ads=ads)


@pytest.fixture(scope="module")
def titled_model(uncoded, taxonomy, tmp_path_factory):
    folder = tmp_path_factory.mktemp("titled")
    (folder / "fixes.csv").write_text("title,occupation\nmitron,urn:job:baker\n")
    settings = quick_settings()
    coding = OccupationCoding.of(taxonomy, folder / "fixes.csv", settings.titles)
    training_set = prepare_training_set(uncoded, settings, coding.side_information)
    assert all(
        side.dense[OCCUPATION_PATH].any(axis=1).all()
        for side in (training_set.seekers, training_set.ads)
    )
    export_model(fit(training_set, settings), training_set, settings, folder / "model", coding)
    return Model.open(folder / "model")


@pytest.fixture(scope="module")
def ads():
    """One ad a trade, alike in all else."""
    return trades().select(ad_id="occupation", title=pl.format("{}/in in Vollzeit", "de"))


@pytest.fixture(scope="module")
def local(titled_model, ads, tmp_path_factory):
    folder = tmp_path_factory.mktemp("release") / "shards"
    return InProcess(titled_model, write_shards(titled_model, ads, folder))


@pytest.fixture(scope="module", params=["embedded", "triton"])
def cluster(request, titled_model, local):
    options = "--runtime", request.param, "--at", TODAY, "--tier", 2
    with serving(titled_model.folder, local.shards, *options) as up:
        yield up


@pytest.fixture
def client(cluster):
    with Client(cluster[1], timeout=60) as connected:
        yield connected


def test_a_french_seeker_with_only_a_title_gets_the_trades_german_ad(client, local):
    seekers = trades().select("occupation", title=pl.format("{} (H/F)", "fr"))
    answers = [client.recommend(Seeker(title=title)).matches for title in seekers["title"]]
    served = [[match.ad_id for match in matches] for matches in answers]
    assert (pl.Series(ids[0] for ids in served) == seekers["occupation"]).mean() > 0.9
    assert served == local.ad_ids(seekers.select("title"))


def test_the_encoders_configuration_suits_nvidias_onnx_backend(titled_model):
    assert "title_encoder" in titled_model.networks
    assert_suits_nvidias_backend(titled_model)


def test_reasons_read_the_titles_that_the_ranking_read(client):
    options = {"ranker": "muse0", "include_reasons": True, "require_complete": True}
    matches = client.recommend(Seeker(title="Boulangère (H/F)"), **options).matches
    sums = [sum(match.reasons.facet_scores.values()) for match in matches]
    assert sums and sums == pytest.approx([match.score for match in matches], abs=1e-3)


def test_a_filter_sees_the_matched_occupation(client):
    answer = client.recommend(Seeker(), filter=Filter(occupations=["urn:job:nurse"]))
    assert [match.ad_id for match in answer.matches] == ["urn:job:nurse"]


def test_the_title_service_answers_as_the_models_matcher_does(client, cluster, local):
    titles = ["Boulangère (H/F)", "mitron", "", "xqzt vvbk", "infirmière de nuit"]
    found, expected = (
        client.match_titles(titles, candidate_count=2),
        local.encoder.occupation_coder.matcher,
    )
    assert [each.occupation.code[8:] for each in found] == ["baker", "baker", "", "", "nurse"]
    assert [each.HasField("occupation") for each in found] == [True, True, False, False, True]
    for served, own in zip(found, expected.candidates(titles, 2), strict=True):
        chances = [each.confidence for each in served.candidates]
        assert chances == pytest.approx([each.confidence for each in own], abs=0.01)

    async def one_by_one():
        async with AsyncClient(cluster[1], timeout=60) as caller:
            return await asyncio.gather(*map(caller.match_title, titles))

    alone = asyncio.run(one_by_one())
    assert [each.occupation.code for each in alone] == [each.occupation.code for each in found]
    assert not any(each.candidates for each in alone)
    libraries = {part.path for process in family(cluster[0]) for part in process.memory_maps()}
    assert not [path for path in libraries if "/torch/" in path]


def test_the_title_service_refuses_what_is_past_its_limits(client):
    for call, message in (
        (lambda: client.match_title("x" * 2**20), "^title must have at most 1,000"),
        (lambda: client.match_titles(["a", "x" * 1_001]), r"^titles\[1\] must have"),
        (lambda: client.match_title("a" + "\u0301" * 31), "^title .* 30 combining marks"),
        (lambda: client.match_titles(["a"] * 257), "at most 256"),
        (lambda: client.match_titles("cook"), "must be a list"),
        (lambda: client.match_title("a", candidate_count=-1), "candidate_count"),
    ):
        with pytest.raises(InvalidInputError, match=message):
            call()


def test_a_title_brings_a_code_and_skills_and_a_given_code_wins(local):
    seekers = pl.DataFrame(
        {
            "title": ["cuisinier", "mitron", "cuisinier", "xqzt"],
            "occupation": [None, None, "urn:job:nurse", None],
        }
    )
    read = local.encoder.occupation_coder(Table.from_frame(seekers))
    assert read.texts("occupation") == ["urn:job:cook", "urn:job:baker", "urn:job:nurse", None]
    cook, *_, unmatched = local.queries(seekers)
    skills = {local.model.featuriser.skills.terms[term] for term in cook.skills.ids}
    assert skills == set(map(plain, trades().filter(en="cook")["skills"][0]))
    assert not len(unmatched.skills.ids)


def test_a_matcher_that_fails_to_load_is_an_error_only_for_those_who_need_it(local, tmp_path):
    copy = shutil.copytree(local.model.folder, tmp_path / "model")
    with serving(copy, local.shards) as (_, address), Client(address) as client:
        (copy / "titles/matcher.json").unlink()
        assert client.recommend(Seeker(title="cook", occupation="urn:job:cook")).matches
        with pytest.raises(MuseError, match="INTERNAL"):
            client.recommend(Seeker(title="cook"))


def test_a_model_with_no_taxonomy_says_so(model, shards):
    with serving(model.folder, shards) as (_, address), Client(address) as client:
        for match in (client.match_title, client.match_skills):
            with pytest.raises(FailedPreconditionError, match="--taxonomy"):
                match("cook")


def test_text_vectors_are_served_as_trained_and_read_unseen_languages(uncoded, ads, tmp_path):
    settings = quick_settings(titles={"text_vectors": True}, first_tier={"epochs": 6})
    coding = OccupationCoding.of(None, None, settings.titles)
    training_set = prepare_training_set(uncoded, settings, coding.side_information)
    trained = fit(training_set, settings)
    export_model(trained, training_set, settings, tmp_path / "model", coding)
    model = Model.open(tmp_path / "model")
    served = InProcess(model, write_shards(model, ads, tmp_path / "shards"))
    table = Table.from_frame(uncoded.ads[:40])
    segment = served.encoder.index(table)
    table = table.take(np.argsort(table.texts("ad_id"))[segment.filter_columns.ids.codes].tolist())
    features = training_set.featuriser.featurise(coding.side_information.coder(table), "ad")
    expected = Tower(trained.muse, "ad").embed(features, {}).vectors
    np.testing.assert_allclose(segment.vectors, expected, atol=1e-4)
    lists = served.ad_ids(trades().select(title="en"), ranker="muse0")
    assert (
        np.mean([code in ids for ids, code in zip(lists, trades()["occupation"], strict=True)])
        > 0.5
    )
