"""Scores a dataset shard by shard, into branches and the tallies that the figures come from."""

from collections import deque
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from hepnn.core.columns import Array, Column, Numbers
from hepnn.core.progress import SILENT, Progress
from hepnn.datasets.dataset import Dataset, File
from hepnn.datasets.splitting import held_out_scale, seen_in_training, tested_samples
from hepnn.evaluation.estimate import binned_variances
from hepnn.evaluation.tally import SCORE_EDGES, Tally
from hepnn.events.rows import Rows
from hepnn.inference.outputs import output_names
from hepnn.inference.predictor import Predictor


@dataclass
class Scored:
    """One output or residual, for the rows that have a fold. A hold-out is scaled to its sample."""

    sample: Array
    label: Array
    predicted: Array
    value: Array
    weight: Array
    variance: Array
    event: Array | None
    """None if each row is an event of its own, or if rows were merged."""

    def take(self, rows: Array) -> "Scored":
        taken: Any = {name: x if x is None else x[rows] for name, x in vars(self).items()}
        return Scored(**taken)

    @property
    def weighting(self) -> tuple[Array, Array, Array | None]:
        """The weights, variances and events, as the metrics take them."""
        return self.weight, self.variance, self.event


class Scores:
    """A tally for each class's or parameter point's score; or for each target's residual and then
    for their mean square."""

    def __init__(
        self, dataset: Dataset, predictor: Predictor, whole: Mapping[str, Array] | None
    ) -> None:
        self.dataset, self.predictor, described = dataset, predictor, predictor.description
        self.goal = dataset.workflow.goal
        names = output_names(described.labels, described.targets, points=described.points)
        self.names = (
            names[:1]
            if self.goal == "reconstruct"
            else names[: len(described.labels) if len(described.labels) > 2 else None]
        )
        count, self.exact = len(self.names) + (self.goal == "regress"), whole is not None
        self.tallies = [Tally(self.exact, self.goal == "classify") for _ in range(count)]
        self.shape = (*dataset.totals.shape[:2], dataset.totals.shape[1])
        self.tested_rows = 0
        self.whole = whole
        """The outputs for the table, if only that is tallied."""

    def add(
        self,
        sample: Array | int,
        values: dict[str, Array],
        outputs: Mapping[str, Array],
        fold: Array,
        by_event: bool = True,
    ) -> None:
        """`values` are the rows' own. Unless `by_event`, the tallies forget their events."""
        matrix = np.stack([outputs[name] for name in self.names], 1)
        label, held = values["label"], fold >= 0
        predicted = np.zeros(len(label), int)
        if self.goal == "classify":
            many = "predicted_class" in outputs
            predicted = (outputs["predicted_class"] if many else matrix[:, 0] < 0.5).astype(int)
        elif self.goal == "regress":
            if "targets" not in values:
                return
            matrix, held = matrix - values["targets"], held & (label >= 0)
            matrix = np.c_[matrix, np.square(matrix).mean(1)]
        self.tested_rows += int((held & tested_samples(self.dataset)[sample]).sum())
        group = np.ravel_multi_index((sample, label + 1, predicted), self.shape)[held]
        weight, several = values["weight"][held], self.dataset.events is not None
        event = self.dataset.event_labels(values)[held] if several else None
        for tally, column in zip(self.tallies, matrix[held].T, strict=True):
            variance = weight * weight
            if event is not None and self.goal == "classify":  # right for the plot of yields
                bins = np.digitize(column, SCORE_EDGES[1:-1]) * self.shape[1] + label[held] + 1
                variance = binned_variances(weight, event, bins)
            tally.add(group, column, weight, variance, event if by_event else None)

    @cached_property
    def columns(self) -> list[Scored]:
        columns = []
        for tally in self.tallies:
            entries = tally.entries()
            sample, label, predicted = (
                part.astype(np.int16) for part in np.unravel_index(entries.group, self.shape)
            )
            self.scale = held_out_scale(self.dataset, sample, label - 1, entries.weight)
            factor = self.scale[sample, label]
            weights = entries.weight * factor, entries.variance * factor**2
            event = entries.event if len(entries.event) else None
            columns.append(Scored(sample, label - 1, predicted, entries.value, *weights, event))
        self.tallies = []
        return columns

    @property
    def leeway(self) -> float:
        """For `Roc.short_cut`. Merged scores reach halfway to their neighbours."""
        return 0.45 if self.exact else 0.001

    def tested(self, column: int) -> Scored:
        scored = self.columns[column]
        return scored.take(tested_samples(self.dataset)[scored.sample])

    def of_table(self, fold: Array) -> Array:
        """[rows, outputs] for the dataset's table. A parameterised network gets each row's own or
        drawn parameters."""
        if self.whole is not None and not self.predictor.description.points:
            return np.stack([self.whole[name] for name in self.names], 1)
        return self.predictor.scores(self.dataset.table.inputs, fold)[:, : len(self.names)]


class Scoring:
    """One pass over the files, in their order."""

    def __init__(self, dataset: Dataset, predictor: Predictor, progress: Progress = SILENT) -> None:
        self.dataset, self.predictor, self.progress = dataset, predictor, progress
        self.seen, self.done = seen_in_training(dataset.workflow), 0
        self.all: dict[str, Array] | None = None
        if dataset.complete:  # at once, so that not even the rounding depends on the chunks
            table = dataset.table
            fold = predictor.description.folds.of(table.key, self.seen[table.sample])
            self.all = predictor.outputs(table.inputs, fold)
        self.scores = Scores(dataset, predictor, self.all)

    def tallied(self) -> Scores:
        for file in self.dataset.files:
            deque(self._scored(file), maxlen=0)
        return self.scores

    def _scored(self, file: File) -> Iterator[tuple[Rows, dict[str, Array], Array]]:
        seen, nominal = bool(self.seen[self.dataset.number(file)]), file.sample.variation is None
        for rows in file.rows(ordered=self.all is not None):
            fold = self.predictor.description.folds.of(rows.per_event["key"], seen)
            if nominal and self.all is not None:
                part = slice(self.done, self.done + len(rows.entry))
                outputs, self.done = {name: x[part] for name, x in self.all.items()}, part.stop
            else:
                outputs = self.predictor.outputs(rows.packed.inputs, fold[rows.entry])
            if nominal and rows.events:
                self.scores.add(self.dataset.number(file), rows.per_row, outputs, fold[rows.entry])
                self.progress.advance(rows.events)
            yield rows, outputs, fold

    def blocks(self, file: File) -> Iterator[dict[str, Column]]:
        """The branches of its ntuple."""
        for rows, outputs, fold in self._scored(file):
            columns = self.predictor.columns(rows, outputs, fold)
            columns["weight"] = Numbers(rows.per_event["weight"])
            yield columns | (self.predictor.kept(rows) if file.sample.plan.selection.keep else {})
