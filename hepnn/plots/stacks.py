"""Data against stacked simulation, and each variation against its nominal."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from hepnn.core.columns import Array
from hepnn.plots.look import panels, small_panels, verbatim

MOST_STACKED, MOST_LINES = 8, 3
BAND: Any = {"fill": False, "hatch": "////", "edgecolor": "0.35", "linewidth": 0}
POINTS: Any = {"fmt": "ko", "ms": 5, "lw": 1.3}
LINES = ("#e42536", "#1845fb", "#228833")
FILLS = ("#3f90da", "#ffa90e", "#94a4a2", "#832db6", "#a96b59", "#e76300", "#b9ac70", "#92dadd")


@dataclass
class Stack:
    """The content of one plot. All arrays but the edges have an entry for each bin.

    Attributes:
        stacked: The prediction for the data that is shown, by process.
        error: That of their sum.
        lines: Processes that are drawn apart, such as a signal.
        blinded: The prediction for the data that is hidden.
        variance: That of weighted data. Without it, the data gets Poisson intervals.
        band: What the legend calls the error.
        points: What it calls the data.
        on_top: Those of the stacked processes that are signal.

    Example:
        >>> stack = Stack(np.array([0, 1]), {"tt": np.ones(1), "W": np.ones(1)}, np.ones(1))
        >>> stack.total
        array([2.])
    """

    edges: Array
    stacked: Mapping[str, Array]
    error: Array
    lines: Mapping[str, Array] = field(default_factory=dict)
    blinded: Array | None = None
    data: Array | None = None
    variance: Array | None = None
    band: str = "Stat. unc."
    points: str = "Data"
    on_top: Collection[str] = ()

    @property
    def total(self) -> Array:
        return sum(self.stacked.values(), np.zeros(len(self.error)))


def largest(processes: Mapping[str, Any], most: int, others: str = "Other") -> dict[str, Any]:
    """Arrays or histograms by their labels, the largest first. Past `most`, the rest are summed."""

    def size(name: str) -> float:
        own = processes[name]
        return float((own if isinstance(own, np.ndarray) else own.values()).sum())

    names, shown = sorted(processes, key=size, reverse=True), dict[str, Any]()
    for place, name in enumerate(names):
        label = verbatim(name, 18) if len(names) <= most or place < most - 1 else others
        shown[label] = shown[label] + processes[name] if label in shown else processes[name]
    return shown


def data_against_stack(stack: Stack, name: str, note: str = "", log: bool | None = None) -> Figure:
    """The stack and the data, above their ratio.

    Args:
        stack: The histograms.
        name: The variable. Bins of very different widths are drawn equally wide.
        note: Some words inside the frame, such as the region.
        log: Whether the events' axis is logarithmic. Default: if they span a factor of 300.

    Example:
        >>> counts = np.array([90.0, 10.0])
        >>> stack = Stack(np.array([0, 0.5, 1]), {"ttbar": counts}, counts / 20, data=counts + 3)
        >>> figure = data_against_stack(stack, "Score")
    """
    figure, (axes,) = panels(size=(7, 6.8), bottom=1.0, data=stack.data is not None)
    left, bottom, width, height = axes.get_position().bounds
    axes.set_position((left, bottom + 0.27 * height, width, 0.73 * height))
    ratio = figure.add_axes((left, bottom, width, 0.245 * height), sharex=axes)
    axes.tick_params(labelbottom=False)
    edges, total = _drawn_edges(ratio, stack.edges), stack.total
    below = largest({n: x for n, x in stack.stacked.items() if n not in stack.on_top}, MOST_STACKED)
    above = largest({n: stack.stacked[n] for n in stack.on_top}, MOST_LINES, "Other signals")
    layers = [*zip(above.items(), LINES, strict=False), *zip(below.items(), FILLS, strict=False)]
    base, handles = np.zeros(len(total)), list[Any]()
    for (label, values), colour in reversed(layers):
        handles.insert(
            0,
            axes.stairs(base + values, edges, baseline=base, fill=True, color=colour, label=label),
        )
        base = base + values
    if stack.blinded is not None and stack.blinded.any():
        base = total + stack.blinded
        handles.append(
            axes.stairs(base, edges, baseline=total, fill=True, color="0.88", label="Blinded")
        )
    lines = largest(stack.lines, MOST_LINES, "Other signals")
    for (label, values), colour in zip(lines.items(), LINES, strict=False):
        handles.append(axes.stairs(values, edges, color=colour, linewidth=2, label=label))
    handles.append(
        axes.stairs(
            total + stack.error, edges, baseline=total - stack.error, label=stack.band, **BAND
        )
    )
    known = np.where(total > 0, total, np.nan)
    spread = np.nan_to_num(stack.error / known)
    ratio.stairs(1 + spread, edges, baseline=1 - spread, **BAND)
    ratio.axhline(1, color="0.35", linewidth=1)
    tops, reach = [base + stack.error, *lines.values()], [0.2, *spread]
    if stack.data is not None:
        shown = (total != 0) | (stack.data != 0)
        centres, data = ((edges[1:] + edges[:-1]) / 2)[shown], stack.data[shown]
        errors = _errors(stack)[:, shown]
        handles.insert(0, axes.errorbar(centres, data, errors, label=stack.points, **POINTS))
        ratio.errorbar(centres, data / known[shown], errors / known[shown], **POINTS)
        tops.append(data + errors[1])
        reach += [*(np.abs(data - known[shown]) + errors[0]) / known[shown]]
    highest, filled = max(np.concatenate(tops).max(), 1e-9), base[base > 0]
    wide = len(filled) > 1 and highest > 300 * np.quantile(filled, 0.15)
    # The legend takes the top of the frame. A logarithmic axis would hide a negative bin.
    share = 0.86 - 0.068 * (-(-len(handles) // 2)) * (1 if len(handles) < 9 else 0.8)
    if (wide if log is None else log) and len(filled) and base.min() >= 0:
        lowest = max(min(filled.min(), highest / 30), highest * 1e-7) / 3
        axes.set(yscale="log", ylim=(lowest, lowest * (highest / lowest) ** (1 / share)))
    else:
        axes.set_ylim(min(0, 1.1 * base.min()), highest / share)
    axes.set(
        xlim=edges[[0, -1]], ylabel="Events" if edges is stack.edges else "Events per unequal bin"
    )
    size = 13 if len(handles) < 9 else 11
    axes.legend(
        handles=handles,
        loc="upper center",
        ncols=2,
        frameon=False,
        fontsize=size,
        title=note or None,
        title_fontsize=12,
    )
    half = min(1.25 * np.nanquantile(reach, 0.9) + 0.05, 1.9)
    ratio.set(xlabel=verbatim(name), ylim=(max(1 - half, 0), 1 + half))
    ratio.set_ylabel(
        f"{stack.points} / pred." if stack.data is not None else "Rel. unc.", loc="center", size=14
    )
    return figure


def _drawn_edges(axes: Axes, edges: Array) -> Array:
    if np.diff(edges).max() < 4 * np.diff(edges).min():
        return edges
    places = np.arange(len(edges))
    shown = places[:: len(edges) // 16 + 1]
    axes.set_xticks(
        shown, [f"{edge:.7g}" for edge in edges[shown]], size=10, rotation=40, ha="right"
    )
    axes.set_xticks([], minor=True)
    return places


def _errors(stack: Stack) -> Array:
    """[below and above, bin]."""
    from hist.intervals import poisson_interval  # brings in SciPy, which is slow to import

    assert stack.data is not None
    if stack.variance is not None:
        return np.sqrt([stack.variance, stack.variance])
    return np.asarray(np.abs(np.nan_to_num(poisson_interval(stack.data)) - stack.data))


def variation_ratios(edges: Array, ratios: Mapping[str, Mapping[str, Array]], name: str) -> Figure:
    """A panel for each parameter, with its sides over the nominal.

    Args:
        edges: The bin edges.
        ratios: For each parameter and then each process, the ratios as [up and down, bin].
        name: The variable.

    Example:
        >>> sides = np.array([[1.02, 1.1], [0.98, 0.9]])
        >>> figure = variation_ratios(np.array([0, 0.5, 1]), {"JES": {"ttbar": sides}}, "Score")
    """
    figure, grid = small_panels(len(ratios))
    uneven = np.diff(edges).max() > 4 * np.diff(edges).min()
    x = np.arange(len(edges)) + 0.5 if uneven else edges
    for axes, (parameter, own) in zip(grid, ratios.items(), strict=True):
        for number, (label, (up, down)) in enumerate(own.items()):
            axes.stairs(up, x, baseline=None, color=f"C{number}", linewidth=1.8, label=label)
            axes.stairs(down, x, baseline=None, color=f"C{number}", linewidth=1.8, linestyle="--")
        axes.axhline(1, color="0.35", linewidth=1)
        axes.margins(x=0, y=0.5)
        axes.legend(
            title=verbatim(parameter, 24),
            loc="upper center",
            ncols=2,
            frameon=False,
            fontsize=10,
            title_fontsize=12,
        )
        axes.set_xlabel(f"{verbatim(name, 22)}{', bin' * bool(uneven)}", size=14)
    grid[0].set_ylabel("Varied / nominal", size=14)
    return figure
