"""Works through a chunk in smaller pieces where its lists or their pairs would fill the memory.

How many pairs an expression makes shows only when it runs, so it stops and starts again.
"""

import math
from collections.abc import Callable
from contextvars import ContextVar
from itertools import pairwise
from typing import TypeVar

import numpy as np

from hepnn.core.chunk import Chunk

Result = TypeVar("Result")
BUDGET = 250e6  # bytes, for one step of one thread
_DIVISIBLE = ContextVar("divisible", default=False)


class _TooLarge(Exception):
    def __init__(self, pieces: int) -> None:
        self.pieces = pieces


def reserve(size: float) -> None:
    """To call before a step that will take about that many bytes."""
    if size > BUDGET and _DIVISIBLE.get():
        raise _TooLarge(math.ceil(1.5 * size / BUDGET))


def in_pieces(function: Callable[[Chunk], Result], chunk: Chunk) -> list[Result]:
    """The result for the whole chunk or, if that is too much at once, for each of its parts."""
    token = _DIVISIBLE.set(len(chunk) > 1)
    try:
        return [function(chunk)]
    except _TooLarge as error:
        count = min(error.pieces, len(chunk))
    finally:
        _DIVISIBLE.reset(token)
    edges = pairwise(len(chunk) * k // count for k in range(count + 1))
    return [
        result for start, stop in edges for result in in_pieces(function, _part(chunk, start, stop))
    ]


def _part(chunk: Chunk, start: int, stop: int) -> Chunk:
    index, first = np.arange(start, stop), chunk.start
    return Chunk(
        chunk.source, first + start, first + stop, chunk.names, lambda name: chunk[name].take(index)
    )
