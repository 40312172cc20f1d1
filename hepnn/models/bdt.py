"""Boosted trees as tensors, so that they are stored, applied and exported like any network."""

from typing import Any

import torch
from torch import Tensor, nn

from hepnn.core.errors import WorkflowError
from hepnn.core.layout import Layout
from hepnn.models.base import Batch, Network, Recipe
from hepnn.models.flattening import Flatten

DEEPEST = 10
TREES_AT_ONCE = 64


class BDT(Network):
    """Complete binary trees in breadth-first order, one for each output in each round. A column
    past the inputs' width is that input, with missing values sent right instead of left."""

    column: Tensor
    threshold: Tensor

    def __init__(
        self,
        layout: Layout,
        outputs: int,
        *,
        trees: int = 2000,
        depth: int = 6,
        features: str = "auto",
    ) -> None:
        super().__init__(layout, outputs)
        if depth > DEEPEST:
            raise WorkflowError(f"a tree's depth is at most {DEEPEST}", key=("model", "depth"))
        self.flatten, self.trees, self.depth = Flatten(layout, features), trees, depth
        self.resize(1)
        self.register_load_state_dict_pre_hook(_fit_to_stored)  # type: ignore[no-untyped-call]

    @classmethod
    def suited(cls, layout: Layout, rows: int, regression: bool, given: Any) -> dict[str, Any]:
        return {"depth": 4 if rows < 10_000 else 6 if rows < 300_000 else 8}

    def recipe(self, rows: int, regression: bool) -> Recipe:
        return Recipe(self.trees, rows, 0.04 if rows < 300_000 else 0.1, 0)

    def resize(self, rounds: int) -> None:
        shape = (rounds, self.outputs, 2**self.depth)
        self.register_buffer("column", torch.zeros(shape, dtype=torch.int32))
        self.register_buffer("threshold", torch.zeros(shape))
        self.leaves = nn.Parameter(torch.zeros(shape), requires_grad=False)

    def forward(self, batch: Batch) -> Tensor:
        x = self.flatten(batch)
        x = torch.cat([torch.where(x.isnan(), end, x) for end in (-torch.inf, torch.inf)], 1).T
        total, size = x.new_zeros(self.outputs, x.shape[1]), 2**self.depth
        parts = (
            torch.split(each, TREES_AT_ONCE) for each in (self.column, self.threshold, self.leaves)
        )
        for part in zip(*parts, strict=True):
            column, threshold, leaves = (each.flatten(0, 1) for each in part)
            column = column.long()
            node = torch.ones(len(column), x.shape[1], dtype=torch.long, device=x.device)
            for _ in range(self.depth):
                right = x.gather(0, column.gather(1, node)) >= threshold.gather(1, node)
                node = 2 * node + right
            total = total + leaves.gather(1, node - size).unflatten(0, (-1, self.outputs)).sum(0)
        return total.T


def _fit_to_stored(module: BDT, state: dict[str, Tensor], prefix: str, *_: object) -> None:
    module.resize(len(state[f"{prefix}leaves"]))
