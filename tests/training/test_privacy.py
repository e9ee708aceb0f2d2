"""A model holds nothing of a person, and reads no protected attribute unless told to."""

import json
import shutil
import stat

import numpy as np
import polars as pl
import pytest
from typer.testing import CliRunner

from muse_jobs.cli.app import build_app
from muse_jobs.errors import InvalidInputError
from muse_jobs.index.hnsw import build_calibrated
from muse_jobs.index.query import CANDIDATES
from muse_jobs.io.tables.dataset import distinct_pairs, read_dataset
from muse_jobs.model.folder import Model
from muse_jobs.schema.table import Table
from muse_training.datasets.splits import pair_hashes
from muse_training.datasets.trained_pairs import read_trained_pairs
from tests.docs.reader import without_ray
from tests.support import QUICK_TOML, ROOT, InProcess, refusal, succeed, write_shards

RELEASED = ROOT / "tests/promises/formats/1/model"
ISLAND = {"latitude": -49.35, "longitude": 70.22}


def run(*arguments):
    with without_ray():
        return CliRunner().invoke(build_app(), list(map(str, arguments)), catch_exceptions=False)


@pytest.fixture(scope="module")
def people(small_data, tmp_path_factory):
    """Two of the seekers share a surname, a tag and an island."""
    folder = shutil.copytree(small_data, tmp_path_factory.mktemp("people") / "data")
    two = pl.read_parquet(folder / "interactions.parquet").sort("date")["seeker_id"]
    chosen = pl.col("seeker_id").is_in(two.unique(maintain_order=True)[:2].implode())
    own = ISLAND | {"text": "Zabriskie", "tags": ["zabriskie"], "skills": ["zabriskie"]}
    pl.read_parquet(folder / "seekers.parquet").with_columns(
        pl.when(chosen).then(pl.lit(value)).otherwise(name).alias(name)
        for name, value in own.items()
    ).write_parquet(folder / "seekers.parquet")
    return folder


def train(data, folder, more_settings=""):
    (folder / "settings.toml").write_text(QUICK_TOML + more_settings)
    run("train", data, "--out", folder / "model", "--settings", folder / "settings.toml")
    return Model.open(folder / "model")


@pytest.fixture(scope="module")
def new(people, tmp_path_factory):
    return train(people, tmp_path_factory.mktemp("new"))


@pytest.mark.slow
def test_a_model_holds_no_pair_and_nothing_that_only_two_seekers_have(new, people):
    held = b"".join(path.read_bytes() for path in new.folder.rglob("*") if path.is_file())
    hashes = pair_hashes(distinct_pairs(read_dataset(people).interactions))[:200]
    assert not any(each.tobytes() in held for each in hashes)
    assert b"zabriskie" not in held.lower()
    assert min(latitude for latitude, _ in new.featuriser.grid.points) > ISLAND["latitude"] + 1
    (beside,) = new.folder.parent.glob("trained-pairs-*")
    assert stat.S_IMODE(beside.stat().st_mode) == 0o600
    assert np.isin(hashes, np.load(beside)).any()


def test_calibration_queries_are_no_seekers_and_suit_real_ones(model, in_process, seekers, data):
    real = np.stack([query.vector for query in in_process.queries(seekers)])
    units = (
        each / np.linalg.norm(each, axis=1, keepdims=True)
        for each in (model.calibration_queries, real)
    )
    assert np.inner(*units).max() < 0.9
    ads = in_process.encoder.index(Table.from_frame(read_dataset(data).ads)).vectors
    graph, overfetch, _ = build_calibrated(ads, model.calibration_queries, CANDIDATES)
    assert graph.calibrate(ads, real[:200], CANDIDATES)[0] <= overfetch <= 2


@pytest.mark.slow
def test_evaluation_needs_the_pairs_beside_the_model_whatever_its_name(new, people, tmp_path):
    moved = shutil.copytree(new.folder, tmp_path / "renamed")
    options = people, "--max-seekers", 50, "--out", tmp_path / "report"
    name = f"trained-pairs-{new.card.id}.npy"
    assert f"{tmp_path / name}: No such file" in refusal("evaluate", moved, *options)
    audit = run("audit", moved, people, "--outcome", "wage", "--out", tmp_path / "audit", "--json")
    assert any(name in warning for warning in json.loads(audit.stdout)["warnings"])
    (tmp_path / name).write_bytes(new.folder.with_name(name).read_bytes()[:-8])
    with pytest.raises(InvalidInputError, match="damaged"):
        run("evaluate", moved, *options)
    shutil.copy(new.folder.with_name(name), tmp_path)
    warnings = succeed("evaluate", moved, *options, "--no-baselines").stderr
    assert f"trained on {new.measured_stage.card.split.training_pairs:,} of the" in warnings


def test_a_half_precision_copy_of_a_released_model_holds_no_pair_or_vector(tmp_path):
    run("half-precision", RELEASED, "--out", tmp_path / "half")
    half, released = Model.open(tmp_path / "half"), Model.open(RELEASED)
    assert not list(half.folder.rglob("trained*"))
    assert (
        not np.isclose(half.calibration_queries[:, None], released.calibration_queries)
        .all(axis=2)
        .any()
    )
    assert np.array_equal(read_trained_pairs(half), np.load(RELEASED / "trained_pairs.npy"))


@pytest.mark.slow
def test_age_moves_no_score_unless_the_settings_opt_in(new, people, tmp_path):
    seekers = pl.read_parquet(people / "seekers.parquet")[:5]
    ads = pl.read_parquet(people / "open_ads.parquet")

    def reads_age(model):
        ranking = InProcess(model, write_shards(model, ads, tmp_path / model.card.id))
        young, old = (ranking.matches(seekers.with_columns(age=age)) for age in (20.0, 60.0))
        return any((a.scores != b.scores).any() for a, b in zip(young, old, strict=True))

    opted = train(people, tmp_path, "features = { age = true }")
    assert [reads_age(each) for each in (new, opted, Model.open(RELEASED))] == [False, True, True]
    assert ["age" in each.card.tables["seekers"].relied_on for each in (new, opted)] == [
        False,
        True,
    ]
