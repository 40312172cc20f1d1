"""Walks an expression's tree over the columns that a scope provides."""

import ast
import inspect
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from functools import cache, partial, reduce
from itertools import pairwise
from types import MappingProxyType

import numpy as np

from hepnn.core.columns import Column, Lists, Numbers, innermost, repeated
from hepnn.core.errors import ExpressionError, suggestion
from hepnn.expressions import flags, indexing, operators, reductions
from hepnn.expressions.corrections import correction_function
from hepnn.expressions.functions import FUNCTIONS, canonical, where
from hepnn.expressions.parsing import parse
from hepnn.expressions.particle_functions import attribute, method
from hepnn.features.combinatorics import merge
from hepnn.features.particles import Particles

CONSTANTS = {"pi": np.pi, "true": True, "false": False, "kTRUE": True, "kFALSE": False}
OVER_INSTANCES = ("Sum$", "Length$", "Max$", "Min$", "MaxIf$", "MinIf$")
_signature = cache(inspect.signature)


class Scope(ABC):
    """The names that an expression can use, for some number of rows."""

    format1 = False
    """Whether to read expressions as a model of format 1 did when it was trained."""
    corrections: Mapping[str, str] = MappingProxyType({})
    """The content of each of the workflow's."""

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def find(self, name: str) -> Column | None:
        """The column of that name, if there is one."""

    @abstractmethod
    def names(self) -> Iterable[str]:
        """The known names, for suggestions."""

    def branch(self, name: str) -> Column | None:
        """The stored branch whose name has dots, such as Jet.PT, if there is one."""
        return None

    def __getitem__(self, name: str) -> Column:
        if (column := self.find(name)) is not None:
            return column
        if name in CONSTANTS:
            return Numbers(CONSTANTS[name])
        raise ExpressionError(f"unknown branch or name '{name}'. {self._hint(name)}")

    def _hint(self, name: str) -> str:
        names = list(self.names())
        odd = [n for n in names if n.startswith(name) and n[len(name) : len(name) + 1] in "- /("]
        return f"Did you mean `{odd[0]}`, in backticks?" if odd else suggestion(name, names)

    def evaluate(self, text: str) -> Column:
        """The value of an expression, with a row for each of this scope's."""
        try:
            with np.errstate(all="ignore"):
                return repeated(evaluate_tree(parse(text, self.format1).tree, self), len(self))
        except RecursionError:
            raise ExpressionError("names and expressions are nested too deeply") from None

    def numbers(self, text: str) -> Numbers:
        """An expression that has to give one number per row."""
        value = self.evaluate(text)
        if not isinstance(value, Numbers):
            fix = "pick one with [0], or use any, all, count, sum, min or max"
            if isinstance(value, Particles):
                fix = "take a component, such as .pt"
            raise ExpressionError(f"'{text}' is {value.describe()}, not one number; {fix}")
        return value


def evaluate_tree(node: ast.expr, scope: Scope) -> Column:
    def value(child: ast.expr) -> Column:
        return evaluate_tree(child, scope)

    match node:
        case ast.Name(id=name):
            return scope[name]
        case ast.Constant(value=constant):
            return Numbers(constant)
        case ast.Attribute(value=owner, attr=name):
            path = dotted_name(node)
            stored = scope.branch(path) if path else None
            return attribute(value(owner), name) if stored is None else stored
        case ast.BinOp(left=left, op=ast.BitAnd(), right=right) if not scope.format1:
            return flags.both(left, right, value)
        case ast.BinOp(left=left, op=ast.Pow(), right=right) if not scope.format1:
            return flags.power(value(left), value(right))
        case ast.BinOp(left=left, op=op, right=right):
            return operators.binary(op, value(left), value(right), scope.format1)
        case ast.BoolOp(op=connective, values=terms):
            return reduce(
                partial(operators.logic, isinstance(connective, ast.And)), map(value, terms)
            )
        case (
            ast.UnaryOp(op=ast.Not(), operand=operand)
            | ast.UnaryOp(op=ast.Invert(), operand=ast.UnaryOp(op=ast.UAdd(), operand=operand))
        ):
            return operators.logical_not(value(operand))
        case ast.UnaryOp(op=ast.Invert(), operand=operand):
            if scope.format1:
                return operators.invert(value(operand), format1=True)
            return flags.complement(operand, value(operand))
        case ast.UnaryOp(op=sign, operand=operand):
            factor = Numbers(-1 if isinstance(sign, ast.USub) else 1)
            return operators.binary(ast.Mult(), factor, value(operand), scope.format1)
        case ast.Compare():
            return _comparison(node, scope)
        case ast.IfExp(test=test, body=body, orelse=otherwise):
            return where(value(test), value(body), value(otherwise))
        case ast.Subscript(value=owner, slice=ast.Slice(lower=start, upper=stop, step=None)):
            limits = (None if limit is None else value(limit) for limit in (start, stop))
            return indexing.sliced(value(owner), *limits)
        case ast.Subscript(value=owner, slice=index):
            return _select(value(owner), index, value(index), scope)
        case ast.List(elts=items) if items:
            return merge([repeated(value(item), len(scope)) for item in items])
        case ast.Call():
            return _call(node, scope)
    raise ExpressionError(f"'{ast.unparse(node)}' isn't part of the language")


