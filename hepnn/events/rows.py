"""What the plan makes of a chunk."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from hepnn.core.columns import Array, Column, Lists, Numbers, offsets_of
from hepnn.core.errors import InputError
from hepnn.core.inputs import join_inputs
from hepnn.core.layout import Layout
from hepnn.events.table import Table
from hepnn.features.particles import concatenate

COUNT, MISSING, YIELD, VARIANCE = range(4)
"""The columns of a cut flow: rows that pass, rows lost to a missing value, Σw and Σw²."""


@dataclass(kw_only=True)
class Rows(Table):
    """The table of one chunk's selected rows, and the bookkeeping of all the chunk's events.
    With `each`, its values include `slot`: the particle's place in its collection."""

    events: int
    entry: Array
    """The event of each selected row, counted from the first of these events."""
    cutflow: Array
    per_event: dict[str, Array] = field(default_factory=dict)
    """`weight` before normalisation, `key` for the fold and, with `each`, `slots`: the length of
    the source collection."""
    kept: dict[str, Column] = field(default_factory=dict)
    columns: dict[str, Column] = field(default_factory=dict)
    """The inputs and targets by name, if the plan was asked for them."""
    layout: Layout = field(default_factory=Layout)
    truncated: dict[str, int] = field(default_factory=dict)
    """For each list, the rows in which it is longer than the network sees."""
    target_names: tuple[str, ...] = ()
    generator_sum: float = 0.0
    proposed_origins: list[tuple[str, float]] = field(default_factory=list)
    """For the inputs that float32 is too coarse for."""

    def __len__(self) -> int:
        return len(self.entry)

    @property
    def numbers(self) -> Array:
        """For each row, a number that is the same for the same event or particle of a chunk."""
        return self.entry << 20 | self.values.get("slot", 0)


def join_rows(parts: Sequence[Rows]) -> Rows:
    """Those of a chunk's consecutive pieces as one."""
    if len(parts) == 1:
        return parts[0]
    starts = np.cumsum([0, *(part.events for part in parts)])

    def joined(name: str, join: Callable[[list[Any]], Any]) -> dict[str, Any]:
        each = [getattr(part, name) for part in parts]
        return {key: join([own[key] for own in each]) for key in each[0]}

    return Rows(
        join_inputs([part.inputs for part in parts]),
        joined("values", np.concatenate),
        events=int(starts[-1]),
        entry=np.concatenate([p.entry + start for p, start in zip(parts, starts, strict=False)]),
        cutflow=np.sum([part.cutflow for part in parts], axis=0),
        per_event=joined("per_event", np.concatenate),
        kept=joined("kept", concatenate),
        columns=joined("columns", concatenate),
        layout=common_layout([part.layout for part in parts]),
        truncated=joined("truncated", sum),
        target_names=parts[0].target_names,
        generator_sum=sum(part.generator_sum for part in parts),
        proposed_origins=[each for part in parts for each in part.proposed_origins],
    )


def places_of(rows: Rows) -> Array:
    """Each row's place among all entries or, with `each`, among all source particles."""
    if "slot" not in rows.values:
        return rows.entry
    return np.asarray(offsets_of(rows.per_event["slots"])[rows.entry] + rows.values["slot"])


def aligned(rows: Rows, values: Mapping[str, Column], each: bool) -> dict[str, Column]:
    """`values` and `selected` for every entry or, with `each`, for every source particle."""
    place, offsets = places_of(rows), offsets_of(rows.per_event["slots"]) if each else None
    size = rows.events if offsets is None else offsets[-1]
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


def common_layout(layouts: Sequence[Layout]) -> Layout:
    """The layout that holds all of these, which may differ in the lists' sizes alone."""
    shapes = [(x.numbers, [replace(group, size=1) for group in x.groups]) for x in layouts]
    for shape in shapes:
        if shape != shapes[0]:
            ours, theirs = ({*numbers, *groups} for numbers, groups in (shape, shapes[0]))
            names = sorted({getattr(item, "name", str(item)) for item in ours ^ theirs})
            raise InputError(
                f"the input {', '.join(names)} isn't of the same kind in all files: a number, "
                "one particle or a list, with or without a longitudinal momentum"
            )
    images = {layout.images for layout in layouts} - {()}
    if len(images) > 1:
        raise InputError(f"the images differ in size: {sorted(map(str, images))[:2]}")
    groups = zip(*(layout.groups for layout in layouts), strict=True)
    longest = tuple(max(same, key=lambda group: group.size) for same in groups)
    return replace(layouts[0], groups=longest, images=max(images, default=()))
