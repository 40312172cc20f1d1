"""Fit histograms from a run's input files and their ntuples, chunk by chunk."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import hist
import numpy as np

from hepnn.core.chunk import Chunk
from hepnn.core.columns import Array, Column, Numbers
from hepnn.core.errors import InputError, WorkflowError, at
from hepnn.core.names import point_name
from hepnn.core.pieces import in_pieces
from hepnn.core.progress import Progress
from hepnn.datasets.preflight import SamplePreflight
from hepnn.events.branches import adapted
from hepnn.events.grouping import run_starts
from hepnn.events.rows import Rows
from hepnn.events.scopes import EventScope
from hepnn.fits.processes import Processes
from hepnn.fits.stored_ntuple import StoredNtuple
from hepnn.inference.predictor import Predictor
from hepnn.plots.look import histogram
from hepnn.readers.base import Source
from hepnn.readers.formats import open_reader
from hepnn.report.checks.variations import NO_ENTRIES, Entries, Shift, Shifts, moments
from hepnn.workflow.systematics import Region
from hepnn.writers.ntuples import file_names
from hepnn.writers.templates import DATA, NOMINAL, Channel

Place = tuple[str, str]
"""A region and a process."""
Factors = Mapping[tuple[str, str | None, Source], float]
"""What normalises the weights of a sample, a variation and a source. Data has none."""


@dataclass
class _Template:
    """One histogram while it is filled."""

    edges: Array
    filled: "hist.Hist[Any]"
    moments: Array
    """Of this variation and the nominal together, for the checks."""
    last: tuple[int, Array] | None = None
    """The last event so far and its weight in each bin, since it may go on in the next chunk."""

    @classmethod
    def empty(cls, region: Region) -> "_Template":
        bins = region.bins
        edges = (
            np.array(bins, float)
            if isinstance(bins, list)
            else np.linspace(*region.range, bins + 1)
        )
        return cls(edges, histogram([], edges), np.zeros((5, len(edges))))

    def add(self, entries: Entries, labels: Array) -> None:
        """Rows with equal `labels` are one event, or copies of it."""
        event, place, weight = entries
        if not len(event):
            return
        self.filled += histogram(self.edges[place], self.edges, weight, events=labels)
        bins, changes = len(self.edges) - 1, np.flatnonzero(event[1:] != event[:-1]) + 1
        first, last = (changes[0], changes[-1]) if len(changes) else (len(event), 0)
        ending = np.bincount(place[last:], weight[last:], bins)
        if self.last is not None and self.last[0] == event[0]:
            view: Any = self.filled.view()
            view["variance"] += 2 * self.last[1] * np.bincount(place[:first], weight[:first], bins)
            ending = ending if len(changes) else ending + self.last[1]
        self.last = event[-1], ending


class _EventStarts:
    """Follows a file's events from chunk to chunk."""

    def __init__(self) -> None:
        self.last: tuple[int, int] | None = None

    def of(self, keys: Array, offset: int) -> Array:
        """For each entry of the next chunk, the first entry of its event."""
        starts = run_starts(keys) + offset
        if self.last is not None and self.last[0] == keys[0]:
            starts[starts == offset] = self.last[1]
        self.last = keys[-1], starts[-1]
        return starts


