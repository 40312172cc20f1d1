"""Boosted trees as tensors, so that they are stored, applied and exported like any network."""

import json
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from hepnn.core.columns import Array
from hepnn.core.errors import WorkflowError, import_extra
from hepnn.core.layout import Layout
from hepnn.models.base import Batch, FitProblem, Recipe, SelfFitting
from hepnn.models.flattening import Flatten

DEEPEST = 10
TREES_AT_ONCE = 64


class BDT(SelfFitting):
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
    def default_options(
        cls, layout: Layout, rows: int, regression: bool, given: Any
    ) -> dict[str, Any]:
        return {"depth": 4 if rows < 10_000 else 6 if rows < 300_000 else 8}

    def recipe(self, rows: int, regression: bool) -> Recipe:
        return Recipe(self.trees, rows, 0.04 if rows < 300_000 else 0.1, 0)

    @classmethod
    def check_installed(cls) -> None:
        import_extra("xgboost", "A bdt", "bdt")

    def fit(self, problem: FitProblem) -> None:
        """XGBoost grows the trees, on the weights and the loss that a network would have."""
        xgboost = import_extra("xgboost", "A bdt", "bdt")

        def matrix(batch: Batch) -> Any:
            x = self.flatten(batch).numpy()
            return xgboost.DMatrix(x, np.zeros((len(x), self.outputs)))

        def as_outputs(margins: Array) -> Tensor:
            return torch.tensor(margins).reshape(-1, self.outputs)

        def derivatives(margins: Array, _: Any) -> tuple[Array, ...]:
            return tuple(x.cpu().numpy() for x in problem.derivatives(as_outputs(margins)))

        training = matrix(problem.training)
        validation = matrix(problem.validation) if problem.validation else None
        options = {
            "max_depth": self.depth,
            "eta": problem.learning_rate,
            "subsample": 0.8,
            "colsample_bynode": 0.8,
            "min_child_weight": 3,
            "base_score": 0,
            "seed": problem.seed % 2**31,
            "nthread": torch.get_num_threads(),
        }
        booster = xgboost.Booster(options, [training, *filter(None, [validation])])
        for number in range(self.trees):
            booster.update(training, number, derivatives)
            outputs = validation and as_outputs(booster.predict(validation, output_margin=True))
            if problem.finish_round(outputs):
                break
        copy_trees(booster[: problem.best_round() + 1], self)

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


@torch.no_grad()
def copy_trees(booster: Any, into: BDT) -> None:
    stored = json.loads(booster.save_raw("json"))["learner"]["gradient_booster"]["model"]["trees"]
    into.resize(len(stored) // into.outputs)
    tables = (x.flatten(0, 1).numpy() for x in (into.column, into.threshold, into.leaves))
    for tree, column, threshold, leaves in zip(stored, *tables, strict=True):
        left, right, index, value, missing_left = (
            np.array(tree[key])
            for key in (
                "left_children",
                "right_children",
                "split_indices",
                "split_conditions",
                "default_left",
            )
        )
        level = np.zeros(1, int)
        for _ in range(into.depth):  # a leaf above the last level stands for all below it
            column[len(level) : 2 * len(level)] = index[level] + into.flatten.width * (
                1 - missing_left[level]
            )
            # A cut sits on a training event's value. If that is derived, another library's
            # rounding could move the event across it.
            derived = index[level] >= len(into.layout.numbers)
            threshold[len(level) : 2 * len(level)] = value[level] - derived * 1e-5 * (
                1 + np.abs(value[level])
            )
            children = np.stack([left[level], right[level]], 1)
            level = np.where(children < 0, level[:, None], children).ravel()
        leaves[:] = value[level]
