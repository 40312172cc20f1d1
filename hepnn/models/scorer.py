"""A network with the last step to physical outputs."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from hepnn.models.base import Batch, Network


def probabilities(logits: Tensor) -> Tensor:
    """Two classes have one logit, and one probability: that of the first."""
    return logits.sigmoid() if logits.shape[-1] == 1 else logits.softmax(-1)


class Scorer(nn.Module):
    """Gives class probabilities, or targets in their own units."""

    centre: Tensor
    scale: Tensor

    def __init__(self, network: Network, regression: bool) -> None:
        super().__init__()
        self.network = network
        self.regression = regression
        self.register_buffer("centre", torch.zeros(network.outputs))
        self.register_buffer("scale", torch.ones(network.outputs))

    def forward(self, batch: Batch) -> Tensor:
        raw: Tensor = self.network(batch)
        return raw * self.scale + self.centre if self.regression else probabilities(raw)


class Bag(nn.Module):
    """The mean of several scorers' outputs, then their standard deviation."""

    def __init__(self, members: Sequence[Scorer]) -> None:
        super().__init__()
        self.members = nn.ModuleList(members)

    @property
    def network(self) -> Network:
        """The first member's."""
        first = self.members[0]
        assert isinstance(first, Scorer)
        return first.network

    def forward(self, batch: Batch) -> Tensor:
        outputs = torch.stack([member(batch) for member in self.members])
        mean = outputs.mean(0)
        variance = (outputs - mean).square().sum(0) / (len(self.members) - 1)
        return torch.cat([mean, variance.sqrt()], 1)


def bagged(members: Sequence[Scorer]) -> Scorer | Bag:
    return members[0] if len(members) == 1 else Bag(members).eval()
