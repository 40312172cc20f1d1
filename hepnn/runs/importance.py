"""A run's permutation importance, on as many rows as a small part of the training's cost allows."""

from collections.abc import Iterable, Mapping

import numpy as np

from hepnn.core.columns import Array
from hepnn.core.inputs import Inputs
from hepnn.evaluation.importance import Effect, Part, Shuffling, parts_of
from hepnn.evaluation.metrics import Metrics
from hepnn.models.base import SelfFitting
from hepnn.tasks.results import Results

BUDGET = 0.15
"""Rows to score for each one trained on. At a third of the cost, that is 5% of the training."""
FEWEST_ROWS, MOST_ROWS = 1000, 6000
LEADING = 20
"""With more entries than the budget allows, this many are measured well, as the plot shows them."""
SCREENING_ROWS, SCREENING_ROWS_PER_CLASS = 40, 8
SELF_FITTING_EPOCHS = 10  # its rounds each fit one small part of what scoring runs through


def importance(results: Results, folds: Iterable[Metrics]) -> Metrics:
    """`importance` in metrics.json: the leading entries by their loss, and then the others."""
    if not results.measurable(results.splits.test):
        return {}
    parts = parts_of(results.dataset.layout, results.table.inputs)
    budget, screened = BUDGET * _trained_rows(results, folds), {}
    floor = min(FEWEST_ROWS, len(results.splits.test))
    if len(parts) > max(budget / floor, LEADING):
        fewest = max(SCREENING_ROWS, SCREENING_ROWS_PER_CLASS * len(results.task.labels))
        each = max((budget - LEADING * floor) / 2 / len(parts), fewest)
        screened = _effects(results, parts, int(each), seed=1)
        budget -= sum(effect.rows for effect in screened.values())
        # They are measured on a new draw, or the choice would favour lucky values.
        leading = sorted(parts, key=lambda name: -screened[name].change)[:LEADING]
        parts = {name: parts[name] for name in leading}
    each = min(max(budget / len(parts), FEWEST_ROWS), MOST_ROWS)
    effects = screened | _effects(results, parts, int(each), seed=0)
    ranked = sorted(effects, key=lambda name: (name not in parts, -effects[name].loss.value))
    return {n: effects[n].loss.named("loss") | {"rows": effects[n].rows} for n in ranked}


def _trained_rows(results: Results, folds: Iterable[Metrics]) -> float:
    """Those that one network of each fold passed in training: its steps times their size."""
    most = SELF_FITTING_EPOCHS if isinstance(results.networks[0].network, SelfFitting) else np.inf
    return sum(
        float(min(fold["history"]["epoch"][-1], most) * results.table.prescale[training].sum())
        for fold, (training, _) in zip(folds, results.splits.parts, strict=True)
    )


def _effects(
    results: Results, parts: Mapping[str, Part], count: int, seed: int
) -> dict[str, Effect]:
    """On about `count` test rows."""
    random = np.random.default_rng(seed)
    rows, weights = _sample(results, count, random)
    while not (np.bincount(results.table.label[rows], weights) > 0).all():  # negative weights
        rows, weights = _sample(results, count := 2 * count, random)
    weights = results.class_scaled(rows, weights)

    def score(inputs: Inputs, own: Array) -> Array:
        scores = results.networks.scores(inputs, results.splits.fold[own])
        return scores[:, : len(results.outputs.evaluated)]

    def merit(scores: Array) -> tuple[float, Array]:
        return results.task.merit(results, rows, scores, weights)

    donors = _donors(results, len(rows), random)
    shuffling = Shuffling(results.table.inputs, rows, donors, results.dataset.events)
    return shuffling.effects(parts, results.scores[rows], score, merit)


def _sample(results: Results, count: int, random: np.random.Generator) -> tuple[Array, Array]:
    """Test rows with an equal allowance for each class, and the weights that make them stand for
    all. It is priority sampling, by |w|: few rows drawn evenly would miss the heavy ones."""
    test, classes = results.splits.test, len(results.task.labels) or 1
    label, weight = results.table.label[test], results.table.weight[test]
    priority = np.abs(weight) / (1 - random.random(len(test)))
    rows, weights = [], []
    for own in (np.flatnonzero(label == k) for k in range(classes)):
        allowance = max(count // classes, 1)
        threshold = np.sort(priority[own])[-allowance - 1] if len(own) > allowance else 0
        taken = own[priority[own] > threshold]
        rows.append(test[taken])
        weights.append(np.copysign(np.maximum(np.abs(weight[taken]), threshold), weight[taken]))
    return np.concatenate(rows), np.concatenate(weights)


def _donors(results: Results, count: int, random: np.random.Generator) -> Array:
    """Test rows, drawn by |w| and from each class equally often."""
    test = results.splits.test
    label, size = results.table.label[test], np.abs(results.table.weight[test], dtype=np.float64)
    chance = size / np.bincount(label, size)[label]
    return random.choice(test, count, p=chance / chance.sum())
