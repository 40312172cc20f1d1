"""Figures of a scan."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure

from hepnn.plots.look import legend, panels, verbatim

Size = tuple[int, Sequence[float]]
"""A network's parameters, and each trial's loss."""


def loss_against_size(
    families: Mapping[str, Sequence[Size]], limit: float, chosen: tuple[int, float]
) -> Figure:
    figure, (axes,) = panels(size=(10.5 if len(families) > 6 else 7, 5.6))
    for number, (name, sizes) in enumerate(families.items()):
        ordered, colour = sorted(sizes, key=lambda size: size[0]), f"C{number}"
        x = [parameters for parameters, _ in ordered]
        low, middle, high = np.array([np.quantile(own, (0, 0.5, 1)) for _, own in ordered]).T
        marker = "os^Dv"[number // 6 % 5]
        label = verbatim(name, 30) if len(families) > 1 else "Median"
        axes.plot(x, middle, marker=marker, color=colour, label=label)
        axes.fill_between(x, low, high, color=colour, alpha=0.2, linewidth=0)
        for parameters, own in ordered:
            axes.plot([parameters] * len(own), own, ".", color=colour, markersize=4)
    axes.axhline(limit, color="grey", linestyle=":", linewidth=1.2, label="Tolerance")
    axes.plot(*chosen, "o", color="k", fillstyle="none", markersize=16, label="Chosen")
    losses = [loss for sizes in families.values() for _, own in sizes for loss in own]
    axes.set_xscale("log")
    axes.set_yscale("log" if max(losses) > 10 * min(losses) > 0 else "linear")
    axes.set(xlabel="Parameters", ylabel="Validation loss")
    columns = 4 if len(families) > 6 else 2
    legend(axes, 1.05 + 0.09 * -(-(len(families) + 2) // columns), ncols=columns, fontsize=11)
    return figure


def trial_curves(points: Mapping[str, Sequence[tuple[Sequence[float], Sequence[float]]]]) -> Figure:
    """For each point, each trial's epochs and losses."""
    columns = min(len(points), 4 if len(points) not in (5, 6, 9) else 3)
    size = (4.4, 3.6) if len(points) > 1 else (7, 5.6)
    figure, grid = panels(-(-len(points) // columns), columns, size)
    for axes, (name, trials) in zip(grid, points.items(), strict=False):
        values = np.concatenate([np.array(losses, float) for _, losses in trials])
        for epochs, losses in trials:
            axes.plot(epochs, np.array(losses, float), linewidth=1.2)
        axes.set_yscale("log" if np.nanmax(values) > 10 * np.nanmin(values) > 0 else "linear")
        axes.text(
            0.95, 0.93, verbatim(name, 30), transform=axes.transAxes, ha="right", va="top", size=12
        )
        axes.set_xlabel("Epoch", size=14)
        axes.minorticks_off()
    for axes in grid[len(points) :]:
        axes.remove()
    grid[0].set_ylabel("Validation loss", size=14)
    return figure
