"""Settles every default of a training."""

import math
from dataclasses import dataclass, replace
from typing import Any

import torch

from hepnn.core.errors import WorkflowError, at
from hepnn.core.layout import Layout
from hepnn.models.base import Recipe
from hepnn.models.bdt import BDT
from hepnn.models.catalogue import build_network, resolve_model
from hepnn.models.dnn import mlp_of
from hepnn.models.scorer import Scorer
from hepnn.training.devices import choose_device, has_bfloat16
from hepnn.training.sizing import require_room
from hepnn.workflow.learning import Model, Train

_RECIPE_KEYS = ("batch_size", "learning_rate", "weight_decay", "optimizer", "averaging")
_RATES = {"sgd": 0.5, "momentum": 0.08, "nesterov": 0.08, "rmsprop": 2e-3, "rprop": 1e-3}
_NOT_FOR_TREES = (
    *("epochs", "steps", "max_time", "batch_size", "optimizer", "weight_decay", "averaging"),
    *("revive", "pretrain", "decorrelate", "teacher"),
)


@dataclass(frozen=True)
class ResolvedConfig:
    """All that a network's training depends on, but for its events and its seed."""

    task: str
    layout: Layout
    outputs: int
    model: dict[str, Any]
    settings: Train
    """With its device, precision and loss resolved."""
    recipe: Recipe
    rows: int
    parameters: int

    def build(self, seed: int) -> Scorer:
        torch.manual_seed(seed)
        with at("model"):
            network = build_network(self.model, self.layout, self.outputs)
        return Scorer(network, self.task != "classify")

    def with_steps(self, affordable: int) -> "ResolvedConfig":
        """Left to train for long, a classifier only learns its training events by heart."""
        given = self.settings.epochs or self.settings.steps
        limit = self.recipe.steps * (1 if given else 4 if self.task != "regress" else math.inf)
        settings = self.settings.model_copy(update={"planned_steps": None})
        recipe = replace(self.recipe, steps=int(min(affordable, limit)))
        return replace(self, settings=settings, recipe=recipe)

    def squeezed(self, steps: int) -> "ResolvedConfig":
        """As a network was trained that found time for only these of the planned steps."""
        if steps == self.recipe.steps:
            return self
        update = {"planned_steps": self.recipe.steps, "steps": steps}
        return replace(
            self,
            settings=self.replayable.model_copy(update=update),
            recipe=replace(self.recipe, steps=steps),
        )

    @property
    def bag_size(self) -> int:
        """The networks of one fold."""
        return int(self.model.get("ensemble", 1))

    @property
    def replayable(self) -> Train:
        """With every default; training again with these gives the same networks."""
        settings, recipe = self.settings, self.recipe
        if self.model["type"] == "bdt":
            patience = settings.patience or 60
            return settings.model_copy(
                update={"learning_rate": recipe.learning_rate, "patience": patience}
            )
        update: dict[str, Any] = {key: getattr(recipe, key) for key in _RECIPE_KEYS}
        if settings.max_time or not settings.epochs:
            update |= {"steps": recipe.steps, "epochs": None, "max_time": None}
        epochs = recipe.steps * recipe.batch_size / self.rows
        update["patience"] = settings.patience or max(10, math.ceil(epochs * recipe.patience))
        return settings.model_copy(update=update)


def resolve(
    task: str, layout: Layout, outputs: int, model: Model, settings: Train, rows: int
) -> ResolvedConfig:
    regression = task != "classify"
    with at("model", "type"):
        options = resolve_model(model.model_dump(exclude_none=True), layout, rows, regression)
    with at("model"), torch.random.fork_rng([]):
        require_room(options, layout, outputs, settings.batch_size)
        network = build_network(options, layout, outputs)
    if isinstance(network, BDT):
        for key in _NOT_FOR_TREES:
            if getattr(settings, key):
                message = f"a bdt takes no '{key}'; it has learning_rate, patience and model.trees"
                raise WorkflowError(message, key=("train", key))
    if settings.pretrain and mlp_of(network) is None:
        message = "only a plain stack has layers to pre-train; give a dnn its 'hidden'"
        raise WorkflowError(message, key=("train", "pretrain"))
    settings = _with_hardware(settings, task)
    recipe = _recipe(network.recipe(rows, regression), settings, rows)
    size = sum(parameter.numel() for parameter in network.parameters())
    return ResolvedConfig(task, layout, network.outputs, options, settings, recipe, rows, size)


def _with_hardware(settings: Train, task: str) -> Train:
    device, precision = choose_device(settings.device), settings.precision
    if precision == "auto":
        precision = "bfloat16" if has_bfloat16(device) and task == "classify" else "float32"
    loss = settings.loss or {"classify": "cross_entropy", "regress": "mse"}.get(task)
    return settings.model_copy(update={"device": str(device), "precision": precision, "loss": loss})


def _recipe(suited: Recipe, settings: Train, rows: int) -> Recipe:
    given = {key: value for key in _RECIPE_KEYS if (value := getattr(settings, key)) is not None}
    name = settings.optimizer
    own: dict[str, Any] = {}
    if name == "adam":
        own = {"learning_rate": suited.learning_rate / 3}
    elif name == "soap" != suited.optimizer:
        own = {"learning_rate": suited.learning_rate / 2}
    elif name == "rprop":  # it trusts each gradient's sign, which a small batch gets wrong
        size = min(rows, 16_384)
        own = {"learning_rate": _RATES[name], "weight_decay": 0, "batch_size": size}
        own["steps"] = max(200, 4 * suited.steps * suited.batch_size // size)
    elif name in _RATES:  # the same shrinkage per step as with Adam
        decay = suited.weight_decay * suited.learning_rate / 3 / _RATES[name]
        own = {"learning_rate": _RATES[name], "weight_decay": decay}
    if settings.decorrelate:
        # A correlation needs many events at once. Its gradient is still so noisy that a strong
        # weight decay would win, and leave a constant.
        size = min(max(suited.batch_size, 512), max(rows // 12, 8))
        own = {"batch_size": size, "weight_decay": min(suited.weight_decay, 0.25)} | own
    recipe = replace(suited, **own | given)
    if settings.epochs:
        return replace(recipe, steps=settings.epochs * math.ceil(rows / recipe.batch_size))
    return replace(recipe, steps=settings.steps or recipe.steps)
