"""Opens every file and tries the workflow on its first events, before any long work starts."""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from hepnn.core.chunk import Chunk
from hepnn.core.columns import Array
from hepnn.core.errors import HepnnError, KeyPath, WorkflowError, at, suggestion
from hepnn.core.layout import Layout
from hepnn.core.pieces import in_pieces
from hepnn.core.progress import SILENT, Progress
from hepnn.datasets import cache
from hepnn.datasets.disk_space import require_cache_space, shard_bytes
from hepnn.datasets.empty_tables import require_columns
from hepnn.datasets.labelling import Labelling
from hepnn.datasets.normalisation import Normalisation, NormalisationPlanner, mix_classes
from hepnn.datasets.ranges import momentum_sizes, require_one_stored_unit
from hepnn.events.branches import adapted, stored_name
from hepnn.events.folds import Folds, Identity, usual_ids
from hepnn.events.grouping import is_rounded
from hepnn.events.lumi_mask import LumiMask
from hepnn.events.plan import Plan, SampleConfig
from hepnn.events.rows import Rows, common_layout
from hepnn.events.scopes import EventScope
from hepnn.events.variations import varied
from hepnn.expressions.parsing import quoted
from hepnn.readers.base import Source, refuse_repeat
from hepnn.readers.formats import open_reader
from hepnn.readers.sources import file_sources, sample_sources
from hepnn.workflow.schema import Workflow

FIRST_EVENTS = 1000
Computed = Callable[[Chunk, Rows], dict[str, Array]]
"""Values that an extension adds to a chunk's rows. The function's repr changes with them."""


@dataclass
class SamplePreflight:
    name: str
    sources: list[Source]
    plan: Plan
    normalisation: Normalisation
    entries: int | None
    first: list[Rows]
    """The cut flow and the layout of each file's first events."""
    versions: Sequence[tuple[object, str | None]]
    """Each source's identity and version."""
    variation: str | None = None
    sizes: Sequence[float] = ()
    """About how many bytes each source's rows take in the cache."""
    computed: Sequence[Computed] = ()

    def recipe(self) -> str:
        """Text that is equal wherever the rows of a file are."""
        return f"{self.plan.recipe()} {self.computed!r}"

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"first": []}


@dataclass
class Preflight:
    task: Labelling
    samples: list[SamplePreflight]
    identity: Identity
    varied: list[SamplePreflight]
    """One for each variation of each sample."""
    folds: Folds | None = None
    """Another run's, which this one has to share."""
    layout: Layout | None = None
    """That of existing networks, whose lists have their sizes already."""
    seen: list[str] = field(default_factory=list)
    """The samples that networks learn from although they don't have `use: train`."""
    inherited_files: list[str] = field(default_factory=list)
    """What the runs that this one builds on were trained on."""

    def paths(self) -> list[str]:
        """The files that no output may replace."""
        paths = [path for source in self.sources for path in source.paths]
        return [*paths, *filter(None, [self.task.workflow.file])]

    @property
    def sources(self) -> Iterator[Source]:
        return (source for sample in self.samples + self.varied for source in sample.sources)


@dataclass
class _Findings:
    """Each file's id branches and input branches, and the names that no file could evaluate."""

    ids: list[list[str]] = field(default_factory=list)
    branches: list[tuple[str, ...]] = field(default_factory=list)
    failures: dict[str, HepnnError | None] = field(default_factory=dict)
    generated_bytes: dict[str, float] = field(default_factory=dict)
    """What each sample's generator has yet to store."""
    momenta: dict[str, list[tuple[str, dict[str, float]]]] = field(default_factory=dict)
    """The files' typical momenta, by their sample's `defaults`, which may hold its unit."""


