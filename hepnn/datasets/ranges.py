"""Where the inputs lay in training, and whether other events lie there too."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from hepnn.core.checks import Check, verdict
from hepnn.core.chunk import Chunk
from hepnn.core.columns import Array, Numbers, innermost
from hepnn.core.errors import InputError
from hepnn.core.inputs import Inputs, take_rows
from hepnn.core.layout import Layout
from hepnn.events.packing import quantities

if TYPE_CHECKING:
    from hepnn.datasets.dataset import Dataset

ALL_CHANNELS = 1000
SOME_ROWS, FEWEST_ROWS = 256, 10
THOUSAND = (200, 5000)  # wide, since two processes differ by a few times in one unit too
NOTABLE = 0.05
_MOMENTUM = re.compile(r"(?i)mass|energy|pt\b|(?<![a-z])(pt|met|ht|mt|m|e|p|p[xyz])(?![a-z])")
Sizes = Sequence[tuple[str, Mapping[str, float]]]
"""Each file's name, and the typical size of its quantities."""


@dataclass(frozen=True)
class InputRange:
    low: float
    high: float
    missing: float
    """The largest share of any training sample."""
    sizes: tuple[float, float, float] | None
    """The 1%, 50% and 99% quantiles of its absolute values; None unless it is continuous."""


def _sizes(values: Array, levels: tuple[float, ...]) -> Array | None:
    """Quantiles of the absolute values, if there are enough and they vary."""
    sizes = np.sort(np.abs(values[(values < 0) | (values > 0)]))
    # Each value once, so that a common one such as -999 doesn't set the scale.
    distinct = sizes[np.r_[True, sizes[1:] != sizes[:-1]][: len(sizes)]]
    if len(distinct) < FEWEST_ROWS:
        return None
    return np.asarray(distinct[(np.array(levels) * len(distinct)).astype(int)], np.float64)


def _some(layout: Layout, inputs: Inputs) -> dict[str, Array]:
    if (count := len(next(iter(inputs.values())))) > SOME_ROWS:
        rows = np.arange(SOME_ROWS) * count // SOME_ROWS
        inputs = take_rows(inputs, rows)
    return quantities(layout, inputs, ALL_CHANNELS)


def typical_sizes(layout: Layout, inputs: Inputs) -> dict[str, float]:
    """The median absolute value of each continuous input."""
    sizes = {name: _sizes(x, (0.5,)) for name, x in _some(layout, inputs).items()}
    return {name: float(size[0]) for name, size in sizes.items() if size is not None}


