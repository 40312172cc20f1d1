"""The names of the outputs, and how the selected rows' values line up with the input's entries."""

from collections.abc import Mapping, Sequence

import numpy as np

from hepnn.core.columns import Column, Lists, Numbers, offsets_of
from hepnn.core.names import branch_name, point_name
from hepnn.events.rows import Rows


def column_names(labels: Sequence[str], targets: Sequence[str], bagged: bool = False) -> list[str]:
    """Of a scorer's columns."""
    names = list(targets) or [f"score_{branch_name(label)}" for label in labels]
    names = ["score"] if len(labels) == 2 else names
    return names + [f"{name}_spread" for name in names if bagged]


def output_names(
    labels: Sequence[str],
    targets: Sequence[str],
    bagged: bool = False,
    points: Sequence[Mapping[str, float]] = (),
) -> list[str]:
    """Of an ntuple's branches."""
    names = column_names(labels, targets, bagged)
    names = [f"{name}_{point_name(point)}" for point in points for name in names] or names
    return names + ["predicted_class"] * (len(labels) > 2)


def aligned(rows: Rows, values: Mapping[str, Column], each: bool) -> dict[str, Column]:
    """`values` and `selected` for every entry or, with `each`, for every source particle."""
    place, size, offsets = rows.entry, rows.events, None
    if each:
        offsets = offsets_of(rows.per_event["slots"])
        place, size = offsets[rows.entry] + rows.per_row.get("slot", 0), offsets[-1]
    index = np.full(size, -1)
    index[place] = np.arange(len(place))

    def spread(column: Column) -> Column:
        if not isinstance(column, Numbers) or column.kind != "f":
            return column.take(index)
        filled = np.full(size, np.nan, column.data.dtype)  # quicker than a gather and a mask
        filled[place] = column.data
        return Numbers(filled)

    columns = {name: spread(column) for name, column in values.items()}
    columns["selected"] = Numbers(index >= 0)
    return columns if offsets is None else {n: Lists(offsets, c) for n, c in columns.items()}
