"""Evaluated columns as awkward arrays, with particles as vector's, and back."""

from collections.abc import Callable, Mapping, Sequence
from functools import wraps
from typing import Any

import awkward as ak
import numpy as np

from hepnn.core.columns import Array, Column, Lists, Numbers, elementwise, innermost
from hepnn.core.conversion import to_awkward, to_column, with_type
from hepnn.core.errors import ExpressionError, InputError
from hepnn.events.packing import channels
from hepnn.expressions.operators import numbers
from hepnn.features.kinematics import CARTESIAN
from hepnn.features.particles import Particles, lazily

_TRIED_AGAIN = 8  # events, to see that a user's function treats each by itself
_NO_ATTRIBUTES = {
    *("pt", "eta", "phi", "mass", "px", "py", "pz", "e", "E", "energy", "theta", "rho", "tau"),
    *("x", "y", "z", "t", "m", "M", "constituents", "pdg_id", "status"),
}


def as_array(column: Column) -> Any:
    if isinstance(column, Lists):
        return ak.unflatten(as_array(column.content), column.counts)
    if isinstance(column, Numbers):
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


def joined(parts: Sequence[Any]) -> Any:
    """Arrays of records as one. Integers become floats where another part has floats or NaN."""
    if len(parts) == 1:
        return parts[0]
    whole = ak.concatenate(parts)
    for name in whole.fields:
        if str(whole[name].type).endswith("float64"):
            for own in (part[name] for part in parts if str(part[name].type).endswith("int64")):
                if with_type(numbers(innermost(to_column(own))), np.dtype(np.float64)) is None:
                    raise InputError(
                        f"'{name}' has large integers, which the floats or missing values in "
                        "other files or chunks would round. Store it in one type, without gaps"
                    )
    return whole


def from_array(array: Any) -> Column:
    """The other way."""
    if not hasattr(array, "azimuthal"):  # which all of vector's arrays have
        return to_column(array)
    if hasattr(array, "longitudinal") and not hasattr(array, "temporal"):
        raise ExpressionError("a particle with pz needs a mass or an energy too")
    components = CARTESIAN if hasattr(array, "temporal") else CARTESIAN[:2]
    attributes = tuple(name for name in getattr(array, "fields", ()) if name not in _NO_ATTRIBUTES)
    columns = [getattr(array, name) for name in components] + [array[name] for name in attributes]

    def particles(*flat: Column) -> Column:
        named = dict(zip((*components, *attributes), flat, strict=True))
        momentum = Particles.of({name: numbers(named[name]).floats() for name in components})
        return momentum.extended(lazily(attributes, named.__getitem__), attributes=attributes)

    return elementwise(particles, *map(to_column, columns))


def _argument(column: Column) -> Any:
    """A copy, so that `x *= 2` can't change the branch."""
    if isinstance(column, Numbers):
        values = column.data if column.constant or column.kind == "U" else column.floats()
        return values.item() if column.constant else values.copy()
    import vector  # slow to import

    return ak.Array(ak.copy(as_array(column)), behavior=vector.backends.awkward.behavior)


def _flat(column: Column) -> Array:
    values = innermost(column)
    return values["px"] if isinstance(values, Particles) else numbers(values).floats()


def on_columns(name: str, function: Callable[..., Any]) -> Callable[..., Column]:
    """A user's function of arrays, as a function in expressions."""

    def applied(columns: Sequence[Column], named: Mapping[str, Column], rows: int | None) -> Column:
        try:
            result = function(
                *map(_argument, columns), **{k: _argument(c) for k, c in named.items()}
            )
            column = Numbers(result) if np.isscalar(result) else from_array(result)
        except Exception as error:
            raise ExpressionError(f"{name} failed: {type(error).__name__}: {error}") from error
        if rows is not None and (np.isscalar(result) or len(column) != rows):
            raise ExpressionError(
                f"{name} has to give one value for each of the events that it gets"
            )
        return column

    @wraps(function)
    def call(*columns: Column, **named: Column) -> Column:
        given = [*columns, *named.values()]
        rows = next((len(c) for c in given if not (isinstance(c, Numbers) and c.constant)), None)
        column = applied(columns, named, rows)
        if rows and rows > _TRIED_AGAIN:
            last = np.arange(rows - _TRIED_AGAIN, rows)
            some = [c.take(last) for c in columns], {k: c.take(last) for k, c in named.items()}
            again, before = _flat(applied(*some, len(last))), _flat(column.take(last))
            if again.shape != before.shape or not np.allclose(again, before, 1e-4, 1e-6, True):
                raise ExpressionError(
                    f"{name} gives an event another value among other events, as x / x.max() or a "
                    "random number does. That would tell a network which file the event is from"
                )
        return column

    return call