def training_ranges(dataset: "Dataset") -> dict[str, InputRange]:
    table, ranges = dataset.table, {}
    rows = np.flatnonzero(dataset.used_for("train"))
    sample, parameters = table.sample[rows], next(iter(dataset.workflow.points), {})
    for name, column in quantities(dataset.layout, table.inputs, ALL_CHANNELS).items():
        absent = np.isnan(values := column[rows].astype(np.float64))
        if name not in parameters and not absent.all():
            shares = np.bincount(sample, absent) / np.maximum(np.bincount(sample), 1)
            sizes = _sizes(values[:: len(rows) // 20_000 + 1], (0.01, 0.5, 0.99))
            limits = float(np.nanmin(values)), float(np.nanmax(values))
            known = None if sizes is None else (sizes[0], sizes[1], sizes[2])
            ranges[name] = InputRange(*limits, float(shares.max()), known)
    return ranges


class RangeCheck:
    """Compares events with a network's training."""

    def __init__(self, ranges: Mapping[str, InputRange]) -> None:
        self.ranges = ranges
        limits = [(each.low, each.high) for each in ranges.values()]
        self.low, self.high = np.reshape(limits, (-1, 2)).T[..., None]

    def __call__(self, layout: Layout, inputs: Inputs) -> dict[str, str]:
        """A sentence for each input that lies elsewhere. Refuses one in another unit."""
        columns = _some(layout, inputs) if inputs and self.ranges else {}
        if not columns or not len(next(iter(columns.values()))):
            return {}
        x = np.array([columns[name] for name in self.ranges], np.float64)
        # A few events may be outside by chance, but not by the range's whole width.
        margin = (self.high - self.low) * (x.shape[1] < 5 * FEWEST_ROWS)
        outside = ((x < self.low - margin) | (x > self.high + margin)).mean(1)
        if x.shape[1] < FEWEST_ROWS and not outside.any():
            return {}
        problems = {}
        for (name, trained), values, share in zip(self.ranges.items(), x, outside, strict=True):
            if problem := _problem(name, trained, values, share):
                problems[name] = problem
        return problems


def _problem(name: str, trained: InputRange, values: Array, outside: float) -> str | None:
    if trained.sizes and (seen := _sizes(values, (0.25, 0.5, 0.75))) is not None:
        small, median, large = trained.sizes
        for ratio, side in ((seen[1] / median, "larger"), (median / seen[1], "smaller")):
            mended = seen * (1e-3 if side == "larger" else 1e3)
            explained = small <= mended[1] <= large or THOUSAND[0] < ratio < THOUSAND[1]
            if explained and ratio > THOUSAND[0] / 2 and (seen[0] > large or seen[2] < small):
                raise InputError(
                    f"'{name}' is typically {seen[1]:.3g} here and {median:.3g} in training, "
                    f"about 1,000 times {side}. Is one in MeV and the other in GeV? The network "
                    "needs the units that it was trained with"
                )
    absent, many = np.isnan(values).mean(), len(values) >= 5 * FEWEST_ROWS
    if outside > NOTABLE and (outside * len(values) >= FEWEST_ROWS or not many):
        # Enough digits for the two ends to differ.
        width = (trained.high - trained.low) / (abs(trained.high) or 1)
        digits = max(4, 2 - int(np.log10(width or 1)))
        return (
            f"In {outside:.0%} of the rows, {name} is outside its range in training, "
            f"{trained.low:.{digits}g} to {trained.high:.{digits}g}."
        )
    expected = trained.missing + (1 - trained.missing) * (0.5 if trained.missing else NOTABLE)
    if absent > expected and absent * len(values) >= FEWEST_ROWS:
        return (
            f"In {absent:.0%} of the rows, {name} is missing; in training it was in at most "
            f"{trained.missing:.0%} of a sample."
        )
    if many and trained.sizes and (values == values[0]).all() and not name.startswith("count("):
        return f"In all rows, {name} is {values[0]:g}; in training it varied."
    return None


def momentum_sizes(chunk: Chunk) -> dict[str, float]:
    """The median absolute value of each momentum, mass or energy that was read from the chunk."""
    sizes: dict[str, float] = {}
    for name, column in chunk.loaded.items():
        if _MOMENTUM.search(name) and isinstance(values := innermost(column), Numbers):
            size = _sizes(values.floats().ravel(), (0.5,)) if values.kind == "f" else None
            sizes |= {} if size is None else {name: float(size[0])}
    return sizes


def _unit_clashes(files: Sizes) -> dict[str, str]:
    """For each name that is a thousand times larger in one file than in another, a sentence."""
    sizes: dict[str, list[tuple[float, str]]] = {}
    for file, typical in files:
        for name, size in typical.items():
            sizes.setdefault(name, []).append((size, file))
    clashes = {}
    for name, found in sizes.items():
        found.sort()
        # Slices of a spectrum fill the steps between its ends; two units leave a gap.
        steps = np.diff(np.log([size for size, _ in found]))
        if len(steps) and np.log(THOUSAND[0] / 2) < steps.max() < np.log(THOUSAND[1]):
            (small, there), (large, here) = found[steps.argmax() :][:2]
            if found[-1][0] > THOUSAND[0] * found[0][0]:
                clashes[name] = (
                    f"{name} is typically {large:.3g} in {here} and {small:.3g} in {there}."
                )
    return clashes


def _input_clashes(dataset: "Dataset") -> dict[str, str]:
    return _unit_clashes([(str(file.source), shard.typical) for file, shard in dataset.filled])


def _two_units(text: str) -> InputError:
    return InputError(
        f"{text} Is one in MeV and the other in GeV? Give the samples one unit: with "
        "'defaults: {scale: 0.001}' for the one and 1 for the other, expressions can "
        "multiply by 'scale'",
        key=("samples",),
    )


def require_one_unit(dataset: "Dataset") -> None:
    for name, text in _input_clashes(dataset).items():
        if _MOMENTUM.search(name):
            raise _two_units(text)


def require_one_stored_unit(files: Sizes) -> None:
    """Inputs don't show it if they are logarithms, or if a cut leaves nothing of a file. One
    branch may differ for physical reasons, as a light particle's mass does, but not all."""
    clashes, counts = _unit_clashes(files), Counter(name for _, sizes in files for name in sizes)
    if clashes and all(name in clashes for name, count in counts.items() if count > 1):
        raise _two_units(next(iter(clashes.values())))


def unit_checks(dataset: "Dataset") -> list[Check]:
    problems = (f"{text} Are their units the same?" for text in _input_clashes(dataset).values())
    return verdict("Units", problems, "No input is 1,000 times larger in one file than another.")
