"""Going on from a model's weights, and releasing a model that has learned the held-out pairs."""

import json
from dataclasses import replace
from datetime import date

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from muse_jobs.features.bags import Vocabulary
from muse_jobs.io.tables.dataset import read_dataset
from muse_jobs.io.tables.events import interests
from muse_jobs.model.folder import WEIGHTS_FILE, Model
from muse_jobs.model.runtimes.embedded import EmbeddedRuntime
from muse_jobs.model.signature import AD_TOWER
from muse_jobs.schema.table import Table
from muse_training import api
from muse_training.datasets.featuriser_fitting import SideInformation
from muse_training.datasets.splits import pair_hashes
from muse_training.datasets.trained_pairs import read_trained_pairs, stages_to_score, trained_on
from muse_training.datasets.vocabularies import extended
from muse_training.datasets.window import Window
from muse_training.evaluation.queries import build_test_queries
from muse_training.evaluation.systems import ranker_family, run_family
from muse_training.gpu.half import write_half_model
from muse_training.settings import load_settings
from muse_training.train import stages
from muse_training.train.export import export_model
from muse_training.train.update import Start, update
from muse_training.train.weights import read_weights, weights_of
from tests.support import ROOT, quick_settings

TERMS = st.lists(st.integers(0, 150).map(str), unique=True, max_size=100)


@given(TERMS, TERMS, TERMS)
def test_a_vocabulary_grows_within_its_size_and_keeps_the_terms_in_use(earlier, chosen, in_use):
    old = Vocabulary(terms=earlier, idf=[1.0] * len(earlier) or None)
    grown = extended(old, Vocabulary(terms=chosen, idf=[2.0] * len(chosen)), 100, in_use)
    assert len(grown.index) == len(grown.terms) == min(len({*earlier, *chosen}), 100)
    assert set(earlier) & set(in_use) <= set(grown.terms)
    assert (grown.idf or []) == [1.0 if term in earlier else 2.0 for term in grown.terms]


def test_the_folder_gives_back_every_weight_and_stores_no_table_twice(model, trained):
    stored, own = read_weights(model), weights_of(trained.muse)
    assert stored.keys() == own.keys()
    assert all(np.array_equal(stored[name], own[name]) for name in own)
    tower = model.network_file(AD_TOWER).stat().st_size
    assert (model.folder / WEIGHTS_FILE).stat().st_size < tower / 3


def test_a_released_model_has_no_weights_to_go_on_from(model):
    released = Model.open(ROOT / "tests/promises/formats/1/model")
    assert Start.of(released, np.empty(0)) is None
    assert Start.of(model, np.empty(0)) is not None


def updated(model, dataset, settings, folder, on_epoch=id, **options):
    pairs, seen = interests(dataset.interactions), read_trained_pairs(model)
    window = Window.of(dataset, ~np.isin(pair_hashes(pairs), seen), pairs, settings)
    start = Start.of(model, seen)
    trained, training_set = update(start, window, settings, SideInformation(), on_epoch, **options)
    (folder := folder / "updated").mkdir()
    export_model(trained, training_set, settings, folder)
    return Model.open(folder)


def ad_vectors(model, ads):
    features = model.featuriser.featurise(Table.from_frame(ads), "ad")
    return EmbeddedRuntime(model).run(AD_TOWER, features.tower_inputs())["vectors"], features


def test_rows_follow_their_terms_and_ids_even_if_the_new_data_lacks_a_facet(
    model, data, settings, tmp_path, monkeypatch
):
    monkeypatch.setattr(stages, "_EPOCHS_OF_AN_UPDATE", 0)
    dataset = read_dataset(data)
    ads = dataset.ads.with_columns(title=pl.col("title") + " aardvark")
    grown = replace(dataset, ads=ads, seekers=dataset.seekers.drop("skills", "occupation"))
    after = updated(model, grown, settings, tmp_path)
    assert "aardvark" in after.featuriser.words.terms
    assert after.card.facets == model.card.facets
    (old, before), (new, now) = (ad_vectors(each, dataset.ads[::10]) for each in (model, after))
    same = np.all([(before.bags[n] != 0).sum(1) == (b != 0).sum(1) for n, b in now.bags.items()], 0)
    assert (before.id_rows != now.id_rows)[same].sum() > 50
    assert np.median(np.abs(old - new)[same & (before.id_rows > 0)].max(axis=1)) < 1e-5


