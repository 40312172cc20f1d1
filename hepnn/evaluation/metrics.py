"""Metrics as metrics.json holds them."""

from typing import Any

import numpy as np

from hepnn.evaluation.estimate import Estimate

Metrics = dict[str, Any]


def estimate(metrics: Metrics, name: str) -> Estimate:
    """A metric and its error, back from the metrics."""
    value, error = (metrics.get(key) for key in (name, f"{name}_error"))
    return Estimate(np.nan if value is None else value, np.nan if error is None else error)


def as_json(value: Any) -> Any:
    """Plain Python values, with None for what is undefined, because JSON has no NaN."""
    if isinstance(value, dict):
        return {key: as_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [as_json(item) for item in value]
    if isinstance(value, float | np.floating):
        return float(value) if np.isfinite(value) else None
    return value


def metric_label(name: str) -> str:
    """A metric's key as a sentence has it: AUC, or parent efficiency."""
    return name.replace("_", " ") if "_" in name else name.upper()
