"""Awkward and NumPy arrays to columns, and back."""

from typing import Any

import awkward as ak
import numpy as np

from hepnn.core.columns import Column, Lists, Numbers
from hepnn.core.errors import InputError


def to_column(array: Any) -> Column:
    """Numbers, text or nested lists of them; None becomes missing."""
    if type(array) is np.ndarray and array.dtype.kind in "biufU":
        if array.ndim == 1:
            return Numbers(array)
        inner = to_column(array.reshape(len(array) * array.shape[1], *array.shape[2:]))
        return Lists(np.arange(len(array) + 1) * array.shape[1], inner)
    if isinstance(array, np.ndarray) and array.dtype.kind == "O":
        array = array.tolist()
    return _from_layout(array if isinstance(array, ak.contents.Content) else ak.to_layout(array))


def _from_layout(layout: Any) -> Column:
    plain = not layout.parameter("__array__")
    if (
        plain
        and layout.is_numpy
        and type(layout.data) is np.ndarray
        and layout.dtype.kind in "biuf"
    ):
        return to_column(layout.data)
    if plain and isinstance(layout, ak.contents.ListOffsetArray):
        offsets = np.asarray(layout.offsets.data, np.int64)
        if offsets[0] == 0 and offsets[-1] == layout.content.length:  # as readers give them
            return Lists(offsets, _from_layout(layout.content))
    if layout.is_unknown:
        return Numbers(np.zeros(layout.length))
    if layout.is_option:
        present = layout.mask_as_bool(valid_when=True)
        return _from_layout(layout.project()).take(np.where(present, np.cumsum(present) - 1, -1))
    if layout.is_indexed:
        return _from_layout(layout.project())
    if layout.parameter("__array__") in ("string", "bytestring"):
        return Numbers(np.array(layout.to_list(), dtype=str))
    if layout.is_numpy and layout.dtype.kind in "biuf":
        return to_column(np.asarray(ak.to_numpy(layout)))
    if layout.is_list:
        lists = layout.to_ListOffsetArray64(True)
        offsets = np.asarray(lists.offsets)
        return Lists(offsets, _from_layout(lists.content[: offsets[-1]]))
    raise InputError(f"it holds {layout.form.type}, not numbers or lists of numbers")


def to_awkward(column: Column) -> Any:
    """An awkward array; a missing number becomes NaN, or None beside text or large integers."""
    if isinstance(column, Lists):
        content = ak.to_layout(to_awkward(column.content))
        return ak.Array(ak.contents.ListOffsetArray(ak.index.Index64(column.offsets), content))
    assert isinstance(column, Numbers)
    if column.absent is None:
        return ak.Array(column.data)
    # Large integers would lose digits as floats.
    floats = None if column.kind == "U" else with_type(column, np.dtype(np.float64))
    return ak.mask(column.data, ~column.absent) if floats is None else ak.Array(floats.data)


def with_type(values: Numbers, dtype: np.dtype[Any]) -> Numbers | None:
    """The same values in another type, or None if any of them would change."""
    data, is_text = values.data, dtype.kind == "U"
    if data.dtype == dtype or (is_text and values.kind == "U"):
        return values
    if (absent := values.missing()).all():
        return Numbers(np.zeros(data.shape, dtype), absent)
    if is_text or values.kind == "U":
        return None
    with np.errstate(all="ignore"):
        cast = data.astype(dtype)
        # There and back misses a changed sign, and a comparison as floats the last digits.
        same = (cast.astype(data.dtype) == data) & (cast == data)
    return Numbers(cast, absent if absent.any() else None) if (same | absent).all() else None


def leaf_paths(form: Any) -> list[tuple[str, ...]]:
    """The path of fields to each leaf of an awkward form."""
    if form.is_record:
        return [(name, *path) for name in form.fields for path in leaf_paths(form.content(name))]
    nested = form.is_list or form.is_option or form.is_indexed
    return leaf_paths(form.content) if nested else [()]


def as_plain_array(column: Column) -> Any:
    """NumPy for one number in each row, and awkward for lists."""
    return column.data if isinstance(column, Numbers) else to_awkward(column)
