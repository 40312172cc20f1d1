"""The `particles` collection that all generators give."""

from collections.abc import Mapping
from functools import cache
from struct import Struct
from typing import Any

import awkward as ak
import numpy as np

from hepnn.core.columns import Array

PARTICLE = np.dtype(
    [(name, "f8") for name in ("px", "py", "pz", "e", "mass")]
    + [(name, "i4") for name in ("pdg_id", "status", "mother1", "mother2")]
)
"""In GeV. Mothers are indices within the event, counted from 0, or -1."""

particle_bytes = Struct("=5d4i").pack
"""One `PARTICLE`. Unlike tuples, bytes give the garbage collector nothing to walk."""


@cache
def _charge(pdg_id: int) -> float:
    from particle import PDGID  # slow to import, and only generators need it

    charge = PDGID(pdg_id).charge
    return np.nan if charge is None else float(charge)


def charges(pdg_id: Array) -> Array:
    species, which = np.unique(pdg_id, return_inverse=True)
    return np.array([_charge(int(code)) for code in species], np.float32)[which]


def collection(fields: Mapping[str, Array], counts: Array) -> Any:
    return ak.unflatten(ak.zip({**fields, "charge": charges(fields["pdg_id"])}), counts)


def generator_branches(events: list[dict[str, Any]]) -> dict[str, Any]:
    each = [event["particles"] for event in events]
    flat = np.frombuffer(b"".join(each), PARTICLE)
    counts = np.fromiter(map(len, each), int) // PARTICLE.itemsize
    fields = {name: np.ascontiguousarray(flat[name]) for name in PARTICLE.names or ()}
    branches = {"particles": collection(fields, counts)}
    for name in [name for name in (events[0] if events else ["weight"]) if name != "particles"]:
        values = [event[name] for event in events]
        branches[name] = np.array(values) if values and np.isscalar(values[0]) else values
    return branches
