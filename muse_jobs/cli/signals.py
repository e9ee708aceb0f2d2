"""Ctrl-C and SIGTERM unwind the stack, so that children stop and unfinished output is removed."""

import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager

INTERRUPTED = 130
"""The exit code, as shells and Typer have it."""
_SIGNALS = signal.SIGINT, signal.SIGTERM


@contextmanager
def interruptible() -> Iterator[None]:
    """Around a whole program."""
    for number in _SIGNALS:
        signal.signal(number, _unwind)
    try:
        yield
    except BaseException as error:
        if _comes_of_interrupt(error):
            sys.exit(INTERRUPTED)
        raise
    finally:
        for number in _SIGNALS:
            signal.signal(number, signal.SIG_DFL)


@contextmanager
def handlers_lent() -> Iterator[None]:
    """Around a call to Ray, which puts in handlers of its own that exit with another code."""
    handlers = {number: signal.getsignal(number) for number in _SIGNALS}
    try:
        yield
    except SystemExit:
        raise KeyboardInterrupt from None
    finally:
        for number, handler in handlers.items():
            if signal.getsignal(number) is not handler:
                signal.signal(number, handler)


def _unwind(number: int, frame: object) -> None:
    if not _comes_of_interrupt(sys.exception()):  # A second one must not cut the clean-up short.
        raise KeyboardInterrupt


def _comes_of_interrupt(error: BaseException | None) -> bool:
    """A library that is interrupted, above all while it loads, may raise an error of its own."""
    return error is not None and (
        isinstance(error, KeyboardInterrupt)
        or _comes_of_interrupt(error.__cause__ or error.__context__)
    )
