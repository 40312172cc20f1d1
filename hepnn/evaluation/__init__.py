"""Metrics on plain arrays, with signed weights and statistical errors."""

from hepnn.evaluation.classification import confusion_matrix, mean_auc
from hepnn.evaluation.estimate import Estimate, weighted_mean
from hepnn.evaluation.regression import residual_summary
from hepnn.evaluation.roc import Roc, auc, roc_curve
from hepnn.evaluation.shapes import kolmogorov_smirnov
from hepnn.evaluation.significance import ams, asimov, best_cut, punzi

__all__ = [
    "Estimate",
    "Roc",
    "ams",
    "asimov",
    "auc",
    "best_cut",
    "confusion_matrix",
    "kolmogorov_smirnov",
    "mean_auc",
    "punzi",
    "residual_summary",
    "roc_curve",
    "weighted_mean",
]
