"""What the networks over particles' invariants share: each particle's first state and place."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from hepnn.core.layout import Group, Layout
from hepnn.models.base import Batch, Network
from hepnn.models.context import Context
from hepnn.models.invariants import (
    Cloud,
    Polar,
    around_axis,
    as_channels,
    picked,
    rapidity,
    resized,
)
from hepnn.models.layers import full_precision
from hepnn.models.multiplicity import by_multiplicity
from hepnn.models.neighbourhoods import Neighbourhoods
from hepnn.models.scaling import Standardise, floor_log
from hepnn.models.shortcuts import Linear
from hepnn.models.subsets import Subsets

FEW = 24  # up to this many particles, subsets have states of their own
OWN_FEATURES, EVENT_FEATURES = 6, 4


class ParticleNetwork(Network):
    """Joins the four-vectors of `groups` into one list for its `body`. It is blind to the order
    within a list, and to rotations about the beam."""

    body: Subsets | Neighbourhoods
    typical_pt: Tensor

    def __init__(
        self, layout: Layout, outputs: int, groups: list[Group], nodes: int, packed: bool = True
    ) -> None:
        super().__init__(layout, outputs)
        self.groups, self.packed = groups, packed
        self.few = sum(group.size for group in groups) <= FEW
        self.scalings = nn.ModuleList(
            Standardise(OWN_FEATURES + len(g.attributes), True) for g in self.groups
        )
        self.embeddings = nn.ModuleList(
            Linear(OWN_FEATURES + 2 * len(g.attributes), nodes) for g in self.groups
        )
        self.context = Context(layout, [group.name for group in self.groups])
        self.event_scaling = Standardise(EVENT_FEATURES, robust=True, least=0.02)
        self.event = Linear(EVENT_FEATURES + self.context.width, nodes)
        self.register_buffer("typical_pt", torch.ones(()))

    @staticmethod
    def hardest_first(particles: Tensor) -> Tensor:
        """[rows, particles]: the order that sorts a list by pT."""
        return particles[..., 0].nan_to_num(-1).argsort(dim=1, descending=True, stable=True)

    def lists(self, batch: Batch) -> list[Tensor]:
        """Hardest first, so that the order they came in can't matter."""
        lists = []
        for group in self.groups:
            particles = batch[group.name]
            if group.is_list:
                particles = picked(particles, self.hardest_first(particles))
            # An exported graph has one shape for all events.
            full = self.few and (not self.packed or torch.compiler.is_exporting())
            if self.few:
                needed = max(particles.shape[1], self.body.fewest)
                particles = resized(particles, group.size if full else min(needed, group.size))
            lists.append(particles)
        return lists

    def order(self, lists: list[Tensor]) -> Tensor | None:
        """[rows, places]: where in the joined lists each of an event's places is filled from."""
        if len(lists) == 1:
            return None
        pt = torch.cat([particles[..., 0] for particles in lists], 1)
        if not self.few:
            return pt.nan_to_num(-1).argsort(dim=1, descending=True, stable=True)
        last = pt.isnan() * (FEW**2 * self.packed)
        return (torch.tensor(self.ranks(lists), device=pt.device) + last).float().argsort(dim=1)

    def ranks(self, lists: list[Tensor]) -> list[int]:
        """Each list's hardest particle comes first, then each one's second, and so on."""
        return [k * len(lists) + n for n, x in enumerate(lists) for k in range(x.shape[1])]

    def _cloud(self, lists: list[Tensor], order: Tensor | None) -> Cloud:
        flagged = [
            nn.functional.pad(particles[..., :4], (0, 1), value=float(group.momentum == "full"))
            for particles, group in zip(lists, self.groups, strict=True)
        ]
        joined = _arranged(flagged, order)
        mask = ~joined[..., 0].isnan()
        polar, visible = Polar.of(joined.nan_to_num()), mask & (joined[..., 4] > 0)
        pz, energy = ((c * visible).sum(1, keepdim=True) for c in polar.cartesian()[2:])
        return Cloud(polar, mask, visible, rapidity(pz, energy))

    def _own(self, particles: Tensor, group: Group, cloud: Cloud) -> Tensor:
        p = Polar.of(particles)
        eta, phi, share = around_axis(p)
        columns = [
            floor_log(p.pt, 0.1),
            floor_log(p.mass, 1),
            p.eta.abs(),
            (p.eta - cloud.rapidity) * torch.tanh(2 * cloud.rapidity),
            floor_log(share, 1e-4),
            # The distance from the axis, for a list that may be a jet's constituents.
            torch.hypot(eta, phi) if group.size > FEW else torch.zeros_like(eta),
        ]
        return as_channels([*columns, *particles[..., 4:].unbind(-1)])

    def _event(self, cloud: Cloud) -> Tensor:
        p = cloud.polar
        px, py, pz, energy = (
            (c.double() * cloud.visible).sum(1, keepdim=True)
            for c in Polar(*(x.double() for x in p)).cartesian()
        )
        mass = torch.sqrt((energy**2 - px**2 - py**2 - pz**2).clamp(min=0)).float()
        columns = [
            floor_log(mass, 2),
            floor_log(p.pt.sum(1, keepdim=True), 2),
            cloud.rapidity.abs(),
            cloud.rapidity,
        ]
        return torch.cat(columns, 1)

    def calibrate(self, batch: Batch) -> None:
        super().calibrate(batch)
        lists = self.lists({name: values[:4096] for name, values in batch.items()})
        cloud = self._cloud(lists, self.order(lists))
        for scaling, particles, group in zip(self.scalings, lists, self.groups, strict=True):
            assert isinstance(scaling, Standardise)
            scaling.calibrate(self._own(particles, group, cloud)[~particles[..., 0].isnan()])
        self.event_scaling.calibrate(self._event(cloud))
        self.event_scaling.gain[-1] *= 0.25  # the two beams are usually alike
        self.typical_pt.copy_(cloud.polar.pt.sum(1).mean().clamp(min=1e-9))
        self.body.fit(cloud)

    def embedded(self, batch: Batch) -> tuple[Cloud, Tensor, Tensor]:
        """The four-vectors in their places, each one's first state, and the event's."""
        with full_precision(self.typical_pt):
            lists = self.lists(batch)
            cloud = self._cloud(lists, order := self.order(lists))
            own = [
                torch.cat(
                    [
                        scaling(self._own(particles, group, cloud)),
                        particles[..., 4:].isnan().float(),
                    ],
                    -1,
                )
                for scaling, particles, group in zip(self.scalings, lists, self.groups, strict=True)
            ]
            event = torch.cat([self.event_scaling(self._event(cloud)), self.context(batch)], 1)
        event = self.event(event)
        states = [embed(x) for embed, x in zip(self.embeddings, own, strict=True)]
        return cloud, _arranged(states, order).add_(event[:, None]), event

    def in_parts(
        self, work: Callable[..., Tensor], cloud: Cloud, states: Tensor, *more: Tensor
    ) -> Tensor:
        """`work` on these tensors, for rows of a similar multiplicity at a time."""
        parts = by_multiplicity(cloud.mask, self.body.states, self.body.fewest)
        if parts is None:
            return work(cloud, states, *more)
        outputs = [
            work(cloud.part(rows, width), states[rows, :width], *(x[rows] for x in more))
            for rows, width in parts
        ]
        if len(parts) == 1:
            return outputs[0]
        return torch.cat(outputs)[torch.cat([torch.as_tensor(rows) for rows, _ in parts]).argsort()]


def _arranged(parts: list[Tensor], order: Tensor | None) -> Tensor:
    """A tensor for each group, joined in that order."""
    return parts[0] if order is None else picked(torch.cat(parts, 1), order)
