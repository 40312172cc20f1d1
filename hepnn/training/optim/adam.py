"""Adam (Kingma and Ba, arXiv:1412.6980)."""

from collections.abc import Iterable
from typing import Any

import torch

from hepnn.models.shortcuts import adam_step
from hepnn.training.optim.base import Group, Optimizer, gradient_of


class Adam(Optimizer):
    """The same steps as torch's, whose class takes a second to start and is slower for each step
    than a small network. `memory` is β₂."""

    def __init__(self, params: Iterable[Any], lr: float = 1e-3, memory: float = 0.999) -> None:
        super().__init__(params, {"lr": lr, "memory": memory})

    def update(self, group: Group) -> None:
        weights = group["params"]
        states = [self.state[weight] for weight in weights]
        if not states[0]:
            for weight, state in zip(weights, states, strict=True):
                state |= {"mean": torch.zeros_like(weight), "square": torch.zeros_like(weight)}
            states[0]["count"] = weights[0].new_zeros((), dtype=torch.float32)
        means, squares = ([state[name] for state in states] for name in ("mean", "square"))
        gradients, count = list(map(gradient_of, weights)), states[0]["count"].add_(1).float()
        adam_step(weights, gradients, means, squares, count, group["lr"], group["memory"])
