"""From text to a tree of allowed nodes. Nothing is ever compiled or executed."""

import ast
import keyword
import re
import struct
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from typing import TypeGuard

from hepnn.core.errors import ExpressionError

MAX_LENGTH = 4000
MAX_DEPTH = 100

_TOKEN = re.compile(
    r"""(?P<text>"[^"]*"|'[^']*')
    |`(?P<quoted>[^`]+)`
    |(?P<number>(?:\d+\.?\d*|\.\d+)[eE][-+]?\d+|0[xXbB]\w+|\d+\.?\d*|\.\d+)(?P<single>[fF]\b)?
    |(?P<name>(?:\w+::)*[^\W\d]\w*\$?)
    |(?P<symbol>&&|\|\||!=|->|\s+|[!^?\#`])""",
    re.VERBOSE,
)
# "~+" has the precedence of ROOT's "!", which Python's "not" lacks. A tab marks ROOT's "^".
_SYMBOLS = {"&&": " and ", "||": " or ", "!": "~+", "^": "**\t", "->": ".", "!=": "!="}
_OPERATOR_WORDS = {"and", "or", "not", "in", "if", "else", "True", "False"}
_ALLOWED = (
    *(ast.BoolOp, ast.BinOp, ast.UnaryOp, ast.Compare, ast.IfExp, ast.Call, ast.keyword),
    *(ast.Name, ast.Attribute, ast.Subscript, ast.Slice, ast.Constant, ast.List, ast.Tuple),
    *(ast.boolop, ast.unaryop, ast.cmpop, ast.Load, ast.Add, ast.Sub, ast.Mult, ast.Div),
    *(ast.FloorDiv, ast.Mod, ast.Pow, ast.BitAnd, ast.BitOr, ast.LShift, ast.RShift),
)


@dataclass(frozen=True)
class Expression:
    text: str
    tree: ast.expr


@lru_cache(maxsize=4096)
def parse(text: str, format1: bool = False) -> Expression:
    """Parse Python's or ROOT's spelling, and refuse what is ambiguous between them. For a model of
    format 1, `^` groups from the right and 0.1f is 0.1."""
    if len(text) > MAX_LENGTH:
        raise ExpressionError(f"the expression is over {MAX_LENGTH} characters; split it in define")
    source, names = _to_python(text, format1)
    try:
        tree = ast.parse(source, mode="eval").body
    except (SyntaxError, ValueError) as error:
        if "nested" in str(error):
            raise _too_deep() from None
        hint = ". To compare, write ==" if re.search(r"[^=!<>]=[^=]", source) else ""
        raise ExpressionError(f"can't parse '{text}': {error.args[0]}{hint}") from None
    except (RecursionError, MemoryError):
        raise _too_deep() from None
    _check(tree, source, text)
    if not format1:
        _group_powers(tree, source.encode())
    for node in ast.walk(tree):
        if isinstance(node, ast.Name):
            node.id = names.get(node.id, node.id)
        elif isinstance(node, ast.Attribute):
            node.attr = names.get(node.attr, node.attr)
    return Expression(text, tree)


def is_number(text: str) -> bool:
    try:
        float(text)
    except ValueError:
        return False
    return True


def quoted(name: str) -> str:
    """A branch name as an expression."""
    plain = all(part.isidentifier() and part not in _OPERATOR_WORDS for part in name.split("."))
    return name if plain else f"`{name}`"


def _to_python(text: str, format1: bool) -> tuple[str, dict[str, str]]:
    """Python source, with stand-ins for the names that Python wouldn't take."""
    names: dict[str, str] = {}

    def rewrite(match: re.Match[str]) -> str:
        if symbol := match["symbol"]:
            if symbol in "?#`":
                hint = ". For a ? b : c, write where(a, b, c)" if symbol == "?" else ""
                raise ExpressionError(f"can't parse '{text}': unexpected {symbol}{hint}")
            return _SYMBOLS.get(symbol, " ")
        name = match["name"]
        if name and name.isascii() and name.isidentifier():
            if name in _OPERATOR_WORDS or not (keyword.iskeyword(name) or name.startswith("_")):
                return name
        elif not name and not match["quoted"]:
            if match["single"] and not format1 and float(match["number"]) < 1e38:
                return repr(struct.unpack("f", struct.pack("f", float(match["number"])))[0])
            return match["text"] or match["number"]
        stand_in = f"_{len(names)}"
        names[stand_in] = name or match["quoted"]
        return f" {stand_in} "

    return _TOKEN.sub(rewrite, text).strip(), names


def _group_powers(tree: ast.expr, source: bytes) -> None:
    """ROOT reads a^b^c as (a^b)^c, and a^-b^c as (a^-b)^c. Python's parser has done otherwise."""

    def is_caret(node: ast.AST) -> TypeGuard[ast.BinOp]:
        return (
            isinstance(node, ast.BinOp)
            and b"\t" in source[node.left.end_col_offset : node.right.col_offset]
        )

    for node in [node for node in ast.walk(tree) if is_caret(node)]:
        end = node.left.end_col_offset
        while True:
            holder: ast.BinOp | ast.UnaryOp = node
            inner = node.right
            while isinstance(inner, ast.UnaryOp):
                holder, inner = inner, inner.operand
            if not is_caret(inner) or b"(" in source[end : inner.col_offset]:
                break
            setattr(holder, "right" if holder is node else "operand", inner.left)
            node.left, node.right = ast.BinOp(node.left, ast.Pow(), node.right), inner.right
            end = inner.left.end_col_offset


def _too_deep() -> ExpressionError:
    return ExpressionError(f"the expression is nested over {MAX_DEPTH} deep; split it in define")


def _check(tree: ast.expr, source: str, text: str) -> None:
    pending: list[tuple[ast.AST, int]] = [(tree, 1)]
    while pending:
        node, depth = pending.pop()
        if depth > MAX_DEPTH and isinstance(node, ast.expr):
            raise _too_deep()
        literal = node.value if isinstance(node, ast.Constant) else 0
        if not isinstance(node, _ALLOWED) or not isinstance(literal, int | float | str):
            raise ExpressionError(f"'{text}': {type(node).__name__} isn't part of the language")
        if isinstance(literal, int) and literal >= 2**64:
            raise ExpressionError(f"'{text}': an integer is too large; write it as a float")
        if isinstance(node, ast.Compare):
            _check_comparison(node, source.encode(), text)
        pending += [(child, depth + 1) for child in ast.iter_child_nodes(node)]


def _check_comparison(node: ast.Compare, source: bytes, text: str) -> None:
    for left, right in pairwise([node.left, *node.comparators]):
        between = source[left.end_col_offset : right.col_offset]
        for operand, bracket in ((left, b")"), (right, b"(")):
            bitwise = isinstance(operand, ast.BinOp) and type(operand.op) in (ast.BitAnd, ast.BitOr)
            if bitwise and bracket not in between:
                raise ExpressionError(
                    f"'{text}' is ambiguous: & and | bind differently in Python and in ROOT. "
                    "Write 'and' or 'or' (&& or ||), or add parentheses"
                )
    ordering = (ast.Lt, ast.LtE, ast.Gt, ast.GtE)
    if len(node.ops) > 1 and not all(isinstance(op, ordering) for op in node.ops):
        raise ExpressionError(
            f"'{text}' is ambiguous: only ranges such as 1 < x < 2 can be chained. Add parentheses"
        )
