"""Reads all samples, on all cores, into normalised rows."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations, groupby

import numpy as np

from hepnn.core.chunk import Chunk
from hepnn.core.columns import Array
from hepnn.core.errors import InputError, at
from hepnn.core.parallel import in_order
from hepnn.core.progress import SILENT, Progress
from hepnn.datasets.folds import Identity
from hepnn.datasets.packing import Packed
from hepnn.datasets.rows import VARIANCE, YIELD, Rows, join, join_packed
from hepnn.datasets.survey import SampleSurvey, Survey
from hepnn.readers.base import Source
from hepnn.readers.formats import open_reader
from hepnn.workflow.schema import Workflow


@dataclass
class File:
    """The rows of one source in one sample."""

    sample: SampleSurvey
    source: Source
    identity: object
    rows: Rows


@dataclass
class Dataset:
    """All files. The arrays hold the selected rows of each in turn."""

    workflow: Workflow
    survey: Survey
    files: list[File]

    @property
    def identity(self) -> Identity:
        return self.survey.identity

    @cached_property
    def filled(self) -> list[Rows]:
        if not (filled := [file.rows for file in self.files if file.rows.events]):
            raise InputError("the samples hold no events")
        return filled

    @cached_property
    def packed(self) -> Packed:
        packed = join_packed([rows.packed for rows in self.filled])
        for rows in self.filled:
            rows.packed.inputs = {}  # so that the events aren't held twice
        return packed

    @cached_property
    def sample(self) -> Array:
        """The position of each row's sample in the workflow."""
        names = list(self.workflow.samples)
        numbers = np.array([names.index(file.sample.name) for file in self.files], np.int16)
        return np.repeat(numbers, [len(file.rows.entry) for file in self.files])

    def used_for(self, use: str) -> Array:
        return np.array([s.use == use for s in self.workflow.samples.values()])[self.sample]

    @cached_property
    def weight(self) -> Array:
        return np.concatenate([rows.per_event["weight"][rows.entry] for rows in self.filled])

    @cached_property
    def key(self) -> Array:
        return np.concatenate([rows.per_event["key"][rows.entry] for rows in self.filled])

    @cached_property
    def label(self) -> Array:
        return np.concatenate([rows.per_row["label"] for rows in self.filled])

    def matrix(self, name: str) -> Array:
        """`targets`, `spectators` or `balanced`; NaN for the samples that have none."""
        width = max((r.per_row[name].shape[1] for r in self.filled if name in r.per_row), default=0)
        return np.concatenate(
            [r.per_row.get(name, np.full((len(r.entry), width), np.nan)) for r in self.filled]
        )

    @property
    def target_names(self) -> tuple[str, ...]:
        return max((rows.target_names for rows in self.filled), key=len)

    def cutflow(self, sample: SampleSurvey) -> Array:
        return np.asarray(sum(file.rows.cutflow for file in self.files if file.sample is sample))


def read_dataset(
    workflow: Workflow, survey: Survey, progress: Progress = SILENT, named_columns: bool = False
) -> Dataset:
    totals = [sample.entries for sample in survey.samples]
    progress.start("Reading events", None if None in totals else sum(filter(None, totals)))
    places: list[tuple[SampleSurvey, Source, object]] = []

    def chunks() -> Iterator[tuple[int, Chunk]]:
        for sample in survey.samples:
            for source in sample.sources:
                reader, events = open_reader(source), 0
                places.append((sample, source, reader.identity()))
                for chunk in reader.chunks():
                    events += len(chunk)
                    yield len(places) - 1, chunk
                if sample.normalisation.origin and sample.normalisation.cross_section is None:
                    sample.normalisation.generated.append((reader.cross_section(), events))

    def evaluate(task: tuple[int, Chunk]) -> tuple[int, Rows]:
        plan = replace(places[task[0]][0].plan, named_columns=named_columns)
        return task[0], plan.rows(task[1])

    files = []
    for number, results in groupby(in_order(evaluate, chunks()), key=lambda result: result[0]):
        parts = []
        for _, rows in results:
            parts.append(rows)
            progress.advance(rows.events)
        sample, source, identity = places[number]
        files.append(File(sample, source, identity, join(parts)))
    for sample in survey.samples:
        with at("samples", sample.name):
            _normalise(workflow, sample, [f.rows for f in files if f.sample is sample])
    _refuse_shared_events(workflow, files)
    return Dataset(workflow, survey, files)


def _normalise(workflow: Workflow, sample: SampleSurvey, files: list[Rows]) -> None:
    if not (filled := [rows for rows in files if rows.events]):
        return
    factor = sample.normalisation.factor(workflow.luminosity, sum(r.generator_sum for r in filled))
    for rows in filled:
        rows.per_event["weight"] = rows.per_event["weight"] * factor
        rows.cutflow[:, YIELD] *= factor
        rows.cutflow[:, VARIANCE] *= factor**2


def _refuse_shared_events(workflow: Workflow, files: list[File]) -> None:
    """One file may feed several labelled samples only through cuts that don't overlap."""
    alike: dict[object, list[File]] = {}
    for file in files:
        if workflow.samples[file.sample.name].use in ("train", "test") and file.rows.events:
            alike.setdefault(file.identity, []).append(file)
    for first, second in (pair for same in alike.values() for pair in combinations(same, 2)):
        a, b = (f.rows.entry << 16 | f.rows.per_row.get("slot", 0) for f in (first, second))
        if shared := len(np.intersect1d(a, b)):
            raise InputError(
                f"{shared:,} events are in both '{first.sample.name}' and '{second.sample.name}'. "
                "Give the samples different files or seeds, or cuts that exclude each other",
                key=("samples", second.sample.name),
                file=str(second.source),
            )
