"""The events that one network learns from, with their training weights."""

from dataclasses import dataclass

import numpy as np

from hepnn.core.columns import Array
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
