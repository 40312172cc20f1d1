"""Writes a finished run's fit histograms and its pyhf workspace."""

import os
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from hepnn.core.checks import Check, as_metrics
from hepnn.core.errors import WorkflowError
from hepnn.core.progress import SILENT, Progress
from hepnn.core.publishing import protect
from hepnn.datasets.reading import read_dataset
from hepnn.fits.binning import sensitive_edges
from hepnn.fits.blinding import Blinding
from hepnn.fits.checks import template_checks, weight_checks
from hepnn.fits.filling import HIDDEN, OPEN, SUM, Axis, Filling
from hepnn.fits.passes import Passes
from hepnn.fits.processes import Processes, name_clash
from hepnn.inference.predictor import load
from hepnn.inference.reopening import limited_changes, reopened_files, reopened_workflow
from hepnn.report.checks.variations import Shift, Shifts, shift_checks
from hepnn.tasks.catalogue import task_of
from hepnn.workflow.loading import Overrides
from hepnn.writers.folders import stored_metrics
from hepnn.writers.ownership import templates_objection
from hepnn.writers.seals import seal
from hepnn.writers.templates import NOMINAL, Channel, as_histogram, histogram_name, write_histograms
from hepnn.writers.workspace import Workspace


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
    target = Path(output or Path(run, "templates"))
    reopened = Reopened(Path(run), overrides, arrays or {}, progress)
    paths = [target / "templates.root", target / "workspace.json"]
    outputs = protect(paths, reopened.found.paths(), overwrite, templates_objection)
    workspace, checks = reopened.filled(10)
    with outputs[0].staged() as histograms, outputs[1].staged() as model:
        write_histograms(workspace.channels, histograms)
        workspace.write(model)
        seal(histograms, ".root")
        seal(model, ".json")
    return Filled(target, workspace.channels, checks)