class Filling:
    def __init__(self, processes: Processes, predictor: Predictor, run: Path) -> None:
        self.processes, self.predictor, self.run = processes, predictor, run
        self.workflow, self.regions = processes.workflow, processes.settings.regions
        self.templates: dict[tuple[Place, str], _Template] = {}
        self.sums: dict[str, Array] = {}
        """For each process, the nominal yield of all its events and of those held out."""
        self.edges = {name: _Template.empty(region).edges for name, region in self.regions.items()}
        # With many classes there is a score for each, in the order that they had in training.
        labels, signals = predictor.description.labels, processes.signal_classes
        many = len(labels) > 2 and signals
        self.score = predictor.names[labels.index(signals[0]) if many else 0]
        self.score = predictor.named.main if predictor.named.assignment else self.score
        # With parameters there is one for each hypothesis.
        samples = (self.workflow.samples[name] for name in processes.settings.signal)
        scores = (f"score_{point_name(sample.parameters)}" for sample in samples)
        self.score = next((name for name in scores if name in predictor.names), self.score)

    def add(
        self,
        nominal: SamplePreflight,
        variations: Sequence[SamplePreflight],
        factors: Factors,
        progress: Progress,
    ) -> None:
        """One sample. The variations that have the nominal entries share a pass over its files."""
        apart = [v for v in variations if not self.workflow.variations[str(v.variation)].aligned]
        together = [nominal, *(v for v in variations if not any(v is other for other in apart))]
        passes = [together, *([sample] for sample in apart)]
        names = [file_names(first.sources, first.variation) for first, *_ in passes]
        folder = self.run / "ntuples" / nominal.name
        listed = {name for own in names for name in own}
        for sample, own in zip(apart, names[1:], strict=True):
            written = {path.name for path in folder.glob(f"*__{sample.variation}.root")}
            if not set(own) <= written <= listed:
                key = ("variations", str(sample.variation))
                raise InputError(f"its files for '{nominal.name}' aren't those of the run", key=key)
        for samples, own in zip(passes, names, strict=True):
            for source, name in zip(samples[0].sources, own, strict=True):
                factor = factors.get((nominal.name, samples[0].variation, source), 1.0)
                with at("samples", nominal.name, file=str(source)), np.errstate(all="ignore"):
                    self._add_file(
                        samples,
                        StoredNtuple(folder / name, source, self.predictor, factor),
                        progress,
                    )

    def _add_file(
        self, samples: Sequence[SamplePreflight], ntuple: StoredNtuple, progress: Progress
    ) -> None:
        count, touched, events = 0, set(), _EventStarts()
        for chunk in filter(len, open_reader(ntuple.source).chunks()):
            nominal: dict[Place, Entries] = {}
            for sample in samples:
                variation, rows = sample.variation or NOMINAL, sample.plan.rows(chunk)
                if sample is samples[0]:
                    starts = events.of(rows.per_event["key"], chunk.start)
                stored, found = ntuple.checked(chunk, rows, variation), {}
                for place, chosen, bins in self._binned(sample, chunk, rows, stored):
                    entry = rows.entry[chosen]
                    found[place] = Entries(starts[entry], bins, stored["weight"][entry])
                    self._template(place, variation).add(found[place], rows.values["event"][chosen])
                for place in nominal | found:
                    pair = [
                        own.get(place, NO_ENTRIES)
                        for own in ((nominal, found) if variation else (found, {}))
                    ]
                    template = self._template(place, variation)
                    template.moments += moments(pair[0], pair[1], len(template.edges) - 1)
                    touched.add((place, variation))
                nominal = nominal if variation else found
            count += len(chunk)
            progress.advance(len(chunk))
        ntuple.finish(count, samples)
        for key in touched:  # no event goes on in another file
            self.templates[key].last = None

    def _template(self, place: Place, variation: str) -> _Template:
        if (place, variation) not in self.templates:
            self.templates[place, variation] = _Template.empty(self.regions[place[0]])
        return self.templates[place, variation]

    def _binned(
        self, sample: SamplePreflight, chunk: Chunk, rows: Rows, stored: dict[str, Array]
    ) -> Iterator[tuple[Place, Array, Array]]:
        """For each histogram, which rows fill it and their bins."""
        plan = sample.plan
        branches = plan.branches(adapted(chunk, plan.rename, plan.defaults))

        def read(name: str) -> Column:
            return Numbers(stored[name]) if name in self.predictor.names else branches[name]

        joined = Chunk(
            chunk.source, chunk.start, chunk.stop, [*branches.names, *self.predictor.names], read
        )

        def evaluate(part: Chunk) -> dict[str, tuple[Array, Array]]:
            selected = stored["selected"][part.start - chunk.start : part.stop - chunk.start]
            with EventScope(part, plan.selection) as scope:
                return self._regions(scope, selected)

        parts = in_pieces(evaluate, joined)
        label, weight = rows.values["label"], stored["weight"][rows.entry]
        held_out = stored["fold"][rows.entry] >= 0
        for k in np.unique(label):
            process, members = self.processes.name(sample.name, int(k)), (label == k) & held_out
            if not sample.variation:
                sums = np.array([weight[label == k].sum(), weight[members].sum()])
                self.sums[process] = self.sums.get(process, 0) + sums
            for name in self.regions:
                inside, values = map(np.concatenate, zip(*(p[name] for p in parts), strict=True))
                chosen = members & inside[rows.entry]
                # Without the outer edges, so that the outer bins hold the overflow.
                place = np.searchsorted(self.edges[name][1:-1], values[rows.entry[chosen]], "right")
                yield (name, process), chosen, place

    def _regions(self, scope: EventScope, selected: Array) -> dict[str, tuple[Array, Array]]:
        regions: dict[str, tuple[Array, Array]] = {}
        for name, region in self.regions.items():
            with at("templates", "regions", name):
                inside = selected.copy()
                for cut in region.select:
                    inside &= scope.numbers(cut).true()
                variable = region.variable or self.score
                values = scope.numbers(variable).floats()
                if np.isnan(values[inside]).any():
                    raise InputError(f"'{variable}' is missing for an event of this region; cut it")
                for other, (taken, _) in regions.items():
                    if (inside & taken).any():
                        raise WorkflowError(
                            f"it overlaps '{other}', so a fit would count events twice"
                        )
            regions[name] = (inside, values)
        return regions

    def _scale(self, process: str) -> float:
        """What takes the held-out events to the whole yield."""
        whole, held = self.sums.get(process, (0, 0))
        if whole and whole * held <= 0:
            message = f"too few events of {process} were held out; train with folds"
            raise WorkflowError(message, key=("split", "test"))
        return float(whole / held) if held else 1.0

    def channels(self) -> dict[str, Channel]:
        modelled, channels = self.processes.modelled(), {}
        unblinded = not self.workflow.report.blind and any(
            sample.use == "data" for sample in self.workflow.samples.values()
        )
        for region in self.regions:
            processes = {
                process: {
                    variation: self._template((region, process), variation).filled
                    * self._scale(process)
                    for variation in (NOMINAL, *variations)
                }
                for process, variations in modelled.items()
            }
            data = self._template((region, DATA), NOMINAL).filled if unblinded else None
            channels[region] = Channel(processes, data)
        return channels

    def shifts(self) -> Shifts:
        shifts: dict[str, dict[str, Shift]] = {name: {} for name in self.workflow.variations}
        for process, variations in self.processes.modelled().items():
            for place in ((region, process) for region in self.regions):
                for name in variations:
                    sums = self._template(place, name).moments
                    if not self.workflow.variations[name].aligned:
                        sums = sums + self._template(place, NOMINAL).moments
                    shifts[name]["/".join(place)] = Shift(self.processes.origin[process][0], sums)
        return shifts
