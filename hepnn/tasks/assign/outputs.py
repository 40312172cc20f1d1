"""The outputs of an assignment."""

from collections.abc import Callable, Mapping

import numpy as np

from hepnn.core.columns import Array, Column, Numbers
from hepnn.core.inputs import Inputs
from hepnn.core.parents import NONE, Assignment
from hepnn.events.particle_lists import SOURCE_INDEX
from hepnn.events.rows import Rows
from hepnn.tasks.outputs import Outputs


class FoundParents(Outputs):
    """A daughter is a place in the list that the network sees, until it becomes a branch."""

    ties = 1e-3

    @property
    def _assignment(self) -> Assignment:
        assert self.assignment
        return self.assignment

    @property
    def main(self) -> str:
        return f"{self._assignment.parents[0].name}_probability"

    def compute(self, score: Callable[[Inputs], Array], inputs: Inputs) -> dict[str, Array]:
        outputs = super().compute(score, inputs)
        for parent in self._assignment.parents:
            absent = outputs[parent.daughters[0][0]] < 0
            for name in ("pt", "eta", "phi", "mass"):
                outputs[f"{parent.name}_{name}"][absent] = np.nan
        return outputs

    def branches(self, rows: Rows, outputs: Mapping[str, Array], each: bool) -> dict[str, Column]:
        columns = super().branches(rows, outputs, each)
        for name in self._assignment.daughters:
            indices, places = np.full(rows.events, NONE, np.int32), outputs[name].astype(int)
            if len(found := np.flatnonzero(places >= 0)):
                indices[rows.entry[found]] = rows.values[SOURCE_INDEX][found, places[found]]
            columns[name] = Numbers(indices)
        return columns
