"""The ROC curve and its area, for signed weights and tied scores."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from hepnn.core.columns import Array
from hepnn.core.errors import InputError
from hepnn.evaluation.estimate import Estimate, as_weights, error_of


@dataclass(frozen=True)
class Passing:
    """One class's Σw and its variance at or above each threshold, starting from nothing."""

    weight: Array
    variance: Array
    covariance: Array | None = None
    """With the class's total. It differs from `variance` only if events have several rows."""

    @cached_property
    def efficiency(self) -> Array:
        return np.asarray(self.weight / self.weight[-1])

    @cached_property
    def efficiency_error(self) -> Array:
        shared = self.variance if self.covariance is None else self.covariance
        e = self.efficiency
        spread = self.variance - 2 * e * shared + e * e * self.variance[-1]
        return np.asarray(np.sqrt(np.maximum(spread, 0)) / self.weight[-1])

    def at(self, points: Any) -> "Passing":
        """At some of the thresholds, the last among them."""
        shared = None if self.covariance is None else self.covariance[points]
        return Passing(self.weight[points], self.variance[points], shared)


@dataclass(frozen=True)
class Roc:
    """A ROC curve, as `roc_curve` returns it. It has a point for each distinct score.

    Attributes:
        thresholds: The cuts, falling from infinity. A row passes if `score >= threshold`.
        signal: What passes each cut: arrays of `weight`, `efficiency` and `efficiency_error`.
        background: The same for the background.

    Examples:
        >>> curve = roc_curve([1, 1, 0, 1, 0, 0], [0.9, 0.8, 0.7, 0.6, 0.4, 0.1])
        >>> curve.cut(efficiency=1.0), curve.rejection(efficiency=1.0).value
        (0.6, 3.0)
    """

    thresholds: Array
    signal: Passing
    background: Passing
    area_error: float | None = None
    """Where events have several rows, the curve alone doesn't give it."""

    @cached_property
    def _placements(self) -> tuple[Array, Array]:
        """At each score, the share of background that it beats and of signal that beats it."""
        s, b = self.signal.efficiency, self.background.efficiency
        return 1 - (b[1:] + b[:-1]) / 2, (s[1:] + s[:-1]) / 2

    @cached_property
    def auc(self) -> Estimate:
        """The chance that signal outscores background, ties counting half, with DeLong's error."""
        area = float(np.einsum("i,i", np.diff(self.signal.efficiency), self._placements[0]))
        if self.area_error is not None:
            return Estimate(area, self.area_error)
        variance = 0.0
        for side, placement in zip((self.signal, self.background), self._placements, strict=True):
            pull = placement - area
            variance += (
                np.einsum("i,i,i", np.diff(side.variance), pull, pull) / side.weight[-1] ** 2
            )
        return Estimate(area, float(np.sqrt(max(variance, 0))))

    def at(self, points: Any) -> "Roc":
        """Only these points, the first and the last among them."""
        sides = self.signal.at(points), self.background.at(points)
        return Roc(self.thresholds[points], *sides, self.area_error)

    def spread_points(self, count: int) -> Array:
        """Up to that many points, denser at tight cuts."""
        last = len(self.thresholds) - 1
        places = np.r_[np.linspace(0, last, 2 * count // 3), np.geomspace(1, last, count // 3)]
        return np.unique(np.rint(places).astype(int))

    def thinned(self) -> "Roc":
        """A few hundred points: enough to draw."""
        return self.at(self.spread_points(300))

    def influence(self, is_signal: Array, scores: Array, weights: Array) -> Array:
        """Each row's pull on the area."""
        point = np.searchsorted(-self.thresholds[1:], -scores)
        placement = np.where(is_signal, self._placements[0][point], self._placements[1][point])
        total = np.where(is_signal, self.signal.weight[-1], self.background.weight[-1])
        return np.asarray(weights * (placement - self.auc.value) / total)

    def reaching(self, efficiency: float) -> int:
        """The first point at which the signal efficiency is at least that."""
        return max(int(np.argmax(self.signal.efficiency >= min(efficiency, 1))), 1)

    def _around(self, efficiency: float) -> tuple["Roc", float]:
        """The points before and at which that signal efficiency is reached, as the second and
        third of a curve; and how far from one to the other it lies."""
        after = self.reaching(efficiency)
        near = self.at([0, after - 1, after, -1])
        low, high = near.signal.efficiency[1:3]
        return near, float(np.clip((efficiency - low) / (high - low), 0, 1) if high > low else 0)

    def cut(self, efficiency: float) -> float:
        """The highest threshold that keeps at least that share of the signal."""
        return float(self.thresholds[self.reaching(efficiency)])

    def short_cut(self, point: int, leeway: float = 0.45) -> float:
        """A cut with few digits that passes the same events as this point's threshold. It stays
        within `leeway` of the gap from the middle of the gap to the next score."""
        upper = float(self.thresholds[point])
        last = point + 1 == len(self.thresholds)
        lower = upper - 0.02 * abs(upper) if last else float(self.thresholds[point + 1])
        middle = (upper + lower) / 2
        for digits in range(2, 10):
            cut = float(f"{middle:.{digits}g}")
            if abs(cut - middle) < leeway * (upper - lower) and np.float32(cut) > lower:
                return cut
        return upper

    def background_efficiency(self, efficiency: float) -> Estimate:
        """At a signal efficiency. The error includes that of where the cut lies."""

        def between(wanted: float) -> Array:
            near, share = self._around(wanted)
            signal, background = near.signal, near.background
            ends = np.array(
                [background.efficiency, background.efficiency_error, signal.efficiency_error]
            )
            return np.asarray(ends[:, 1] + share * (ends[:, 2] - ends[:, 1]))

        value, own, shift = between(efficiency)
        moved = (between(efficiency + shift)[0] - between(efficiency - shift)[0]) / 2
        return Estimate(float(value), float(np.hypot(own, moved)))

    def rejection(self, efficiency: float) -> Estimate:
        """1 / background efficiency; NaN if no background is left to measure it with."""
        value, error = self.background_efficiency(efficiency)
        return Estimate(1 / value, error / value**2) if value > 0 else Estimate(np.nan, np.nan)


def roc_curve(
    is_signal: Any, scores: Any, weights: Any = None, variances: Any = None, events: Any = None
) -> Roc:
    """The efficiencies of signal and background for every cut on the score.

    Args:
        is_signal: True, or 1, for each signal row.
        scores: Higher for more signal-like rows.
        weights: Each row's weight, which may be negative. Default: 1.
        variances: Σw² of rows that each stand for several events. Default: the weight squared.
        events: Equal for the rows of one event, which fluctuate together.

    Raises:
        HepnnError: If the lengths differ, a value is NaN, or a class's total isn't positive.

    Examples:
        >>> curve = roc_curve([1, 0, 1, 0], [0.9, 0.7, 0.6, 0.1])
        >>> curve.signal.efficiency.tolist()
        [0.0, 0.5, 0.5, 1.0, 1.0]
    """
    signal, scores = np.asarray(is_signal) > 0, np.asarray(scores)
    w = as_weights(weights, len(scores))
    if not signal.shape == scores.shape == w.shape or scores.ndim != 1:
        raise InputError(
            "a ROC curve needs labels, scores and weights as flat arrays of one length"
        )
    if np.isnan(scores).any() or not np.isfinite(w).all():
        raise InputError("scores or weights are NaN; take the selected events only")
    order = _descending(scores)
    ranked, w, signal = scores.take(order), w.take(order), signal.take(order)
    v = w * w if variances is None else np.asarray(variances, np.float64).take(order)
    ends = np.flatnonzero(np.r_[True, ranked[1:] != ranked[:-1], True][: len(ranked) + 1])
    running = np.zeros(len(w) + 1)  # one array for all sums: fresh memory is slower than they are

    def passing(values: Array, side: Array) -> Array:
        np.multiply(values, side, out=running[1:])
        return np.cumsum(running, out=running).take(ends)

    sides, shared = [], None
    if events is not None:
        event = np.unique(events, return_inverse=True)[1].take(order)
        v, shared = _variance_steps(w, 2 * event + signal)
    for name, side in (("signal", signal), ("background", ~signal)):
        sides.append(Passing(*(passing(x, side) for x in (w, v, shared) if x is not None)))
        if not sides[-1].weight[-1] > 0:
            raise InputError(f"a ROC curve needs {name} with a positive total weight")
    curve = Roc(np.r_[np.inf, ranked.take(ends[:-1])], sides[0], sides[1])
    if events is None:
        return curve
    return replace(curve, area_error=error_of(curve.influence(signal, ranked, w), event))


def _variance_steps(weights: Array, events: Array) -> tuple[Array, Array]:
    """What each row in turn adds to Σ (an event's weight so far)², and to Σ (an event's weight
    so far) · (its whole weight)."""
    order = np.argsort(events, kind="stable")
    totals = np.bincount(events, weights)
    earlier = np.empty_like(weights)
    earlier[order] = np.cumsum(weights[order]) - weights[order]
    earlier -= (np.cumsum(totals) - totals)[events]
    return weights * (2 * earlier + weights), weights * totals[events]


def _descending(scores: Array) -> Array:
    """The order. Sorting integers that hold a score and its index is faster than argsort."""
    if scores.dtype != np.float32 or len(scores) >= 2**32:
        return np.argsort(scores)[::-1]
    bits = scores.view(np.int32)
    keys = np.left_shift(~(bits ^ (bits >> 31 & 0x7FFFFFFF)), 32, dtype=np.int64)
    keys |= np.arange(len(keys), dtype=np.uint32)
    keys.sort()
    keys &= 0xFFFFFFFF
    return np.asarray(keys)


def auc(is_signal: Any, scores: Any, weights: Any = None, events: Any = None) -> Estimate:
    """The area under the ROC curve: the chance that signal scores higher than background.

    Ties count half. The error is DeLong's (doi:10.2307/2531595).

    Args:
        is_signal: True, or 1, for each signal row.
        scores: Higher for more signal-like rows.
        weights: Each row's weight, which may be negative. Default: 1.
        events: Equal for the rows of one event, which fluctuate together.

    Examples:
        >>> print(auc([1, 0, 1, 0], [0.9, 0.7, 0.6, 0.1]))
        0.75 ± 0.25
    """
    return roc_curve(is_signal, scores, weights, events=events).auc
