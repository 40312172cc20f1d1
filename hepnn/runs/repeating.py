"""Repeats a finished run's later stages: scoring, evaluation and the report."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from hepnn.core.errors import InputError
from hepnn.core.progress import Progress
from hepnn.datasets.identification import read_for_training
from hepnn.datasets.splitting import split
from hepnn.evaluation.metrics import Metrics
from hepnn.inference.friends import require_same_ntuples
from hepnn.inference.predictor import load
from hepnn.inference.reopening import limited_changes, reopened_files, reopened_workflow
from hepnn.inference.scores import score
from hepnn.report import tables
from hepnn.report.page import Part, write_report
from hepnn.runs.evaluation import evaluate, with_control_plots
from hepnn.tasks.catalogue import task_of
from hepnn.tasks.results import Results
from hepnn.tasks.trying import try_report
from hepnn.workflow.loading import Overrides
from hepnn.writers import folders


@contextmanager
def evaluated_again(
    folder: Path, overrides: Overrides, arrays: Mapping[str, Any], progress: Progress
) -> Iterator[tuple[Results, Metrics, Part]]:
    """From the run's networks and its inputs, which have to give its ntuples still."""
    predictor, record = load(folder), folders.stored_metrics(folder)
    workflow, described = (
        reopened_workflow(folder, predictor, limited_changes(overrides, "report"), arrays),
        predictor.description,
    )
    with workflow.located():
        task = task_of(workflow)
        if described.labels and described.labels != task.labels:
            raise InputError(
                f"the run's first score is that of '{described.labels[0]}', and its signal is "
                f"'{task.labels[0]}'. A report would blind the wrong events, so train again"
            )
        found = reopened_files(folder, predictor, task, progress)
        try_report(found, predictor.names)
        found.layout = None if workflow.format1 else described.layout
        with read_for_training(found, progress) as dataset, score(dataset, predictor) as scores:
            progress.start("Evaluating", None)
            require_same_ntuples(scores, folder / "ntuples")
            results = scores.results(task, split(dataset))
            metrics = evaluate(results, record, described.ranges)
            yield results, *with_control_plots(results, metrics, predictor, folder)


def report_again(
    folder: Path, overrides: Overrides, arrays: Mapping[str, Any], progress: Progress
) -> Metrics:
    """Replace report.html and the plots; return the metrics that they show."""
    with (
        folders.locked(folder),
        folders.redrawn(folder) as partial,
        evaluated_again(folder, overrides, arrays, progress) as (results, metrics, control),
    ):
        stored = folders.stored_metrics(folder)
        same = tables.headline(metrics) == tables.headline(stored)
        note = "" if same else "evaluated again; metrics.json has the training's own numbers"
        name, workflow = folder.resolve().name, results.dataset.workflow
        write_report(results, metrics, name, workflow, partial, control, note)
    return metrics
