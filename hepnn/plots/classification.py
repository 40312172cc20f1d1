"""Figures of a classifier. A distribution is values, weights and perhaps their variances."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure

from hepnn.core.columns import Array
from hepnn.evaluation.estimate import Estimate
from hepnn.evaluation.roc import Roc
from hepnn.evaluation.tally import SCORE_EDGES
from hepnn.plots.look import draw, edges_for, histogram, legend, panels, shape, verbatim
from hepnn.plots.stacks import BAND, FILLS, LINES, largest

Distribution = tuple[Array, ...]
MOST_CURVES = 6


def roc(curves: Mapping[str, Roc], areas: Mapping[str, Estimate] | None = None) -> Figure:
    """The ROC curves, and the background rejection with its error band.

    Args:
        curves: Each curve by its name.
        areas: The AUC to print for curves that were thinned; by default the curve's own.

    Example:
        >>> from hepnn.evaluation import roc_curve
        >>> figure = roc({"network": roc_curve([1, 0, 1, 0], [0.9, 0.6, 0.5, 0.1])})
    """
    figure, (left, right) = panels(columns=2)
    for number, (name, curve) in enumerate(curves.items()):
        thin, colour = curve.thinned(), f"C{number}"
        if number >= MOST_CURVES:
            others = f"{len(curves) - MOST_CURVES} others" * (number == MOST_CURVES)
            efficiencies = thin.background.efficiency, thin.signal.efficiency
            left.plot(*efficiencies, color="0.8", linewidth=1, zorder=0, label=others)
            continue
        b = thin.background
        x, y = b.efficiency, thin.signal.efficiency
        left.plot(
            x,
            y,
            color=colour,
            label=f"{verbatim(name, 22)}: AUC {(areas or {}).get(name, curve.auc)}",
        )
        error = b.efficiency_error
        shown = x > 1.5 * error
        x, y, error = x[shown], y[shown], error[shown]
        right.plot(y, 1 / x, color=colour)
        right.fill_between(
            y, 1 / (x + error), 1 / (x - error), color=colour, alpha=0.25, linewidth=0
        )
    left.plot([0, 1], [0, 1], ":", color="grey", linewidth=1)
    left.set(
        xlim=(0, 1), ylim=(0, 1.02), xlabel="Background efficiency", ylabel="Signal efficiency"
    )
    left.legend(loc="lower right", frameon=False)
    right.set(xlim=(0, 1), yscale="log", xlabel="Signal efficiency", ylabel="Background rejection")
    right.set_ylim(bottom=1)
    return figure


def score_shapes(
    test: Mapping[str, Distribution], train: Mapping[str, Distribution], name: str = "Score"
) -> Figure:
    """Each class's score on test events, under that on training events: the overtraining check.

    Args:
        test: For each class, its scores, weights and perhaps the event of each.
        train: The same for the training events.
        name: The label of the score's axis.

    Example:
        >>> scores, weights = np.linspace(0, 1, 200), np.ones(200)
        >>> figure = score_shapes({"ttH": (scores, weights)}, {"ttH": (scores**0.9, weights)})
    """
    figure, (axes,) = panels()
    for number, label in enumerate(dict.fromkeys([*test, *train])):
        text, colour = verbatim(label, 18), f"C{number}"
        if label in test:
            filled = shape(test[label][0], SCORE_EDGES, *test[label][1:])
            draw(axes, filled, histtype="fill", alpha=0.4, color=colour, label=f"{text}, test")
        if label in train:
            points = shape(train[label][0], SCORE_EDGES, *train[label][1:])
            draw(
                axes,
                points,
                histtype="errorbar",
                errors=True,
                color=colour,
                label=f"{text}, training",
            )
    axes.set(xlim=(0, 1), xlabel=verbatim(name), ylabel="Fraction of events")
    legend(axes)
    return figure


def score_yields(
    backgrounds: Mapping[str, Distribution],
    signals: Mapping[str, Distribution],
    data: Array | Distribution | None = None,
    blind_from: float = 0.0,
    name: str = "Score",
    edges: Array | None = None,
) -> Figure:
    """The stacked backgrounds, the signals and the data, in bins of the score.

    Args:
        backgrounds: For each process, its scores, weights and perhaps their variances.
        signals: The same for the signals, which are drawn as lines.
        data: The scores of the data, or a pair of scores and counts.
        blind_from: Data is drawn only in the bins that lie wholly below this score.
        name: The label of the score's axis.
        edges: Bin edges on a logarithmic axis; by default, equal bins from 0 to 1.

    Example:
        >>> x, w = np.linspace(0, 1, 200), np.ones(200)
        >>> figure = score_yields({"tt": (x**2, w)}, {"ttH": (x, w / 10)}, x**2, blind_from=0.6)
    """
    figure, (axes,) = panels(data=data is not None and blind_from > 0)
    linear, edges = edges is None, SCORE_EDGES if edges is None else edges
    stack, lines = (
        largest({name: histogram(x, edges, *w) for name, (x, *w) in side.items()}, most, others)
        for side, most, others in ((backgrounds, 7, "Other"), (signals, 3, "Other signals"))
    )
    stack = dict(reversed(stack.items()))
    if stack:
        colours = FILLS[: len(stack)][::-1]
        draw(
            axes,
            list(stack.values()),
            stack=True,
            histtype="fill",
            color=colours,
            label=list(stack),
        )
        total = sum(h.values() for h in stack.values())
        error = np.sqrt(sum(np.asarray(h.variances()) for h in stack.values()))
        axes.stairs(total + error, edges, baseline=total - error, label="Stat. unc.", **BAND)
    for number, (label, line) in enumerate(lines.items()):
        draw(axes, line, errors=True, color=LINES[number], linewidth=2, label=label)
    if data is not None:
        from hist.intervals import poisson_interval  # brings in SciPy, which is slow to import

        visible = edges[edges <= blind_from]
        if len(visible) > 1:
            x, *w = data if isinstance(data, tuple) else (data,)
            counts = histogram(x, edges, *w).values()[: len(visible) - 1]
            filled, centres = counts > 0, (visible[1:] + visible[:-1]) / 2
            errors = np.abs(poisson_interval(counts[filled]) - counts[filled])
            axes.errorbar(
                centres[filled], counts[filled], errors, fmt="ko", ms=5, lw=1.3, label="Data"
            )
        if len(visible) < len(edges):
            start = visible.max(initial=edges[0])
            axes.axvspan(
                start,
                edges[-1],
                color="grey",
                alpha=0.12,
                linewidth=0,
                label="Data blinded",
                zorder=0,
            )
    axes.set_xscale("linear" if linear else "log")
    axes.set(xlim=(edges[0], edges[-1]), xlabel=verbatim(name), ylabel="Events")
    # A logarithmic axis would hide a bin that negative weights have taken below zero.
    if all(h.values().min() >= 0 for h in stack.values()):
        axes.set_yscale("log")
    legend(axes, 1.3 + 0.12 * max(len(stack) + len(lines) - 4, 0))
    return figure


def confusion(matrix: Sequence[Sequence[Estimate]], labels: Sequence[str]) -> Figure:
    """The share of each true class that goes to each predicted class.

    Args:
        matrix: The shares with their errors, a row for each true class.
        labels: The names of the classes.

    Example:
        >>> right, wrong = Estimate(0.9, 0.01), Estimate(0.1, 0.01)
        >>> figure = confusion([[right, wrong], [wrong, right]], ["b", "light"])
    """
    figure, (axes,) = panels(left=1.75, bottom=1.5 if len(labels) > 6 else 0.8)
    axes.pcolormesh([[cell.value for cell in row] for row in matrix], cmap="Blues", vmin=0, vmax=1)
    for true, row in enumerate(matrix if len(labels) <= 12 else []):
        for predicted, cell in enumerate(row):
            text, colour = f"{cell.value:.3f}\n± {cell.error:.3f}", "w" if cell.value > 0.6 else "k"
            size = min(15, 60 / len(labels))
            axes.text(
                predicted + 0.5, true + 0.5, text, ha="center", va="center", color=colour, size=size
            )
    ticks, names = np.arange(len(labels)) + 0.5, [verbatim(label, 12) for label in labels]
    size, many = min(14, 260 / len(labels)), len(labels) > 6
    axes.set_xticks(
        ticks, names, size=size if many else min(14, 70 / len(labels)), rotation=90 * many
    )
    axes.set_yticks(ticks, names, size=size)
    axes.tick_params(which="both", length=0)
    axes.set(xlabel="Predicted class", ylabel="True class", ylim=(len(labels), 0))
    return figure


def decision_boundary(
    score: Callable[[Array], Array],
    classes: Mapping[str, Array],
    names: Sequence[str],
    name: str = "Score",
) -> Figure:
    """The score over the plane of two inputs, with the events and the classes' borders.

    Args:
        score: A function from an array of [points, 2] to one of [points, outputs].
        classes: For each class, its events as [points, 2].
        names: The names of the two inputs.
        name: The label of the colour bar.

    Example:
        >>> points = np.random.default_rng(0).random((100, 2))
        >>> figure = decision_boundary(lambda x: x[:, :1], {"signal": points}, ["x", "y"])
    """
    figure, (axes,) = panels()
    x, y = (edges_for(column, 30) for column in np.concatenate(list(classes.values())).T)
    x, y = (np.linspace(edges[0], edges[-1], 80) for edges in (x, y))
    values = score(np.stack(np.meshgrid(x, y), -1).reshape(-1, 2)).T.reshape(-1, len(y), len(x))
    bounded = values.min() >= 0 and values.max() <= 1
    levels = np.linspace(0, 1, 11) if bounded else 10
    filled = axes.contourf(x, y, values[0], levels, cmap="RdBu", alpha=0.4)
    figure.colorbar(filled, shrink=0.85, label=verbatim(name))
    rivals = np.sort(values, axis=0)[-2] if len(values) > 1 else 0.5
    for own in values if bounded else ():
        margin = own - np.where(own >= values.max(0), rivals, values.max(0))
        if margin.min() < 0 < margin.max():
            axes.contour(x, y, margin, [0], colors="k", linewidths=1.5)
    for number, (label, points) in enumerate(classes.items()):
        axes.plot(*points.T, ".", color=f"C{number}", markersize=3, label=verbatim(label, 18))
    axes.set(xlim=x[[0, -1]], ylim=y[[0, -1]], xlabel=verbatim(names[0]), ylabel=verbatim(names[1]))
    axes.legend(loc="upper left", markerscale=3, frameon=True, framealpha=0.85)
    return figure
