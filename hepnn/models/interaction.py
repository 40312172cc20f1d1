"""A network over the invariants of particle pairs and triplets."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from hepnn.core.errors import WorkflowError
from hepnn.core.layout import Group, Layout
from hepnn.models.base import Batch, Network, Recipe, deep_recipe
from hepnn.models.context import Context
from hepnn.models.invariants import Cloud, Polar, around_axis, picked, rapidity, resized
from hepnn.models.layers import Head, full_precision
from hepnn.models.neighbourhoods import Neighbourhoods
from hepnn.models.scaling import Standardise, floor_log
from hepnn.models.shortcuts import Linear
from hepnn.models.subsets import Subsets

FEW = 24  # up to this many particles, subsets have states of their own
OWN_FEATURES, EVENT_FEATURES = 6, 4


class Interaction(Network):
    """Blind to the order within a list and to rotations about the beam. A target that is a
    particle turns with the event."""

    turns_vectors = True

    def __init__(
        self,
        layout: Layout,
        outputs: int,
        *,
        nodes: int = 64,
        depth: int = 3,
        hidden: Sequence[int] = (128, 64),
        activation: str = "silu",
        dropout: float = 0,
    ) -> None:
        super().__init__(layout, outputs)
        self.groups = [group for group in layout.groups if group.momentum != "none"]
        if not self.groups:
            raise WorkflowError("'interaction' needs particles among the inputs")
        self.few = layout.particles <= FEW
        ranks = [rank for group in self.groups for rank in range(group.size)]
        self.leading_first = sorted(range(len(ranks)), key=ranks.__getitem__)
        self.scalings = nn.ModuleList(
            Standardise(OWN_FEATURES + len(g.attributes), True) for g in self.groups
        )
        self.embeddings = nn.ModuleList(
            Linear(OWN_FEATURES + 2 * len(g.attributes), nodes) for g in self.groups
        )
        self.context = Context(layout, [group.name for group in self.groups])
        self.event_scaling = Standardise(EVENT_FEATURES, robust=True, least=0.02)
        self.event = Linear(EVENT_FEATURES + self.context.width, nodes)
        self.body = (Subsets if self.few else Neighbourhoods)(
            layout.particles, nodes, depth, activation
        )
        self.head = Head([self.body.summary + nodes, *hidden], outputs, activation, dropout)
        if layout.vectors:
            self.coefficients = Head([nodes, nodes], 2 * len(layout.vectors), activation)
        self.typical_pt: Tensor
        self.register_buffer("typical_pt", torch.ones(()))

    @classmethod
    def default_options(
        cls, layout: Layout, rows: int, regression: bool, given: Any
    ) -> dict[str, Any]:
        return {"nodes": 64 if layout.particles <= FEW else 48}

    def recipe(self, rows: int, regression: bool) -> Recipe:
        return deep_recipe(rows, regression, 12, 1.2e-2 if self.few else 8e-3)

    def _lists(self, batch: Batch) -> list[Tensor]:
        """Hardest first, so that the order they came in can't matter."""
        lists = []
        for group in self.groups:
            particles = batch[group.name]
            if group.is_list:
                particles = _hardest_first(particles, particles[..., 0].nan_to_num(-1))
            lists.append(resized(particles, group.size) if self.few else particles)
        return lists

    def _arranged(self, lists: list[Tensor], parts: list[Tensor]) -> Tensor:
        """A tensor for each group, joined into one with the leading particles first."""
        if len(lists) == 1:
            return parts[0]
        if self.few:
            return torch.cat(parts, 1)[:, self.leading_first]
        pt = torch.cat([particles[..., 0] for particles in lists], 1).nan_to_num(-1)
        return _hardest_first(torch.cat(parts, 1), pt)

    def _cloud(self, lists: list[Tensor]) -> Cloud:
        flagged = [
            nn.functional.pad(particles[..., :4], (0, 1), value=float(group.momentum == "full"))
            for particles, group in zip(lists, self.groups, strict=True)
        ]
        joined = self._arranged(lists, flagged)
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
        return torch.cat([torch.stack(columns, -1), particles[..., 4:]], -1)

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
        lists = self._lists({name: values[:4096] for name, values in batch.items()})
        cloud = self._cloud(lists)
        for scaling, particles, group in zip(self.scalings, lists, self.groups, strict=True):
            assert isinstance(scaling, Standardise)
            scaling.calibrate(self._own(particles, group, cloud)[~particles[..., 0].isnan()])
        self.event_scaling.calibrate(self._event(cloud))
        self.event_scaling.gain[-1] *= 0.25  # the two beams are usually alike
        self.typical_pt.copy_(cloud.polar.pt.sum(1).mean().clamp(min=1e-9))
        self.body.fit(cloud)

    def forward(self, batch: Batch) -> Tensor:
        with full_precision(self.typical_pt):
            lists = self._lists(batch)
            cloud = self._cloud(lists)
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
        states = self._arranged(
            lists, [embed(x) for embed, x in zip(self.embeddings, own, strict=True)]
        )
        summary, states = self.body(cloud, states + event[:, None])
        result: Tensor = self.head(torch.cat([summary, event], 1))
        return self._with_vectors(result, states, cloud) if self.layout.vectors else result

    def _with_vectors(self, result: Tensor, states: Tensor, cloud: Cloud) -> Tensor:
        """px and py as learned combinations of the particles' transverse momenta and normals."""
        px, py = (c[..., None] / self.typical_pt for c in cloud.polar.cartesian()[:2])
        along, across = self.coefficients(states).chunk(2, -1)
        result, places = result.clone(), torch.tensor(self.layout.vectors, device=result.device)
        result[:, places] = (along * px - across * py).sum(1)
        result[:, places + 1] = (along * py + across * px).sum(1)
        return result


def _hardest_first(values: Tensor, pt: Tensor) -> Tensor:
    return picked(values, pt.argsort(dim=1, descending=True, stable=True))
