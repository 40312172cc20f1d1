"""A digest of what a network sees of a file, to tell later whether its scores still hold."""

from collections.abc import Iterable

import numpy as np

from hepnn.core.columns import Array, Lists
from hepnn.core.inputs import channels_of
from hepnn.events.folds import mix
from hepnn.events.rows import Rows


class InputDigest:
    """A sum over rows, so it depends on neither the chunks nor the order within one."""

    def __init__(self, chunks: Iterable[Rows] = ()) -> None:
        self.value, self.entries = 0, 0
        for rows in chunks:
            self.add(rows)

    def add(self, rows: Rows) -> None:
        """The file's next chunk."""
        if len(rows.entry):
            hashes = mix((rows.entry + self.entries).astype(np.uint64))
            for _, values in sorted(rows.inputs.items()):
                hashes = mix(hashes + _row_hashes(values))
            self.value = (self.value + int(hashes.sum())) % 2**64
        self.entries += rows.events


def _row_hashes(values: Array | Lists) -> Array:
    if isinstance(values, Lists):
        positions = values.positions.astype(np.uint64)
        running = np.zeros(len(positions) + 1, np.uint64)
        np.cumsum(mix(_row_hashes(channels_of(values)) + positions), out=running[1:])
        return np.diff(running[values.offsets])
    width = int(np.prod(values.shape[1:]))
    bits = np.ascontiguousarray(values, np.float32).view(np.uint32).reshape(len(values), width)
    return np.asarray(np.einsum("ij,j->i", bits, mix(np.arange(width, dtype=np.uint64))))
