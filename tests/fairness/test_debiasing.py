import json
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
import torch

from muse_jobs.errors import InvalidInputError
from muse_jobs.io.tables.dataset import read_dataset
from muse_training.datasets.training_set import prepare_training_set
from muse_training.fairness.debiasing.probe import leakage
from muse_training.models.adversary import Adversary
from muse_training.train.export import export_model
from muse_training.train.stages import fit
from tests.support import quick_settings, refusal, simulate, succeed


@pytest.fixture(scope="module")
def with_proxies(tmp_path_factory):
    """A market where tags and text give gender away, and trades do not."""
    scenario = {"seekers": 12_000, "ads": 1_000, "weeks": 12, "gender_proxies": 1, "segregation": 0}
    return simulate(tmp_path_factory.mktemp("with_proxies"), **scenario)


def trained_against(strength, data, folder):
    settings = quick_settings(adversary=strength, first_tier={"epochs": 4, "width": 128})
    training_set = prepare_training_set(read_dataset(data), settings)
    export_model(fit(training_set, settings), training_set, settings, folder)
    return folder


@pytest.mark.slow
def test_the_adversary_hides_gender_from_a_fresh_probe_and_keeps_recall(with_proxies, tmp_path):
    models = [f"--model={trained_against(n, with_proxies, tmp_path / f'{n}')}" for n in (10, 0)]
    options = "--outcome=wage", "--max-seekers=2000", "--out", tmp_path / "curve"
    succeed("neutrality", with_proxies, *models, *options)
    plain, debiased = json.loads((tmp_path / "curve" / "report.json").read_text())["points"]
    assert (plain["strength"], debiased["strength"]) == (0, 10)
    assert plain["leakage"]["value"] > 0.85
    assert debiased["leakage"]["value"] < 0.65
    for recall in ("recall", "first_tier_recall"):
        assert plain[recall]["value"] > 0.85
        assert debiased[recall]["value"] > plain[recall]["value"] - 0.02
    assert "<svg" in (tmp_path / "curve" / "report.html").read_text()


@pytest.mark.parametrize(
    ("signal", "low", "high"),
    [
        (lambda signs, noise: noise[:, 1] ** 2, 0.43, 0.57),
        (lambda signs, noise: noise[:, 1] + 1e-3 * signs, 0.99, 1),
        (lambda signs, noise: np.sign(noise[:, 1]) * signs, 0.99, 1),
    ],
    ids=["absent", "shrunk", "not linear"],
)
def test_the_probe_finds_a_hidden_signal_and_invents_none(signal, low, high):
    rng = np.random.default_rng(0)
    vectors, in_first = rng.normal(size=(2_000, 6)), rng.random(2_000) < 0.5
    vectors[:, 0] = signal(2.0 * in_first - 1, vectors)
    assert low <= leakage(vectors, in_first).value <= high


def test_the_adversary_and_the_tower_each_learn_from_their_own_term():
    torch.manual_seed(0)
    adversary, vectors = Adversary(4), torch.randn(64, 4, requires_grad=True)
    own_loss, leak = adversary(vectors, (vectors[:, 0] > 0).float())

    def moved(loss):
        wanted = [vectors, adversary.reader[0].weight]
        return [each is not None for each in torch.autograd.grad(loss, wanted, allow_unused=True)]

    assert moved(own_loss) == [False, True]
    assert moved(leak) == [True, False]


@pytest.mark.parametrize("gender", [pl.lit(None, pl.String), pl.lit("female")])
def test_the_adversary_needs_two_genders(with_proxies, gender):
    dataset = read_dataset(with_proxies)
    dataset = replace(dataset, seekers=dataset.seekers.with_columns(gender=gender))
    with pytest.raises(InvalidInputError, match="seekers of each of two genders"):
        prepare_training_set(dataset, quick_settings(adversary=1))


def test_a_curve_with_no_test_pairs_is_refused_before_training(with_proxies, tmp_path):
    (settings := tmp_path / "settings.toml").write_text("split.test_share = 0")
    line = refusal("neutrality", with_proxies, "--settings", settings, "--out", tmp_path / "curve")
    assert "needs test pairs" in line
    assert list(tmp_path.iterdir()) == [settings]
