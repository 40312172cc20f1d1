"""A network over the invariants of particle pairs and triplets."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from hepnn.core.errors import WorkflowError
from hepnn.core.layout import Layout
from hepnn.models import pretrained
from hepnn.models.base import Batch, Recipe, deep_recipe
from hepnn.models.invariants import Cloud
from hepnn.models.layers import Head
from hepnn.models.neighbourhoods import Neighbourhoods
from hepnn.models.particle_network import FEW, OWN_FEATURES, ParticleNetwork
from hepnn.models.subsets import Subsets


class Interaction(ParticleNetwork):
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
        groups = [group for group in layout.groups if group.momentum != "none"]
        if not groups:
            raise WorkflowError("'interaction' needs particles among the inputs")
        super().__init__(layout, outputs, groups, nodes, packed)
        sizes = {"nodes": nodes, "message": message, "depth": depth, "hidden": tuple(hidden)}
        self.wide = nodes >= 48 and (message or nodes) >= 32
        self.like_pretrained = sizes == pretrained.SIZES and packed and activation == "silu"
        message = min(message or nodes, nodes)
        self.body = (
            Subsets(layout.particles, packed, nodes, message, depth, activation)
            if self.few
            else Neighbourhoods(layout.particles, anchors, nodes, depth, activation)
        )
        self.head = Head([self.body.summary + nodes, *hidden], outputs, activation, dropout)
        if layout.vectors:
            self.coefficients = Head([nodes, nodes], 2 * len(layout.vectors), activation)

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

    def forward(self, batch: Batch) -> Tensor:
        return self.in_parts(self._outputs, *self.embedded(batch))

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
