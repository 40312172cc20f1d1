"""Scores a dataset shard by shard, into branches and the tallies that the figures come from."""

from collections import deque
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hepnn.core.columns import Array, Column, Numbers
from hepnn.core.progress import SILENT, Progress
from hepnn.datasets.dataset import Dataset, File
from hepnn.datasets.folds import mix
from hepnn.datasets.rows import Rows
from hepnn.datasets.splitting import held_out_scale, seen_in_training, tested_samples
from hepnn.evaluation.tally import Tally
from hepnn.inference.outputs import output_names
from hepnn.inference.predictor import Predictor


@dataclass
class Scored:
    """One output or residual, for the rows that have a fold. A hold-out is scaled to its sample."""

    sample: Array
    label: Array
    predicted: Array
    half: Array
    value: Array
    weight: Array
    variance: Array

    def take(self, rows: Array) -> "Scored":
        return Scored(**{name: values[rows] for name, values in vars(self).items()})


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
        count = len(self.names) + (self.goal == "regress")
        self.tallies = [Tally(dataset.complete, self.goal == "classify") for _ in range(count)]
        self.shape = (*dataset.totals.shape[:2], dataset.totals.shape[1], 2)
        self.tested_rows = 0
        self.whole = whole
        """The outputs for the table, if that is complete."""

    def add(self, file: File, rows: Rows, outputs: Mapping[str, Array], fold: Array) -> None:
        matrix = np.stack([outputs[name] for name in self.names], 1)
        values, label = rows.per_row, rows.per_row["label"]
        predicted = np.zeros(len(label), int)
        if self.goal == "classify":
            many = "predicted_class" in outputs
            predicted = (outputs["predicted_class"] if many else matrix[:, 0] < 0.5).astype(int)
        elif self.goal == "regress":
            if "targets" not in values:
                return
            matrix = matrix - values["targets"]
            matrix = np.c_[matrix, np.square(matrix).mean(1)]
        half = (mix(values["key"] + np.uint64(2)) & np.uint64(1)).astype(int)
        group = np.ravel_multi_index(
            (self.dataset.number(file), label + 1, predicted, half), self.shape
        )
        held = np.flatnonzero(fold >= 0)
        self.tested_rows += len(held) * int(tested_samples(self.dataset)[self.dataset.number(file)])
        for tally, column in zip(self.tallies, matrix.T, strict=True):
            tally.add(group[held], column[held], values["weight"][held])

    @cached_property
    def columns(self) -> list[Scored]:
        columns = []
        for tally in self.tallies:
            entries = tally.entries()
            sample, label, predicted, half = (
                part.astype(np.int16) for part in np.unravel_index(entries.group, self.shape)
            )
            scale = held_out_scale(self.dataset, sample, label - 1, entries.weight)
            factor = scale[sample, label]
            weights = entries.weight * factor, entries.variance * factor**2
            columns.append(Scored(sample, label - 1, predicted, half, entries.value, *weights))
        self.tallies = []
        return columns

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
                self.scores.add(file, rows, outputs, fold[rows.entry])
                self.progress.advance(rows.events)
            yield rows, outputs, fold

    def blocks(self, file: File) -> Iterator[dict[str, Column]]:
        """The branches of its ntuple."""
        for rows, outputs, fold in self._scored(file):
            columns = self.predictor.columns(rows, outputs, fold)
            columns["weight"] = Numbers(rows.per_event["weight"])
            yield columns | (self.predictor.kept(rows) if file.sample.plan.selection.keep else {})