def preflight(
    task: Labelling,
    progress: Progress = SILENT,
    identity: Identity | None = None,
    columns: Mapping[KeyPath, Sequence[str]] | None = None,
) -> Preflight:
    """`identity` is that of another workflow, whose folds this one is to share. `columns` are
    further expressions to evaluate for the labelled rows."""
    workflow = task.workflow
    if not workflow.inputs:
        raise WorkflowError("'inputs' is required: list what the network sees")
    sources = {}
    for name, sample in workflow.samples.items():
        with at("samples", name, "files"):
            sources[name] = sample_sources(name, sample)
    progress.start("Checking files", sum(map(len, sources.values())))
    found, samples = _Findings(), []
    for name in workflow.samples:
        with at("samples", name):
            config = _sample_config(task, name, columns or {})
            samples.append(_check_sample(workflow, config, sources[name], found, progress))
    for error in filter(None, found.failures.values()):
        raise error
    for files in found.momenta.values():
        require_one_stored_unit(files)
    mix_classes(task, {sample.name: sample.normalisation for sample in samples})
    for each in samples:
        with at("samples", each.name):
            each.normalisation.refuse_excess(sum(rows.generator_sum for rows in each.first))
    if layouts := [rows.layout for s in samples for rows in s.first if rows.events]:
        common_layout(layouts)
    identity = identity or _identity(workflow.split.event_id, found.ids, found.branches)
    for each in samples:
        each.plan = replace(each.plan, identity=identity)
    variations = []
    for name in workflow.event_variations:
        with at("variations", name):
            listed = set(workflow.varied_samples(name))
            variations += [_varied_sample(workflow, name, s) for s in samples if s.name in listed]
    _try_variations(variations)
    needed = dict(found.generated_bytes)
    for each in (*samples, *variations):
        needed[each.name] = needed.get(each.name, 0) + _uncached_bytes(each)
    require_cache_space(needed)
    return Preflight(task, samples, identity, variations)


def _uncached_bytes(sample: SamplePreflight) -> float:
    return sum(
        size
        for source, (_, version), size in zip(
            sample.sources, sample.versions, sample.sizes, strict=True
        )
        if not (folder := cache.entry_folder(sample.recipe(), source, version))
        or not cache.find_manifest(folder)
    )


def _size(rows: Rows, entries: int | None) -> float:
    return shard_bytes(rows) * (entries or rows.events) / max(rows.events, 1)


def _varied_sample(workflow: Workflow, name: str, nominal: SamplePreflight) -> SamplePreflight:
    plan, sources, variation = nominal.plan, nominal.sources, workflow.variations[name]
    factors = variation.factors(workflow.samples[nominal.name])
    config = replace(plan.config, columns={}, scale_factors=factors)
    selection = plan.selection.model_copy(update={"keep": []}) if variation.aligned else None
    plan = replace(
        plan, selection=selection or plan.selection, config=config, replaced=variation.replace
    )
    if not variation.aligned:
        for run, model in plan.selection.earlier_models.items():
            if not model.has_event_id:
                raise WorkflowError(
                    "events in another tree or file can keep their fold only by an id, and the "
                    f"run '{run}' has none. Train it with 'split: {{event_id: ...}}'"
                )
        if not (plan.identity and plan.identity.ids):
            raise WorkflowError(
                "events in another tree or file can keep their fold only by an id. "
                "Set 'split: {event_id: ...}'"
            )
        if not sources[0].is_file:
            raise WorkflowError(
                f"'{nominal.name}' has no files to vary; list the 'samples' that do"
            )
        sources = _varied_sources(workflow, name, nominal)
    entries = nominal.entries if variation.aligned else None
    return SamplePreflight(
        nominal.name, sources, plan, nominal.normalisation, entries, [], [], name
    )


