"""The evaluated inputs of many rows, as the float32 arrays that batches are cut from."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hepnn.core.columns import Array, offsets_of, spans


@dataclass(frozen=True)
class Ragged:
    """Lists of [channels] vectors, unpadded, so that one long list costs no memory elsewhere."""

    values: Array
    offsets: Array

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @property
    def counts(self) -> Array:
        return np.diff(self.offsets)

    def padded(self, rows: Array) -> Array:
        """[rows, longest list, channels], with NaN past each list's end."""
        starts = self.offsets[rows]
        counts = self.offsets[rows + 1] - starts
        slots = np.arange(counts.max(initial=1))
        shape = (len(rows), len(slots), self.values.shape[1])
        if not len(self.values):
            return np.full(shape, np.nan, np.float32)
        block = self.values.take(starts[:, None] + slots, axis=0, mode="clip")
        block[slots >= counts[:, None]] = np.nan
        return block


Inputs = dict[str, Array | Ragged]


def batch(inputs: Inputs, rows: Array) -> dict[str, Array]:
    """The dense arrays of some rows."""
    return {
        name: values.padded(rows) if isinstance(values, Ragged) else values.take(rows, axis=0)
        for name, values in inputs.items()
    }


def take_rows(values: Array | Ragged, rows: Array) -> Array | Ragged:
    if not isinstance(values, Ragged):
        return values.take(rows, axis=0)
    counts = values.counts[rows]
    elements = spans(values.offsets[rows], counts)
    return Ragged(values.values.take(elements, axis=0), offsets_of(counts))


def join_inputs(parts: Sequence[Inputs]) -> Inputs:
    joined: Inputs = {}
    for name in parts[0]:
        pieces = [part[name] for part in parts]
        if lists := [piece for piece in pieces if isinstance(piece, Ragged)]:
            counts = np.concatenate([piece.counts for piece in lists])
            joined[name] = Ragged(np.concatenate([p.values for p in lists]), offsets_of(counts))
        else:
            dense = [piece for piece in pieces if isinstance(piece, np.ndarray)]
            # With no row, an image has no size.
            joined[name] = np.concatenate([piece for piece in dense if len(piece)] or dense[:1])
    return joined
