"""C++ statements, each in the outermost loop that it can be in, and each only once.

Nothing that is printed has a side effect or reads out of bounds, so a statement may be moved out of
a loop, and one whose result isn't used is dropped.
"""

import math
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from textwrap import indent
from typing import Any

import numpy as np

from hepnn.core.errors import HepnnError
from hepnn.expressions.functions import MATHEMATICS

MOST_STATEMENTS = 200_000
_VARIABLE = re.compile(r"\bv\d+(?:_\d+)?\b")
_UFUNCS: dict[Any, str] = {each.numpy: each.cpp for each in MATHEMATICS.values()}
_UFUNCS[np.maximum] = "larger({0}, {1})"


class NoCppForm(HepnnError):
    """The run has a part that can be neither printed nor made an argument."""


@dataclass(eq=False)
class Block:
    """The body of a function, or of a loop inside it."""

    depth: int = 0
    lines: list[tuple[str | None, str]] = field(default_factory=list)
    """Each statement, with the variable that it declares."""
    known: dict[str, "Code"] = field(default_factory=dict)
    outer: set["Block"] = field(default_factory=set)
    """The blocks around it whose variables it uses."""

    def text(self) -> str:
        used, kept = set(), []
        for variable, line in reversed(self.lines):
            if variable is None or variable in used:
                used |= set(_VARIABLE.findall(line))
                kept.append(line)
        return indent("\n".join(reversed(kept)), "  ")


_OPEN: ContextVar[list[Block]] = ContextVar("open blocks")


@dataclass(frozen=True, eq=False)
class Code:
    """A variable or a literal. Arithmetic and NumPy's functions on it print more code, so that the
    formulas of `features.kinematics` serve both languages."""

    text: str
    block: Block | None = None

    def __array_ufunc__(self, ufunc: np.ufunc, _: str, *operands: Any) -> "Code":
        return let(_UFUNCS[ufunc], *operands)

    def __array_function__(self, function: Any, _: Any, operands: Any, __: Any) -> "Code":
        assert function is np.where
        return let("{} ? {} : {}", *operands)

    def __add__(self, other: Any) -> "Code":
        return let("{} + {}", self, other)

    def __sub__(self, other: Any) -> "Code":
        return let("{} - {}", self, other)

    def __mul__(self, other: Any) -> "Code":
        return let("{} * {}", self, other)

    def __truediv__(self, other: Any) -> "Code":
        return let("{} / {}", self, other)

    def __rsub__(self, other: Any) -> "Code":
        return let("{} - {}", other, self)

    def __rtruediv__(self, other: Any) -> "Code":
        return let("{} / {}", other, self)

    def __pow__(self, exponent: int) -> "Code":
        assert exponent == 2
        return self * self

    def __eq__(self, other: Any) -> "Code":  # type: ignore[override]
        return let("{} == {}", self, other)

    __radd__, __rmul__ = __add__, __mul__
    __hash__ = None  # type: ignore[assignment]

    @property
    def key(self) -> tuple[str, Block | None]:
        """What tells it from other variables, since == prints a comparison."""
        return self.text, self.block


Operand = Code | float
MISSING, NO_INDEX = Code("missing"), Code("-1")


def integer(value: int) -> Code:
    """A C++ int, for an index or a size."""
    return Code(str(max(min(value, 2**31 - 1), 1 - 2**31)))


def literal(value: Operand) -> Code:
    """A number as a double."""
    if isinstance(value, Code):
        return value
    if math.isnan(value):
        return MISSING
    text = repr(abs(float(value))).replace("inf", "infinity")
    return Code(f"(-{text})" if math.copysign(1, value) < 0 else text)


def string(text: str) -> str:
    """A string literal, which is the only form that a user's text ever takes. It is ASCII on one
    line and has no trigraph, so it is safe in a comment too."""
    plain = (
        chr(byte) if 32 <= byte < 127 and chr(byte) not in '"\\?' else f"\\{byte:03o}"
        for byte in text.encode()
    )
    return f'"{"".join(plain)}"'


def _formatted(template: str, operands: tuple[Operand, ...]) -> tuple[str, set[Block]]:
    codes = list(map(literal, operands))
    blocks = {code.block for code in codes if code.block is not None}
    return template.format(*(code.text for code in codes)), blocks


def _declared(text: str, blocks: set[Block], kind: str = "auto") -> Code:
    block = max(blocks, key=lambda each: each.depth, default=_OPEN.get()[0])
    block.outer |= blocks - {block}
    if text not in block.known:
        if len(block.lines) > MOST_STATEMENTS or len(text) > 100 * MOST_STATEMENTS:
            raise NoCppForm(f"its expressions need over {MOST_STATEMENTS:,} statements")
        name = f"v{block.depth}_{len(block.lines)}" if block.depth else f"v{len(block.lines)}"
        block.lines.append((name, f"const {kind} {name} = {text};"))
        block.known[text] = Code(name, block)
    return block.known[text]


def let(template: str, *operands: Operand, kind: str = "auto") -> Code:
    """A variable that holds the template, with the operands in place of its braces."""
    return _declared(*_formatted(template, operands), kind)


def statement(template: str, *operands: Operand, remark: str | None = None) -> None:
    """One that stays where it is, in the innermost open block."""
    text, blocks = _formatted(template, operands)
    block = _OPEN.get()[-1]
    block.outer |= blocks - {block}
    block.lines.append((None, text if remark is None else f"{text}  // {string(remark)}"))


def _lambda(body: Callable[[Code], Code | None]) -> tuple[Code, set[Block]]:
    stack = _OPEN.get()
    stack.append(block := Block(len(stack)))
    try:
        if (result := body(Code(f"i{block.depth}", block))) is not None:
            statement("return {};", result)
    finally:
        stack.pop()
    return Code(f"[&](int i{block.depth}) {{\n{block.text()}\n}}"), block.outer


def loop(template: str, *operands: Operand | Callable[[Code], Code]) -> Code:
    """Like `let`, for the runtime's functions that take functions of an index."""
    made = [_lambda(each) if callable(each) else (each, set()) for each in operands]
    text, blocks = _formatted(template, tuple(code for code, _ in made))
    return _declared(text, blocks.union(*(outer for _, outer in made)))


def repeat(size: Code, body: Callable[[Code], None]) -> None:
    """Run statements for each index below `size`. `return` goes on with the next."""
    code, outer = _lambda(body)
    block = _OPEN.get()[-1]
    block.outer |= outer - {block}
    statement("for_each({}, {});", size, code)


@contextmanager
def function_body() -> Iterator[Block]:
    token = _OPEN.set([Block()])
    try:
        yield _OPEN.get()[0]
    finally:
        _OPEN.reset(token)
