"""Metrics for a regressed quantity."""

from typing import Any

import numpy as np

from hepnn.core.columns import Array
from hepnn.core.layout import Angles
from hepnn.evaluation.estimate import Estimate, weighted_mean
from hepnn.features.kinematics import delta_phi

COVERAGE = 0.6827
"""The share of a Gaussian within ±σ."""


def residuals_of(truth: Array, predicted: Array, angles: Angles) -> Array:
    """Predicted − true as [rows, targets]. An angle's is the shorter way round the circle."""
    residuals = predicted - truth
    for k, _ in angles:
        residuals[:, k] = delta_phi(residuals[:, k], 0)
    return np.asarray(residuals)


def residual_summary(
    truth: Any, predicted: Any, weights: Any = None, variances: Any = None, events: Any = None
) -> dict[str, Estimate]:
    """The `mse`, `bias` and `resolution`: the mean square, the mean and the standard deviation
    of predicted − true.

    Args:
        truth: Each row's true value.
        predicted: Each row's prediction.
        weights: Each row's weight, which may be negative. Default: 1.
        variances: Σw² of rows that each stand for several events. Default: the weight squared.
        events: Equal for the rows of one event, which fluctuate together.

    Examples:
        >>> summary = residual_summary(truth=[90, 91, 92, 93], predicted=[92, 91, 95, 92])
        >>> print(summary["bias"])
        1.00 ± 0.79
    """
    residual = np.asarray(predicted, np.float64) - np.asarray(truth, np.float64)
    bias = weighted_mean(residual, weights, variances, events)
    variance = weighted_mean((residual - bias.value) ** 2, weights, variances, events)
    width = float(np.sqrt(variance.value)) if variance.value >= 0 else np.nan
    return {
        "mse": weighted_mean(residual**2, weights, variances, events),
        "bias": bias,
        "resolution": Estimate(width, variance.error / (2 * width) if width else 0.0),
    }


def pull_summary(pulls: Array, *weighting: Any) -> dict[str, Estimate]:
    """Of residual / σ: the shares within ±1 and ±2, the mean and the standard deviation."""
    moments = residual_summary(0, pulls, *weighting)
    return {
        "coverage": weighted_mean(np.abs(pulls) <= 1, *weighting),
        "coverage_2_sigma": weighted_mean(np.abs(pulls) <= 2, *weighting),
        "pull_mean": moments["bias"],
        "pull_width": moments["resolution"],
    }
