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
    """The median discovery significance of a counting experiment (arXiv:1007.1727).

    Args:
        signal: The expected signal yield: a number or an array.
        background: The expected background yield. Unless it is positive, the result is NaN.
        uncertainty: The background's relative uncertainty.

    Examples:
        >>> print(asimov(100, 1000).round(2), asimov(100, 1000, uncertainty=0.05).round(2))
        3.11 1.64
    """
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
    """The HiggsML challenge's approximate median significance.

    Args:
        signal: The expected signal yield: a number or an array.
        background: The expected background yield.
        regularisation: Events that are added to the background, to disfavour very tight cuts.
        uncertainty: The relative uncertainty of the background, without the added events.

    Examples:
        >>> print(ams(10, 5).round(2), asimov(10, 5).round(2))
        2.35 3.6
    """
    b = np.asarray(background, np.float64)
    with np.errstate(all="ignore"):
        return asimov(signal, b + regularisation, uncertainty * b / (b + regularisation))


def punzi(efficiency: Any, background: Any, sigma: float = 3.0, uncertainty: float = 0.0) -> Any:
    """Punzi's figure of merit, which needs no signal yield (arXiv:physics/0308063).

    Args:
        efficiency: The signal's efficiency: a number or an array.
        background: The expected background yield.
        sigma: The significance that the search aims for.
        uncertainty: The background's relative uncertainty.

    Examples:
        >>> print(punzi(0.5, 12.25))
        0.1
    """
    b = np.maximum(background, 0)
    return efficiency / (sigma / 2 + np.sqrt(b + (uncertainty * b) ** 2))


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
    """The cut on the score with the best expected significance, discounting fluctuations.

    Args:
        is_signal: True, or 1, for each signal row.
        scores: Higher for more signal-like rows.
        weights: Each row's weight, normalised so that the sums are yields. Default: 1.
        uncertainty: The background's relative uncertainty, for the Asimov significance.
        merit: A function of the two yields, such as `ams`, in place of the Asimov significance.
        variances: Σw² of rows that each stand for several events. Default: the weight squared.
        events: Equal for the rows of one event, which fluctuate together.
        held_out: If the weights were scaled up to the total of more events, the share that these
            rows are; 0 if the totals are assumed.
        leeway: How far the cut may move for the sake of few digits; see `Roc.short_cut`.

    Returns:
        The `threshold`, and as estimates the `signal`, `background`, `significance` and
            `signal_efficiency` of the rows with `scores >= threshold`.

    Examples:
        >>> is_signal = np.arange(2000) < 1000
        >>> scores = np.r_[np.linspace(0.8, 1, 1000), np.linspace(0, 1, 1000)]
        >>> cut = best_cut(is_signal, scores, weights=np.where(is_signal, 0.05, 1))
        >>> round(cut.threshold, 2), round(cut.significance.value, 1)
        (0.8, 3.4)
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
