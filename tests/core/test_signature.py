"""A model states its own inputs. tests/promises shows that added features change no old model."""

import shutil

import numpy as np
import polars as pl
import pytest
from google.protobuf import text_format
from tritonclient.grpc.model_config_pb2 import ModelConfig

from muse_jobs import InvalidInputError
from muse_jobs.features.columns import CATEGORICAL, TOWER_COLUMNS, WORDS, Category
from muse_jobs.features.dense import DENSE, with_current_fields
from muse_jobs.index.encoder import Encoder
from muse_jobs.index.methods import SearchMethod
from muse_jobs.index.query import QueryFilter
from muse_jobs.index.snapshot import ADS_FILE, open_shards
from muse_jobs.io.manifest import write_manifest
from muse_jobs.model.folder import KIND, Model
from muse_jobs.model.runtimes import MAX_BATCH
from muse_jobs.model.runtimes.embedded import EmbeddedRuntime
from muse_jobs.model.runtimes.samples import sample_inputs
from muse_jobs.schema.table import Table
from muse_training.train.repository import triton_config
from tests.support import ROOT

FORMATS = ROOT / "tests/promises/formats"


@pytest.fixture(params=["1", "2"])
def kept(request):
    return Model.open(FORMATS / request.param / "model")


def test_a_kept_models_signature_gives_the_tensors_of_its_triton_configurations(kept):
    assert (kept.card.signature is None) == (kept.folder.parent.name == "1")
    assert len(kept.networks) == 4
    for network in kept.networks:
        expected = text_format.Parse(kept.config_file(network).read_text(), ModelConfig())
        now = text_format.Parse(triton_config(kept, network), ModelConfig())
        assert (now.name, now.input, now.output) == (expected.name, expected.input, expected.output)
        assert expected.max_batch_size == MAX_BATCH


def test_each_network_takes_its_sample_inputs_and_gives_what_the_signature_says(kept):
    for name, network in kept.signature.networks.items():
        outputs = EmbeddedRuntime(kept).run(name, sample_inputs(kept, name, 2))
        assert {each: output.shape for each, output in outputs.items()} == {
            each: tensor.shape_of(2, 1_000) for each, tensor in network.outputs.items()
        }
        assert all(np.isfinite(output).all() for output in outputs.values())


def test_a_new_model_stores_its_signature_under_the_names_in_its_networks(model):
    assert model.card.signature.columns == TOWER_COLUMNS
    manifest = (model.folder / "manifest.json").read_text()
    assert '"tokens_ids"' in manifest and "categorical" not in manifest


def test_a_model_does_not_read_a_column_that_was_added_after_it(kept, monkeypatch):
    monkeypatch.setitem(WORDS, "summary", 1.0)
    monkeypatch.setitem(CATEGORICAL, "dialects", Category("language"))
    later = {"words": tuple(WORDS), "categorical": tuple(CATEGORICAL)}
    for name, columns in later.items():
        monkeypatch.setitem(TOWER_COLUMNS, name, columns)
    old = Model.open(kept.folder).featuriser
    new = old.model_copy(update={"columns": old.columns | later})
    table = Table.from_rows([{"summary": "baker", "dialects": ["French"]}])
    found = (each.featurise(table, "ad") for each in (old, new))
    assert [(each.words.nnz, each.categorical.nnz) for each in found] == [(0, 0), (1, 1)]


def test_a_dense_feature_that_a_snapshot_lacks_is_unknown(kept):
    dense = kept.featuriser.featurise(Table.from_rows([{"wage": 12.0, "hours": 35.0}]), "ad").dense
    current = with_current_fields(dense[[name for name in DENSE.names if name != "hours"]])
    assert current.dtype == DENSE and current["wage"] == 12 and np.isnan(current["hours"])
    assert with_current_fields(dense) is dense


def test_an_older_snapshot_tells_full_time_by_the_hours(kept):
    shards = kept.folder.with_name("shards")
    ((_, shard),) = open_shards(shards, kept, SearchMethod.EXACT)
    ads = pl.read_parquet(shards / "000-region-01" / ADS_FILE)
    anyone = Table.from_rows([{}])
    encoder = Encoder.of(kept, EmbeddedRuntime(kept))
    (query,) = encoder.queries(anyone, [QueryFilter(full_time=False)], [None])
    found = {each.decode() for each in shard.segment.ad_ids(shard.eligible(query))}
    assert found and found == set(ads.filter(pl.col("hours") < 30)["ad_id"])


def test_a_model_with_features_that_this_release_lacks_asks_for_an_upgrade(kept, tmp_path):
    folder = shutil.copytree(kept.folder, tmp_path / "model")
    later = {"columns": {"numbers": ("wage", "bonus")}, "pair_features": ("nearness", "commute")}
    signature = kept.signature.model_copy(update=later)
    write_manifest(folder, KIND, kept.card.model_copy(update={"signature": signature}))
    with pytest.raises(InvalidInputError, match=r"lacks \(bonus in numbers, commute\); upgrade"):
        Model.open(folder)
