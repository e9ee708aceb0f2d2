import pytest

from muse_training.datasets.importers import job_posting
from tests.importing.support import POSTING, imported


@pytest.fixture
def read(tmp_path):
    def one_posting(places=None, options=None, **fields):
        (ad,), report = imported(job_posting, tmp_path, POSTING | fields, places, **options or {})
        return ad, report

    return one_posting
