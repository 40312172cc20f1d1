"""Figures for a regressed quantity."""

from typing import Any

import numpy as np

from hepnn.evaluation.estimate import Estimate, weighted_mean


def residual_summary(
    truth: Any, predicted: Any, weights: Any = None, variances: Any = None, events: Any = None
) -> dict[str, Estimate]:
    """The mean squared error, and the mean (bias) and standard deviation (resolution) of
    predicted − true."""
    residual = np.asarray(predicted, np.float64) - np.asarray(truth, np.float64)
    bias = weighted_mean(residual, weights, variances, events)
    variance = weighted_mean((residual - bias.value) ** 2, weights, variances, events)
    width = float(np.sqrt(variance.value)) if variance.value >= 0 else np.nan
    return {
        "mse": weighted_mean(residual**2, weights, variances, events),
        "bias": bias,
        "resolution": Estimate(width, variance.error / (2 * width) if width else 0.0),
    }
