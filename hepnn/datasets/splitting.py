"""Divides a dataset into each network's training and validation rows, and the test rows."""

from dataclasses import dataclass

import numpy as np

from hepnn.core.columns import Array
from hepnn.core.errors import TrainingError, WorkflowError, at
from hepnn.datasets.dataset import Dataset
from hepnn.datasets.shards import WEIGHT
from hepnn.events.folds import Folds, uniform, validation_draw
from hepnn.workflow.schema import Workflow

NEGLIGIBLE = 0.01  # of a class's yield


@dataclass
class Splits:
    """The rows are those of the dataset's table."""

    folds: Folds
    fold: Array
    parts: list[tuple[Array, Array]]
    """For each network, the rows that it trains on and those that choose its epoch."""
    validating: list[float]
    """For each network, the validation_draw draw below which a row validates."""
    test: Array
    """The rows that the figures come from."""
    figure_weight: Array
    """Each row's weight in figures: 0 if a hold-out trained on it, scaled up if it was held out."""


def seen_in_training(workflow: Workflow) -> Array:
    """For each sample, whether a network learns from it, with labels or without."""
    unlabelled = workflow.train.pretrain.samples if workflow.train.pretrain else []
    return np.array([s.use == "train" or n in unlabelled for n, s in workflow.samples.items()])


def split(dataset: Dataset) -> Splits:
    workflow, table = dataset.workflow, dataset.table
    settings, trained, tested = workflow.split, dataset.used_for("train"), dataset.used_for("test")
    anomalies = workflow.goal == "reconstruct"
    _require_classes(dataset, np.flatnonzero(trained), "after the cuts")
    folds = dataset.folds
    if settings.test and dataset.complete and dataset.preflight.folds is None:  # an exact count
        with at("split", "test"):
            folds = Folds(1, _threshold(uniform(table.key[trained]), settings.test))
    if folds.count == 1 and (seen_in_training(workflow) & dataset.with_use("data")).any():
        message = "with a hold-out, data that pre-trains couldn't be scored. Use folds"
        raise WorkflowError(message, key=("train", "pretrain", "samples"))
    fold = folds.of(table.key, seen_in_training(workflow)[table.sample])
    draws, parts, validating = validation_draw(table.key), [], []
    for number in range(folds.count):
        available = np.flatnonzero(trained & (fold != number))
        share = settings.validation if dataset.complete else dataset.validation_share
        with at("split", "validation"):
            validating.append(_threshold(draws[available], share))
        held = draws[available] < validating[-1]
        parts.append((available[~held], available[held]))
        _require_classes(dataset, parts[-1][0], f"among the training events of fold {number}")
    test = np.flatnonzero(tested_samples(dataset)[table.sample] & (fold >= 0))
    if dataset.has_test_sample or folds.test or (anomalies and tested.any()):
        _require_classes(dataset, test, "among the test events", every=True)
    scale = held_out_scale(dataset, table.sample, table.label, table.weight * (fold >= 0))
    if folds.test:
        _require_held_out(dataset, scale)
    figure_weight = table.weight * (fold >= 0) * scale[table.sample, table.label + 1]
    return Splits(folds, fold, parts, validating, test, figure_weight)


def tested_samples(dataset: Dataset) -> Array:
    """For each sample, whether its events with a fold make the figures."""
    if dataset.workflow.goal == "reconstruct":
        return dataset.with_use("train", "test")
    return dataset.with_use("test" if dataset.with_use("test").any() else "train")


def held_out_scale(dataset: Dataset, sample: Array, label: Array, weight: Array) -> Array:
    """[sample, label + 1]: what scales these weights to the whole yields that they stand for.
    It is 0 where they can't; the class's other samples then make up for that."""
    whole = dataset.totals[..., WEIGHT]
    cell = sample.astype(int) * whole.shape[1] + label + 1
    held = np.bincount(cell, weight, whole.size).reshape(whole.shape)
    scale = np.divide(whole, held, out=1.0 * (whole == held), where=whole * held > 0)
    tested = tested_samples(dataset)
    wanted, reached = whole[tested].sum(0), (held * scale)[tested].sum(0)
    scale[tested] *= np.divide(wanted, reached, out=np.ones_like(wanted), where=reached > 0)
    return np.where(np.isclose(scale, 1, rtol=1e-9, atol=0), 1, scale)


def _threshold(draws: Array, share: float) -> float:
    """The draw below which lies that fraction, or that count, of the events."""
    if share < 1:
        return share
    if share >= len(draws):
        raise TrainingError(f"{share:,.0f} events are asked for, but there are only {len(draws):,}")
    return float(np.partition(draws, int(share))[int(share)])


def _require_classes(dataset: Dataset, rows: Array, where: str, every: bool = False) -> None:
    workflow, table = dataset.workflow, dataset.table
    names = [f"the class '{label}'" for label in workflow.labels] or ["the training sample"]
    counts = np.bincount(table.label[rows], minlength=len(names))
    totals = np.bincount(table.label[rows], table.weight[rows], len(names))
    first = -1 if workflow.goal == "reconstruct" and not every else 0  # anomalies never train
    for name, count, total in list(zip(names, counts, totals, strict=True))[first:]:
        if not count:
            raise TrainingError(f"{name} has no events {where}. 'hepnn check' shows the cut flow")
        if total <= 0:
            raise TrainingError(f"{name} has a total weight of {total:.4g} {where}, not positive")


def _require_held_out(dataset: Dataset, scale: Array) -> None:
    """A sample's held-out events stand for all of it, so it needs some."""
    workflow = dataset.workflow
    whole = dataset.totals[..., WEIGHT] * tested_samples(dataset)[:, None]
    lost = np.abs(whole) * (scale == 0)
    for label in np.flatnonzero(lost.sum(0) > NEGLIGIBLE * np.abs(whole.sum(0))):
        name = list(workflow.samples)[lost[:, label].argmax()]
        raise TrainingError(
            f"too few events of '{name}' are held out to stand for its yield of "
            f"{whole[lost[:, label].argmax(), label]:.4g}. Set 'split.folds' in place of "
            "'split.test', which tests every event",
            key=("split", "test"),
        )
