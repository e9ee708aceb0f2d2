"""A text column as codes into its sorted values, which can be looked up by hash."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from muse_jobs.numeric.arrays import Array, Integers, Mask
from muse_jobs.numeric.kernels import kernel
from muse_jobs.schema.table import Table

NO_CODES = np.empty(0, np.int64)
_FNV_BASIS, _FNV_PRIME = np.uint64(0xCBF29CE484222325), np.uint64(0x100000001B3)
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


def encoded(texts: Collection[str]) -> Array:
    return np.array([*map(str.encode, texts)], np.bytes_)


@dataclass(frozen=True)
class Labels:
    """The values are UTF-8. Unknown is empty."""

    values: Array
    codes: Integers

    @classmethod
    def of(cls, ads: Table, column: str, key: Callable[[str], str] = str) -> Self:
        return cls.of_texts(encoded([key(text or "") for text in ads.texts(column)]))

    @classmethod
    def of_texts(cls, texts: Array) -> Self:
        values, codes = np.unique(texts, return_inverse=True)
        return cls(values, codes.astype(np.int32))

    def texts(self, rows: Integers) -> Array:
        """As UTF-8 of a fixed width."""
        return self.values.take(self.codes.take(rows))

    def codes_of(self, wanted: Collection[str] | Array) -> Integers:
        """Of those that it has, in order. An array must be `encoded`."""
        if not len(wanted):
            return NO_CODES
        texts = wanted if isinstance(wanted, np.ndarray) else encoded(wanted)
        (found := _look_up(*self._table, _letters(texts))).sort()
        return found

    def rows_of(self, wanted: Collection[str] | Array) -> Integers:
        """The same, for a column whose values are all different."""
        return self._rows[self.codes_of(wanted)]

    def among(self, wanted: Collection[str], rows: Integers | slice = slice(None)) -> Mask:
        chosen = np.zeros(len(self.values), np.bool_)
        chosen[self.codes_of(wanted)] = True
        return chosen[self.codes[rows]]

    def where(self, holds: Callable[[str], bool], rows: Integers) -> Mask:
        """Tries each distinct value once."""
        chosen = np.array([holds(value.decode()) for value in self.values.tolist()], np.bool_)
        return chosen[self.codes[rows]]

    def starting_with(self, start: str, rows: Integers) -> Mask:
        bounds = np.array([start.encode(), start.encode() + b"\xff"], np.bytes_)
        first, last = np.searchsorted(self.values, bounds)
        return (first <= self.codes[rows]) & (self.codes[rows] < last)

    @cached_property
    def _table(self) -> tuple[Integers, Array]:
        return _slots(letters := _letters(self.values)), letters

    @cached_property
    def _rows(self) -> Integers:
        rows = np.empty(len(self.values), np.int32)
        rows[self.codes] = np.arange(len(self.codes))
        return rows


def _letters(texts: Array) -> Array:
    return np.ascontiguousarray(texts).view(np.uint8).reshape(len(texts), texts.itemsize)


def _first_slot(letters: Array, row: int, slots: int) -> int:
    """Padding is left out, so that a text has the same slot at any width."""
    total = _FNV_BASIS
    for place in range(letters.shape[1]):
        if letters[row, place]:
            total = (total ^ np.uint64(letters[row, place])) * _FNV_PRIME
    return int(np.int64(total * _GOLDEN >> np.uint64(32))) & (slots - 1)


def _are_equal(some: Array, row: int, others: Array, other_row: int) -> bool:
    for place in range(max(some.shape[1], others.shape[1])):
        own = some[row, place] if place < some.shape[1] else 0
        if own != (others[other_row, place] if place < others.shape[1] else 0):
            return False
    return True


@kernel(_first_slot)
def _slots(values: Array) -> Integers:
    """An open-addressed table of codes, at most half full. A free slot is -1."""
    size = 2
    while size < 2 * len(values):
        size *= 2
    slots = np.full(size, -1, np.int32)
    for code in range(len(values)):
        slot = _first_slot(values, code, size)
        while slots[slot] >= 0:
            slot = (slot + 1) & (size - 1)
        slots[slot] = code
    return slots


@kernel(_first_slot, _are_equal)
def _look_up(slots: Integers, values: Array, wanted: Array) -> Integers:
    found, count = np.empty(len(wanted), np.int64), 0
    for number in range(len(wanted)):
        slot = _first_slot(wanted, number, len(slots))
        while slots[slot] >= 0 and not _are_equal(values, slots[slot], wanted, number):
            slot = (slot + 1) & (len(slots) - 1)
        if slots[slot] >= 0:
            found[count] = slots[slot]
            count += 1
    return found[:count]
