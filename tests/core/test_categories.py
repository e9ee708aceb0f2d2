"""Capitals, accents and spacing make no difference, to new models and shards or released ones."""

import json
import unicodedata

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from muse_jobs.features.categories import category_key
from muse_jobs.features.dense import OCCUPATION_PATH
from muse_jobs.features.featuriser import Featuriser
from muse_jobs.index.methods import SearchMethod
from muse_jobs.index.partitioning import Partitioning
from muse_jobs.index.query import QueryFilter
from muse_jobs.index.snapshot import ADS_FILE, list_shards, open_shards, read_snapshot_card
from muse_jobs.io.manifest import write_manifest
from muse_jobs.model.folder import FEATURES_FILE, Model
from muse_jobs.schema.table import Table
from muse_server.shard.selection import Selection
from muse_training.datasets.chunks import Chunk
from muse_training.datasets.featuriser_fitting import SideInformation, fit_featuriser
from muse_training.settings import Settings
from tests.promises.asking import FORMATS
from tests.spellings import respelt
from tests.support import InProcess, write_shards

RELEASED = FORMATS / "1"


@pytest.mark.parametrize(
    "spellings",
    [
        ("CDI", "cdi", "C D I", "c\u00a0d\u200bi", "\uff23\uff24\uff29"),
        ("La Réunion", "LAREUNION", "la  re\u0301union"),
        ("Straße", "STRASSE"),
        ("Łódź", "LODZ"),
        ("Main-d'œuvre", "MAIN-D'OEUVRE"),
        ("Diyarbak\u0131r", "DİYARBAKIR"),
        ("Αττικής", "ΑΤΤΙΚΗΣ"),
        ("Край", "КРАЙ"),
    ],
)
def test_spellings_of_one_category_share_a_key(spellings):
    assert len(set(map(category_key, spellings))) == 1


def test_signs_and_the_marks_of_other_scripts_tell_categories_apart():
    names = "C", "C#", "C++", "и", "й", "か", "が", "क", "कि", "\u200b", ""
    assert len(set(map(category_key, names))) == len(names)


@settings(max_examples=500)
@given(st.text() | st.text("aÉßİǰΐй \u0301\u0323\u0345\u00b4"))
def test_a_key_is_its_own_key_in_any_normal_form(text):
    key = category_key(text)
    assert category_key(key) == key
    assert category_key(unicodedata.normalize("NFD", f" x{text}")) == category_key(f"X{text}")


def assert_same_features(one, other):
    assert one.dense.tobytes() == other.dense.tobytes()
    assert (one.categorical != other.categorical).nnz == (one.skills != other.skills).nnz == 0


def test_a_fit_counts_spellings_together(seekers, open_ads):
    def fitted(change):
        sides = (
            [
                Chunk(
                    pl.DataFrame(
                        [change(row) if n % 2 else row for n, row in enumerate(rows)],
                        infer_schema_length=None,
                    )
                )
            ]
            for rows in (
                side[:300].drop("opens", "closes", strict=False).to_dicts() for side in frames
            )
        )
        return fit_featuriser(*sides, [], Settings(), SideInformation()).featuriser

    frames = seekers, open_ads
    assert fitted(respelt).model_dump() == fitted(dict).model_dump()


@pytest.fixture(scope="module")
def released():
    return Model.open(RELEASED / "model")


@pytest.fixture(scope="module")
def released_ads():
    return pl.read_parquet(RELEASED / "shards/000-region-01" / ADS_FILE)


def respelt_frame(frame):
    return pl.DataFrame([respelt(row) for row in frame.to_dicts()], frame.schema)


def test_a_released_model_reads_other_spellings_as_those_that_it_knew(released, released_ads):
    written, other = (
        released.featuriser.featurise(Table.from_frame(ads), "ad")
        for ads in (released_ads, respelt_frame(released_ads))
    )
    assert written.categorical.nnz and written.skills.nnz and written.dense["contracts"].all()
    assert_same_features(written, other)


def test_spellings_that_a_released_model_learned_apart_match_each_other(released):
    stored = json.loads((RELEASED / "model" / FEATURES_FILE).read_bytes())
    stored["tokens"]["terms"] = ["contract=CDD", "contract=CDI", "contract=cdi", "occupation=25 IT"]
    stored["sets"]["contracts"]["terms"] = ["CDD", "CDI", "cdi"]
    featuriser = Featuriser(columns=released.signature.columns, **stored)
    rows = [{"contract": "CDI", "occupation": "25 IT"}, {"contract": "cdi", "occupation": "25it"}]
    features = featuriser.featurise(Table.from_rows(rows), "ad")
    assert_same_features(features[:1], features[1:])
    assert features.categorical[[0]].indices.tolist() == [1, 2, 3]
    assert features.dense["contracts"][0] == 0b110
    # It was a name, with no sector or domain.
    assert len(set(features.dense[OCCUPATION_PATH][0])) == 1


def test_released_shards_keep_their_vectors_and_graph_if_no_term_changes(released):
    ((_, shard),) = open_shards(RELEASED / "shards", released, SearchMethod.HNSW)
    assert shard.hnsw and not shard.segment.vectors.flags.writeable


def test_released_shards_answer_as_if_built_again(released, released_ads, tmp_path):
    """A spelling that the model did not know was indexed as if it were not there."""
    ads = pl.concat([respelt_frame(released_ads[:25]), released_ads[25:]])
    unread = released_ads[:25].drop("contract", "employer", "languages", "licences", "skills")
    old = write_shards(released, pl.concat([unread, ads[25:]], how="diagonal"), tmp_path / "old")
    listing = list_shards(old, released)
    snapshot = old / listing.shards["region-01"].folder
    card = read_snapshot_card(snapshot).model_copy(update={"has_category_keys": False})
    ads.write_parquet(snapshot / ADS_FILE)
    write_manifest(snapshot, "snapshot", card)
    write_manifest(old, "shards", listing, nested=False)

    new = write_shards(released, released_ads, tmp_path / "new")
    seekers = released_ads[:8].select("occupation", "skills", "languages", "licences")
    seekers = seekers.with_columns(contracts=["permanent"])
    day = released_ads["opens"].max()
    for filters in (QueryFilter(), QueryFilter(contracts=("Permanent",))):
        found, expected = (
            InProcess(released, shards).matches(seekers, top=40, filters=filters, at=day)
            for shards in (old, new)
        )
        for one, other in zip(found, expected, strict=True):
            assert one.ad_ids.tolist() == other.ad_ids.tolist() != []
            assert one.employers.tolist() == other.employers.tolist()
            np.testing.assert_allclose(one.scores, other.scores, atol=1e-4)


def test_a_region_is_one_shard_under_its_usual_name():
    regions = ["REUNION", "Réunion", "Réunion", "Lyon"]
    ads = Table.from_rows([{"region": region} for region in regions])
    partitioning = Partitioning.of(ads, 10)
    assert partitioning.shards_of(ads) == ["Réunion"] * 3 + ["Lyon"]
    assert partitioning.shards_of(Table.from_rows([{"region": "ré union"}])) == ["Réunion"]


def test_a_server_finds_its_regions_whatever_their_spelling(released):
    listing = list_shards(RELEASED / "shards", released)
    selection = Selection(["RÉGION-01"])
    selection.require_known(listing, RELEASED)
    assert selection.of(listing) == ["region-01"]
    partitioning = Partitioning(cuts={"REUNION": [], "Réunion": [-21.0], "Lyon": []})
    assert partitioning.shards_named("reunion") == ["REUNION", "Réunion/1", "Réunion/2"]
    assert partitioning.shards_named("reunion/2") == ["Réunion/2"]
