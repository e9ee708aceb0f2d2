"""One simulated market, trained, exported and sharded once for the whole run, on any worker."""

import os
import socket
from pathlib import Path

import polars as pl
import pytest
import torch
from hypothesis import settings as hypothesis_settings
from threadpoolctl import threadpool_limits

from muse_jobs.environment import collect_garbage_seldom
from muse_jobs.io.tables.dataset import read_dataset
from muse_jobs.model.folder import Model
from muse_server.triton.process import local_triton
from muse_training.datasets.training_set import prepare_training_set
from muse_training.train.export import export_model
from muse_training.train.search_data import SearchData, gazetteer_for
from muse_training.train.stages import fit
from tests.support import InProcess, made_once, quick_settings, simulate, write_shards

hypothesis_settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis_settings.load_profile("seeded")
# Test workers share the cores, and spinning threads would slow each other many times over.
os.environ["OMP_NUM_THREADS"] = "1"
torch.set_num_threads(1)
threadpool_limits(1)
collect_garbage_seldom()  # As every command does.
# Tests start servers while calls are in flight. Each fork is followed by an exec.
os.environ["GRPC_ENABLE_FORK_SUPPORT"] = "0"
# At Ray's usual low priority, its workers would starve beside another test.
os.environ["RAY_worker_niceness"] = "0"  # noqa: SIM112
# Hundreds of processes start, and each would compile the project afresh.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)


def pytest_collection_modifyitems(items):
    """The longest files start first, so that no core idles at the end of the slow suite."""
    first = "test_commands.py", "test_evaluation.py", "test_in_muse.py", "test_week.py"
    items.sort(key=lambda item: item.path.name not in first)


@pytest.fixture(scope="session")
def common(tmp_path_factory):
    """A folder that all of this run's workers see. `.ci/run` gives both of its runs the same."""
    if given := os.environ.get("TEST_FIXTURES"):
        return Path(given)
    own = tmp_path_factory.getbasetemp()
    return own.parent if "PYTEST_XDIST_WORKER" in os.environ else own


@pytest.fixture(scope="session", autouse=True)
def empty_cache(common):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MUSE_CACHE", str(common / "cache"))
        yield


@pytest.fixture(scope="session")
def data(common):
    scenario = {"seekers": 12_000, "ads": 6_000, "regions": 4, "weeks": 12}
    return made_once(common / "data", lambda draft: simulate(draft, **scenario))


@pytest.fixture(scope="session")
def small_data(common):
    scenario = {"seekers": 2_500, "ads": 400, "weeks": 12}
    return made_once(common / "small", lambda draft: simulate(draft, **scenario))


@pytest.fixture(scope="session")
def seekers(data):
    return pl.read_parquet(data / "seekers.parquet")


@pytest.fixture(scope="session")
def open_ads(data):
    return pl.read_parquet(data / "open_ads.parquet")


@pytest.fixture(scope="session")
def settings():
    return quick_settings(
        first_tier={"epochs": 4, "width": 128}, reranker={"epochs": 2, "blind_epochs": 10}
    )


@pytest.fixture(scope="session")
def training_set(data, settings):
    return prepare_training_set(read_dataset(data), settings)


@pytest.fixture(scope="session")
def trained(training_set, settings, common):
    saved = made_once(
        common / "trained", lambda draft: torch.save(fit(training_set, settings), draft)
    )
    return torch.load(saved, weights_only=False)


@pytest.fixture(scope="session")
def model(trained, training_set, settings, data, common):
    def export(draft):
        ads = read_dataset(data).ads
        search = SearchData.of(ads, gazetteer_for(ads))
        export_model(trained, training_set, settings, draft, destination=folder, search=search)

    return Model.open(made_once(folder := common / "model", export))


@pytest.fixture(scope="session")
def shards(model, open_ads, tmp_path_factory):
    return write_shards(model, open_ads, tmp_path_factory.mktemp("release") / "shards")


@pytest.fixture(scope="session")
def in_process(model, shards):
    return InProcess(model, shards)


@pytest.fixture(scope="session")
def triton_url(model):
    with local_triton(model.repository) as (_, url):
        yield url


@pytest.fixture
def dead_proxy(monkeypatch):
    """As on an office network, except that it refuses every connection."""
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        for name in ("no_proxy", "no_grpc_proxy"):
            monkeypatch.delenv(name, raising=False)
        monkeypatch.setenv("grpc_proxy", f"http://127.0.0.1:{unheard.getsockname()[1]}")
        yield
