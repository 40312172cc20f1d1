"""Walks an expression's tree, and prints it. Training has already refused what is malformed."""

import ast
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from functools import partial, reduce
from itertools import pairwise

from hepnn.core.columns import Column, Numbers
from hepnn.core.errors import ExpressionError
from hepnn.export.cpp import operators
from hepnn.export.cpp.code import MISSING, let
from hepnn.export.cpp.event import empty_column, kind_of
from hepnn.export.cpp.functions import FUNCTIONS, attribute, method
from hepnn.export.cpp.values import (
    Kind,
    List,
    Number,
    Particle,
    Value,
    elementwise,
    innermost,
    merge,
    number,
)
from hepnn.expressions import evaluation, functions
from hepnn.expressions.evaluation import CONSTANTS, OVER_INSTANCES, dotted_name, subscripts
from hepnn.expressions.flags import inverted
from hepnn.expressions.parsing import parse
from hepnn.workflow.schema import Selection


class Scope(ABC):
    """The names that an expression can use."""

    selection: Selection

    @abstractmethod
    def find(self, name: str) -> Value | None: ...

    @abstractmethod
    def branch(self, name: str) -> Value | None:
        """The stored branch whose name has dots, if there is one."""

    @abstractmethod
    def argument(self, name: str, meaning: str, like: Value) -> Value:
        """A value that the caller works out, for each of the things that this scope is about."""

    def __getitem__(self, name: str) -> Value:
        if (value := self.find(name)) is not None:
            return value
        if name in CONSTANTS:
            return Number.of(Numbers(CONSTANTS[name]))
        raise ExpressionError(f"unknown branch or name '{name}'")

    def evaluate(self, text: str, name: str | None = None) -> Value:
        """If the whole expression becomes an argument, that has the `name`."""
        return _evaluate(parse(text).tree, self, name)


class _Constants(evaluation.Scope):
    """Lets Python work out what is the same in every event."""

    def __init__(self, scope: Scope) -> None:
        self.scope = scope

    def __len__(self) -> int:
        return 1

    def names(self) -> Iterable[str]:
        return ()

    def find(self, name: str) -> Column | None:
        value = self.scope[name]
        return value.constant if isinstance(value, Number) else None

    def decide(self, node: ast.AST) -> bool:
        match node:
            case ast.Name(id=name):
                return self.find(name) is not None
            case ast.Call(func=ast.Name(id=name), args=arguments, keywords=[]):
                own = name in self.scope.selection.corrections
                known = functions.canonical(name) in FUNCTIONS and not own
                return known and all(map(self.decide, arguments))
            case ast.Call() | ast.Attribute() | ast.List():
                return False
        return all(map(self.decide, ast.iter_child_nodes(node)))


def _evaluate(node: ast.expr, scope: Scope, label: str | None = None) -> Value:
    def value(child: ast.expr) -> Value:
        return _evaluate(child, scope)

    if (constants := _Constants(scope)).decide(node):
        constant = evaluation.evaluate_tree(node, constants)
        assert isinstance(constant, Numbers)
        return Number.of(constant)
    match node:
        case ast.Name(id=name):
            return scope[name]
        case ast.Attribute(value=owner, attr=name):
            path = dotted_name(node)
            stored = scope.branch(path) if path else None
            return attribute(value(owner), name) if stored is None else stored
        case ast.BinOp(left=left, op=ast.BitAnd(), right=right):
            return _both(*((value(inverted(n) or n), inverted(n)) for n in (left, right)))
        case ast.BinOp(left=left, op=op, right=right):
            return operators.binary(type(op), value(left), value(right))
        case ast.BoolOp(op=connective, values=terms):
            connect = partial(operators.logic, isinstance(connective, ast.And))
            return reduce(connect, map(value, terms))
        case (
            ast.UnaryOp(op=ast.Invert(), operand=ast.UnaryOp(op=ast.UAdd(), operand=operand))
            | ast.UnaryOp(op=ast.Not() | ast.Invert(), operand=operand)
        ):
            return operators.logical_not(value(operand))
        case ast.UnaryOp(op=sign, operand=operand):
            factor = Number.of(Numbers(-1 if isinstance(sign, ast.USub) else 1))
            return operators.binary(ast.Mult, factor, value(operand))
        case ast.Compare():
            return _comparison(node, scope, label)
        case ast.IfExp(test=test, body=body, orelse=otherwise):
            return operators.where(value(test), value(body), value(otherwise))
        case ast.Subscript(value=owner, slice=ast.Slice(lower=start, upper=stop)):
            limits = (None if limit is None else value(limit) for limit in (start, stop))
            return operators.sliced(value(owner), *limits)
        case ast.Subscript(value=owner, slice=index):
            return operators.select(value(owner), value(index))
        case ast.List(elts=items):
            return merge(list(map(value, items)))
        case ast.Call():
            return _call(node, scope, label)
    raise ExpressionError(f"'{ast.unparse(node)}' isn't part of the language")


