"""The columns of what `DataFrame.to_hdf` writes, in its fixed and its table format.

pandas reads these through PyTables, which unpickles attributes and so would run any code in a
file. Here h5py reads the arrays, and names are picked from a pickle's text without loading it.
"""

import pickletools
from functools import partial
from typing import Any

import numpy as np

from hepnn.core.columns import Array, Column, Numbers
from hepnn.core.errors import InputError
from hepnn.readers.stored_arrays import SlicedArray, StoredColumn, plain_column

_PICKLED = "holds pickled objects, which aren't loaded. Store it with format='table', or as Parquet"
_LITERALS = ("UNICODE", "STRING", "INT", "LONG", "FLOAT")
_BITFIELD = 4  # the class of HDF5 type in which PyTables stores booleans


class _Bits(SlicedArray):
    """A dataset with PyTables' booleans, which h5py can't convert, read in its stored type."""

    def __init__(self, dataset: Any) -> None:
        self.dataset, self.shape, self.dtype = dataset, dataset.shape, dataset.dtype

    def __getitem__(self, rows: slice) -> Array:
        stored, values = (
            self.dataset.id,
            np.zeros((rows.stop - rows.start, *self.shape[1:]), self.dtype),
        )
        if stored.get_type().get_size() != self.dtype.itemsize:
            raise InputError("its type isn't one that pandas writes")
        source, target = stored.get_space(), stored.get_space()
        source.select_hyperslab((rows.start, *[0] * (values.ndim - 1)), values.shape)
        target.set_extent_simple(values.shape)
        stored.read(target, source, values, stored.get_type())
        return values


def frame_columns(group: Any) -> tuple[dict[str, StoredColumn], int]:
    """The columns of one frame, with its index if that has a name, and the number of rows."""
    kind = _text(group.attrs["pandas_type"])
    if kind in ("frame_table", "series_table"):
        named, rows = _table(group), len(group["table"])
    elif kind == "frame" and _text(group.attrs["axis0_variety"]) == "regular":
        named, rows = _fixed(group)
    else:
        raise InputError("pandas' object isn't a DataFrame with one level of column names")
    if not named:
        raise InputError("the DataFrame has no columns")
    repeated = "is the name of several columns"
    columns: dict[str, StoredColumn] = {}
    for name, column in named:
        columns[name] = StoredColumn(column.array, refusal=repeated) if name in columns else column
    return columns, rows


def unnamed_index(group: Any) -> StoredColumn | None:
    """The rows' labels, where they are plain integers without a name."""
    if "table" in group:
        table = group["table"]
        about, kind = _literals(group.attrs["info"]), table.attrs.get("index_kind", b"")
        named = "index_name" in about and about[about.index("index_name") + 1] is not None
        return StoredColumn(table, "index") if _text(kind) == "integer" and not named else None
    index = group.get("axis1")
    attrs = {} if index is None else index.attrs
    plain = _text(attrs.get("kind")) == "integer" and _text(attrs.get("name", b"N.")) == "N."
    return StoredColumn(index) if plain else None


def _fixed(group: Any) -> tuple[list[tuple[str, StoredColumn]], int]:
    """Columns of one dtype make a block, and each block has an array of their names."""
    levels = [key.replace("level", "label") for key in group if key.startswith("axis1_level")]
    index = group[levels[0] if levels else "axis1"]
    empty = "shape" in index.attrs  # HDF5 then holds a placeholder
    named = []
    for key in levels or ["axis1"]:
        values = group[key.replace("label", "level")]
        if (name := _text(values.attrs.get("name", b"N."))) != "N.":  # a pickled None
            convert = partial(_categories, values) if levels else None
            named.append((name, _block_column(group[key], None, empty, values, convert)))
    for block in range(int(group.attrs["nblocks"])):
        items, values = group[f"block{block}_items"], group[f"block{block}_values"]
        if items.dtype.kind == "O":
            raise InputError("the columns' names are pickled objects; make them all strings")
        for k, name in enumerate(items[:]):
            position = k if values.ndim == 2 else None
            named.append((_text(name), _block_column(values, position, empty, values)))
    return named, 0 if empty else len(index)


def _block_column(
    array: Any, position: int | None, empty: bool, values: Any, convert: Any = None
) -> StoredColumn:
    if empty:
        return StoredColumn(np.zeros(0))
    if values.dtype.kind == "O":
        return StoredColumn(array, refusal=_PICKLED)
    if array.id.get_type().get_class() == _BITFIELD:
        array, convert = _Bits(array), _booleans
    return StoredColumn(array, position=position, convert=convert)


def _table(group: Any) -> list[tuple[str, StoredColumn]]:
    """One structured array, each field of which is a column or a block of them."""
    table = group["table"]
    named: list[tuple[str | None, StoredColumn]] = []
    about = _literals(group.attrs["info"])
    if "index_name" in about and (name := about[about.index("index_name") + 1]) is not None:
        named.append((name, StoredColumn(table, "index")))
    for field in table.dtype.names[1:]:
        names, shape = _literals(table.attrs[f"{field}_kind"]), table.dtype[field].shape
        if len(names) != (shape[0] if shape else 1):
            raise InputError("the columns' names aren't plain strings or numbers")
        is_bool = _text(table.attrs[f"{field}_dtype"]) == "bool"
        array = _Bits(table) if is_bool else table
        convert: Any = _booleans if is_bool else None
        if _text(table.attrs.get(f"{field}_meta", b"")) == "category":
            convert = partial(_categories, group[f"meta/{field}/meta/table"].fields("values"))
        for k, name in enumerate(names):
            column = StoredColumn(array, field, k if shape else None, convert=convert)
            named.append((name, column))
    return [(str(name), column) for name, column in named]


def _literals(pickled: Any) -> list[str | None]:
    """The strings, numbers and Nones that a pickle spells out, in order."""
    found: list[str | None] = []
    memo: dict[Any, list[str | None]] = {}
    last: list[str | None] = []
    for code, argument, _ in pickletools.genops(bytes(pickled)):
        if code.name.endswith("PUT"):
            memo[argument] = last
            continue
        if code.name.endswith("GET"):
            last = memo[argument]
        elif code.name == "NONE" or any(word in code.name for word in _LITERALS):
            last = [None if argument is None else str(argument)]
        else:
            last = []
        found += last
    return found


def _text(value: Any) -> str:
    return value.decode() if isinstance(value, bytes) else str(value)


def _booleans(values: Array) -> Column:
    return Numbers(values.astype(bool))


def _categories(stored: Any, codes: Array) -> Column:
    """A negative code is a missing value."""
    return plain_column(stored[:]).take(codes.astype(np.int64))
