"""Muon: momentum, with each hidden matrix's update made orthogonal."""

import math
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

from hepnn.training.devices import has_bfloat16
from hepnn.training.optim.base import Group, Optimizer, as_matrices, gradient_of

MOMENTUM = 0.9
SMALL = 1_500_000  # multiplications; below this, a bfloat16 product's call costs more than it saves


def orthogonalised(matrices: Tensor) -> Tensor:
    """A batch of matrices with their singular values pushed toward 1 (Newton-Schulz)."""
    tall = matrices.shape[-2] > matrices.shape[-1]
    x = matrices.mT if tall else matrices
    x = x / (x.norm(dim=(-2, -1), keepdim=True) + 1e-20)
    x = x.bfloat16() if x.numel() * x.shape[-2] > SMALL and has_bfloat16(x.device) else x
    for _ in range(5):
        gram = x @ x.mT
        x = torch.baddbmm(
            x, torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445
        )
    return (x.mT if tall else x).float()


class Muon(Optimizer):
    """For weights with two or more axes. torch's takes neither convolutions nor layers side by
    side, and steps one matrix at a time; this batches all matrices of one shape."""

    def __init__(self, params: Iterable[Any], lr: float = 1e-2) -> None:
        super().__init__(params, {"lr": lr})

    def update(self, group: Group) -> None:
        alike: dict[torch.Size, list[Tensor]] = {}
        for weight in group["params"]:
            alike.setdefault(as_matrices(weight).shape[1:], []).append(weight)
        for shape, weights in alike.items():
            parts = [as_matrices(gradient_of(weight)) for weight in weights]
            gradient, state = torch.cat(parts), self.state[weights[0]]
            if not state:
                state["momentum"] = torch.zeros_like(gradient)
            momentum = state["momentum"].lerp_(gradient, 1 - MOMENTUM)
            updates = orthogonalised(gradient.lerp_(momentum, MOMENTUM))
            # The factor gives the update Adam's typical size, so that one rate serves both.
            size = group["lr"] * 0.2 * math.sqrt(max(shape))
            own = updates.split_with_sizes([len(part) for part in parts])
            for weight, update in zip(weights, own, strict=True):
                weight.sub_(update.reshape(weight.shape), alpha=size)
