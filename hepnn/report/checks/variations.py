"""Checks that each systematic variation does something, and something believable."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, repeat, zip_longest
from typing import NamedTuple

import numpy as np

from hepnn.core.checks import Check, verdict
from hepnn.core.columns import Array
from hepnn.core.errors import WorkflowError
from hepnn.datasets.dataset import Dataset, File
from hepnn.datasets.digests import InputDigest
from hepnn.events.grouping import run_starts
from hepnn.workflow.nuisances import Nuisances
from hepnn.workflow.schema import Workflow

LARGEST_RATIO = 2.001
"""A yield that is more than halved or doubled is suspect."""
SMALLEST_SHIFT = 0.002
"""Two sides that agree in sign by less than this share of the yield do no harm."""
NOISE_THAT_MATTERS = 0.1
"""Noise is flagged once the shifts' mean square is this share of the nominal's variance."""


class Entries(NamedTuple):
    """Selected rows: their bins, their weights, and the first entry of their event, which is the
    same in the nominal and in a variation."""

    event: Array
    bin: Array
    weight: Array


NO_ENTRIES = Entries(np.zeros(0, int), np.zeros(0, int), np.zeros(0))


def moments(nominal: Entries, varied: Entries, bins: int) -> Array:
    """[Σn, Σv, Σn², Σv², Σnv; each bin and then the total], where n and v are an event's nominal
    and varied weights in the bin. Those of several chunks add up."""
    event = np.unique(np.concatenate([nominal.event, varied.event]), return_inverse=True)[1]
    cells, cell = np.unique(event * bins + np.r_[nominal.bin, varied.bin], return_inverse=True)
    n = np.bincount(cell[: len(nominal.bin)], nominal.weight, len(cells))
    v = np.bincount(cell[len(nominal.bin) :], varied.weight, len(cells))
    per_bin = [np.bincount(cells % bins, x, bins) for x in (n, v, n * n, v * v, n * v)]
    n, v = (np.bincount(cells // bins, x) for x in (n, v))
    return np.column_stack([per_bin, [x.sum() for x in (n, v, n * n, v * v, n * v)]])


@dataclass
class Shift:
    """What one variation does to one histogram or yield."""

    sample: str
    moments: Array

    @property
    def ratio(self) -> float:
        nominal, varied = self.moments[:2, -1]
        return float(varied / nominal) if nominal > 0 else 1.0

    @cached_property
    def pulls(self) -> Array:
        """Each bin's shift and then the total's, over its statistical error. Events that are in
        both histograms cancel, and a factor that is common to all events has no error."""
        nominal, varied, nominal_variance, variance, covariance = self.moments
        noise = variance + nominal_variance - 2 * covariance
        if covariance[-1] ** 2 > (1 - 1e-9) * variance[-1] * nominal_variance[-1]:
            noise = 0 * noise
        error = np.sqrt(np.maximum(noise, 1e-12 * (variance + nominal_variance)))
        return np.asarray((varied - nominal) / np.where(error > 0, error, np.inf))

    @property
    def significant(self) -> bool:
        """Whether the total moves by 3σ, or χ² is three of its standard deviations too large."""
        bins = int(np.count_nonzero(self.pulls[:-1])) or 1
        chi2 = np.square(self.pulls[:-1]).sum()
        return bool(abs(self.pulls[-1]) > 3 or chi2 > bins + 3 * np.sqrt(2 * bins))

    @property
    def implausible(self) -> bool:
        return not 1 / LARGEST_RATIO < self.ratio < LARGEST_RATIO and self.significant

    @property
    def noisy(self) -> bool:
        nominal, varied, variance = self.moments[:3, :-1][:, self.moments[2, :-1] > 0]
        if not len(nominal) or self.significant:
            return False
        return bool(np.mean((varied - nominal) ** 2 / variance) > NOISE_THAT_MATTERS)

    @property
    def unchanged(self) -> bool:
        return np.allclose(self.moments[1], self.moments[0], rtol=1e-9, atol=0)

    def __str__(self) -> str:
        return f"{self.ratio - 1:+.1%}"


Shifts = Mapping[str, Mapping[str, Shift]]
"""By variation, and then by the name of the histogram or sample."""


def variation_checks(dataset: Dataset) -> list[Check]:
    """The checks on each sample's total yield; none for a workflow without variations."""
    workflow, templates = dataset.workflow, dataset.workflow.templates
    nominal = {sample.name: dataset.files_of(sample) for sample in dataset.preflight.samples}
    # A histogram's own cuts and variable can follow a branch that the network never sees.
    unseen = templates and any(r.variable or r.select for r in templates.regions.values())
    shifts: dict[str, dict[str, Shift]] = {name: {} for name in workflow.event_variations}
    reshaping = set()
    for sample in dataset.preflight.varied:
        name, files = str(sample.variation), dataset.files_of(sample)
        variation = workflow.variations[name]
        ours, theirs = _entries(nominal[sample.name]), _entries(files)
        pairs: Iterable[tuple[Entries, Entries]] = (
            zip_longest(ours, theirs, fillvalue=NO_ENTRIES)
            if variation.aligned
            else chain(zip(ours, repeat(NO_ENTRIES)), zip(repeat(NO_ENTRIES), theirs))
        )
        sums = sum((moments(*pair, 1) for pair in pairs), np.zeros((5, 2)))
        shift = shifts[name][sample.name] = Shift(sample.name, sums)
        if not shift.unchanged or (variation.only_weights and not variation.shape_only):
            continue
        if unseen or variation.shape_only or _digests(files) != _digests(nominal[sample.name]):
            reshaping.add((name, sample.name))
    try:
        parameters = workflow.nuisances
    except WorkflowError as error:  # it stops a fit, but needn't stop a training
        unpaired = Check("Variations pair up", "failed", f"{error}.")
        return [unpaired, *shift_checks(workflow, {}, shifts, reshaping)]
    return shift_checks(workflow, parameters, shifts, reshaping)


