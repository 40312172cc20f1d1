"""Initial weights that keep the variance from layer to layer."""

import torch
from torch import nn

from hepnn.models.layers import MemberLinear


@torch.no_grad()
def initialise(network: nn.Module, scheme: str) -> None:
    for layer in network.modules():
        if isinstance(layer, nn.Linear | nn.Conv2d | MemberLinear):
            stacked = isinstance(layer, MemberLinear)
            for weight in layer.weight.mT if stacked else [layer.weight]:
                weight.copy_(_drawn(torch.empty(weight.shape), scheme))
            if layer.bias is not None:
                layer.bias.zero_()


def _drawn(weight: torch.Tensor, scheme: str) -> torch.Tensor:
    if scheme == "glorot":
        return nn.init.xavier_uniform_(weight)
    if scheme == "orthogonal":
        return nn.init.orthogonal_(weight)
    return nn.init.kaiming_normal_(weight, nonlinearity="relu" if scheme == "he" else "linear")