def _varied_sources(workflow: Workflow, name: str, nominal: SamplePreflight) -> list[Source]:
    """Of a variation in another tree or file, with which the nominal friends don't line up."""
    variation, sample, first = workflow.variations[name], nominal.name, nominal.sources[0]
    for other in variation.friends.keys() - workflow.varied_samples(name):
        raise WorkflowError(f"'friends' has '{other}', which isn't a sample that it varies")
    if first.friends and sample not in variation.friends:
        raise WorkflowError(
            f"the friends of '{sample}' line up with its nominal entries. Give this variation "
            f"its own, as 'friends: {{{sample}: [...]}}'; the list is empty if it needs none"
        )
    friends = variation.friends.get(sample, ())
    if sample in variation.files:
        sources = file_sources(variation.files[sample], first.tree, first.columns, friends)
    else:
        found = file_sources(workflow.samples[sample].files, first.tree, first.columns, friends)
        pairs = zip(nominal.sources, found, strict=True)
        sources = [replace(own, friends=other.friends) for own, other in pairs]
    return [replace(source, tree=variation.tree or source.tree) for source in sources]


def _try_variations(variations: list[SamplePreflight]) -> None:
    """Each file is opened once for all of them: opening takes longer with every varied branch."""
    readers: dict[tuple[str, Source], list[SamplePreflight]] = {}
    for sample in variations:
        for source in sample.sources:
            readers.setdefault((sample.name, source), []).append(sample)
    versions, sizes = {}, {}
    for (name, source), samples in readers.items():
        with at("variations", str(samples[0].variation)):
            reader = open_reader(source)
            chunk = next(reader.chunks(FIRST_EVENTS))
        versions[name, source] = reader.identity(), reader.version()
        for sample in samples if len(chunk) else ():
            plan = sample.plan
            try:
                sizes[id(sample), source] = _size(plan.rows(chunk), reader.entries)
                visible = varied(
                    adapted(chunk, plan.rename, plan.defaults),
                    plan.replaced,
                    plan.selection,
                )
                for branch in plan.replaced:
                    visible[stored_name(visible, branch) or branch]
            except HepnnError as error:
                error.key, error.file = ("variations", str(sample.variation)), str(source)
                raise
    for sample in variations:
        sample.versions = [versions[sample.name, source] for source in sample.sources]
        sample.sizes = [sizes.get((id(sample), source), 0) for source in sample.sources]


def _identity(
    given: Sequence[str] | None, ids: list[list[str]], branches: list[tuple[str, ...]]
) -> Identity:
    if given:
        return Identity(ids=tuple(given))
    if ids and all(found and found[-1] == ids[0][-1] for found in ids):
        return Identity(ids=tuple(quoted(n) for n in ids[0] if all(n in found for found in ids)))
    return Identity.of_branches(branches)


def _check_sample(
    workflow: Workflow,
    config: SampleConfig,
    sources: list[Source],
    found: _Findings,
    progress: Progress,
) -> SamplePreflight:
    name, sample = config.sample, workflow.samples[config.sample]
    planner = NormalisationPlanner(workflow, sample)
    explicit = Identity(ids=tuple(workflow.split.event_id)) if workflow.split.event_id else None
    plan = Plan(
        workflow.selection,
        config,
        sample.rename,
        sample.defaults,
        explicit,
        parameters=dict(sorted(sample.parameters.items())) or next(iter(workflow.points), {}),
        assignment=workflow.assign.assignment if workflow.assign else None,
    )
    seen: dict[Hashable, Source] = {}
    names: set[str] = set()
    first: list[Rows] = []
    entries, versions, sizes, weights = [], [], [], set()
    for position, source in enumerate(sources):
        reader = open_reader(source)
        source = sources[position] = replace(source, tree=reader.tree)
        refuse_repeat(reader, seen, "the sample")
        chunk = next(reader.chunks(FIRST_EVENTS))
        with at(file=str(source)):
            visible = adapted(chunk, sample.rename, sample.defaults)
            weight = planner.add_file(reader, visible)
        names.update(chunk.names)
        entries.append(reader.entries)
        versions.append((reader.identity(), reader.version()))
        if len(chunk):
            weights.add(weight)
            plan = replace(plan, config=replace(plan.config, weight=weight))
            if len(sources) == 1:  # a misspelt name explains more than the branch it leaves unknown
                _check_renames(name, sample.rename, names)
            ids = usual_ids(visible.names)
            found.ids.append([] if ids and is_rounded(visible[ids[-1]]) else ids)
            found.branches.append(plan.input_branches(chunk))
            in_pieces(partial(_try_names, workflow, found), plan.branches(visible))
        require_columns(reader, chunk, partial(plan.rows, strict=True))
        rows = plan.rows(chunk)
        if len(chunk):
            alike = found.momenta.setdefault(str(sorted(sample.defaults.items())), [])
            alike.append((str(source), momentum_sizes(chunk)))
            if not any(earlier.events for earlier in first):
                plan.check_units(chunk)
            planner.add_weights(
                _weights(workflow, weight, plan.branches(visible)), rows.per_event["weight"]
            )
        first.append(_outline(rows))
        sizes.append(_size(rows, reader.entries))
        found.generated_bytes[name] = reader.bytes_to_cache()
        progress.advance(1)
    if len(weights) > 1:
        raise WorkflowError("only some of these files have a generator weight; set 'weight'")
    if weights:
        _check_renames(name, sample.rename, names)
    total = None if None in entries else sum(filter(None, entries))
    return SamplePreflight(
        name, sources, plan, planner.finish(), total, first, versions, sizes=sizes
    )


