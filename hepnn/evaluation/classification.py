"""Metrics for any number of classes. Labels count from 0; probabilities are [events, classes]."""

from typing import Any

import numpy as np

from hepnn.core.columns import Array
from hepnn.evaluation.estimate import Estimate, as_variances, as_weights, error_of, weighted_mean
from hepnn.evaluation.roc import Roc, roc_curve


def one_against_rest(labels: Array, probabilities: Array, weights: Array) -> list[Roc]:
    """A curve for each column of probabilities."""
    return [roc_curve(labels == k, scores, weights) for k, scores in enumerate(probabilities.T)]


def auc_with_influence(labels: Array, probabilities: Array, weights: Array) -> tuple[float, Array]:
    curves = one_against_rest(labels, probabilities, weights)
    pulls = [c.influence(labels == k, probabilities[:, k], weights) for k, c in enumerate(curves)]
    return float(np.mean([curve.auc.value for curve in curves])), np.mean(pulls, axis=0)


def mean_auc(labels: Any, probabilities: Any, weights: Any = None, events: Any = None) -> Estimate:
    """The mean over classes of the AUC against the rest. The error includes their correlation.

    Args:
        labels: Each row's true class, counted from 0.
        probabilities: The scores, as [rows, classes].
        weights: Each row's weight, which may be negative. Default: 1.
        events: Equal for the rows of one event, which fluctuate together.

    Examples:
        >>> scores = [[0.7, 0.2, 0.1], [0.3, 0.4, 0.3], [0.1, 0.2, 0.7], [0.2, 0.5, 0.3]]
        >>> round(mean_auc([0, 1, 2, 0], scores).value, 3)
        0.806
    """
    w = as_weights(weights, len(labels))
    area, pulls = auc_with_influence(np.asarray(labels), np.asarray(probabilities), w)
    return Estimate(area, error_of(pulls, events))


def confusion_matrix(
    labels: Any,
    predicted: Any,
    classes: int,
    weights: Any = None,
    variances: Any = None,
    events: Any = None,
) -> list[list[Estimate]]:
    """The share of each true class's weight that goes to each class, as `[true][predicted]`.

    Args:
        labels: Each row's true class, counted from 0.
        predicted: Each row's predicted class.
        classes: How many classes there are.
        weights: Each row's weight, which may be negative. Default: 1.
        variances: Σw² of rows that each stand for several events. Default: the weight squared.
        events: Equal for the rows of one event, which fluctuate together.

    Examples:
        >>> matrix = confusion_matrix([0, 0, 0, 0, 1, 1], [0, 0, 0, 1, 1, 1], classes=2)
        >>> print(matrix[0][1])
        0.25 ± 0.22
    """
    labels, predicted = np.asarray(labels), np.asarray(predicted)
    w = as_weights(weights, len(labels))
    v = as_variances(variances, w)
    return [
        [
            weighted_mean(
                predicted[own] == k,
                w[own],
                v[own],
                None if events is None else np.asarray(events)[own],
            )
            for k in range(classes)
        ]
        for own in (labels == true for true in range(classes))
    ]
