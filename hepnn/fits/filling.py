"""Histograms of each process and variation, for fits and for plots."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from hepnn.core.columns import Array, by_event, has_repeats
from hepnn.core.errors import InputError, WorkflowError, at
from hepnn.evaluation.estimate import binned_variances
from hepnn.fits.blinding import Blinding
from hepnn.fits.passes import ScoredRows
from hepnn.fits.processes import Part, Processes
from hepnn.fits.weight_sets import combined, member_weights
from hepnn.report.checks.variations import NO_ENTRIES, Entries, moments
from hepnn.writers.templates import NOMINAL

SUM, VARIANCE = OPEN, HIDDEN = range(2)
"""Sums are [Σw or its variance, the open or the blinded events, bin]."""


@dataclass(frozen=True)
class Axis:
    """One variable in one region. The outer bins hold the overflow."""

    region: str
    cuts: tuple[str, ...]
    variable: str
    edges: tuple[float, ...] = ()

    def values(self, scored: ScoredRows, inputs: bool) -> tuple[Array, Array]:
        """Which rows are in the region, and the variable. See `ScoredRows.values`."""
        inside = np.ones(len(scored.rows), bool)
        with at(*(("templates", "regions", self.region) if self.region else ("report", "plots"))):
            found = [*scored.values(self.cuts).items()]
            found += scored.values([self.variable], inputs).items()
            for text in (text for text, values in found if values.ndim > 1):
                raise WorkflowError(f"'{text}' is a list, not one number")
        for _, passing in found[:-1]:
            inside &= np.abs(passing) > 0
        return inside, found[-1][1]


class Filling:
    """With `for_fit`, regions mustn't overlap or lack their variable, and the variations get
    variances and the moments that their checks need."""

    def __init__(
        self, processes: Processes, axes: Sequence[Axis], blinding: Blinding, for_fit: bool
    ) -> None:
        self.processes, self.workflow = processes, processes.workflow
        self.axes, self.blinding, self.for_fit = axes, blinding, for_fit
        self.starts = np.cumsum([0, *(len(axis.edges) - 1 for axis in axes)])
        self.moments: dict[tuple[Part, str, int], Array] = {}
        """For each variation and axis, of that variation and the nominal together."""
        self.squares = np.zeros(2)
        """Of the nominal simulation in a fit's regions: Σw² by rows, and by events."""
        self._cut_hides = False
        self._sums: dict[tuple[Part, str], Array] = {}
        self._members: dict[tuple[Part, str], tuple[Array, Array]] = {}
        """For a set of weights: each one's histograms, and its total."""
        self._yields: dict[Part, Array] = {}
        """Of all events, and of those held out."""
        self._last: dict[tuple[Part, str], tuple[int, Array]] = {}
        self._nominal: dict[tuple[Part, int], Entries] = {}
        self._sets = {
            name: set(self.workflow.varied_samples(name))
            for name, variation in self.workflow.variations.items()
            if variation.combination
        }

    def add(self, chunks: Iterable[ScoredRows], varied: bool = True) -> None:
        for scored in chunks:
            name, variation = scored.sample.name, scored.variation
            if not variation or not self.workflow.variations[variation].aligned:
                self._nominal = {}
            if not scored.chunk.start:  # no event goes on in another file
                for part in self.processes.parts_of(name):
                    self._last.pop((part, variation), None)
            if not variation and self.workflow.samples[name].use != "data":
                self._note_simulation(scored)
            own: dict[tuple[Part, int], Entries] = {}
            for label in np.unique(scored.rows.values["label"]):
                part = self.processes.part(name, int(label))
                member = scored.rows.values["label"] == label
                weight = np.where(member & scored.held_out, scored.weight, 0)
                self._add_sums(part, scored, weight)
                if self.for_fit:
                    own |= self._entries(part, scored, weight)
                if not variation:
                    yields = np.array([scored.weight[member].sum(), weight.sum()])
                    self._yields[part] = self._yields.get(part, 0) + yields
                    for each in (s for s in self._sets if varied and name in self._sets[s]):
                        self._add_members(part, each, scored, weight)
            if self.for_fit:
                self._add_moments(own, variation)

    def _note_simulation(self, scored: ScoredRows) -> None:
        self._cut_hides |= bool(self.blinding.in_cut(scored).any())
        if self.for_fit and len(scored.rows):
            places = zip(self._places(scored), np.diff(self.starts), strict=True)
            weight = np.abs(scored.weight) * np.any([x < 2 * bins for x, bins in places], axis=0)
            by_events = by_event(weight, scored.rows.values["event"])
            self.squares += weight @ weight, by_events @ by_events

    def require_blinding(self) -> None:
        """Once all is filled. A window in the wrong unit would leave the real one open."""
        if self.blinding.cut and not self._cut_hides:
            message = "no selected, simulated event passes this cut. Are its units right?"
            raise WorkflowError(message, key=("report", "blind"))

    def _places(self, scored: ScoredRows) -> list[Array]:
        """For each axis, each row's bin. The blinded rows' bins follow the open ones', and then
        comes one for the rows outside."""
        if self not in scored.derived:
            hidden, taken = self.blinding.hidden(scored), dict[str, Array]()
            places = scored.derived[self] = []
            for axis in self.axes:
                inside, values = axis.values(scored, not self.for_fit)
                if self.for_fit:
                    _require_fit_region(axis, inside, values, taken)
                bins, place = len(axis.edges) - 1, np.digitize(values, axis.edges[1:-1])
                place = np.where(inside & ~np.isnan(values), place + bins * hidden, 2 * bins)
                places.append(place.astype(np.int16))
        return list(scored.derived[self])

    def _histograms(self, scored: ScoredRows, weights: Iterable[Array] | Array) -> Array:
        """[open or blinded, all axes' bins], for one array of weights or one for each axis."""
        each = [weights] * len(self.axes) if isinstance(weights, np.ndarray) else weights
        sizes = 2 * np.diff(self.starts)
        filled = (
            np.bincount(place, weight, size + 1)[:size].reshape(2, -1)
            for place, weight, size in zip(self._places(scored), each, sizes, strict=True)
        )
        return np.concatenate(list(filled), 1)

    def _add_sums(self, part: Part, scored: ScoredRows, weight: Array) -> None:
        key, labels = (part, scored.variation), scored.rows.values["event"]
        sums = self._sums.setdefault(key, np.zeros((2, 2, self.starts[-1])))
        sums[SUM] += self._histograms(scored, weight)
        if scored.variation and not self.for_fit:
            return
        squares: Iterable[Array] | Array = weight * weight
        if has_repeats(labels):  # rows of one event, or its copies, fluctuate together
            squares = (binned_variances(weight, labels, x) for x in self._places(scored))
        sums[VARIANCE] += self._histograms(scored, squares)
        # The last event may go on in the next chunk.
        first, last = (scored.event == scored.event[k] for k in (0, -1))
        ending = self._histograms(scored, weight * last)
        if key in self._last and scored.event[0] == self._last[key][0]:
            sums[VARIANCE] += 2 * self._last[key][1] * self._histograms(scored, weight * first)
            ending += self._last[key][1] * first.all()
        self._last[key] = scored.event[-1], ending

    def _add_members(self, part: Part, name: str, scored: ScoredRows, weight: Array) -> None:
        with at("variations", name):
            weights = member_weights(self.workflow.variations[name], scored) * weight
            added = np.array([self._histograms(scored, own) for own in weights]), weights.sum(1)
            if known := self._members.get((part, name)):
                if len(known[1]) != len(weights):
                    raise InputError("the number of weights changes within a sample")
                added = added[0] + known[0], added[1] + known[1]
        self._members[part, name] = added

    def _entries(
        self, part: Part, scored: ScoredRows, weight: Array
    ) -> dict[tuple[Part, int], Entries]:
        entries = {}
        for number, place in enumerate(self._places(scored)):
            bins = len(self.axes[number].edges) - 1
            rows = np.flatnonzero((place < 2 * bins) & (weight != 0))
            entries[part, number] = Entries(scored.event[rows], place[rows] % bins, weight[rows])
        return entries

    def _add_moments(self, own: dict[tuple[Part, int], Entries], variation: str) -> None:
        sides = (self._nominal, own) if variation else (own, {})
        for part, number in sides[0] | sides[1]:
            first, second = (side.get((part, number), NO_ENTRIES) for side in sides)
            found = moments(first, second, len(self.axes[number].edges) - 1)
            key = part, variation, number
            self.moments[key] = self.moments.get(key, 0) + found
        self._nominal = sides[0]

    def _scale(self, part: Part) -> float:
        """What takes the held-out events to the whole yield."""
        whole, held = self._yields.get(part, (0, 0))
        if whole and whole * held <= 0:
            message = f"too few events of {part.sample} were held out; train with folds"
            raise WorkflowError(message, key=("split", "test"))
        return float(whole / held) if held else 1.0

    def sums(self, parts: Sequence[Part], varied: bool = True) -> dict[str, Array]:
        """Of some parts together: the nominal's, and those of each variation that any part has."""
        nothing, names = np.zeros((2, 2, self.starts[-1])), {part.sample for part in parts}
        scales = {part: np.power(self._scale(part), [[[1]], [[2]]]) for part in parts}
        nominal = {part: self._sums.get((part, NOMINAL), nothing) * scales[part] for part in parts}
        found = {NOMINAL: sum(nominal.values(), nothing)}
        for name, listed in self.processes.varied_samples.items() if varied else ():
            if not names & listed:
                continue
            changed = [part for part in parts if part.sample in listed]
            rest = sum((nominal[part] for part in parts if part.sample not in listed), nothing)
            if name in self._sets:
                found |= self._sides(name, changed, rest, found[NOMINAL])
            else:
                own = (self._sums.get((part, name), nothing) * scales[part] for part in changed)
                found[name] = sum(own, rest)
        return found

    def _sides(self, name: str, parts: list[Part], rest: Array, nominal: Array) -> dict[str, Array]:
        """The parts' histograms add up weight by weight, and only then are they combined."""
        variation, members = self.workflow.variations[name], []
        for part in (part for part in parts if (part, name) in self._members):
            filled, totals = self._members[part, name]
            factors = np.full(len(totals), self._scale(part))
            if variation.shape_only:
                factors *= self._yields[part][1] / np.where(totals, totals, np.inf)
            members.append(filled * factors[:, None, None])
        if len({len(own) for own in members}) > 1:
            raise InputError(
                "the samples of one process have different numbers of weights. Give each kind "
                "a variation of its own",
                key=("variations", name),
            )
        sides = {f"{name}Up": nominal.copy(), f"{name}Down": nominal.copy()}
        if members:
            each = sum(members, rest[SUM])
            opened = combined(variation, nominal[SUM, OPEN], each[:, OPEN])
            whole = combined(variation, nominal[SUM].sum(0), each.sum(1))
            for sums, first, both in zip(sides.values(), opened, whole, strict=True):
                sums[SUM] = first, both - first
        return sides

    def of_axis(self, sums: Array, number: int) -> Array:
        return sums[..., self.starts[number] : self.starts[number + 1]]


def _require_fit_region(axis: Axis, inside: Array, values: Array, taken: dict[str, Array]) -> None:
    with at("templates", "regions", axis.region):
        if np.isnan(values[inside]).any():
            raise InputError(f"'{axis.variable}' is missing for an event of this region; cut it")
        for other in (other for other, rows in taken.items() if (inside & rows).any()):
            raise WorkflowError(f"it overlaps '{other}', so a fit would count events twice")
    taken[axis.region] = inside
