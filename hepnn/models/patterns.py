"""Finds fine patterns in two inputs, such as a checkerboard of detector cells. Neither input shows
anything alone and no smooth function of both does, so gradient descent has no slope to follow."""

import math

import torch
from torch import Tensor

MOST_COLUMNS = 64  # the pairs grow quadratically
SMOOTH = 4  # the slowest cosines along each input, which a network finds by itself
SIGNIFICANT = 1.4  # times the strongest pattern that noise makes


def find_patterns(places: Tensor, truth: Tensor, bins: int) -> list[tuple[int, Tensor]]:
    """From each row's bin in [columns, rows], and whether it is of one class: some columns, each
    with its factor of a pattern as [bins]. The strongest come first."""
    residual, found = truth - truth.mean(), []
    centres = (torch.arange(bins) + 0.5) * (math.pi / bins)
    cosines = torch.nn.functional.normalize((torch.arange(bins)[:, None] * centres).cos(), dim=1)
    rough = torch.ones(bins, bins)
    rough[:SMOOTH, :SMOOTH] = rough[0] = rough[:, 0] = 0
    for column in range(len(places) - 1 if len(places) <= MOST_COLUMNS else 0):
        cells = places[column] * bins + places[column + 1 :]
        empty = torch.zeros(len(cells), bins**2)
        excess, variance = (
            empty.scatter_add(1, cells, x.expand_as(cells)) for x in (residual, residual**2)
        )
        pulls = (excess / (variance + residual.var()).sqrt()).view(-1, bins, bins)
        pulls = cosines @ pulls @ cosines.T * rough
        # The largest singular value of a square of unit noise is twice the root of its side.
        least = SIGNIFICANT * 2 * bins**0.5
        # That value is at most the fourth root of the sum of fourth powers, which is quick.
        possible = (pulls @ pulls.mT).norm(dim=(1, 2)) > least**2
        for other in possible.nonzero()[:, 0].tolist():
            left, strengths, right = torch.linalg.svd(pulls[other])
            if strengths[0] > least:
                found += [(float(strengths[0]), column, left[:, 0])]
                found += [(float(strengths[0]), column + 1 + other, right[0])]
    found.sort(key=lambda each: -each[0])
    return [(column, factor @ cosines * bins**0.5) for _, column, factor in found]
