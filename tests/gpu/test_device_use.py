"""On torch's `meta` device a tensor has no values, so code that waits for one fails."""

import numpy as np
import pytest
import torch

from muse_jobs import MuseError
from muse_training.batch.device import ranker, reranking, tensors
from muse_training.batch.device.ranker import DeviceRanker
from muse_training.batch.gpu import rules_of
from muse_training.gpu.standalone import synthetic
from tests.gpu.watcher import Watcher

ADS, CPU, META = 20_000, torch.device("cpu"), torch.device("meta")
PENALTIES = np.zeros(ADS, np.float32)


@pytest.fixture(scope="module")
def ads():
    return synthetic.ads(ADS)


def watched(model, ads, seekers, memory, monkeypatch):
    """Ranks on the CPU, and again on `meta` with the CPU's downloads. Gives the second watcher."""
    given, downloads = (synthetic.seekers(seekers, ADS), 10, PENALTIES, True), []
    rankers = [
        DeviceRanker(ads, rules_of(model, "muse2", synthetic.DAY, device), device, memory)
        for device in (CPU, META)
    ]

    def record(tensor):
        downloads.append(tensors.download(tensor))
        return downloads[-1]

    for own, download in zip(rankers, (record, lambda _: downloads.pop(0)), strict=True):
        for module in (ranker, reranking):
            monkeypatch.setattr(module, "download", download)
        with Watcher() as watcher:
            own.rank(*given)
        assert len(downloads) == (2 if download is record else 0)
    return watcher


def test_blocks_fit_their_memory_and_neither_wait_nor_stray(model, ads, monkeypatch):
    few = watched(model, ads, 8, 1 << 30, monkeypatch)
    many = watched(model, ads, 80, memory := 48 << 20, monkeypatch)
    assert not few.strays
    assert not many.strays
    assert many.calls > 3 * few.calls
    assert many.uploads == few.uploads
    assert memory / 2 < many.peak_bytes < memory


def test_a_larger_block_takes_no_more_calls(model, ads, monkeypatch):
    few, many = (watched(model, ads, count, 1 << 30, monkeypatch) for count in (4, 40))
    assert many.calls <= few.calls + 60  # Seekers with no place have a scan of their own.


def test_the_watcher_sees_a_tensor_in_the_wrong_place():
    with Watcher() as watcher:
        torch.zeros(3, device=META)[torch.arange(2)]
    assert watcher.strays


def test_a_full_device_is_named(model, ads, monkeypatch):
    def refuse(*_):
        raise torch.OutOfMemoryError

    monkeypatch.setattr(ranker, "upload", refuse)
    with pytest.raises(MuseError, match=r"too little free memory for 100 ads.*--device cpu"):
        DeviceRanker(ads[:100], rules_of(model, "muse0", None, CPU), CPU)
