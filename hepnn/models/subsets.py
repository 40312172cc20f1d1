"""The interaction network's body for a few particles, with states for pairs and triplets."""

from functools import cache
from itertools import combinations
from math import comb

import numpy as np
import torch
from torch import Tensor, nn

from hepnn.core.columns import Array
from hepnn.models.base import ACTIVATIONS
from hepnn.models.invariants import Cloud, Polar, dot, rapidity
from hepnn.models.layers import full_precision
from hepnn.models.scaling import Standardise, floor_log
from hepnn.models.shortcuts import Linear

Reach = tuple[int, ...]
"""Among how many leading particles single ones, pairs, triplets and so on have states."""
REACH, TYPICAL = (1000, 10, 7), 7
HARMONICS = (2.0, 4.0, 8.0)  # of log mass, so that a narrow peak is easy to learn
INVARIANTS = 9


def subset_counts(particles: int, reach: Reach) -> list[int]:
    """How many subsets of each size have a state, as far as there are any."""
    counts = (comb(min(particles, among), size) for size, among in enumerate(reach, 1))
    return [count for count in counts if count]


@cache
def members_of(particles: int, reach: Reach = REACH) -> Array:
    """[subsets, particles]: 1 where the particle belongs to the subset."""
    subsets = [s for k, n in enumerate(reach, 1) for s in combinations(range(min(particles, n)), k)]
    return np.array([[i in subset for i in range(particles)] for subset in subsets], np.float32)


def _related(particles: int, reach: Reach) -> Array:
    """[3, subsets, subsets]: a subset's parts, those that contain it, and those apart from it."""
    members = members_of(particles, reach)
    common, own, other = members @ members.T, members.sum(1)[:, None], members.sum(1)[None]
    return np.stack(
        [
            (common == other) & (other == own - 1),
            (common == own) & (other == own + 1),
            (common == 0) & (other == own),
        ]
    )


@cache
def _relations(particles: int, typical: int, reach: Reach) -> Array:
    """Weights that give each relation's mean in an event of `typical` particles."""
    firsts = np.cumsum([0, *subset_counts(typical, reach)[:-1]])
    partners = _related(typical, reach)[:, firsts].sum(-1).clip(min=1)
    orders = members_of(particles, reach).sum(1).astype(int) - 1
    return np.asarray(_related(particles, reach) / partners[:, orders, None], np.float32)


