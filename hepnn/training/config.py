"""Settles every default of a training."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch

from hepnn.core.errors import WorkflowError, at
from hepnn.core.layout import Layout
from hepnn.models.base import Recipe, SelfFitting
from hepnn.models.catalogue import build_network, model_class, resolve_model
from hepnn.models.scorer import Scorer
from hepnn.models.torch_state import own_torch_state
from hepnn.training.devices import choose_device, has_bfloat16
from hepnn.training.extensions.base import Extension
from hepnn.training.objective import Objective
from hepnn.training.sizing import require_room
from hepnn.workflow.learning import Model, Train

AMPLE = 5  # rows of the largest class for each other one
_RECIPE_KEYS = ("batch_size", "learning_rate", "weight_decay", "optimizer", "averaging")
_RATES = {"sgd": 0.5, "momentum": 0.08, "nesterov": 0.08, "rmsprop": 2e-3, "rprop": 1e-3}
_ONLY_FOR_DESCENT = (
    *("epochs", "steps", "max_time", "batch_size", "optimizer", "weight_decay", "averaging"),
    "revive",
)


@dataclass(frozen=True)
class ResolvedConfig:
    """All that a network's training depends on, but for its events and its seed."""

    objective: Objective
    layout: Layout
    outputs: int
    """Those of the network, which may add to the objective's."""
    model: dict[str, Any]
    settings: Train
    """With its device, precision and loss resolved."""
    recipe: Recipe
    rows: int
    parameters: int
    pretrained: bool = False
    """Whether the network starts from weights that come with hepnn."""

    def build(self, seed: int) -> Scorer:
        (torch.default_generator if self.settings.device == "cpu" else torch).manual_seed(seed)
        with at("model"):
            network = build_network(self.model, self.layout, self.objective.outputs)
        return Scorer(network, self.objective.regression)

    @property
    def fits_itself(self) -> bool:
        return issubclass(model_class(self.model["type"]), SelfFitting)

    def with_steps(self, affordable: int) -> "ResolvedConfig":
        given = self.settings.epochs or self.settings.steps
        limit = self.recipe.steps * (1 if given else self.objective.stretch)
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
    def members(self) -> int:
        """The networks of one fold."""
        return int(self.model.get("ensemble", 1))

    @property
    def replayable(self) -> Train:
        """With every default; training again with these gives the same networks."""
        settings, recipe = self.settings, self.recipe
        if settings.device != "cpu":  # the run has to open on a machine without a GPU
            settings = settings.model_copy(update={"device": "auto"})
        if self.fits_itself:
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


def model_options(
    objective: Objective,
    layout: Layout,
    model: Model,
    rows: int,
    extensions: Sequence[Extension] = (),
) -> dict[str, Any]:
    """The workflow's `model` with every default."""
    given = model.model_dump(exclude_none=True)
    for extension in extensions:
        given = extension.model(given)
    with at("model", "type"):
        if objective.assignment and given.get("type", "assigner").lower() != "assigner":
            raise WorkflowError(f"only an 'assigner' finds daughters, and not '{given['type']}'")
        given = {"type": objective.model} | given
        options = resolve_model(given, layout, rows, objective.needs_precision)
        if objective.gentle and rows < 10_000 and options["type"] == "dnn" and "bins" in options:
            # The usual networks' noise would be as large as the difference.
            small = {"nodes": 32, "depth": 1, "bins": 16, "curves": 1, "activation": "silu"}
            return resolve_model(small | given, layout, rows, objective.needs_precision)
        return options


def resolve(
    objective: Objective,
    layout: Layout,
    model: Model,
    settings: Train,
    rows: int,
    extensions: Sequence[Extension] = (),
    largest_class: float = 0,
) -> ResolvedConfig:
    """For that many training rows, of which one class has the share `largest_class`."""
    useful = _useful_rows(rows, largest_class)
    with at("model"), own_torch_state():
        options = model_options(objective, layout, model, useful, extensions)
        require_room(options, layout, objective.outputs, settings.batch_size)
        network = build_network(options, layout, objective.outputs)
    if isinstance(network, SelfFitting):
        keys = [key for key in _ONLY_FOR_DESCENT if getattr(settings, key)]
        for key in keys + [each.key for each in extensions if each.needs_descent]:
            message = f"a {options['type']} takes no '{key}'; it has learning_rate and patience"
            raise WorkflowError(message, key=("train", key))
    elif not any(parameter.requires_grad for parameter in network.parameters()):
        raise WorkflowError("the network has no parameter that can be trained", key=("model",))
    afresh = settings.start_from is None and "init" not in options
    pretrained = network.pretrained_recipe(useful, objective.needs_precision) if afresh else None
    recipe = pretrained or network.recipe(useful, objective.needs_precision)
    for extension in extensions:
        recipe = extension.recipe(network, recipe, useful)
    settings = _with_hardware(settings, objective)
    size = sum(parameter.numel() for parameter in network.parameters())
    recipe = _recipe(recipe, settings, rows)
    return ResolvedConfig(
        objective, layout, network.outputs, options, settings, recipe, rows, size, bool(pretrained)
    )


def _useful_rows(rows: int, largest_class: float) -> int:
    """How much a network can learn depends mostly on its rare classes. Past a few times their
    rows, those of the largest class count for less and less."""
    largest = rows * largest_class
    ample = AMPLE * (rows - largest)
    return (
        rows
        if not 0 < ample < largest
        else round(rows - largest + ample * (largest / ample) ** 0.5)
    )


def _with_hardware(settings: Train, objective: Objective) -> Train:
    device, precision = choose_device(settings.device), settings.precision
    if precision == "auto":
        precision = "bfloat16" if has_bfloat16(device) and not objective.regression else "float32"
    loss = settings.loss or objective.loss_name
    return settings.model_copy(update={"device": str(device), "precision": precision, "loss": loss})


def _recipe(usual: Recipe, settings: Train, rows: int) -> Recipe:
    given = {key: value for key in _RECIPE_KEYS if (value := getattr(settings, key)) is not None}
    name = settings.optimizer
    own: dict[str, Any] = {}
    if name == "adam":
        own = {"learning_rate": usual.learning_rate / 3}
    elif name == "soap" != usual.optimizer:
        own = {"learning_rate": usual.learning_rate / 2}
    elif name == "rprop":  # it trusts each gradient's sign, which a small batch gets wrong
        size = min(rows, 16_384)
        own = {"learning_rate": _RATES[name], "weight_decay": 0, "batch_size": size}
        own["steps"] = max(200, 4 * usual.steps * usual.batch_size // size)
    elif name in _RATES:  # the same shrinkage per step as with Adam
        decay = usual.weight_decay * usual.learning_rate / 3 / _RATES[name]
        own = {"learning_rate": _RATES[name], "weight_decay": decay}
    recipe = replace(usual, **own | given)
    if settings.epochs:
        return replace(recipe, steps=settings.epochs * math.ceil(rows / recipe.batch_size))
    return replace(recipe, steps=settings.steps or recipe.steps)
