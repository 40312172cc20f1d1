"""Reads a run's input files beside their ntuples, chunk by chunk."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from hepnn.core.chunk import Chunk
from hepnn.core.columns import Array, Column, Numbers
from hepnn.core.errors import InputError, at
from hepnn.core.progress import SILENT, Progress
from hepnn.datasets.dataset import Dataset
from hepnn.datasets.preflight import Preflight, SamplePreflight
from hepnn.datasets.ranges import ALL_CHANNELS
from hepnn.events.branches import adapted
from hepnn.events.grouping import run_starts
from hepnn.events.packing import quantities
from hepnn.events.rows import Rows, aligned
from hepnn.fits.stored_ntuple import StoredNtuple
from hepnn.inference.predictor import Predictor
from hepnn.readers.formats import open_reader
from hepnn.writers.ntuples import file_names
from hepnn.writers.templates import NOMINAL


@dataclass
class ScoredRows:
    """One chunk's selected rows in one variation. All arrays have an entry for each row."""

    sample: SamplePreflight
    chunk: Chunk
    rows: Rows
    outputs: dict[str, Array]
    weight: Array
    held_out: Array
    event: Array
    """The first entry of the row's event in its file."""
    derived: dict[Any, Any] = field(default_factory=dict)
    """What was worked out for these rows. A variation of the weights shares the nominal's."""

    @property
    def variation(self) -> str:
        return self.sample.variation or NOMINAL

    @cached_property
    def _inputs(self) -> dict[str, Array]:
        return quantities(self.rows.layout, self.rows.inputs, ALL_CHANNELS)

    def values(self, texts: Collection[str], inputs: bool = False) -> dict[str, Array]:
        """Of expressions, which may use the outputs. With `inputs`, a name that stands for one of
        the network's inputs gives what the network saw."""
        known = self.derived.setdefault(("values", inputs), dict(self._inputs if inputs else {}))
        known |= self.outputs
        if wanted := [text for text in dict.fromkeys(texts) if text not in known]:
            known |= self.sample.plan.values(self._branches(), self.rows, wanted)
        return {text: known[text] for text in texts}

    def _branches(self) -> Chunk:
        plan, chunk = self.sample.plan, self.chunk
        branches = plan.branches(adapted(chunk, plan.rename, plan.defaults))

        def read(name: str) -> Column:
            if name not in self.outputs:
                return branches[name]
            own = {name: Numbers(self.outputs[name])}
            return aligned(self.rows, own, bool(plan.selection.each))[name]

        names = dict.fromkeys([*branches.names, *self.outputs]).keys()
        return Chunk(chunk.source, chunk.start, chunk.stop, names, read)


class _EventStarts:
    """Follows a file's events from chunk to chunk."""

    def __init__(self) -> None:
        self.last: tuple[int, int] | None = None

    def of(self, keys: Array, offset: int) -> Array:
        """For each entry of the next chunk, the first entry of its event."""
        starts = run_starts(keys) + offset
        if self.last is not None and self.last[0] == keys[0]:
            starts[starts == offset] = self.last[1]
        self.last = keys[-1], starts[-1]
        return starts


class Passes:
    """`dataset` gives the files' normalisation. It may lack the variations that share the
    nominal's."""

    def __init__(self, found: Preflight, dataset: Dataset, predictor: Predictor, run: Path) -> None:
        self.workflow, self.predictor, self.run = found.task.workflow, predictor, run
        self.samples = {sample.name: sample for sample in found.samples}
        self.varied: dict[str, list[SamplePreflight]] = {name: [] for name in self.samples}
        for sample in found.varied:
            self.varied[sample.name].append(sample)
        self.factors = {
            (file.sample.name, file.sample.variation or NOMINAL, file.source): file.factor
            for file in dataset.files + dataset.varied
        }

    def of(self, name: str, varied: bool, progress: Progress = SILENT) -> Iterator[ScoredRows]:
        """A sample's chunks. Those of the variations that have the nominal entries each follow
        their nominal one."""
        variations, together = self.workflow.variations, [self.samples[name]]
        apart: list[SamplePreflight] = []
        for sample in self.varied[name] if varied else ():
            (together if variations[str(sample.variation)].aligned else apart).append(sample)
        passes, folder = [together, *([sample] for sample in apart)], self.run / "ntuples" / name
        names = [file_names(first.sources, first.variation) for first, *_ in passes]
        listed = {name for own in names for name in own}
        for sample, own in zip(apart, names[1:], strict=True):
            written = {path.name for path in folder.glob(f"*__{sample.variation}.root")}
            if not set(own) <= written <= listed:
                key = ("variations", str(sample.variation))
                raise InputError(f"its files for '{name}' aren't those of the run", key=key)
        for samples, own in zip(passes, names, strict=True):
            for source, file in zip(samples[0].sources, own, strict=True):
                with at("samples", name, file=str(source)):
                    ntuple = StoredNtuple(folder / file, source, self.predictor)
                    yield from self._of_file(samples, ntuple, progress)

    def _of_file(
        self, samples: Sequence[SamplePreflight], ntuple: StoredNtuple, progress: Progress
    ) -> Iterator[ScoredRows]:
        count, events, first = 0, _EventStarts(), samples[0]
        usual = self.factors.get((first.name, first.variation or NOMINAL, ntuple.source), 1.0)
        for chunk in filter(len, open_reader(ntuple.source).chunks()):
            scored: list[ScoredRows] = []
            for sample in samples:
                variation = sample.variation or NOMINAL
                if scored and self.workflow.variations[variation].only_weights:
                    weight = ntuple.weights(chunk, scored[0].rows, variation)
                    yield replace(scored[0], sample=sample, weight=weight)
                    continue
                rows = sample.plan.rows(chunk)
                if not scored:
                    starts = events.of(rows.per_event["key"], chunk.start)
                factor = self.factors.get((first.name, variation, ntuple.source), usual)
                outputs = ntuple.checked(chunk, rows, variation, factor)
                weight, held_out = outputs.pop("weight"), outputs.pop("fold") >= 0
                own = ScoredRows(sample, chunk, rows, outputs, weight, held_out, starts[rows.entry])
                scored = scored or [own]
                yield own
            count += len(chunk)
            progress.advance(len(chunk))
        ntuple.finish(count, samples)
