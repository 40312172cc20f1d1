"""A network with the last step to physical outputs."""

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
