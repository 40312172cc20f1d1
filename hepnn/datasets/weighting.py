"""The weights that training uses. Yields and metrics never do."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from hepnn.core.columns import Array
from hepnn.core.errors import TrainingError, WorkflowError
from hepnn.datasets.labelling import Labelling
from hepnn.events.table import Table
from hepnn.workflow.schema import Workflow

Factor = Callable[[Table], Array]
"""A factor on the training weight of each of a table's rows."""
FitFactor = Callable[[Table, Array, Array], Factor | None]
"""Fits one, from a table, its weights so far and the rows that train."""


class Weighting:
    """Fitted to one network's training rows; then it applies to any rows. Over those, every class
    has the same total and the mean is 1."""

    def __init__(
        self, task: Labelling, table: Table, rows: Array, further: Sequence[FitFactor] = ()
    ) -> None:
        workflow, settings = task.workflow, task.workflow.train
        self.negative = settings.negative_weights
        self.classes = max(len(task.labels), 1)
        self.factors = np.ones((len(workflow.samples), self.classes + 1))  # the last is label -1
        self.fitted: list[Factor] = []
        self.factors[:, :-1] = _shares(workflow, self._totals(table, rows))
        planing: FitFactor = partial(Planing.fit, "reweight", settings.reweight.values())
        for fit in [planing, *further] if settings.reweight else further:
            self.fitted += filter(None, [fit(table, self._unbalanced(table), rows)])
        totals = self._totals(table, rows).sum(0)
        count = table.prescale[rows].sum() / np.count_nonzero(totals)
        self.factors[:, :-1] *= np.divide(count, totals, np.ones_like(totals), where=totals > 0)

    def __call__(self, table: Table) -> Array:
        return self._unbalanced(table).astype(np.float32)

    def _unbalanced(self, table: Table) -> Array:
        weight = table.weight * self.factors[table.sample, table.label]
        if self.negative != "signed":
            weight = np.abs(weight) if self.negative == "absolute" else np.maximum(weight, 0)
        for factor in self.fitted:
            weight = weight * factor(table)
        return np.asarray(weight)

    def _totals(self, table: Table, rows: Array) -> Array:
        """[sample, class]."""
        cell = table.sample[rows].astype(int) * self.classes + table.label[rows]
        size = len(self.factors) * self.classes
        return np.bincount(cell, self._unbalanced(table)[rows], size).reshape(-1, self.classes)


def _shares(workflow: Workflow, totals: Array) -> Array:
    """Factors that give the samples their `train_share`, and all parameter points equal weight."""
    given = np.array([sample.train_share or 0 for sample in workflow.samples.values()])
    factors = np.ones_like(totals)
    for label, total in enumerate(totals.T):
        for number in np.flatnonzero((given > 0) & (total < 0)):
            name = list(workflow.samples)[number]
            raise TrainingError(f"'{name}' has a negative total weight, so it can't have a share")
        fixed, free = (given > 0) & (total > 0), (given == 0) & (total != 0)
        if not fixed.any():
            continue
        left = 1 - given[fixed].sum()
        if free.any() and left <= 0:
            raise WorkflowError(
                "the shares in a class reach 1, which leaves nothing for its samples without one",
                key=("samples", list(workflow.samples)[np.argmax(fixed)], "train_share"),
            )
        factors[fixed, label] = given[fixed] / total[fixed]
        factors[free, label] = left / (total[free].sum() or 1)
    # The background draws each point equally often; if the signal didn't, the point would tell.
    for point in workflow.points:
        own = np.array([sample.parameters == point for sample in workflow.samples.values()])
        if (total := (factors * totals)[own, 0].sum()) > 0:
            factors[own, 0] /= total
        elif any(s.parameters == point and s.use == "train" for s in workflow.samples.values()):
            raise TrainingError(f"the signal at {point} has no positive weight to train on")
    return factors


@dataclass
class Planing:
    """Gives all classes one joint spectrum: in each cell that of the class that is rarest there,
    so that no event's weight has to grow."""

    name: str
    edges: list[Array]
    cells: Array
    factors: Array

    @classmethod
    def fit(
        cls, name: str, bins: Iterable[int | list[float]], table: Table, weight: Array, rows: Array
    ) -> "Planing":
        """`name` is the key under `train` whose expressions the table holds."""
        edges = [
            np.quantile(column, np.linspace(0, 1, wanted + 1)[1:-1], method="lower")
            if isinstance(wanted, int)
            else np.sort(wanted)
            for column, wanted in zip(_known(table, name)[rows].T, bins, strict=True)
        ]
        cells, which = np.unique(_cells(table, name, edges)[rows], return_inverse=True)
        totals = np.zeros((table.label.max() + 1, len(cells)))
        np.add.at(totals, (table.label[rows], which), weight[rows])
        shares = totals / totals.sum(axis=1, keepdims=True)
        common = shares.min(axis=0).clip(min=0)
        if not common.any():
            raise TrainingError("the classes' spectra don't overlap", key=("train", name))
        return cls(
            name, edges, cells, np.divide(common, shares, np.zeros_like(shares), where=shares > 0)
        )

    def __call__(self, table: Table) -> Array:
        cells = _cells(table, self.name, self.edges)
        place = np.searchsorted(self.cells, cells).clip(max=len(self.cells) - 1)
        return np.asarray(self.factors[table.label, place] * (self.cells[place] == cells))


def _known(table: Table, name: str) -> Array:
    return np.nan_to_num(table.values[name], nan=-np.inf)


def _cells(table: Table, name: str, edges: list[Array]) -> Array:
    cells = np.zeros(len(table), np.uint64)
    for column, own in zip(_known(table, name).T, edges, strict=True):
        cells = cells * np.uint64(len(own) + 1) + np.digitize(column, own).astype(np.uint64)
    return cells
