"""The events that one network learns from, with their training weights."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from hepnn.core.columns import Array
from hepnn.core.errors import TrainingError
from hepnn.core.inputs import Inputs


@dataclass
class Examples:
    """`truth` (labels, or a matrix of targets) and `weight` are indexed like the inputs."""

    inputs: Inputs
    truth: Array
    weight: Array
    training: Array
    validation: Array

    @property
    def regression(self) -> bool:
        return self.truth.ndim == 2


def training_weights(weight: Array, label: Array, rows: Array, negative: str) -> Array:
    """Weights with which every class has the same total over `rows`, and the mean is 1."""
    if negative != "signed":
        weight = np.abs(weight) if negative == "absolute" else np.maximum(weight, 0)
    totals = np.bincount(label[rows], weight[rows])
    return np.asarray(weight * (len(rows) / len(totals) / totals)[label], np.float32)


def spectrum_cells(values: Array, bins: Iterable[int | list[float]], rows: Array) -> Array:
    """Each row's cell in a joint histogram. A number of bins means equally filled over `rows`."""
    cells = np.zeros(len(values), int)
    for column, wanted in zip(values.T, bins, strict=True):
        known = np.nan_to_num(column, nan=-np.inf)
        levels = np.linspace(0, 1, wanted + 1)[1:-1] if isinstance(wanted, int) else None
        edges = (
            np.sort(wanted) if levels is None else np.quantile(known[rows], levels, method="lower")
        )
        cells = np.unique(
            cells * (len(edges) + 1) + np.digitize(known, edges), return_inverse=True
        )[1]
    return cells


def equalised(weight: Array, label: Array, cells: Array, rows: Array) -> Array:
    """Weights that give all classes one spectrum over `cells`: in each, that of the class that is
    rarest there, so that no event's weight has to grow."""
    totals = np.zeros((label.max() + 1, cells.max() + 1))
    np.add.at(totals, (label[rows], cells[rows]), weight[rows])
    shares = totals / totals.sum(axis=1, keepdims=True)
    common = shares.min(axis=0).clip(min=0)
    if not common.any():
        raise TrainingError("the classes' spectra don't overlap", key=("train", "reweight"))
    factor = np.divide(common, shares, out=np.zeros_like(shares), where=shares > 0)
    return np.asarray(weight * factor[label, cells])
