"""Steps that Numba cannot say, written as LLVM's portable instructions.

LLVM picks the processor's own: on x86, VNNI or AVX2 multiplies and adds 16 or 32 codes at a time.
Outside a kernel each is plain NumPy, which the tests compare it with.
"""

import functools
from typing import Any

import numpy as np

from muse_jobs.numeric.arrays import Array

CACHE_LINE = 64
ROWS, WIDTH = 16, CACHE_LINE
"""The shape that `multiply_rows` takes: a cache line a row."""


def prefetch(array: Array, row: int, lines: int = 1) -> None:
    """Starts to read cache lines from a row on, so that such waits overlap. Any row is safe."""


def lowest_bit(bits: int) -> int:
    """The place of the lowest bit that is set."""
    return (bits & -bits).bit_length() - 1


def multiply_rows(codes: Array, first: int, weights: Array, out: Array) -> None:
    """`ROWS` rows of int8 from `first`, times `WIDTH` weights of int16, into int32."""
    out[:ROWS] = codes[first : first + ROWS].astype(np.int32) @ weights


def bits_at_least(
    products: Array, unit: float, spreads: Array, first: int, scale: float, least: float
) -> int:
    """A bit for each of `ROWS` products: whether it reaches `least`, with its spread added."""
    sums = np.float32(unit) * products[:ROWS] + np.float32(scale) * spreads[first : first + ROWS]
    return int((sums >= least) @ (1 << np.arange(ROWS)))


@functools.cache
def register() -> None:
    from numba import types
    from numba.cpython.unsafe.numbers import trailing_zeros
    from numba.extending import intrinsic, overload

    def type_prefetch(typing: Any, array: Any, row: Any, offset: Any) -> Any:
        return types.void(array, types.intp, types.intp), _emit_prefetch

    def type_products(typing: Any, codes: Any, first: Any, weights: Any, out: Any) -> Any:
        kinds = [(each.dtype, each.layout) for each in (codes, weights, out)]
        assert kinds == [(types.int8, "C"), (types.int16, "C"), (types.int32, "C")]
        return types.void(codes, types.intp, weights, out), _emit_products

    def type_bits(
        typing: Any, products: Any, unit: Any, spreads: Any, first: Any, scale: Any, least: Any
    ) -> Any:
        kinds = [(each.dtype, each.layout) for each in (products, spreads)]
        assert kinds == [(types.int32, "C"), (types.float32, "C")]
        real = types.float32
        return types.int64(products, real, spreads, types.intp, real, real), _emit_bits

    compare: Any = intrinsic(type_bits)
    fetch: Any = intrinsic(type_prefetch)
    multiply: Any = intrinsic(type_products)

    def fetch_lines(array: Any, row: Any, lines: Any = 1) -> None:
        for line in range(lines):
            fetch(array, row, line * CACHE_LINE)

    def inline(function: Any, body: Any) -> None:
        overload(function, jit_options={"forceinline": True}, strict=False)(lambda *kinds: body)

    count_zeros: Any = trailing_zeros
    inline(prefetch, fetch_lines)
    inline(lowest_bit, lambda bits: count_zeros(np.int64(bits)))
    inline(multiply_rows, lambda *arguments: multiply(*arguments))
    inline(bits_at_least, lambda *arguments: compare(*arguments))


def _emit_prefetch(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
    from llvmlite import ir
    from numba.core import cgutils

    array, row, offset = arguments
    array, number = context.make_array(signature.args[0])(context, builder, array), ir.IntType(32)
    offset = builder.add(builder.mul(row, builder.extract_value(array.strides, 0)), offset)
    address = cgutils.pointer_add(builder, array.data, offset, cgutils.voidptr_t)
    kind = ir.FunctionType(ir.VoidType(), [address.type, number, number, number])
    hint = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
    builder.call(hint, [address, number(0), number(3), number(1)])  # Data, to read and keep near.


def _emit_products(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
    """The rows' sums are folded together, which is a third of the work of summing each alone."""
    from llvmlite import ir

    def vector(bits: int, size: int) -> Any:
        return ir.VectorType(ir.IntType(bits), size)

    def pointer(argument: int, kind: Any) -> Any:
        array = context.make_array(signature.args[argument])(context, builder, arguments[argument])
        return builder.bitcast(array.data, kind.as_pointer())

    def add(left: Any, right: Any, *places: range) -> Any:
        masks = (ir.Constant(vector(32, len(each)), list(each)) for each in places)
        return builder.add(*(builder.shuffle_vector(left, right, mask) for mask in masks))

    wide, rows, sums = vector(32, WIDTH), pointer(0, vector(8, WIDTH)), []
    weights = builder.sext(builder.load(pointer(2, vector(16, WIDTH)), align=2), wide)
    for number in range(ROWS):
        row = builder.gep(rows, [builder.add(arguments[1], arguments[1].type(number))])
        products = builder.mul(builder.sext(builder.load(row, align=1), wide), weights)
        pairs = add(products, products, range(0, WIDTH, 2), range(1, WIDTH, 2))
        sums.append(add(pairs, pairs, range(ROWS), range(ROWS, 2 * ROWS)))
    while len(sums) > 1:
        sums = [
            add(left, right, range(0, 2 * ROWS, 2), range(1, 2 * ROWS, 2))
            for left, right in zip(sums[::2], sums[1::2], strict=True)
        ]
    builder.store(sums[0], pointer(3, vector(32, ROWS)), align=4)


def _emit_bits(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    from llvmlite import ir

    reals, numbers = ir.VectorType(ir.FloatType(), ROWS), ir.VectorType(ir.IntType(32), ROWS)

    def load(argument: int, start: Any, kind: Any) -> Any:
        array = context.make_array(signature.args[argument])(context, builder, arguments[argument])
        address = builder.bitcast(builder.gep(array.data, [start]), kind.as_pointer())
        return builder.load(address, align=4)

    def repeated(value: Any) -> Any:
        one = builder.insert_element(reals(None), value, ir.IntType(32)(0))
        return builder.shuffle_vector(one, one, numbers(None))

    _, unit, _, first, scale, least = arguments
    products = builder.fmul(builder.sitofp(load(0, first.type(0), numbers), reals), repeated(unit))
    sums = builder.fadd(products, builder.fmul(load(2, first, reals), repeated(scale)))
    bits = builder.bitcast(builder.fcmp_ordered(">=", sums, repeated(least)), ir.IntType(ROWS))
    return builder.zext(bits, ir.IntType(64))
