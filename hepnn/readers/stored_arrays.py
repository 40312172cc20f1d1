"""Rectangular arrays in a file, as in HDF5 and NumPy's formats. A second axis is a padded list."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from math import prod
from typing import Any

import numpy as np

from hepnn.core.chunk import Chunk
from hepnn.core.columns import Array, Column, Lists
from hepnn.core.conversion import to_column
from hepnn.core.errors import InputError
from hepnn.readers.base import Reader, ranges, reading

CHUNK_VALUES = 4_000_000  # of the widest array
MOST_NUMBERED = 32  # a longer last axis is an image's, and its columns get no names of their own
_FIRST_ROWS = 1000


class SlicedArray(ABC):
    """As much of h5py's Dataset as a column needs."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]

    @abstractmethod
    def __getitem__(self, rows: slice) -> Array: ...


@dataclass(frozen=True)
class StoredColumn:
    """Where a branch is in an array, which is an h5py Dataset or a `SlicedArray`."""

    array: Any
    field: str | None = None
    """Of a structured array."""
    position: int | None = None
    """On the last axis."""
    mask: "StoredColumn | None" = None
    """False in the slots that are padding."""
    convert: Callable[[Array], Column] | None = None
    refusal: str = ""
    """Why it can't be read."""

    @property
    def shape(self) -> tuple[int, ...]:
        shape = (*self.array.shape, *(self.array.dtype[self.field].shape if self.field else ()))
        return shape if self.position is None else shape[:-1]

    def values(self, start: int, stop: int, blocks: dict[object, Array]) -> Array:
        """`blocks` keeps what was read of these rows, so that an array's columns share it."""
        key = id(self.array), self.field
        if (values := blocks.get(key)) is None:
            if self.field and isinstance(self.array, SlicedArray):
                values = np.ascontiguousarray(self.array[start:stop][self.field])
            else:
                values = (self.array.fields(self.field) if self.field else self.array)[start:stop]
        if self.position is None:
            return np.asarray(values)
        blocks[key] = values
        return np.ascontiguousarray(values[..., self.position])