def _entries(files: list[File]) -> Iterator[Entries]:
    for rows in (rows for file in files for rows in file.rows()):
        event = run_starts(rows.per_event["key"])[rows.entry]
        yield Entries(event, np.zeros(len(event), int), rows.values["weight"])


def _digests(files: list[File]) -> list[int]:
    return [InputDigest(file.rows()).value for file in files]


def shift_checks(
    workflow: Workflow,
    parameters: Nuisances,
    shifts: Shifts,
    reshaping: Collection[tuple[str, str]] = (),
) -> list[Check]:
    """`reshaping` lists the (variation, sample) that change something which `shifts` can't show."""
    if not shifts:
        return []
    return [
        *verdict(
            "Variations have a plausible size",
            _implausible(workflow, shifts),
            "No variation more than halves or doubles a yield.",
        ),
        *verdict(
            "Variations have two sides",
            _one_sided(workflow, parameters, shifts),
            "No pair of variations moves a process significantly the same way.",
        ),
        *verdict(
            "Variations stand out from noise",
            _noisy(workflow, shifts),
            "No variation's shifts are both sizeable and within their statistical errors.",
        ),
        *verdict(
            "Variations have an effect",
            _without_effect(workflow, shifts, reshaping),
            "Every variation changes something.",
        ),
    ]


def _implausible(workflow: Workflow, shifts: Shifts) -> Iterator[str]:
    for name, own in shifts.items():
        if found := {place: shift for place, shift in own.items() if shift.implausible}:
            listed = _listed([f"{place} by {shift}" for place, shift in found.items()])
            cause = _cause(workflow, name, found) or "Check its expressions, and their units."
            yield f"The variation {name} changes the yield of {listed}. {cause}"


def _one_sided(workflow: Workflow, parameters: Nuisances, shifts: Shifts) -> Iterator[str]:
    for up, down in (sides.values() for sides in parameters.values() if len(sides) == 2):
        ups, downs = shifts.get(up, {}), shifts.get(down, {})
        found = {p: ups[p] for p in ups if p in downs and _same_side(ups[p], downs[p])}
        if found:
            listed = _listed([f"{place} ({ups[place]} and {downs[place]})" for place in found])
            cause = _cause(workflow, up, found) or (
                "Check that they aren't copies of each other, and that the nominal has the "
                "correction that they vary."
            )
            yield (
                f"The variations {up} and {down} are one-sided: "
                f"both move {listed} the same way. {cause}"
            )


def _same_side(up: Shift, down: Shift) -> bool:
    """In the total, or in the pattern of the bins."""
    if up.pulls[-1] * down.pulls[-1] > 0 and all(
        abs(shift.pulls[-1]) > 3 and abs(shift.ratio - 1) > SMALLEST_SHIFT for shift in (up, down)
    ):
        return True
    sizeable = all(
        np.abs(s.moments[1] - s.moments[0])[:-1].sum() > SMALLEST_SHIFT * s.moments[0, -1]
        for s in (up, down)
    )
    first, second = up.pulls[:-1], down.pulls[:-1]
    alike = first @ second > 0.7 * np.linalg.norm(first) * np.linalg.norm(second)
    return bool(alike and sizeable and len(first) > 1 and up.significant and down.significant)


def _noisy(workflow: Workflow, shifts: Shifts) -> Iterator[str]:
    for name, own in shifts.items():
        if found := [place for place, shift in own.items() if shift.noisy]:
            cause = (
                "Too few simulated events move"
                if workflow.variations[name].aligned
                else "Taken as independent of the nominal ones, its events are too few"
            )
            yield (
                f"The variation {name} is dominated by statistical noise in {_listed(found)}, "
                f"which a fit would take for a real effect. {cause}: use wider bins or more events."
            )


def _without_effect(
    workflow: Workflow, shifts: Shifts, reshaping: Collection[tuple[str, str]]
) -> Iterator[str]:
    """It is usual for a variation of all simulation to leave some samples alone."""
    for name, own in shifts.items():
        variation = workflow.variations[name]
        filled = dict.fromkeys(s.sample for s in own.values() if s.moments[2:4].any())
        moved = {s.sample for s in own.values() if not s.unchanged or (name, s.sample) in reshaping}
        idle = [sample for sample in filled if sample not in moved]
        if idle and (variation.samples or variation.files or not moved):
            yield (
                f"The variation {name} changes nothing in {_listed(idle)}. Either it repeats the "
                "nominal values, or no cut, input, weight or binned variable uses what it replaces."
            )


def _cause(workflow: Workflow, name: str, shifts: Mapping[str, Shift]) -> str | None:
    variation = workflow.variations[name]
    for sample in (shift.sample for shift in shifts.values()):
        own = " * ".join(workflow.samples[sample].factors)
        if own and isinstance(variation.scale_factors, list):
            return (
                f"variations.{name}.scale_factors replaces all of samples.{sample}.scale_factors "
                f"({own}), so it has to repeat the factors that don't vary, such as a luminosity. "
                "Or write 'multiply', or name the factors in a map."
            )
    if not variation.aligned:
        return "Check that none of its events are missing, and that Σw is theirs."
    return None


def _listed(items: list[str]) -> str:
    return ", ".join(items[:4]) + (f" and {len(items) - 4} more" if len(items) > 4 else "")
