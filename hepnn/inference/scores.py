"""The scoring stage: the outputs of all of a dataset's rows, each worked out once."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from itertools import pairwise
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file, save

from hepnn.core.columns import Array, Column, Numbers, offsets_of
from hepnn.core.publishing import cache_folder, scratch_folder, writing
from hepnn.datasets.dataset import Dataset, File
from hepnn.datasets.splitting import Splits
from hepnn.events.rows import Rows
from hepnn.inference.predictor import Predictor
from hepnn.inference.reuse import Scored, score_variation
from hepnn.tasks.base import Task
from hepnn.tasks.results import Results
from hepnn.tasks.tallies import Tallies

Block = dict[str, Column]
DRIFT = 0.05
"""How far an event may lie from its nominal place in a varied tree, as a share of the file."""


class Scores:
    """Those that don't fit the memory wait in the `scratch` folder for their next use."""

    def __init__(self, dataset: Dataset, predictor: Predictor, scratch: Path) -> None:
        self.dataset, self.predictor, self.scratch = dataset, predictor, scratch
        shards = {
            (id(file), number): shard.rows
            for file in dataset.files
            for number, shard in enumerate(file.shards)
        }
        self._first_row = dict(zip(shards, offsets_of(np.array([*shards.values()])), strict=False))

    @cached_property
    def of_table(self) -> dict[str, Array]:
        """At once, so that not even the rounding depends on the chunks."""
        table = self.dataset.table
        fold = self.predictor.description.folds.of(table.key, self.dataset.seen[table.sample])
        return self.predictor.outputs(table.inputs, fold)

    def of_file(self, file: File) -> Iterator[Scored]:
        """A nominal file, shard by shard."""
        return (self._of_shard(file, number) for number in range(len(file.shards)))

    def _of_shard(self, file: File, number: int) -> Scored:
        start = self._first_row[id(file), number]
        rows, fold = self._read(file, number)
        if not len(rows):
            outputs = self.predictor.outputs(rows.inputs, fold[rows.entry])
        elif self.dataset.complete:
            outputs = {name: x[start : start + len(rows)] for name, x in self.of_table.items()}
        elif (stored := self.scratch / f"{start}.safetensors").exists():
            outputs = load_file(stored)
        else:
            outputs = self.predictor.outputs(rows.inputs, fold[rows.entry])
            with writing(stored):
                stored.write_bytes(save({n: np.ascontiguousarray(x) for n, x in outputs.items()}))
        return Scored(rows, outputs, fold)

    def _read(self, file: File, number: int) -> tuple[Rows, Array]:
        """A shard's rows, and the fold of each event."""
        (rows,) = replace(file, shards=[file.shards[number]]).rows(ordered=self.dataset.complete)
        seen = bool(self.dataset.seen[self.dataset.number(file)])
        return rows, self.predictor.description.folds.of(rows.per_event["key"], seen)

    def of_aligned(self, file: File, number: int, nominal: Scored) -> Scored:
        """A shard of a variation that has the entries of the `nominal` one."""
        return score_variation(self.predictor, *self._read(file, number), [nominal])

    def of_unaligned(self, file: File, nominal: File | None) -> Iterator[Scored]:
        """A variation from another tree or file. Its events are looked for in the same part of
        the `nominal` file, so that neither the memory nor the search grows with the events."""
        for number, (start, stop) in enumerate(_extents(file)):
            near = (
                self._of_shard(nominal, k)
                for k, (first, last) in enumerate(_extents(nominal) if nominal else ())
                if nominal and first < stop + DRIFT and last > start - DRIFT
            )
            yield score_variation(self.predictor, *self._read(file, number), near, aligned=False)

    def block(self, file: File, scored: Scored) -> Block:
        """The branches of its ntuple."""
        rows, outputs, fold = scored
        columns = self.predictor.columns(rows, {n: outputs[n] for n in self.predictor.names}, fold)
        columns["weight"] = Numbers(rows.per_event["weight"])
        return columns | (self.predictor.kept(rows) if file.sample.plan.selection.keep else {})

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


def _extents(file: File) -> Iterator[tuple[float, float]]:
    """Where each shard starts and stops, as a share of the file's events."""
    edges = offsets_of(np.array([shard.events for shard in file.shards]))
    return pairwise(edges / max(file.events, 1))


@contextmanager
def score(dataset: Dataset, predictor: Predictor) -> Iterator[Scores]:
    with scratch_folder(cache_folder() / "features") as scratch:
        yield Scores(dataset, predictor, scratch)
