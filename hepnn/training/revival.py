"""Moves a multilayer perceptron's idle nodes to where they help.

A node's worth is the error that its removal leaves in the next layer, once the other nodes have
been refitted to stand in for it. The least worthy are removed that way. Each then becomes the twin
of one of the worthiest, with the two kinks a little apart, so the function hardly changes.
"""

import math
from collections.abc import Callable, Sequence
from itertools import pairwise

import torch
from torch import Tensor
from torch.nn import functional

from hepnn.models.shortcuts import product

WIDEST = 1024
CHEAP = 0.25  # a node moves only if it is worth less than this share of its new twin
DEAD = 1e-9


def revive(
    matrices: Sequence[Tensor], activate: Callable[[Tensor], object], x: Tensor, share: float
) -> int:
    """Move up to `share` of each layer's nodes or, if that is 0, its dead ones; return how many.
    `x` is some events as the first matrix takes them."""
    moved = 0
    for incoming, outgoing in pairwise(matrices):
        if 1 < len(incoming) <= WIDEST:
            moved += _revive_layer(incoming, outgoing, activate, x, share)
        x = _layer(incoming, activate, x)
    return moved


def _layer(matrix: Tensor, activate: Callable[[Tensor], object], x: Tensor) -> Tensor:
    activate(nodes := product(matrix, x))
    return functional.pad(nodes, (0, 0, 0, 1), value=1)


def _revive_layer(
    incoming: Tensor,
    outgoing: Tensor,
    activate: Callable[[Tensor], object],
    x: Tensor,
    share: float,
) -> int:
    count, nodes = len(incoming), _layer(incoming, activate, x).double()
    dead = int((nodes[:-1].abs().amax(1) < DEAD).sum())
    wanted = min(max(dead, math.ceil(share * count)), count // 2)
    if not wanted or not nodes.isfinite().all():
        return 0
    moments = nodes @ nodes.T / nodes.shape[1]
    inverse = torch.linalg.inv(moments + (moments.diag() * 1e-7 + 1e-14).diag())
    weights, before = outgoing.double(), product(incoming, x)
    # A node that is always on has no kink to share.
    bent = (before.amin(1) < 0) & (before.amax(1) > 0)

    def worth() -> Tensor:
        return torch.div(weights.square().sum(0), inverse.diag())[:count]

    best = (worth() * bent).sort(descending=True).values
    gone: list[int] = []
    for rank in range(wanted):
        cost = worth()
        cost[gone] = math.inf
        if not cost[node := int(cost.argmin())] < CHEAP * best[rank]:
            break
        gone.append(node)
        stand_in = inverse[node] / inverse[node, node]
        weights = weights - torch.outer(weights[:, node], stand_in)
        inverse = inverse - torch.outer(inverse[:, node], stand_in)
        inverse[node, node] = 1
    value = worth() * bent
    value[gone] = -1
    for node, twin in zip(gone, value.argsort(descending=True).tolist(), strict=False):
        # The part of a kink that no other node explains grows with the cube of the gap around it.
        spread = before[twin].std().clamp(min=1e-12)
        gap = spread * (1 / inverse[twin, twin] / spread**2).clamp(0, 1e-2) ** (1 / 3)
        incoming[node] = incoming[twin]
        incoming[node, -1] += gap
        incoming[twin, -1] -= gap
        weights[:, twin] /= 2
        weights[:, node] = weights[:, twin]
    outgoing.copy_(weights)
    return len(gone)
