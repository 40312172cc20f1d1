"""Expected discovery significance, and the cut that maximises it."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from hepnn.core.columns import Array
from hepnn.evaluation.estimate import Estimate, as_variances, as_weights, weighted_mean
from hepnn.evaluation.roc import roc_curve

FEWEST_EFFECTIVE_EVENTS = 10
Merit = Callable[[Any, Any], Any]


def asimov(signal: Any, background: Any, uncertainty: float = 0.0) -> Any:
    """The median significance of a count, with a relative `uncertainty` on the background."""
    s, b = np.asarray(signal, np.float64), np.asarray(background, np.float64)
    with np.errstate(all="ignore"):
        if uncertainty == 0:
            half = (s + b) * np.log1p(s / b) - s
        else:
            v = (uncertainty * b) ** 2
            first = (s + b) * np.log1p(s * b / (b * b + (s + b) * v))
            half = first - b * b / v * np.log1p(v * s / (b * (b + v)))
        return np.where(b > 0, np.sign(s) * np.sqrt(2 * np.maximum(half, 0)), np.nan)


def ams(signal: Any, background: Any, regularisation: float = 10.0) -> Any:
    """The HiggsML challenge's approximate median significance."""
    return asimov(signal, np.asarray(background, np.float64) + regularisation)


class Cut(NamedTuple):
    threshold: float
    signal: Estimate
    background: Estimate
    significance: Estimate
    signal_efficiency: Estimate


def _optimum(merit: Merit, signal: Array, scores: Array, weights: Array, variances: Array) -> float:
    if min(weights[signal].sum(), weights[~signal].sum()) <= 0:
        return -np.inf
    roc = roc_curve(signal, scores, weights, variances)
    b = roc.background
    # Without a floor, the optimum sits where the simulated background happens to run out.
    trusted = (b.weight > 0) & (b.weight**2 >= FEWEST_EFFECTIVE_EVENTS * b.variance)
    values = np.nan_to_num(merit(roc.signal.weight, b.weight))
    return float(roc.thresholds[np.argmax(values * trusted)]) if trusted.any() else -np.inf


def best_cut(
    is_signal: Any,
    scores: Any,
    weights: Any = None,
    uncertainty: float = 0.0,
    *,
    merit: Merit | None = None,
    variances: Any = None,
    halves: Any = None,
) -> Cut:
    """The threshold is the best on all events. The yields come from cutting each half of the
    events at the other half's best threshold, so a lucky fluctuation can't inflate them.

    `merit`, such as `ams`, replaces the Asimov significance. `halves` is a mask; by default the
    events alternate.
    """
    signal, scores = np.asarray(is_signal) > 0, np.asarray(scores)
    w = as_weights(weights, len(scores))
    v, merit = as_variances(variances, w), merit or partial(asimov, uncertainty=uncertainty)
    odd = np.arange(len(w)) % 2 == 1 if halves is None else np.asarray(halves) > 0
    cuts = [_optimum(merit, signal[h], scores[h], 2 * w[h], 4 * v[h]) for h in (odd, ~odd)]
    passed = scores >= np.where(odd, cuts[1], cuts[0])
    s, b = (
        Estimate(float(w[mask].sum()), float(np.sqrt(v[mask].sum())))
        for mask in (passed & signal, passed & ~signal)
    )
    z = float(merit(s.value, b.value))
    by_signal = merit(s.value + s.error / 100, b.value) - z
    by_background = merit(s.value, b.value + b.error / 100) - z
    significance = Estimate(z, float(100 * np.hypot(by_signal, by_background)))
    threshold = max(_optimum(merit, signal, scores, w, v), float(scores.min()))
    efficiency = weighted_mean(passed[signal], w[signal], v[signal])
    return Cut(threshold, s, b, significance, efficiency)
