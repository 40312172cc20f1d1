"""Fit histograms from a run's input files and their ntuples, chunk by chunk."""

from pathlib import Path
from typing import Any

import hist
import numpy as np

from hepnn.core.chunk import Chunk
from hepnn.core.columns import Array, Column, Numbers
from hepnn.core.errors import InputError, OutputError, WorkflowError, at
from hepnn.core.progress import Progress
from hepnn.datasets.branches import adapted
from hepnn.datasets.scopes import EventScope
from hepnn.datasets.survey import SampleSurvey
from hepnn.datasets.variations import varied
from hepnn.inference.outputs import branch_name
from hepnn.inference.predictor import Predictor
from hepnn.plots.look import histogram
from hepnn.readers.base import Source
from hepnn.readers.formats import open_reader
from hepnn.readers.root import RootReader
from hepnn.workflow.schema import Workflow
from hepnn.workflow.systematics import Region, Templates
from hepnn.writers.ntuples import TREE, file_names
from hepnn.writers.templates import DATA, NOMINAL, Channel


class Filling:
    def __init__(
        self, workflow: Workflow, settings: Templates, predictor: Predictor, run: Path
    ) -> None:
        self.workflow, self.settings, self.predictor, self.run = workflow, settings, predictor, run
        self.filled: dict[tuple[str, str, str], hist.Hist[Any]] = {}
        self.sums: dict[str, Array] = {}
        """For each process, the nominal yield of all its events and of those held out."""
        self.origin: dict[str, tuple[str, str]] = {}
        """Each process's sample and class."""

    def add(self, sample: SampleSurvey, progress: Progress) -> None:
        variation = sample.variation or NOMINAL
        own_file = variation and not self.workflow.variations[variation].aligned
        names = file_names(sample.sources, variation if own_file else None)
        for source, name in zip(sample.sources, names, strict=True):
            friend = RootReader(Source(str(self.run / "ntuples" / sample.name / name), TREE))
            entries = 0
            for chunk in open_reader(source).chunks():
                if len(chunk):
                    with at("templates", file=str(source)), np.errstate(all="ignore"):
                        self._fill(sample, chunk, friend)
                entries += len(chunk)
                progress.advance(len(chunk))
            if entries != friend.entries:
                raise _changed(source)

    def _fill(self, sample: SampleSurvey, chunk: Chunk, friend: RootReader) -> None:
        plan, variation = sample.plan, sample.variation or NOMINAL
        if chunk.stop > (friend.entries or 0):
            raise _changed(chunk.source)
        stored = friend.chunk(chunk.start, chunk.stop)
        suffix = f"__{variation}" if variation else ""
        branches = varied(adapted(chunk, plan.rename, plan.defaults), plan.replaced)

        def read(name: str) -> Column:
            return stored[name + suffix] if name in self.predictor.names else branches[name]

        joined = Chunk(
            chunk.source, chunk.start, chunk.stop, [*branches.names, *self.predictor.names], read
        )
        selected, weight, fold = (
            _values(stored[name]) for name in (f"selected{suffix}", f"weight{suffix}", "fold")
        )
        rows = plan.rows(chunk)
        same_fold = np.array_equal(
            self.predictor.description.folds.of(rows.per_event["key"], fold < 0), fold
        )
        if not np.array_equal(np.flatnonzero(selected), rows.entry) or not same_fold:
            raise _changed(chunk.source)
        label = np.full(len(chunk), -2)
        label[rows.entry] = rows.per_row["label"]
        with EventScope(joined, plan.selection) as scope:
            regions = self._regions(scope, selected)
        for k in np.unique(label[rows.entry]):
            process = self._process(sample.name, int(k))
            members = (label == k) & (fold >= 0)
            if not variation:
                self.sums[process] = self.sums.get(process, 0) + np.array(
                    [weight[label == k].sum(), weight[members].sum()]
                )
            for name, (inside, values, edges) in regions.items():
                part = histogram(values[inside & members], edges, weight[inside & members])
                key = (name, process, variation)
                self.filled[key] = self.filled[key] + part if key in self.filled else part

    def _regions(self, scope: EventScope, selected: Array) -> dict[str, tuple[Array, Array, Array]]:
        regions: dict[str, tuple[Array, Array, Array]] = {}
        for name, region in self.settings.regions.items():
            with at("templates", "regions", name):
                inside = selected.copy()
                for cut in region.select:
                    inside &= scope.numbers(cut).true()
                variable = region.variable or self.predictor.names[0]
                values = scope.numbers(variable).floats()
                if np.isnan(values[inside]).any():
                    raise InputError(f"'{variable}' is missing for an event of this region; cut it")
                for other, (taken, _, _) in regions.items():
                    if (inside & taken).any():
                        raise WorkflowError(
                            f"it overlaps '{other}', so a fit would count events twice"
                        )
            regions[name] = (inside, values, _edges(region))
        return regions

    def _process(self, sample: str, label: int) -> str:
        workflow = self.workflow
        if workflow.samples[sample].use == "data":
            return DATA
        split = bool(workflow.classes) and label >= 0
        kind = workflow.labels[label] if split else workflow.label(sample)
        process = branch_name(f"{sample} {kind}" if split else sample)
        if self.origin.setdefault(process, (sample, kind)) != (sample, kind) or process == DATA:
            raise WorkflowError(f"two histograms would both be called '{process}'; rename a sample")
        return process

    def left_out(self) -> dict[str, str]:
        """The samples that the fit's model lacks, and why."""
        workflow, reasons = self.workflow, {}
        tested = {
            kind for sample, kind in self.origin.values() if workflow.samples[sample].use == "test"
        }
        for sample, kind in self.origin.values():
            own = workflow.samples[sample]
            if own.use == "train" and kind in tested:
                reasons[sample] = "the test samples stand for its class"
            elif sample in self.settings.signal:
                continue
            elif own.parameters or (own.use == "predict" and kind not in workflow.labels[1:]):
                reasons[sample] = "it is neither a background nor under templates.signal"
        return reasons

    def _modelled(self) -> list[str]:
        left_out = self.left_out()
        processes = [name for name, (sample, _) in self.origin.items() if sample not in left_out]
        for process in processes:
            whole, held = self.sums.get(process, (0, 0))
            if whole and whole * held <= 0:
                raise WorkflowError(f"too few events of {process} were held out; train with folds")
        return processes

    def channels(self) -> dict[str, Channel]:
        channels = {}
        for name, region in self.settings.regions.items():
            empty, processes = histogram([], _edges(region)), {}
            for process in self._modelled():
                whole, held = self.sums.get(process, (0, 0))
                applying = [
                    v
                    for v, each in self.workflow.variations.items()
                    if each.applies_to(self.origin[process][0])
                ]
                processes[process] = {
                    v: self.filled.get((name, process, v), empty) * (whole / held if held else 1)
                    for v in (NOMINAL, *applying)
                }
            unblinded = not self.workflow.report.blind and any(
                s.use == "data" for s in self.workflow.samples.values()
            )
            channels[name] = Channel(
                processes, self.filled.get((name, DATA, NOMINAL), empty) if unblinded else None
            )
        return channels

    def signals(self) -> set[str]:
        wanted, first = self.settings.signal, self.workflow.labels[:1]
        signals = {
            p
            for p in self._modelled()
            if (self.origin[p][0] in wanted if wanted else self.origin[p][1] in first)
        }
        if not signals:
            raise WorkflowError(
                "say which samples the signal strength scales", key=("templates", "signal")
            )
        return signals


def _values(column: Column) -> Array:
    assert isinstance(column, Numbers)
    return column.data


def _edges(region: Region) -> Array:
    bins = region.bins
    return np.array(bins, float) if isinstance(bins, list) else np.linspace(*region.range, bins + 1)


def _changed(source: object) -> OutputError:
    return OutputError(
        "the file has changed since the run, so its ntuple no longer fits", file=str(source)
    )
