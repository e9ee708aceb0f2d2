import re
from dataclasses import replace

import numpy as np
import pytest

from muse_jobs.io.tables.dataset import read_dataset
from muse_jobs.model.runtimes.comparison import Trial, difference
from muse_jobs.model.runtimes.cuda import CudaRuntime
from muse_jobs.model.runtimes.embedded import EmbeddedRuntime
from muse_training.gpu.check import Checks
from muse_training.gpu.training_check import Run, TrainingCheck, table_of
from muse_training.train.stages import Trained
from tests.support import quick_settings


def test_every_part_of_the_check_agrees_with_the_cpu(model, small_data, device):
    settings = quick_settings(reranker={"max_lists": 200}).model_dump(mode="json")
    quick = replace(model, card=model.card.model_copy(update={"settings": settings}))
    dataset, said = read_dataset(small_data), []
    runtime = CudaRuntime(model) if device.type == "cuda" else EmbeddedRuntime(model)
    checks = Checks(quick, device, said.append)
    assert checks.networks(runtime, Trial(calls=1, batch_sizes=[2]))
    assert checks.scan(dataset.seekers[:20], dataset.ads)
    assert checks.training(dataset, epochs=1)
    for row in (r"muse2 +GPU +2 ", r"unlimited +[\d.]+ +[\d.]+ ", r"muse2: NDCG +0\.\d+ +0\.\d+"):
        assert re.search(row, "\n".join(said))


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
