"""Chooses the edges of histograms from the simulation."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import count, pairwise

import numpy as np
from scipy.special import ndtr

from hepnn.core.columns import Array
from hepnn.evaluation.estimate import weighted_quantiles
from hepnn.fits.blinding import Blinding
from hepnn.fits.filling import Axis, Filling
from hepnn.fits.passes import Passes
from hepnn.fits.processes import Part, Processes

MOST_VALUES = 20_000_000  # held at once, over all samples and axes
LEVELS = ndtr(np.arange(-27, 36) / 10)
"""The shares of the signal below the edges that may be chosen: steps of 0.1σ, if it is Gaussian."""
NARROWEST = 4  # of those steps. A bin that wide loses about 3% of the significance
FEWEST_BACKGROUND, FEWEST_SIGNAL = 25, 10  # effective simulated events in a bin
Values = dict[Part, tuple[Array, Array]]
"""Some of each part's values, and their weights."""


def first_values(
    passes: Passes, processes: Processes, axes: Sequence[Axis], inputs: bool
) -> list[Values]:
    """For each axis, those of the nominal simulation's first events."""
    names = [name for name, sample in passes.workflow.samples.items() if sample.use != "data"]
    allowance = min(MOST_VALUES // len(names) // len(axes), 200_000)
    found: list[dict[Part, list[Array]]] = [{} for _ in axes]
    for name in names:
        left = allowance
        for scored in passes.of(name, varied=False):
            labels = scored.rows.values["label"]
            usable = scored.held_out & (np.cumsum(scored.held_out) <= left)
            for label in np.unique(labels):
                part, member = processes.part(name, int(label)), usable & (labels == label)
                for axis, own in zip(axes, found, strict=True):
                    inside, values = axis.values(scored, inputs)
                    rows = member & inside & np.isfinite(values)
                    own.setdefault(part, []).append(np.stack([values[rows], scored.weight[rows]]))
            if (left := left - usable.sum()) <= 0:
                break
    return [{p: (*np.concatenate(x, 1),) for p, x in own.items()} for own in found]


def joined(values: Values, parts: Collection[Part]) -> tuple[Array, Array]:
    x, weight = np.concatenate([np.zeros((2, 0)), *(values[p] for p in values if p in parts)], 1)
    return x[weight != 0], weight[weight != 0]


def sensitive_edges(passes: Passes, processes: Processes, axes: Sequence[Axis]) -> list[Axis]:
    """Edges at fixed quantiles of the signal, merged from the top until the background is known
    well enough. No significance is maximised, since that would seek out the background's dips."""
    values, grids = first_values(passes, processes, axes, inputs=False), []
    modelled, signals = processes.modelled(), processes.signals()
    signal, background = (
        [part for name in modelled if (name in signals) == side for part in modelled[name]]
        for side in (True, False)
    )
    for axis, own in zip(axes, values, strict=True):
        everything, (x, weight) = joined(own, signal + background)[0], joined(own, signal)
        low, high = axis.edges or _ends(everything)
        edges = np.unique(weighted_quantiles(x, weight, LEVELS)) if len(x) else x
        edges = np.r_[low, edges[(low < edges) & (edges < high)], high]
        grids.append(replace(axis, edges=(low, *_rounded(edges), high)))
    filling = Filling(processes, grids, Blinding(), for_fit=True)
    for name in dict.fromkeys(part.sample for part in signal + background):
        filling.add(passes.of(name, varied=False), varied=False)
    sums = [filling.sums(parts, varied=False)[""].sum(1) for parts in (signal, background)]
    return [
        replace(axis, edges=merged(axis.edges, *(filling.of_axis(x, number) for x in sums)))
        for number, axis in enumerate(grids)
    ]


def _ends(values: Array) -> tuple[float, float]:
    """Whole numbers. Of a count, the highest value can get a bin of its own."""
    low, high = (values.min(), values.max()) if len(values) else (0, 0)
    return float(np.floor(low)), float(np.ceil(high) + (not (values % 1).any()))


def _rounded(edges: Array) -> list[float]:
    """The inner ones, each with few digits, and never higher: it may be a value that is common."""
    rounded = []
    for below, edge in pairwise(edges[:-1]):
        shorter = (np.floor(edge * 10.0**digits) / 10.0**digits for digits in count())
        rounded.append(float(next(x for x in shorter if abs(edge - x) < (edge - below) / 3)))
    return rounded


def merged(edges: Sequence[float], signal: Array, background: Array) -> tuple[float, ...]:
    """`signal` and `background` are [Σw or Σw², bin]."""

    def enough(start: int, stop: int) -> bool:
        (s, s_squares), (b, b_squares) = (x[:, start:stop].sum(1) for x in (signal, background))
        known = b > 0 and b * b >= FEWEST_BACKGROUND * b_squares
        return bool(known and (start == 0 or s * s >= FEWEST_SIGNAL * s_squares))

    kept = [len(edges) - 1]
    # A variable with few values has few edges, and each of them counts.
    narrowest = max(round(NARROWEST * len(edges) / len(LEVELS)), 1)
    for start in range(len(edges) - 2, 0, -1):
        wide = len(kept) == 1 or kept[-1] - start >= narrowest
        if wide and enough(start, kept[-1]) and enough(0, start):
            kept.append(start)
    return tuple(edges[k] for k in [0, *reversed(kept)])
