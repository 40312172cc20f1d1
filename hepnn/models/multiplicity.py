"""Splits a batch by multiplicity, so that no event pays for the longest one's padding."""

from collections.abc import Callable

import torch
from torch import Tensor

CALL = 3000  # one more call of the network takes about as long as this many states


def by_multiplicity(
    filled: Tensor, states: Callable[[int], int], fewest: int
) -> list[tuple[Tensor | slice, int]] | None:
    """From which of [rows, places] are filled, to some rows and the places that they need.
    `states` gives the cost of a row with that many places. None where the batch stays whole: an
    exported graph can't depend on the events, and a GPU would have to wait for the answer."""
    if torch.compiler.is_compiling() or not filled.is_cpu or not len(filled):
        return None
    widths = (filled * torch.arange(1, filled.shape[1] + 1)).amax(1).clamp(min=fewest)
    widths, order = widths.sort(stable=True)
    values, counts = (x.tolist() for x in torch.unique_consecutive(widths, return_counts=True))
    parts: list[tuple[Tensor | slice, int]] = []
    stop = narrower = len(order)
    width = values[-1]
    for value, count in zip(reversed(values), reversed(counts), strict=True):
        if narrower * (states(width) - states(value)) > CALL:
            parts.append((order[narrower:stop], width))
            stop, width = narrower, value
        narrower -= count
    return [*parts, (order[:stop] if parts else slice(None), width)]
