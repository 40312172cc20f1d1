"""Flags that are stored as numbers, where they could also be read as bits or as indices.

The reading follows from the types and the text, so that it is the same in every chunk.
"""

import ast
import re
from collections.abc import Callable

from hepnn.core.columns import Array, Column, Lists, Numbers, elementwise, innermost
from hepnn.core.errors import ExpressionError
from hepnn.expressions.operators import binary, invert, logic, logical_not, numbers

_INDEX_NAME = re.compile(
    r"idx|inde?x|indices|(^|(?<!is)(?<!has)[._])((mother|parent|daughter|link)s?\d?|[md][12])$",
    re.IGNORECASE,
)


class _BitTest(Numbers):
    """Such as `id & 2`: true where it is 2, so it shares no bit with a flag that is 1."""

    def take(self, index: Array) -> Numbers:
        taken = super().take(index)
        return _BitTest(taken.data, taken.absent)


def _is_literal(node: ast.expr) -> bool:
    return not any(isinstance(part, ast.Name) for part in ast.walk(node))


def inverted(node: ast.expr) -> ast.expr | None:
    """The x of ~x. ROOT's !x is parsed as ~+x, and doesn't count."""
    match node:
        case ast.UnaryOp(op=ast.Invert(), operand=ast.UnaryOp(op=ast.UAdd())):
            return None
        case ast.UnaryOp(op=ast.Invert(), operand=operand):
            return operand
    return None


def _is_condition(column: Column) -> bool:
    return numbers(innermost(column)).kind == "b"


def complement(node: ast.expr, column: Column) -> Column:
    """~ on its own. In NumPy and in ROOT, ~0 and ~1 are both true, which no cut means."""
    values = numbers(innermost(column))
    if values.kind == "b" or _is_literal(node):
        return invert(column, format1=False)
    # A branch's default, and a column with no values, are floats whatever they stand for.
    if values.kind == "f" and (
        values.data in (0, 1) if values.constant else values.missing().all()
    ):
        return logical_not(column)
    text = ast.unparse(node) if isinstance(node, ast.Name | ast.Attribute) else "x"
    raise ExpressionError(
        f"~ of a number flips its bits, so it is true for 1 as well as for 0. Write 'not {text}' "
        f"or '{text} == 0'. To clear bits, write flags & ~mask"
    )


def both(left: ast.expr, right: ast.expr, value: Callable[[ast.expr], Column]) -> Column:
    """left & right: `and` if either is a condition, and else the bits that they share."""
    operands = [(value(inverted(node) or node), inverted(node)) for node in (left, right)]
    if any(_is_condition(column) for column, _ in operands):
        return logic(True, *(logical_not(c) if negated else c for c, negated in operands))
    # A ~ goes to the right. Of two, the one that stays on the left has to stand on its own.
    operands.sort(key=lambda operand: (not _is_literal(operand[1])) + 1 if operand[1] else 0)
    (a, alone), (b, negated) = operands
    if alone:
        a = complement(alone, a)
    x, y = numbers(innermost(a)), numbers(innermost(b))
    if (isinstance(x, _BitTest) or isinstance(y, _BitTest)) and not (x.constant or y.constant):
        raise ExpressionError(
            "& between a test of bits and another number is ambiguous. For both to hold, write "
            "'and', or (x & 2) != 0. For the bits that they share, put the mask last: a & b & 2"
        )
    shared = binary(ast.BitAnd(), a, b)
    if negated:  # the complement itself may not fit in 64 bits
        whole = binary(ast.BitOr(), a, Numbers(0))
        return binary(ast.Sub(), whole, shared)
    if x.constant != y.constant and (x if x.constant else y).data > 1:
        return elementwise(lambda c: _BitTest(numbers(c).data, c.absent), shared)
    return shared


def power(base: Column, exponent: Column) -> Column:
    if all(isinstance(c := innermost(x), Numbers) and c.kind == "b" for x in (base, exponent)):
        raise ExpressionError("^ is a power. For one condition or the other, write (a) != (b)")
    return binary(ast.Pow(), base, exponent)


def _names_indices(node: ast.expr) -> bool:
    match node:
        case ast.Name(id=name) | ast.Attribute(attr=name):
            return bool(_INDEX_NAME.search(name))
        case ast.Subscript(value=owner):
            return _names_indices(owner)
        case ast.BinOp(op=ast.Add() | ast.Sub(), left=left, right=right):
            return _names_indices(left) or _names_indices(right)
        case ast.List() | ast.Call(func=ast.Name(id="int")):
            return True
    return False


def check_index(node: ast.expr, index: Column) -> None:
    """A list of numbers in brackets may be indices or a flag for each element."""
    values = innermost(index)
    if not (isinstance(index, Lists) and isinstance(values, Numbers)) or values.kind == "b":
        return
    untyped = values.kind == "f" and not len(values)
    if not untyped and not _names_indices(node):
        raise ExpressionError(
            "the numbers in [] could be flags or indices. To keep the flagged elements, write "
            "list[flag != 0] or list[(flags & 2) != 0]. For indices, write list[int(x)]"
        )
