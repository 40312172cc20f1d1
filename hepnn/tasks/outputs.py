"""The names of a run's outputs."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import ClassVar

from hepnn.core.columns import Array, Column, Numbers
from hepnn.core.inputs import Inputs
from hepnn.core.layout import Angles
from hepnn.core.parents import Assignment
from hepnn.events.rows import Rows, aligned


@dataclass(frozen=True)
class Outputs:
    """Values in the targets' own units. A task with other outputs derives from this."""

    network: list[str]
    """The name of each output of a network."""
    bagged: bool = False
    angles: Angles = field(default=(), kw_only=True)
    assignment: Assignment | None = field(default=None, kw_only=True)
    sigmas: bool = field(default=False, kw_only=True)
    regression: ClassVar[bool] = True
    ties: ClassVar[float] = 0
    """The share of the rows in which another machine's rounding may tip a choice."""

    @property
    def columns(self) -> list[str]:
        """Of a fold's ensemble."""
        endings = [""] + ["_spread"] * self.bagged + ["_sigma"] * self.sigmas
        return [name + ending for ending in endings for name in self.network]

    @property
    def names(self) -> list[str]:
        """Of the ntuples' branches."""
        return self.columns

    @property
    def evaluated(self) -> list[str]:
        """The leading outputs of a network, which the metrics are about."""
        return self.network

    @property
    def main(self) -> str:
        """The output that an analysis would cut on."""
        return self.evaluated[0]

    def compute(self, score: Callable[[Inputs], Array], inputs: Inputs) -> dict[str, Array]:
        """Each of `names` for some rows. `score` gives the ensemble's columns for inputs."""
        return dict(zip(self.columns, score(inputs).T, strict=True))

    def branches(self, rows: Rows, outputs: Mapping[str, Array], each: bool) -> dict[str, Column]:
        """What `compute` gave for the rows, and `selected`, for all entries of their chunk."""
        return aligned(rows, {name: Numbers(values) for name, values in outputs.items()}, each)

    def of_own_inputs(self, outputs: Mapping[str, Array], inputs: Inputs) -> Mapping[str, Array]:
        """From the branches, a network's outputs for the inputs as they are."""
        return outputs
