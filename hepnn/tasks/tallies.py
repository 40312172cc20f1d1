"""The test events' outputs with their weights, gathered in bounded memory."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from hepnn.core.columns import Array
from hepnn.datasets.dataset import Dataset
from hepnn.datasets.shards import WEIGHT
from hepnn.evaluation.estimate import binned_variances
from hepnn.evaluation.tally import SCORE_EDGES, Tally
from hepnn.tasks.outputs import Outputs

if TYPE_CHECKING:
    from hepnn.tasks.base import Task


@dataclass
class WeightedValues:
    """One output or residual, for the rows that have a fold. A hold-out is scaled to its sample."""

    sample: Array
    label: Array
    predicted: Array
    value: Array
    weight: Array
    variance: Array
    event: Array | None
    """None if each row is an event of its own, or if rows were merged."""

    def take(self, rows: Array) -> WeightedValues:
        taken: Any = {name: x if x is None else x[rows] for name, x in vars(self).items()}
        return WeightedValues(**taken)

    @property
    def weighting(self) -> tuple[Array, Array, Array | None]:
        """The weights, variances and events, as the metrics take them."""
        return self.weight, self.variance, self.event


class Tallies:
    """A tally for each of the task's `tallied` quantities. Unless they are `exact`, rows with
    nearly equal values are merged."""

    def __init__(self, task: Task, dataset: Dataset, outputs: Outputs, exact: bool) -> None:
        self.task, self.dataset, self.outputs, self.exact = task, dataset, outputs, exact
        self.shape = (*dataset.totals.shape[:2], dataset.totals.shape[1])
        self.tested_rows = 0
        self._tallies: dict[str, Tally] = {}

    def add(
        self,
        sample: Array | int,
        values: dict[str, Array],
        outputs: Mapping[str, Array],
        fold: Array,
        by_event: bool = True,
    ) -> None:
        """`values` are the rows' own. Unless `by_event`, the tallies forget their events."""
        if not (tallied := self.task.tallied(self.outputs, outputs, values)):
            return
        label, probabilities = values["label"], not self.outputs.regression
        held = (fold >= 0) & ~np.isnan(next(iter(tallied.values())))
        self.tested_rows += int((held & self.dataset.splitter.tested[sample]).sum())
        group = (sample, label + 1, self.task.predicted_class(outputs))
        cell = np.ravel_multi_index(group, self.shape)[held]
        weight, several = values["weight"][held], self.dataset.events is not None
        event = self.dataset.event_labels(values)[held] if several else None
        for name, column in ((name, x[held]) for name, x in tallied.items()):
            variance = weight * weight
            if event is not None and probabilities:  # right for the plot of yields
                bins = np.digitize(column, SCORE_EDGES[1:-1]) * self.shape[1] + label[held] + 1
                variance = binned_variances(weight, event, bins)
            tally = self._tallies.setdefault(name, Tally(self.exact, probabilities))
            tally.add(cell, column, weight, variance, event if by_event else None)

    @cached_property
    def all(self) -> dict[str, WeightedValues]:
        """Once everything is added: each quantity, for all samples."""
        finished, whole = {}, self.dataset.totals[..., WEIGHT]
        for name in list(self._tallies):
            entries = self._tallies.pop(name).entries()
            sample, label, predicted = (
                part.astype(np.int16) for part in np.unravel_index(entries.group, self.shape)
            )
            self.scale = self.dataset.splitter.scale(whole, sample, label - 1, entries.weight)
            factor = self.scale[sample, label]
            weights = entries.weight * factor, entries.variance * factor**2
            event = entries.event if len(entries.event) else None
            finished[name] = WeightedValues(
                sample, label - 1, predicted, entries.value, *weights, event
            )
        return finished

    @property
    def first(self) -> WeightedValues:
        return next(iter(self.all.values()))

    def tested(self, name: str) -> WeightedValues:
        """Of the samples that make the metrics."""
        return self.all[name].take(self.dataset.splitter.tested[self.all[name].sample])

    @property
    def leeway(self) -> float:
        """For `Roc.short_cut`. Merged scores reach halfway to their neighbours."""
        return 0.45 if self.exact else 0.001
