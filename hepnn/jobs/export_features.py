"""Writes the inputs and targets as ntuples, without training."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from hepnn.core.columns import Column, Numbers
from hepnn.core.parallel import workers_of
from hepnn.core.progress import SILENT, Progress
from hepnn.core.publishing import protect
from hepnn.datasets.reading import read_dataset
from hepnn.datasets.rows import Rows
from hepnn.datasets.survey import survey
from hepnn.inference.outputs import aligned, branch_name
from hepnn.workflow.loading import WorkflowLike, load_workflow
from hepnn.writers.ntuples import TREE, file_names, refuse_clashes, write_tree


def export_features(
    workflow: WorkflowLike,
    output: str | os.PathLike[str],
    *,
    overrides: Sequence[str] = (),
    overwrite: bool = False,
    scheduler: Any = None,
    progress: Progress = SILENT,
) -> dict[Path, int]:
    """Write `output/<sample>/<stem>.root` for each file; return the entries in each."""
    settings = load_workflow(workflow, overrides)
    with settings.located(), workers_of(scheduler) as workers:
        found = replace(survey(settings, progress), varied=[])
        targets = [
            Path(output, s.name, name) for s in found.samples for name in file_names(s.sources)
        ]
        protect(targets, found.paths(settings), overwrite)
        for sample in found.samples:
            sample.plan = replace(sample.plan, named_columns=True)
        written = {}
        with read_dataset(settings, found, progress, workers) as dataset:
            for file, target in zip(dataset.files, targets, strict=True):
                blocks = (_branches(rows, bool(settings.each)) for rows in file.rows())
                if not file.events:  # it gets the branches of a file that has events
                    alike = [other for other in dataset.files if other.sample is file.sample]
                    rows = next(max(alike, key=lambda other: other.events).rows())
                    columns = _branches(rows, bool(settings.each))
                    blocks = (
                        {n: c.take(np.zeros(0, int)) for n, c in columns.items()} for _ in [0]
                    )
                written[target] = write_tree(target, TREE, str(file.source), blocks)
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
