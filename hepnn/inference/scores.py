"""The scoring stage: the outputs of all of a dataset's rows, each worked out once."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file, save

from hepnn.core.columns import Array, Column, Numbers, offsets_of
from hepnn.core.publishing import cache_folder, scratch_folder, writing
from hepnn.datasets.dataset import Dataset, File
from hepnn.datasets.splitting import Splits
from hepnn.events.rows import Rows
from hepnn.inference.predictor import Predictor
from hepnn.tasks.base import Task
from hepnn.tasks.results import Results
from hepnn.tasks.tallies import Tallies

Block = dict[str, Column]


class Scores:
    """Those that don't fit the memory wait in the `scratch` folder for their next use."""

    def __init__(self, dataset: Dataset, predictor: Predictor, scratch: Path) -> None:
        self.dataset, self.predictor, self.scratch = dataset, predictor, scratch
        sizes = [sum(shard.rows for shard in file.shards) for file in dataset.files]
        self._first_row = dict(
            zip(map(id, dataset.files), offsets_of(np.array(sizes)), strict=False)
        )

    @cached_property
    def of_table(self) -> dict[str, Array]:
        """At once, so that not even the rounding depends on the chunks."""
        table = self.dataset.table
        fold = self.predictor.description.folds.of(table.key, self.dataset.seen[table.sample])
        return self.predictor.outputs(table.inputs, fold)

    def of_file(self, file: File) -> Iterator[tuple[Rows, dict[str, Array], Array]]:
        """Shard by shard: the rows, their outputs, and the fold of each event."""
        seen = bool(self.dataset.seen[self.dataset.number(file)])
        start = self._first_row.get(id(file))  # a variation's files have none
        for rows in file.rows(ordered=self.dataset.complete):
            fold = self.predictor.description.folds.of(rows.per_event["key"], seen)
            if start is None or not len(rows):
                outputs = self.predictor.outputs(rows.inputs, fold[rows.entry])
            elif self.dataset.complete:
                outputs = {name: x[start : start + len(rows)] for name, x in self.of_table.items()}
            elif (stored := self.scratch / f"{start}.safetensors").exists():
                outputs = load_file(stored)
            else:
                outputs = self.predictor.outputs(rows.inputs, fold[rows.entry])
                with writing(stored):
                    stored.write_bytes(
                        save({n: np.ascontiguousarray(x) for n, x in outputs.items()})
                    )
            start = None if start is None else start + len(rows)
            yield rows, outputs, fold

    def blocks(self, file: File) -> Iterator[Block]:
        """The branches of its ntuple."""
        for rows, outputs, fold in self.of_file(file):
            columns = self.predictor.columns(
                rows, {n: outputs[n] for n in self.predictor.names}, fold
            )
            columns["weight"] = Numbers(rows.per_event["weight"])
            yield columns | (self.predictor.kept(rows) if file.sample.plan.selection.keep else {})

    def results(self, task: Task, splits: Splits) -> Results:
        dataset, table = self.dataset, self.dataset.table
        tallies = Tallies(task, dataset, self.predictor.named, dataset.complete)
        if dataset.complete:
            tallies.add(table.sample, table.values, self.of_table, splits.fold)
        for file in () if dataset.complete else dataset.files:
            for rows, outputs, fold in self.of_file(file):
                if rows.events:
                    tallies.add(dataset.number(file), rows.values, outputs, fold[rows.entry])
        networks = self.predictor.networks
        return Results(task, dataset, splits, networks, tallies, lambda: self.of_table)


@contextmanager
def score(dataset: Dataset, predictor: Predictor) -> Iterator[Scores]:
    with scratch_folder(cache_folder() / "features") as scratch:
        yield Scores(dataset, predictor, scratch)
