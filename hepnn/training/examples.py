"""The events that one network learns from."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from hepnn.core.columns import Array
from hepnn.core.inputs import Inputs


@dataclass
class Pool:
    """Events in memory, of which `rows` train."""

    inputs: Inputs
    values: dict[str, Array]
    """`weight`; `truth` (labels, or a matrix of targets); and perhaps `teacher`, or
    `decorrelated` with `natural`: the weights before planing. They are indexed like the inputs."""
    rows: Array


@dataclass
class Examples:
    resident: Pool
    """All events or, if they stream, the part that sets scalings and validates."""
    validation: Array
    count: int
    """Of all training rows."""
    signed: bool = False
    unlabelled: Array = field(default_factory=lambda: np.zeros(0, int))
    """More rows of `resident`, for pre-training."""
    events: Array | None = None
    """Equal for the rows of `resident` that are one event, if any are."""
    pools: int = 1
    stream: Callable[[int, int], Pool] | None = None
    """From the epoch and the part of it to its events."""

    def pool(self, number: int) -> Pool:
        return self.stream(*divmod(number, self.pools)) if self.stream else self.resident
