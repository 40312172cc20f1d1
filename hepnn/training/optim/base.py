"""What hepnn's optimisers have in common."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

Group = dict[str, Any]


class Optimizer(torch.optim.Optimizer):
    """A subclass updates one group of parameters. There is no weight decay: the trainer applies
    the same one under every optimiser."""

    def add_param_group(self, param_group: Group) -> None:
        """torch's own imports its compiler, which takes longer than a small training."""
        self.param_groups.append(self.defaults | param_group)
        self.param_groups[-1]["params"] = list(param_group["params"])

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        loss = closure() if closure else None
        with torch.no_grad():
            for group in self.param_groups:
                self.update(group)
        return loss

    def update(self, group: Group) -> None:
        raise NotImplementedError


def gradient_of(weight: Tensor) -> Tensor:
    """A weight that the batch didn't use has none."""
    return torch.zeros_like(weight) if weight.grad is None else weight.grad


def as_matrices(weight: Tensor) -> Tensor:
    """[matrices, rows, columns]. Three axes are layers side by side, and four a convolution."""
    return weight if weight.ndim == 3 else weight.flatten(1)[None]
