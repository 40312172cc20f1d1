"""Writes a finished run's fit histograms and its pyhf workspace."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from hepnn.core.errors import InputError, WorkflowError
from hepnn.core.progress import SILENT, Progress
from hepnn.core.publishing import protect, staged
from hepnn.datasets.survey import survey
from hepnn.inference.predictor import load
from hepnn.jobs.filling import Filling
from hepnn.jobs.folder import stored_metrics
from hepnn.workflow.loading import load_workflow
from hepnn.workflow.schema import Workflow
from hepnn.workflow.systematics import Templates
from hepnn.writers.templates import NOMINAL, Channel, write_histograms, write_workspace


@dataclass
class Filled:
    path: Path
    channels: dict[str, Channel]
    warnings: list[str]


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
        if not override.strip().startswith(("templates", "report.blind")):
            raise WorkflowError("a finished run can change only 'templates' and 'report.blind'")
    if any(sample.get("in_memory") for sample in metrics["samples"].values()):
        raise InputError("this run's samples were arrays in memory, which can't be read again")
    workflow = load_workflow(folder / "workflow.yaml", overrides)
    settings = workflow.templates or Templates.model_validate({})
    with workflow.located():
        if workflow.each:
            raise WorkflowError("templates count events, and this run has a row for each particle")
        found = survey(workflow, progress, predictor.description.identity)
        for sample in found.samples:
            if list(map(str, sample.sources)) != metrics["samples"][sample.name]["files"]:
                raise InputError("its files aren't those of the run", key=("samples", sample.name))
        paths = [target / "templates.root", target / "workspace.json"]
        protect(paths, found.paths(workflow), overwrite)
        filling = Filling(workflow, settings, predictor, folder)
        progress.start("Filling histograms", None)
        for sample in (*found.samples, *found.varied):
            if workflow.samples[sample.name].use != "data" or not workflow.report.blind:
                filling.add(sample, progress)
        channels, signals = filling.channels(), filling.signals()
    with staged(paths[0]) as histograms, staged(paths[1]) as workspace:
        write_histograms(channels, histograms)
        write_workspace(channels, signals, workspace)
    absent = [f"{name} is left out: {why}." for name, why in filling.left_out().items()]
    return Filled(target, channels, [*absent, *_findings(workflow, channels)])


def _findings(workflow: Workflow, channels: dict[str, Channel]) -> Iterator[str]:
    if workflow.report.blind and any(sample.use == "data" for sample in workflow.samples.values()):
        yield (
            "Data is blinded, so the workspace observes the expected background. "
            "To unblind: --set report.blind=false"
        )
    for region, channel in channels.items():
        for process, variations in channel.processes.items():
            for variation, filled in variations.items():
                own = filled.values() <= 0
                if variation:
                    own &= variations[NOMINAL].values() > 0
                if own.any():
                    bins = ", ".join(str(k + 1) for k in np.flatnonzero(own))
                    name = f"{region}/{process}{'__' * bool(variation)}{variation}"
                    yield f"{name} isn't positive in bin {bins}. The workspace has 1e-9 there."