def test_the_rerankers_learn_before_the_first_tier_and_the_new_pairs_then_rank_higher(
    model, data, settings, tmp_path, monkeypatch
):
    for name in ("_FEWEST_FOR_THE_RERANKERS", "_FEWEST_OF_THE_BEST_GRADE"):
        monkeypatch.setattr(f"muse_training.train.update.{name}", 20)
    dataset, epochs = read_dataset(data), []
    after = updated(model, dataset, settings, tmp_path, epochs.append, tunes_rerankers=True)
    assert [*dict.fromkeys(each.stage[:6] for each in epochs)] == ["MUSE.1", "MUSE.2", "MUSE.0"]
    queries = build_test_queries(dataset, None, [model], open_days=60, max_seekers=300)
    before, now = (
        run_family(ranker_family(each, ["muse0", "muse2"]), queries, "") for each in (model, after)
    )
    for name in now:
        assert (1 / now[name].ranks).mean() > (1 / before[name].ranks).mean(), name


@pytest.fixture(scope="module")
def earlier_part(small_data):
    dataset = read_dataset(small_data)
    events = dataset.interactions.filter(pl.col("date") < date(2026, 2, 20))
    return api.Dataset(dataset.seekers, dataset.ads, events)


@pytest.fixture(scope="module")
def released(earlier_part, tmp_path_factory):
    out = tmp_path_factory.mktemp("released") / "model"
    api.train(earlier_part, out, settings=quick_settings().model_dump(), log=lambda line: None)
    return Model.open(out)


def test_the_default_model_has_learned_every_pair_and_its_measured_stage_has_not(
    released, earlier_part
):
    pairs, stage = interests(earlier_part.interactions), released.measured_stage
    assert trained_on(released, pairs).all()
    assert released.card.split.training_pairs == len(pairs)
    is_held_out = pairs["date"].to_physical().to_numpy() >= stage.card.split.threshold
    assert 0 < is_held_out.mean() < 0.1
    assert np.array_equal(~trained_on(stage, pairs), is_held_out)
    assert set(released.featuriser.embedded_ids.terms) > set(stage.featuriser.embedded_ids.terms)


def test_evaluation_scores_the_stage_on_its_own_data_and_the_model_on_later_data(
    released, earlier_part, small_data
):
    own, later = (
        json.loads(api.evaluate(released.folder, each, baselines=False).json)
        for each in (earlier_part, small_data)
    )
    stage, pairs = released.measured_stage, released.card.split.training_pairs
    assert own["model_id"] == later["model_id"] == released.card.id
    assert own["groups"]["kind"]["all"]["pairs"] == pairs - stage.card.split.training_pairs
    assert "scored on them as it was before" in own["warnings"][0]
    every = len(interests(read_dataset(small_data).interactions))
    assert later["groups"]["kind"]["all"]["pairs"] == every - pairs
    assert not any("as it was before" in warning for warning in later["warnings"])


def test_a_half_precision_copy_is_compared_stage_with_stage(released, earlier_part, tmp_path):
    half = write_half_model(released, tmp_path / "half")
    ours, theirs = stages_to_score([half, released], earlier_part.interactions)
    assert ours.card.is_measured_stage and ours.card.half_precision
    assert np.array_equal(read_trained_pairs(ours), read_trained_pairs(theirs))


@pytest.mark.parametrize(
    ("given", "learns"),
    [
        ({}, True),
        ({"split": {"by": None, "test_share": None, "reranker_share": 0.2}}, True),
        ({"split": {"test_share": 0.05}}, False),
        ({"split": {"test_from": date(2026, 1, 1)}}, False),
        ({"split": {"by": "seekers"}}, False),
        ({"preset": "paper"}, False),
        ({"split": {"test_share": 0.2, "learn_held_out": True}}, True),
    ],
)
def test_a_test_that_the_user_chose_stays_unseen(given, learns):
    settings = load_settings(**given)
    assert settings.split.learn_held_out is learns
    assert load_settings(settings.model_dump()) == settings
