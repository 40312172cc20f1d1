"""The interface of a network."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from torch import Tensor, nn

from hepnn.core.layout import Layout

Batch = Mapping[str, Tensor]
"""`features` as [rows, numbers] and each group as [rows, particles, channels]; NaN is missing."""

ACTIVATIONS: dict[str, type[nn.Module]] = {
    "relu": nn.ReLU,
    "silu": nn.SiLU,
    "gelu": nn.GELU,
    "tanh": nn.Tanh,
    "sigmoid": nn.Sigmoid,
    "prelu": nn.PReLU,
}


@dataclass(frozen=True)
class Recipe:
    """How a network trains well, unless the workflow says otherwise."""

    steps: int
    batch_size: int
    learning_rate: float
    weight_decay: float
    optimizer: str = "muon"
    averaging: float = 0.97
    """The decay of the running average of the weights, which is what gets validated and kept."""
    patience: float = 0.5
    """The share of the steps without a better validation loss that ends the training."""
    recycling: bool = False
    """Whether revival also moves nodes that are alive, but of little use."""


def deep_recipe(
    rows: int, regression: bool, length: float, learning_rate: float, decay: float = 0.6
) -> Recipe:
    """For the networks that could learn their events by heart: the fewer there are, the stronger
    the weight decay, which is `decay` for 30,000. There are `length` · √rows steps."""
    decay = 0.02 if regression else min(1.0, decay * (30_000 / rows) ** 0.85)
    batch_size = min(256, max(rows // 12, 8))
    return Recipe(int(length * rows**0.5), batch_size, learning_rate, decay, averaging=0.99)


def keyword_parameters(function: Callable[..., Any]) -> dict[str, inspect.Parameter]:
    """Those after the first two, which are for the inputs and the outputs."""
    later = list(inspect.signature(function).parameters.values())[2:]
    return {p.name: p for p in later if p.kind in (p.KEYWORD_ONLY, p.POSITIONAL_OR_KEYWORD)}


def rows_holding(capacity: int, each: int) -> int:
    return min(max(capacity // max(each, 1), 256), 4096)


class Calibrated(nn.Module):
    """A part of a network that takes its scaling from a whole batch."""

    def calibrate(self, batch: Batch) -> None:
        raise NotImplementedError


class Network(nn.Module):
    """The base of all networks. Maps a batch to [rows, outputs]: logits, or standardised targets.

    A subclass takes `layout`, `outputs` and then its workflow keys as keyword arguments.

    Args:
        layout: The names and shapes of the inputs.
        outputs: 1 for two classes, else one for each class or target.

    Examples:
        >>> import torch
        >>> from hepnn.models import DNN, Layout
        >>> network = DNN(Layout(numbers=("pt", "mass")), 1, hidden=[16])
        >>> events = {"features": 100 * torch.rand(500, 2)}
        >>> network.calibrate(events)
        >>> network(events).shape
        torch.Size([500, 1])
    """

    turns_vectors = False
    """Whether px and py of a target particle rotate with the inputs, and so need one scale."""

    def __init__(self, layout: Layout, outputs: int) -> None:
        super().__init__()
        self.layout = layout
        self.outputs = outputs

    @classmethod
    def option_parameters(cls) -> dict[str, inspect.Parameter]:
        """The keys that it takes under `model`."""
        return keyword_parameters(cls)

    @classmethod
    def default_options(
        cls, layout: Layout, rows: int, regression: bool, given: Any
    ) -> dict[str, Any]:
        """Defaults for the keys that aren't `given`, for that many training rows."""
        return {}

    def recipe(self, rows: int, regression: bool) -> Recipe:
        batch_size = min(512 if rows < 400_000 else 1024, max(rows // 12, 8))
        if regression:
            return Recipe(int(12 * rows**0.5) + 500, batch_size, 1e-2, 0.01)
        return Recipe(max(int(4 * rows**0.5), 6 * rows // batch_size), batch_size, 1e-2, 0.1)

    def calibrate(self, batch: Batch) -> None:
        """Fit the input scaling to training events: by default, that of the parts that ask."""
        for module in self.modules():
            if isinstance(module, Calibrated):
                module.calibrate(batch)

    def pretrained_recipe(self, rows: int, regression: bool) -> Recipe | None:
        """For a training that follows `load_pretrained`. None if no such weights suit it."""
        return None

    def load_pretrained(self) -> None:
        """After `calibrate`, replace the random weights."""
        raise NotImplementedError

    def study(self, batch: Batch, labels: Tensor) -> None:
        """After `calibrate`, a classifier may start from what these events' classes show."""

    def scoring_rows(self, particles: int) -> int:
        """How many rows of up to that many particles to score at once. Fewer cost more calls;
        more leave the CPU's cache."""
        return 256 if self.layout.groups or self.layout.images else 4096

    def activations(self) -> int:
        """Roughly the numbers that training holds for each row, if they outweigh the weights."""
        return 0

    def member_outputs(self, batch: Batch) -> Tensor:
        """[members, rows, outputs]. Each member of an ensemble is trained on its own loss."""
        return self.forward(batch)[None]

    def forward(self, batch: Batch) -> Tensor:
        raise NotImplementedError

    def prepare_export(self) -> None:
        """Called on a copy that is about to be exported. It may take another form that gives the
        same outputs."""

    def penalty(self, rows: float) -> Tensor | float:
        """A term to add to the loss, for that effective number of training events."""
        return 0.0

    def tuning(self, name: str) -> tuple[float, float]:
        """Factors on the learning rate and the weight decay of the parameter of that name."""
        return 1.0, 1.0

    def images(self, batch: Batch) -> dict[str, Tensor]:
        """The images that the network makes of a batch, if any, for the report."""
        return {}


@dataclass
class FitProblem:
    """What a model needs to fit itself, with all training rows at once."""

    training: Batch
    validation: Batch | None
    derivatives: Callable[[Tensor], tuple[Tensor, Tensor]]
    """From the outputs for the training rows, to the loss's first and second derivatives."""
    finish_round: Callable[[Tensor | None], bool]
    """Takes the outputs for the validation rows, and says whether to stop."""
    best_round: Callable[[], int]
    learning_rate: float
    seed: int


class SelfFitting(Network):
    """A model with its own way of fitting, in place of gradient descent."""

    @classmethod
    def check_installed(cls) -> None:
        """Refuse, before any events are read, if `fit` lacks a library."""

    def fit(self, problem: FitProblem) -> None:
        """Improve the model round by round, and leave it as it was after the best one."""
        raise NotImplementedError
