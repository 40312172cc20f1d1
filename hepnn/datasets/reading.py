"""Runs the plans over all files, into the cache, and normalises the samples."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import lru_cache
from itertools import combinations, filterfalse
from pathlib import Path

import numpy as np

from hepnn.core.columns import Array
from hepnn.core.errors import InputError, at
from hepnn.core.layout import Layout
from hepnn.core.parallel import THREADS, Workers
from hepnn.core.progress import SILENT, Progress
from hepnn.core.publishing import cache_folder, scratch_folder
from hepnn.datasets import cache
from hepnn.datasets.cross_sections import combine_runs
from hepnn.datasets.dataset import Dataset, File
from hepnn.datasets.labelling import Labelling
from hepnn.datasets.normalisation import enters_yields, varied_normalisation
from hepnn.datasets.preflight import Computed, Preflight
from hepnn.datasets.shards import Shard, write_shard
from hepnn.events.branches import adapted
from hepnn.events.origins import choose_origins
from hepnn.events.plan import Plan
from hepnn.events.rows import common_layout
from hepnn.readers.formats import open_reader
from hepnn.readers.shipping import Shipment, received, shipments
from hepnn.readers.weights import GeneratorRun
from hepnn.workflow.generators import LHE_FILE, Pythia
from hepnn.workflow.schema import Workflow

Work = tuple[int, Plan, Sequence[Computed], Shipment, Path]
"""A file's number, its plan and computed values, a chunk, and where its shard goes."""
Runs = dict[Path, GeneratorRun | None]
"""What the generator says of each file, by its folder in the cache."""


@contextmanager
def read_dataset(
    preflight: Preflight,
    progress: Progress = SILENT,
    workers: Workers = THREADS,
) -> Iterator[Dataset]:
    """What can't be recognised later, such as arrays in memory, is kept only for the block."""
    task, workflow = preflight.task, preflight.task.workflow
    with ExitStack() as stack:
        scratch = lru_cache(
            lambda: stack.enter_context(scratch_folder(cache_folder() / "features"))
        )

        files = [
            File(sample, source, *known)
            for sample in (*preflight.samples, *preflight.varied)
            for source, known in zip(sample.sources, sample.versions, strict=True)
        ]

        numbers = itertools.count()

        def fill(wanted: Callable[[File], bool], stage: str) -> Runs:
            for file in files:
                if wanted(file):
                    kept = cache.entry_folder(file.sample.recipe(), file.source, file.version)
                    file.folder, file.shards = kept or scratch() / str(next(numbers)), []
            return _fill(list(filter(wanted, files)), stage, progress, workers)

        def trains(file: File) -> bool:
            return workflow.samples[file.sample.name].use == "train" and not file.sample.variation

        for file in files if preflight.layout else ():
            file.sample.plan = replace(file.sample.plan, trained=preflight.layout)
        # The training samples come first, since they alone say how long a network's lists are.
        runs = fill(trains, "Reading events")
        shards = (shard for file in filter(trains, files) for shard in file.shards)
        origins = choose_origins(each for shard in shards for each in shard.proposed_origins)
        if origins and not workflow.format1:
            for file in files:
                file.sample.plan = replace(file.sample.plan, trained=Layout(origins=origins))
            runs = fill(trains, "Reading events again, to keep their digits")
        layouts = [s.layout for file in filter(trains, files) for s in file.shards if s.events]
        if layouts and layouts[0].groups and not (workflow.format1 or preflight.layout):
            layout = common_layout(layouts)
            for file in filterfalse(trains, files):
                file.sample.plan = replace(file.sample.plan, trained=layout)
        runs |= fill(lambda file: not trains(file), "Reading the events that don't train")
        nominal = [file for file in files if file.sample.variation is None]
        by_sample: dict[str, list[File]] = {}
        for file in files:
            by_sample.setdefault(file.sample.name, []).append(file)
        for name, own in by_sample.items():
            with at("samples", name):
                _normalise(workflow, own, runs)
        _refuse_shared_events(task, nominal)
        yield Dataset(task, preflight, nominal, files[len(nominal) :])


def _evaluate(work: Work) -> tuple[int, Shard]:
    number, plan, computed, shipment, path = work
    rows = plan.rows(chunk := received(shipment))
    for compute in computed if rows.events else ():
        rows.values |= compute(adapted(chunk, plan.rename, plan.defaults), rows)
    return number, write_shard(rows, path)


def _fill(files: list[File], stage: str, progress: Progress, workers: Workers) -> Runs:
    missing, runs = [], {}
    for file in files:
        if known := cache.find_manifest(file.folder):
            file.shards, runs[file.folder] = known.shards, known.generator_run
        else:
            missing.append(file)
    if not missing:
        return runs
    totals = list({id(file.sample): file.sample.entries for file in missing}.values())
    progress.start(stage, None if None in totals else sum(filter(None, totals)))
    expected: dict[int, int] = {}

    def tasks() -> Iterator[Work]:
        for number, file in enumerate(missing):
            reader, count = open_reader(file.source), 0
            for count, shipment in enumerate(shipments(reader, workers), 1):
                path = file.folder / f"{count}.safetensors"
                yield number, file.sample.plan, file.sample.computed, shipment, path
            runs[file.folder] = reader.generator_run()
            if reader.version() != file.version:
                raise InputError("the file changed while it was read", file=str(file.source))
            expected[number] = count

    def publish() -> None:
        """Each file as soon as it is whole, so that a job that is killed keeps it."""
        for number in [n for n, count in expected.items() if count == len(missing[n].shards)]:
            file = missing[number]
            manifest = cache.Manifest(shards=file.shards, generator_run=runs[file.folder])
            cache.save_manifest(file.folder, manifest)
            del expected[number]

    for number, shard in workers.map(_evaluate, tasks()):
        missing[number].shards.append(shard)
        progress.advance(shard.events)
        publish()
    publish()
    cache.prune()
    return runs


