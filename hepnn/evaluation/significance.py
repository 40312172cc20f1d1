"""Expected discovery significance, and the cut that maximises it."""

from typing import Any, NamedTuple

import numpy as np

from hepnn.core.columns import Array
from hepnn.evaluation.estimate import Estimate, as_weights, weighted_mean
from hepnn.evaluation.roc import roc_curve

FEWEST_EFFECTIVE_EVENTS = 10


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


class Cut(NamedTuple):
    threshold: float
    signal: Estimate
    background: Estimate
    significance: Estimate
    signal_efficiency: Estimate


def _optimum(signal: Array, scores: Array, weights: Array, uncertainty: float) -> float:
    if min(weights[signal].sum(), weights[~signal].sum()) <= 0:
        return -np.inf
    roc = roc_curve(signal, scores, weights)
    b = roc.background
    # Without a floor, the optimum sits where the simulated background happens to run out.
    trusted = (b.weight > 0) & (b.weight**2 >= FEWEST_EFFECTIVE_EVENTS * b.variance)
    merit = np.nan_to_num(asimov(roc.signal.weight, b.weight, uncertainty))
    return float(roc.thresholds[np.argmax(merit * trusted)]) if trusted.any() else -np.inf


def best_cut(is_signal: Any, scores: Any, weights: Any = None, uncertainty: float = 0.0) -> Cut:
    """The threshold is the best on all events. The yields come from cutting each half of the
    events at the other half's best threshold, so a lucky fluctuation can't inflate them."""
    signal, scores = np.asarray(is_signal) > 0, np.asarray(scores)
    w = as_weights(weights, len(scores))
    odd = np.arange(len(w)) % 2 == 1
    cuts = [_optimum(signal[half], scores[half], 2 * w[half], uncertainty) for half in (odd, ~odd)]
    passed = scores >= np.where(odd, cuts[1], cuts[0])
    s, b = (
        Estimate(float(x.sum()), float(np.sqrt(np.square(x).sum())))
        for x in (w[passed & signal], w[passed & ~signal])
    )
    z = float(asimov(s.value, b.value, uncertainty))
    by_signal = asimov(s.value + s.error / 100, b.value, uncertainty) - z
    by_background = asimov(s.value, b.value + b.error / 100, uncertainty) - z
    significance = Estimate(z, float(100 * np.hypot(by_signal, by_background)))
    threshold = max(_optimum(signal, scores, w, uncertainty), float(scores.min()))
    return Cut(threshold, s, b, significance, weighted_mean(passed[signal], w[signal]))
