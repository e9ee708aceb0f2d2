import pytest

from tests.titles.trades import write_taxonomy


@pytest.fixture(scope="session")
def taxonomy(tmp_path_factory):
    return write_taxonomy(tmp_path_factory.mktemp("taxonomy") / "taxonomy.parquet")