class StoredArrayReader(Reader):
    random_access = True

    def set_columns(self, columns: Mapping[str, StoredColumn], entries: int) -> None:
        self.columns, self.entries = columns, entries
        self.fillers: dict[str, float | None] = {}
        widest = max(prod(replace(each, position=None).shape[1:]) for each in columns.values())
        self.chunk_entries = max(CHUNK_VALUES // max(widest, 40), 1)

    def chunks(self, stop: int | None = None) -> Iterator[Chunk]:
        for first, last in ranges(self.entries or 0, stop, size=self.chunk_entries):
            read = partial(self._read, first, last, {})
            yield Chunk(str(self.source), first, last, self.columns, read)

    def _read(self, start: int, stop: int, blocks: dict[object, Array], name: str) -> Column:
        stored = self.columns[name]
        with reading(self.source, f"the array '{name}'"):
            if stored.refusal:
                raise InputError(f"'{name}' {stored.refusal}")
            if (rows := stored.shape[0]) != self.entries:
                raise InputError(f"'{name}' has {rows:,} rows, and the others {self.entries:,}")
            values = stored.values(start, stop, blocks)
            if stored.convert:
                return stored.convert(values)
            if stored.mask is None:
                return plain_column(values)
            real = stored.mask.values(start, stop, blocks) > 0
            if stored.mask.field:
                column = plain_column(values)
                assert isinstance(column, Lists)
                return column.keep(real.ravel())
            if stored.mask.array is not stored.array:
                if name not in self.fillers:
                    self.fillers[name] = self._filler(stored, stored.mask)
                if (filler := self.fillers[name]) is None:
                    return plain_column(values)
                if not (np.isnan(padding := values[~real]) | (padding == filler)).all():
                    raise InputError(
                        f"where its mask is false, '{name}' starts with only {filler:g} and has "
                        "other values later, which may be real. Pad it with one value, or rename "
                        "the mask and use it in 'where'"
                    )
            # The slots stay, since other arrays hold indices into them.
            values = values.copy()
            values[~real] = np.zeros((), values.dtype)
            return plain_column(values)

    def _filler(self, stored: StoredColumn, mask: StoredColumn) -> float | None:
        """What an array is padded with, by the first rows that have padding. None where there is
        nothing to clear, or where it may only share the mask's width, as a one-hot label does."""
        for rows in ranges(self.entries or 0, None, size=min(_FIRST_ROWS, self.chunk_entries)):
            if (real := mask.values(*rows, {}) > 0).all():
                continue
            values = stored.values(*rows, {})
            if values.dtype.kind != "f" or np.isin(values, (0, 1)).all():
                return None
            found = np.unique(values[~real])  # in which NaN comes last, and once
            alone = np.isnan(found[1:]).all() and not (values[real] == found[0]).any()
            return float(found[0]) if alone and found[0] != 0 else None
        return None


def plain_column(values: Array) -> Column:
    if values.dtype.kind == "S":
        return to_column(np.strings.decode(values, "utf-8"))
    return to_column(values.astype(values.dtype.newbyteorder("="), copy=False))


def array_columns(
    arrays: Mapping[str, Any], names: Sequence[str]
) -> tuple[dict[str, StoredColumn], int]:
    """The branches of arrays, and their number of entries. `names` is the key `columns`."""
    columns = {
        ".".join(filter(None, (name, field))) or "array": StoredColumn(array, field)
        for name, array in arrays.items()
        for field in array.dtype.names or [None]
    }
    if not columns:
        raise InputError("the file holds no arrays")
    lengths = Counter(column.shape[0] for column in columns.values())
    entries = max(lengths, key=lambda length: (lengths[length], length))
    columns |= _named(columns, names)
    columns = {name: _masked(name, columns) for name in columns}
    for name, column in list(columns.items()):
        if len(column.shape) == 3 and column.shape[2] <= MOST_NUMBERED and column.position is None:
            for k in range(column.shape[2]):
                columns.setdefault(f"{name}_{k}", replace(column, position=k))
    return columns, entries


def _named(columns: Mapping[str, StoredColumn], names: Sequence[str]) -> dict[str, StoredColumn]:
    """The last axis of an array is named `<array>.<column>`, or freely if no other has one."""
    wide = [name for name, column in columns.items() if len(column.shape) > 1]
    by_array: dict[str, list[str]] = {}
    # A model that was trained on CSV hands its `columns` to every file that it scores.
    for name in names if wide and columns.keys().isdisjoint(names) else ():
        owners = [own for own in wide if name.startswith(f"{own}.")] or wide
        if len(owners) != 1:
            raise InputError(
                f"'columns' has '{name}', and doesn't say of which array. Write <array>.{name}, "
                f"with one of: {', '.join(wide)}"
            )
        if names.count(name) > 1:
            raise InputError(f"with 'columns', several columns are called '{name}'")
        by_array.setdefault(owners[0], []).append(name)
    for array, own in by_array.items():
        if len(own) != (width := columns[array].shape[-1]):
            raise InputError(f"'columns' has {len(own)} names for '{array}', which has {width}")
    return {
        name: replace(columns[array], position=k)
        for array, own in by_array.items()
        for k, name in enumerate(own)
    }


def _masked(name: str, columns: Mapping[str, StoredColumn]) -> StoredColumn:
    """The column with the mask that stands beside it, in its group or its structured array."""
    column, stem = columns[name], name[: name.rfind(".") + 1]
    for spelling in ("valid",) if column.field else ("valid", "MASK", "mask"):
        mask = columns.get(stem + spelling)
        if mask is None or len(mask.shape) != 2 or mask.shape != column.shape[:2]:
            continue
        if bool(mask.field) == bool(column.field) and (spelling != "mask" or _marks_real(mask)):
            return replace(column, mask=mask)
    return column


def _marks_real(mask: StoredColumn) -> bool:
    """In NumPy and PyTorch a `mask` is true for the padding instead, which is at a list's end."""
    values = mask.values(0, min(_FIRST_ROWS, mask.shape[0]), {})
    steps = np.diff(values.astype(float), axis=1)
    return bool(np.isin(values, (0, 1)).all() and (steps < 0).any() and not (steps > 0).any())
