"""How much worse a network gets when one input is shuffled among the events."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hepnn.core.columns import Array, Lists, spans
from hepnn.core.inputs import Inputs, channels_of, join_inputs, particle_lists, take_rows
from hepnn.core.layout import FEATURES, Layout
from hepnn.evaluation.estimate import Estimate, error_of

ROWS_AT_ONCE = 2048  # several shuffles of a small sample share a call of the networks


class Part(NamedTuple):
    """What is shuffled: one of the inputs' arrays, or one column of it."""

    array: str
    column: int | None = None


class Effect(NamedTuple):
    """What shuffling one part does to that many `rows`."""

    loss: Estimate
    change: float
    """The mean size of the outputs' change, which far fewer rows show than the loss."""
    rows: int


def parts_of(layout: Layout, inputs: Inputs) -> dict[str, Part]:
    """By name: each number, image, particle and list, and each component or attribute that
    varies among the particles."""
    parts = {name: Part(FEATURES, column) for column, name in enumerate(layout.numbers)}
    parts |= {name: Part(name) for name in inputs if name != FEATURES}
    for group in layout.groups:
        lists = inputs[group.name]
        assert isinstance(lists, Lists)
        plain = re.fullmatch(r"[\w.]+(\[-?\d+\]|\([^()]*\))?", group.name)
        owner = group.name if plain else f"({group.name})"
        for column, channel in enumerate(group.channels):
            values = channels_of(lists)[:, column]
            if (values != values[:1]).any() and not np.isnan(values).all():
                name = f"{owner}.{channel}"
                # The same number can also be an input of its own.
                name += f" in {group.name}" * (name in parts)
                parts[name] = Part(group.name, column)
    return parts


def shuffled(own: Inputs, donors: Inputs, part: Part) -> tuple[Inputs, Array]:
    """`own` with that part taken from as many `donors`, and the donor of each row."""
    ours, theirs = own[part.array], donors[part.array]
    donor = np.arange(len(ours))
    if part.column is None:
        return own | {part.array: theirs}, donor
    if isinstance(ours, np.ndarray):
        matrix = ours.copy()
        matrix[:, part.column] = np.asarray(theirs)[:, part.column]
        return own | {part.array: matrix}, donor
    # A list takes its values rank by rank from one that is at least as long. So it keeps its
    # length and its order, and a particle that few events have is shuffled like any other.
    assert isinstance(theirs, Lists)
    longest_first = np.argsort(-theirs.counts, kind="stable")
    enough = np.searchsorted(-theirs.counts[longest_first], -ours.counts, "right")
    drawn = longest_first[np.random.default_rng(0).integers(np.maximum(enough, 1))]
    donor = np.where(theirs.counts >= ours.counts, donor, drawn)
    counts, values = ours.counts * (enough > 0), channels_of(ours).copy()
    taken = channels_of(theirs)[spans(theirs.offsets[donor], counts), part.column]
    values[spans(ours.offsets[:-1], counts), part.column] = taken
    return own | {part.array: particle_lists(values, ours.offsets)}, donor


@dataclass
class Shuffling:
    """The `rows` of `inputs` that are scored again, each with a part from one of `donors`."""

    inputs: Inputs
    rows: Array
    donors: Array
    events: Array | None
    """For each row of `inputs`; None if each is an event of its own."""

    def effects(
        self,
        parts: Mapping[str, Part],
        scores: Array,
        score: Callable[[Inputs, Array], Array],
        merit: Callable[[Array], tuple[float, Array]],
    ) -> dict[str, Effect]:
        """`scores` are the rows' own. `score` takes inputs and the rows that they stand for.
        `merit` gives the number whose loss is measured, and each row's pull on it."""
        own, donors = take_rows(self.inputs, self.rows), take_rows(self.inputs, self.donors)
        baseline, pulls = merit(scores)
        # What none of the rows shows may still change one in as many others, so no error is 0.
        unseen = np.mean(np.square(pulls))
        names, step, effects = list(parts), max(ROWS_AT_ONCE // len(self.rows), 1), {}
        for some in (names[start : start + step] for start in range(0, len(names), step)):
            inputs, used = zip(*(shuffled(own, donors, parts[name]) for name in some), strict=True)
            joined = score(join_inputs(inputs), np.tile(self.rows, len(some)))
            for name, donor, each in zip(some, used, np.split(joined, len(some)), strict=True):
                value, other_pulls = merit(each)
                variance = self._variance(pulls - other_pulls, self.donors[donor]) + unseen
                loss = Estimate(baseline - value, float(np.sqrt(variance)))
                effects[name] = Effect(loss, float(np.abs(each - scores).mean()), len(each))
        return effects

    def _variance(self, pulls: Array, donors: Array) -> float:
        """Of a paired difference. An event pulls through its own rows and through those that it
        gives values to; the sum over both counts each row twice."""
        both = np.r_[self.rows, donors]
        events = both if self.events is None else self.events[both]
        with_donors = error_of(np.r_[pulls, pulls], events) ** 2 - np.square(pulls).sum()
        return float(max(with_donors, error_of(pulls, events[: len(pulls)]) ** 2))