class Reopened:
    """A run whose files have been found again, with the keys that a fit may change."""

    def __init__(
        self,
        folder: Path,
        overrides: Overrides,
        arrays: Mapping[str, Any],
        progress: Progress,
        changeable: str = "report.blind",
    ) -> None:
        self.folder, self.progress, self.predictor = folder, progress, load(folder)
        changes = limited_changes(overrides, "templates", "signal", changeable)
        self.workflow = workflow = reopened_workflow(folder, self.predictor, changes, arrays)
        self.processes = Processes(task := task_of(workflow))
        # The scores at which the signal lies are those of the training's signal.
        self.blinding = Blinding.of(task, {} if "signal" in changes else stored_metrics(folder))
        if workflow.report.blind is True:
            self.blinding = Blinding(everything=True)
        self.data = [name for name, sample in workflow.samples.items() if sample.use == "data"]
        with workflow.located():
            if workflow.each:
                message = "templates count events, and this run has a row for each particle"
                raise WorkflowError(message)
            for name in (name for name in self.data if workflow.samples[name].weight):
                if not self.blinding.everything:
                    message = "a fit counts events, and these have weights"
                    raise WorkflowError(message, key=("samples", name, "weight"))
            self.processes.require_signal()
            self.parameters = workflow.nuisances
            self.found = reopened_files(folder, self.predictor, task, progress)
        self.axes: list[Axis] = []
        self.rows_per_event = 1.0

    def filled(self, usual_bins: int | str) -> tuple[Workspace, list[Check]]:
        """Data that is wholly blinded is never read."""
        workflow, processes = self.workflow, self.processes
        with workflow.located(), np.errstate(all="ignore"):
            passes, checks = self._passes()
            self.progress.start("Filling histograms", None)
            self.axes = self._axes(passes, usual_bins)
            filling = Filling(processes, self.axes, self.blinding, for_fit=True)
            for name in workflow.samples:
                if name not in self.data or not self.blinding.everything:
                    filling.add(passes.of(name, True, self.progress))
            filling.require_blinding()
            self.rows_per_event = filling.squares[1] / (filling.squares[0] or np.inf)
            channels, signals = self._channels(filling), processes.signals()
            workspace = Workspace(
                channels, signals, self.parameters, workflow.rates, processes.floating()
            )
        checks += template_checks(processes, channels, self.blinding)
        return workspace, checks + shift_checks(workflow, self.parameters, _shifts(filling))

    def _passes(self) -> tuple[Passes, list[Check]]:
        """With the normalisation as the files give it now, and the checks of their weights."""
        found, variations = self.found, self.workflow.variations
        simulated = [sample for sample in found.samples if sample.name not in self.data]
        own = {name for name, each in variations.items() if each.shape_only or not each.aligned}
        varied = [sample for sample in found.varied if sample.variation in own]
        with read_dataset(replace(found, samples=simulated, varied=varied), self.progress) as read:
            passes, checks = Passes(found, read, self.predictor, self.folder), weight_checks(read)
        for sample in () if self.workflow.format1 else found.samples + found.varied:
            sample.plan = replace(sample.plan, trained=self.predictor.description.layout)
        return passes, checks

    def _axes(self, passes: Passes, usual_bins: int | str) -> list[Axis]:
        score, axes, automatic = self.processes.score(self.predictor), {}, []
        for name, region in self.processes.settings.regions.items():
            axis = Axis(name, tuple(region.select), region.variable or score)
            if isinstance(bins := region.bins or usual_bins, str):
                automatic.append(replace(axis, edges=region.range or ()))
            elif isinstance(bins, list):
                axis = replace(axis, edges=tuple(bins))
            else:
                low, high = region.range or (0, 1)
                axis = replace(axis, edges=tuple(np.linspace(low, high, bins + 1)))
            axes[name] = axis
        chosen = sensitive_edges(passes, self.processes, automatic) if automatic else []
        return list((axes | {axis.region: axis for axis in chosen}).values())

    def _channels(self, filling: Filling) -> dict[str, Channel]:
        processes, channels = self.processes, {}
        sums = {name: filling.sums(parts) for name, parts in processes.modelled().items()}
        names = Counter(histogram_name(name, each) for name, own in sums.items() for each in own)
        for name in (name for name, count in names.items() if count > 1):
            raise name_clash(name)
        data, signals = filling.sums(processes.parts(data=True))[NOMINAL], processes.signals()
        background = sum((sums[name][NOMINAL] for name in sums if name not in signals), 0 * data)
        for number, axis in enumerate(self.axes):
            channel = channels[axis.region] = Channel({name: {} for name in sums})
            for name, variation, own in ((n, *item) for n in sums for item in sums[n].items()):
                filled = as_histogram(axis.edges, *filling.of_axis(own, number).sum(1))
                channel.processes[name][variation] = filled
            expected = filling.of_axis(background, number)[SUM]
            opened = not self.workflow.report.blind or expected[OPEN].any()
            if self.data and opened and not self.blinding.everything:
                channel.blinded = np.maximum(expected[HIDDEN], 0)
                seen = filling.of_axis(data, number)[:, OPEN] + channel.blinded
                channel.data = as_histogram(axis.edges, *seen)
        return channels


def _shifts(filling: Filling) -> Shifts:
    processes, variations = filling.processes, filling.workflow.event_variations
    shifts: dict[str, dict[str, Shift]] = {name: {} for name in variations}
    for process, parts in processes.modelled().items():
        for name, variation in variations.items():
            varied = [part for part in parts if part.sample in processes.varied_samples[name]]
            sides = [name] if variation.aligned else [name, NOMINAL]
            for number, axis in enumerate(filling.axes if varied else ()):
                keys = [(part, side, number) for part in varied for side in sides]
                sums = sum(
                    (filling.moments.get(k, 0) for k in keys), np.zeros((5, len(axis.edges)))
                )
                shifts[name][f"{axis.region}/{process}"] = Shift(varied[0].sample, np.asarray(sums))
    return shifts
