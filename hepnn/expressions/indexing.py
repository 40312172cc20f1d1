"""Picking from lists: jets[0], jets[:2], jets[jets.pt > 30] and jets[muons.jetIdx]."""

import numpy as np

from hepnn.core.columns import Array, Column, Lists, Numbers, elementwise, innermost, within
from hepnn.core.errors import ExpressionError
from hepnn.expressions.operators import numbers


def lists_of(column: Column) -> Lists:
    if not isinstance(column, Lists):
        raise ExpressionError(f"expected a list, but got {column.describe()}")
    return column


def select(column: Column, index: Column) -> Column:
    lists = lists_of(column)
    values = numbers(innermost(index))
    if values.kind == "b":
        return _masked(lists, index)
    if values.constant:
        return lists.at(whole_number(values))
    rows = Numbers(np.arange(len(lists)))
    return elementwise(lambda row, i: linked(lists, numbers(row).data, numbers(i)), rows, index)


def linked(lists: Lists, rows: Array, index: Numbers) -> Column:
    """Element `index` of the list of each of `rows`. Files store -1 for "none": that is missing."""
    position = index.floats()
    flat = lists.locate(rows, position)
    if (position[flat >= 0] % 1).any():
        raise ExpressionError("an index must be a whole number")
    return lists.content.take(flat)


def _masked(lists: Lists, mask: Column) -> Column:
    inner = within(lists, mask)
    if isinstance(inner, Lists):
        return lists.holding(_masked(lists_of(lists.content), inner))
    return lists.keep(np.broadcast_to(numbers(inner).true(), len(lists.content)))


def sliced(column: Column, start: Column | None, stop: Column | None) -> Column:
    lists = lists_of(column)
    keep = np.ones(len(lists.content), bool)
    for bound, test in ((start, np.greater_equal), (stop, np.less)):
        if bound is not None:
            limit = whole_number(numbers(bound))
            keep &= test(lists.positions, limit if limit >= 0 else lists.counts[lists.rows] + limit)
    return lists.keep(keep)


def whole_number(value: Numbers) -> int:
    if not value.constant or value.kind not in "iu":
        raise ExpressionError("an index, a slice's limit or a size must be a whole number")
    return int(np.clip(value.data, -(2**31), 2**31))
