"""A metric with its statistical error."""

from typing import Any, NamedTuple

import numpy as np

from hepnn.core.columns import Array, by_event


class Estimate(NamedTuple):
    """A value and its statistical error. It prints rounded to two digits of the error.

    Examples:
        >>> print(Estimate(value=0.85372, error=0.00468))
        0.8537 ± 0.0047
    """

    value: float
    error: float = 0.0

    def named(self, name: str) -> dict[str, float]:
        """As `metrics.json` has it: the keys `name` and `name_error`."""
        return {name: self.value, f"{name}_error": self.error}

    def times(self, factor: float) -> "Estimate":
        return Estimate(self.value * factor, self.error * abs(factor))

    def __str__(self) -> str:
        """Rounded to two digits of the error."""
        if not np.isfinite(self.value):
            return "undefined"
        if not 0 < self.error < np.inf:
            return f"{self.value:.4g}"
        decimals = 1 - int(np.floor(np.log10(self.error)))
        if decimals > 6 or decimals < -5:
            return f"{self.value:.3e} ± {self.error:.1e}"
        value, error = (round(x, decimals) + 0.0 for x in self)
        return f"{value:,.{max(decimals, 0)}f} ± {error:,.{max(decimals, 0)}f}"


def as_weights(weights: Any, events: int) -> Array:
    return np.ones(events) if weights is None else np.asarray(weights, np.float64)


def as_variances(variances: Any, weights: Array) -> Array:
    """Σw² of entries that each stand for several events; by default, each is one."""
    return weights * weights if variances is None else np.asarray(variances, np.float64)


def binned_variances(weights: Array, events: Array, bins: Array) -> Array:
    """For each row a term whose sum over a bin is Σ (an event's weight in that bin)²."""
    event = np.unique(events, return_inverse=True)[1]
    cell = np.unique(event * (bins.max(initial=0) + 1) + bins, return_inverse=True)[1]
    return np.asarray(weights * np.bincount(cell, weights)[cell])


def error_of(pulls: Array, events: Any = None) -> float:
    """The error of a metric from each row's pull on it. Rows of one event pull together."""
    return float(np.linalg.norm(by_event(pulls, None if events is None else np.asarray(events))))


def error_of_sum(values: Array, weights: Array, variances: Any = None, events: Any = None) -> float:
    """Of Σ weight · value. With `events`, `variances` aren't needed."""
    if events is not None:
        return error_of(weights * values, events)
    return float(np.sqrt(max((as_variances(variances, weights) * np.square(values)).sum(), 0)))


def weighted_quantiles(values: Array, weights: Array, levels: Any) -> Array:
    """By |w|, since signed weights give no ordered quantiles."""
    return np.asarray(np.quantile(values, levels, weights=np.abs(weights), method="inverted_cdf"))


def weighted_mean(
    values: Any, weights: Any = None, variances: Any = None, events: Any = None
) -> Estimate:
    """The mean and its error; NaN unless the total weight is positive.

    Args:
        values: A number for each row.
        weights: Each row's weight, which may be negative. Default: 1.
        variances: Σw² of rows that each stand for several events. Default: the weight squared.
        events: Equal for the rows of one event, which fluctuate together.

    Examples:
        >>> print(weighted_mean([1, 2, 3, 4], weights=[1, 1, 2, 4]))
        3.12 ± 0.53
    """
    x = np.asarray(values, np.float64)
    w = as_weights(weights, len(x))
    if not (total := w.sum()) > 0:
        return Estimate(np.nan, np.nan)
    mean = (w * x).sum() / total
    return Estimate(float(mean), float(error_of_sum(x - mean, w, variances, events) / total))
