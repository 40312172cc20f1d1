"""`train.uncertainty`: a second network learns how far the first one's predictions are off.

It learns the 68% quantile of ln |residual|, so ±σ covers 68% whatever the residuals' shape. A
Gaussian likelihood would let the tails set σ and, shared with the mean, cost it resolution.
"""

from dataclasses import replace
from functools import partial

import numpy as np
import torch
from torch import Tensor

from hepnn.core.columns import Array, by_event
from hepnn.datasets.dataset import VALIDATION_ROWS
from hepnn.datasets.training_set import TrainingSet
from hepnn.evaluation.estimate import Estimate
from hepnn.evaluation.regression import COVERAGE, residuals_of
from hepnn.events.table import Table
from hepnn.models.catalogue import MODELS
from hepnn.models.scorer import Ensemble, Scorer, apply
from hepnn.training.config import ResolvedConfig, resolve
from hepnn.training.losses import Distance
from hepnn.training.objective import Objective
from hepnn.workflow.learning import Model, Train

DENSITY = 0.484  # of ln |x| at that quantile, for a Gaussian x
FINEST = 1e-8  # of a target's spread, so that a residual of 0 has a logarithm


def _log_residuals(ensemble: Ensemble, table: Table, rows: Array | slice) -> Array:
    first, rows = ensemble.scorers[0], np.arange(len(table.values["targets"]))[rows]
    predicted = apply(ensemble, table.inputs, rows)[:, : first.outputs]
    residuals = residuals_of(table.values["targets"][rows], predicted, first.angles)
    spread = first.scale[: first.outputs].cpu().double().numpy()
    return np.asarray(np.log(np.abs(residuals) + FINEST * spread))


class ResidualQuantile(Distance):
    def __init__(
        self, ensemble: Ensemble, scorer: Scorer, events: TrainingSet, settings: Train
    ) -> None:
        self.ensemble = ensemble
        super().__init__(scorer, events, settings)

    def values(self, table: Table, rows: Array | slice) -> Array:
        return _log_residuals(self.ensemble, table, rows)

    def distance(self, residuals: Tensor) -> Tensor:
        """The pinball loss, scaled to about a squared distance's curvature."""
        return 2 / DENSITY * torch.maximum((1 - COVERAGE) * residuals, -COVERAGE * residuals)


def sigma_config(config: ResolvedConfig, ensemble: Ensemble) -> ResolvedConfig:
    """A default network of the first one's type, which takes no more steps than that did."""
    loss, kind = partial(ResidualQuantile, ensemble), config.model["type"]
    objective = Objective(loss, ensemble.scorers[0].outputs, noisy=True)
    settings = Train(**config.settings.model_dump(include={"device", "seed", "checkpoint"}))
    model = Model(type=kind if kind in MODELS.entries else None)
    own = resolve(objective, objective.with_outputs(config.layout), model, settings, config.rows)
    return replace(
        own, recipe=replace(own.recipe, steps=min(own.recipe.steps, config.recipe.steps))
    )


def calibrate(log_sigma: Scorer, ensemble: Ensemble, events: TrainingSet) -> None:
    """The training events' residuals are too small, since the first network was fitted to them,
    and a regularised σ varies too little. So ln σ gets the slope and the offset that the
    validation events ask for, as far as they can measure them."""
    rows = events.validation[:VALIDATION_ROWS]
    weights = events.table.values["training_weight"][rows].astype(np.float64)
    if not weights.sum() > 0:
        return
    labels = None if events.events is None else events.events[rows]
    stated = apply(Ensemble([log_sigma]), events.table.inputs, rows).astype(np.float64)
    for target, true in enumerate(_log_residuals(ensemble, events.table, rows).T):
        own, slope = stated[:, target], 1.0
        low, high = np.quantile(own, [1 / 3, 2 / 3])
        thirds = [own <= low, own >= high]
        if (distance := own[thirds[1]].mean() - own[thirds[0]].mean()) > 0:
            first, last = (_quantile(true - own, weights * third, labels) for third in thirds)
            change = Estimate(last.value - first.value, np.hypot(last.error, first.error))
            slope += float(np.clip(_shrunk(change) / distance, -1, 1))
        pivot = (1 - slope) * own.mean()
        offset = pivot + _shrunk(_quantile(true - slope * own - pivot, weights, labels))
        log_sigma.scale[target] *= slope
        log_sigma.centre[target] = slope * log_sigma.centre[target] + offset


def _quantile(values: Array, weights: Array, events: Array | None) -> Estimate:
    """Unequal weights can leave a few events to decide. For given inputs they seldom matter, so
    they are used only where they make a significant difference."""
    weighted, plain = (
        _weighted_quantile(values, w, events) for w in (weights, 1.0 * (weights != 0))
    )
    return weighted if abs(weighted.value - plain.value) > 3 * weighted.error else plain


def _weighted_quantile(values: Array, weights: Array, events: Array | None) -> Estimate:
    order = np.argsort(values)
    value = values[order][np.argmax(np.cumsum(weights[order]) >= COVERAGE * weights.sum())]
    error = np.linalg.norm(by_event(weights, events)) / max(weights.sum(), 1e-30)
    return Estimate(value, error * np.sqrt(COVERAGE * (1 - COVERAGE)) / DENSITY)


def _shrunk(measured: Estimate) -> float:
    """Toward 0, and all the way if its error could explain it (James and Stein)."""
    value, error = measured
    return value - error**2 / value if abs(value) > error else 0.0
