"""Numbered columns as one list. In a pattern such as PX_* or jet*_pt, the * is the number."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import lru_cache

import numpy as np

from hepnn.core.columns import Column, Lists, Numbers, repeated
from hepnn.core.errors import ExpressionError
from hepnn.features.particles import concatenate


@lru_cache(maxsize=16)
def patterns_in(branches: tuple[str, ...]) -> Mapping[str, Sequence[tuple[int, str]]]:
    """Each pattern that matches a branch, with its numbers and branches in numerical order."""
    found: dict[str, list[tuple[int, str]]] = {}
    for branch in branches:
        for digits in re.finditer(r"[0-9]+", branch):
            pattern = f"{branch[: digits.start()]}*{branch[digits.end() :]}"
            found.setdefault(pattern, []).append((int(digits[0]), branch))
    return {pattern: sorted(matches) for pattern, matches in found.items()}


@lru_cache(maxsize=16)
def _in_any_case(branches: tuple[str, ...]) -> Mapping[str, Sequence[Sequence[tuple[int, str]]]]:
    """The matches of the patterns that differ only in letter case, by the one in lower case."""
    found: dict[str, list[Sequence[tuple[int, str]]]] = {}
    for pattern, matches in patterns_in(branches).items():
        found.setdefault(pattern.lower(), []).append(matches)
    return found


def numbered_columns(pattern: str, branches: Collection[str]) -> dict[int, str]:
    """The pattern's branches by number, in numerical order. Empty if it matches none."""
    columns: dict[int, str] = {}
    for number, branch in patterns_in(tuple(branches)).get(pattern, ()) if "*" in pattern else ():
        if columns.setdefault(number, branch) != branch:
            raise ExpressionError(f"'{columns[number]}' and '{branch}' have the same number")
    # With a number in common they are two quantities, as x_0 and X_0 are.
    for matches in _in_any_case(tuple(branches))[pattern.lower()] if columns else ():
        if columns.keys().isdisjoint(dict(matches)):
            raise left_out(pattern, matches[0][1])
    return columns


def left_out(pattern: str, branch: str) -> ExpressionError:
    return ExpressionError(
        f"'{pattern}' would leave out '{branch}', which is spelled differently. Name each column, "
        "or each particle, as in 'from: [jet1, jet2, jet3]'"
    )


def common_numbers(patterns: Iterable[str], branches: Collection[str]) -> tuple[int, ...]:
    """The numbers of patterns that describe the same particles, and so have to agree."""
    found = {pattern: numbered_columns(pattern, branches) for pattern in patterns}
    numbers = sorted(set().union(*found.values()))
    for pattern, columns in found.items():
        for number in numbers:
            if number not in columns:
                other = next(each[number] for each in found.values() if number in each)
                raise ExpressionError(f"there is a '{other}', but no '{pattern}' with that number")
    return tuple(numbers)


def stacked(
    pattern: str, columns: Mapping[int, Column], numbers: Sequence[int], rows: int
) -> Lists:
    """For each row, a list of its value in the column of each number; missing if there is none."""
    for column in columns.values():
        if isinstance(column, Lists):
            raise ExpressionError(f"'{pattern}' matches lists, and not single numbers")
    absent = repeated(next(iter(columns.values())), rows).take(np.full(rows, -1))
    joined = concatenate([repeated(columns.get(number, absent), rows) for number in numbers])
    assert isinstance(joined, Numbers)
    by_row = [
        None if values is None else values.reshape(len(numbers), rows).T.ravel()
        for values in (joined.data, joined.absent)
    ]
    return Lists(np.arange(rows + 1) * len(numbers), Numbers(*by_row))
