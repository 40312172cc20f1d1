"""What a generator's output says of its weights and its cross section."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from hepnn.core.chunk import Chunk
from hepnn.core.columns import Array, Column, Lists, Numbers
from hepnn.evaluation.estimate import Estimate

NAMED = "weights."
"""What precedes a weight's name in the name of its branch."""

_NOMINAL_NAMES = ("weight", "default", "nominal", "0")


def agree(first: Estimate, second: Estimate) -> bool:
    """Within 5% or 5σ, since generators tend to understate their errors."""
    larger = max(abs(first.value), abs(second.value))
    allowed = max(0.05 * larger, 5 * math.hypot(first.error, second.error))
    return abs(first.value - second.value) <= allowed


def is_placeholder(cross_section: Estimate) -> bool:
    """In place of a cross section, Sherpa writes 1 ± 1, POWHEG −1, and others 0."""
    return not 0 < cross_section.value < math.inf or cross_section == (1, 1)


@dataclass
class GeneratorRun:
    """The totals of one generator file, or of one generated sample."""

    names: tuple[str, ...] = ()
    """Of the entries of `weights`."""
    events: int = 0
    trials: float = 0.0
    """Sherpa's weights average to the cross section over its attempts, not over its events."""
    total: float = 0.0
    squares: float = 0.0
    """Σw and Σw² of the nominal weight."""
    totals: list[float] = field(default_factory=list)
    """Σw of each entry of `weights`."""
    cross_section: Estimate | None = None
    """In pb, for the nominal weight."""
    from_weights: bool = False
    """Whether the cross section is the mean weight, rather than stated."""
    stated: list[float] = field(default_factory=list)
    """A cross section for each entry of `weights`, where the file has them."""
    joined: list[Estimate] = field(default_factory=list)
    """The cross section of each run, in a file that several were joined into."""
    problem: str = "the file gives no cross section"
    """Why there is no cross section, if there is none."""

    def add(self, chunk: Chunk, trials: float | None = None) -> None:
        self.events += len(chunk)
        self.trials += len(chunk) if trials is None else trials
        if "weight" in chunk.names and len(chunk):
            weight = floats(chunk["weight"])
            self.total += float(weight.sum())
            self.squares += float(weight @ weight)
        if "weights" in chunk.names and isinstance(lists := chunk["weights"], Lists):
            values = floats(lists.content)
            sums = np.bincount(lists.positions, values, len(self.totals)).astype(np.float64)
            sums[: len(self.totals)] += self.totals
            self.totals = sums.tolist()

    @property
    def mean_weight(self) -> Estimate:
        """Per trial. One trial says nothing of the spread, so its error is its value."""
        if self.trials <= 1:
            return Estimate(self.total, abs(self.total))
        mean = self.total / self.trials
        variance = max(self.squares / self.trials - mean**2, 0)
        return Estimate(mean, math.sqrt(variance / (self.trials - 1)))

    def cross_section_for(self, position: int | None) -> Estimate | None:
        """That of one entry of `weights`, or of the nominal weight. As in Rivet, a variation
        with no cross section of its own scales the nominal one by its sum of weights."""
        nominal = self.cross_section
        if nominal is None or position is None:
            return nominal
        if self.stated and self.stated[position] > 0:
            return nominal.times(self.stated[position] / nominal.value)
        return nominal.times(self.totals[position] / self.total) if self.total else nominal


def floats(column: Column) -> Array:
    assert isinstance(column, Numbers)
    return column.floats()


def nominal_position(names: Sequence[str]) -> int | None:
    """Which weight is the nominal one, by Rivet's rule. Of unnamed weights, it is the first."""
    if len(names) < 2:
        return 0
    if "" in names:
        return names.index("")
    return next((i for i, name in enumerate(names) if name.lower() in _NOMINAL_NAMES), None)


def with_named_weights(chunk: Chunk, names: Sequence[str]) -> Chunk:
    """The chunk with a branch for each named entry of its list `weights`."""
    positions = {NAMED + name: position for position, name in enumerate(names) if name}

    def read(name: str) -> Column:
        if name not in positions:
            return chunk[name]
        lists = chunk["weights"]
        assert isinstance(lists, Lists)
        return lists.at(positions[name])

    return replace(chunk, names=dict.fromkeys([*chunk.names, *positions]), read=read, loaded={})
