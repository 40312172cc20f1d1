"""Which branches the globs under `keep` stand for."""

import re
from collections.abc import Collection, Sequence
from fnmatch import filter as matching

from hepnn.core.errors import ExpressionError
from hepnn.core.names import branch_names
from hepnn.events.collections import find_collection
from hepnn.expressions.parsing import is_number, parse
from hepnn.workflow.schema import Selection

PREFIX = "input_"
"""Goes before a copied branch's name where the output has one of that name itself."""


def may_be_glob(text: str) -> bool:
    """By the text alone. Of expressions, only a product of names could be one too."""
    pattern = r"[\w.*]*\*[\w.*]*" if is_expression(text) else r"[^\s`]*[*?\[][^\s`]*"
    return bool(re.fullmatch(pattern, text))


def has_globs(selection: Selection) -> bool:
    return any(map(may_be_glob, selection.keep))


def is_expression(text: str) -> bool:
    try:
        parse(text)
    except ExpressionError:
        return False
    return True


def is_glob(text: str, selection: Selection, branches: Collection[str]) -> bool:
    """B_* can only be a glob. a*b is a product if a and b exist, and B_*_PT is none."""
    if not may_be_glob(text) or text in branches:
        return False
    if not is_expression(text):
        return True

    def is_value(factor: str) -> bool:
        own = (*selection.define, *selection.particles, *selection.each, "pi")
        return factor in branches or factor.partition(".")[0] in own or is_number(factor)

    def is_member(factor: str) -> bool:
        return "." in factor and bool(find_collection(factor.partition(".")[0], branches))

    known = [is_value(factor) or is_member(factor) for factor in text.split("*") if factor]
    # Half a product that matches nothing is a mistake in the other half.
    return not all(known) and (not any(known) or bool(matching(branches, text)))


def globbed(selection: Selection, branches: Collection[str]) -> list[str]:
    """The branches that globs match and `keep` doesn't name anyway, in the file's order."""
    globs = (text for text in selection.keep if is_glob(text, selection, branches))
    matched = {name for text in globs for name in matching(branches, text)}
    matched -= set(selection.keep) - selection.define.keys()
    return [name for name in branches if name in matched]


def finds_something(text: str, selection: Selection, branches: Collection[str]) -> bool:
    """False for a glob without a match. Whether anything else exists shows when it is read."""
    return not is_glob(text, selection, branches) or bool(matching(branches, text))


def kept_names(selection: Selection) -> dict[str, str]:
    """The output's name for each entry of `keep` that may be a branch or an expression."""
    return branch_names(t for t in selection.keep if is_expression(t) or not may_be_glob(t))


def free_name(name: str, taken: Collection[str], others: Collection[str]) -> str:
    """The name or, if it is taken, one with the prefix that none of the `others` has either."""
    free = name
    while free in taken or (free != name and free in others):
        free = PREFIX + free
    return free


def some(names: Sequence[str], most: int = 6) -> str:
    return ", ".join(names[:most]) + f" and {len(names) - most} more" * (len(names) > most)


def left_out(names: Sequence[str]) -> str:
    return f"'keep' leaves out what can't be read or written: {some(names)}."


def unmatched(text: str) -> ExpressionError:
    return ExpressionError(f"'{text}' matches no branch; 'hepnn inspect' lists them", key=("keep",))
