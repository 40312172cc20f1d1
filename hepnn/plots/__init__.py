"""mplhep figures from plain arrays. Draw and save them inside `with style(...)`."""

from hepnn.plots.classification import confusion, decision_boundary, roc, score_shapes, score_yields
from hepnn.plots.diagnostics import (
    correlations,
    efficiencies,
    importance,
    input_shapes,
    losses,
    sculpting,
)
from hepnn.plots.images import mean_images
from hepnn.plots.look import histogram, style
from hepnn.plots.regression import pulls, residuals
from hepnn.plots.stacks import Stack, data_against_stack, variation_ratios

__all__ = [
    "Stack",
    "confusion",
    "correlations",
    "data_against_stack",
    "decision_boundary",
    "efficiencies",
    "histogram",
    "importance",
    "input_shapes",
    "losses",
    "mean_images",
    "pulls",
    "residuals",
    "roc",
    "score_shapes",
    "score_yields",
    "sculpting",
    "style",
    "variation_ratios",
]
