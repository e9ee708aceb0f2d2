"""What an earlier release wrote still opens, and answers the same."""

import json
import os
import shutil
import sqlite3
from contextlib import closing

import psycopg
import pytest

from muse_jobs import InvalidInputError
from muse_jobs.index.snapshot import list_shards
from muse_jobs.io.manifest import FORMAT_VERSION
from muse_jobs.model.folder import Model
from muse_server.catalogue.schema import REVISION
from tests.deploy.tools import empty_database
from tests.promises.asking import FORMATS, served
from tests.promises.contents import contents
from tests.support import ROOT, refusal

KEPT = sorted(FORMATS.glob("[0-9]*"))
each_kept = pytest.mark.parametrize("kept", KEPT, ids=lambda folder: folder.name)
ADDED_FEATURES = [
    # A pair feature, its computation, and the dense feature that it compares.
    ("pairs.py", "nearness: Ann", 'executive_role: Annotated[Array, both("executive")]\n    '),
    ("pairs.py", 'fit["remote"] =', 'fit["executive_role"] = ad["executive"]\n        '),
    ("dense.py", '"wage", "hours"', '"executive", '),
    # A number for the towers.
    ("columns.py", '"wage": True', '"opens": False, '),
]


def answers_of(kept):
    return json.loads((kept / "answers.json").read_bytes())


def leaves(value, path=""):
    if isinstance(value, dict):
        parts = [leaves(inner, f"{path}.{name}") for name, inner in value.items()]
    elif isinstance(value, list):
        parts = [leaves(inner, f"{path}[{place}]") for place, inner in enumerate(value)]
        parts.append({f"{path} length": len(value)})
    else:
        return {path: value}
    return {name: leaf for part in parts for name, leaf in part.items()}


def assert_holds(found, kept):
    """Fields that were added since are let through, and so is another processor's rounding."""
    found, kept = leaves(found), leaves(kept)
    assert {name: found.get(name) for name in kept} == {
        name: pytest.approx(leaf, rel=1e-4, abs=1e-4) if isinstance(leaf, float) else leaf
        for name, leaf in kept.items()
    }


def revision_of(catalogue):
    with closing(sqlite3.connect(f"{catalogue.as_uri()}?immutable=1", uri=True)) as connection:
        return connection.execute("SELECT version_num FROM alembic_version").fetchone()[0]


@pytest.fixture
def copy(tmp_path):
    return shutil.copytree(FORMATS / "1", tmp_path / "copy")


def test_every_format_so_far_has_a_kept_release():
    manifests = [json.loads((kept / "model/manifest.json").read_bytes()) for kept in KEPT]
    assert {each["format_version"] for each in manifests} == set(range(1, FORMAT_VERSION + 1))
    assert {"1", REVISION} <= {revision_of(kept / "catalogue.sqlite") for kept in KEPT}
    assert Model.open(KEPT[-1] / "model").card.has_encoder
    assert (KEPT[-1] / "catalogue.sql").exists()


def assert_answers_as_it_did(kept, scratch, database=None):
    then = answers_of(kept)
    with served(kept, scratch, then["day"], then["position"], database) as ask:
        now = [call | {"answer": ask(call["method"], call["request"])} for call in then["calls"]]
    assert_holds(now, then["calls"])


@each_kept
def test_a_kept_release_answers_as_it_did(kept, tmp_path):
    assert_answers_as_it_did(kept, tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize(
    "dump", sorted(FORMATS.glob("*/catalogue.sql")), ids=lambda p: p.parent.name
)
def test_a_catalogue_kept_from_postgresql_answers_as_it_did(dump, tmp_path):
    with empty_database() as url:
        with psycopg.connect(url) as connection:
            connection.execute(dump.read_bytes())
        assert_answers_as_it_did(dump.parent, tmp_path, url)


def test_a_kept_release_answers_as_it_did_once_features_are_added(tmp_path, monkeypatch):
    """A copy of the package gains features, each ahead of the others, and then serves."""
    package = shutil.copytree(ROOT / "muse_jobs", tmp_path / "later/muse_jobs")
    for name, before, addition in ADDED_FEATURES:
        source = (package / "features" / name).read_text()
        assert source.count(before) == 1, before
        (package / "features" / name).write_text(source.replace(before, addition + before))
    monkeypatch.delenv("NUMBA_CACHE_DIR", raising=False)
    monkeypatch.setenv("PYTHONPATH", str(package.parent), prepend=os.pathsep)
    assert_answers_as_it_did(KEPT[-1], tmp_path)
    # Numba's cache shows that the servers ran the copy's pair features.
    compiled = package.glob("features/__pycache__/pairs._compare-*.nbc")
    assert any(b"executive_role" in path.read_bytes() for path in compiled)


@each_kept
def test_a_kept_release_opens_whole(kept, tmp_path):
    then = answers_of(kept)
    assert_holds(contents(kept, tmp_path, then["pairs"]), then["contents"])


@pytest.mark.parametrize("part", ["model", "shards"])
def test_a_folder_in_a_newer_format_asks_for_an_upgrade(copy, part):
    folder = copy / part
    (folder / "manifest.json").write_text(json.dumps({"format_version": FORMAT_VERSION + 1}))
    with pytest.raises(
        InvalidInputError, match=f"{folder}: written in format .* upgrade muse-jobs"
    ):
        list_shards(copy / "shards", Model.open(copy / "model"))


def test_a_newer_catalogue_asks_for_an_upgrade_and_is_left_as_it_is(copy):
    catalogue = copy / "catalogue.sqlite"
    with closing(sqlite3.connect(catalogue)) as connection, connection:
        connection.execute("UPDATE alembic_version SET version_num = '999'")
    before = catalogue.read_bytes()
    line = refusal("serve", copy / "model", copy / "shards", "--database", catalogue, "--port=0")
    assert "revision 999" in line and "upgrade muse-jobs" in line
    assert catalogue.read_bytes() == before
