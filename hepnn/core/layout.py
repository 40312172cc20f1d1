"""What a network's inputs are, shared by the code that makes them and the models."""

from dataclasses import dataclass
from typing import Literal

from hepnn.core.parents import Assignment

FEATURES = "features"
"""The name of the matrix that holds all per-row numbers."""

MOMENTUM = ("pt", "eta", "phi", "mass")
"""The first channels of a particle. Polar, because float32 can't recover a mass from E and p."""

Angles = tuple[tuple[int, float], ...]
"""The targets that are angles on the circle: each one's position, and where its range starts. A
network gives the cosine in that position, and the sines after all targets."""


@dataclass(frozen=True)
class Group:
    """One input that is a particle or a list: a tensor of [rows, size, channels], NaN-padded."""

    name: str
    size: int = 1
    attributes: tuple[str, ...] = ()
    momentum: Literal["full", "transverse", "none"] = "full"
    is_list: bool = False

    @property
    def channels(self) -> tuple[str, ...]:
        return self.attributes if self.momentum == "none" else (*MOMENTUM, *self.attributes)


@dataclass(frozen=True)
class Image:
    """One input that is a grid of numbers: a tensor of [rows, height, width]."""

    name: str
    height: int
    width: int


@dataclass(frozen=True)
class Layout:
    """The names of the numbers, in the order of their matrix, and the groups."""

    numbers: tuple[str, ...] = ()
    groups: tuple[Group, ...] = ()
    images: tuple[Image, ...] = ()
    vectors: tuple[int, ...] = ()
    """The outputs that are a target particle's px. Its py follows."""
    angles: Angles = ()
    gaps: tuple[str, ...] = ()
    """The numbers and groups in which something was missing when the network was trained."""
    origins: tuple[tuple[str, float], ...] = ()
    """What is subtracted from a number or a `<group>.<attribute>` before it becomes float32."""
    assignment: Assignment | None = None

    def origins_of(self, tensor: str) -> list[float]:
        """For each column of `features` or each channel of a group. An image has none."""
        origins = dict(self.origins)
        if tensor == FEATURES:
            return [origins.get(name, 0.0) for name in self.numbers]
        # A component has none, even if it is also an input by itself and has one there.
        return [
            origins.get(f"{tensor}.{channel}", 0.0) if channel in group.attributes else 0.0
            for group in self.groups
            if group.name == tensor
            for channel in group.channels
        ]

    @property
    def particles(self) -> int:
        """The most four-vectors that a row can have."""
        return sum(group.size for group in self.groups if group.momentum != "none")
