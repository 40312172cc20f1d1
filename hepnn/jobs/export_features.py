"""Writes the inputs and targets as ntuples, without training."""

import os
from collections.abc import Sequence
from pathlib import Path

from hepnn.core.columns import Column, Numbers
from hepnn.core.progress import SILENT, Progress
from hepnn.core.publishing import protect
from hepnn.datasets.dataset import read_dataset
from hepnn.datasets.rows import Rows
from hepnn.datasets.survey import survey
from hepnn.inference.outputs import aligned, branch_name
from hepnn.jobs.check import input_paths
from hepnn.workflow.loading import WorkflowLike, load_workflow
from hepnn.writers.ntuples import TREE, file_names, refuse_clashes, write_tree


def export_features(
    workflow: WorkflowLike,
    output: str | os.PathLike[str],
    *,
    overrides: Sequence[str] = (),
    overwrite: bool = False,
    progress: Progress = SILENT,
) -> dict[Path, int]:
    """Write `output/<sample>/<stem>.root` for each file; return the entries in each."""
    settings = load_workflow(workflow, overrides)
    with settings.located():
        found = survey(settings, progress)
        targets = [
            Path(output, s.name, name) for s in found.samples for name in file_names(s.sources)
        ]
        protect(targets, input_paths(settings, found), overwrite)
        dataset = read_dataset(settings, found, progress, named_columns=True)
        written = {}
        for file, target in zip(dataset.files, targets, strict=True):
            rows = file.rows
            if not rows.events:  # it gets the branches of a file that has events
                alike = [other.rows for other in dataset.files if other.sample is file.sample]
                rows = max(alike, key=lambda other: other.events)
            columns = _branches(rows, bool(settings.each))
            if not file.rows.events:
                columns = {name: column.take(file.rows.entry) for name, column in columns.items()}
            written[target] = write_tree(target, TREE, str(file.source), [columns])
    return written


def _branches(rows: Rows, each: bool) -> dict[str, Column]:
    named = [(branch_name(name), column) for name, column in rows.columns.items()]
    kept = [(branch_name(name), c) for name, c in rows.kept.items() if name not in rows.columns]
    refuse_clashes([*(name for name, _ in [*named, *kept]), "selected", "weight"])
    return (
        aligned(rows, dict(named), each)
        | {"weight": Numbers(rows.per_event["weight"])}
        | dict(kept)
    )