def _both(*operands: tuple[Value, ast.expr | None]) -> Value:
    """left & right, each perhaps with a ~: `and` beside a condition, and else the shared bits."""
    if any(number(innermost(value)).kind == "b" for value, _ in operands):
        return operators.logic(True, *(operators.logical_not(v) if n else v for v, n in operands))
    return operators.binary(ast.BitAnd, *(operators.complement(v) if n else v for v, n in operands))


def _given(
    node: ast.expr, scope: Scope, label: str | None, operands: list[Value], kind: Kind = "f"
) -> Value:
    """An argument in place of something that applies to each element of its operands."""
    like = elementwise(lambda *_: Number(MISSING, kind), *operands)
    argument = scope.argument(label or ast.unparse(node), ast.unparse(node), like)
    return elementwise(lambda _, given: given, like, argument)


def _comparison(node: ast.Compare, scope: Scope, label: str | None) -> Value:
    among = isinstance(node.ops[0], ast.In | ast.NotIn)
    others = getattr(node.comparators[0], "elts", ()) if among else node.comparators
    operands = [_evaluate(operand, scope) for operand in (node.left, *others)]
    if any(number(innermost(operand)).kind == "U" for operand in operands):
        return _given(node, scope, label, operands, "b")
    if among:
        matches = (operators.compare(ast.Eq, operands[0], choice) for choice in operands[1:])
        found = reduce(partial(operators.logic, False), matches)
        return found if isinstance(node.ops[0], ast.In) else operators.logical_not(found)
    steps = zip(map(type, node.ops), pairwise(operands), strict=True)
    return reduce(
        partial(operators.logic, True), (operators.compare(op, *pair) for op, pair in steps)
    )


def _call(node: ast.Call, scope: Scope, label: str | None) -> Value:
    arguments = [_evaluate(argument, scope) for argument in node.args]
    keywords = {str(word.arg): _evaluate(word.value, scope) for word in node.keywords}
    if isinstance(node.func, ast.Attribute):
        name, owner = node.func.attr, _evaluate(node.func.value, scope)
        of_list = isinstance(owner, List) and name == "size"
        if isinstance(innermost(owner), Particle) and not arguments and not of_list:
            return method(owner, name)
        if name == "at" and len(arguments) == 1:
            return operators.select(owner, arguments[0])
        arguments.insert(0, owner)
    else:
        name = getattr(node.func, "id", "")
    known = functions.canonical(name)
    if name in scope.selection.corrections:
        return _given(node, scope, label, arguments)
    if known not in FUNCTIONS:
        named = {key: empty_column(each) for key, each in keywords.items()}
        like = kind_of(functions.FUNCTIONS[known](*map(empty_column, arguments), **named))
        return scope.argument(label or ast.unparse(node), ast.unparse(node), like)
    result = FUNCTIONS[known](*arguments, **keywords)
    for past_the_end in _past_the_end(node.args, scope) if name in OVER_INSTANCES else ():
        result = operators.where(past_the_end, Number.of(Numbers(0)), result)
    return result


def _past_the_end(nodes: Iterable[ast.AST], scope: Scope) -> Iterator[Value]:
    for node in subscripts(nodes):
        lists, index = _evaluate(node.value, scope), _evaluate(node.slice, scope)
        if isinstance(lists, List) and isinstance(index, Number) and index.kind != "b":
            found = number(operators.select(lists.holding(lambda i: Number(i, "i")), index))
            yield Number(let("double(is_missing({}))", found.code), "b")
