"""A finished run's workflow and files, for the commands that read its events again."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from hepnn.core.errors import InputError, WorkflowError
from hepnn.core.progress import Progress
from hepnn.datasets.preflight import Preflight, preflight
from hepnn.inference.predictor import Predictor
from hepnn.tasks.base import Task
from hepnn.workflow.loading import Overrides, changes_of, load_workflow
from hepnn.workflow.scan import Changes
from hepnn.workflow.schema import Workflow
from hepnn.writers.folders import stored_metrics


def reopened_workflow(
    folder: Path, predictor: Predictor, changes: Changes, arrays: Mapping[str, Any]
) -> Workflow:
    """`arrays` stand in for the samples that were in memory."""
    samples = stored_metrics(folder)["samples"]
    for name in (name for name, sample in samples.items() if sample.get("in_memory")):
        if name not in arrays:
            raise InputError(
                f"the sample '{name}' was arrays in memory, which can't be read again. In Python, "
                f"hand them over: hepnn.Run(folder, samples={{'{name}': ...}})"
            )
        changes = changes | {f"samples.{name}.arrays": arrays[name]}
    workflow = load_workflow(folder / "workflow.yaml", changes)
    workflow.attach(predictor.earlier)
    if predictor.description.selection.format1:
        workflow = workflow.in_format1()
        for name, stored in workflow.samples.items():  # with the default weight that it had
            if stored.use != "data":
                stored.weight = samples[name]["weight"] or "1"
    return workflow


def reopened_files(folder: Path, predictor: Predictor, task: Task, progress: Progress) -> Preflight:
    """With the run's own folds."""
    described, samples = predictor.description, stored_metrics(folder)["samples"]
    found = preflight(task, progress, described.identity)
    for sample in found.samples:
        if list(map(str, sample.sources)) != samples[sample.name]["files"]:
            raise InputError("its files aren't those of the run", key=("samples", sample.name))
    records = zip(samples, described.samples, strict=True)
    found.folds, found.seen = described.folds, [name for name, each in records if each.trained_on]
    return found


def limited_changes(overrides: Overrides, *allowed: str) -> Changes:
    """Refuses any but those to these keys."""
    changes = changes_of(overrides)
    for key in changes:
        if not any(f"{key}.".startswith(f"{start}.") for start in allowed):
            names = ", ".join(f"'{name}'" for name in allowed)
            raise WorkflowError(f"a finished run can change only {names}, and not '{key}'")
    return changes
