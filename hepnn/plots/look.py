"""The style, the label and the histograms that all figures share."""

import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple

import hist
import matplotlib
import mplhep
import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

from hepnn.core.columns import Array
from hepnn.evaluation.estimate import as_weights, binned_variances


class _Labels(NamedTuple):
    with_data: Mapping[str, Any]
    without_data: Mapping[str, Any]
    names: Mapping[str, str]


_NO_LABELS = _Labels({}, {}, {})
_LABELS = ContextVar("labels", default=_NO_LABELS)
_STYLES = {"plain": "ROOT", "LHCb": "LHCb2"}
_SIZES: Any = {
    "font.size": 15,
    "axes.labelsize": 17,
    "axes.titlesize": 15,
    "xtick.labelsize": 14,
    "ytick.labelsize": 14,
    "legend.fontsize": 13,
    "lines.linewidth": 2,
    "axes.linewidth": 1.3,
    "xtick.major.size": 8,
    "ytick.major.size": 8,
    "xtick.minor.size": 4,
    "ytick.minor.size": 4,
    "axes.formatter.use_mathtext": False,
    "axes.formatter.limits": (-5, 6),
    "savefig.bbox": "standard",
    "figure.autolayout": False,
}


@contextmanager
def style(
    experiment: str = "plain",
    text: str = "",
    luminosity: float | None = None,
    energy: float | None = None,
    labels: Mapping[str, str] | None = None,
    simulation: bool = False,
) -> Iterator[None]:
    """An experiment's style and label for the figures made inside; restored afterwards.

    Args:
        experiment: `plain`, `ATLAS`, `CMS`, `LHCb`, `ALICE` or `DUNE`.
        text: What follows the experiment's name. It is shown as typed.
        luminosity: The integrated luminosity in fb⁻¹, or None to show none.
        energy: The centre-of-mass energy in TeV, or None to show none.
        labels: What to show in place of some names. Only these are read as mathtext.
        simulation: Whether the figures without data say so.

    Example:
        >>> from hepnn import plots
        >>> with plots.style("CMS", "Preliminary", luminosity=59.7, energy=13):
        ...     figure = plots.losses([([1, 2], [0.7, 0.5], [0.7, 0.6], 1)])
    """
    label = {
        "exp": "" if experiment == "plain" else experiment,
        "llabel": verbatim(text),
        "lumi": f"{luminosity:g}" if luminosity else None,
        "com": f"{energy:g}" if energy else None,
    }
    said = simulation and "simulation" not in text.lower()
    simulated = label | {"llabel": f"{'Simulation ' * said}{verbatim(text)}".strip()}
    token = _LABELS.set(_Labels(label, simulated, labels or {}))
    with matplotlib.rc_context():
        matplotlib.rcdefaults()
        matplotlib.rcParams.update(getattr(mplhep.style, _STYLES.get(experiment, experiment)))
        matplotlib.rcParams.update(_SIZES)
        # The first font that exists, then one with every glyph; a list of absent ones is slow.
        matplotlib.rcParams["font.family"] = [*matplotlib.rcParams["font.family"], "DejaVu Sans"]
        matplotlib.rcParams["axes.prop_cycle"] = mplhep.style.CMS["axes.prop_cycle"]
        try:
            yield
        finally:
            _LABELS.reset(token)


def verbatim(text: str, length: int = 48) -> str:
    """A user's text as matplotlib will show it: not as mathematics, nor hidden from a legend.
    A name that the style has a label for gets that. A long one loses its middle, since
    its end often tells it from others."""
    if text in (labels := _LABELS.get().names):
        return labels[text]
    ending = (length - 1) // 2
    short = (
        text
        if len(text) <= length
        else f"{text[: length - 1 - ending]}…{text[len(text) - ending :]}"
    )
    return (" " * short.startswith("_") + short).replace("$", r"\$")


def panels(
    rows: int = 1,
    columns: int = 1,
    size: tuple[float, float] = (7, 5.6),
    left: float = 1.1,
    bottom: float = 0.8,
    data: bool = False,
) -> tuple[Figure, list[Axes]]:
    """A labelled figure with fixed margins in inches; fitting them doubles the time to draw."""
    width, height = size[0] * columns, size[1] * rows
    figure = Figure(figsize=(width, height))
    FigureCanvasAgg(figure)
    margins = {
        "left": left / width,
        "right": 1 - 0.3 / width,
        "bottom": bottom / height,
        "top": 1 - 0.5 / height,
    }
    spacing = {"wspace": 1.2 / (size[0] - 1.2), "hspace": 0.85 / (size[1] - 0.95)}
    axes = list(figure.subplots(rows, columns, squeeze=False, gridspec_kw=margins | spacing).flat)
    label = _LABELS.get().with_data if data else _LABELS.get().without_data
    if any(label.values()):
        axes[0].yaxis.get_offset_text().set(ha="right", x=-0.01)  # a 1e6 would lie under the label
        _draw_label(figure, label, **margins)
    return figure, axes


