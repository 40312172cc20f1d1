"""The ROC curve and its area, for signed weights and tied scores."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from hepnn.core.columns import Array
from hepnn.core.errors import InputError
from hepnn.evaluation.estimate import Estimate, as_weights


@dataclass(frozen=True)
class Passing:
    """One class's Σw and Σw² at or above each threshold, starting from nothing."""

    weight: Array
    variance: Array

    @cached_property
    def efficiency(self) -> Array:
        return np.asarray(self.weight / self.weight[-1])

    def efficiency_error(self, efficiency: Any, variance: Any) -> Any:
        failing = np.maximum(self.variance[-1] - variance, 0)
        return np.sqrt(variance * (1 - efficiency) ** 2 + failing * efficiency**2) / self.weight[-1]


@dataclass(frozen=True)
class Roc:
    thresholds: Array
    signal: Passing
    background: Passing

    @cached_property
    def _placements(self) -> tuple[Array, Array]:
        """At each score, the share of background that it beats and of signal that beats it."""
        s, b = self.signal.efficiency, self.background.efficiency
        return 1 - (b[1:] + b[:-1]) / 2, (s[1:] + s[:-1]) / 2

    @cached_property
    def auc(self) -> Estimate:
        """The chance that signal outscores background, ties counting half, with DeLong's error."""
        area = float(np.einsum("i,i", np.diff(self.signal.efficiency), self._placements[0]))
        variance = 0.0
        for side, placement in zip((self.signal, self.background), self._placements, strict=True):
            pull = placement - area
            variance += (
                np.einsum("i,i,i", np.diff(side.variance), pull, pull) / side.weight[-1] ** 2
            )
        return Estimate(area, float(np.sqrt(max(variance, 0))))

    def thinned(self) -> "Roc":
        """A few hundred points, denser at tight cuts: enough to draw."""
        last = len(self.thresholds) - 1
        points = np.unique(
            np.rint(np.r_[np.linspace(0, last, 200), np.geomspace(1, last, 100)]).astype(int)
        )
        signal, background = (
            Passing(x.weight[points], x.variance[points]) for x in (self.signal, self.background)
        )
        return Roc(self.thresholds[points], signal, background)

    def influence(self, is_signal: Array, scores: Array, weights: Array) -> Array:
        """Each event's pull on the area. The squares sum to the area's variance."""
        point = np.searchsorted(-self.thresholds[1:], -scores)
        placement = np.where(is_signal, self._placements[0][point], self._placements[1][point])
        total = np.where(is_signal, self.signal.weight[-1], self.background.weight[-1])
        return np.asarray(weights * (placement - self.auc.value) / total)

    def _at(self, efficiency: float, values: Array) -> float:
        """Interpolate `values` to where the signal efficiency first reaches `efficiency`."""
        s = self.signal.efficiency
        after = max(int(np.argmax(s >= min(efficiency, 1))), 1)
        step = s[after] - s[after - 1]
        share = np.clip((efficiency - s[after - 1]) / step, 0, 1) if step > 0 else 0
        return float(values[after - 1] + share * (values[after] - values[after - 1]))

    def cut(self, efficiency: float) -> float:
        return float(self.thresholds[max(int(np.argmax(self.signal.efficiency >= efficiency)), 1)])

    def background_efficiency(self, efficiency: float) -> Estimate:
        """At a signal efficiency. The error includes that of where the cut lies."""
        curve = self.background.efficiency
        value = self._at(efficiency, curve)
        own = self.background.efficiency_error(
            value, self._at(efficiency, self.background.variance)
        )
        shift = self.signal.efficiency_error(efficiency, self._at(efficiency, self.signal.variance))
        moved = (self._at(efficiency + shift, curve) - self._at(efficiency - shift, curve)) / 2
        return Estimate(value, float(np.hypot(own, moved)))

    def rejection(self, efficiency: float) -> Estimate:
        """1 / background efficiency; NaN if no background is left to measure it with."""
        value, error = self.background_efficiency(efficiency)
        return Estimate(1 / value, error / value**2) if value > 0 else Estimate(np.nan, np.nan)


def roc_curve(is_signal: Any, scores: Any, weights: Any = None, variances: Any = None) -> Roc:
    """`is_signal` is true, or 1, for signal. `variances` are Σw² for entries of several events."""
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

    sides = []
    for name, side in (("signal", signal), ("background", ~signal)):
        sides.append(Passing(passing(w, side), passing(v, side)))
        if not sides[-1].weight[-1] > 0:
            raise InputError(f"a ROC curve needs {name} with a positive total weight")
    return Roc(np.r_[np.inf, ranked.take(ends[:-1])], *sides)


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


def auc(is_signal: Any, scores: Any, weights: Any = None) -> Estimate:
    return roc_curve(is_signal, scores, weights).auc