def _select(lists: Column, node: ast.expr, index: Column, scope: Scope) -> Column:
    if isinstance(lists, Lists) and not scope.format1:
        flags.check_index(node, index)
    return indexing.select(lists, index)


def dotted_name(node: ast.expr) -> str | None:
    if isinstance(node, ast.Attribute):
        owner = dotted_name(node.value)
        return owner and f"{owner}.{node.attr}"
    return node.id if isinstance(node, ast.Name) else None


def _comparison(node: ast.Compare, scope: Scope) -> Column:
    left, op, choices = evaluate_tree(node.left, scope), node.ops[0], node.comparators[0]
    if isinstance(op, ast.In | ast.NotIn):
        if not isinstance(choices, ast.List | ast.Tuple) or not choices.elts:
            raise ExpressionError("'in' needs values in brackets: abs(pdgId) in [11, 13]")
        matches = (operators.compare(ast.Eq(), left, evaluate_tree(c, scope)) for c in choices.elts)
        found = reduce(partial(operators.logic, False), matches)
        return found if isinstance(op, ast.In) else operators.logical_not(found)
    operands = [left, *(evaluate_tree(operand, scope) for operand in node.comparators)]
    steps = zip(node.ops, pairwise(operands), strict=True)
    return reduce(
        partial(operators.logic, True), (operators.compare(op, *pair) for op, pair in steps)
    )


def _call(node: ast.Call, scope: Scope) -> Column:
    arguments = [evaluate_tree(argument, scope) for argument in node.args]
    keywords = {str(word.arg): evaluate_tree(word.value, scope) for word in node.keywords}
    if isinstance(node.func, ast.Name):
        name = node.func.id
    elif isinstance(node.func, ast.Attribute):
        name, owner = node.func.attr, evaluate_tree(node.func.value, scope)
        of_list = isinstance(owner, Lists) and name == "size"
        if isinstance(innermost(owner), Particles) and not arguments and not of_list:
            return attribute(owner, name) if scope.format1 else method(owner, name)
        if name.lower() == "boost":
            raise ExpressionError("write boost(p, frame), which gives p in the frame's rest frame")
        if name == "at" and len(arguments) == 1:
            return _select(owner, node.args[0], arguments[0], scope)
        arguments.insert(0, owner)
    else:
        raise ExpressionError(f"'{ast.unparse(node.func)}' isn't a function")
    content = scope.corrections.get(name)
    function = correction_function(name, content) if content else FUNCTIONS[canonical(name)]
    try:
        _signature(function).bind(*arguments, **keywords)
    except TypeError as error:
        raise ExpressionError(f"wrong arguments for {name}: {error}") from None
    if function is reductions.count and not scope.format1:
        reductions.refuse_flags(*arguments, *keywords.values())
    result = function(*arguments, **keywords)
    if name in OVER_INSTANCES and not scope.format1:
        for past_the_end in _past_the_end(node.args, scope):
            result = where(past_the_end, Numbers(0), result)
    return result


def _past_the_end(nodes: Iterable[ast.AST], scope: Scope) -> Iterator[Column]:
    """For each single index among these, the rows whose list is too short for it. TTree::Draw
    has no value there, so there is nothing to sum or to count."""
    for node in subscripts(nodes):
        lists, index = evaluate_tree(node.value, scope), evaluate_tree(node.slice, scope)
        if isinstance(lists, Lists) and isinstance(index, Numbers) and index.kind != "b":
            found = indexing.select(lists.holding(Numbers(lists.positions)), index)
            yield Numbers(found.missing())


def subscripts(nodes: Iterable[ast.AST]) -> Iterator[ast.Subscript]:
    """Those that can leave the Sum$ or the like, whose arguments these are, without a value."""
    for node in nodes:
        if isinstance(node, ast.Call) and canonical(getattr(node.func, "id", "")) == "default":
            continue
        if isinstance(node, ast.Subscript) and not isinstance(node.slice, ast.Slice):
            yield node
        if getattr(getattr(node, "func", None), "id", "") not in OVER_INSTANCES:
            yield from subscripts(ast.iter_child_nodes(node))
