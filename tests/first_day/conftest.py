import pytest

from muse_jobs.model.folder import Model
from muse_jobs.recommender import Recommender
from muse_training import api
from tests.first_day import market
from tests.support import made_once
from tests.titles.trades import write_taxonomy


def _trained(folder, **options):
    def train(draft):
        draft.mkdir()
        lines = []
        api.train(market.ads(), draft / "model", places=market.PLACES, log=lines.append, **options)
        (draft / "log").write_text("\n".join(lines))

    return Model.open(made_once(folder, train) / "model")


@pytest.fixture(scope="session")
def plain_model(common):
    """From the ads alone, with no taxonomy."""
    return _trained(common / "first-day")


@pytest.fixture(scope="session")
def coding_model(common, tmp_path_factory):
    taxonomy = write_taxonomy(tmp_path_factory.mktemp("trades") / "taxonomy.parquet", ["fr"])
    settings = {"titles": {"matcher": "lexical", "infer_skills": False}}
    return _trained(common / "first-day-coded", taxonomy=taxonomy, settings=settings)


@pytest.fixture(scope="module")
def plain(plain_model):
    return Recommender.of_ads(market.ads(), plain_model)
