"""The ONNX operators of the towers and the rerankers, in torch, as opset 20 defines them.

Each takes the node's inputs in order and its attributes by name. Inputs that are shapes or axes
arrive as lists, because reading them from the device would stall it.
"""

from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any

import torch
from onnx import TensorProto
from torch import Tensor

_TYPES = {
    TensorProto.FLOAT: torch.float32,
    TensorProto.FLOAT16: torch.float16,
    TensorProto.DOUBLE: torch.float64,
    TensorProto.INT8: torch.int8,
    TensorProto.UINT8: torch.uint8,
    TensorProto.INT32: torch.int32,
    TensorProto.INT64: torch.int64,
    TensorProto.BOOL: torch.bool,
}
Sizes = Sequence[int]


def _divide(left: Tensor, right: Tensor) -> Tensor:
    return torch.div(left, right, rounding_mode=None if left.is_floating_point() else "trunc")


def _expand(data: Tensor, shape: Sizes) -> Tensor:
    return data.expand(torch.broadcast_shapes(data.shape, tuple(shape)))


def _gather(data: Tensor, indices: Tensor, axis: int = 0) -> Tensor:
    if indices.ndim == 0 and indices.is_cpu:
        return data.select(axis, int(indices))
    return data[(slice(None),) * (axis % data.ndim) + (indices,)]


def _gemm(left: Tensor, right: Tensor, bias: Tensor | None = None, **given: Any) -> Tensor:
    left, right = left.T if given.get("transA") else left, right.T if given.get("transB") else right
    alpha, beta = given.get("alpha", 1), given.get("beta", 1)
    if bias is None:
        return alpha * (left @ right)
    return torch.addmm(bias, left, right, alpha=alpha, beta=beta)


def _pad(
    data: Tensor, pads: Sizes, value: float | None = None, mode: bytes = b"constant"
) -> Tensor:
    last_first = zip(pads[: data.ndim][::-1], pads[data.ndim :][::-1], strict=True)
    sides = [side for both in last_first for side in both]
    return torch.nn.functional.pad(data, sides, mode.decode(), value)


def _reduce(
    function: Callable[..., Tensor],
    data: Tensor,
    axes: Sizes | None = None,
    keepdims: int = 1,
    noop_with_empty_axes: int = 0,
) -> Tensor:
    if noop_with_empty_axes and not axes:
        return data
    return function(data, dim=axes or [*range(data.ndim)], keepdim=bool(keepdims))


def _reshape(data: Tensor, shape: Sizes, allowzero: int = 0) -> Tensor:
    return data.reshape(
        [size if size or allowzero else data.shape[axis] for axis, size in enumerate(shape)]
    )


def _slice(
    data: Tensor, starts: Sizes, ends: Sizes, axes: Sizes | None = None, steps: Sizes | None = None
) -> Tensor:
    index = [slice(None)] * data.ndim
    spans = map(slice, starts, ends, steps or [1] * len(starts))
    for axis, span in zip(axes or range(len(starts)), spans, strict=True):
        index[axis] = slice(*span.indices(data.shape[axis]))
    return data[tuple(index)]


def _split(
    data: Tensor, sizes: list[int] | None = None, axis: int = 0, num_outputs: int = 1
) -> tuple[Tensor, ...]:
    return data.split(sizes or -(-data.shape[axis] // num_outputs), axis)


def _unsqueeze(data: Tensor, axes: Sizes) -> Tensor:
    return reduce(Tensor.unsqueeze, sorted(axis % (data.ndim + len(axes)) for axis in axes), data)


OPERATORS: dict[str, Callable[..., Any]] = {
    "Abs": torch.abs,
    "Add": torch.add,
    "And": torch.logical_and,
    "Cast": lambda data, to, saturate=1: data.to(_TYPES[to]),
    "CastLike": lambda data, like, saturate=1: data.to(like.dtype),
    "Clip": torch.clamp,
    "Concat": lambda *parts, axis: torch.cat(parts, axis),
    "ConstantOfShape": lambda shape, value: value.reshape(()).expand(shape),
    "CumSum": lambda data, axis, exclusive=0, reverse=0: data.cumsum(axis),
    "Div": _divide,
    "Equal": torch.eq,
    "Exp": torch.exp,
    "Expand": _expand,
    "Gather": _gather,
    "Gemm": _gemm,
    "Greater": torch.gt,
    "GreaterOrEqual": torch.ge,
    "Identity": lambda data: data,
    "Less": torch.lt,
    "LessOrEqual": torch.le,
    "Log": torch.log,
    "MatMul": torch.matmul,
    "Max": lambda *parts: reduce(torch.maximum, parts),
    "Min": lambda *parts: reduce(torch.minimum, parts),
    "Mul": torch.mul,
    "Neg": torch.neg,
    "Not": torch.logical_not,
    "Pad": _pad,
    "ReduceMax": partial(_reduce, torch.amax),
    "ReduceMean": partial(_reduce, torch.mean),
    "ReduceSum": partial(_reduce, torch.sum),
    "Relu": torch.relu,
    "Reshape": _reshape,
    "Shape": lambda data, start=0, end=None: torch.tensor(data.shape[start:end], device="cpu"),
    "Sigmoid": torch.sigmoid,
    "Sign": torch.sign,
    "Slice": _slice,
    "Split": _split,
    "Sqrt": torch.sqrt,
    "Squeeze": lambda data, axes=None: data.squeeze(axes) if axes else data.squeeze(),
    "Sub": torch.sub,
    "Tanh": torch.tanh,
    "Transpose": lambda data, perm=None: data.permute(perm or [*range(data.ndim)][::-1]),
    "Unsqueeze": _unsqueeze,
    "Where": torch.where,
}
FIRST_LIST = {"ConstantOfShape": 0} | dict.fromkeys(
    (
        *("CumSum", "Expand", "Pad", "ReduceMax", "ReduceMean", "ReduceSum", "Reshape", "Slice"),
        *("Split", "Squeeze", "Unsqueeze"),
    ),
    1,
)
"""An operator's inputs from this one on are shapes or axes."""
UNSUPPORTED_ATTRIBUTES = {"exclusive", "reverse"}
"""A graph that sets one of these is refused."""