def _normalise(workflow: Workflow, files: list[File], runs: Runs) -> None:
    """Set the factors of one sample's files, and of its variations'."""
    groups: dict[str | None, list[File]] = {}
    for file in files:
        groups.setdefault(file.sample.variation, []).append(file)
    nominal = groups.pop(None)
    if not any(file.events for file in nominal):
        return
    sample, common = nominal[0].sample, _set_factors(workflow, nominal, runs)
    factors = {file.source: file.factor for file in nominal}
    for name, own in groups.items():
        varied = own[0].sample
        with at("variations", str(name)):
            if sample.name in workflow.variations[str(name)].files:
                varied.normalisation = varied_normalisation(
                    workflow.samples[sample.name], sample.normalisation, varied.sources
                )
            if varied.normalisation.varied and any(file.events for file in own):
                _set_factors(workflow, own, runs)
            else:
                for file in own:
                    file.factor = factors.get(file.source, common)
            if workflow.variations[str(name)].shape_only:
                _keep_yield(own, sum(file.selected_yield for file in nominal), sample.name)


def _keep_yield(files: list[File], nominal: float, sample: str) -> None:
    varied = sum(file.selected_yield for file in files)
    if nominal and nominal * varied <= 0:
        raise InputError(f"it leaves '{sample}' a yield of {varied:.3g}, which has no shape")
    for file in files if nominal else ():
        file.factor *= nominal / varied


def _set_factors(workflow: Workflow, files: list[File], runs: Runs) -> float:
    """Of files that share a normalisation. Returns the factor that is common to them."""
    sample, scales = files[0].sample, {}
    filled = [file for file in files if file.events]
    generated = [(file.source, run) for file in filled if (run := runs[file.folder])]
    if len(generated) == len(filled):
        found = combine_runs(workflow.samples[sample.name], sample.normalisation, generated)
        scales = dict(zip((file.source for file in filled), found, strict=True))
    elif sample.normalisation.origin and sample.normalisation.cross_section is None:
        raise InputError("not all of the files give a cross section. Set 'cross_section'")
    total = sum(file.generator_sum * scales.get(file.source, 1) for file in filled)
    factor = sample.normalisation.factor(workflow.luminosity_of(sample.name), total)
    for file in files:
        file.factor = factor * scales.get(file.source, 1)
    return factor


def _refuse_shared_events(task: Labelling, files: list[File]) -> None:
    """One file may feed several labelled samples only through cuts that don't overlap, or
    with a weight for each class."""
    labelled = [file for file in files if enters_yields(task, file.sample.name) and file.events]
    alike: dict[object, list[File]] = {}
    for file in labelled:
        alike.setdefault(file.identity, []).append(file)
    for first, second in (pair for same in alike.values() for pair in combinations(same, 2)):
        if _weighted_apart(task, first.sample.name, second.sample.name):
            continue
        both = zip(first.rows(), second.rows(), strict=False)
        if shared := sum(len(np.intersect1d(a.numbers, b.numbers)) for a, b in both):
            raise _shared(first, second, f"{shared:,} events", "different files or seeds")
    if any(map(_is_showered, labelled)):
        _refuse_shared_hard_events(labelled)


def _weighted_apart(task: Labelling, *names: str) -> bool:
    """Whether two samples are different classes by their weights alone, as with sWeights."""
    weights = {task.workflow.samples[name].weight for name in names} - {None}
    labels = {task.label(name) for name in names}
    return len(weights) == len(labels) == 2 and bool(task.labels) and not task.workflow.classes


def _is_showered(file: File) -> bool:
    generator = file.source.generator
    return isinstance(generator, Pythia) and generator.value(LHE_FILE) is not None


def _refuse_shared_hard_events(files: list[File]) -> None:
    """Another seed or shower doesn't make another event of an LHE file's."""
    alike: dict[str, list[tuple[File, Array]]] = {}
    for file in files:
        if (found := open_reader(file.source).hard_events()) is not None:
            digest, entries = found
            starts = np.cumsum([0, *(shard.events for shard in file.shards)])
            selected = [
                start + rows.entry for start, rows in zip(starts, file.rows(), strict=False)
            ]
            alike.setdefault(digest, []).append((file, entries[np.concatenate(selected)]))
    for (first, a), (second, b) in (p for same in alike.values() for p in combinations(same, 2)):
        if first.identity != second.identity and (shared := len(np.intersect1d(a, b))):
            remedy = "different LHE files, other parts of one with Beams:nSkipLHEFatInit"
            raise _shared(first, second, f"{shared:,} hard events", remedy)


def _shared(first: File, second: File, events: str, remedy: str) -> InputError:
    return InputError(
        f"{events} are in both '{first.sample.name}' and '{second.sample.name}'. "
        f"Give the samples {remedy}, or cuts that exclude each other",
        key=("samples", second.sample.name),
        file=str(second.source),
    )
