"""Scores events, each with the network that never trained on it."""

import os
import threading
import warnings
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import torch

from hepnn.core.chunk import Chunk
from hepnn.core.columns import Array, Column, Lists, Numbers, innermost
from hepnn.core.conversion import as_plain_array
from hepnn.core.errors import ExpressionError, InputError, InputWarning, at
from hepnn.core.inputs import Inputs
from hepnn.core.names import branch_name
from hepnn.core.parallel import THREADS, Workers
from hepnn.core.registry import Registrations
from hepnn.datasets.empty_tables import require_columns
from hepnn.datasets.preflight import FIRST_EVENTS
from hepnn.datasets.ranges import RangeCheck
from hepnn.events.branches import adapted
from hepnn.events.collections import with_collections
from hepnn.events.copying import Copier, copied_names
from hepnn.events.keep import has_globs, kept_names
from hepnn.events.plan import Plan
from hepnn.events.rows import Rows, common_layout
from hepnn.events.scopes import EventScope
from hepnn.features.particles import concatenate
from hepnn.inference.lazy import is_lazy, predict_lazily
from hepnn.inference.saved_model import SavedModel, load_model, outputs_of
from hepnn.models.torch_state import torch_threads
from hepnn.readers.arrays import chunk_of
from hepnn.readers.base import Reader, SeveralTrees, Source
from hepnn.readers.formats import open_reader
from hepnn.readers.friends import is_qualified
from hepnn.readers.shipping import Shipment, received, shipments
from hepnn.readers.sources import Files, file_sources
from hepnn.training.description import Probe, SampleRecord
from hepnn.training.devices import choose_device

Value = TypeVar("Value")
Predicted = tuple[dict[str, Column], dict[str, str]]
"""A chunk's output columns, and a sentence for each input that is unlike the training's."""
_HEPMC = ("weight", "weights", "event", "particles.mother1")
SCORE_TOLERANCE = 1e-4
LANE_ENTRIES = 300_000  # a few chunks for each thread, so that none is left alone with the last


