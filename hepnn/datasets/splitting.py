"""Divides a dataset into each network's training and validation rows, and the test rows."""

from dataclasses import dataclass, replace

import numpy as np

from hepnn.core.columns import Array
from hepnn.core.errors import TrainingError, WorkflowError, at
from hepnn.datasets.dataset import Dataset
from hepnn.datasets.shards import WEIGHT
from hepnn.datasets.splitters import Splitter
from hepnn.events.folds import Folds, uniform, validation_draw

NEGLIGIBLE = 0.01  # of a class's yield


@dataclass
class Splits:
    """The rows are those of the dataset's table."""

    splitter: Splitter
    fold: Array
    parts: list[tuple[Array, Array]]
    """For each network, the rows that it trains on and those that choose its epoch."""
    validating: list[float]
    """For each network, the validation draw below which a row validates."""
    test: Array
    """The rows that the metrics come from."""
    test_weight: Array
    """Each row's weight in metrics: 0 if a hold-out trained on it, scaled up if it was held out."""

    @property
    def folds(self) -> Folds:
        return self.splitter.folds


def split(dataset: Dataset) -> Splits:
    workflow, table = dataset.workflow, dataset.table
    settings, trained, splitter = workflow.split, dataset.used_for("train"), dataset.splitter
    _require_classes(dataset, np.flatnonzero(trained), "after the cuts")
    if settings.test and dataset.complete and dataset.preflight.folds is None:  # an exact count
        with at("split", "test"):
            exact = Folds(1, _threshold(uniform(table.key[trained]), settings.test))
        splitter = replace(splitter, folds=exact)
    folds = splitter.folds
    if folds.count == 1 and (dataset.seen & dataset.with_use("data")).any():
        message = "with a hold-out, data that pre-trains couldn't be scored. Use folds"
        raise WorkflowError(message, key=("train", "pretrain", "samples"))
    fold = folds.of(table.key, dataset.seen[table.sample])
    draws, parts, validating = validation_draw(table.key), [], []
    for number in range(folds.count):
        available = np.flatnonzero(trained & (fold != number))
        share = settings.validation if dataset.complete else dataset.validation_share
        with at("split", "validation"):
            validating.append(_threshold(draws[available], share))
        held = draws[available] < validating[-1]
        parts.append((available[~held], available[held]))
        _require_classes(dataset, parts[-1][0], f"among the training events of fold {number}")
    test = np.flatnonzero(splitter.tested[table.sample] & (fold >= 0))
    if splitter.held_out or dataset.with_use("test").any():
        _require_classes(dataset, test, "among the test events", every=True)
    whole = dataset.totals[..., WEIGHT]
    scale = splitter.scale(whole, table.sample, table.label, table.weight * (fold >= 0))
    if folds.test:
        _require_held_out(dataset, scale)
    test_weight = table.weight * (fold >= 0) * scale[table.sample, table.label + 1]
    return Splits(splitter, fold, parts, validating, test, test_weight)


def _threshold(draws: Array, share: float) -> float:
    """The draw below which lies that fraction, or that count, of the events."""
    if share < 1:
        return share
    if share >= len(draws):
        raise TrainingError(f"{share:,.0f} events are asked for, but there are only {len(draws):,}")
    return float(np.partition(draws, int(share))[int(share)])


def _require_classes(dataset: Dataset, rows: Array, where: str, every: bool = False) -> None:
    task, table = dataset.task, dataset.table
    names = [f"the class '{label}'" for label in task.labels] or ["the training sample"]
    counts = np.bincount(table.label[rows], minlength=len(names))
    totals = np.bincount(table.label[rows], table.weight[rows], len(names))
    first = 0 if every else len(task.untrained_labels)
    for name, count, total in list(zip(names, counts, totals, strict=True))[first:]:
        if not count:
            raise TrainingError(f"{name} has no events {where}. 'hepnn check' shows the cut flow")
        if total <= 0:
            raise TrainingError(f"{name} has a total weight of {total:.4g} {where}, not positive")


def _require_held_out(dataset: Dataset, scale: Array) -> None:
    """A sample's held-out events stand for all of it, so it needs some."""
    workflow = dataset.workflow
    whole = dataset.totals[..., WEIGHT] * dataset.splitter.tested[:, None]
    lost = np.abs(whole) * (scale == 0)
    for label in np.flatnonzero(lost.sum(0) > NEGLIGIBLE * np.abs(whole.sum(0))):
        name = list(workflow.samples)[lost[:, label].argmax()]
        raise TrainingError(
            f"too few events of '{name}' are held out to stand for its yield of "
            f"{whole[lost[:, label].argmax(), label]:.4g}. Set 'split.folds' in place of "
            "'split.test', which tests every event",
            key=("split", "test"),
        )
