"""Figures of the inputs and of the training."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from hepnn.core.columns import Array
from hepnn.evaluation.estimate import Estimate
from hepnn.plots.look import draw, edges_for, legend, panels, shape, small_panels, verbatim

MOST_BARS = 20


def losses(
    folds: Sequence[tuple[Sequence[float], Sequence[float], Sequence[float], int]],
    names: Sequence[str] = (),
) -> Figure:
    """The training and validation losses against the epoch.

    Args:
        folds: For each fold or run: the epochs, the training losses, the validation losses, and
            the index of the epoch that was kept.
        names: A name for each, if the legend should tell them apart.

    Example:
        >>> figure = losses([([1, 2, 3], [0.7, 0.5, 0.4], [0.7, 0.55, 0.6], 1)])
    """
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
    """How much worse the network gets when each input is shuffled.

    Args:
        ranking: Each input's effect with its error, largest first. The first 20 are drawn.
        measure: What the effect is, for the axis.

    Example:
        >>> figure = importance({"mass": Estimate(0.2, 0.01)}, "Drop in AUC")
    """
    figure, (axes,) = panels(left=2.4)
    shown = dict(list(ranking.items())[:MOST_BARS])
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
    """The shape of each quantity in each class, a panel for each quantity.

    Args:
        values: Each quantity by its name.
        classes: For each class, a mask of its events.
        weights: Each event's weight.

    Example:
        >>> pt = np.linspace(20, 200, 100)
        >>> figure = input_shapes({"pt": pt}, {"hard": pt > 80, "soft": pt <= 80}, np.ones(100))
    """
    figure, grid = small_panels(len(values))
    for axes, (name, x) in zip(grid, values.items(), strict=False):
        edges = edges_for(x, 30)
        for number, (label, mask) in enumerate(classes.items()):
            filled = shape(x[mask], edges, weights[mask])
            axes.stairs(
                filled.values(), edges, color=f"C{number}", linewidth=1.8, label=verbatim(label, 14)
            )
        axes.set_xlabel(verbatim(name, 28), size=14)
    grid[0].set_ylabel("Fraction of events", size=14)
    legend(grid[0], 1.1 + 0.15 * -(-len(classes) // 2), fontsize=10, handlelength=0.8)
    return figure


def correlations(matrices: Mapping[str, Array], names: Sequence[str]) -> Figure:
    """The correlations of some quantities, a panel for each class.

    Args:
        matrices: For each class, its matrix of correlation coefficients.
        names: The quantities' names.

    Example:
        >>> figure = correlations({"signal": np.array([[1, 0.3], [0.3, 1]])}, ["pt", "mass"])
    """
    figure, grid = panels(columns=len(matrices), size=(7, 6.6), left=1.7, bottom=1.6)
    ticks, size = np.arange(len(names)) + 0.5, min(13, 200 / len(names))
    labels = [verbatim(name, 18) for name in names]
    for axes, (label, matrix) in zip(grid, matrices.items(), strict=True):
        axes.pcolormesh(matrix, cmap="RdBu_r", vmin=-1, vmax=1)
        for row, column in np.argwhere(np.abs(matrix) >= 0.05):
            value = matrix[row, column]
            look: Any = {"color": "w" if abs(value) > 0.6 else "k", "size": 0.75 * size}
            axes.text(
                ticks[column], ticks[row], f"{100 * value:.0f}", ha="center", va="center", **look
            )
        axes.set_xticks(ticks, labels, size=size, rotation=45, ha="right", rotation_mode="anchor")
        axes.set_yticks(ticks, labels if axes is grid[0] else [], size=size)
        axes.tick_params(which="both", length=0)
        axes.set_ylim(len(names), 0)
        axes.set_ylabel(verbatim(label, 24), loc="center", size=14, rotation=270, labelpad=18)
        axes.yaxis.set_label_position("right")
    return figure


def sculpting(
    values: Array, weights: Array, cuts: Mapping[str, Array], name: str, events: Array | None = None
) -> Figure:
    """A spectator's shape after each cut on the score.

    Args:
        values: The spectator, such as a mass.
        weights: Each value's weight.
        cuts: For each cut, a mask of the values that pass.
        name: The spectator's name.
        events: Each value's event. Values of one event fluctuate together.

    Example:
        >>> mass = np.linspace(60, 120, 100)
        >>> figure = sculpting(mass, np.ones(100), {"All": mass > 0, "Tight": mass > 80}, "mass")
    """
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
    edges: Array,
    cuts: Mapping[str, Array],
    name: str,
    signal: float | None = None,
    whose: str = "Background",
) -> Figure:
    """The background's efficiency in bins of a spectator.

    Args:
        edges: The bin edges.
        cuts: For each cut, the efficiencies and their errors, as [2, bins].
        name: The spectator's name.
        signal: The signal's median, which a line marks.
        whose: The class whose efficiency it is.

    Example:
        >>> tight = np.array([[0.10, 0.12], [0.01, 0.01]])
        >>> figure = efficiencies(np.array([60, 90, 120]), {"Tight": tight}, "mass", signal=91)
    """
    figure, (axes,) = panels()
    centres, widths = (edges[1:] + edges[:-1]) / 2, np.diff(edges) / 2
    for label, (values, errors) in cuts.items():
        axes.errorbar(centres, values, errors, widths, fmt="o", ms=5, lw=1.3, label=verbatim(label))
    if signal is not None:
        axes.axvline(signal, color="grey", linestyle=":", label="Signal's median")
    axes.set(xlabel=verbatim(name), ylabel=f"{whose} efficiency")
    axes.set_ylim(bottom=0)
    legend(axes)
    return figure
