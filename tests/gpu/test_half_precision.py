import numpy as np
import onnx
import pytest

from muse_jobs import InvalidInputError
from muse_jobs.model.folder import Model
from muse_jobs.model.runtimes.embedded import EmbeddedRuntime
from muse_jobs.model.runtimes.samples import sample_inputs
from muse_jobs.model.signature import RERANKERS
from muse_training.gpu.half import write_half_model


@pytest.fixture(scope="module")
def half(model, tmp_path_factory):
    return write_half_model(model, tmp_path_factory.mktemp("half") / "model")


def test_the_copy_is_a_model_of_its_own_with_the_same_towers(model, half):
    assert half.card.half_precision
    assert half.card.id != model.card.id
    assert Model.open(model.folder) == model
    assert {path.name for path in half.repository.iterdir()} == set(
        map(half.network_name, half.triton_networks)
    )
    for network in half.networks:
        name = half.network_name(network)
        assert f'name: "{name}"' in (half.repository / name / "config.pbtxt").read_text()
        same = half.network_file(network).read_bytes() == model.network_file(network).read_bytes()
        assert same == (network not in RERANKERS)


@pytest.mark.parametrize("network", RERANKERS)
def test_every_product_is_float16_and_the_interface_is_not(half, network):
    graph = onnx.shape_inference.infer_shapes(onnx.load(half.network_file(network))).graph
    types = {each.name: each.type.tensor_type.elem_type for each in graph.value_info}
    products = [node for node in graph.node if node.op_type in ("MatMul", "Gemm")]
    assert {types[node.output[0]] for node in products} == {onnx.TensorProto.FLOAT16}
    outer = {each.type.tensor_type.elem_type for each in (*graph.input, *graph.output)}
    assert outer == {onnx.TensorProto.FLOAT}


@pytest.mark.parametrize("network", RERANKERS)
def test_scores_stay_close_and_do_not_tie(model, half, network):
    inputs = sample_inputs(model, network, 2)
    inputs["first_scores"] += 10
    found, expected = (
        EmbeddedRuntime(each).run(network, inputs)["scores"] for each in (half, model)
    )
    np.testing.assert_allclose(found, expected, atol=0.03)
    assert len(np.unique(found[0, :, -1])) > 980


def test_what_cannot_be_copied_is_refused(model, half, tmp_path):
    with pytest.raises(InvalidInputError, match="already in half precision"):
        write_half_model(half, tmp_path / "again")
    with pytest.raises(InvalidInputError, match="already exists"):
        write_half_model(model, half.folder)
    with pytest.raises(InvalidInputError, match="immutable"):
        write_half_model(model, model.folder / "half")
