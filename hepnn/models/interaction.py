"""A network over the invariants of particle pairs and triplets."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn

from hepnn.core.errors import WorkflowError
from hepnn.core.layout import Group, Layout
from hepnn.models import pretrained
from hepnn.models.base import Batch, Network, Recipe, deep_recipe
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
from hepnn.models.layers import Head, full_precision
from hepnn.models.multiplicity import by_multiplicity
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
        message: int | None = None,
        depth: int = 3,
        packed: bool = True,
        anchors: int = 16,
        hidden: Sequence[int] = (128, 64),
        activation: str = "silu",
        dropout: float = 0,
    ) -> None:
        super().__init__(layout, outputs)
        self.groups = [group for group in layout.groups if group.momentum != "none"]
        if not self.groups:
            raise WorkflowError("'interaction' needs particles among the inputs")
        self.few = layout.particles <= FEW
        sizes = {"nodes": nodes, "message": message, "depth": depth, "hidden": tuple(hidden)}
        self.wide = nodes >= 48 and (message or nodes) >= 32
        self.like_pretrained = sizes == pretrained.SIZES and packed and activation == "silu"
        self.scalings = nn.ModuleList(
            Standardise(OWN_FEATURES + len(g.attributes), True) for g in self.groups
        )
        self.embeddings = nn.ModuleList(
            Linear(OWN_FEATURES + 2 * len(g.attributes), nodes) for g in self.groups
        )
        self.context = Context(layout, [group.name for group in self.groups])
        self.event_scaling = Standardise(EVENT_FEATURES, robust=True, least=0.02)
        self.event = Linear(EVENT_FEATURES + self.context.width, nodes)
        self.packed, message = packed, min(message or nodes, nodes)
        self.body = (
            Subsets(layout.particles, packed, nodes, message, depth, activation)
            if self.few
            else Neighbourhoods(layout.particles, anchors, nodes, depth, activation)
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
        few = layout.particles <= FEW
        if regression or "nodes" in given:  # a regression's precision needs wide states
            return {"nodes": 64 if few else 48, "anchors": 32}
        return dict(pretrained.SIZES) if few else {"nodes": 32}

    def recipe(self, rows: int, regression: bool) -> Recipe:
        if self.wide:
            return deep_recipe(rows, regression, 12, 1.2e-2 if self.few else 8e-3)
        # A narrow network learns less by heart.
        length, rate = (12, 1.6e-2) if self.few else (16, 1e-2)
        return deep_recipe(rows, regression, length, rate, decay=0.3)

    def pretrained_recipe(self, rows: int, regression: bool) -> Recipe | None:
        if regression or not self.like_pretrained or not 3 <= self.layout.particles <= FEW:
            return None
        recipe = deep_recipe(rows, regression, 6, 1.2e-2 * min(1, (6000 / rows) ** 0.25))
        # A strong decay would erase what it knows.
        return replace(recipe, weight_decay=min(0.5, 0.2 * (30_000 / rows) ** 0.5))

    def load_pretrained(self) -> None:
        pretrained.load_pretrained(self, self.groups, OWN_FEATURES)

    def lists(self, batch: Batch) -> list[Tensor]:
        """Hardest first, so that the order they came in can't matter."""
        lists = []
        for group in self.groups:
            particles = batch[group.name]
            if group.is_list:
                particles = _hardest_first(particles, particles[..., 0].nan_to_num(-1))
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
        # Each list's hardest particle, then each one's second, and so on.
        ranks = [k * len(lists) + n for n, x in enumerate(lists) for k in range(x.shape[1])]
        last = pt.isnan() * (FEW**2 * self.packed)
        return (torch.tensor(ranks, device=pt.device) + last).float().argsort(dim=1)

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

    def forward(self, batch: Batch) -> Tensor:
        cloud, states, event = self.embedded(batch)
        parts = by_multiplicity(cloud.mask, self.body.states, self.body.fewest)
        if parts is None:
            return self._outputs(cloud, states, event)
        outputs = [
            self._outputs(cloud.part(rows, width), states[rows, :width], event[rows])
            for rows, width in parts
        ]
        if len(parts) == 1:
            return outputs[0]
        return torch.cat(outputs)[torch.cat([torch.as_tensor(rows) for rows, _ in parts]).argsort()]

    def _outputs(self, cloud: Cloud, states: Tensor, event: Tensor) -> Tensor:
        summary, states = self.body(cloud, states)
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


def _arranged(parts: list[Tensor], order: Tensor | None) -> Tensor:
    """A tensor for each group, joined in that order."""
    return parts[0] if order is None else picked(torch.cat(parts, 1), order)


def _hardest_first(values: Tensor, pt: Tensor) -> Tensor:
    return picked(values, pt.argsort(dim=1, descending=True, stable=True))
