"""A tower for each particle, then joint layers."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from hepnn.core.errors import WorkflowError
from hepnn.core.layout import Layout
from hepnn.models.base import Batch, Network, rows_holding
from hepnn.models.context import Context
from hepnn.models.encoding import ParticleEncoder, pooled, present
from hepnn.models.layers import Head, dense_layers


class Siamese(Network):
    """Lists are pooled. With `symmetric` the single particles are too, so exchanging them changes
    nothing."""

    def __init__(
        self,
        layout: Layout,
        outputs: int,
        *,
        particle_hidden: Sequence[int] = (64, 64),
        hidden: Sequence[int] = (128, 128),
        shared: bool = True,
        symmetric: bool = False,
        activation: str = "silu",
        dropout: float = 0,
        features: str = "auto",
    ) -> None:
        super().__init__(layout, outputs)
        if not layout.groups:
            raise WorkflowError("'siamese' needs particles among the inputs")
        if symmetric and not shared:
            raise WorkflowError("'symmetric' needs shared towers")
        self.shared, self.symmetric = shared, symmetric
        teams = [layout.groups] if shared else [(group,) for group in layout.groups]
        encoders = [ParticleEncoder(team, layout.gaps, features) for team in teams]
        self.encoders = nn.ModuleList(encoders)
        self.towers = nn.ModuleList(
            dense_layers([e.width, *particle_hidden], activation, dropout) for e in encoders
        )
        self.context = Context(layout, [group.name for group in layout.groups])
        sizes = [[e.width, *particle_hidden][-1] for e in encoders] * (
            len(layout.groups) if shared else 1
        )
        lists = sum(2 * size for size, g in zip(sizes, layout.groups, strict=True) if g.is_list)
        singles = [size for size, g in zip(sizes, layout.groups, strict=True) if not g.is_list]
        joint = lists + (2 * singles[0] if symmetric and singles else sum(singles))
        self.head = Head([joint + self.context.width, *hidden], outputs, activation, dropout)

    def scoring_rows(self, particles: int) -> int:
        return rows_holding(20_000, particles)

    def forward(self, batch: Batch) -> Tensor:
        parts, singles = [self.context(batch)], []
        for position, group in enumerate(self.layout.groups):
            team = 0 if self.shared else position
            particles = batch[group.name]
            states = self.towers[team](self.encoders[team](particles, group))
            mask = present(particles, group)
            if group.is_list:
                parts.append(pooled(states, mask, group.size))
            else:
                singles.append(states[:, 0] * mask[:, :1])
        if self.symmetric and singles:
            together = torch.stack(singles)
            singles = [together.sum(0), together.amax(0)]
        result: Tensor = self.head(torch.cat([*parts, *singles], 1))
        return result
