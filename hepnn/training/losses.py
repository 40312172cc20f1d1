"""Losses for signed weights. Each has the signed density's answer as its minimum, and a floor."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

Loss = Callable[[Tensor, Tensor, Tensor], Tensor]
"""Outputs as [members, rows, outputs], the truth and the weights, to a weighted loss per row."""

MIXING = 0.04

_DISTANCES: dict[str, Callable[[Tensor], Tensor]] = {
    "mse": torch.square,
    "mae": torch.abs,
    "huber": lambda x: functional.huber_loss(x, torch.zeros_like(x), reduction="none"),
}


def cross_entropy(signed: bool) -> Loss:
    """With negative weights, the prediction and the label are both mixed with a little of the
    uniform distribution. That leaves the minimum where it was, and bounds the logarithm."""

    def loss(logits: Tensor, labels: Tensor, weights: Tensor) -> Tensor:
        if logits.shape[-1] == 1:
            if not signed:
                return weights * functional.softplus(logits[..., 0] * (2 * labels - 1)).mean(0)
            logits = functional.pad(logits, (0, 1))
        classes = logits.shape[-1]
        truth = functional.one_hot(labels, classes)
        if not signed:
            return -weights * (logits.log_softmax(-1) * truth).sum(-1).mean(0)
        predicted = logits.softmax(-1) * (1 - MIXING) + MIXING / classes
        mixed = truth * (1 - MIXING) + MIXING / classes
        return -weights * (predicted.log() * mixed).sum(-1).mean(0)

    return loss


def regression(name: str, limits: tuple[Tensor, Tensor] | None) -> Loss:
    """With negative weights, `limits` is the targets' range: no event gains by leaving it."""
    distance = _DISTANCES[name]

    def loss(outputs: Tensor, targets: Tensor, weights: Tensor) -> Tensor:
        if limits is None:
            return weights * distance(outputs - targets).mean((0, 2))
        inside = outputs.clamp(*limits)
        excess = distance(outputs - inside).mean((0, 2))
        return weights * distance(inside - targets).mean((0, 2)) + weights.abs() * excess

    return loss
