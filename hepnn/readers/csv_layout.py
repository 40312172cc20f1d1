"""Works out a CSV file's separator, header and decimal mark from its first lines."""

import csv
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from hepnn.core.errors import InputError

ABSENT = ("", "nan", "-nan", "na", "n/a", "#n/a", "null", "none")
_NUMBER = re.compile(r"[-+]?((\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?|inf(inity)?)", re.IGNORECASE)
_DECIMAL_COMMA = re.compile(r"[-+]?(0,\d+|\d+,(\d{1,2}|\d{4,})|\d{4,},\d+|\d+,\d+[eE][-+]?\d+)")


class NoHeader(InputError):
    def __init__(self, width: int) -> None:
        super().__init__(f"the file has no header line; name its {width} columns under 'columns'")
        self.width = width


@dataclass(frozen=True)
class CsvLayout:
    separator: str
    names: list[str]
    preamble: int
    """The lines before the data."""
    decimal_comma: bool
    text: frozenset[int]
    """The columns that hold words."""


def find_layout(lines: Sequence[str], columns: Sequence[str]) -> CsvLayout:
    separator, width = _separator(lines)
    rows = [[cell.strip() for cell in _cells(line, separator)] for line in lines]
    filled = [sum(map(bool, row)) for row in rows]
    numeric = [any(map(_NUMBER.fullmatch, row)) for row in rows]
    full = [i for i, row in enumerate(rows) if len(row) == width and 2 * filled[i] > width]
    first = next((i for i in full if numeric[i] and not lines[i].startswith("#")), len(rows))
    titles = [i for i in range(first) if filled[i] and not numeric[i]]
    header = max(
        titles, key=lambda i: (min(filled[i], width), not lines[i].startswith("#")), default=None
    )
    if header is not None and len(rows[header]) != width:
        if not columns and filled[header] > 1:
            raise InputError(
                f"the header has {len(rows[header])} names, but the rows have {width} values"
            )
        header = None
    if header is None and not columns:
        raise NoHeader(width)
    if columns and len(columns) != width:
        raise InputError(f"'columns' has {len(columns)} names, but the rows have {width} values")
    if header is None:
        preamble = next(
            (
                i
                for i in range(first)
                if numeric[i] and len(rows[i]) == width and not lines[i].startswith("#")
            ),
            first,
        )
    else:
        preamble = header + 1
    names = list(columns) or [name.lstrip("# ") for name in rows[preamble - 1]]
    data = [row for row in rows[preamble:] if len(row) == width]
    cells = [cell for row in data for cell in row]
    comma = any(map(_DECIMAL_COMMA.fullmatch, cells))
    text = frozenset(i for i in range(width) if _is_text([row[i] for row in data]))
    return CsvLayout(separator, names, preamble, comma, text)


def _cells(line: str, separator: str) -> list[str]:
    return next(csv.reader([line], delimiter=separator), [])


def _separator(lines: Sequence[str]) -> tuple[str, int]:
    """The first separator that splits most lines alike. The comma comes late: beside another
    separator it is a decimal mark."""
    used = [line for line in lines if line.strip(" \t;|,\r\n") and not line.startswith("#")]
    if not used:
        raise InputError("the file is empty: it has no header and no rows")
    for separator in "\t;|, ":
        widths = Counter(len(_cells(line, separator)) for line in reversed(used))
        if (width := widths.most_common(1)[0][0]) > 1:
            return separator, width
    return ",", 1


def _is_text(cells: list[str]) -> bool:
    values = [cell for cell in cells if cell.lower() not in (*ABSENT, "true", "false")]
    return 2 * sum(bool(re.match(r"[-+−(.]?\d|[-+]?inf", cell)) for cell in values) < len(values)
