"""Selected rows in memory."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from hepnn.core.columns import Array
from hepnn.core.inputs import Inputs, join_inputs, take_rows


@dataclass
class Table:
    inputs: Inputs = field(default_factory=dict)
    values: dict[str, Array] = field(default_factory=dict)
    """For each row its `sample`, `label`, normalised `weight`, `key` and `event`; and, where the
    workflow has them, matrices of `targets`, `spectators`, `reweight` and what extensions add."""

    def __len__(self) -> int:
        return len(self.key)

    @property
    def sample(self) -> Array:
        """The position of each row's sample in the workflow."""
        return self.values["sample"]

    @property
    def label(self) -> Array:
        return self.values["label"]

    @property
    def weight(self) -> Array:
        return self.values["weight"]

    @property
    def key(self) -> Array:
        return self.values["key"]

    @property
    def prescale(self) -> Array:
        """How many rows of the whole dataset each one represents. `weight` includes this."""
        return self.values.get("prescale", np.broadcast_to(1.0, len(self)))

    def take(self, rows: Array) -> "Table":
        return Table(
            take_rows(self.inputs, rows),
            {name: values.take(rows, axis=0) for name, values in self.values.items()},
        )


def join_tables(tables: Sequence[Table]) -> Table:
    """A matrix that some of them lack is NaN there."""
    values = {}
    for name in dict.fromkeys(name for table in tables for name in table.values):
        like = next(table.values[name] for table in tables if name in table.values)
        values[name] = np.concatenate(
            [
                t.values[name]
                if name in t.values
                else np.full((len(t), *like.shape[1:]), np.nan, like.dtype)
                for t in tables
            ]
        )
    return Table(join_inputs([table.inputs for table in tables]), values)
