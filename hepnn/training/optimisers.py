"""AdamW, and Muon for the hidden matrices, under one learning-rate schedule."""

import math

import torch
from torch import Tensor

from hepnn.models.base import Network, Recipe
from hepnn.training.devices import has_bfloat16

MOMENTUM = 0.9


def rate_factor(schedule: str, step: int, steps: int) -> float:
    if schedule == "constant":
        return 1.0
    done = step / steps
    decay = min(1, 1.5 * (1 - done)) if schedule == "linear" else (1 + math.cos(math.pi * done)) / 2
    return min(1, (step + 1) / (0.05 * steps)) * decay


def orthogonalised(matrices: Tensor) -> Tensor:
    """A batch of matrices with their singular values pushed toward 1 (Newton-Schulz)."""
    tall = matrices.shape[-2] > matrices.shape[-1]
    x = matrices.mT if tall else matrices
    x = x / (x.norm(dim=(-2, -1), keepdim=True) + 1e-20)
    x = x.bfloat16() if has_bfloat16(x.device) else x
    for _ in range(5):
        gram = x @ x.mT
        x = torch.baddbmm(
            x, torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445
        )
    return (x.mT if tall else x).float()


def _as_matrices(weight: Tensor) -> Tensor:
    """Three axes are an ensemble's layer and four a convolution."""
    return weight if weight.ndim == 3 else weight.flatten(1)[None]


class Optimiser:
    """Muon is here because torch's takes neither ensembles nor convolutions, and steps one matrix
    at a time; this batches all matrices of one shape."""

    def __init__(self, network: Network, recipe: Recipe) -> None:
        self.recipe = recipe
        self.matrices: dict[torch.Size, list[Tensor]] = {}
        groups: dict[tuple[float, float], list[Tensor]] = {}
        for name, parameter in network.named_parameters():
            is_weight = "weight" in name.rpartition(".")[2] and parameter.ndim > 1
            shape = _as_matrices(parameter).shape[1:] if is_weight else torch.Size([0])
            if recipe.optimizer == "muon" and min(shape) > 2 and "output" not in name:
                self.matrices.setdefault(shape, []).append(parameter)
            else:
                rate, decay = network.tuning(name)
                groups.setdefault((rate, decay * (parameter.ndim > 1)), []).append(parameter)
        self.momenta: dict[torch.Size, Tensor] = {}
        self.adam = torch.optim.AdamW(
            [
                {"params": parameters, "factor": rate, "weight_decay": decay * recipe.weight_decay}
                for (rate, decay), parameters in groups.items()
            ],
            betas=(0.9, 0.95 if recipe.optimizer == "muon" else 0.999),
            fused=True,
        )

    @torch.no_grad()
    def step(self, factor: float) -> None:
        rate = self.recipe.learning_rate * factor
        for group in self.adam.param_groups:
            group["lr"] = rate * group["factor"]
        self.adam.step()
        for shape, weights in self.matrices.items():
            parts = [_as_matrices(w.grad if w.grad is not None else 0 * w) for w in weights]
            gradient = torch.cat(parts)
            momentum = self.momenta.setdefault(shape, torch.zeros_like(gradient))
            momentum.lerp_(gradient, 1 - MOMENTUM)
            updates = orthogonalised(gradient.lerp_(momentum, MOMENTUM)).split_with_sizes(
                [len(p) for p in parts]
            )
            # The factor gives the update Adam's typical size, so that one rate serves both.
            size = rate * 0.2 * math.sqrt(max(shape))
            for weight, update in zip(weights, updates, strict=True):
                weight.mul_(1 - rate * self.recipe.weight_decay)
                weight.sub_(update.reshape(weight.shape), alpha=size)
