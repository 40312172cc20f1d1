"""The default `dnn`, rearranged for an export.

On a single event ONNX Runtime spends about a microsecond on each operator, whatever its size. So
all that doesn't depend on the event is multiplied out here, which halves the operators.
"""

from typing import TYPE_CHECKING

import torch
from torch import Tensor, nn

from hepnn.models.base import Batch
from hepnn.models.scaling import UNLIMITED

if TYPE_CHECKING:
    from hepnn.models.dnn import GatedNetworks


class ExportedNetworks(nn.Module):
    """A column's embedding is linear in its ramps and in its two tails' logarithms. The mean over
    the members is part of the last layer."""

    @torch.no_grad()
    def __init__(self, trained: "GatedNetworks") -> None:
        super().__init__()
        self.trained, own = trained, trained.scaling
        (low, high), (down, up) = own.ends[..., None], own.tail_slopes[..., None]
        self.knots = torch.cat([own.knots, high, low], -1).mT
        self.slopes = torch.cat([own.slopes, up, -down], -1).mT
        caps = [1.0] * own.knots.shape[-1] + [UNLIMITED] * 2
        self.caps = torch.tensor(caps, dtype=torch.float32)[:, None]
        heights = torch.cat([own.rank, own.curves], -1)
        tail = torch.zeros_like(heights[:, :1])
        tail[..., 0] = 1  # only the rank has tails
        self.heights = torch.cat([heights, tail, -tail], 1).mT
        self.start = -(own.fill @ heights).mT  # the embedding of the lowest knot goes into the bias
        self.when_missing = own.when_missing[..., None] - self.start
        self.weight = trained.gated_weight().flatten(1, 2)
        self.bias = trained.first.bias + self.start.reshape(1, -1) @ self.weight
        self.last_weight = trained.output.weight.flatten(0, 1) / len(self.weight)
        self.last_bias = trained.output.bias.mean((0, 1))

    def forward(self, batch: Batch) -> Tensor:
        trained, own = self.trained, self.trained.scaling
        x = trained.flatten(batch)
        spread = x.view(*x.shape, 1, 1)
        known = spread == spread  # false for NaN
        rises = torch.minimum(((spread - self.knots) * self.slopes).relu(), self.caps)
        ramps, tails = rises.split_with_sizes([len(self.caps) - 2, 2], -2)
        embedded = self.heights @ torch.cat([ramps, (tails + 1).log()], -2)
        if own.has_further:
            ranks = torch.where(known, embedded + self.start, 0)[..., 0, 0]
            further = own.further(x, ranks.T).permute(2, 0, 1)
            embedded = embedded + nn.functional.pad(further, (1, 0))[..., None]
        embedded = torch.where(known, embedded, self.when_missing)
        h = trained.activation(embedded.flatten(1) @ self.weight + self.bias)
        for layer in trained.layers:
            h = trained.activation(layer(h))
        return torch.addmm(self.last_bias, h.transpose(0, 1).flatten(1), self.last_weight)
