"""Writes a finished run's fit histograms and its pyhf workspace."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from hepnn.core.checks import Check, as_metrics
from hepnn.core.errors import InputError, WorkflowError
from hepnn.core.progress import SILENT, Progress
from hepnn.core.publishing import protect
from hepnn.datasets.preflight import Preflight, preflight
from hepnn.datasets.reading import read_dataset
from hepnn.fits.checks import template_checks, weight_checks
from hepnn.fits.filling import Filling
from hepnn.fits.processes import Processes
from hepnn.inference.predictor import load
from hepnn.report.checks.variations import shift_checks
from hepnn.workflow.loading import load_workflow
from hepnn.workflow.nuisances import nuisances
from hepnn.workflow.schema import Workflow
from hepnn.workflow.systematics import Templates
from hepnn.writers.folders import stored_metrics
from hepnn.writers.ownership import templates_objection
from hepnn.writers.seals import seal
from hepnn.writers.templates import Channel, write_histograms, write_workspace


@dataclass
class Filled:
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
    overrides: Sequence[str] = (),
    overwrite: bool = False,
    progress: Progress = SILENT,
) -> Filled:
    """Write templates.root and workspace.json into `output`, by default the run's `templates`."""
    folder = Path(run)
    target = Path(output or folder / "templates")
    predictor, metrics = load(folder), stored_metrics(folder)
    for override in overrides:
        if not override.strip().startswith(("templates", "signal", "report.blind")):
            raise WorkflowError(
                "a finished run can change only 'templates', 'signal' and 'report.blind'"
            )
    if any(sample.get("in_memory") for sample in metrics["samples"].values()):
        raise InputError("this run's samples were arrays in memory, which can't be read again")
    workflow = load_workflow(folder / "workflow.yaml", overrides)
    if predictor.description.selection.format1:
        workflow = workflow.in_format1()
        for name, stored in workflow.samples.items():  # with the default weight that it had
            if stored.use != "data":
                stored.weight = metrics["samples"][name]["weight"] or "1"
    settings = workflow.templates or Templates.model_validate({})
    with workflow.located():
        if workflow.each:
            raise WorkflowError("templates count events, and this run has a row for each particle")
        processes = Processes(workflow, settings, _signal_classes(workflow))
        parameters = nuisances(list(workflow.variations), settings.nuisances)
        found = preflight(workflow, progress, predictor.description.identity)
        for sample in found.samples:
            if list(map(str, sample.sources)) != metrics["samples"][sample.name]["files"]:
                raise InputError("its files aren't those of the run", key=("samples", sample.name))
        paths = [target / "templates.root", target / "workspace.json"]
        outputs = protect(paths, found.paths(workflow), overwrite, templates_objection)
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


def _signal_classes(workflow: Workflow) -> list[str]:
    """In a run of format 1 the signal was the first class."""
    return workflow.signals or workflow.labels[: workflow.format1]


def _fill(filling: Filling, found: Preflight, progress: Progress) -> list[Check]:
    """Returns the checks of the weights. Blinded data is never read."""
    workflow = filling.workflow
    simulated = [s for s in found.samples if workflow.samples[s.name].use != "data"]
    apart = [v for v in found.varied if not workflow.variations[str(v.variation)].aligned]
    # The normalisation as the files give it now. Unless they changed, it comes from the cache.
    with read_dataset(
        workflow, replace(found, samples=simulated, varied=apart), progress
    ) as dataset:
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