class Subsets(nn.Module):
    """Each subset starts from its invariants and its members, then hears from its parts, from the
    subsets that contain it and from those that it has nothing in common with."""

    def __init__(
        self,
        slots: int,
        packed: bool,
        nodes: int,
        message: int,
        depth: int,
        activation: str,
        reach: Reach = REACH,
    ) -> None:
        super().__init__()
        self.packed, self.reach, orders = packed, reach, len(subset_counts(slots, reach))
        self.fewest = orders
        """The places that a batch needs, for every order to have a subset."""
        self.typical = TYPICAL if packed else slots
        self.scalings = nn.ModuleList(
            Standardise(INVARIANTS, robust=True, least=0.02) for _ in range(orders)
        )
        self.starts = nn.ModuleList(
            Linear(INVARIANTS + 4 * len(HARMONICS), nodes) for _ in range(orders)
        )
        self.blocks = nn.ModuleList(_Block(nodes, message, activation) for _ in range(depth))
        self.summary = 2 * nodes * orders

    def counts(self, particles: int) -> list[int]:
        return subset_counts(particles, self.reach)

    def states(self, particles: int) -> int:
        return sum(self.counts(particles))

    def _invariants(self, cloud: Cloud, members: Tensor) -> tuple[Tensor, Tensor]:
        """[invariants, subsets, rows], and which subsets exist."""
        p = Polar(*(x.T.contiguous() for x in cloud.polar))
        real, seen = (x.T.contiguous().to(p.pt.dtype) for x in (cloud.mask, cloud.visible))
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
        return torch.stack(columns), members @ (1 - real) == 0

    def fit(self, cloud: Cloud) -> None:
        width = cloud.mask.shape[1]
        invariants, exists = self._invariants(cloud, torch.as_tensor(members_of(width, self.reach)))
        known = torch.where(exists, invariants, torch.nan).permute(1, 2, 0)
        parts = known.split_with_sizes(self.counts(width))
        for scaling, part in zip(self.scalings, parts, strict=True):
            assert isinstance(scaling, Standardise)
            scaling.calibrate(part)
            scaling.gain[-1] *= 0.25  # parity rarely matters, so it starts quietly

    def subset_states(self, cloud: Cloud, particles: Tensor) -> Tensor:
        """[subsets, rows, nodes], with zeros for those that don't exist."""
        width, device = particles.shape[1], particles.device
        members = torch.as_tensor(members_of(width, self.reach), device=device)
        with full_precision(particles):
            invariants, exists = self._invariants(cloud, members)
            parts = invariants.split_with_sizes(self.counts(width), 1)
            inputs = [_encoded(x.flatten(1), s) for x, s in zip(parts, self.scalings, strict=True)]
        h = torch.cat([start(x) for start, x in zip(self.starts, inputs, strict=True)])
        h = h.view(len(members), -1).addmm(
            members.to(h.dtype), particles.transpose(0, 1).flatten(1)
        )
        h, mask = h.view(-1, particles.shape[2]), exists[..., None].to(h.dtype)
        relations = torch.as_tensor(_relations(width, self.typical, self.reach)).to(h)
        for block in self.blocks:
            h = block(h, mask, relations)
        return h.view(len(members), -1, h.shape[1]) * mask

    def pooled(self, states: Tensor, width: int) -> Tensor:
        summary, typical = [], self.counts(self.typical)
        for part, count in zip(states.split_with_sizes(self.counts(width)), typical, strict=False):
            # An absent subset counts as zeros, also where the batch has no place for it.
            absent = self.packed or len(part) < count
            summary += [part.sum(0) / count, part.amax(0).relu() if absent else part.amax(0)]
        return torch.cat(summary, -1)

    def forward(self, cloud: Cloud, particles: Tensor) -> tuple[Tensor, Tensor]:
        """The event's summary, and each particle's last state."""
        states, width = self.subset_states(cloud, particles), particles.shape[1]
        return self.pooled(states, width), states[:width].transpose(0, 1)


def _encoded(invariants: Tensor, scaling: nn.Module) -> Tensor:
    """[invariants, subsets] to [subsets, inputs]. The long axis stays the inner one in memory,
    where torch's functions are several times as fast."""
    phases = torch.cat([invariants[:2] * k for k in HARMONICS])
    return torch.cat([scaling(invariants.T).T, phases.cos(), phases.sin()]).T


class _Block(nn.Module):
    def __init__(self, nodes: int, message: int, activation: str) -> None:
        super().__init__()
        self.message = message
        self.own = Linear(nodes, nodes)
        self.heard = nn.ModuleList(Linear(message, nodes, bias=False) for _ in range(3))
        self.change = nn.Sequential(ACTIVATIONS[activation](), Linear(nodes, nodes))

    def forward(self, h: Tensor, mask: Tensor, relations: Tensor) -> Tensor:
        """`h` is [subsets · rows, nodes]: autograd would copy a view that changes in place."""
        # Without a weight and a bias, torch's kernel isn't vectorised.
        x = nn.functional.layer_norm(
            h, (nodes := h.shape[-1],), h.new_ones(nodes), h.new_zeros(nodes)
        )
        subsets, message = len(mask), self.message
        sent = (x[:, :message].view(subsets, -1, message) * mask).mT.flatten(1)
        heard = (relations.flatten(0, 1) @ sent).view(len(relations), subsets, message, -1)
        # One product for all relations, with the long axis last: MKL is slow for narrow results.
        heard = heard.transpose(1, 2).reshape(len(relations) * message, -1)
        weight = torch.cat([layer.get_parameter("weight") for layer in self.heard], 1)
        total = self.own(x)
        result: Tensor = self.change(total.addmm_(heard.T, weight.T.to(total.dtype))).add_(h)
        return result
