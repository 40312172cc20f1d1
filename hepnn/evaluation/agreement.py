"""How well a predicted histogram describes the data."""

from collections.abc import Sequence

import numpy as np

from hepnn.core.columns import Array
from hepnn.evaluation.metrics import Metrics

FEWEST_EXPECTED = 5  # events in a bin, for a χ² to hold


def prediction_covariance(nominal: Array, variance: Array, sides: Sequence[Array]) -> Array:
    """`sides` are each parameter's [up and down, bin]. Its shift is half the distance between them
    or, where both lie on one side of the nominal, the larger one."""
    up, down = np.reshape(sides, (-1, 2, len(nominal))).transpose(1, 0, 2) - nominal
    shifts = np.where(up * down > 0, np.where(abs(up) > abs(down), up, down), (up - down) / 2)
    return np.asarray(np.diag(variance) + shifts.T @ shifts)


def shape_chi_square(data: Array, variance: Array, predicted: Array, covariance: Array) -> Metrics:
    """With the prediction scaled to the data, since a wrong total would show in every variable.

    `variance` is the data's and `covariance` the prediction's. Neighbouring bins are merged until
    they expect enough events.
    """
    from scipy.special import chdtrc  # slow to import

    if min(data.sum(), predicted.sum()) <= 0:
        return {"chi_square": np.nan, "degrees_of_freedom": 0, "p_value": np.nan}
    scale, weight = data.sum() / predicted.sum(), variance.sum() / data.sum()
    groups, filled = [0], 0.0
    for expected in scale * predicted / weight:
        filled += expected
        groups.append(groups[-1] + (filled >= FEWEST_EXPECTED))
        filled *= filled < FEWEST_EXPECTED
    merge = np.eye(max(groups[-1], 1))[np.minimum(groups[:-1], max(groups[-1] - 1, 0))].T
    model = merge @ (scale * predicted)
    # Counts fluctuate as their expectation does. Weights differ from bin to bin, so there it
    # takes their own squares.
    own = model if np.array_equal(data, variance) else merge @ variance + weight**2
    inverse = np.linalg.pinv(scale**2 * merge @ covariance @ merge.T + np.diag(own))
    residual = merge @ data - model
    value = residual @ inverse @ residual - (model @ inverse @ residual) ** 2 / (
        model @ inverse @ model
    )
    value, freedom = max(float(value), 0), len(model) - 1
    p_value = float(chdtrc(freedom, value)) if freedom else np.nan
    return {"chi_square": value, "degrees_of_freedom": freedom, "p_value": p_value}


def worst_first(found: Metrics) -> tuple[float, float]:
    """A key to sort by. The p-values of large χ² are all 0."""
    return (found["p_value"], -found["chi_square"]) if found.get("degrees_of_freedom") else (2, 0)


def chi_square_text(found: Metrics) -> str:
    if not found.get("degrees_of_freedom"):
        return ""
    return f"χ²/ndf = {found['chi_square']:.1f}/{found['degrees_of_freedom']}"
