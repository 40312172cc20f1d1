"""What the plan makes of a chunk."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from operator import attrgetter
from typing import Any

import numpy as np

from hepnn.core.columns import Array, Column
from hepnn.core.errors import InputError
from hepnn.core.inputs import join_inputs
from hepnn.core.layout import Layout
from hepnn.events.packing import Packed
from hepnn.features.particles import concatenate

COUNT, MISSING, YIELD, VARIANCE = range(4)
"""The columns of a cut flow: rows that pass, rows lost to a missing value, Σw and Σw²."""


@dataclass
class Rows:
    """Consecutive events of one source, and the selected rows among them."""

    events: int
    entry: Array
    """The event of each selected row, counted from the first of these events."""
    cutflow: Array
    per_event: dict[str, Array] = field(default_factory=dict)
    """`weight` before normalisation, `key` for the fold and, with `each`, `slots`: the length of
    the source collection."""
    per_row: dict[str, Array] = field(default_factory=dict)
    """`label`, `event` (equal for the rows of one event), `targets`, `spectators`, `balanced`,
    `decorrelated`, `teacher` and, with `each`, `slot`."""
    kept: dict[str, Column] = field(default_factory=dict)
    columns: dict[str, Column] = field(default_factory=dict)
    """The inputs and targets by name, if the plan was asked for them."""
    packed: Packed = field(default_factory=lambda: Packed(Layout(), {}))
    target_names: tuple[str, ...] = ()
    generator_sum: float = 0.0

    @property
    def numbers(self) -> Array:
        """For each row, a number that is the same for the same event or particle of a chunk."""
        return self.entry << 20 | self.per_row.get("slot", 0)


def join_rows(parts: Sequence[Rows]) -> Rows:
    """Those of a chunk's consecutive pieces as one."""
    if len(parts) == 1:
        return parts[0]
    starts = np.cumsum([0, *(part.events for part in parts)])
    packed = [part.packed for part in parts]

    def joined(name: str, join: Callable[[list[Any]], Any]) -> dict[str, Any]:
        each = [attrgetter(name)(part) for part in parts]
        return {key: join([own[key] for own in each]) for key in each[0]}

    return Rows(
        int(starts[-1]),
        np.concatenate([part.entry + start for part, start in zip(parts, starts, strict=False)]),
        np.sum([part.cutflow for part in parts], axis=0),
        joined("per_event", np.concatenate),
        joined("per_row", np.concatenate),
        joined("kept", concatenate),
        joined("columns", concatenate),
        Packed(
            common_layout([each.layout for each in packed]),
            join_inputs([each.inputs for each in packed]),
            joined("packed.truncated", sum),
        ),
        parts[0].target_names,
        sum(part.generator_sum for part in parts),
    )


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
