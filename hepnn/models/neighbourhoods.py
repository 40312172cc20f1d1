"""The interaction network's body for many particles, at a cost linear in their number."""

import torch
from torch import Tensor, nn

from hepnn.models.base import ACTIVATIONS
from hepnn.models.invariants import Cloud, as_channels, picked, wrapped
from hepnn.models.layers import full_precision
from hepnn.models.scaling import Standardise, floor_log
from hepnn.models.shortcuts import Linear

REACHES = (0.15, 0.6)  # in units of the typical distance between two particles
INVARIANTS = 9 + 2 * len(REACHES)


class Neighbourhoods(nn.Module):
    """Each particle starts from the splitting that joins it to its nearest harder one, then hears
    from the anchors around it, near and far, and from the whole event. The `anchors` are the
    hardest particles."""

    distance: Tensor
    fewest = 1

    def __init__(self, slots: int, anchors: int, nodes: int, depth: int, activation: str) -> None:
        super().__init__()
        self.slots, self.anchors = slots, anchors
        self.register_buffer("distance", torch.ones(()))
        self.scaling = Standardise(INVARIANTS, robust=True, least=0.02)
        self.start = Linear(INVARIANTS, nodes)
        self.blocks = nn.ModuleList(_Block(nodes, activation) for _ in range(depth))
        self.summary = 2 * nodes + 2

    @staticmethod
    def states(particles: int) -> int:
        return particles

    def _separations(self, cloud: Cloud) -> Tensor:
        """ΔR² as [rows, anchors, particles]."""
        gap, turn = (x[:, : self.anchors, None] - x[:, None] for x in cloud.polar[1:3])
        turn = wrapped(turn)
        return gap.square_().addcmul_(turn, turn)

    def _invariants(self, cloud: Cloud) -> tuple[Tensor, list[Tensor]]:
        """[rows, particles, invariants], and the weights with which each hears the anchors."""
        pt, square = cloud.polar.pt, self._separations(cloud)
        share = pt / (pt.sum(1, keepdim=True) + 1e-9)
        hard = share[:, : self.anchors, None]
        softer = pt.new_ones(square.shape[1:]).tril() * 1e4
        nearest, partner = (square + softer).min(1)
        angle = nearest.clamp(max=100 * self.distance**2).sqrt()
        kernels = [
            (square * (-0.5 / (r * self.distance) ** 2)).clamp_(min=-30).exp_() for r in REACHES
        ]
        counted = torch.cat([hard, cloud.mask[:, : self.anchors, None].to(pt.dtype)], -1).mT
        densities = [counted @ kernel for kernel in kernels]
        columns = [
            floor_log(angle, 1e-3),
            floor_log(share.gather(1, partner), 1e-4),
            floor_log(pt * angle, 1e-2),
            floor_log((square * hard).sum(1), 1e-4),
            floor_log(square.sqrt().mul_(hard).sum(1), 1e-3),
            floor_log(square[:, 0], 1e-4),
            *_prongs((pt * angle)[:, : self.anchors], square),
            *(
                floor_log(density[:, k], floor)
                for density in densities
                for k, floor in ((0, 1e-3), (1, 0.1))
            ),
        ]
        heard = [k.mul_(hard.sqrt()).div_(k.sum(1, keepdim=True) + 0.05).mT for k in kernels]
        return as_channels(columns), heard

    def fit(self, cloud: Cloud) -> None:
        pairs = cloud.mask[:, : self.anchors, None] & cloud.mask[:, None]
        square = self._separations(cloud)
        self.distance.copy_(square[pairs & (square > 0)].median().sqrt().nan_to_num(1))
        self.scaling.calibrate(self._invariants(cloud)[0][cloud.mask])

    def forward(self, cloud: Cloud, particles: Tensor) -> tuple[Tensor, Tensor]:
        """The event's summary, and each particle's last state."""
        with full_precision(particles):
            invariants, kernels = self._invariants(cloud)
            invariants = self.scaling(invariants)
            share = cloud.polar.pt / (cloud.polar.pt.sum(1, keepdim=True) + 1e-9)
            # A plain sum counts particles; one weighted by pT is safe against soft radiation.
            pooling = torch.stack([cloud.mask.to(share.dtype) * (2 / self.slots), share], 1)
        h = self.start(invariants.flatten(0, 1)).view(particles.shape).add_(particles)
        kernels, weights = [kernel.to(h.dtype) for kernel in kernels], pooling.to(h.dtype)
        for block in self.blocks:
            h = block(h, kernels, weights)
        return torch.cat([(weights @ h).flatten(1), pooling.sum(-1)], -1), h


def _prongs(kt: Tensor, square: Tensor) -> list[Tensor]:
    """Each particle's distance from the anchors of the second and third hardest splittings, and
    from the nearest of those and the hardest particle."""
    value, place = nn.functional.pad(kt[:, 1:], (0, 2)).topk(2, dim=1)
    distances = picked(square, torch.where(value > 0, place + 1, 0))
    nearest = torch.minimum(distances.amin(1), square[:, 0])
    return [floor_log(x, 1e-4) for x in (*distances.unbind(1), nearest)]


class _Block(nn.Module):
    def __init__(self, nodes: int, activation: str) -> None:
        super().__init__()
        self.own = Linear(nodes, nodes, bias=False)
        self.heard = nn.ModuleList(Linear(nodes, nodes, bias=False) for _ in REACHES)
        self.whole = nn.Sequential(
            Linear(2 * nodes, nodes), ACTIVATIONS[activation](), Linear(nodes, nodes)
        )
        self.change = nn.Sequential(ACTIVATIONS[activation](), Linear(nodes, nodes, bias=False))

    def forward(self, h: Tensor, kernels: list[Tensor], pooling: Tensor) -> Tensor:
        total = self.own(h).add_(self.whole((pooling @ h).flatten(1))[:, None])
        anchors = h[:, : kernels[0].shape[2]].contiguous()
        for kernel, layer in zip(kernels, self.heard, strict=True):
            total.baddbmm_(kernel, layer(anchors))
        result: Tensor = self.change(total).add_(h)
        return result
