"""Figures of a regressed quantity."""

import hist
import numpy as np
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure

from hepnn.core.columns import Array
from hepnn.evaluation.regression import COVERAGE, residual_summary
from hepnn.features.kinematics import delta_phi
from hepnn.plots.look import draw, edges_for, histogram, legend, panels, verbatim


def residuals(
    truth: Array,
    predicted: Array,
    weights: Array,
    name: str,
    events: Array | None = None,
    periodic: bool = False,
) -> Figure:
    """Predicted against true, the residuals, and their profile along the true value.

    Args:
        truth: The true values.
        predicted: The predicted values.
        weights: Each value's weight.
        name: The quantity's name.
        events: Each value's event. Values of one event fluctuate together.
        periodic: Whether it is an angle, whose residuals are wrapped into [−π, π].

    Example:
        >>> pt = np.linspace(20, 200, 500)
        >>> figure = residuals(pt, pt + np.sin(pt), np.ones(500), "pt")
    """
    figure, (plane, spread, profile) = panels(columns=3, size=(5.4, 5))
    label, residual = (
        verbatim(name, 20),
        delta_phi(predicted, truth) if periodic else predicted - truth,
    )
    edges = edges_for(truth, 60)
    axes = [hist.axis.Variable(edges, flow=False) for _ in range(2)]
    counts = hist.Hist(*axes).fill(truth, predicted, weight=weights).values().T
    if (counts > 0).any():
        positive = np.ma.masked_less_equal(counts, 0)
        plane.pcolormesh(edges, edges, positive, norm=LogNorm(), cmap="viridis", rasterized=True)
    plane.set(xlabel=f"True {label}", ylabel=f"Predicted {label}")

    draw(
        spread,
        histogram(residual, edges_for(residual, 50), weights, events=events),
        errors=True,
        linewidth=2,
    )
    spread.set(xlabel="Predicted − true", ylabel="Events")

    edges = edges_for(truth, 20)
    centres, bins = (edges[1:] + edges[:-1]) / 2, np.digitize(truth, edges) - 1
    parts = [bins == k for k in range(len(centres))]
    summaries = [
        residual_summary(
            0,
            residual[part],
            weights[part],
            events=None if events is None else events[part],
        )
        for part in parts
    ]
    bias, error = np.array([summary["bias"] for summary in summaries]).T
    width = np.array([summary["resolution"].value for summary in summaries])
    profile.fill_between(
        centres, bias - width, bias + width, alpha=0.25, linewidth=0, label="Resolution"
    )
    profile.errorbar(centres, bias, error, fmt="o", markersize=4, color="C0", label="Bias")
    profile.axhline(0, color="grey", linewidth=1, linestyle=":")
    profile.set(xlabel=f"True {label}", ylabel="Predicted − true")
    profile.legend(loc="upper center", ncols=2, frameon=False)
    profile.margins(y=0.2)
    return figure


def pulls(
    values: Array, weights: Array, coverage: Array, name: str, events: Array | None = None
) -> Figure:
    """The pulls beside a Gaussian, and the share of them within ±1 along σ.

    Args:
        values: Each (predicted − true) / σ.
        weights: Each value's weight.
        coverage: For some bins of σ: its median, the share, and the share's error.
        name: The quantity's name.
        events: Each value's event. Values of one event fluctuate together.

    Example:
        >>> values = np.random.default_rng(0).normal(size=500)
        >>> figure = pulls(values, np.ones(500), np.array([[2.0, 0.67, 0.02]]), "pt")
    """
    figure, (spread, along) = panels(columns=2)
    edges, x = np.linspace(-5, 5, 51), np.linspace(-5, 5, 200)
    filled = histogram(values, edges, weights, events=events)
    draw(spread, filled, errors=True, linewidth=2, label=verbatim(name, 20))
    height = weights.sum() * (edges[1] - edges[0]) / np.sqrt(2 * np.pi)
    spread.plot(x, height * np.exp(-(x**2) / 2), "--", label="Unit Gaussian")
    spread.set(xlabel="(Predicted − true) / σ", ylabel="Events", xlim=(-5, 5))
    legend(spread, headroom=1.15)
    along.axhline(COVERAGE, color="grey", linewidth=1, linestyle=":")
    along.errorbar(coverage[:, 0], coverage[:, 1], coverage[:, 2], fmt="o")
    along.set(xlabel=f"σ of {verbatim(name, 20)}", ylabel="Share within ±σ")
    if np.nanmax(coverage[:, 0]) > 30 * np.nanmin(coverage[:, 0]):
        along.set_xscale("log")
    along.set_ylim(
        np.nanmin([0.5, *coverage[:, 1]]) - 0.02, np.nanmax([0.85, *coverage[:, 1]]) + 0.02
    )
    return figure
