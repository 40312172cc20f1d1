"""How a small network's output follows its input."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from hepnn.plots.look import panels, verbatim


def profiles_figure(points: Mapping[str, Sequence[Mapping[str, Any]]]) -> Figure:
    """Each trial has `x`, `output`, `residual`, `spread`, `input_name` and `output_name`."""
    figure, grid = panels(2, len(points), (4.8 if len(points) > 1 else 7, 3.8))
    for above, below, (name, trials) in zip(
        grid, grid[len(points) :], points.items(), strict=False
    ):
        first = trials[0]
        above.plot(first["x"], first["output"])
        above.text(0.5, 0.93, verbatim(name, 26), transform=above.transAxes, ha="center", va="top")
        for number, trial in enumerate(trials):
            mean, spread = np.array(trial["residual"]), np.array(trial["spread"])
            below.plot(trial["x"], mean, color=f"C{number}", linewidth=1)
            below.fill_between(
                trial["x"], mean - spread, mean + spread, color=f"C{number}", alpha=0.2, linewidth=0
            )
        below.set_xlabel(verbatim(first["input_name"], 24), size=14)
    grid[0].set_ylabel(f"Predicted {verbatim(first['output_name'], 14)}", size=14)
    grid[len(points)].set_ylabel("Predicted − true", size=14)
    return figure
