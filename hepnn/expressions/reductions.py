"""Functions that turn each innermost list into one value."""

from collections.abc import Callable

import numpy as np

from hepnn.core.columns import Column, Lists, Numbers, elementwise, innermost
from hepnn.core.errors import ExpressionError
from hepnn.expressions.indexing import select
from hepnn.expressions.operators import logical_not, numbers, unknown
from hepnn.features.combinatorics import as_lists, summed
from hepnn.features.particles import Particles


def over_lists(reduction: Callable[[Lists], Column]) -> Callable[[Column], Column]:
    """Apply a reduction to the innermost lists. A single value counts as a list of one."""

    def apply(column: Column) -> Column:
        if isinstance(column, Lists) and isinstance(column.content, Lists):
            return column.holding(apply(column.content))
        if isinstance(column, Numbers) and column.constant:
            return Numbers(numbers(apply(Numbers(column.data[None]))).data[0])
        lists = as_lists(column)
        result = reduction(lists)
        if lists.absent is None:
            return result
        return result.take(np.where(lists.absent, -1, np.arange(len(lists))))

    return apply


@over_lists
def length(lists: Lists) -> Column:
    return Numbers(lists.counts)


@over_lists
def count(lists: Lists) -> Column:
    if isinstance(lists.content, Numbers) and lists.content.kind == "b":
        return Numbers(lists.reduce(np.add, lists.content.true().astype(np.int64), 0))
    return Numbers(lists.counts)


def refuse_flags(column: Column) -> None:
    """Flags are stored as booleans, integers or floats, and `count` mustn't depend on which."""
    values = innermost(column)
    if isinstance(column, Lists) and isinstance(values, Numbers) and values.kind in "iuf":
        zero, one = values.data == 0, values.data == 1
        if values.kind != "f" or (
            zero.any() and one.any() and (zero | one | values.missing()).all()
        ):
            raise ExpressionError(
                "count of numbers that may be flags is ambiguous. Write count(x != 0) for those "
                "that are set, or len(x) for all"
            )


@over_lists
def total(lists: Lists) -> Column:
    content = lists.content
    if isinstance(content, Particles):
        return summed(lists)
    return Numbers(lists.reduce(np.add, numbers(content).floats(), 0))


@over_lists
def product(lists: Lists) -> Column:
    return Numbers(lists.reduce(np.multiply, numbers(lists.content).floats(), 1))


@over_lists
def mean(lists: Lists) -> Column:
    return Numbers(lists.reduce(np.add, numbers(lists.content).floats(), 0) / lists.counts)


def extreme(ufunc: np.ufunc, empty: float) -> Callable[[Column], Column]:
    return over_lists(
        lambda lists: Numbers(lists.reduce(ufunc, numbers(lists.content).floats(), empty))
    )


@over_lists
def any_true(lists: Lists) -> Column:
    values = numbers(lists.content)
    found = lists.reduce(np.logical_or, values.true(), False)
    absent = unknown(values)
    if absent is None:
        return Numbers(found)
    return Numbers(found, lists.reduce(np.logical_or, absent, False) & ~found)


def extreme_if(ufunc: np.ufunc) -> Callable[[Column, Column], Column]:
    """ROOT's MaxIf$ and MinIf$, which give 0 where no element passes."""

    def apply(values: Column, condition: Column) -> Column:
        passing = elementwise(lambda _, c: Numbers(numbers(c).true()), values, condition)
        values = elementwise(lambda v, _: v, values, condition)
        if not isinstance(values, Lists):
            raise ExpressionError("MaxIf$ and MinIf$ need a list; for one number, use where")
        return extreme(ufunc, 0.0)(select(values, passing))

    return apply


def all_true(column: Column) -> Column:
    return logical_not(any_true(logical_not(column)))
