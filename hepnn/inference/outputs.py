"""Lines the selected rows' values up with the input's entries."""

import re
from collections.abc import Mapping, Sequence

import numpy as np

from hepnn.core.columns import Array, Column, Lists, Numbers, offsets_of
from hepnn.datasets.rows import Rows


def branch_name(text: str) -> str:
    """An expression or a label as a name that ROOT takes: jets[0].pt becomes jets_0_pt."""
    return text if text.isidentifier() else re.sub(r"\W+", "_", text).strip("_") or "_"


def output_names(labels: Sequence[str], targets: Sequence[str]) -> list[str]:
    if targets or len(labels) == 2:
        return list(targets) or ["score"]
    return [*(f"score_{branch_name(label)}" for label in labels), "predicted_class"]


def named_outputs(
    scores: Array, labels: Sequence[str], targets: Sequence[str]
) -> dict[str, Column]:
    columns = list(scores.T)
    if len(labels) > 2:
        columns.append(scores.argmax(axis=1).astype(np.float32))
    return dict(zip(output_names(labels, targets), map(Numbers, columns), strict=True))


def aligned(rows: Rows, values: Mapping[str, Column], each: bool) -> dict[str, Column]:
    """`values` and `selected` for every entry or, with `each`, for every source particle."""
    place, size, offsets = rows.entry, rows.events, None
    if each:
        offsets = offsets_of(rows.per_event["slots"])
        place, size = offsets[rows.entry] + rows.per_row.get("slot", 0), offsets[-1]
    index = np.full(size, -1)
    index[place] = np.arange(len(place))
    columns = {name: column.take(index) for name, column in values.items()}
    columns["selected"] = Numbers(index >= 0)
    return columns if offsets is None else {n: Lists(offsets, c) for n, c in columns.items()}
