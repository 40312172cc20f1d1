"""The names of a run's outputs."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import ClassVar

from hepnn.core.columns import Array
from hepnn.core.inputs import Inputs
from hepnn.core.layout import Angles


@dataclass(frozen=True)
class Outputs:
    """Values in the targets' own units. A task with other outputs derives from this."""

    network: list[str]
    """The name of each output of a network."""
    bagged: bool = False
    angles: Angles = field(default=(), kw_only=True)
    regression: ClassVar[bool] = True

    @property
    def columns(self) -> list[str]:
        """Of a fold's ensemble."""
        return self.network + [f"{name}_spread" for name in self.network if self.bagged]

    @property
    def names(self) -> list[str]:
        """Of the ntuples' branches."""
        return self.columns

    @property
    def evaluated(self) -> list[str]:
        """The leading outputs of a network, which the metrics are about."""
        return self.network

    def compute(self, score: Callable[[Inputs], Array], inputs: Inputs) -> dict[str, Array]:
        """The branches for some rows. `score` gives the ensemble's columns for inputs."""
        return dict(zip(self.columns, score(inputs).T, strict=True))

    def of_own_inputs(self, outputs: Mapping[str, Array], inputs: Inputs) -> Mapping[str, Array]:
        """From the branches, a network's outputs for the inputs as they are."""
        return outputs
