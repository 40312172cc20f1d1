"""Runs the plans over all files, into the cache, and normalises the samples."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import lru_cache
from itertools import combinations
from pathlib import Path

import numpy as np

from hepnn.core.errors import InputError, at
from hepnn.core.parallel import THREADS, Workers
from hepnn.core.progress import SILENT, Progress
from hepnn.core.publishing import cache_folder, scratch_folder
from hepnn.datasets import cache
from hepnn.datasets.dataset import Dataset, File
from hepnn.datasets.plan import Plan
from hepnn.datasets.shards import Shard, write_shard
from hepnn.datasets.survey import Survey
from hepnn.readers.formats import open_reader
from hepnn.readers.shipping import Shipment, received, shipments
from hepnn.workflow.schema import Workflow

Task = tuple[int, Plan, Shipment, Path]


@contextmanager
def read_dataset(
    workflow: Workflow, survey: Survey, progress: Progress = SILENT, workers: Workers = THREADS
) -> Iterator[Dataset]:
    """What can't be recognised later, such as arrays in memory, is kept only for the block."""
    with ExitStack() as stack:
        scratch = lru_cache(
            lambda: stack.enter_context(scratch_folder(cache_folder() / "features"))
        )

        def folder_of(plan: Plan, file: File) -> Path:
            if file.version is not None:
                return cache.entry_folder(plan, file.source, file.version)
            return scratch() / str(len(files))

        files: list[File] = []
        for sample in (*survey.samples, *survey.varied):
            for source, (identity, version) in zip(sample.sources, sample.versions, strict=True):
                file = File(sample, source, identity, version)
                file.folder = folder_of(sample.plan, file)
                files.append(file)
        _fill(files, progress, workers)
        nominal = [file for file in files if file.sample.variation is None]
        for sample in survey.samples:
            with at("samples", sample.name):
                own = [file for file in nominal if file.sample is sample]
                factor = _factor(workflow, own)
            for file in files:
                if file.sample.name == sample.name:
                    file.factor = factor
        _refuse_shared_events(workflow, nominal)
        yield Dataset(workflow, survey, nominal, files[len(nominal) :])


def _evaluate(task: Task) -> tuple[int, Shard]:
    number, plan, shipment, path = task
    return number, write_shard(plan.rows(received(shipment)), path)


def _fill(files: list[File], progress: Progress, workers: Workers) -> None:
    missing = []
    for file in files:
        known = cache.find_manifest(file.folder)
        if known and (known.cross_section is not None or not _needs_cross_section(file)):
            file.shards, file.cross_section = known.shards, known.cross_section
        else:
            missing.append(file)
    if not missing:
        return
    totals = list({id(file.sample): file.sample.entries for file in missing}.values())
    progress.start("Reading events", None if None in totals else sum(filter(None, totals)))
    expected: dict[int, int] = {}

    def tasks() -> Iterator[Task]:
        for number, file in enumerate(missing):
            reader, count = open_reader(file.source), 0
            for count, shipment in enumerate(shipments(reader, workers), 1):
                yield number, file.sample.plan, shipment, file.folder / f"{count}.safetensors"
            if _needs_cross_section(file):
                with at("samples", file.sample.name):
                    file.cross_section = reader.cross_section()
            if reader.version() != file.version:
                raise InputError("the file changed while it was read", file=str(file.source))
            expected[number] = count

    def publish() -> None:
        """Each file as soon as it is whole, so that a job that is killed keeps it."""
        for number in [n for n, count in expected.items() if count == len(missing[n].shards)]:
            file = missing[number]
            manifest = cache.Manifest(shards=file.shards, cross_section=file.cross_section)
            cache.save_manifest(file.folder, manifest)
            del expected[number]

    for number, shard in workers.map(_evaluate, tasks()):
        missing[number].shards.append(shard)
        progress.advance(shard.events)
        publish()
    publish()
    cache.prune()


def _needs_cross_section(file: File) -> bool:
    normalisation = file.sample.normalisation
    nominal = file.sample.variation is None
    return nominal and bool(normalisation.origin) and normalisation.cross_section is None


def _factor(workflow: Workflow, files: list[File]) -> float:
    if not any(file.events for file in files):
        return 1.0
    normalisation = files[0].sample.normalisation
    normalisation.generated = [(file.cross_section or 0, file.events) for file in files]
    return normalisation.factor(workflow.luminosity, sum(file.generator_sum for file in files))


def _refuse_shared_events(workflow: Workflow, files: list[File]) -> None:
    """One file may feed several labelled samples only through cuts that don't overlap."""
    alike: dict[object, list[File]] = {}
    for file in files:
        if workflow.samples[file.sample.name].use in ("train", "test") and file.events:
            alike.setdefault(file.identity, []).append(file)
    for first, second in (pair for same in alike.values() for pair in combinations(same, 2)):
        both = zip(first.rows(), second.rows(), strict=False)
        shared = sum(len(np.intersect1d(a.numbers, b.numbers)) for a, b in both)
        if shared:
            raise InputError(
                f"{shared:,} events are in both '{first.sample.name}' and '{second.sample.name}'. "
                "Give the samples different files or seeds, or cuts that exclude each other",
                key=("samples", second.sample.name),
                file=str(second.source),
            )
