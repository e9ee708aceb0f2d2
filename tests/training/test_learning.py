import copy
from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from muse_jobs import InvalidInputError
from muse_jobs.features.pairs import FROM_SCRATCH
from muse_jobs.io.tables.dataset import Dataset, read_dataset
from muse_jobs.model.folder import Model
from muse_training.datasets.training_set import prepare_training_set
from muse_training.models.muse import Muse
from muse_training.settings import Settings, load_settings
from muse_training.train.export import export_model
from muse_training.train.muse0_objective import HeldOutNdcg
from muse_training.train.reranker_objective import SecondTierTask
from muse_training.train.stages import fit
from tests.support import InProcess, quick_settings, same_weights, write_shards


@pytest.fixture(scope="module")
def dataset(small_data):
    return read_dataset(small_data)


def train(dataset, settings=None, **options):
    settings = settings or quick_settings()
    return fit(prepare_training_set(dataset, settings), settings, **options)


def assert_each_tier_gained(trained, training_set, settings):
    before, after = (
        HeldOutNdcg(training_set, training_set.folds.validation, "cpu")(muse.first_tier.eval())
        for muse in (Muse(training_set, settings), trained.muse)
    )
    assert after > before + 0.02
    assert trained.validation["muse2"] > trained.validation["muse0"] + 0.01


def test_training_improves_the_ranking_of_held_out_pairs(trained, training_set, settings):
    assert_each_tier_gained(trained, training_set, settings)


@pytest.mark.slow
def test_the_papers_schedule_does_too(data):
    settings = quick_settings(
        preset="paper",
        first_tier={"epochs": 3, "facet_epochs": 1, "refit_epochs": 0},
        reranker={"epochs": 3, "embedding": 16, "hidden": 32, "blind_epochs": 0},
    )
    training_set, stages = prepare_training_set(read_dataset(data), settings), []
    trained = fit(training_set, settings, after_epoch=lambda epoch, _: stages.append(epoch.stage))
    assert list(dict.fromkeys(stages)) == ["MUSE.0, each facet", "MUSE.0", "MUSE.1", "MUSE.2"]
    assert_each_tier_gained(trained, training_set, settings)


@pytest.mark.slow
def test_a_run_resumed_after_any_epoch_ends_where_an_unbroken_one_does(dataset):
    checkpoints = []
    unbroken = train(dataset, after_epoch=lambda _, state: checkpoints.append(copy.deepcopy(state)))
    assert {state["stage"] for state in checkpoints} == set(range(7))
    for checkpoint in checkpoints:
        resumed = train(dataset, resume=checkpoint)
        assert same_weights(resumed, unbroken)
        assert resumed.validation == unbroken.validation


@pytest.mark.slow
def test_the_seed_changes_the_model_and_gender_does_not(dataset):
    shuffled = dataset.seekers.with_columns(pl.col("gender").shuffle(seed=0))
    reference = train(dataset)
    assert same_weights(train(replace(dataset, seekers=shuffled)), reference)
    assert not same_weights(train(dataset, quick_settings(seed=1)), reference)


@pytest.mark.parametrize("kind", ["application", "hire"])
def test_every_head_trains_on_one_kind_of_interaction(dataset, kind):
    only = replace(dataset, interactions=dataset.interactions.with_columns(kind=pl.lit(kind)))
    rank_terms = {}

    def keep(epoch, checkpoint):
        for name in ("muse1", "muse2"):
            if epoch.stage == f"MUSE.{name[-1]}":
                rank_terms[name] = checkpoint["weights"][f"{name}.rank_knots"].clone()

    train(only, after_epoch=keep)
    assert [terms.abs().sum(dim=1).gt(0).tolist() for terms in rank_terms.values()] == [
        [True],
        [True, True, True],
    ]


@pytest.mark.parametrize(
    ("dropped", "facets"),
    [(["skills"], ["geography", "general"]), (["latitude", "longitude"], ["skills", "general"])],
)
def test_a_facet_with_no_columns_is_left_out(dataset, dropped, facets):
    fewer = Dataset(dataset.seekers.drop(dropped), dataset.ads.drop(dropped), dataset.interactions)
    widths = Muse(prepare_training_set(fewer, Settings()), Settings()).first_tier.widths
    assert list(widths) == facets
    assert sum(widths.values()) == Settings().first_tier.width


def test_pairs_recorded_after_their_ads_closed_still_teach_the_rerankers(dataset):
    late = dataset.interactions.join(dataset.ads.select("ad_id", "closes"), "ad_id")
    late = late.with_columns(date=pl.col("closes") + pl.duration(days=7)).drop("closes")
    assert train(replace(dataset, interactions=late)).validation["muse2"] > 0.3


def test_a_pair_feature_that_training_never_saw_has_no_effect(dataset):
    undated = dataset.interactions.with_columns(date=pl.lit(None, pl.Date))
    weights = train(replace(dataset, interactions=undated)).muse.muse2.from_pairs.weight
    idle = [name for name, column in zip(FROM_SCRATCH, weights.T, strict=False) if not column.any()]
    assert idle == ["past_freshness", "ad_freshness"]


def test_a_reranker_that_trails_the_first_tier_is_not_the_default(trained, training_set):
    task = SecondTierTask.build(
        trained.muse, training_set, quick_settings(reranker={"max_lists": 50})
    )
    assert task.judge(trained.muse)[0] != "muse0"
    spoilt = copy.deepcopy(trained.muse)
    for reranker in spoilt.rerankers.values():
        reranker.output.weight.data *= -3
    default, ndcg = task.judge(spoilt)
    assert default == "muse0" == max(ndcg, key=ndcg.get)


@pytest.mark.slow
def test_ids_alone_and_three_interactions_make_a_model_that_answers(tmp_path):
    seekers, ads = pl.DataFrame({"seeker_id": ["s", "t"]}), pl.DataFrame({"ad_id": [*"abc"]})
    events = pl.DataFrame({"seeker_id": [*"stt"], "ad_id": [*"bbc"], "kind": "application"})
    dataset = Dataset(seekers, ads, events.with_columns(date=pl.lit(None, pl.Date)))
    settings = Settings(data={"prior_below": 0})
    training_set = prepare_training_set(dataset, settings)
    (tmp_path / "model").mkdir()
    export_model(fit(training_set, settings), training_set, settings, tmp_path / "model")
    model = Model.open(tmp_path / "model")
    (matches,) = InProcess(model, write_shards(model, ads, tmp_path / "shards")).matches(seekers[0])
    assert model.card.default_ranker == "muse0"
    assert matches.ad_ids[0] == b"b"
    assert np.isfinite(matches.scores).sum() == 3


def test_a_file_overrides_its_preset_and_an_option_overrides_the_file(tmp_path):
    (tmp_path / "s.toml").write_text('preset = "paper"\nseed = 1\n[first_tier]\nhistory = true\n')
    settings = load_settings(tmp_path / "s.toml", seed=2, preset=None)
    assert (settings.seed, settings.first_tier.history) == (2, True)
    assert settings.first_tier.loss == "triplet"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[first_tier]\nepoch = 3", "first_tier.epoch: no such setting"),
        ("[reranker]\nlearning_rate = -1", "reranker.learning_rate: .* greater than 0"),
        ("seed = ", "not valid TOML"),
    ],
)
def test_a_bad_setting_is_named(text, message, tmp_path):
    (tmp_path / "s.toml").write_text(text)
    with pytest.raises(InvalidInputError, match=f"s.toml: {message}"):
        load_settings(tmp_path / "s.toml")
