"""Loops over ads, compiled by Numba.

A request touches each of some 30,000 ads once and each of 1,000 candidates in two dozen ways. As
NumPy, that is a pass over memory and a call for every step. A kernel does it in one pass.
"""

import functools
import inspect
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

FunctionT = TypeVar("FunctionT", bound=Callable[..., Any])

# Sums may be reordered, so that they use vector instructions. NaN keeps its meaning.
_ARITHMETIC = {"reassoc", "contract"}
_compiling = threading.Lock()


def kernel(*helpers: Callable[..., Any]) -> Callable[[FunctionT], FunctionT]:
    """Compiles a function, and the `helpers` that it calls, for the types of its first call.

    So a process that searches nothing never loads Numba, and one that has warmed up never stops to
    compile. A kernel checks no index, and may write only to an argument named `out`. Keep
    helpers in its file, since only a change to that file retires the code that is cached on disk.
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
    from numba.extending import register_jitable

    options: dict[str, Any] = {"error_model": "numpy", "fastmath": _ARITHMETIC}
    for helper in helpers:
        register_jitable(**options, forceinline=True)(helper)
    dispatcher = numba.njit(**options, nogil=True)(function)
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
