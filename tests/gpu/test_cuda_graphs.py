"""What Triton 24.10 would do with a model on a GPU, as far as that can be known without one.

`cuda_kernels.json` has, for each operator of opset 20 that the CUDA provider of onnxruntime-gpu
1.19.2 implements, the types that it takes. It is that wheel's `get_all_opkernel_def()`, from which
its docs/OperatorKernels.md is generated.
"""

import json
import math
from pathlib import Path

import onnx
import pytest
from google.protobuf import text_format
from tritonclient.grpc.model_config_pb2 import ModelConfig

from muse_jobs.model.folder import Model
from muse_jobs.model.runtimes import MAX_BATCH
from muse_jobs.model.runtimes.widths import TILE
from muse_jobs.model.signature import Network, Tensor
from muse_training.gpu.half import write_half_model
from muse_training.models.facets.general import TextProjection
from muse_training.models.onnx_export import OPSET, to_onnx
from tests.support import ROOT

KERNELS = json.loads(Path(__file__).with_name("cuda_kernels.json").read_text())
PARAMETERS = {"intra_op_thread_count", "gpu_mem_limit"}
"""Of those that src/onnxruntime.cc reads in NVIDIA's backend, which ignores any other."""
RELEASED = Model.open(ROOT / "tests/promises/formats/1/model")


@pytest.fixture(scope="module", params=["float32", "half precision"])
def each_model(request, model, tmp_path_factory):
    if request.param == "float32":
        return model
    return write_half_model(model, tmp_path_factory.mktemp("half") / "model")


def inferred(network):
    """Its nodes, and each tensor's type."""
    graph = onnx.shape_inference.infer_shapes(network, strict_mode=True, data_prop=True).graph
    values = *graph.input, *graph.value_info, *graph.output
    return graph, {each.name: each.type.tensor_type for each in values}


def left_to_the_cpu(network):
    """Besides operators that it lacks, the provider leaves alone what is reckoned from a shape."""
    graph, tensors = inferred(network)
    types = {name: each.elem_type for name, each in tensors.items()}
    types |= {each.name: each.data_type for each in graph.initializer}
    constants, left = {each.name for each in graph.initializer}, set()
    for node in graph.node:
        if constants >= {*node.input}:  # It is folded as the network loads.
            constants.update(node.output)
            continue
        schema, kernel = onnx.defs.get_schema(node.op_type, OPSET), KERNELS.get(node.op_type)
        if kernel is None or node.op_type == "Shape":
            left.add(node.op_type)
            continue
        for formals, names in ((schema.inputs, node.input), (schema.outputs, node.output)):
            for formal, name in zip(formals, names, strict=False):
                if name and (taken := kernel.get(formal.type_str)):
                    own = onnx.TensorProto.DataType.Name(types[name]).lower()
                    left.update(() if own in taken.split() else [f"{node.op_type} of {own}"])
    return left


def configs_of(model):
    texts = {name: model.config_file(name).read_text() for name in model.triton_networks}
    return {name: text_format.Parse(text, ModelConfig()) for name, text in texts.items()}


def test_no_node_falls_back_to_the_cpu(each_model):
    paths = {name: each_model.network_file(name) for name in each_model.triton_networks}
    assert len(paths) == 6
    assert {name: left_to_the_cpu(onnx.load(path)) for name, path in paths.items()} == {
        name: set() for name in paths
    }


def test_nor_does_one_of_a_tower_that_reads_text_embeddings(training_set):
    vectors = Tensor(dtype="float32", shape=(training_set.ads.numbers.shape[1],))
    network = Network(inputs={"text_embeddings": vectors}, outputs={"vectors": vectors})
    projection = TextProjection(training_set.ads.numbers[:200], 4)
    assert left_to_the_cpu(to_onnx(projection, network)) == set()


def test_the_check_finds_what_the_first_format_leaves_to_the_cpu():
    assert left_to_the_cpu(onnx.load(RELEASED.network_file("seeker_tower"))) == {"Pad"}
    assert left_to_the_cpu(onnx.load(RELEASED.network_file("muse2"))) == {"Shape"}


def test_every_network_warms_up_and_has_only_parameters_that_the_backend_reads(each_model):
    for config in configs_of(each_model).values():
        assert set(config.parameters) == PARAMETERS
        assert config.model_warmup and config.HasField("dynamic_batching")
        assert (
            config.dynamic_batching.ByteSize() == 0
        )  # A delay or a queue policy makes calls wait.


def test_two_releases_leave_a_tesla_t4_room_for_cuda_itself(model):
    limits = [each.parameters["gpu_mem_limit"].string_value for each in configs_of(model).values()]
    assert 2 * sum(map(int, limits)) <= 13 * 2**30


@pytest.mark.parametrize("network", ["muse2", "muse2_packed", "seeker_tower", "ad_tower"])
def test_the_largest_batch_fits_its_memory_limit_even_if_no_tensor_is_freed(model, network):
    """A tower's rows are each given texts of 512 distinct words."""
    graph = onnx.load(model.network_file(network))
    del graph.graph.value_info[:]
    for tensor in graph.graph.input:
        rows, *rest = tensor.type.tensor_type.shape.dim
        rows.dim_value = MAX_BATCH
        for axis in rest:
            axis.dim_value = axis.dim_value or (TILE if "muse" in network else 512)
    for tensor in graph.graph.output:
        tensor.type.tensor_type.ClearField("shape")
    sizes = [
        math.prod(axis.dim_value for axis in each.shape.dim) * 4
        for each in inferred(graph)[1].values()
    ]
    limit = int(configs_of(model)[network].parameters["gpu_mem_limit"].string_value)
    assert all(sizes) and graph.ByteSize() + sum(sizes) < limit
