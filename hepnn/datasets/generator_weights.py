"""Finds a sample's generator weight, and refuses one that doesn't fit the rest of the sample."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from hepnn.core.chunk import Chunk
from hepnn.core.columns import Array, Lists, Numbers
from hepnn.core.errors import WorkflowError
from hepnn.events.branches import stored_name
from hepnn.expressions.parsing import quoted
from hepnn.readers.base import Reader
from hepnn.readers.weights import NAMED
from hepnn.workflow.samples import Sample

_USUAL = (
    "genWeight",  # NanoAOD
    "Generator_weight",
    "mcWeight",  # ATLAS
    "weight_mc",
    "weight_mc_NOSYS",
    "mcEventWeight",
    "mcEventWeights",
    "EventInfoAuxDyn.mcEventWeights",
    "EventInfoAux.mcEventWeights",
    "Event.Weight",  # Delphes
    "EventHeader.weight",  # EDM4hep
)
"""Branches that hold a generator's own weight, or a list that starts with it."""

_VAGUE = re.compile(r"((ev|evt|event|mc|gen|generator|total)_?)?(weight|wgt)", re.IGNORECASE)
"""Branches that may hold a generator's weight, a finished one, or a correction."""


@dataclass(frozen=True)
class StoredWeight:
    """A file's own generator weight, and its values in the first events."""

    branch: str
    expression: str
    values: Array

    def is_in(self, expression: object) -> bool:
        spelled = re.sub(r"[._]", "[._]", self.branch)
        return bool(re.search(rf"(?<![\w.]){spelled}s?\b", str(expression or "")))


def stored_weight(reader: Reader, chunk: Chunk) -> StoredWeight | None:
    for name in (reader.weight,) if reader.weight else _USUAL:
        found = _weight_in(chunk, name)
        # In some ntuples of collision data the branch is there, and filled with zeros.
        if found and (reader.weight or np.nan_to_num(found.values).any()):
            return found
    return None


def _weight_in(chunk: Chunk, name: str) -> StoredWeight | None:
    if not len(chunk) or (branch := stored_name(chunk, name)) is None:
        return None
    column, expression = chunk[branch], quoted(branch)
    if isinstance(column, Lists):
        column, expression = column.at(0), f"{expression}[0]"
    if not isinstance(column, Numbers) or column.kind not in "fiu":
        return None
    return StoredWeight(branch, expression, np.broadcast_to(column.floats(), len(chunk)))


def choose_weight(
    sample: Sample, inputs: Sequence[str], reader: Reader, chunk: Chunk, stored: StoredWeight | None
) -> str | None:
    """The expression of one file's generator weight; None for 1."""
    if sample.weight is not None or not len(chunk):
        return sample.weight
    if stored is None:
        if reader.weight:
            names = [quoted(name) for name in chunk.names if name.startswith(NAMED)]
            raise WorkflowError(
                "none of the file's weights is named as the nominal one (Weight, Default, Nominal "
                f"or 0). Set 'weight' to one of {', '.join(names[:8])}{', ...' * (len(names) > 8)}"
            )
        _refuse_ignored_weight(sample, inputs, chunk)
        return None
    # In a generator's output, a scale factor may well be another weight over the nominal one.
    if stored.is_in(" ".join(sample.factors)) and (
        not reader.weight or stored.expression in sample.factors
    ):
        raise WorkflowError(
            f"'scale_factors' uses {stored.branch}, which is also the default weight and would "
            f"count twice. Set 'weight: {stored.expression}' or 'weight: 1' to say what is meant"
        )
    return stored.expression


def ignored_weights(
    sample: Sample, inputs: Sequence[str], chunk: Chunk, stored: StoredWeight | None
) -> list[str]:
    """The branches named as a weight that vary, where the workflow doesn't say what its own is."""
    return [
        found.branch
        for found in (_unused_weights(sample, inputs, chunk) if sample.weight is None else ())
        if len(np.unique(found.values[np.isfinite(found.values)])) > 1
        and not (stored and np.allclose(found.values, stored.values, atol=0, equal_nan=True))
    ]


def _unused_weights(sample: Sample, inputs: Sequence[str], chunk: Chunk) -> Iterator[StoredWeight]:
    for name in filter(_VAGUE.fullmatch, chunk.names):
        found = _weight_in(chunk, name)
        if found is None or found.expression != quoted(name):
            continue
        if name not in inputs and not found.is_in(" ".join(sample.factors)):
            yield found


def _refuse_ignored_weight(sample: Sample, inputs: Sequence[str], chunk: Chunk) -> None:
    for found in _unused_weights(sample, inputs, chunk):
        values = found.values[np.isfinite(found.values)]
        # A constant cancels against its own sum, but not against a sum from elsewhere.
        cancels = len(np.unique(values)) < 2 and str(sample.sum_of_weights).lower() == "events"
        if (values < 0).any():
            loss = "its negative signs would be lost"
        elif sample.cross_section and values.any() and not (cancels or are_ones(values)):
            loss = "the yield may be wrong"
        else:
            continue
        raise WorkflowError(
            f"the file has a branch '{found.branch}', and without it {loss}. Set 'weight: "
            f"{found.expression}' if that is the generator weight, or 'weight: 1' for none"
        )


def refuse_summing_totals(
    sample: Sample, chunk: Chunk, stored: StoredWeight | None, branch: str
) -> None:
    """Of the events' own branches, only their weight adds up to Σw."""
    found = _weight_in(chunk, branch)
    if found is None or found.expression == sample.weight:
        return
    constant = len(np.unique(found.values)) == 1
    if (stored and stored.branch == found.branch) or (found.is_in(sample.weight) and not constant):
        return
    remedy = "Set it to the number that is Σw before any cut"
    if constant:
        remedy = (
            f"It is {found.values[0]:.8g} in each event. If that is Σw of all the sample's files, "
            f"write 'sum_of_weights: {found.values[0]:.17g}'; if of this file alone, add up the "
            "files' values"
        )
    raise WorkflowError(
        f"'sum_of_weights' would add up {branch} over the events, but that isn't their weight. "
        f"{remedy}"
    )


def are_ones(weights: Array) -> bool:
    return bool(np.allclose(weights[np.isfinite(weights)], 1, rtol=0.01))


def magnitude(weights: Array) -> float:
    """The mean |w|."""
    finite = weights[np.isfinite(weights)]
    return float(np.abs(finite).mean()) if len(finite) else 0.0


def same_scale(first: Array, second: Array) -> bool:
    """Whether two weights differ by no more than corrections do. A normalisation differs more."""
    return magnitude(first) / 10 <= magnitude(second) <= magnitude(first) * 10


def weight_position(expression: str | None, names: tuple[str, ...]) -> int | None:
    """Which entry of a generator's `weights` the expression is, if it is just one of them."""
    text = (expression or "").strip()
    if index := re.fullmatch(r"weights\s*\[\s*(-?\d+)\s*\]", text):
        return int(index[1])
    branches, text = [NAMED + name for name in names], text.strip("`")
    if text not in branches:  # as `hepnn generate` spells them
        branches = [re.sub(r"\W+", "_", branch).strip("_") for branch in branches]
    return branches.index(text) if text in branches else None
