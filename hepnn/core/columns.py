"""Columns of numbers and of lists, as flat NumPy arrays.

Expressions run on these rather than on awkward arrays, whose cost per operation would
dominate the scoring of small chunks, and whose option types aren't three-valued.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hepnn.core.errors import ExpressionError

Array = NDArray[Any]


class Column(ABC):
    """One value for each row. `absent` marks the rows whose value is missing."""

    absent: Array | None

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def take(self, index: Array) -> "Column":
        """The rows at `index`. A negative index gives a missing value."""

    @abstractmethod
    def describe(self) -> str:
        """What each row holds, for messages."""

    def missing(self) -> Array:
        return np.zeros(len(self), bool) if self.absent is None else self.absent

    def _absent_at(self, index: Array) -> Array | None:
        absent = index < 0
        if self.absent is not None:
            absent |= gather(self.absent, index)
        return absent if absent.any() else None


class Numbers(Column):
    """Numbers, booleans or text. Floats mark a missing value as NaN, the rest in `absent`.

    Data with no dimension is a constant, which stands for any number of rows.
    """

    def __init__(self, data: Any, absent: Array | None = None) -> None:
        self.data: Array = np.asarray(data)
        if absent is not None and self.data.shape != absent.shape:
            self.data, absent = np.broadcast_arrays(self.data, absent)
        if absent is not None and self.kind == "f":
            self.data, absent = np.where(absent, np.nan, self.data), None
        self.absent = absent

    def __len__(self) -> int:
        return len(self.data)

    @property
    def kind(self) -> str:
        return self.data.dtype.kind

    @property
    def constant(self) -> bool:
        return self.data.ndim == 0

    def describe(self) -> str:
        return "text" if self.kind == "U" else "a number"

    def take(self, index: Array) -> "Numbers":
        if self.constant:
            return self
        values, absent = gather(self.data, index), self._absent_at(index)
        if absent is None or self.kind != "f":
            return Numbers(values, absent)
        values[np.flatnonzero(absent)] = np.nan
        return Numbers(values)

    def missing(self) -> Array:
        if self.kind == "f":
            return np.asarray(np.isnan(self.data))
        return np.zeros(self.data.shape, bool) if self.absent is None else self.absent

    def floats(self) -> Array:
        """The values in float64, NaN where missing."""
        if self.kind == "U":
            raise ExpressionError("text can only be compared, with ==, != or in")
        values = self.data.astype(np.float64, copy=False)
        return values if self.absent is None else np.where(self.absent, np.nan, values)

    def operand(self) -> Array:
        """Like `floats`, without the copy, for a comparison with float64."""
        return self.data if self.kind == "f" else self.floats()

    def true(self) -> Array:
        """Where the value is known and not zero."""
        if self.kind == "b" and self.absent is None:
            return self.data
        return np.asarray(np.abs(self.floats()) > 0)


class Lists(Column):
    """A list for each row: row i holds content[offsets[i]:offsets[i + 1]]."""

    def __init__(self, offsets: Array, content: Column, absent: Array | None = None) -> None:
        self.offsets = offsets
        self.content = repeated(content, int(offsets[-1]))
        self.absent = absent
        self._elements: dict[int, Column] = {}

    @classmethod
    def from_counts(cls, counts: Array, content: Column, absent: Array | None = None) -> "Lists":
        return cls(offsets_of(counts), content, absent)

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def describe(self) -> str:
        inner = self.content.describe()
        return "a list of lists" if "list" in inner else f"a list of {inner.split()[-1]}s"

    @cached_property
    def counts(self) -> Array:
        return np.diff(self.offsets)

    @cached_property
    def rows(self) -> Array:
        """The row that each element belongs to."""
        return np.repeat(np.arange(len(self)), self.counts)

    @cached_property
    def positions(self) -> Array:
        """Each element's place in its list."""
        return np.asarray(np.arange(self.offsets[-1]) - self.offsets[self.rows])

    def holding(self, content: Column) -> "Lists":
        """Lists of the same lengths with other elements."""
        lists = Lists(self.offsets, content, self.absent)
        lists.__dict__ = self.__dict__ | lists.__dict__  # shares the cached index arrays
        return lists

    def take(self, index: Array) -> "Lists":
        counts = np.where(index < 0, 0, gather(self.counts, index))
        elements = spans(gather(self.offsets[:-1], index), counts)
        return Lists.from_counts(counts, self.content.take(elements), self._absent_at(index))

    def keep(self, mask: Array) -> "Lists":
        """The elements where the flat `mask` is true."""
        kept = self.content.take(np.flatnonzero(mask))
        return Lists(true_before(mask, self.offsets), kept, self.absent)

    def at(self, position: int) -> Column:
        """One element of each list, counted from the end if negative."""
        if position not in self._elements:  # kept, so that jets[0].px is worked out once
            index = (self.offsets[:-1] if position >= 0 else self.offsets[1:]) + position
            exists = self.counts > max(position, ~position)
            self._elements[position] = self.content.take((index + 1) * exists - 1)
        return self._elements[position]

    def locate(self, rows: Array, positions: Array) -> Array:
        """The flat index of a position in the list of each of `rows`; -1 if it has none such."""
        valid = (positions >= 0) & (positions < self.counts[rows])
        flat = self.offsets[rows] + np.where(valid, positions, 0).astype(np.int64)
        return np.where(valid, flat, -1)

    def descending(self, key: Array) -> Array:
        """The flat order that sorts each list by `key`, highest first and missing last."""
        disordered = ~(key[1:] <= key[:-1]) & (self.rows[1:] == self.rows[:-1])
        order = np.arange(len(key))
        if disordered.any():  # most collections come sorted
            unsorted = np.zeros(len(self), bool)
            unsorted[self.rows[1:][disordered]] = True
            starts, counts = self.offsets[:-1][unsorted], self.counts[unsorted]
            # Lists of one length sort as a matrix, several times as fast as all in one array.
            for count in np.unique(counts):
                first = starts[counts == count, None]
                places = first + np.arange(count)
                order[places] = first + np.argsort(-key[places], axis=1, kind="stable")
        return order

    def reduce(self, ufunc: np.ufunc, values: Array, empty: Any) -> Array:
        """Fold each list's part of the flat `values` with `ufunc`."""
        if ufunc is np.add and values.dtype.kind == "f":
            return np.bincount(self.rows, values, len(self)).astype(np.float64, copy=False)
        result = np.full(len(self), empty, values.dtype)
        filled = np.flatnonzero(self.counts)
        result[filled] = ufunc.reduceat(values, self.offsets[filled])
        return result


