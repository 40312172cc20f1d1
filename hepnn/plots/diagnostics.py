"""Figures of the inputs and of the training."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from hepnn.core.columns import Array
from hepnn.evaluation.estimate import Estimate
from hepnn.plots.look import draw, edges_for, legend, panels, shape, verbatim


def losses(
    folds: Sequence[tuple[Sequence[float], Sequence[float], Sequence[float], int]],
    names: Sequence[str] = (),
) -> Figure:
    """For each fold or named run: epochs, training and validation losses, and the index kept."""
    figure, (axes,) = panels()
    values = np.zeros(0)
    for number, (epoch, training, validation, best) in enumerate(folds):
        labels = ("Training", "Validation", "Kept") if number == 0 else ("", "", "")
        labels = ("", verbatim(names[number], 16), "") if names else labels
        seen, checked = np.array(training, float), np.array(validation, float)
        axes.plot(epoch, seen, "--", color=f"C{number}", linewidth=1.2, label=labels[0])
        axes.plot(epoch, checked, color=f"C{number}", label=labels[1])
        axes.plot(epoch[best], checked[best], "o", color=f"C{number}", label=labels[2])
        values = np.r_[values, seen, checked]
    if np.nanmax(values) > 30 * np.nanmin(values) > 0:
        axes.set_yscale("log")
    axes.set(xlabel="Epoch", ylabel="Loss")
    legend(axes, 1.12, ncols=3)
    return figure


def importance(ranking: Mapping[str, Estimate], measure: str) -> Figure:
    figure, (axes,) = panels()
    axes.set_position((0.34, 0.15, 0.62, 0.76))
    shown = dict(list(ranking.items())[:20])
    values, errors = np.array(list(shown.values())).T
    axes.barh(range(len(shown)), values, xerr=errors, error_kw={"linewidth": 1})
    axes.set_yticks(range(len(shown)), [verbatim(name, 24) for name in shown], size=12)
    axes.tick_params(axis="y", which="both", length=0)
    axes.xaxis.set_major_locator(MaxNLocator(4))
    axes.set(xlabel=f"{measure} when shuffled", ylim=(max(len(shown), 4) - 0.4, -0.6))
    return figure


def input_shapes(
    values: Mapping[str, Array], classes: Mapping[str, Array], weights: Array
) -> Figure:
    """The shape of each quantity in each class; `classes` are masks."""
    columns = min(len(values), 4 if len(values) not in (5, 6) else 3)
    figure, grid = panels(-(-len(values) // columns), columns, size=(4.2, 3.6))
    for axes, (name, x) in zip(grid, values.items(), strict=False):
        edges = edges_for(x, 30)
        for number, (label, mask) in enumerate(classes.items()):
            filled = shape(x[mask], edges, weights[mask])
            axes.stairs(
                filled.values(), edges, color=f"C{number}", linewidth=1.8, label=verbatim(label, 14)
            )
        axes.set_xlabel(verbatim(name, 28), size=14)
        axes.minorticks_off()
        axes.locator_params(nbins=4)
    for axes in grid[len(values) :]:
        axes.remove()
    grid[0].set_ylabel("Fraction of events", size=14)
    legend(grid[0], 1.25, fontsize=11)
    return figure


def sculpting(
    values: Array, weights: Array, cuts: Mapping[str, Array], name: str, events: Array | None = None
) -> Figure:
    """A spectator's shape after each of the `cuts`, which are masks."""
    figure, (axes,) = panels()
    edges = edges_for(values, 25)
    for label, mask in cuts.items():
        draw(
            axes,
            shape(values[mask], edges, weights[mask], None if events is None else events[mask]),
            errors=True,
            linewidth=2,
            label=verbatim(label),
        )
    axes.set(xlabel=verbatim(name), ylabel="Fraction of events")
    legend(axes)
    return figure


def efficiencies(
    edges: Array, cuts: Mapping[str, Array], name: str, signal: float | None = None
) -> Figure:
    """Each cut's efficiencies and their errors in bins of a spectator, and the `signal`'s place."""
    figure, (axes,) = panels()
    centres, widths = (edges[1:] + edges[:-1]) / 2, np.diff(edges) / 2
    for label, (values, errors) in cuts.items():
        axes.errorbar(centres, values, errors, widths, fmt="o", ms=5, lw=1.3, label=verbatim(label))
    if signal is not None:
        axes.axvline(signal, color="grey", linestyle=":", label="Signal's median")
    axes.set(xlabel=verbatim(name), ylabel="Background efficiency")
    axes.set_ylim(bottom=0)
    legend(axes)
    return figure
