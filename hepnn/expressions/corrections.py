"""A correction of correctionlib's as a function in expressions."""

from functools import lru_cache, partial
from typing import Any

import numpy as np

from hepnn.core.columns import Array, Column, Numbers, elementwise
from hepnn.core.errors import ExpressionError, import_extra
from hepnn.expressions.functions import Function
from hepnn.expressions.operators import numbers


@lru_cache(maxsize=256)
def correction_function(alias: str, content: str) -> Function:
    """`content` is a correction set with one correction, or one compound correction."""
    library = import_extra("correctionlib", "'corrections'", "corrections")
    try:
        loaded = library.CorrectionSet.from_string(content)
    except (RuntimeError, ValueError, IndexError) as error:
        raise ExpressionError(f"correctionlib can't read '{alias}': {error}") from None
    correction = next(iter((loaded.compound or loaded).values()))
    return lambda *arguments: elementwise(partial(_evaluate, alias, correction), *arguments)


def _evaluate(alias: str, correction: Any, *arguments: Column) -> Column:
    """Missing wherever an argument is. correctionlib would put a NaN into the overflow bin."""
    inputs, columns = correction.inputs, list(map(numbers, arguments))
    usage = f"{alias}({', '.join(f'{each.name}: {each.type}' for each in inputs)})"
    if [each.type == "string" for each in inputs] != [column.kind == "U" for column in columns]:
        raise ExpressionError(f"wrong arguments for {usage}")
    if any(column.kind == "U" and not column.constant for column in columns):
        raise ExpressionError(f"{usage} takes each text in quotes; choose among calls with where")
    known = ~np.any(np.broadcast_arrays(False, *(column.missing() for column in columns)), axis=0)
    result = np.full(known.shape, np.nan)
    values = [_argument(x, each, known, usage) for x, each in zip(columns, inputs, strict=True)]
    try:
        if known.any():
            result[known] = correction.evaluate(*values)
    except (RuntimeError, ValueError, IndexError) as error:
        raise ExpressionError(f"{usage}: {error}. Cut such particles, or clip the value") from None
    return Numbers(result)


def _argument(column: Numbers, wanted: Any, known: Array, usage: str) -> str | Array:
    if wanted.type == "string":
        return str(column.data)
    values = np.broadcast_to(column.data, known.shape)[known]
    if wanted.type == "real":
        return values.astype(np.float64)
    if (values % 1).any():
        raise ExpressionError(f"{usage} got a fraction for {wanted.name}")
    return values.astype(np.int64)
