"""Counting a cluster's room, against a list of nodes. `test_two_nodes.py` waits for real ones."""

import sys
from types import SimpleNamespace

import pytest

from muse_jobs import InvalidInputError
from muse_training.cluster.capacity import room_for, wait_for_nodes, wait_limit


@pytest.fixture(autouse=True)
def nodes(monkeypatch):
    listed = [
        {"Alive": True, "Resources": {"CPU": 64.0, "GPU": 1.0}},
        {"Alive": True, "Resources": {"CPU": 4.0, "GPU": 1.0}},
        {"Alive": True, "Resources": {"CPU": 7.0}},
        {"Alive": False, "Resources": {"CPU": 64.0, "GPU": 8.0}},
    ]
    monkeypatch.setitem(sys.modules, "ray", SimpleNamespace(nodes=lambda: listed))


def test_a_worker_must_fit_on_one_live_node():
    assert room_for({"CPU": 8}) == 8
    assert room_for({"CPU": 8, "GPU": 1}) == 1
    assert room_for({"CPU": 4, "GPU": 1}) == 2


def test_with_no_wait_a_small_cluster_is_refused(monkeypatch):
    monkeypatch.setenv("MUSE_RAY_WAIT", "0")
    assert not wait_for_nodes(2, {"CPU": 1, "GPU": 1})
    with pytest.raises(InvalidInputError, match=r"3 workers with a CPU and a GPU, .* room for 2"):
        wait_for_nodes(3, {"CPU": 1, "GPU": 1})


@pytest.mark.parametrize("given", ["10m", "-1", "nan"])
def test_the_limit_is_a_number_of_seconds(given, monkeypatch):
    monkeypatch.setenv("MUSE_RAY_WAIT", given)
    with pytest.raises(InvalidInputError, match="MUSE_RAY_WAIT must be a number of seconds"):
        wait_limit()
