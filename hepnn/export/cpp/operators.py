"""Arithmetic, comparison, logic and indexing, as C++."""

import ast
from collections.abc import Callable
from functools import partial

from hepnn.export.cpp.code import Code, integer, let, loop
from hepnn.export.cpp.values import (
    List,
    Number,
    Particle,
    Value,
    elementwise,
    innermost,
    list_of,
    matched_up,
    number,
    particle,
    pick,
    within,
)
from hepnn.expressions.indexing import whole_number
from hepnn.features.particles import View, additive_components, lazily

_FLOATING: dict[type, str] = {
    ast.Add: "{} + {}",
    ast.Sub: "{} - {}",
    ast.Mult: "{} * {}",
    ast.Div: "{} / {}",
    ast.Mod: "modulo({}, {})",
    ast.FloorDiv: "floor_divide({}, {})",
    ast.Pow: "power({}, {})",
}
_EXACT: dict[type, str] = {
    ast.Add: "exact({} + {})",
    ast.Sub: "exact({} - {})",
    ast.Mult: "exact({} * {})",
    ast.Mod: "exact(modulo({}, {}))",
    ast.FloorDiv: "{1} == 0 ? missing : exact(floor_divide({0}, {1}))",
}
_BITWISE: dict[type, str] = {
    ast.BitAnd: "bits_and({}, {})",
    ast.BitOr: "bits_or({}, {})",
    ast.LShift: "shift_left({}, {})",
    ast.RShift: "shift_right({}, {})",
}
_COMPARISONS: dict[type, str] = {
    ast.Eq: "==",
    ast.NotEq: "!=",
    ast.Lt: "<",
    ast.LtE: "<=",
    ast.Gt: ">",
    ast.GtE: ">=",
}


def numeric(template: str, *values: Value) -> Value:
    """A function of doubles, which is missing where any of them is."""
    if len(values) > 1:
        operands = ", ".join(f"{{{k}}}" for k in range(len(values)))
        template = f"is_missing({operands}) ? missing : {template}"
    return elementwise(lambda *x: Number(let(template, *(number(v).double for v in x))), *values)


def binary(op: type, left: Value, right: Value) -> Value:
    return elementwise(partial(_binary, op), left, right)


def _binary(op: type, left: Value, right: Value) -> Value:
    if isinstance(left, Particle) and isinstance(right, Particle):
        return add(left, right, op)
    if isinstance(left, Particle) or isinstance(right, Particle):
        vector, scale = (left, right) if isinstance(left, Particle) else (right, left)
        factor, own = number(scale).double, particle(vector)
        factor = factor if op is ast.Mult else 1 / factor
        return Particle(lazily(additive_components(own), lambda name: Number(own[name] * factor)))
    a, b = number(left), number(right)
    if op in (ast.BitAnd, ast.BitOr) and a.kind == b.kind == "b":
        return logic(op is ast.BitAnd, a, b)
    if op in _BITWISE or (op in _EXACT and "f" not in (a.kind, b.kind)):
        x, y = (let("Integer({})", each.code) for each in (a, b))
        return Number(let((_EXACT | _BITWISE)[op], x, y), "i")
    return Number(let(_FLOATING[op], a.double, b.double))


def add(first: Particle, second: Particle, op: type = ast.Add) -> Particle:
    """The sum, or the difference, of four-vectors. Charges add too."""

    def combined(part: Callable[[Particle], Value]) -> Value:
        return Number(let(_FLOATING[op], *(number(part(p)).double for p in (first, second))))

    names = additive_components(first, second)
    components = lazily(names, lambda name: combined(lambda p: p.quantity(name)))
    charge = {"charge": lambda: combined(lambda p: p.field("charge"))}
    fields = charge if first.charged and second.charged else {}
    return Particle(components, fields, View(genvector=first.view.genvector))


def compare(op: type, left: Value, right: Value) -> Value:
    def apply(first: Value, second: Value) -> Value:
        a, b = number(first), number(second)
        x, y = (a.double, b.double) if "f" in (a.kind, b.kind) else (a.code, b.code)
        template = f"is_missing({{0}}, {{1}}) ? missing : double({{0}} {_COMPARISONS[op]} {{1}})"
        return Number(let(template, x, y), "b")

    return elementwise(apply, left, right)


def _condition(template: str, *values: Value) -> Value:
    return elementwise(lambda *x: Number(let(template, *(number(v).code for v in x)), "b"), *values)


def logic(both: bool, left: Value, right: Value) -> Value:
    return _condition("both({}, {})" if both else "either({}, {})", left, right)


def logical_not(value: Value) -> Value:
    return _condition("negated({})", value)


def complement(value: Value) -> Value:
    """The other bits of an integer, as the right side of & takes them."""
    return elementwise(lambda x: Number(let("-1 - Integer({})", number(x).code), "i"), value)


def where(condition: Value, chosen: Value, otherwise: Value) -> Value:
    if isinstance(condition, Number) and condition.constant is not None:
        return chosen if condition.constant.true() else otherwise
    if isinstance(condition, List) or isinstance(chosen, List) != isinstance(otherwise, List):
        return elementwise(where, condition, chosen, otherwise)
    which = let("is_missing({0}) ? -1 : int({0} == 0)", number(condition).code)
    return pick(which, [chosen, otherwise])


def size_of(value: Value) -> int:
    """A constant that counts: an index, a slice's limit or a size."""
    constant = number(value).constant
    assert constant is not None
    return whole_number(constant)


def select(value: Value, index: Value) -> Value:
    """value[index]."""
    lists, inner = list_of(value), number(innermost(index))
    if inner.kind == "b":
        return _masked(lists, index)
    if inner.constant is not None:
        place = integer(size_of(inner))
        return lists.at(place if size_of(inner) >= 0 else let("{} + {}", lists.size, place))
    return elementwise(lambda each: lists.at(number(each).code), index)


def _masked(lists: List, mask: Value) -> Value:
    size = matched_up(lists, mask)
    if isinstance(mask, List) and isinstance(mask.content, List):
        return List(size, lambda i: _masked(list_of(lists[i]), mask[i]), lists.absent)
    return lists.reordered(loop("filter({}, {})", size, lambda i: number(within(mask, i)).holds))


def sliced(value: Value, start: Value | None, stop: Value | None) -> Value:
    lists = list_of(value)

    def limit(bound: Value | None, default: Code) -> Code:
        if bound is None:
            return default
        return let("slice_limit({}, {})", integer(size_of(bound)), lists.size)

    first, last = limit(start, integer(0)), limit(stop, lists.size)
    size = let("std::max({} - {}, 0)", last, first)
    return List(size, lambda i: lists[let("{0} < 0 ? -1 : {0} + {1}", i, first)], lists.absent)
