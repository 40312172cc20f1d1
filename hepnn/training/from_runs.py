"""Opens a workflow's `from_runs`, and checks that their outputs can be trusted for its events."""

from collections.abc import Callable, Iterator, Mapping

from hepnn.core.checks import Check, verdict
from hepnn.core.errors import WorkflowError, at
from hepnn.datasets.preflight import Preflight, SamplePreflight
from hepnn.datasets.ranges import RangeCheck
from hepnn.events.branches import adapted
from hepnn.events.packing import quantities
from hepnn.events.rows import Rows, join_rows
from hepnn.readers.formats import open_reader
from hepnn.training.extensions.earlier_run import EarlierRun
from hepnn.training.seen_events import FILE, load_events, recognised
from hepnn.workflow.schema import Workflow

MOST_ENTRIES = 500_000  # of each sample


def attach_runs(workflow: Workflow, load: Callable[[str], EarlierRun]) -> dict[str, EarlierRun]:
    runs = {}
    for name, folder in workflow.from_runs.items():
        with workflow.located(), at("from_runs", name):
            runs[name] = load(folder)
            if runs[name].description.folds.count == 1:
                raise WorkflowError(
                    "this run has one network, whose outputs are too good for the events that it "
                    "trained on. Train it with 'split: {folds: 3}'"
                )
    workflow.attach(runs)
    return runs


def check_runs(runs: Mapping[str, EarlierRun], found: Preflight) -> Iterator[Check]:
    """An event that has lost its id, or its exact inputs, would go to a network that knows it."""
    for name, run in runs.items():
        described, noted, unlike = run.description, load_events(run.folder), []
        for sample in found.samples:
            if not (parts := _first_rows(run, sample)):
                continue
            rows = join_rows(parts)
            fold = described.folds.of(rows.per_event["key"])[rows.entry]
            if leak := recognised(noted or {}, quantities(rows.layout, rows.inputs, 3), fold):
                raise WorkflowError(
                    f"the run '{name}' would score events of this sample with a network that "
                    f"trained on them: {leak}. Give them the ids that they had or, if they had "
                    "none, train it again on these files",
                    key=("samples", sample.name),
                )
            if found.task.workflow.samples[sample.name].use != "data":  # an excess would show
                problems = RangeCheck(described.ranges)(rows.layout, rows.inputs).values()
                unlike += [f"Sample {sample.name}, for the run '{name}': {x}" for x in problems]
        passed = f"The simulation's inputs lie within those that '{name}' trained on."
        yield from verdict(f"Inputs of {name}", unlike[:5], passed)
        if noted is None:
            yield Check(f"Events of {name}", "skipped", f"It has no {FILE} to recognise them by.")
        else:
            yield Check(f"Events of {name}", "passed", "None goes to a network that has seen it.")


def _first_rows(run: EarlierRun, sample: SamplePreflight) -> list[Rows]:
    parts, entries = [], 0
    for source in sample.sources:
        for chunk in filter(len, open_reader(source).chunks()):
            parts.append(run.rows(adapted(chunk, sample.plan.rename, sample.plan.defaults)))
            if (entries := entries + len(chunk)) >= MOST_ENTRIES:
                return parts
    return parts
