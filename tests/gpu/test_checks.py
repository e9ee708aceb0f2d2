from dataclasses import replace

import numpy as np
import pytest

from muse_jobs.runtimes.comparison import difference
from muse_jobs.tables.dataset import read_dataset
from muse_training.data.market import prepare_market
from muse_training.gpu import training_check
from muse_training.gpu.training_check import check_training
from tests.support import quick_settings


def test_the_training_check_passes_and_fails_what_it_should(small_data, device):
    settings = quick_settings()
    check = check_training(prepare_market(read_dataset(small_data), settings), settings, device)
    assert check.passed
    assert "MUSE.0: s an epoch" in training_check.table_of(check)

    trained = check.run.trained
    worse = replace(trained, validation=trained.validation | {"muse2": 0.0})
    for spoilt in (
        replace(check, gradient_difference=0.01),
        replace(check, gradient_difference=np.nan),
        replace(check, run=replace(check.run, trained=worse)),
    ):
        assert not spoilt.passed
        assert "FAILED" in training_check.table_of(spoilt)


@pytest.mark.parametrize(
    ("found", "expected"),
    [([1, -4], 0), ([2, -4], 0.25), ([np.nan, -4], np.inf), ([1], np.inf), (None, np.inf)],
)
def test_a_difference_is_a_share_of_the_largest_output(found, expected):
    reference = {"vectors": np.ones(2), "layers": np.array([1.0, -4.0])}
    outputs = {"vectors": np.ones(2)} | ({"layers": np.array(found)} if found else {})
    assert difference(outputs, reference) == expected
