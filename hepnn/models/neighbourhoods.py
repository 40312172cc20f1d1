"""The interaction network's body for many particles, at a cost linear in their number."""

import torch
from torch import Tensor, nn

from hepnn.models.base import ACTIVATIONS
from hepnn.models.invariants import Cloud, wrapped
from hepnn.models.layers import full_precision
from hepnn.models.scaling import Standardise, floor_log
from hepnn.models.shortcuts import Linear

ANCHORS = 32  # the hardest particles, with which every other one forms pairs
REACHES = (0.15, 0.6)  # in units of the typical distance between two particles
INVARIANTS = 9 + 2 * len(REACHES)


class Neighbourhoods(nn.Module):
    """Each particle starts from the splitting that joins it to its nearest harder one, then hears
    from the anchors around it, near and far, and from the whole event."""

    distance: Tensor

    def __init__(self, slots: int, nodes: int, depth: int, activation: str) -> None:
        super().__init__()
        self.slots = slots
        self.register_buffer("distance", torch.ones(()))
        self.scaling = Standardise(INVARIANTS, robust=True, least=0.02)
        self.start = Linear(INVARIANTS, nodes)
        self.blocks = nn.ModuleList(_Block(nodes, activation) for _ in range(depth))
        self.summary = 2 * nodes + 2

    def _separations(self, cloud: Cloud) -> Tensor:
        """ΔR² as [rows, particles, anchors]."""
        _, eta, phi, _ = cloud.polar
        gap = eta[..., None] - eta[:, None, :ANCHORS]
        return gap.square_().add_(wrapped(phi[..., None] - phi[:, None, :ANCHORS]).square_())

    def _invariants(self, cloud: Cloud) -> tuple[Tensor, list[Tensor]]:
        """[rows, particles, invariants], and the weights with which each hears the anchors."""
        pt, square = cloud.polar.pt, self._separations(cloud)
        share = pt / (pt.sum(1, keepdim=True) + 1e-9)
        hard = share[:, :ANCHORS, None]
        softer = pt.new_ones(square.shape[1:]).triu() * 1e4
        nearest, partner = (square + softer).min(-1)
        angle = nearest.clamp(max=100 * self.distance**2).sqrt()
        partner_share = share.gather(1, partner)
        kernels = [
            (square * (-0.5 / (r * self.distance) ** 2)).clamp_(min=-30).exp_() for r in REACHES
        ]
        counted = torch.cat([hard, cloud.mask[:, :ANCHORS, None].to(pt.dtype)], -1)
        densities = [kernel @ counted for kernel in kernels]
        columns = [
            floor_log(angle, 1e-3),
            floor_log(partner_share, 1e-4),
            floor_log(pt * angle, 1e-2),
            floor_log((square @ hard)[..., 0], 1e-4),
            floor_log((square.sqrt() @ hard)[..., 0], 1e-3),
            floor_log(square[..., 0], 1e-4),
            *_prongs(pt * angle, square),
            *(
                floor_log(density[..., k], floor)
                for density in densities
                for k, floor in ((0, 1e-3), (1, 0.1))
            ),
        ]
        root = hard.sqrt().mT
        return torch.stack(columns, -1), [
            k.mul_(root) / (k.sum(-1, keepdim=True) + 0.05) for k in kernels
        ]

    def fit(self, cloud: Cloud) -> None:
        pairs = cloud.mask[..., None] & cloud.mask[:, None, :ANCHORS]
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
        h = particles + self.start(invariants)
        kernels, weights = [kernel.to(h.dtype) for kernel in kernels], pooling.to(h.dtype)
        for block in self.blocks:
            h = block(h, kernels, weights)
        return torch.cat([(weights @ h).flatten(1), pooling.sum(-1)], -1), h


def _prongs(kt: Tensor, square: Tensor) -> list[Tensor]:
    """Each particle's distance from the anchors of the second and third hardest splittings, and
    from the nearest of those and the hardest particle."""
    hardness = nn.functional.pad(kt[:, 1:ANCHORS], (0, 2))
    value, place = hardness.topk(2, dim=1)
    place = torch.where(value > 0, place + 1, 0)
    distances = square.gather(2, place[:, None].expand(-1, square.shape[1], -1))
    nearest = torch.minimum(distances.amin(-1), square[..., 0])
    return [floor_log(x, 1e-4) for x in (*distances.unbind(-1), nearest)]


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
        total = self.own(h) + self.whole((pooling @ h).flatten(1))[:, None]
        anchors = h[:, :ANCHORS].contiguous()
        for kernel, layer in zip(kernels, self.heard, strict=True):
            total = torch.baddbmm(total, kernel, layer(anchors))
        result: Tensor = h + self.change(total)
        return result