def _weights(workflow: Workflow, weight: str | None, chunk: Chunk) -> Array:
    with EventScope(chunk, workflow, raw=True) as scope, np.errstate(all="ignore"):
        return scope.numbers(weight or "1").floats()


def _outline(rows: Rows) -> Rows:
    """Without the events, which for thousands of files would fill the memory."""
    entry = rows.entry[:0].copy()
    return replace(rows, inputs={}, values={}, entry=entry, per_event={}, kept={}, columns={})


def _check_renames(sample: str, rename: dict[str, str], names: set[str]) -> None:
    for old in rename.keys() - names:
        message = f"no file has a branch '{old}'. {suggestion(old, sorted(names))}"
        raise WorkflowError(message, key=("samples", sample, "rename", old))


def _try_names(workflow: Workflow, found: _Findings, chunk: Chunk) -> None:
    """Find mistakes in names that nothing uses yet. One sample that has a name is enough."""
    scope = EventScope(chunk, workflow)
    for name in (*workflow.particles, *(() if workflow.each else workflow.define)):
        if found.failures.get(name, True) is not None:
            try:
                with at(file=scope.chunk.source):
                    scope.evaluate(quoted(name))
                found.failures[name] = None
            except HepnnError as error:
                found.failures.setdefault(name, error)


def _sample_config(
    task: Labelling, name: str, columns: Mapping[KeyPath, Sequence[str]]
) -> SampleConfig:
    workflow, label = task.workflow, task.label(name)
    sample = workflow.samples[name]
    with at("samples", name, "lumi_mask"):
        mask = LumiMask.read(sample.lumi_mask) if sample.lumi_mask else None
    config = SampleConfig(name, tuple(sample.select), None, sample.factors, mask)
    if sample.use in ("predict", "data"):
        return config
    # Spectators come last, so that a mistake in one that repeats a column is blamed on that key.
    wanted: dict[KeyPath, Sequence[str]] = {
        ("train", "reweight"): list(workflow.train.reweight),
        **columns,
        ("spectators",): workflow.all_spectators,
    }
    config = replace(config, columns={key: texts for key, texts in wanted.items() if texts})
    if workflow.classes:
        return replace(config, classes={key: workflow.classes[key] for key in task.labels})
    if workflow.assign:
        return replace(config, daughters=workflow.assign.truths, label=0)
    if not task.labels:
        return replace(config, targets=workflow.targets, label=0)
    if label not in task.labels:
        message = f"'{label}' isn't a class of the training samples; set 'label'"
        raise WorkflowError(f"{message}. {suggestion(label, task.labels)}")
    return replace(config, targets=workflow.targets, label=task.labels.index(label))
