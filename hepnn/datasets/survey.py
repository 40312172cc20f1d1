"""Opens every file and tries the workflow on its first events, before any long work starts."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from hepnn.core.errors import HepnnError, InputError, WorkflowError, at, suggestion
from hepnn.core.progress import SILENT, Progress
from hepnn.datasets.branches import adapted
from hepnn.datasets.folds import Identity, usual_ids
from hepnn.datasets.normalisation import Normalisation, check_classes, plan_normalisation
from hepnn.datasets.plan import Plan, Truth
from hepnn.datasets.rows import Rows, common_layout
from hepnn.datasets.scopes import EventScope
from hepnn.expressions.parsing import quoted
from hepnn.readers.base import Source
from hepnn.readers.formats import open_reader
from hepnn.readers.sources import sample_sources
from hepnn.workflow.schema import Workflow

FIRST_EVENTS = 1000


@dataclass
class SampleSurvey:
    name: str
    sources: list[Source]
    plan: Plan
    normalisation: Normalisation
    entries: int | None
    first: list[Rows]
    """The rows of each file's first events."""


@dataclass
class Survey:
    samples: list[SampleSurvey]
    identity: Identity

    @property
    def sources(self) -> Iterator[Source]:
        return (source for sample in self.samples for source in sample.sources)


@dataclass
class _Findings:
    """Each file's id branches and input branches, and the names that no file could evaluate."""

    ids: list[list[str]] = field(default_factory=list)
    branches: list[tuple[str, ...]] = field(default_factory=list)
    failures: dict[str, HepnnError | None] = field(default_factory=dict)


def survey(workflow: Workflow, progress: Progress = SILENT) -> Survey:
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
            samples.append(_survey_sample(workflow, name, sources[name], found, progress))
    for error in filter(None, found.failures.values()):
        raise error
    check_classes(workflow, {sample.name: sample.normalisation for sample in samples})
    if layouts := [rows.packed.layout for s in samples for rows in s.first if rows.events]:
        common_layout(layouts)
    identity = _identity(workflow.split.event_id, found.ids, found.branches)
    for sample_survey in samples:
        sample_survey.plan = replace(sample_survey.plan, identity=identity)
    return Survey(samples, identity)


def _identity(
    given: Sequence[str] | None, ids: list[list[str]], branches: list[tuple[str, ...]]
) -> Identity:
    if given:
        return Identity(ids=tuple(given))
    if ids and all(found and found[-1] == ids[0][-1] for found in ids):
        return Identity(ids=tuple(quoted(n) for n in ids[0] if all(n in found for found in ids)))
    return Identity(branches=tuple(sorted(set(branches), key=lambda b: (-len(b), b))))


def _survey_sample(
    workflow: Workflow,
    name: str,
    sources: list[Source],
    found: _Findings,
    progress: Progress,
) -> SampleSurvey:
    sample = workflow.samples[name]
    normalisation = Normalisation()
    explicit = Identity(ids=tuple(workflow.split.event_id)) if workflow.split.event_id else None
    plan = Plan(workflow, _truth(workflow, name), sample.rename, sample.defaults, explicit)
    seen: dict[object, Source] = {}
    names: set[str] = set()
    entries, first, weights = [], [], set()
    for position, source in enumerate(sources):
        reader = open_reader(source)
        source = sources[position] = replace(source, tree=reader.tree)
        if seen.setdefault(reader.identity(), source) is not source:
            raise InputError(f"{source} is in the sample twice, also as {seen[reader.identity()]}")
        chunk = next(reader.chunks(FIRST_EVENTS))
        with at(file=str(source)):
            visible = adapted(chunk, sample.rename, sample.defaults)
            weight = plan_normalisation(normalisation, workflow, sample, reader, visible)
        names.update(chunk.names)
        entries.append(reader.entries)
        if len(chunk):
            weights.add(weight)
            plan = replace(plan, truth=replace(plan.truth, weight=weight))
            if len(sources) == 1:  # a misspelt name explains more than the branch it leaves unknown
                _check_renames(name, sample.rename, names)
            found.ids.append(usual_ids(visible.names))
            found.branches.append(plan.input_branches(chunk))
            _try_names(workflow, EventScope(visible, workflow), found)
        first.append(plan.rows(chunk))
        progress.advance(1)
    if len(weights) > 1:
        raise WorkflowError("only some of these files have a generator weight; set 'weight'")
    if weights:
        _check_renames(name, sample.rename, names)
    total = None if None in entries else sum(filter(None, entries))
    return SampleSurvey(name, sources, plan, normalisation, total, first)


def _check_renames(sample: str, rename: dict[str, str], names: set[str]) -> None:
    for old in rename.keys() - names:
        message = f"no file has a branch '{old}'. {suggestion(old, sorted(names))}"
        raise WorkflowError(message, key=("samples", sample, "rename", old))


def _try_names(workflow: Workflow, scope: EventScope, found: _Findings) -> None:
    """Find mistakes in names that nothing uses yet. One sample that has a name is enough."""
    for name in (*workflow.particles, *(() if workflow.each else workflow.define)):
        if found.failures.get(name, True) is not None:
            try:
                with at(file=scope.chunk.source):
                    scope.evaluate(quoted(name))
                found.failures[name] = None
            except HepnnError as error:
                found.failures.setdefault(name, error)


def _truth(workflow: Workflow, name: str) -> Truth:
    sample, label = workflow.samples[name], workflow.label(name)
    truth = Truth(name, tuple(sample.select), None, sample.scale_factors)
    if sample.use in ("predict", "data"):
        return truth
    truth = replace(
        truth, spectators=tuple(workflow.spectators), balanced=tuple(workflow.train.reweight)
    )
    if workflow.classes:
        return replace(truth, classes={key: workflow.classes[key] for key in workflow.labels})
    if workflow.targets:
        return replace(truth, targets=workflow.targets, label=0)
    if label not in workflow.labels:
        message = f"'{label}' isn't a class of the training samples; set 'label'"
        raise WorkflowError(f"{message}. {suggestion(label, workflow.labels)}")
    return replace(truth, label=workflow.labels.index(label))
