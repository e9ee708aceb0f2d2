"""One contract for every runtime: it computes what torch does."""

from contextlib import closing

import numpy as np
import onnx
import pytest
import torch

from muse_jobs import InvalidInputError
from muse_jobs.features.pairs import FROM_SCRATCH
from muse_jobs.model.folder import Model
from muse_jobs.model.runtimes import MAX_BATCH
from muse_jobs.model.runtimes.embedded import EmbeddedRuntime
from muse_jobs.model.runtimes.triton import TritonRuntime
from muse_jobs.model.signature import RERANKERS
from muse_jobs.schema.table import Table
from muse_training.models.inputs import tensors
from muse_training.models.muse import Tower
from tests.support import assert_suits_nvidias_backend

rng = np.random.default_rng(0)


@pytest.fixture(scope="module", params=["embedded", "triton", "triton without shared memory"])
def runtime(request, model):
    if request.param == "embedded":
        opened = EmbeddedRuntime(model)
    else:
        url = request.getfixturevalue("triton_url")
        opened = TritonRuntime(model, url, shared_memory=request.param == "triton")
    with closing(opened):
        yield opened


def histories(rows):
    past_ads = (np.arange(rows) % 3).astype(np.float32)[:, None]
    history = rng.standard_normal((rows, 128), np.float32) * (past_ads > 0)
    return {"history": history, "past_ads": past_ads}


def reranker_inputs(seekers, candidates):
    shapes = {
        "seeker": (seekers, 32),
        "ads": (seekers, candidates, 32),
        "pairs": (seekers, candidates, len(FROM_SCRATCH)),
        "first_scores": (seekers, candidates),
    }
    return {name: rng.standard_normal(shape, np.float32) for name, shape in shapes.items()}


@pytest.mark.parametrize("side", ["seeker", "ad"])
@pytest.mark.parametrize("rows", [1, 7, MAX_BATCH])
def test_towers_match_torch_on_padded_batches(runtime, trained, training_set, side, rows):
    features, extra = getattr(training_set, f"{side}s")[:rows], histories(rows)
    inputs = features.tower_inputs() | extra
    assert rows == 1 or (inputs["skills_weights"] == 0).any()
    outputs = runtime.run(f"{side}_tower", inputs)
    for name, expected in Tower(trained.muse, side).embed(features, extra)._asdict().items():
        np.testing.assert_allclose(outputs[name], expected, atol=1e-4)


@pytest.mark.parametrize("side", ["seeker", "ad"])
def test_a_tower_takes_a_row_with_no_fields(runtime, trained, training_set, side):
    features, extra = training_set.featuriser.featurise(Table.from_rows([{}]), side), histories(1)
    inputs = features.tower_inputs() | extra
    expected = Tower(trained.muse, side).embed(features, extra).vectors
    np.testing.assert_allclose(runtime.run(f"{side}_tower", inputs)["vectors"], expected, atol=1e-4)


def test_padding_changes_no_vector(runtime, training_set):
    batch = runtime.run("ad_tower", training_set.ads[:50].tower_inputs())["vectors"]
    for row in range(0, 50, 7):
        alone = runtime.run("ad_tower", training_set.ads[row : row + 1].tower_inputs())["vectors"]
        np.testing.assert_array_equal(alone[0], batch[row])


@pytest.mark.parametrize("network", RERANKERS)
@pytest.mark.parametrize("shape", [(1, 1), (3, 17), (8, 1_000)])
def test_rerankers_match_torch(runtime, trained, network, shape):
    inputs = reranker_inputs(*shape)
    with torch.no_grad():
        expected = trained.muse.rerankers[network](**tensors(inputs, "cpu")).numpy()
    assert np.abs(expected - inputs["first_scores"][..., None]).max() > 0.01
    np.testing.assert_allclose(runtime.run(network, inputs)["scores"], expected, atol=1e-4)


def test_padded_candidates_change_no_score(runtime):
    inputs = reranker_inputs(2, 40)
    short = {
        name: array if name == "seeker" else array[:, :9].copy() for name, array in inputs.items()
    }
    np.testing.assert_allclose(
        runtime.run("muse2", inputs)["scores"][:, :9],
        runtime.run("muse2", short)["scores"],
        atol=1e-5,
    )


def test_triton_on_this_machine_gets_large_inputs_through_shared_memory(model, triton_url):
    with closing(TritonRuntime(model, triton_url)) as runtime:
        runtime.run("muse2", reranker_inputs(8, 1_000))
        assert runtime.shares_memory


@pytest.mark.usefixtures("dead_proxy")
def test_triton_is_not_called_through_a_proxy(model, triton_url):
    with closing(TritonRuntime(model, triton_url)) as runtime:
        assert runtime.run("muse2", reranker_inputs(1, 2))["scores"].shape == (1, 2, 3)


def test_a_triton_without_the_model_says_what_to_load(model, triton_url):
    other = Model(model.folder, model.card.model_copy(update={"id": "other"}))
    with pytest.raises(InvalidInputError, match="has not loaded seeker_tower_other"):
        TritonRuntime(other, triton_url)


def test_the_onnx_files_suit_tritons_older_runtime(model):
    paths = list(model.repository.glob(f"*_{model.card.id}/1/model.onnx"))
    assert len(paths) == 4
    for path in paths:
        graph = onnx.load(path)
        assert graph.ir_version == 10
        assert {(opset.domain, opset.version) for opset in graph.opset_import} == {("", 20)}
        assert "Loop" not in {node.op_type for node in graph.graph.node}
        assert b"site-packages" not in path.read_bytes()


def test_the_configurations_suit_nvidias_onnx_backend(model):
    assert_suits_nvidias_backend(model)
