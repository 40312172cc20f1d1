"""Grows a `bdt` with XGBoost, on the networks' own weights and losses."""

import json
from typing import Any

import numpy as np
import torch

from hepnn.core.columns import Array
from hepnn.core.errors import TrainingError, import_extra
from hepnn.datasets.dataset import VALIDATION_ROWS
from hepnn.models.batches import tensors
from hepnn.models.bdt import BDT
from hepnn.models.scorer import Scorer
from hepnn.training.config import ResolvedConfig
from hepnn.training.examples import Examples
from hepnn.training.objective import Objective, rows_of
from hepnn.training.trainer import History


def boost(config: ResolvedConfig, examples: Examples, seed: int) -> tuple[Scorer, History]:
    xgboost = import_extra("xgboost", "A bdt", "bdt")
    if examples.stream:
        raise TrainingError("a bdt needs all events at once; raise 'memory'", key=("memory",))
    scorer, pool = config.build(seed), examples.resident
    trees = scorer.network
    assert isinstance(trees, BDT)
    objective = Objective(config, scorer, examples)
    everything, validation = objective.targets(pool), examples.validation[:VALIDATION_ROWS]
    training, checking = (rows_of(everything, rows) for rows in (pool.rows, validation))

    def matrix(rows: Array) -> Any:
        x = trees.flatten(tensors(pool.inputs, rows)).numpy()
        return xgboost.DMatrix(x, np.zeros((len(rows), trees.outputs)))

    def as_outputs(margins: Array) -> torch.Tensor:
        return torch.tensor(margins, device=objective.device).reshape(-1, trees.outputs)

    history, last = History(), [0.0]

    def derivatives(margins: Array, _: Any) -> tuple[Array, Array]:
        with torch.enable_grad():
            outputs = as_outputs(margins).requires_grad_()
            loss = objective(outputs[None], training)
            (slope,) = torch.autograd.grad(loss * outputs.numel() / _copies(config), outputs)
        last[0] = loss.item()
        curvature = _curvature(config, outputs.detach(), examples.signed)
        return slope.cpu().numpy(), (curvature * training["weight"].abs()[:, None]).cpu().numpy()

    settings = config.replayable
    data, held = matrix(pool.rows), matrix(validation) if len(validation) else None
    options = {
        "max_depth": trees.depth,
        "eta": settings.learning_rate,
        "subsample": 0.8,
        "colsample_bynode": 0.8,
        "min_child_weight": 3,
        "base_score": 0,
        "seed": seed % 2**31,
        "nthread": torch.get_num_threads(),
    }
    booster = xgboost.Booster(options, [data, *([held] if held else [])])
    for number in range(trees.trees):
        booster.update(data, number, derivatives)
        loss = error = np.nan
        if held:
            outputs = as_outputs(booster.predict(held, output_margin=True))
            loss, error = objective.validation(outputs, checking, validation)
        history.epoch.append(number + 1)
        history.training.append(last[0])
        history.validation.append(loss)
        if not loss > history.validation[history.best]:
            history.best, history.validation_error = number, error
        if number - history.best >= (settings.patience or 0):
            break
    copy_trees(booster[: history.best + 1], trees)
    return scorer.eval(), history


def _copies(config: ResolvedConfig) -> int:
    """A regression's loss is a mean over its outputs, and a classifier's is not."""
    return config.outputs if config.task == "classify" else 1


def _curvature(config: ResolvedConfig, outputs: torch.Tensor, signed: bool) -> torch.Tensor:
    """Positive whatever the weight's sign, which slows the steps and leaves their goal."""
    if config.task != "classify":
        return torch.full_like(outputs, 2)
    p = outputs.sigmoid() if config.outputs == 1 else outputs.softmax(-1)
    return (p * (1 - p)).clamp(min=0.02 if signed else 1e-4)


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
