import os

import polars as pl
import pytest

from muse_jobs.index.methods import SearchMethod
from muse_jobs.io.tables.dataset import read_dataset
from muse_jobs.model.folder import Model
from muse_training.datasets.training_set import prepare_training_set
from muse_training.train.export import export_model
from muse_training.train.stages import fit
from tests.server.postgres import Postgres, programs
from tests.support import made_once, quick_settings, write_shards


@pytest.fixture(scope="session")
def postgres():
    if not programs():
        (pytest.fail if "CI" in os.environ else pytest.skip)("PostgreSQL is not installed")
    with Postgres() as server:
        yield server


@pytest.fixture(scope="module", params=["sqlite", "postgresql"])
def new_database(request, tmp_path_factory):
    """Makes the location of an empty catalogue."""
    if request.param == "sqlite":
        return lambda: str(tmp_path_factory.mktemp("catalogue") / "muse.sqlite")
    return request.getfixturevalue("postgres").new_database


@pytest.fixture(scope="session")
def few_ads(open_ads):
    """So few that one answer can hold them all."""
    return open_ads.filter(pl.col("region").is_in(["region-01", "region-02"])).sample(600, seed=0)


@pytest.fixture(scope="session")
def few_shards(model, few_ads, tmp_path_factory):
    """region-01, region-02 and _anywhere."""
    return write_shards(model, few_ads, tmp_path_factory.mktemp("few"), SearchMethod.AUTO)


@pytest.fixture(scope="session")
def next_model(small_data, common):
    """Its vectors have another width than `model`'s."""

    def train(folder):
        settings = quick_settings()
        training_set = prepare_training_set(read_dataset(small_data), settings)
        export_model(fit(training_set, settings), training_set, settings, folder)

    return Model.open(made_once(common / "next-model", train))
