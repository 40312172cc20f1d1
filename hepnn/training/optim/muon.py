"""Muon: momentum, with each hidden matrix's update made orthogonal."""

import math

import torch
from torch import Tensor

from hepnn.training.checkpoints import State
from hepnn.training.devices import has_bfloat16

MOMENTUM = 0.9
SMALL = 1_500_000  # multiplications; below this, a bfloat16 product's call costs more than it saves


def as_matrices(weight: Tensor) -> Tensor:
    """Three axes are an ensemble's layer and four a convolution."""
    return weight if weight.ndim == 3 else weight.flatten(1)[None]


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


class Muon:
    """torch's takes neither ensembles nor convolutions, and steps one matrix at a time; this
    batches all matrices of one shape."""

    def __init__(self, weights: list[Tensor]) -> None:
        self.alike: dict[str, list[Tensor]] = {}
        for weight in weights:
            self.alike.setdefault(str(list(as_matrices(weight).shape[1:])), []).append(weight)
        self.state: State = {
            shape: torch.zeros_like(torch.cat([as_matrices(weight.detach()) for weight in same]))
            for shape, same in self.alike.items()
        }

    def step(self, rate: float, count: int) -> None:
        for shape, weights in self.alike.items():
            parts = [as_matrices(w.grad if w.grad is not None else 0 * w) for w in weights]
            gradient, momentum = torch.cat(parts), self.state[shape]
            momentum.lerp_(gradient, 1 - MOMENTUM)
            updates = orthogonalised(gradient.lerp_(momentum, MOMENTUM))
            # The factor gives the update Adam's typical size, so that one rate serves both.
            size = rate * 0.2 * math.sqrt(max(gradient.shape[1:]))
            for weight, update in zip(
                weights, updates.split_with_sizes([len(p) for p in parts]), strict=True
            ):
                weight.sub_(update.reshape(weight.shape), alpha=size)
