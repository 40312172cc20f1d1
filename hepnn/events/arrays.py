"""Evaluated columns as awkward arrays, with particles as vector's, and back."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import awkward as ak
import numpy as np

from hepnn.core.columns import Column, Lists, Numbers, elementwise
from hepnn.core.conversion import to_awkward, to_column
from hepnn.core.errors import ExpressionError
from hepnn.events.packing import channels
from hepnn.expressions.operators import numbers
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


def from_array(array: Any) -> Column:
    """The other way. Of a particle, only the four-vector comes back."""
    if not hasattr(array, "azimuthal"):  # which all of vector's arrays have
        return to_column(array)
    names = ("px", "py", "pz", "e") if hasattr(array, "temporal") else ("px", "py")
    components = [to_column(getattr(array, name)) for name in names]

    def particles(*columns: Column) -> Column:
        return Particles.of({n: numbers(c).floats() for n, c in zip(names, columns, strict=True)})

    return elementwise(particles, *components)


def on_columns(name: str, function: Callable[..., Any]) -> Callable[..., Column]:
    """A user's function of arrays, as a function in expressions."""

    def argument(column: Column) -> Any:
        if isinstance(column, Numbers):  # a copy, so that `x *= 2` can't change the branch
            values = np.array(column.data if column.kind == "U" else column.floats())
            return values.item() if column.constant else values
        import vector  # slow to import

        return ak.Array(ak.copy(as_array(column)), behavior=vector.backends.awkward.behavior)

    @wraps(function)
    def call(*columns: Column, **named: Column) -> Column:
        given = [*columns, *named.values()]
        rows = next((len(c) for c in given if not (isinstance(c, Numbers) and c.constant)), None)
        try:
            result = function(*map(argument, columns), **{k: argument(c) for k, c in named.items()})
            column = Numbers(result) if np.isscalar(result) else from_array(result)
        except Exception as error:
            raise ExpressionError(f"{name} failed: {type(error).__name__}: {error}") from error
        if rows is not None and (np.isscalar(result) or len(column) != rows):
            raise ExpressionError(
                f"{name} has to give one value for each of the events that it gets"
            )
        return column

    return call
