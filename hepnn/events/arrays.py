"""Evaluated columns as awkward arrays, with particles as vector's."""

from typing import Any

import awkward as ak
import numpy as np

from hepnn.core.columns import Column, Lists, Numbers
from hepnn.core.conversion import to_awkward
from hepnn.events.packing import channels
from hepnn.features.particles import Particles


def as_array(column: Column) -> Any:
    if isinstance(column, Lists):
        return ak.unflatten(as_array(column.content), column.counts)
    if isinstance(column, Numbers):
        if (
            column.absent is not None
            and column.kind in "iu"
            and (np.abs(column.floats()) > 2**53).any()
        ):
            return ak.mask(column.data, ~column.absent)  # as floats with NaN they would lose digits
        return to_awkward(column)
    assert isinstance(column, Particles)
    fields: dict[str, Any] = dict(channels(column))
    if column.momentum == "full" and not np.isfinite(fields["eta"][~column.missing()]).all():
        # Along the beam η is infinite, and only Cartesian components hold the momentum.
        fields = {name: column[name] for name in ("px", "py", "pz")} | {
            name: values for name, values in fields.items() if name not in ("pt", "eta", "phi")
        }
    for name in sorted({"constituents", "pdg_id", "status"} & column.fields.keys()):
        fields[name] = as_array(column.field(name))
    kind = {"full": "Momentum4D", "transverse": "Momentum2D", "none": None}[column.momentum]
    return ak.zip(fields, depth_limit=1, with_name=kind)
