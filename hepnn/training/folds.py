"""Settles the defaults, then trains a network for each fold."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch

from hepnn.core.errors import at
from hepnn.core.layout import Layout
from hepnn.core.progress import SILENT, Progress
from hepnn.models.base import Recipe
from hepnn.models.catalogue import build_network, resolve_model
from hepnn.models.scorer import Scorer
from hepnn.training.devices import choose_device, has_bfloat16
from hepnn.training.examples import Examples
from hepnn.training.loop import History, Trainer
from hepnn.workflow.learning import Model, Train

_RECIPE_KEYS = ("batch_size", "learning_rate", "weight_decay", "optimizer")


@dataclass
class Trained:
    scorers: list[Scorer]
    histories: list[History]
    model: dict[str, Any]
    settings: Train
    """With every default; training again with these gives the same networks."""


def train_folds(
    folds: Sequence[Examples],
    layout: Layout,
    outputs: int,
    model: Model,
    settings: Train,
    progress: Progress = SILENT,
) -> Trained:
    started = time.perf_counter()
    rows, regression = len(folds[0].training), folds[0].regression
    with at("model", "type"):
        options = resolve_model(model.model_dump(exclude_none=True), layout, rows, regression)
    settings = _with_hardware(settings, regression)

    def trainer(fold: int, recipe: Recipe | None = None) -> Trainer:
        seed = settings.seed * 1000 + fold
        torch.manual_seed(seed)
        with at("model"):
            scorer = Scorer(build_network(options, layout, outputs), regression)
        recipe = recipe or _recipe(scorer.network.recipe(rows, regression), settings, rows)
        return Trainer(scorer, folds[fold], recipe, settings, seed)

    with torch.random.fork_rng(range(torch.cuda.device_count())), torch.enable_grad():
        first = trainer(0)
        recipe = first.recipe
        if settings.max_time:
            left = max(settings.max_time - (time.perf_counter() - started), settings.max_time / 2)
            # Left to train for long, a classifier only learns its training events by heart.
            limit = recipe.steps * (1 if settings.epochs or settings.steps else 4)
            steps = first.affordable_steps(left / len(folds))
            unlimited = regression and not (settings.epochs or settings.steps)
            recipe = replace(recipe, steps=steps if unlimited else min(steps, limit))
        settings = _replayable(settings, recipe, rows)
        progress.start("Training", recipe.steps * len(folds))
        scorers, histories = [], []
        for fold in range(len(folds)):
            current = trainer(fold, recipe)
            histories.append(current.run(progress))
            scorers.append(current.scorer)
    return Trained(scorers, histories, options, settings)


def _with_hardware(settings: Train, regression: bool) -> Train:
    device, precision = choose_device(settings.device), settings.precision
    if precision == "auto":
        precision = "bfloat16" if has_bfloat16(device) and not regression else "float32"
    loss = settings.loss or ("mse" if regression else "cross_entropy")
    return settings.model_copy(update={"device": str(device), "precision": precision, "loss": loss})


def _recipe(suited: Recipe, settings: Train, rows: int) -> Recipe:
    given = {key: value for key in _RECIPE_KEYS if (value := getattr(settings, key)) is not None}
    if settings.optimizer == "adam":
        given = {"learning_rate": suited.learning_rate / 3} | given
    recipe = replace(suited, **given)
    if settings.epochs:
        return replace(recipe, steps=settings.epochs * math.ceil(rows / recipe.batch_size))
    return replace(recipe, steps=settings.steps or recipe.steps)


def _replayable(settings: Train, recipe: Recipe, rows: int) -> Train:
    update: dict[str, Any] = {key: getattr(recipe, key) for key in _RECIPE_KEYS}
    if settings.max_time or not settings.epochs:
        update |= {"steps": recipe.steps, "epochs": None, "max_time": None}
    epochs = recipe.steps * recipe.batch_size / rows
    update["patience"] = settings.patience or max(10, math.ceil(epochs / 2))
    return settings.model_copy(update=update)
