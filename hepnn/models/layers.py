"""Building blocks that several networks share."""

from collections.abc import Sequence
from functools import partial
from itertools import pairwise

import torch
from torch import Tensor, nn

from hepnn.models.base import ACTIVATIONS
from hepnn.models.shortcuts import Linear


def dense_layers(widths: Sequence[int], activation: str, dropout: float = 0) -> nn.Sequential:
    """Linear layers through `widths`, each followed by the activation."""
    layers: list[nn.Module] = []
    for before, after in pairwise(widths):
        layers += [Linear(before, after), ACTIVATIONS[activation]()]
        layers += [nn.Dropout(dropout)] if dropout else []
    return nn.Sequential(*layers)


class Head(nn.Sequential):
    """Hidden layers and a linear output, which stays in float32 under mixed precision."""

    def __init__(
        self, widths: Sequence[int], outputs: int, activation: str, dropout: float = 0
    ) -> None:
        super().__init__()
        self.hidden = dense_layers(widths, activation, dropout)
        self.output = Linear(widths[-1], outputs)

    def forward(self, input: Tensor) -> Tensor:
        hidden = self.hidden(input)
        with full_precision(input):
            result: Tensor = self.output(hidden.float())
        return result


def full_precision(like: Tensor) -> torch.autocast:
    return torch.autocast(like.device.type, enabled=False)


class MemberLinear(nn.Module):
    """A linear layer for each member of an ensemble, as one batched product."""

    def __init__(self, members: int, before: int, after: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(
            torch.empty(members, before, after).uniform_(-1, 1) / before**0.5
        )
        self.bias = nn.Parameter(torch.zeros(members, 1, after))

    def forward(self, x: Tensor) -> Tensor:
        if self.training and self.weight.shape[-1] == 1:  # as a product, its gradient is slow
            return (x * self.weight.mT).sum(-1, keepdim=True) + self.bias
        return torch.baddbmm(self.bias, x, self.weight)


def take_stored_shapes(module: nn.Module, *names: str) -> None:
    """These tensors get their sizes from the training events, so loading has to resize them."""
    module.register_load_state_dict_pre_hook(partial(_resize, names))  # type: ignore[no-untyped-call]


def _resize(
    names: Sequence[str], module: nn.Module, state: dict[str, Tensor], prefix: str, *_: object
) -> None:
    for name in names:
        if prefix + name in state:
            tensor = getattr(module, name)
            tensor.data = tensor.new_zeros(state[prefix + name].shape)
