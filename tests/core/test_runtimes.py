"""One contract for every runtime: it computes what torch does."""

from contextlib import closing

import numpy as np
import onnx
import pytest
import torch

from muse_jobs.features.pairs import FROM_SCRATCH
from muse_jobs.model.runtimes import MAX_BATCH
from muse_jobs.model.runtimes.embedded import EmbeddedRuntime
from muse_jobs.model.runtimes.triton import TritonRuntime, open_client
from muse_jobs.model.signature import RERANKERS
from muse_jobs.ranking.rankers import open_ranker
from muse_jobs.schema.table import Table
from muse_training.models.inputs import tensors
from muse_training.models.muse import Tower
from tests.support import assert_suits_nvidias_backend

rng = np.random.default_rng(0)


@pytest.fixture(scope="module")
def triton(triton_url):
    with open_client(triton_url, None) as client:
        yield client


@pytest.fixture(scope="module", params=["embedded", "triton", "triton without shared memory"])
def runtime(request, model):
    if request.param == "embedded":
        opened = EmbeddedRuntime(model)
    else:
        client = request.getfixturevalue("triton")
        opened = TritonRuntime(model, client, shared_memory=request.param == "triton")
    with closing(opened):
        yield opened


def histories(rows):
    past_ads = (np.arange(rows) % 3).astype(np.float32)[:, None]
    history = rng.standard_normal((rows, 128), np.float32) * (past_ads > 0)
    return {"history": history, "past_ads": past_ads}


def reranker_inputs(seekers, candidates):
    """Values that packing leaves as they are, so that every runtime must give the same scores."""
    shapes = {
        "seeker": (seekers, 32),
        "ads": (seekers, candidates, 32),
        "pairs": (seekers, candidates, len(FROM_SCRATCH)),
        "first_scores": (seekers, candidates),
    }
    inputs = {name: rng.standard_normal(shape, np.float32) for name, shape in shapes.items()}
    inputs["ads"] = np.rint(np.tanh(inputs["ads"]) * 127) / 127
    return inputs | {"pairs": inputs["pairs"].astype(np.float16).astype(np.float32)}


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
@pytest.mark.parametrize("shape", [(1, 1), (3, 17), (8, 1_000), (60, 999)])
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


def test_several_calls_come_back_in_order(runtime):
    calls = [reranker_inputs(2, length) for length in (900, 5, 201, 1, 400, 64)]
    found = runtime.run_each("muse2", iter(calls))
    for inputs, outputs in zip(calls, found, strict=True):
        np.testing.assert_array_equal(outputs["scores"], runtime.run("muse2", inputs)["scores"])


def test_a_tower_takes_many_rows_beside_one_very_long_text(runtime, training_set):
    inputs = training_set.ads[:100].tower_inputs()
    expected = runtime.run("ad_tower", inputs)["vectors"]
    longer = {
        name: np.pad(inputs[name], [(0, 0), (0, 3_000)]) for name in inputs if "words" in name
    }
    np.testing.assert_array_equal(runtime.run("ad_tower", inputs | longer)["vectors"], expected)


@pytest.fixture
def call_bytes(triton, monkeypatch):
    """The size of each call, with its answer."""
    sizes, infer = [], triton._client_stub.ModelInfer

    def measured(request, **options):
        sizes.append(request.ByteSize() + (answer := infer(request, **options)).ByteSize())
        return answer

    monkeypatch.setattr(triton._client_stub, "ModelInfer", measured)
    return sizes


def test_triton_on_this_machine_gets_a_rerankers_inputs_through_shared_memory(
    model, triton, call_bytes
):
    with closing(TritonRuntime(model, triton)) as runtime:
        scores = runtime.run("muse2", reranker_inputs(8, 1_000))["scores"]
        assert runtime.shares_memory and sum(call_bytes) < scores.nbytes + 1_000


def test_triton_elsewhere_is_sent_under_half_and_finds_the_same_top_ten(
    model, triton, call_bytes, in_process, seekers
):
    runtime = TritonRuntime(model, triton, shared_memory=False)
    runtime.run("muse2", inputs := reranker_inputs(1, 1_000))
    assert sum(call_bytes) < sum(each.nbytes for each in inputs.values()) / 2
    packed, exact = (
        in_process.ad_ids(seekers[:300], ranker=ranker)
        for ranker in (open_ranker("muse2", model, runtime), "muse2")
    )
    shared = sum(len({*one} & {*other}) for one, other in zip(packed, exact, strict=True))
    assert shared >= 0.99 * sum(map(len, exact)) > 2_500


def test_a_pair_feature_too_large_to_pack_leaves_a_score_finite(runtime):
    inputs = reranker_inputs(1, 2)
    inputs["pairs"][0, 0, 1] = 1e6
    assert np.isfinite(runtime.run("muse2", inputs)["scores"]).all()


@pytest.mark.usefixtures("dead_proxy")
def test_triton_is_not_called_through_a_proxy(model, triton_url):
    with open_client(triton_url, None) as client, closing(TritonRuntime(model, client)) as runtime:
        assert runtime.run("muse2", reranker_inputs(1, 2))["scores"].shape == (1, 2, 3)


def test_the_onnx_files_suit_tritons_older_runtime(model):
    paths = list(model.repository.glob(f"*_{model.card.id}/1/model.onnx"))
    assert len(paths) == 6
    for path in paths:
        graph = onnx.load(path)
        assert graph.ir_version == 10
        assert {(opset.domain, opset.version) for opset in graph.opset_import} == {("", 20)}
        assert "Loop" not in {node.op_type for node in graph.graph.node}
        assert b"site-packages" not in path.read_bytes()


def test_the_configurations_suit_nvidias_onnx_backend(model):
    assert_suits_nvidias_backend(model)
