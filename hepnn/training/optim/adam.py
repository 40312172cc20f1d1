"""Adam (Kingma and Ba, arXiv:1412.6980)."""

from collections.abc import Iterable
from typing import Any

import torch
from torch.optim.adam import adam

from hepnn.training.optim.base import Group, Optimizer, gradient_of


class Adam(Optimizer):
    """torch's fused steps without its class, which takes a second to start. `memory` is β₂."""

    def __init__(self, params: Iterable[Any], lr: float = 1e-3, memory: float = 0.999) -> None:
        super().__init__(params, {"lr": lr, "memory": memory})

    def update(self, group: Group) -> None:
        weights = group["params"]
        states = [self.state[weight] for weight in weights]
        if not states[0]:
            for weight, state in zip(weights, states, strict=True):
                state |= {"mean": torch.zeros_like(weight), "square": torch.zeros_like(weight)}
                state["count"] = weight.new_zeros((), dtype=torch.float32)
        means, squares, counts = ([own[n] for own in states] for n in ("mean", "square", "count"))
        adam(
            weights,
            list(map(gradient_of, weights)),
            means,
            squares,
            [],
            counts,
            fused=True,
            amsgrad=False,
            beta1=0.9,
            beta2=group["memory"],
            lr=group["lr"],
            weight_decay=0.0,
            eps=1e-8,
            maximize=False,
        )
