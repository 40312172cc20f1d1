"""Expected discovery significance, and the cut that maximises it."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from hepnn.evaluation.estimate import Estimate, as_weights, error_of_sum
from hepnn.evaluation.roc import Roc, roc_curve

FEWEST_EFFECTIVE_EVENTS = 10
SHAKES = 100
Merit = Callable[[Any, Any], Any]


def asimov(signal: Any, background: Any, uncertainty: Any = 0.0) -> Any:
    """The median significance of a count, with a relative `uncertainty` on the background."""
    s, b = np.asarray(signal, np.float64), np.asarray(background, np.float64)
    with np.errstate(all="ignore"):
        if not np.any(np.nan_to_num(uncertainty)):
            half = (s + b) * np.log1p(s / b) - s
        else:
            v = (uncertainty * b) ** 2
            first = (s + b) * np.log1p(s * b / (b * b + (s + b) * v))
            half = first - b * b / v * np.log1p(v * s / (b * (b + v)))
        return np.where(b > 0, np.sign(s) * np.sqrt(2 * np.maximum(half, 0)), np.nan)


def ams(
    signal: Any, background: Any, regularisation: float = 10.0, uncertainty: float = 0.0
) -> Any:
    """The HiggsML challenge's approximate median significance. The relative `uncertainty` is of
    the background itself, without the events that regularise it."""
    b = np.asarray(background, np.float64)
    with np.errstate(all="ignore"):
        return asimov(signal, b + regularisation, uncertainty * b / (b + regularisation))


class Cut(NamedTuple):
    threshold: float
    signal: Estimate
    background: Estimate
    significance: Estimate
    signal_efficiency: Estimate


def _optimum(merit: Merit, roc: Roc) -> int:
    """The point of the curve. The highest one would be where the events happen to fluctuate
    upward, and overstate the significance by about its error. So the curve is shaken within its
    errors, and the places of the maxima are averaged."""
    points = roc.spread_points(1500)
    signal, background = roc.signal.at(points), roc.background.at(points)
    # Without a floor, the optimum sits where the simulated background happens to run out.
    trusted = background.weight > np.sqrt(FEWEST_EFFECTIVE_EVENTS * background.variance.clip(min=0))
    if not trusted.any():
        return int(points[-1])
    noise = np.random.default_rng(0).normal(size=(2, SHAKES, len(points)))
    s, b = (
        side.weight + np.cumsum(draws * np.sqrt(np.diff(side.variance, prepend=0).clip(min=0)), 1)
        for side, draws in zip((signal, background), noise, strict=True)
    )
    places = np.argmax(np.where(trusted, np.nan_to_num(merit(s, b)), -np.inf), axis=1)
    # The mean of two distant maxima may lie in a valley, so it moves to the nearest fair point.
    values = np.nan_to_num(merit(signal.weight, background.weight))
    allowed = np.flatnonzero(trusted & (values >= np.quantile(values[places], 0.1)))
    return int(points[allowed[np.argmin(np.abs(allowed - places.mean()))]])


def best_cut(
    is_signal: Any,
    scores: Any,
    weights: Any = None,
    uncertainty: float = 0.0,
    *,
    merit: Merit | None = None,
    variances: Any = None,
    events: Any = None,
    held_out: float = 1.0,
    leeway: float = 0.45,
) -> Cut:
    """The yields and the significance are those of the rows with `scores >= threshold`.

    `merit`, such as `ams`, replaces the Asimov significance. If the weights were scaled up to
    the total of more events, `held_out` is the share that these are; it is 0 if the totals are
    assumed. `leeway` is that of `Roc.short_cut`.
    """
    signal, scores = np.asarray(is_signal) > 0, np.asarray(scores)
    w, merit = as_weights(weights, len(scores)), merit or partial(asimov, uncertainty=uncertainty)
    roc = roc_curve(signal, scores, w, variances, events)
    point = _optimum(merit, roc)
    passed, sides = scores >= roc.thresholds[point], (roc.signal, roc.background)
    # How much each row moves its class's yield. What is known of the total doesn't fluctuate.
    pulls = [
        (passed - (1 - np.sqrt(held_out)) * side.efficiency[point]) * own
        for side, own in zip(sides, (signal, ~signal), strict=True)
    ]
    s, b = (
        Estimate(float(side.weight[point]), error_of_sum(own, w, variances, events))
        for side, own in zip(sides, pulls, strict=True)
    )
    z = float(merit(s.value, b.value))
    by_signal = (merit(s.value * 1.001, b.value) - z) / (0.001 * s.value or 1)
    by_background = (merit(s.value, b.value * 1.001) - z) / (0.001 * b.value or 1)
    error = error_of_sum(by_signal * pulls[0] + by_background * pulls[1], w, variances, events)
    efficiency = Estimate(
        *(float(x[point]) for x in (sides[0].efficiency, sides[0].efficiency_error))
    )
    return Cut(roc.short_cut(point, leeway), s, b, Estimate(z, error), efficiency)
