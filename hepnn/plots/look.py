"""The style, the label and the histograms that all figures share."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import hist
import matplotlib
import mplhep
import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

from hepnn.core.columns import Array
from hepnn.evaluation.estimate import as_weights, binned_variances

_LABEL: ContextVar[tuple[str, str, str]] = ContextVar("label", default=("", "", ""))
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
    "savefig.bbox": "standard",
    "figure.autolayout": False,
}


@contextmanager
def style(
    experiment: str = "plain",
    text: str = "",
    luminosity: float | None = None,
    energy: float | None = None,
) -> Iterator[None]:
    """An experiment's style and label for the figures made inside; restored afterwards."""
    right = [f"{luminosity:g} fb$^{{-1}}$"] if luminosity else []
    right += [f"{energy:g} TeV"] if energy else []
    name = "" if experiment == "plain" else experiment
    token = _LABEL.set((name, verbatim(text), ", ".join(right)))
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
            _LABEL.reset(token)


def verbatim(text: str, length: int = 48) -> str:
    """A user's text as matplotlib will show it: not as mathematics, nor hidden from a legend."""
    short = text if len(text) <= length else f"{text[: length - 1]}…"
    return (" " * short.startswith("_") + short).replace("$", r"\$")


def panels(
    rows: int = 1, columns: int = 1, size: tuple[float, float] = (7, 5.6)
) -> tuple[Figure, list[Axes]]:
    """A labelled figure with fixed margins; fitting them would double the time to draw."""
    width, height = size[0] * columns, size[1] * rows
    figure = Figure(figsize=(width, height))
    FigureCanvasAgg(figure)
    margins = {
        "left": 1.1 / width,
        "right": 1 - 0.3 / width,
        "bottom": 0.8 / height,
        "top": 1 - 0.5 / height,
    }
    spacing = {"wspace": 1.2 / (size[0] - 1.2), "hspace": 0.85 / (size[1] - 0.95)}
    axes = list(figure.subplots(rows, columns, squeeze=False, gridspec_kw=margins | spacing).flat)
    name, text, right = _LABEL.get()
    above: Any = {"xytext": (0, 5), "textcoords": "offset points", "va": "baseline"}
    title = axes[0].annotate(
        name, (0, 1), xycoords="axes fraction", weight="bold", size=20, **above
    )
    if text:
        place: Any = {"xytext": (6 * bool(name), 5), "xycoords": (title, "axes fraction")}
        axes[0].annotate(text, (1, 1), style="italic", **above | place)
    axes[columns - 1].annotate(right, (1, 1), xycoords="axes fraction", ha="right", **above)
    return figure, axes


def edges_for(values: Array, bins: int = 40) -> Array:
    """Bins over the bulk of the values; one per value for small whole numbers."""
    finite = values[np.isfinite(values)][:: len(values) // 200_000 + 1]
    low, high = map(float, np.quantile(finite, [0.002, 0.998])) if len(finite) else (0, 1)
    if high - low < bins and (finite == np.rint(finite)).all():
        return np.arange(np.floor(low) - 0.5, np.ceil(high) + 1)
    pad = max(abs(low), 1e-30) * 1e-3 if high - low < 1e-5 * abs(low) or high == low else 0
    return np.linspace(low - pad, high + pad, bins + 1)


def histogram(
    values: Any, edges: Any, weights: Any = None, variances: Any = None, events: Any = None
) -> "hist.Hist[Any]":
    """Signed weights with their variance. Values past the ends go into the outer bins. Rows with
    equal `events` fluctuate together."""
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
