"""What a ReLU network with one hidden layer has learned: y = B relu(A x + a) + b."""

from typing import NamedTuple

import numpy as np

from hepnn.core.columns import Array

FAINT = 0.02  # a bend below this share of an output's largest doesn't count


class Shallow(NamedTuple):
    A: Array
    a: Array
    B: Array
    b: Array

    def __call__(self, x: Array) -> Array:
        return np.asarray(np.maximum(x @ self.A.T + self.a, 0) @ self.B.T + self.b)


def segments(network: Shallow, output: int, along: int, low: float, high: float) -> int:
    """The straight pieces of one output as one input runs over a range, with the others at 0."""
    slope = network.A[:, along]
    with np.errstate(all="ignore"):
        kinks = -network.a / slope
    inside = np.flatnonzero((kinks > low) & (kinks < high))
    order = inside[np.argsort(kinks[inside])]
    # Kinks that the eye couldn't tell apart are one, and may cancel.
    together = np.cumsum(np.diff(kinks[order], prepend=-np.inf) > 1e-3 * (high - low))
    bends = np.abs(np.bincount(together, (network.B[output] * np.abs(slope))[order], 1))
    return 1 + int((bends > max(FAINT * bends.max(), 1e-3)).sum())


def inversion(network: Shallow) -> tuple[float, float]:
    """The largest elements of |BA − 1| and |Ba + b|. Both are 0 for the identity."""
    product = network.B @ network.A
    return (
        float(np.abs(product - np.eye(len(product))).max()),
        float(np.abs(network.B @ network.a + network.b).max()),
    )
