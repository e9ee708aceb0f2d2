"""With no GPU, the checks run against stand-ins: some that compute rightly, some that do not."""

import re
from dataclasses import replace

import numpy as np
import pytest
import torch

from muse_jobs.io.tables.dataset import read_dataset
from muse_jobs.model.runtimes.comparison import Trial, difference
from muse_training.batch.device.operators import OPERATORS
from muse_training.batch.device.ranker import DeviceRanker
from muse_training.gpu import training_check
from muse_training.gpu.check import Checks
from muse_training.gpu.training_check import Run, TrainingCheck, table_of
from muse_training.models.muse import Muse
from muse_training.train.stages import Trained
from tests.support import quick_settings

STAND_IN = torch.device("cpu", 0)
"""It computes on the CPU, but is not equal to `torch.device("cpu")`."""
TRIAL = Trial(calls=1, batch_sizes=[2])


def test_every_part_of_the_check_passes_a_sound_device(model, small_data, device):
    """On the CPU, this is still torch against ONNX Runtime, and against the usual pipeline."""
    settings = quick_settings(reranker={"max_lists": 200}).model_dump(mode="json")
    quick = replace(model, card=model.card.model_copy(update={"settings": settings}))
    dataset, log = read_dataset(small_data), []
    checks = Checks(quick, device, log.append)
    assert checks.networks(TRIAL)
    assert checks.scan(dataset.seekers[:20], dataset.ads, cores=0)
    assert checks.training(dataset, epochs=1)
    place = "GPU" if device.type == "cuda" else "CPU"
    for row in (rf"muse2 +{place} +2 ", r"CPU's by 1\.0000", r"muse2: NDCG +0\.\d+ +0\.\d+"):
        assert re.search(row, "\n".join(log))


def test_networks_that_are_one_percent_off_fail_and_are_named(model, monkeypatch):
    log = []
    monkeypatch.setitem(OPERATORS, "Tanh", lambda values: 1.01 * values.tanh())
    assert not Checks(model, STAND_IN, log.append).networks(TRIAL)
    assert re.findall(r"(?m)^(\w+) .*FAILED", "\n".join(log)) == ["seeker_tower", "ad_tower"]


@pytest.mark.parametrize(
    "fault",
    [
        lambda ranked: ranked.take(slice(None, None, -1)),
        lambda ranked: ranked._replace(scores=ranked.scores + 0.01),
        lambda ranked: ranked._replace(scores=ranked.scores * np.nan),
        lambda ranked: ranked._replace(lengths=ranked.lengths - 1),
    ],
    ids=["other seekers' ads", "other scores", "no scores", "short lists"],
)
def test_a_batch_job_that_is_wrong_fails(model, seekers, open_ads, monkeypatch, fault):
    log, rank = [], DeviceRanker.rank
    monkeypatch.setattr(DeviceRanker, "rank", lambda *given: fault(rank(*given)))
    assert not Checks(model, STAND_IN, log.append).scan(seekers[:4], open_ads[:200], cores=0)
    assert "FAILED" in log[-1]


@pytest.mark.parametrize(
    ("precision", "ndcg_lost", "passed"),
    [(torch.float32, 0, True), (torch.bfloat16, 0, False), (torch.float32, 0.05, False)],
    ids=["sound", "rounds its weights", "learns less"],
)
def test_training_fails_on_a_faulty_device(
    trained, training_set, settings, monkeypatch, precision, ndcg_lost, passed
):
    def move(muse, device):
        for weight in muse.parameters() if device == STAND_IN else ():
            weight.data = weight.data.to(precision).float()
        return muse

    def fit(*_, device, after_epoch):
        lost = ndcg_lost if device == STAND_IN else 0
        validation = {name: ndcg - lost for name, ndcg in trained.validation.items()}
        return replace(trained, validation=validation)

    monkeypatch.setattr(Muse, "to", move)
    monkeypatch.setattr(training_check, "fit", fit)
    assert training_check.check_training(training_set, settings, STAND_IN).passed == passed


@pytest.mark.parametrize(
    ("ndcg", "gradients", "passed"),
    [(0.29, 1e-5, True), (0.2, 1e-5, False), (0.3, 0.01, False), (0.3, np.nan, False)],
)
def test_training_must_have_the_same_gradients_and_learn_as_much(ndcg, gradients, passed):
    runs = (Run(Trained(None, "muse2", {"muse2": each}), 1, {"MUSE.0": 1}) for each in (ndcg, 0.3))
    check = TrainingCheck(*runs, gradients)
    assert check.passed == passed
    assert ("FAILED" not in table_of(check)) == passed


@pytest.mark.parametrize(
    ("found", "expected"),
    [([1, -4], 0), ([2, -4], 0.25), ([np.nan, -4], np.inf), ([1], np.inf), (None, np.inf)],
)
def test_a_difference_is_a_share_of_the_largest_output(found, expected):
    reference = {"vectors": np.ones(2), "layers": np.array([1.0, -4.0])}
    outputs = {"vectors": np.ones(2)} | ({"layers": np.array(found)} if found else {})
    assert difference(outputs, reference) == expected
