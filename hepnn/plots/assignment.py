"""Figures of the assignment of daughters to parents."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, NullLocator

from hepnn.core.columns import Array
from hepnn.plots.look import draw, histogram, legend, panels, verbatim


def by_multiplicity(
    counts: Sequence[int], curves: Mapping[str, Mapping[str, Array]], source: str
) -> Figure:
    """A panel for each of `curves`, which has each method's [counts, (value, error)]."""
    figure, axes = panels(columns=len(curves))
    for own, (title, methods) in zip(axes, curves.items(), strict=True):
        for (label, points), marker in zip(methods.items(), "os^v", strict=False):
            own.errorbar(
                counts, points[:, 0], points[:, 1], fmt=f"{marker}-", label=label, linewidth=1.3
            )
        own.set(xlabel=f"Number of {verbatim(source, 20)}", ylabel=title, ylim=(0, 1.02))
        own.xaxis.set(major_locator=MaxNLocator(integer=True), minor_locator=NullLocator())
        own.legend(frameon=False)
    return figure


def purity(curves: Mapping[str, tuple[Array, Array]], calibration: Array) -> Figure:
    """Each method's purity against its efficiency, and [bins, (stated, observed, error)]."""
    figure, (left, right) = panels(columns=2)
    for (label, curve), style in zip(curves.items(), ("-", "--", ":"), strict=False):
        left.plot(*curve, style, label=label)
    left.set(xlabel="Parent efficiency", ylabel="Purity", xlim=(0, 1), ylim=(0, 1.02))
    left.legend(frameon=False)
    right.plot([0, 1], [0, 1], ":", color="grey", linewidth=1)
    right.errorbar(calibration[:, 0], calibration[:, 1], calibration[:, 2], fmt="o")
    right.set(xlabel="Probability", ylabel="Share that is right", xlim=(0, 1), ylim=(0, 1.02))
    return figure


def mass_peaks(
    methods: Mapping[str, tuple[Array, Array]], weights: Array, name: str, events: Array
) -> Figure:
    """For each method, from the parents' masses and from which of them are right."""
    figure, axes = panels(columns=len(methods))
    true = np.concatenate([mass[right] for mass, right in methods.values()])
    edges = np.linspace(0, 2.2 * max(float(np.median(true)) if len(true) else 0, 1e-3), 45)
    for own, (label, (mass, right)) in zip(axes, methods.items(), strict=True):
        for kind, chosen in {"Right": right, "Wrong": ~right}.items():
            filled = histogram(mass[chosen], edges, weights[chosen], events=events[chosen])
            draw(own, filled, errors=True, label=kind, linewidth=2)
        own.set(xlabel=f"Mass of {verbatim(name, 20)} [GeV]", ylabel="Parents", xlim=edges[[0, -1]])
        own.set_ylim(0, max(each.dataLim.ymax for each in axes if each.has_data()) or 1)
        legend(own, title=label)
    for own in axes:
        own.set_ylim(0, max(each.get_ylim()[1] for each in axes))
    return figure
