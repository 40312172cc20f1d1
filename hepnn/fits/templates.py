"""Writes a finished run's fit histograms and its pyhf workspace."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from hepnn.core.checks import Check, as_metrics
from hepnn.core.errors import WorkflowError
from hepnn.core.progress import SILENT, Progress
from hepnn.core.publishing import protect
from hepnn.datasets.preflight import Preflight
from hepnn.datasets.reading import read_dataset
from hepnn.fits.checks import template_checks, weight_checks
from hepnn.fits.filling import Filling
from hepnn.fits.processes import Processes
from hepnn.inference.predictor import load
from hepnn.inference.reopening import limited_changes, reopened_files, reopened_workflow
from hepnn.report.checks.variations import shift_checks
from hepnn.tasks.catalogue import task_of
from hepnn.workflow.loading import Overrides
from hepnn.workflow.nuisances import nuisances
from hepnn.workflow.systematics import Templates
from hepnn.writers.ownership import templates_objection
from hepnn.writers.seals import seal
from hepnn.writers.templates import Channel, write_histograms, write_workspace


@dataclass
class Filled:
    """What `Run.templates` wrote.

    Attributes:
        path: The folder with templates.root and workspace.json.
        channels: For each region, its `processes` with a `hist.Hist` for each variation.
        checks: Each with its `name`, `result` and `text`.
    """

    path: Path
    channels: dict[str, Channel]
    checks: list[Check]

    @property
    def warnings(self) -> list[str]:
        """The texts of the checks that failed."""
        return list(as_metrics(self.checks)["warnings"])


def templates(
    run: str | os.PathLike[str],
    output: str | os.PathLike[str] | None = None,
    *,
    overrides: Overrides = None,
    overwrite: bool = False,
    progress: Progress = SILENT,
    arrays: Mapping[str, Any] | None = None,
) -> Filled:
    """Write templates.root and workspace.json into `output`, by default the run's `templates`."""
    folder = Path(run)
    target, predictor = Path(output or folder / "templates"), load(folder)
    changes = limited_changes(overrides, "templates", "signal", "report.blind")
    workflow = reopened_workflow(folder, predictor, changes, arrays or {})
    task, settings = task_of(workflow), workflow.templates or Templates.model_validate({})
    with workflow.located():
        if workflow.each:
            raise WorkflowError("templates count events, and this run has a row for each particle")
        # In a run of format 1 the signal was the first class.
        processes = Processes(task, settings, task.signals or task.labels[: workflow.format1])
        parameters = nuisances(list(workflow.variations), settings.nuisances)
        found = reopened_files(folder, predictor, task, progress)
        paths = [target / "templates.root", target / "workspace.json"]
        outputs = protect(paths, found.paths(), overwrite, templates_objection)
        filling = Filling(processes, predictor, folder)
        of_weights = _fill(filling, found, progress)
        channels, signals = filling.channels(), processes.signals()
    checks = [
        *of_weights,
        *template_checks(processes, channels),
        *shift_checks(workflow, parameters, filling.shifts()),
    ]
    with outputs[0].staged() as histograms, outputs[1].staged() as workspace:
        write_histograms(channels, histograms)
        write_workspace(channels, signals, workspace, parameters)
        seal(histograms, ".root")
        seal(workspace, ".json")
    return Filled(target, channels, checks)


def _fill(filling: Filling, found: Preflight, progress: Progress) -> list[Check]:
    """Returns the checks of the weights. Blinded data is never read."""
    workflow = filling.workflow
    simulated = [s for s in found.samples if workflow.samples[s.name].use != "data"]
    apart = [v for v in found.varied if not workflow.variations[str(v.variation)].aligned]
    # The normalisation as the files give it now. Unless they changed, it comes from the cache.
    with read_dataset(replace(found, samples=simulated, varied=apart), progress) as dataset:
        factors = {
            (file.sample.name, file.sample.variation, file.source): file.factor
            for file in dataset.files + dataset.varied
        }
        checks = weight_checks(dataset)
    for sample in () if workflow.format1 else found.samples + found.varied:
        sample.plan = replace(sample.plan, trained=filling.predictor.description.layout)
    progress.start("Filling histograms", None)
    for sample in simulated if workflow.report.blind else found.samples:
        variations = [varied for varied in found.varied if varied.name == sample.name]
        filling.add(sample, variations, factors, progress)
    return checks
