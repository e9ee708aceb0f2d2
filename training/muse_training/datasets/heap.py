"""Giving freed memory back to the system."""

import ctypes
from contextlib import suppress


def trim_heap() -> None:
    """glibc keeps what many small arrays held, and takes new memory for each large one."""
    with suppress(AttributeError):
        ctypes.CDLL(None).malloc_trim(0)
