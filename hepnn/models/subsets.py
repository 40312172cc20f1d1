"""The interaction network's body for a few particles, with states for pairs and triplets."""

from itertools import combinations

import torch
from torch import Tensor, nn

from hepnn.models.base import ACTIVATIONS
from hepnn.models.invariants import Cloud, Polar, dot, rapidity
from hepnn.models.layers import full_precision
from hepnn.models.scaling import Standardise, floor_log
from hepnn.models.shortcuts import Linear, scoring_fast

PAIRED, TRIPLED = 10, 7  # among this many leading particles
HARMONICS = (2.0, 4.0, 8.0)  # of log mass, so that a narrow peak is easy to learn
INVARIANTS = 9


class Subsets(nn.Module):
    """Each subset starts from its invariants and its members, then hears from its parts, from the
    subsets that contain it and from those that it has nothing in common with."""

    members: Tensor
    relations: Tensor

    def __init__(self, slots: int, nodes: int, depth: int, activation: str) -> None:
        super().__init__()
        reach = {1: slots, 2: min(slots, PAIRED), 3: min(slots, TRIPLED)}
        subsets = [s for order, n in reach.items() for s in combinations(range(n), order)]
        members = torch.tensor([[float(i in subset) for i in range(slots)] for subset in subsets])
        order, common = members.sum(1), members @ members.T
        own, other = order[:, None], order[None]
        relations = torch.stack(
            [
                (common == other) & (other == own - 1),
                (common == own) & (other == own + 1),
                (common == 0) & (other == own),
            ]
        ).float()
        self.register_buffer("members", members, persistent=False)
        self.register_buffer(
            "relations", relations / relations.sum(-1, keepdim=True).clamp(min=1), persistent=False
        )
        self.counts = [count for k in reach if (count := int((order == k).sum()))]
        self.scalings = nn.ModuleList(
            Standardise(INVARIANTS, robust=True, least=0.02) for _ in self.counts
        )
        self.starts = nn.ModuleList(
            Linear(INVARIANTS + 4 * len(HARMONICS), nodes) for _ in self.counts
        )
        self.blocks = nn.ModuleList(_Block(nodes, activation) for _ in range(depth))
        self.summary = 2 * nodes * len(self.counts)

    def _invariants(self, cloud: Cloud) -> tuple[Tensor, Tensor]:
        """[subsets, rows, invariants], and which subsets exist."""
        p, members = Polar(*(x.T for x in cloud.polar)), self.members
        real, seen = cloud.mask.T.to(p.pt.dtype), cloud.visible.T.to(p.pt.dtype)
        a, b = Polar(*(x[:, None] for x in p)), Polar(*(x[None] for x in p))
        both = seen[:, None] * seen[None]
        px, py, pz, energy = p.cartesian()

        def over_pairs(chosen: Tensor, values: Tensor) -> Tensor:
            return (chosen[:, :, None] * chosen[:, None]).flatten(1) @ values.flatten(0, 1)

        products = dot(a, b) * both

        def mass(chosen: Tensor) -> Tensor:
            """A transverse-only member is given the rapidity that makes the mass least."""
            square = over_pairs(chosen, products)
            x, y, lost_x, lost_y = (
                chosen @ (c * part) for part in (seen, real - seen) for c in (px, py)
            )
            lost = torch.sqrt(lost_x**2 + lost_y**2)
            extra = torch.sqrt(square + x**2 + y**2) * lost - x * lost_x - y * lost_y
            return floor_log(torch.sqrt(square + 2 * extra.clamp(min=0)), 2)

        pairs = (members.sum(1, keepdim=True) ** 2 - members.sum(1, keepdim=True)).clamp(min=1)
        turn, gap = a.phi - b.phi, (a.eta - b.eta) * both
        own_rapidity = rapidity(members @ (pz * seen), members @ (energy * seen))
        columns = [
            mass(members),
            mass(1 - members),
            floor_log(torch.sqrt((members @ px) ** 2 + (members @ py) ** 2), 2),
            floor_log(members @ p.pt, 2),
            over_pairs(members, 1 - turn.cos()) / pairs,
            over_pairs(members, gap.abs()) / pairs,
            floor_log(over_pairs(members, torch.sqrt(gap**2 + 2 - 2 * turn.cos())) / pairs, 0.05),
            (own_rapidity - cloud.rapidity.T).abs(),
            over_pairs(members, turn.sin() * gap.tanh())
            / pairs,  # the only one that is odd under parity
        ]
        return torch.stack(columns, -1), members @ (1 - real) == 0

    def fit(self, cloud: Cloud) -> None:
        invariants, exists = self._invariants(cloud)
        known = torch.where(exists[..., None], invariants, torch.nan)
        for scaling, part in zip(self.scalings, known.split_with_sizes(self.counts), strict=True):
            assert isinstance(scaling, Standardise)
            scaling.calibrate(part)
            scaling.gain[-1] *= 0.25  # parity rarely matters, so it starts quietly

    def forward(self, cloud: Cloud, particles: Tensor) -> tuple[Tensor, Tensor]:
        """The event's summary, and each particle's last state."""
        with full_precision(particles):
            invariants, exists = self._invariants(cloud)
            phases = torch.cat([invariants[..., :2] * k for k in HARMONICS], -1)
            waves = torch.cat([phases.cos(), phases.sin()], -1).split_with_sizes(self.counts)
            scaled = [
                s(x)
                for s, x in zip(
                    self.scalings, invariants.split_with_sizes(self.counts), strict=True
                )
            ]
        h = torch.cat(
            [start(torch.cat(x, -1)) for start, *x in zip(self.starts, scaled, waves, strict=True)]
        )
        h = h + (self.members @ particles.transpose(0, 1).flatten(1)).view_as(h)
        mask = exists[..., None].to(h.dtype)
        for block in self.blocks:
            h = block(h, mask, self.relations)
        parts = (h * mask).split_with_sizes(self.counts)
        summary = [pool for part in parts for pool in (part.mean(0), part.max(0).values)]
        return torch.cat(summary, -1), parts[0].transpose(0, 1)


class _Block(nn.Module):
    def __init__(self, nodes: int, activation: str) -> None:
        super().__init__()
        self.own = Linear(nodes, nodes)
        self.heard = nn.ModuleList(Linear(nodes, nodes, bias=False) for _ in range(3))
        self.change = nn.Sequential(ACTIVATIONS[activation](), Linear(nodes, nodes))

    def forward(self, h: Tensor, mask: Tensor, relations: Tensor) -> Tensor:
        x = nn.functional.layer_norm(h, h.shape[-1:]) * mask
        total = self.own(x.flatten(0, 1))
        for relation, layer in zip(relations, self.heard, strict=True):
            assert isinstance(layer, nn.Linear)
            heard = (relation @ x.flatten(1)).view_as(total)
            fast = scoring_fast(heard, layer.weight.T)
            total = total.add_(layer(heard)) if fast else torch.addmm(total, heard, layer.weight.T)
        result: Tensor = h + self.change(total).view_as(h)
        return result
