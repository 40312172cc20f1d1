"""Figures of a fit's result."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from hepnn.plots.look import panels, verbatim


def ranking(parameters: Sequence[Mapping[str, Any]], data: bool) -> Figure:
    """The impacts on the signal strength, beside how far the fit has moved each parameter."""
    figure, (impacts, pulls) = panels(columns=2, size=(5.6, 5.6), left=2.9, data=data)
    places = np.arange(len(parameters))
    for number, (side, label) in enumerate((("up", "+1σ"), ("down", "−1σ"))):
        shifts = [own[f"impact_{side}"] for own in parameters]
        impacts.barh(places, shifts, 0.6, color=f"C{number}", alpha=0.85, label=label)
    reach = 1.1 * np.abs(impacts.get_xlim()).max()
    impacts.set(xlabel="Shift of μ", xlim=(-reach, reach))
    impacts.set_yticks(places, [verbatim(own["name"], 28) for own in parameters], size=12)
    impacts.legend(loc="lower right", frameon=False)
    pulls.axvspan(-1, 1, color="0.9", linewidth=0)
    for place, own in enumerate(parameters):
        if width := own["prefit_error"]:
            pull = (own["value"] - own["prefit"]) / width
            pulls.errorbar(pull, place, xerr=own["error"] / width, fmt="ko", ms=5, lw=1.3)
        else:
            text = f"{own['value']:.2f} ± {own['error']:.2f}"
            pulls.text(0, place, text, ha="center", va="center", size=12)
    reach = max(2.4, *np.abs(pulls.get_xlim()))
    pulls.set(xlabel="(θ − θ₀) / σ₀", xlim=(-reach, reach), yticks=[])
    for axes in (impacts, pulls):
        axes.set_ylim(max(len(places), 4) + 0.6, -0.7)
        axes.tick_params(axis="y", which="both", length=0)
        axes.xaxis.set_major_locator(MaxNLocator(4, symmetric=True))
    return figure


def limit(bands: Sequence[float], observed: float | None, name: str) -> Figure:
    """The expected limit with its bands, and the observed one."""
    figure, (axes,) = panels(size=(7, 4), left=0.5, data=observed is not None)
    axes.fill_betweenx(
        [0, 1], bands[0], bands[4], color="#85d1fb", linewidth=0, label="95% expected"
    )
    axes.fill_betweenx(
        [0, 1], bands[1], bands[3], color="#ffdf7f", linewidth=0, label="68% expected"
    )
    axes.plot([bands[2]] * 2, [0, 1], "k--", label="Median expected")
    if observed is not None:
        axes.plot([observed] * 2, [0, 1], "k-", label="Observed")
    axes.set(
        ylim=(-0.25, 2.1), yticks=[], xlabel=f"95% CL upper limit on μ of {verbatim(name, 18)}"
    )
    axes.set_xlim(left=0)
    axes.tick_params(axis="y", which="both", length=0)
    axes.legend(loc="upper center", ncols=2, frameon=False, reverse=True)
    return figure


def likelihood_scan(curves: Mapping[str, tuple[Any, Any]], data: bool) -> Figure:
    """−2 Δ ln L along the signal strength."""
    figure, (axes,) = panels(data=data)
    for label, (strengths, values) in curves.items():
        axes.plot(strengths, values, "k-" if label == "Observed" else "C0--", label=label)
    for level in (1, 4):
        axes.axhline(level, color="0.5", linewidth=1, linestyle=":")
    axes.set(xlabel="Signal strength μ", ylabel="−2 Δ ln L", ylim=(0, 8))
    axes.margins(x=0)
    axes.legend(loc="upper center", ncols=2, frameon=False)
    return figure
