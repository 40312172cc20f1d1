"""A figure with its statistical error."""

from typing import Any, NamedTuple

import numpy as np

from hepnn.core.columns import Array


class Estimate(NamedTuple):
    value: float
    error: float

    def named(self, name: str) -> dict[str, float]:
        return {name: self.value, f"{name}_error": self.error}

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


def weighted_mean(values: Any, weights: Any = None, variances: Any = None) -> Estimate:
    x = np.asarray(values, np.float64)
    w = as_weights(weights, len(x))
    if not (total := w.sum()) > 0:
        return Estimate(np.nan, np.nan)
    mean = (w * x).sum() / total
    spread = (as_variances(variances, w) * np.square(x - mean)).sum()
    return Estimate(float(mean), float(np.sqrt(spread) / total))
