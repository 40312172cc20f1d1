"""Losses for signed weights. Each has the signed density's answer as its minimum, and a floor."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

Loss = Callable[[Tensor, Tensor, Tensor], Tensor]
"""Outputs as [members, rows, outputs], the truth and the weights, to a weighted loss per row."""

ClosedForm = Callable[[Tensor, Tensor, Tensor], tuple[Tensor, Tensor]]
"""Outputs and truth as [outputs, rows], and each row's share, to the loss and its gradient."""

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


def squares_with_slope(outputs: Tensor, targets: Tensor, shares: Tensor) -> tuple[Tensor, Tensor]:
    residuals = outputs.sub_(targets)
    half = residuals * (shares / len(outputs))
    return torch.dot(half.view(-1), residuals.view(-1)), half.add_(half)


def logistic_with_slope(logits: Tensor, labels: Tensor, shares: Tensor) -> tuple[Tensor, Tensor]:
    wrong = logits * (2 * labels - 1)
    return torch.dot(functional.softplus(wrong)[0], shares), (
        logits.sigmoid() + labels - 1
    ) * shares


def reconstruction(signed: bool) -> Loss:
    """The network's first output is its own error. Under a negative weight, an error that grew
    without bound would pay, so past a few times an untrained network's it counts against."""

    def loss(outputs: Tensor, _: Tensor, weights: Tensor) -> Tensor:
        error = outputs[..., 0].mean(0)
        if not signed:
            return weights * error
        return weights * error.clamp(max=4) + weights.abs() * (error - 4).clamp(min=0)

    return loss


def distillation(outputs: Tensor, taught: Tensor, temperature: float | None) -> Tensor:
    """Each row's distance from a teacher's probabilities or, with no `temperature`, its targets.
    It is 0 where the teacher gave none."""
    known = ~taught[:, 0].isnan()
    if temperature is None:
        return (outputs - taught.nan_to_num()).square().mean((0, 2)) * known
    if outputs.shape[-1] == 1:
        outputs, taught = functional.pad(outputs, (0, 1)), torch.cat([taught, 1 - taught], 1)
    soft = (taught.nan_to_num(1).clamp(min=1e-7).log() / temperature).log_softmax(-1)
    divergence = soft.exp() * (soft - (outputs / temperature).log_softmax(-1))
    return divergence.sum(-1).mean(0) * temperature**2 * known


def distance_correlation(
    first: Tensor, second: Tensor, weights: Tensor, floor: float = 0
) -> Tensor:
    """The square of Székely's distance correlation, which is 0 only for independent quantities.
    `floor` adds to the first's distance variance."""
    if len(weights) < 4 or not weights.sum() > 0:
        return first.sum() * 0
    shares = weights / weights.sum()

    def centred(values: Tensor) -> Tensor:
        distances = (values[:, None] - values).abs()
        means = distances @ shares
        return distances - means - (means[:, None] - means @ shares)

    a, b = centred(first), centred(second)
    ab, aa, bb = (shares @ (x * y) @ shares for x, y in ((a, b), (a, a), (b, b)))
    # An event paired with itself would add about 1 / events even for independent quantities.
    ab = ab - (shares**2 * a.diagonal() * b.diagonal()).sum()
    return (ab / ((aa.abs() + floor) * bb.abs()).clamp(min=1e-12).sqrt()).clamp(-1, 1)
