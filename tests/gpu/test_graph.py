"""Stored graphs give in torch what they give in ONNX Runtime."""

from functools import partial

import numpy as np
import onnx
import pytest
import torch

from muse_jobs import InvalidInputError
from muse_training.batch.device.graph import TorchGraph
from muse_training.batch.device.operators import OPERATORS
from muse_training.batch.device.tensors import full_precision
from muse_training.gpu.standalone.networks import on_cpu

CONSTANTS = """int64[1] zero = {0}, int64[1] one = {1}, int64[1] last = {-1}, int64 back = {-1},
    int64[1] end = {9223372036854775807}, int64[1] two = {2}, int64[2] outer = {-1, 0},
    int64[2] flat = {0, -1}, int64[2] parts = {1, 3}, int64[4] pads = {0, 1, 2, 0},
    int64 axis = {1}, float low = {-0.5}, float[4] bias = {1, 2, 3, 4}"""
# `x` and `y` are float [3, 4], and `ids` is int64 [3, 2].
GRAPHS = [
    "a = Abs(x) b = Sqrt(a) c = Log(b) d = Neg(c) e = Exp(d) f = Sign(y) out = Mul(e, f)",
    "a = Tanh(x) b = Sigmoid(y) c = Sub(a, b) d = Relu(c) e = Add(d, x) out = Div(e, y)",
    'a = Max(x, y, low) b = Min(x, y) c = Clip(x, "", low) out = Concat<axis = -1>(a, b, c)',
    "a = Greater(x, y) b = Less(x, low) c = Not(b) d = And(a, c) out = Where(d, x, y)",
    "a = GreaterOrEqual(ids, one) b = LessOrEqual(ids, one) c = Equal(a, b) out = Cast<to = 1>(c)",
    "a = Div(ids, two) b = CastLike(a, x) out = Identity(b)",
    "out = Gather<axis = 1>(x, ids)",
    "a = CumSum(x, axis) out = Gather<axis = 1>(a, back)",
    "a = Transpose(y) b = MatMul(x, a) out = Gemm<transA = 1, alpha = 2.0, beta = 3.0>(b, x, bias)",
    "out = Gemm<transB = 1>(x, y)",
    "out = Pad(x, pads, low)",
    "a = ReduceMax(x, one) b = ReduceMean(y) c = Add(a, b) out = ReduceSum<keepdims = 0>(c, last)",
    "a = Unsqueeze(x, outer) b = Transpose<perm = [1, 0, 3, 2]>(a) out = Squeeze(b, one)",
    "a = Unsqueeze(x, one) out = Reshape(a, flat)",
    "out = Slice(x, one, end, last, two)",
    "a, b = Split<axis = 1>(x, parts) c, d = Split<num_outputs = 2>(b) out = Add(a, d)",
    """a = Shape<end = 1>(x) b = Mul(a, two) c = Concat<axis = 0>(b, one, one) d = Expand(x, c)
    e = ConstantOfShape(c) f = Cast<to = 1>(a) g = Add(d, e) out = Div(g, f)""",
    "a = Constant<value = float[1] {3}>() out = Mul(x, a)",
]


def network_of(nodes):
    return onnx.parser.parse_model(
        '<ir_version: 10, opset_import: ["" : 20]> g (float[n, 4] x, float[n, 4] y,'
        f" int64[n, 2] ids) => (float[] out) <{CONSTANTS}> {{ {nodes} }}"
    )


@pytest.mark.parametrize("nodes", GRAPHS, ids=range(len(GRAPHS)))
def test_operators_do_as_in_onnx_runtime(nodes, device):
    x, y = np.random.default_rng(0).standard_normal((2, 3, 4), np.float32)
    inputs, network = {"x": x, "y": y, "ids": np.arange(-3, 3).reshape(3, 2)}, network_of(nodes)
    found, expected = TorchGraph(network, device).run(inputs), on_cpu(network)(inputs)
    np.testing.assert_allclose(found["out"], expected["out"], 1e-5, 1e-6, strict=True)


def test_every_operator_is_tried():
    assert set(OPERATORS) <= {
        node.op_type for each in GRAPHS for node in network_of(each).graph.node
    }


@pytest.mark.parametrize("nodes", ["out = Erf(x)", "out = CumSum<reverse = 1>(x, axis)"])
def test_a_graph_that_cannot_run_is_refused_as_it_opens(nodes, device):
    with pytest.raises(InvalidInputError, match=r"(Erf|CumSum) node on a GPU.*--device cpu"):
        TorchGraph(network_of(nodes), device)


def test_a_callers_lower_precision_is_set_aside_and_put_back(request):
    products, ones = torch.backends.cuda.matmul, torch.ones(2, 2)
    request.addfinalizer(partial(setattr, products, "fp32_precision", products.fp32_precision))
    products.fp32_precision = "tf32"
    with torch.autocast("cpu"), full_precision():
        assert (products.fp32_precision, (ones @ ones).dtype) == ("ieee", torch.float32)
    assert products.fp32_precision == "tf32"
