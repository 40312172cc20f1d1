"""Arithmetic, comparison and three-valued logic on columns."""

import ast
from collections.abc import Callable
from functools import partial

import numpy as np

from hepnn.core.columns import Array, Column, Lists, Numbers, either, elementwise, innermost
from hepnn.core.errors import ExpressionError
from hepnn.features.particles import Particles, add, additive_components, lazily

_EXACT: dict[type, np.ufunc] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mod: np.mod,
    ast.FloorDiv: np.floor_divide,
    ast.Mult: np.multiply,
}
_FLOATING: dict[type, np.ufunc] = {ast.Div: np.divide, ast.Pow: np.power}
_BITWISE: dict[type, np.ufunc] = {
    ast.BitAnd: np.bitwise_and,
    ast.BitOr: np.bitwise_or,
    ast.LShift: np.left_shift,
    ast.RShift: np.right_shift,
}
_COMPARISONS: dict[type, np.ufunc] = {
    ast.Eq: np.equal,
    ast.NotEq: np.not_equal,
    ast.Lt: np.less,
    ast.LtE: np.less_equal,
    ast.Gt: np.greater,
    ast.GtE: np.greater_equal,
}


def numbers(column: Column) -> Numbers:
    if not isinstance(column, Numbers):
        hint = "; take a component, such as .pt" if "particle" in column.describe() else ""
        raise ExpressionError(f"expected a number, but got {column.describe()}{hint}")
    return column


def unknown(column: Numbers) -> Array | None:
    """The mask of missing values, or None if there is none."""
    missing = column.missing() if column.kind == "f" else column.absent
    return missing if missing is not None and missing.any() else None


def numeric(function: Callable[..., Array], *columns: Column) -> Column:
    """Apply a function of float64 arrays; the result is missing where any argument is."""

    def apply(*parts: Column) -> Column:
        values = [numbers(part) for part in parts]
        return Numbers(function(*(v.floats() for v in values)), either(*map(unknown, values)))

    return elementwise(apply, *columns)


def binary(op: ast.operator, left: Column, right: Column, format1: bool = False) -> Column:
    if all(isinstance(c, Lists) and isinstance(innermost(c), Particles) for c in (left, right)):
        raise ExpressionError(
            "arithmetic on two lists of particles is ambiguous. Merge them with [a, b], "
            "combine them with pairs(a, b), or add their totals with sum(a) + sum(b)"
        )
    return elementwise(partial(_binary, type(op), format1), left, right)


def _binary(op: type, format1: bool, left: Column, right: Column) -> Column:
    if isinstance(left, Particles) or isinstance(right, Particles):
        return _four_vector_arithmetic(op, left, right)
    a, b = numbers(left), numbers(right)
    if op in (ast.BitAnd, ast.BitOr) and a.kind == b.kind == "b":
        return _logic(op is ast.BitAnd, a, b)
    if op in _BITWISE or (op in _EXACT and a.kind in "biu" and b.kind in "biu"):
        absent = either(unknown(a), unknown(b))
        if op in (ast.Mod, ast.FloorDiv):
            absent = either(absent, np.asarray(b.data == 0))
        x, y = _whole(a), _whole(b)
        if not format1:
            return _integers(op, x, y, absent)
        x, y = x.astype(np.int64), y.astype(np.int64)
        if op is not ast.Mult or _largest(x) * _largest(y) < 2**63:
            return _with_absent(_in_int64(op, x, y), absent)
    if op is ast.Pow:  # NaN ** 0 is 1, but missing has to spread
        return numeric(np.power, a, b)
    return Numbers((_EXACT | _FLOATING)[op](a.floats(), b.floats()))


def _integers(op: type, x: Array, y: Array, absent: Array | None) -> Numbers:
    """An exact result, or a refusal."""
    if op in (ast.LShift, ast.RShift):
        absent = either(absent, np.asarray(y < 0)) if (y < 0).any() else absent
        y = np.asarray(np.clip(y, 0, 64))
    if any(_fits(op, bound(x), bound(y)) for bound in (_capacity, _largest)):
        return _with_absent(_in_int64(op, x, y), absent)
    # Python's integers are slow, but have no limit.
    x, y = x.astype(object), y.astype(object)
    if absent is not None:
        x, y = np.where(absent, 0, x), np.where(absent, 1, y)
    result = np.asarray((_EXACT | _BITWISE)[op](x, y, dtype=object), object)
    low, high = result.min(initial=0), result.max(initial=0)
    for kind in (np.int64, np.uint64):
        if np.iinfo(kind).min <= low and high <= np.iinfo(kind).max:
            return _with_absent(result.astype(kind), absent)
    raise ExpressionError(
        "these integers don't fit in 64 bits. To go on with rounded numbers, start with 1.0 * x"
    )


