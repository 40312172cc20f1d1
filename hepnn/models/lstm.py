"""A recurrent network over each list, in the list's order."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from hepnn.core.errors import WorkflowError
from hepnn.core.layout import Group, Layout
from hepnn.models.base import Batch, Network, Recipe, deep_recipe, rows_holding
from hepnn.models.context import Context
from hepnn.models.encoding import ParticleEncoder, pooled, present
from hepnn.models.invariants import picked
from hepnn.models.layers import Head, dense_layers
from hepnn.models.lists import InputLists


class LSTM(Network):
    """Reads each list in its order, and joins what it read with the other inputs."""

    def __init__(
        self,
        layout: Layout,
        outputs: int,
        *,
        nodes: int = 64,
        depth: int = 1,
        bidirectional: bool = False,
        hidden: Sequence[int] = (128, 64),
        activation: str = "silu",
        dropout: float = 0,
        features: str = "auto",
    ) -> None:
        super().__init__(layout, outputs)
        self.lists = InputLists(layout, need_momentum=False)
        if not self.lists.groups:
            raise WorkflowError("'lstm' needs particles or a list among the inputs")
        self.readers = nn.ModuleList(
            _Reader(group, layout.gaps, features, nodes, depth, bidirectional, activation)
            for group in self.lists.groups
        )
        self.context = Context(layout, self.lists.taken, features)
        summaries = len(self.lists.groups) * 3 * nodes * (1 + bidirectional)
        self.head = Head([summaries + self.context.width, *hidden], outputs, activation, dropout)

    def recipe(self, rows: int, regression: bool) -> Recipe:
        return deep_recipe(rows, regression, 9, 1e-2)

    def calibrate(self, batch: Batch) -> None:
        super().calibrate({**batch, **self.lists.of(batch)})

    def scoring_rows(self, particles: int) -> int:
        return rows_holding(20_000, particles)

    def forward(self, batch: Batch) -> Tensor:
        lists = self.lists.of(batch).values()
        read = [reader(particles) for reader, particles in zip(self.readers, lists, strict=True)]
        result: Tensor = self.head(torch.cat([self.context(batch), *read], 1))
        return result


class _Reader(nn.Module):
    """Padding comes last in either direction, so no real step ever sees it."""

    def __init__(
        self,
        group: Group,
        gaps: Sequence[str],
        features: str,
        nodes: int,
        depth: int,
        bidirectional: bool,
        activation: str,
    ) -> None:
        super().__init__()
        self.group = group
        self.encoder = ParticleEncoder([group], gaps, features)
        self.embedding = dense_layers([self.encoder.width, nodes], activation)
        self.directions = nn.ModuleList(
            nn.LSTM(nodes, nodes, depth, batch_first=True) for _ in range(1 + bidirectional)
        )

    def forward(self, particles: Tensor) -> Tensor:
        steps = self.embedding(self.encoder(particles, self.group))
        places = torch.arange(particles.shape[1], device=particles.device)
        length = (present(particles, self.group) * (places + 1)).amax(1, keepdim=True)
        mask, summaries = places < length, []
        for direction, lstm in enumerate(self.directions):
            if direction:
                steps = picked(steps, (length - 1 - places).clamp(min=0))
            states = lstm(steps)[0]
            last = picked(states, (length - 1).clamp(min=0))[:, 0] * (length > 0)
            summaries += [last, pooled(states, mask, self.group.size)]
        return torch.cat(summaries, 1)