def gather(values: Array, index: Array) -> Array:
    """values[index], with an arbitrary value where the index is negative."""
    if len(values) == 0:
        return np.zeros((len(index), *values.shape[1:]), values.dtype)
    return values.take(index, axis=0, mode="clip")


def chained(first: Array, second: Array) -> Array:
    """The index that takes at `first` and then at `second`."""
    both, absent = gather(first, second), second < 0
    return np.where(absent, -1, both) if absent.any() else both


def offsets_of(counts: Array) -> Array:
    offsets = np.zeros(len(counts) + 1, np.int64)
    np.cumsum(counts, out=offsets[1:])
    return offsets


def true_before(mask: Array, places: Array) -> Array:
    """How many of `mask` are true before each place. Counted in words of 64 bits, because a
    running sum over all elements is slow and holds the interpreter's lock."""
    words = np.zeros(len(mask) // 64 + 1, "<u8")
    words.view(np.uint8)[: -(-len(mask) // 8)] = np.packbits(mask, bitorder="little")
    word = places >> 6
    onwards = np.bitwise_count(words.take(word) >> (places & 63).astype(np.uint64))
    return np.asarray(np.cumsum(np.bitwise_count(words), dtype=np.int64).take(word) - onwards)


def spans(starts: Array, counts: Array) -> Array:
    """The ranges [start, start + count), joined."""
    offsets = offsets_of(counts)
    return np.asarray(np.arange(offsets[-1]) + np.repeat(starts - offsets[:-1], counts))


def has_repeats(values: Array) -> bool:
    return bool((np.diff(np.sort(values)) == 0).any())


def by_event(values: Array, events: Array | None) -> Array:
    """The sum of each event's values. Rows with equal `events` are one event; with None, each
    row is its own."""
    if events is None or (events[1:] > events[:-1]).all():
        return values
    return np.bincount(np.unique(events, return_inverse=True)[1], values)


def either(*masks: Array | None) -> Array | None:
    """The union of the masks that exist."""
    union = None
    for mask in masks:
        if mask is not None:
            union = mask if union is None else union | mask
    return union


def repeated(column: Column, rows: int) -> Column:
    """A constant as that many rows; any other column as it is."""
    if isinstance(column, Numbers) and column.constant:
        absent = None if column.absent is None else np.full(rows, column.absent)
        return Numbers(np.full(rows, column.data), absent)
    return column


def innermost(column: Column) -> Column:
    return innermost(column.content) if isinstance(column, Lists) else column


def within(lists: Lists, column: Column) -> Column:
    """`column` for each element of `lists`: lists are matched up, the rest is repeated."""
    if not isinstance(column, Lists):
        constant = isinstance(column, Numbers) and column.constant
        return column if constant else column.take(lists.rows)
    if column.offsets is not lists.offsets and not np.array_equal(column.offsets, lists.offsets):
        raise ExpressionError(
            "two lists of different lengths meet element by element. Pick one element with [0], "
            "reduce one list with sum, min or max, or use pairs or closest"
        )
    return column.content


def elementwise(function: Callable[..., Column], *columns: Column) -> Column:
    """Apply `function` to the innermost elements, broadcasting rows over lists."""
    lists = next((column for column in columns if isinstance(column, Lists)), None)
    if lists is None:
        return function(*columns)
    return lists.holding(elementwise(function, *(within(lists, column) for column in columns)))
