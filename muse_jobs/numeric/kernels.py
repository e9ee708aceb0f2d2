"""Loops over ads, compiled by Numba.

A request touches tens of thousands of ads once and each of 1,000 candidates in two dozen ways. As
NumPy, that is a pass over memory and a call for every step. A kernel does it in one pass.
"""

import functools
import inspect
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numpy as np

from muse_jobs.numeric import intrinsics
from muse_jobs.numeric.arrays import Array

FunctionT = TypeVar("FunctionT", bound=Callable[..., Any])

# Sums may be reordered, so that they use vector instructions. NaN keeps its meaning.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "fastmath": {"reassoc", "contract"}}
_inner_loops: set[Callable[..., Any]] = set()
_compiling = threading.Lock()


def read_only(*arrays: Array) -> list[Array]:
    """For a tuple that a kernel takes. Within one, a writable array is of another type."""
    views = [np.ascontiguousarray(array).view() for array in arrays]
    for view in views:
        view.flags.writeable = False
    return views


def inner_loop(helper: FunctionT) -> FunctionT:
    """Marks a helper that makes no array, so that it need not count references to any.

    Counting is an atomic write at each use of an array in a tuple, and can cost more than the loop.
    """
    _inner_loops.add(helper)
    return helper


def kernel(*helpers: Callable[..., Any]) -> Callable[[FunctionT], FunctionT]:
    """Compiles a function, and the `helpers` that it calls, for the types of its first call.

    So a process that searches nothing never loads Numba, and one that has warmed up never stops to
    compile. A kernel checks no index, and may write only to an argument named `out`. Only a
    change to its own file retires the code that is cached on disk, so touch that file after you
    change a helper in another.
    """

    def decorate(function: FunctionT) -> FunctionT:
        compiled: list[Callable[..., Any]] = []

        @functools.wraps(function)
        def call(*arguments: Any) -> Any:
            if not compiled:
                with _compiling:
                    compiled[:] = compiled or [_compile(function, helpers, arguments)]
            return compiled[0](*arguments)

        return cast(FunctionT, call)

    return decorate


def _compile(
    function: Callable[..., Any],
    helpers: tuple[Callable[..., Any], ...],
    arguments: tuple[Any, ...],
) -> Callable[..., Any]:
    import numba

    intrinsics.register()
    for helper in helpers:
        _register(helper)
    dispatcher = numba.njit(**_OPTIONS, nogil=True)(function)
    with suppress(RuntimeError):  # With nowhere to write, each process compiles for itself.
        dispatcher.enable_caching()
    kinds = []
    for name, argument in zip(inspect.signature(function).parameters, arguments, strict=True):
        kind = numba.typeof(argument)
        # A mapped array is read-only, and a writable one can stand in for it.
        is_input = isinstance(kind, numba.types.Array) and name != "out"
        kinds.append(kind.copy(readonly=True) if is_input else kind)
    dispatcher.compile(tuple(kinds))
    dispatcher.disable_compile()
    return dispatcher


@functools.cache
def _register(helper: Callable[..., Any]) -> None:
    from numba.extending import register_jitable

    counting = {"_nrt": False} if helper in _inner_loops else {}
    register_jitable(**_OPTIONS, **counting, forceinline=True)(helper)
