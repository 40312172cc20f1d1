"""Divides a dataset into each network's training and validation rows, and the test rows."""

from dataclasses import dataclass

import numpy as np

from hepnn.core.columns import Array
from hepnn.core.errors import TrainingError, at
from hepnn.datasets.dataset import Dataset
from hepnn.datasets.folds import Folds, mix, uniform

DEFAULT_FOLDS = 3


@dataclass
class Splits:
    folds: Folds
    fold: Array
    parts: list[tuple[Array, Array]]
    """For each network, the rows that it trains on and those that choose its epoch."""
    test: Array
    """The rows that the figures come from."""
    figure_weight: Array
    """Each row's weight in figures: 0 if a hold-out trained on it, scaled up if it was held out."""


def split(dataset: Dataset) -> Splits:
    settings = dataset.workflow.split
    trained, tested = dataset.used_for("train"), dataset.used_for("test")
    _require_classes(dataset, np.flatnonzero(trained), "after the cuts")
    _require_fine_keys(dataset, dataset.key[trained])
    has_test_sample = any(sample.use == "test" for sample in dataset.workflow.samples.values())
    if settings.test is None and (settings.folds or not has_test_sample):
        folds = Folds(settings.folds or DEFAULT_FOLDS)
    else:
        with at("split", "test"):
            folds = Folds(1, _threshold(uniform(dataset.key[trained]), settings.test or 0))
    fold = folds.of(dataset.key, trained)
    lottery = uniform(mix(dataset.key))
    parts = []
    for number in range(folds.count):
        available = np.flatnonzero(trained & (fold != number))
        with at("split", "validation"):
            held = lottery[available] < _threshold(lottery[available], settings.validation)
        parts.append((available[~held], available[held]))
        _require_classes(dataset, parts[-1][0], f"among the training events of fold {number}")
    test = np.flatnonzero(tested if has_test_sample else trained & (fold >= 0))
    if has_test_sample or folds.test:
        _require_classes(dataset, test, "among the test events")
    return Splits(folds, fold, parts, test, _figure_weights(dataset, fold))


def _threshold(draws: Array, share: float) -> float:
    """The draw below which lies that fraction, or that count, of the events."""
    if share < 1:
        return share
    if share >= len(draws):
        raise TrainingError(f"{share:,.0f} events are asked for, but there are only {len(draws):,}")
    return float(np.partition(draws, int(share))[int(share)])


def _figure_weights(dataset: Dataset, fold: Array) -> Array:
    """A hold-out stands for its whole sample, so it is scaled to that sample's yield."""
    if (fold >= 0).all():
        return dataset.weight
    group = dataset.sample.astype(int) * (dataset.label.max() + 2) + dataset.label + 1
    weight = np.where(fold >= 0, dataset.weight, 0)
    whole, held = np.bincount(group, dataset.weight), np.bincount(group, weight)
    return np.asarray(
        weight * np.divide(whole, held, out=np.ones_like(held), where=held > 0)[group]
    )


def _require_classes(dataset: Dataset, rows: Array, where: str) -> None:
    names = [f"the class '{label}'" for label in dataset.workflow.labels] or ["the regression"]
    counts = np.bincount(dataset.label[rows], minlength=len(names))
    totals = np.bincount(dataset.label[rows], dataset.weight[rows], len(names))
    for name, count, total in zip(names, counts, totals, strict=True):
        if not count:
            raise TrainingError(f"{name} has no events {where}. 'hepnn check' shows the cut flow")
        if total <= 0:
            raise TrainingError(f"{name} has a total weight of {total:.4g} {where}, not positive")


def _require_fine_keys(dataset: Dataset, keys: Array) -> None:
    """Events that share a key share a fold, whose network then sees nothing like them."""
    counts = np.unique(keys, return_counts=True)[1]
    ids = dataset.identity.ids
    crowded = counts.max() > max(20, (0.1 if ids else 0.05) * len(keys))
    if crowded or (not ids and len(counts) < 0.1 * len(keys)):
        what = f"the event id ({', '.join(ids)})" if ids else "without an id, the inputs' branches"
        raise TrainingError(
            f"{what} can't assign folds: {len(keys):,} events share {len(counts):,} values, one of "
            f"them {counts.max():,} times. Set 'split: {{event_id: ...}}' to branches that tell "
            "events apart or, if the files will never be merged or reordered, to Entry$",
            key=("split", "event_id"),
        )
