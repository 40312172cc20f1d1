"""Whether two weighted samples have one distribution."""

from typing import Any

import numpy as np

from hepnn.core.columns import Array
from hepnn.evaluation.estimate import as_weights, weighted_quantiles
from hepnn.evaluation.roc import roc_curve

STEPS, TOYS = 100, 4000
RESOLVED = 0.005  # below this p-value too few toys are left, and their tail is extrapolated


def kolmogorov_smirnov(
    first: Any,
    second: Any,
    first_weights: Any = None,
    second_weights: Any = None,
    first_events: Any = None,
    second_events: Any = None,
) -> tuple[float, float]:
    """The largest gap between two weighted cumulative distributions, and its p-value.

    Args:
        first: The values of one sample.
        second: Those of the other.
        first_weights: Each row's weight, which may be negative. Default: 1.
        second_weights: The same for `second`.
        first_events: Equal for the rows of one event, in either sample. Give both or neither.
        second_events: The same for `second`.

    Examples:
        >>> gap, p_value = kolmogorov_smirnov(np.arange(100), np.arange(100) + 20)
        >>> round(gap, 2), round(p_value, 3)
        (0.2, 0.037)
    """
    values, is_first = np.r_[first, second], np.arange(len(first) + len(second)) < len(first)
    weights = np.r_[as_weights(first_weights, len(first)), as_weights(second_weights, len(second))]
    roc = roc_curve(is_first, values, weights)
    gap = float(np.abs(roc.signal.efficiency - roc.background.efficiency).max())
    equal = all(np.ptp(weights[side]) == 0 for side in (is_first, ~is_first))
    if first_events is not None or not equal:
        events = None if first_events is None else np.r_[first_events, second_events]
        return gap, _p_value_from_toys(values, is_first, weights, events)
    scaled, k = gap / np.sqrt(1 / len(first) + 1 / len(second)), np.arange(1, 101)
    tail = 2 * np.sum((-1.0) ** (k - 1) * np.exp(-2 * (k * scaled) ** 2)) if scaled > 0.1 else 1
    return gap, float(np.clip(tail, 0, 1))


def _p_value_from_toys(
    values: Array, is_first: Array, weights: Array, events: Array | None
) -> float:
    """Kolmogorov's formula needs independent rows whose weights don't depend on their values.
    Without that, the gaps at some quantiles are still Gaussian, with a covariance that the
    events give; toys drawn from it say how often the largest gap is as large as seen."""
    from scipy import sparse  # slow to import

    shares = weights / np.where(is_first, weights[is_first].sum(), weights[~is_first].sum())
    levels = np.linspace(0, 1, STEPS + 1)[1:-1]
    edges = weighted_quantiles(values, shares, levels)
    step = np.searchsorted(np.unique(edges), values)
    size = step.max() + 1
    pulls = np.where(is_first, shares, -shares)
    seen = np.abs(np.cumsum(np.bincount(step, pulls))).max()
    event = np.arange(len(values)) if events is None else np.unique(events, return_inverse=True)[1]
    table = sparse.csr_array((pulls, (event, step)))
    # Each sample is normalised, so a row pulls by its step function less the common distribution.
    common = np.cumsum(np.bincount(step, shares)) / 2
    centred = np.tri(size) - common[:, None]
    variances, axes = np.linalg.eigh(centred @ (table.T @ table).toarray() @ centred.T)
    draws = np.random.default_rng(0).normal(size=(TOYS, size))
    toys = np.abs(draws @ (axes * np.sqrt(variances.clip(min=0))).T).max(1)
    if (p_value := float(np.mean(toys >= seen))) >= RESOLVED or seen < 1e-9:
        return p_value if seen >= 1e-9 else 1.0
    return float(RESOLVED ** (seen / np.quantile(toys, 1 - RESOLVED)) ** 2)
