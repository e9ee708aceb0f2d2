import json
import os
import resource
import shutil
import time

import numpy as np
import pytest

from muse_jobs import InvalidInputError, MuseError
from muse_jobs.index.hnsw import HnswIndex
from muse_jobs.index.log_offset import LogOffset
from muse_jobs.index.methods import SearchMethod
from muse_jobs.index.snapshot import open_shards
from muse_jobs.io import manifest as manifests
from muse_jobs.io.files import new_folder
from muse_jobs.model.folder import Model
from muse_training.batch.indexing import build_shards
from tests.support import ROOT, InProcess, write_shards


@pytest.fixture
def copy(model, tmp_path):
    return shutil.copytree(model.folder, tmp_path / "model")


def edit_manifest(folder, change):
    manifest = json.loads((folder / "manifest.json").read_text())
    change(manifest)
    (folder / "manifest.json").write_text(json.dumps(manifest))


def test_damage_to_any_file_of_a_model_is_refused_by_name(copy):
    paths = [path for path in copy.rglob("*") if path.is_file()]
    assert len(paths) >= 12
    for path in paths:
        whole = path.read_bytes()
        path.write_bytes(whole[: len(whole) // 2])
        with pytest.raises(InvalidInputError, match=f"{path}: the model is damaged"):
            Model.open(copy)
        path.unlink()
        with pytest.raises(InvalidInputError, match=path.name):
            Model.open(copy)
        path.write_bytes(whole)


def test_an_edited_manifest_is_refused(copy):
    edit_manifest(copy, lambda manifest: manifest["content"].update(radius_km=1))
    with pytest.raises(InvalidInputError, match="manifest is not as written"):
        Model.open(copy)


def test_a_newer_format_asks_for_an_upgrade(copy):
    edit_manifest(copy, lambda manifest: manifest.update(format_version=99))
    with pytest.raises(InvalidInputError, match=r"format 99.*upgrade"):
        Model.open(copy)


def test_swapped_arguments_are_explained(shards):
    with pytest.raises(InvalidInputError, match="a shards folder, not a model folder"):
        Model.open(shards)


def test_a_damaged_snapshot_is_refused_by_name(model, shards, tmp_path):
    copy = shutil.copytree(shards, tmp_path / "shards")
    path = next(copy.glob("*/segment.vectors.npy"))
    path.write_bytes(path.read_bytes()[:-1] + b"\x7f")
    with pytest.raises(InvalidInputError, match=f"{path}: the snapshot is damaged"):
        open_shards(copy, model, SearchMethod.AUTO)


def test_shards_of_another_model_are_refused(model, shards):
    other = Model(model.folder, model.card.model_copy(update={"id": "other"}))
    with pytest.raises(InvalidInputError, match=f"built with model {model.card.id}, not other"):
        open_shards(shards, other, SearchMethod.AUTO)


def test_region_names_stay_text(model, open_ads, tmp_path):
    names = ["../../up", "Île de France", "ile-de-france", "東京"]
    ads = open_ads.drop_nulls("latitude").drop("remote")[:4]
    folder = write_shards(
        model, ads.with_columns(region=ads["region"].scatter(range(4), names)), tmp_path / "s"
    )
    assert {coverage.shard for coverage, _ in InProcess(model, folder).opened} == set(names)
    assert [path.name for path in tmp_path.iterdir()] == ["s"]


def test_a_failed_write_leaves_nothing(tmp_path):
    with pytest.raises(KeyboardInterrupt), new_folder(tmp_path / "out") as draft:
        (draft / "half").touch()
        raise KeyboardInterrupt
    assert list(tmp_path.iterdir()) == []


def test_a_folder_with_content_is_never_replaced(tmp_path):
    (tmp_path / "precious").touch()
    with pytest.raises(InvalidInputError, match="already exists"), new_folder(tmp_path):
        pass


def test_a_snapshot_whose_task_ran_twice_is_whole(model, open_ads, tmp_path):
    def twice(build, tasks):
        return (build(task) and build(task) for task in tasks)

    ads = open_ads.head(30)
    build_shards(model, ads, LogOffset(epoch=""), tmp_path, map_over=twice)
    shards = open_shards(tmp_path, model, SearchMethod.AUTO)
    assert sum(len(shard.segment) for _, shard in shards) == len(ads)


def test_a_graph_that_the_disk_cuts_short_is_an_error(tmp_path):
    vectors = np.random.default_rng(0).standard_normal((5_000, 4), np.float32)
    graph, limits = (
        HnswIndex.build(vectors, vectors[:50]),
        resource.getrlimit(resource.RLIMIT_FSIZE),
    )
    resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, limits[1]))
    try:
        with pytest.raises(MuseError, match=r"graph\.hnsw: could not be written whole"):
            graph.save(tmp_path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@pytest.mark.parametrize("manifest", ["manifest.json", "000-*/manifest.json"])
def test_new_shards_are_written_with_the_keys_of_format_2(shards, manifest):
    kept, new = (
        json.loads(next(folder.glob(manifest)).read_bytes())["content"]
        for folder in (ROOT / "tests/promises/formats/2/shards", shards)
    )
    assert kept.keys() <= new.keys()
    assert kept["origin"].keys() <= new["origin"].keys()


def test_a_folder_is_checked_once_until_a_file_is_touched(copy, monkeypatch):
    read, checksum = [], manifests._checksum
    monkeypatch.setattr(manifests, "_checksum", lambda path: read.append(path) or checksum(path))
    monkeypatch.setattr(manifests, "_CLOCK_TICK_SECONDS", 0.02)
    time.sleep(0.05)
    Model.open(copy)
    Model.open(copy)
    assert len(read) == len(set(read)) > 5
    before = (path := copy / "features.json").stat()
    path.write_bytes(path.read_bytes()[::-1])
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    with pytest.raises(InvalidInputError, match="wrong checksum"):
        Model.open(copy)