class Predictor:
    """Applies a run's particles, definitions, cuts and networks to new events. `hepnn.load`
    makes one. It can be pickled, and used by several threads at once.

    Attributes:
        names: The outputs that `predict` gives, beside `selected` and `fold`.
    """

    def __init__(self, model: SavedModel, device: str | None = None) -> None:
        """With no `device`, the networks stay where they are."""
        self.model, self.networks, self.device = model, model.scorers, device
        if device:
            chosen = choose_device(device, ("device",))
            for network in self.networks:
                network.to(chosen)
        self.digest, self.folder = model.digest, model.folder
        self.description = described = model.description
        self.earlier = {name: Predictor(own, device) for name, own in model.earlier.items()}
        described.selection.attach(self.earlier)
        self.named = outputs_of(described)
        self.names = self.named.names
        self._plan = Plan(
            described.selection.model_copy(update={"keep": []}),
            identity=described.identity,
            trained=described.layout,
            parameters=next(iter(described.points), {}),
            assignment=described.layout.assignment,
        )
        self._range_check = RangeCheck(described.ranges)
        self.rename = _agreed([sample.rename for sample in described.samples])
        self.defaults = _agreed([sample.defaults for sample in described.samples])
        self._places = model.folder and (str(model.folder.absolute()), str(model.folder))

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle holds where the model is, and each process loads it once."""
        if self._places is None:
            return Predictor, (self.model,)
        return _shared, (Registrations(), self._places, self.digest, self.device or "cpu")

    def predict(self, events: Any, tree: str | None = None, friends: Files = ()) -> dict[str, Any]:
        """Score events, each with the network that never trained on it.

        Args:
            events: An awkward array, NanoEvents, a dict of arrays, a DataFrame, or a path.
            tree: The file's tree, if it has several.
            friends: Its friends, as in a sample. Default: those that it had in the run.

        Returns:
            The outputs, `selected` and `fold`, with one entry for each event. They are NumPy
                arrays; awkward arrays if the workflow has `each`; and lazy for dask-awkward events.

        Examples:
            >>> import hepnn
            >>> result = hepnn.load("runs/quickstart").predict("data-samples/resonance.root")
            >>> sorted(result)
            ['fold', 'score', 'selected']
        """
        if friends and not isinstance(events, str | os.PathLike):
            raise InputError("only files have friends; add their branches to the arrays")
        if is_lazy(events):
            return predict_lazily(self, events)
        if isinstance(events, str | os.PathLike):
            readers = map(self.open, file_sources(events, tree, friends=friends))
            parts = [part for reader in readers for part in self.stream(reader)]
        else:
            reader = open_reader(Source("the events passed to predict", arrays=events))
            parts = list(self.stream(reader))
        columns = {name: concatenate([part[name] for part in parts]) for name in parts[0]}
        return {name: as_plain_array(column) for name, column in columns.items()}

    def open(self, source: Source) -> Reader:
        """Open a file the way that the run's samples were, where it doesn't say itself."""
        reader = self._open_tree(source)
        known, own = self._sample_of(reader), replace(reader.source, tree=reader.tree)
        if not source.friends and known and (friends := known.friends.get(str(own))):
            reader = open_reader(replace(own, friends=tuple(Source(*each) for each in friends)))
        if reader.entries is None:
            require_columns(reader, next(reader.chunks(1)), self.branches)
        return reader

    def _open_tree(self, source: Source) -> Reader:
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
        self,
        reader: Reader,
        keep: bool = False,
        stop: int | None = None,
        workers: Workers = THREADS,
    ) -> Iterator[dict[str, Column]]:
        """The output columns, chunk by chunk. `keep` adds the kept branches that the file has."""
        blocks = self._checked_stream(reader, keep, stop, workers)
        selection = self.description.selection
        if not (keep and has_globs(selection)):
            return blocks
        first = next(reader.chunks(1))
        if not first.names:  # as in the training's first file, so that hadd can merge the ntuple
            copies = {n: c for n, c in self._kept_in_training().items() if n not in selection.keep}
            return (
                block | {new: copies[old] for old, new in copied_names(copies, block).items()}
                for block in blocks
            )
        plan = replace(self._plan_for(first, self._sample_of(reader), False), selection=selection)
        return Copier(reader.source, plan).beside(blocks, stop, warn=stop is None)

    def _checked_stream(
        self, reader: Reader, keep: bool, stop: int | None, workers: Workers
    ) -> Iterator[dict[str, Column]]:
        told: set[str] = set()
        place = f"{reader.source}: " * reader.source.is_file
        entries = selected = 0
        with at(file=str(reader.source)):
            inherited = self._unlike_earlier_runs(reader)
            for columns, own in self._stream(reader, keep, stop, workers):
                problems = inherited | own
                for name in [name for name in problems if name not in told and stop is None]:
                    warnings.warn(f"{place}{problems[name]}", InputWarning, stacklevel=2)
                    told.add(name)
                passing = innermost(columns["selected"])
                assert isinstance(passing, Numbers)
                entries, selected = entries + len(passing.data), selected + int(passing.data.sum())
                yield columns
        if entries >= 100 and not selected and reader.source.is_file and stop is None:
            text = f"{place}Nothing passes the cuts. Are the units those of the training?"
            warnings.warn(text, InputWarning, stacklevel=2)

    def _unlike_earlier_runs(self, reader: Reader) -> dict[str, str]:
        """The inputs of its `from_runs` that are unlike their training's, in the first events."""
        problems = {}
        for run, earlier in self.earlier.items() if reader.source.is_file else ():
            chunk = next(reader.chunks(FIRST_EVENTS))
            plan = self._plan_for(chunk, self._sample_of(reader), False)
            rows = earlier.rows(adapted(chunk, plan.rename, plan.defaults))
            for name, text in earlier._range_check(rows.layout, rows.inputs).items():
                problems[f"{run} {name}"] = f"For the run '{run}': {text}"
        return problems

    def _stream(
        self, reader: Reader, keep: bool, stop: int | None, workers: Workers
    ) -> Iterator[Predicted]:
        known = self._sample_of(reader)
        chunks = shipments(reader, workers, stop)
        if workers.remote:
            yield from workers.map(partial(self._scored_there, known, keep), chunks)
            return

        def read(shipment: Shipment) -> Rows:
            return self.rows(received(shipment), known, keep)

        threads = torch.get_num_threads()
        lanes = min(threads, workers.count, (reader.entries or 0) // LANE_ENTRIES)

        def whole(shipment: Shipment) -> Predicted:
            with torch_threads(threads // lanes, threads):
                return self._scored(read(shipment), known, keep)

        if lanes > 1:  # with a chunk each, cores don't wait for each other after every product
            yield from Workers(lanes).map(whole, chunks)
            return
        small = reader.entries is not None and reader.entries < 50_000
        for rows in map(read, chunks) if small else workers.map(read, chunks):
            yield self._scored(rows, known, keep)

    def rows(self, chunk: Chunk, known: SampleRecord | None = None, keep: bool = False) -> Rows:
        """The selected rows with their evaluated inputs."""
        rows = self._plan_for(chunk, known, keep).rows(chunk)
        if rows.events:
            with at(file=chunk.source):
                common_layout([self.description.layout, rows.layout])
        return rows

    def branches(self, chunk: Chunk) -> list[str]:
        """Those of the chunk's that scoring may read, whatever its events are."""
        plan = self._plan_for(chunk, None, False)
        plan.rows(chunk, strict=True)
        return with_collections(chunk)

    @property
    def has_event_id(self) -> bool:
        return bool(self.description.identity.ids)

    def as_branches(self, chunk: Chunk, nominal: Chunk) -> dict[str, Column]:
        """For a workflow that has this run among its `from_runs`. A variation mustn't change an
        event's fold, so that comes from the `nominal` chunk."""
        rows = self.rows(chunk)
        if nominal is not chunk and rows.events:
            rows.per_event["key"] = self._plan_for(nominal, None, False).keys(nominal)
        return self._scored(rows, None, False)[0]

    def _scored_there(
        self, known: SampleRecord | None, keep: bool, shipment: Shipment
    ) -> Predicted:
        return self._scored(self.rows(received(shipment), known, keep), known, keep)

    def _scored(self, rows: Rows, known: SampleRecord | None, keep: bool) -> Predicted:
        problems = self._range_check(rows.layout, rows.inputs)
        # Only a hold-out's own training sample has events to mark as trained on.
        trained_on = known.trained_on if known else self.description.folds.test > 0
        fold = self.description.folds.of(rows.per_event["key"], trained_on)
        outputs = self.outputs(rows.inputs, fold[rows.entry])
        return self.columns(rows, outputs, fold) | (self.kept(rows) if keep else {}), problems

    def _sample_of(self, reader: Reader) -> SampleRecord | None:
        if not reader.source.is_file:
            return None
        name = str(replace(reader.source, tree=reader.tree))
        known = next((sample for sample in self.description.samples if name in sample.files), None)
        if known is None and name in self.description.inherited_files:
            update = {"trained_on": True, "rename": self.rename, "defaults": self.defaults}
            return self.description.samples[0].model_copy(update=update)
        return known

    def _plan_for(self, chunk: Chunk, known: SampleRecord | None, keep: bool) -> Plan:
        # A branch takes the place of another only if it did in every sample.
        samples = self.description.samples
        rename = {
            old: new
            for old, new in self.rename.items()
            if new not in chunk.names
            or is_qualified(old)
            or all(new in sample.rename and old in sample.rename for sample in samples)
        }
        rename, defaults = (known.rename, known.defaults) if known else (rename, self.defaults)
        plan = replace(self._plan, rename=rename, defaults=defaults)
        if plan.selection.format1 and all(name in chunk.names for name in _HEPMC):
            # Format 1 took a HepMC file's first weight for the nominal one.
            plan = replace(plan, replaced={"weight": "default(weights[0], 1)"})
        if not keep or not len(chunk):
            return plan
        branches = plan.branches(adapted(chunk, rename, defaults))
        with EventScope(branches, plan.selection, raw=True) as scope:
            present = [name for name in self.description.selection.keep if _has(scope, name)]
        return replace(plan, selection=plan.selection.model_copy(update={"keep": present}))

    def outputs(self, inputs: Inputs, fold: Array) -> dict[str, Array]:
        """An ntuple's outputs for evaluated inputs."""
        return self.named.compute(partial(self.networks.scores, fold=fold), inputs)

    def probe_scores(self, probe: Probe) -> Array:
        """The first network's for the selected ones of its events, in one row."""
        rows = replace(self._plan, identity=None).rows(
            chunk_of(Source("saved events"), 0, probe.branches)
        )
        return self.networks.scores_by(0, rows.inputs, np.arange(len(rows))).ravel()

    def columns(self, rows: Rows, outputs: dict[str, Array], fold: Array) -> dict[str, Column]:
        """The outputs, `selected` and `fold` for every entry."""
        columns = self.named.branches(rows, outputs, bool(self.description.selection.each))
        return columns | {"fold": Numbers(fold)}

    def kept(self, rows: Rows) -> dict[str, Column]:
        """What `keep` names. An empty input gets it too, so that hadd can merge its ntuple."""
        selection = self.description.selection
        names, kept = kept_names(selection), rows.kept if rows.events else self._kept_in_training()
        return {names.get(n, branch_name(n)): kept[n] for n in kept if n in selection.keep}

    def _kept_in_training(self) -> dict[str, Column]:
        """With no rows."""
        empty: dict[str, Column] = {}
        for name, (dtype, is_list) in self.description.kept.items():
            values = Numbers(np.zeros(0, dtype))
            empty[name] = Lists(np.zeros(1, int), values) if is_list else values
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


def load(run: str | os.PathLike[str], device: str = "cpu") -> Predictor:
    """Open a finished run's networks. Nothing in the folder is executed.

    Args:
        run: The run's folder, or its `model` folder.
        device: Where to score: `cpu`, `cuda`, `cuda:1` or `auto`.

    Examples:
        >>> import hepnn
        >>> hepnn.load("runs/quickstart").names
        ['score']
    """
    predictor = Predictor(load_model(Path(run)), device)
    with at(file=os.fspath(run)):
        _require_same_code(predictor)
    return predictor


def _require_same_code(predictor: Predictor) -> None:
    for earlier in predictor.earlier.values():
        _require_same_code(earlier)
    if probe := predictor.description.probe:
        found = predictor.probe_scores(probe)
        if len(found) != len(probe.scores) or not same_scores(np.array(probe.scores), found):
            raise InputError(
                "your own model or function no longer gives the scores that it gave in "
                "training, so its code has changed. Restore that, or train again"
            )


_LOADING = threading.Lock()


def _shared(_: Registrations, places: tuple[str, str], digest: str, device: str) -> Predictor:
    with _LOADING:
        return _loaded_once(places, digest, device)


@lru_cache(maxsize=16)
def _loaded_once(places: tuple[str, str], digest: str, device: str) -> Predictor:
    """A batch job without the shared disk has the run at the relative path."""
    predictor = load(next((place for place in places if Path(place).exists()), places[0]), device)
    if predictor.model.digest != digest:
        raise InputError(f"the model in {places[0]} has changed since this predictor was loaded")
    return predictor


def same_scores(first: Array, second: Array, exceptions: float = 0) -> bool:
    """To rounding, which differs with the machine and the batch size, in all but the share
    `exceptions`. Targets have units."""
    sizes = np.abs(first[~np.isnan(first)])
    leeway = SCORE_TOLERANCE * max(1, float(np.median(sizes)) if len(sizes) else 1)
    close = np.isclose(first, second, SCORE_TOLERANCE, leeway, equal_nan=True)
    return bool(np.count_nonzero(~close) <= np.ceil(exceptions * close.size))
