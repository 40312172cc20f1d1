"""Trained networks as they are applied: with physical outputs, in ensembles, one for each fold."""

import math
from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from hepnn.core.columns import Array, Lists
from hepnn.core.errors import InputError
from hepnn.core.inputs import Inputs, batch
from hepnn.core.layout import Angles
from hepnn.models.base import Batch, Network
from hepnn.models.invariants import wrapped
from hepnn.models.torch_state import EXACT_FLOAT32


def tensors(inputs: Inputs, rows: Array, device: torch.device | str = "cpu") -> dict[str, Tensor]:
    """Some rows as a batch."""
    return {name: torch.from_numpy(x).to(device) for name, x in batch(inputs, rows).items()}


def _with_angles(values: Tensor, cosines: Tensor, sines: Tensor, angles: Angles) -> Tensor:
    """`values` with each angle in its place and its range. The others have a column for each."""
    columns = list(values.unbind(1))
    for number, (position, start) in enumerate(angles):
        angle = torch.atan2(sines[:, number], cosines[:, number])
        columns[position] = angle if start else torch.where(angle < 0, angle + math.tau, angle)
    return torch.stack(columns, 1)


class Scorer(nn.Module):
    """A network with its last step: to class probabilities, or to targets in their own units.
    Two classes have one probability, that of the first."""

    centre: Tensor
    scale: Tensor

    def __init__(self, network: Network, regression: bool) -> None:
        super().__init__()
        self.network = network
        self.regression = regression
        self.angles = network.layout.angles
        self.outputs = network.outputs - len(self.angles)
        self.register_buffer("centre", torch.zeros(network.outputs))
        self.register_buffer("scale", torch.ones(network.outputs))

    def forward(self, batch: Batch) -> Tensor:
        raw: Tensor = self.network(batch)
        if not self.regression:
            return raw.sigmoid() if raw.shape[-1] == 1 else raw.softmax(-1)
        values = raw * self.scale + self.centre
        if not self.angles:
            return values
        cosines, sines = values[:, [k for k, _ in self.angles]], values[:, self.outputs :]
        return _with_angles(values[:, : self.outputs], cosines, sines, self.angles)


class Ensemble(nn.Module):
    """The scorers of one fold; without bagging, just one. Of several, it gives the mean of their
    outputs and then their standard deviation; for an angle, both on the circle. Last comes each
    target's σ, if there is a scorer for its logarithm."""

    def __init__(self, members: Sequence[Scorer], log_sigma: Scorer | None = None) -> None:
        super().__init__()
        self.members, self.log_sigma = nn.ModuleList(members), log_sigma
        self.eval()

    @property
    def scorers(self) -> list[Scorer]:
        return [member for member in self.members if isinstance(member, Scorer)]

    @property
    def network(self) -> Network:
        """The first member's."""
        return self.scorers[0].network

    @property
    def stored(self) -> nn.Module:
        """The part whose state is a fold's file: a lone member's has no prefix."""
        return self if len(self.members) > 1 or self.log_sigma else self.members[0]

    def forward(self, batch: Batch) -> Tensor:
        outputs = self._combined(batch)
        return torch.cat([outputs, self.log_sigma(batch).exp()], 1) if self.log_sigma else outputs

    def _combined(self, batch: Batch) -> Tensor:
        each: list[Tensor] = [member(batch) for member in self.members]
        if len(each) == 1:
            return each[0]
        mean = (outputs := torch.stack(each)).mean(0)
        deviations = outputs - mean
        if angles := self.scorers[0].angles:
            own = outputs[..., positions := [k for k, _ in angles]]
            mean = _with_angles(mean, own.cos().mean(0), own.sin().mean(0), angles)
            periodic = torch.tensor([k in positions for k in range(mean.shape[1])])
            deviations = torch.where(periodic.to(mean.device), wrapped(outputs - mean), deviations)
        variance = deviations.square().sum(0) / (len(each) - 1)
        return torch.cat([mean, variance.sqrt()], 1)


def apply(module: Network | Ensemble, inputs: Inputs, rows: Array) -> Array:
    """The module's float32 outputs for `rows`, worked out a batch at a time."""
    network = module if isinstance(module, Network) else module.network
    return in_batches(module, _columns(module), network, inputs, rows)


def in_batches(
    work: Callable[[Batch], Tensor], columns: int, network: Network, inputs: Inputs, rows: Array
) -> Array:
    """[rows, columns] of `work`, in batches that suit the network that it calls."""
    device = next(network.parameters()).device
    order, lengths = np.arange(len(rows)), np.zeros(len(rows), int)
    if lists := [values for values in inputs.values() if isinstance(values, Lists)]:
        counts = [each.offsets[rows + 1] - each.offsets[rows] for each in lists]
        lengths = np.sum(counts, axis=0)
        order = np.lexsort([*counts[1:], lengths])  # similar lengths need little padding
    size = network.scoring_rows(int(lengths.max(initial=1)))
    result = np.empty((len(rows), columns), np.float32)
    with torch.inference_mode(), EXACT_FLOAT32:
        for start in range(0, len(rows), size):
            part = order[start : start + size]
            result[part] = work(tensors(inputs, rows[part], device)).cpu().numpy()
    return result


def _columns(module: Network | Ensemble) -> int:
    if isinstance(module, Network):
        return module.outputs
    return module.scorers[0].outputs * (min(len(module.members), 2) + bool(module.log_sigma))


class FoldNetworks(list[Ensemble]):
    """A run's networks, by the fold that each was not trained on."""

    def scores_by(self, fold: int, inputs: Inputs, rows: Array) -> Array:
        """One fold's networks on some rows, whatever the rows' own fold is."""
        scores = apply(self[fold], inputs, rows)
        if not np.isfinite(scores).all():
            raise InputError("the network's output isn't finite; look for extreme input values")
        return scores

    def scores(self, inputs: Inputs, fold: Array) -> Array:
        """Each row by the networks of its fold. A hold-out's training rows have fold −1."""
        scores, fold = np.empty((len(fold), _columns(self[0])), np.float32), np.maximum(fold, 0)
        for number in range(len(self)):
            if len(rows := np.flatnonzero(fold == number)):
                scores[rows] = self.scores_by(number, inputs, rows)
        return scores

    @property
    def parameters(self) -> int:
        """Of one fold."""
        return sum(parameter.numel() for parameter in self[0].parameters())