def _fits(op: type, x: int, y: int) -> bool:
    """Whether int64 holds operands up to these sizes, and their result."""
    if op is ast.LShift:
        return x << min(y, 64) < 2**63
    result = x * y if op is ast.Mult else x + y if op in (ast.Add, ast.Sub) else 0
    return max(x, y, result) < 2**63


def _capacity(values: Array) -> int:
    """A bound on the values that takes no pass over them."""
    return 1 << 8 * values.itemsize if values.ndim else abs(int(values))


def _largest(values: Array) -> int:
    return max(int(values.max(initial=0)), -int(values.min(initial=0)))


def _in_int64(op: type, x: Array, y: Array) -> Array:
    """So that unsigned counts can be subtracted and small types don't overflow."""
    x, y = (values.astype(np.int64, copy=False) for values in (x, y))
    return np.asarray((_EXACT | _BITWISE)[op](x, y))


def _with_absent(result: Array, absent: Array | None) -> Numbers:
    return Numbers(result, None if absent is None else absent | np.zeros_like(result, bool))


def _whole(column: Numbers) -> Array:
    if column.kind in "biu":
        return column.data
    values = np.nan_to_num(column.floats())
    if (values != np.rint(values)).any():
        raise ExpressionError("&, |, ~, << and >> need conditions or whole numbers")
    return np.asarray(values.astype(np.int64))


def _four_vector_arithmetic(op: type, left: Column, right: Column) -> Column:
    if isinstance(left, Particles) and isinstance(right, Particles):
        if op in (ast.Add, ast.Sub):
            return add(left, right, 1 if op is ast.Add else -1)
    elif op is ast.Mult or (op is ast.Div and isinstance(left, Particles)):
        particle, number = (left, right) if isinstance(left, Particles) else (right, left)
        assert isinstance(particle, Particles)
        factor = numbers(number).floats() ** (1 if op is ast.Mult else -1)
        names = additive_components(particle)
        return Particles(len(particle), lazily(names, lambda n: Numbers(particle[n] * factor)))
    raise ExpressionError(
        "particles can be added to each other or scaled by a number; "
        "for anything else take a component, such as .pt"
    )


def compare(op: ast.cmpop, left: Column, right: Column) -> Column:
    def apply(first: Column, second: Column) -> Column:
        a, b = numbers(first), numbers(second)
        if (a.kind == "U") != (b.kind == "U"):
            blank = (b if a.kind == "U" else a).missing()
            if blank.all():  # a column with no values has no type
                return Numbers(np.zeros_like(blank), blank)
            raise ExpressionError("text is compared with a number")
        x, y = (a.operand(), b.floats()) if "f" in (a.kind, b.kind) else (a.data, b.data)
        result = np.asarray(_COMPARISONS[type(op)](x, y))
        absent = either(unknown(a), unknown(b))
        return Numbers(result, None if absent is None else np.broadcast_to(absent, result.shape))

    return elementwise(apply, left, right)


def logic(both: bool, left: Column, right: Column) -> Column:
    """`and` if `both`, else `or`."""
    return elementwise(partial(_logic, both), left, right)


def _logic(both: bool, left: Column, right: Column) -> Column:
    a, b = numbers(left), numbers(right)
    value = np.asarray(a.true() & b.true() if both else a.true() | b.true())
    absent = either(unknown(a), unknown(b))
    if absent is None:
        return Numbers(value)
    decided = _false(a) | _false(b) if both else value
    return Numbers(value, np.asarray(absent & ~decided))


def _false(column: Numbers) -> Array:
    return np.asarray(~(column.true() | column.missing()))


def logical_not(column: Column) -> Column:
    return elementwise(lambda c: Numbers(~numbers(c).true(), unknown(numbers(c))), column)


def invert(column: Column, format1: bool) -> Column:
    """NumPy's ~: `not` for a condition, and the bitwise complement of an integer."""
    if numbers(innermost(column)).kind == "b":
        return logical_not(column)
    whole = elementwise(lambda c: Numbers(_whole(numbers(c)), unknown(numbers(c))), column)
    return binary(ast.Sub(), Numbers(-1), whole, format1)