def small_panels(count: int, data: bool = False) -> tuple[Figure, list[Axes]]:
    """In rows of up to four."""
    columns = min(count, 4 if count not in (5, 6) else 3)
    figure, grid = panels(-(-count // columns), columns, size=(4.2, 3.6), data=data)
    for axes in grid[count:]:
        axes.remove()
    for axes in grid[:count]:
        axes.minorticks_off()
        axes.locator_params(nbins=4)
    return figure, grid[:count]


def _draw_label(figure: Figure, label: Mapping[str, Any], **margins: float) -> None:
    """On an unseen frame around all panels, which a colour bar doesn't move."""
    left, bottom = margins["left"], margins["bottom"]
    frame = figure.add_axes((left, bottom, margins["right"] - left, margins["top"] - bottom))
    frame.set_axis_off()
    # A long label shrinks to fit. A letter is up to 0.6 of the font size wide.
    letters = 2 * len(label["exp"]) + sum(len(label[k] or "") for k in ("llabel", "lumi", "com"))
    size = min(15, 72 * frame.bbox.width / figure.dpi / (0.6 * (letters + 12)))
    write = getattr(mplhep, label["exp"].lower()).label if label["exp"] else mplhep.label.exp_label
    fonts = {"fontsize": size, "fontname": matplotlib.rcParams["font.family"]}
    figure.set_visible(False)  # or mplhep draws every panel, to measure its text
    write(ax=frame, loc=0, rlabel=None, scilocator_adjust=False, **fonts, **label)
    figure.set_visible(True)


def require_mathtext(label: str) -> None:
    """Raises a ValueError for one that couldn't be drawn."""
    from matplotlib.text import Text

    (figure := Figure()).add_artist(text := Text(text=label))
    FigureCanvasAgg(figure)
    with warnings.catch_warnings(action="ignore"):
        text.get_window_extent()


def edges_for(values: Array, bins: int = 40) -> Array:
    """Bins over the bulk of the values; one per value for small whole numbers."""
    finite = values[np.isfinite(values)][:: len(values) // 200_000 + 1]
    low, high = map(float, np.quantile(finite, [0.002, 0.998])) if len(finite) else (0, 1)
    if high - low < bins and (finite == np.rint(finite)).all():
        return np.arange(np.floor(low) - 0.5, np.ceil(high) + 1)
    rounding = 1e-12 if finite.dtype == np.float64 else 1e-5
    pad = max(abs(low), 1e-30) * 1e-3 if high - low < rounding * abs(low) or high == low else 0
    return np.linspace(low - pad, high + pad, bins + 1)


def histogram(
    values: Any, edges: Any, weights: Any = None, variances: Any = None, events: Any = None
) -> "hist.Hist[Any]":
    """A histogram of signed weights with their variance. Values past the ends go in the outer bins.

    Args:
        values: The quantity to bin. NaN is left out.
        edges: The bin edges.
        weights: Each value's weight; 1 by default.
        variances: Each value's variance, if it stands for several events; by default weight².
        events: Each value's event. Values of one event fluctuate together.

    Example:
        >>> filled = histogram([0.2, 0.4, 7.0], [0, 0.5, 1], weights=[2, -1, 3])
        >>> filled.values().tolist(), filled.variances().tolist()
        ([1.0, 3.0], [5.0, 9.0])
    """
    x = np.asarray(values, np.float64)
    known = ~np.isnan(x)
    inside = np.clip(x[known], edges[0], np.nextafter(edges[-1], -np.inf))
    filled = hist.Hist(hist.axis.Variable(edges, flow=False), storage=hist.storage.Weight())
    filled.fill(inside, weight=as_weights(weights, len(x))[known])
    if events is not None:
        bins = np.where(known, np.digitize(x, edges[1:-1]), len(edges))
        variances = binned_variances(as_weights(weights, len(x)), np.asarray(events), bins)
    if variances is not None:  # each value stands for several events
        view: Any = filled.view()
        view["variance"] = np.maximum(histogram(values, edges, variances).values(), 0)
    return filled


def shape(values: Any, edges: Any, weights: Any = None, events: Any = None) -> "hist.Hist[Any]":
    """A histogram that sums to one."""
    filled = histogram(values, edges, weights, events=events)
    total = filled.values().sum()
    return filled / total if total > 0 else filled


def draw(axes: Axes, histograms: Any, **options: Any) -> None:
    """Errors are √Σw², which stays meaningful for negative weights."""
    if options.pop("errors", False):
        options["yerr"] = np.sqrt(histograms.variances())
    mplhep.histplot(histograms, ax=axes, flow="none", **{"yerr": False} | options)


def legend(axes: Axes, headroom: float = 1.3, **options: Any) -> None:
    low, high = axes.get_ylim()
    log = axes.get_yscale() == "log"
    axes.set_ylim(low, low * (high / low) ** headroom if log else low + (high - low) * headroom)
    axes.legend(
        **{"loc": "upper center", "ncols": 2, "frameon": False, "columnspacing": 1} | options
    )
