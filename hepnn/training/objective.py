"""What a task asks of its networks."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from hepnn.core.layout import Angles, Layout
from hepnn.core.parents import Assignment

if TYPE_CHECKING:
    from hepnn.training.losses import Loss


@dataclass(frozen=True)
class Objective:
    loss: "Callable[..., Loss]"
    outputs: int
    regression: bool = True
    """Whether the outputs are values. Otherwise they are the logits of classes."""
    loss_name: str | None = None
    """The default of `train.loss`."""
    model: str | None = None
    """The default of `model.type`, if the inputs aren't to decide it."""
    vectors: tuple[int, ...] = ()
    """The outputs that are a particle's px. Its py follows."""
    stretch: float = 4
    """How many times its usual steps `max_time` may give a network. Left to train for long, most
    only learn their events by heart."""
    angles: Angles = ()
    assignment: Assignment | None = None
    noisy: bool = False
    """Whether the values are mostly chance, so that they need a classifier's regularisation."""
    gentle: bool = False
    """Whether the classes differ only a little, and by how much is what is wanted."""

    @property
    def needs_precision(self) -> bool:
        return self.regression and not self.noisy

    def with_outputs(self, inputs: Layout) -> Layout:
        """The layout of the inputs, with what a network has to know of its outputs."""
        return replace(inputs, vectors=self.vectors, angles=self.angles, assignment=self.assignment)

    def with_angles(self, starts: list[float | None]) -> "Objective":
        """`starts` has the start of each angle's range, and None for the other targets."""
        angles = tuple((k, start) for k, start in enumerate(starts) if start is not None)
        return replace(self, outputs=self.outputs + len(angles), angles=angles)
