"""Scores events, each with the network that never trained on it."""

import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from hepnn.core.chunk import Chunk
from hepnn.core.columns import Array, Column, Lists, Numbers
from hepnn.core.conversion import to_awkward
from hepnn.core.errors import ExpressionError, InputError, at
from hepnn.core.inputs import Inputs
from hepnn.core.parallel import in_order
from hepnn.datasets.branches import adapted
from hepnn.datasets.plan import Plan
from hepnn.datasets.rows import Rows, common_layout
from hepnn.datasets.scopes import EventScope
from hepnn.features.particles import concatenate
from hepnn.inference.outputs import aligned, branch_name, named_outputs
from hepnn.models.batches import apply
from hepnn.readers.base import Reader, SeveralTrees, Source
from hepnn.readers.formats import open_reader
from hepnn.readers.sources import file_sources
from hepnn.store.model import SampleRecord, SavedModel, load_model, output_count

Value = TypeVar("Value")


class Predictor:
    """Applies a run's particles, definitions, cuts and networks to new events."""

    def __init__(self, model: SavedModel) -> None:
        self.model = model
        self.description = described = model.description
        self.outputs = output_count(described.labels, described.targets)
        selection = described.selection.model_copy(update={"keep": []})
        self._plan = Plan(selection, identity=described.identity, trained=described.layout)
        self._rename = _agreed([sample.rename for sample in described.samples])
        self._defaults = _agreed([sample.defaults for sample in described.samples])

    def predict(self, events: Any, tree: str | None = None) -> dict[str, Any]:
        """The outputs, `selected` and `fold`, with one entry per event.

        `events` is an awkward array, NanoEvents, a dict of arrays, a DataFrame, or a path.
        The values are NumPy arrays, or awkward arrays if the workflow has `each`.
        """
        if isinstance(events, str | os.PathLike):
            readers = map(self.open, file_sources([events], tree))
            parts = [part for reader in readers for part in self.stream(reader)]
        else:
            reader = open_reader(Source("the events passed to predict", arrays=events))
            parts = list(self.stream(reader))
        columns = {name: concatenate([part[name] for part in parts]) for name in parts[0]}
        return {n: c.data if isinstance(c, Numbers) else to_awkward(c) for n, c in columns.items()}

    def open(self, source: Source) -> Reader:
        """Open a file the way that the run's samples were, where it doesn't say itself."""
        samples = self.description.samples
        if len(columns := {tuple(sample.columns) for sample in samples}) == 1:
            source = replace(source, columns=columns.pop())
        try:
            return open_reader(source)
        except SeveralTrees:
            if len(trees := {sample.tree for sample in samples}) > 1 or None in trees:
                raise
            return open_reader(replace(source, tree=trees.pop()))

    def stream(
        self, reader: Reader, keep: bool = False, stop: int | None = None
    ) -> Iterator[dict[str, Column]]:
        """The output columns, chunk by chunk. `keep` adds the kept branches that the file has."""
        known = self._sample_of(reader)
        # Only a hold-out's own training sample has events to mark as trained on.
        trained_on = known.trained_on if known else self.description.folds.test > 0

        def read(chunk: Chunk) -> Rows:
            return self._plan_for(chunk, known, keep).rows(chunk)

        small = reader.entries is not None and reader.entries < 50_000
        for rows in (map if small else in_order)(read, reader.chunks(stop)):
            if rows.events:
                with at(file=str(reader.source)):
                    common_layout([self.description.layout, rows.packed.layout])
            fold = self.description.folds.of(rows.per_event["key"], trained_on)
            scores = self.scores(rows.packed.inputs, fold[rows.entry])
            yield self.columns(rows, scores, fold) | (self.kept(rows) if keep else {})

    def _sample_of(self, reader: Reader) -> SampleRecord | None:
        if not reader.source.is_file:
            return None
        name = str(replace(reader.source, tree=reader.tree))
        return next((sample for sample in self.description.samples if name in sample.files), None)

    def _plan_for(self, chunk: Chunk, known: SampleRecord | None, keep: bool) -> Plan:
        rename = {old: new for old, new in self._rename.items() if new not in chunk.names}
        rename, defaults = (known.rename, known.defaults) if known else (rename, self._defaults)
        plan = replace(self._plan, rename=rename, defaults=defaults)
        if not keep or not len(chunk):
            return plan
        with EventScope(adapted(chunk, rename, defaults), plan.selection, raw=True) as scope:
            present = [name for name in self.description.selection.keep if _has(scope, name)]
        return replace(plan, selection=plan.selection.model_copy(update={"keep": present}))

    def scores(self, inputs: Inputs, fold: Array) -> Array:
        """[rows, outputs] for evaluated inputs."""
        scores = np.empty((len(fold), self.outputs), np.float32)
        network = np.maximum(fold, 0)
        for number in range(len(self.model.scorers)):
            if len(rows := np.flatnonzero(network == number)):
                scores[rows] = self.scores_by(number, inputs, rows)
        return scores

    def scores_by(self, network: int, inputs: Inputs, rows: Array) -> Array:
        """One fold's network on some rows, whatever their fold."""
        scores = apply(self.model.scorers[network], inputs, rows, self.outputs)
        if not np.isfinite(scores).all():
            raise InputError("the network's output isn't finite; look for extreme input values")
        return scores

    def columns(self, rows: Rows, scores: Array, fold: Array) -> dict[str, Column]:
        """The outputs, `selected` and `fold` for every entry."""
        described = self.description
        outputs = named_outputs(scores, described.labels, described.targets)
        return aligned(rows, outputs, bool(described.selection.each)) | {"fold": Numbers(fold)}

    def kept(self, rows: Rows) -> dict[str, Column]:
        """The kept branches. An empty input gets them too, so that hadd can merge its ntuple."""
        if rows.events:
            return {branch_name(name): column for name, column in rows.kept.items()}
        empty: dict[str, Column] = {}
        for name, (dtype, is_list) in self.description.kept.items():
            values = Numbers(np.zeros(0, dtype))
            empty[branch_name(name)] = Lists(np.zeros(1, int), values) if is_list else values
        return empty


def _has(scope: EventScope, name: str) -> bool:
    try:
        if scope.branch(name) is None:
            scope.evaluate(name)
    except ExpressionError:
        return False
    return True


def _agreed(mappings: list[dict[str, Value]]) -> dict[str, Value]:
    """The entries on which no two samples differ."""
    merged = {key: value for mapping in mappings for key, value in mapping.items()}
    return {k: v for k, v in merged.items() if all(m.get(k, v) == v for m in mappings)}


def load(run: str | os.PathLike[str]) -> Predictor:
    """The predictor of a finished run."""
    return Predictor(load_model(Path(run)))
