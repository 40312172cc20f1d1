"""Reads a run's ntuple beside its input, and refuses an input that no longer gives it."""

import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from hepnn.core.chunk import Chunk
from hepnn.core.columns import Array, innermost
from hepnn.core.errors import InputError
from hepnn.datasets.digests import InputDigest
from hepnn.datasets.preflight import SamplePreflight
from hepnn.events.rows import Rows, places_of
from hepnn.expressions.operators import numbers
from hepnn.inference.friends import DIGESTS, changed_input
from hepnn.inference.predictor import Predictor, same_scores
from hepnn.inference.reuse import Scored, score_variation
from hepnn.readers.base import Source
from hepnn.readers.formats import open_reader
from hepnn.readers.root import RootReader
from hepnn.writers.ntuples import TREE


class StoredNtuple:
    """The ntuple of one source."""

    def __init__(self, path: Path, source: Source, predictor: Predictor) -> None:
        self.source, self.predictor = source, predictor
        self.reader = RootReader(Source(str(path), TREE))
        file = self.reader.file
        self.recorded: dict[str, int] = json.loads(str(file[DIGESTS])) if DIGESTS in file else {}
        self.digests: dict[str, InputDigest] = {}
        self._nominal: list[Scored] = []

    def checked(self, chunk: Chunk, rows: Rows, variation: str, factor: float) -> dict[str, Array]:
        """The outputs, `weight` and `fold` of each row. `factor` normalises the weights as the
        files are now."""
        stored = self._read(chunk, rows, variation)
        fold = stored["fold"]
        if not np.array_equal(
            self.predictor.description.folds.of(rows.per_event["key"], fold < 0), fold
        ):
            raise self._changed("folds", variation)
        weight = factor * rows.per_event["weight"][rows.entry]
        if not np.allclose(weight, stored["weight"], rtol=1e-7, atol=0):
            raise self._changed("weights, or their normalisation", variation)
        if not variation:
            self._keep_nominal(rows, stored)
        if variation in self.recorded:
            self.digests.setdefault(variation, InputDigest()).add(rows)
        else:
            self._score_again(rows, stored, variation)
        return stored | {"fold": fold[rows.entry]}

    def weights(self, chunk: Chunk, rows: Rows, variation: str) -> Array:
        """Of a variation whose rows are the nominal ones."""
        return np.asarray(self._branch(chunk, f"weight__{variation}")[rows.entry])

    def finish(self, entries: int, samples: Sequence[SamplePreflight]) -> None:
        """After the last chunk. Inputs that differ in any bit have to give the same scores."""
        if entries != self.reader.entries:
            raise self._changed("number of entries")
        differing = {v for v, digest in self.digests.items() if digest.value != self.recorded[v]}
        needed = [each for each in samples if not each.variation or each.variation in differing]
        for chunk in filter(len, open_reader(self.source).chunks()) if differing else ():
            for sample in needed:
                variation = sample.variation or ""
                stored = self._read(chunk, rows := sample.plan.rows(chunk), variation)
                if not variation:
                    self._keep_nominal(rows, stored)
                if variation in differing:
                    self._score_again(rows, stored, variation)

    def _keep_nominal(self, rows: Rows, stored: dict[str, Array]) -> None:
        """Its scores are checked too, so they hold for the rows that a variation doesn't change."""
        outputs = {name: stored[name] for name in self.predictor.names}
        self._nominal = [Scored(rows, outputs, stored["fold"])]

    def _read(self, chunk: Chunk, rows: Rows, variation: str) -> dict[str, Array]:
        """The outputs and the weight of each row, and the fold of each entry."""
        suffix, places = "__" * bool(variation) + variation, places_of(rows)
        if not np.array_equal(
            np.flatnonzero(self._branch(chunk, f"selected{suffix}")), np.sort(places)
        ):
            raise self._changed("selection", variation)
        outputs = {n: self._branch(chunk, n + suffix)[places] for n in self.predictor.names}
        weight = self._branch(chunk, f"weight{suffix}")[rows.entry]
        return outputs | {"weight": weight, "fold": self._branch(chunk, "fold")}

    def _branch(self, chunk: Chunk, name: str) -> Array:
        if chunk.stop > (self.reader.entries or 0):
            raise self._changed("number of entries")
        stored = self.reader.chunk(chunk.start, chunk.stop)
        if name not in stored.names:
            message = f"the ntuple has no '{name}', so it isn't this workflow's. Train again"
            raise InputError(message, file=self.reader.source.path)
        return numbers(innermost(stored[name])).data

    def _score_again(self, rows: Rows, stored: dict[str, Array], variation: str) -> None:
        if not len(rows.entry):
            return
        nominal = self._nominal if variation else []
        outputs = score_variation(self.predictor, rows, stored["fold"], nominal).outputs
        for name in getattr(self.predictor.named.assignment, "daughters", ()):
            del outputs[name]  # the ntuple counts them in their collection
        outputs.pop("predicted_class", None)  # rounding can break a tie either way
        for name, values in outputs.items():
            if not same_scores(values, stored[name], self.predictor.named.ties):
                raise self._changed("scores", variation)

    def _changed(self, what: str, variation: str = "") -> InputError:
        return changed_input(self.source, f"{what} for {variation}" if variation else what)
