"""The table of expression functions, with ROOT's spellings."""

import ast
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial, reduce

import numpy as np

from hepnn.core.columns import Column, Lists, Numbers, elementwise, repeated
from hepnn.core.errors import ExpressionError
from hepnn.core.registry import Registry
from hepnn.expressions import event_functions, particle_functions, reductions
from hepnn.expressions.indexing import lists_of, whole_number
from hepnn.expressions.operators import binary, numbers, numeric
from hepnn.features import razor
from hepnn.features.particles import concatenate

Function = Callable[..., Column]


@dataclass(frozen=True)
class Elementwise:
    """A function of float64 numbers, in NumPy and in C++. It is missing where an argument is."""

    numpy: Callable[..., np.ndarray]
    cpp: str
    """With {0}, {1} and so on for the arguments."""

    def on_columns(self) -> Function:
        if "{2}" in self.cpp:
            return lambda x, low, high: numeric(self.numpy, x, low, high)
        if "{1}" in self.cpp:
            return lambda x, y: numeric(self.numpy, x, y)
        return lambda x: elementwise(lambda c: Numbers(self.numpy(numbers(c).floats())), x)


def _extreme(ufunc: np.ufunc) -> Function:
    def apply(first: Column, *others: Column) -> Column:
        if not others:
            return reductions.extreme(ufunc, np.nan)(first)
        return reduce(partial(numeric, ufunc), others, first)

    return apply


def where(condition: Column, chosen: Column, otherwise: Column) -> Column:
    if isinstance(condition, Lists):
        return elementwise(where, condition, chosen, otherwise)
    test = numbers(condition)
    if test.constant:
        return chosen if test.true() else otherwise
    if isinstance(chosen, Lists) != isinstance(otherwise, Lists):
        return elementwise(where, condition, chosen, otherwise)
    rows = len(test)
    index = np.where(test.missing(), -1, np.arange(rows) + rows * ~test.true())
    return concatenate([repeated(chosen, rows), repeated(otherwise, rows)]).take(index)


def whole_part(value: Column) -> Column:
    """C++'s int(): towards zero. What no integer can hold is missing."""

    def apply(column: Column) -> Column:
        x = numbers(column)
        if x.kind in "iu":
            return x
        absent = np.asarray(~(np.abs(x.floats()) < 2.0**63))
        return Numbers(x.floats().astype(np.int64), absent if absent.any() else None)

    return elementwise(apply, value)


def is_missing(value: Column) -> Column:
    return elementwise(lambda column: Numbers(column.missing()), value)


def default(value: Column, fallback: Column) -> Column:
    return where(is_missing(value), fallback, value)


def image(pixels: Column, height: Column, width: Column) -> Column:
    lists = lists_of(pixels)
    rows, columns = whole_number(numbers(height)), whole_number(numbers(width))
    if min(rows, columns) < 1 or (lists.counts != rows * columns).any():
        raise ExpressionError(
            f"an image of {rows} by {columns} needs that many numbers in each event"
        )
    grid = Lists(np.arange(len(lists) * rows + 1) * columns, lists.content)
    return Lists(np.arange(len(lists) + 1) * rows, grid)


MATHEMATICS = {
    "abs": Elementwise(np.abs, "std::fabs({0})"),
    "sqrt": Elementwise(np.sqrt, "std::sqrt({0})"),
    "exp": Elementwise(np.exp, "std::exp({0})"),
    "log": Elementwise(np.log, "std::log({0})"),
    "log2": Elementwise(np.log2, "std::log2({0})"),
    "log10": Elementwise(np.log10, "std::log10({0})"),
    "log1p": Elementwise(np.log1p, "std::log1p({0})"),
    "sin": Elementwise(np.sin, "std::sin({0})"),
    "cos": Elementwise(np.cos, "std::cos({0})"),
    "tan": Elementwise(np.tan, "std::tan({0})"),
    "asin": Elementwise(np.arcsin, "std::asin({0})"),
    "acos": Elementwise(np.arccos, "std::acos({0})"),
    "atan": Elementwise(np.arctan, "std::atan({0})"),
    "sinh": Elementwise(np.sinh, "std::sinh({0})"),
    "cosh": Elementwise(np.cosh, "std::cosh({0})"),
    "tanh": Elementwise(np.tanh, "std::tanh({0})"),
    "asinh": Elementwise(np.arcsinh, "std::asinh({0})"),
    "acosh": Elementwise(np.arccosh, "std::acosh({0})"),
    "atanh": Elementwise(np.arctanh, "std::atanh({0})"),
    "floor": Elementwise(np.floor, "std::floor({0})"),
    "ceil": Elementwise(np.ceil, "std::ceil({0})"),
    "round": Elementwise(  # halves go up
        lambda x: np.trunc(x + np.copysign(0.5, x)), "std::trunc({0} + std::copysign(0.5, {0}))"
    ),
    "nint": Elementwise(np.rint, "std::rint({0})"),  # halves go to the even number
    "phi_mpi_pi": Elementwise(
        lambda x: x - 2 * np.pi * np.floor(x / (2 * np.pi) + 0.5),
        "{0} - 2 * pi * std::floor({0} / (2 * pi) + 0.5)",
    ),
    "sign": Elementwise(np.sign, "{0} > 0 ? 1.0 : {0} < 0 ? -1.0 : {0} + 0.0"),
    "sq": Elementwise(np.square, "{0} * {0}"),
    "fmod": Elementwise(np.fmod, "std::fmod({0}, {1})"),
    "atan2": Elementwise(np.arctan2, "std::atan2({0}, {1})"),
    "hypot": Elementwise(np.hypot, "std::hypot({0}, {1})"),
    "copysign": Elementwise(np.copysign, "std::copysign({0}, {1})"),
    "clip": Elementwise(np.clip, "std::fmin(std::fmax({0}, {1}), {2})"),
}

FUNCTIONS: Registry[Function] = Registry(
    "function",
    "hepnn.functions",
    {
        **{name: function.on_columns() for name, function in MATHEMATICS.items()},
        "int": whole_part,
        "pow": lambda x, y: binary(ast.Pow(), x, y),
        "min": _extreme(np.minimum),
        "max": _extreme(np.maximum),
        "pi": lambda: Numbers(np.pi),
        "where": where,
        "default": default,
        "is_missing": is_missing,
        "image": image,
        "count": reductions.count,
        "len": reductions.length,
        "sum": reductions.total,
        "prod": reductions.product,
        "mean": reductions.mean,
        "any": reductions.any_true,
        "all": reductions.all_true,
        "sort": particle_functions.sort,
        "pairs": particle_functions.pairs,
        "closest": particle_functions.closest,
        "match": particle_functions.match,
        "delta_r": particle_functions.delta_r,
        "delta_phi": particle_functions.delta_phi,
        "delta_eta": particle_functions.delta_eta,
        "mt": particle_functions.transverse_mass,
        "boost": particle_functions.boost,
        "neutrino": event_functions.neutrino,
        "neutrino_pz": event_functions.neutrino_pz,
        "cascade_masses": event_functions.cascade_masses,
        "axial_met": event_functions.axial_met,
        "relative_met": event_functions.relative_met,
        "mt2": event_functions.mt2,
        "razor": event_functions.of_pair(razor.razor),
        "super_razor": event_functions.of_pair(razor.super_razor),
        # In ROOT these two give 0 for an empty list.
        "Max$": reductions.extreme(np.maximum, 0.0),
        "Min$": reductions.extreme(np.minimum, 0.0),
        "MaxIf$": reductions.extreme_if(np.maximum),
        "MinIf$": reductions.extreme_if(np.minimum),
    },
)

_SPELLINGS = {
    **{f"arc{name[1:]}": name for name in ("asin", "acos", "atan", "atan2", "asinh", "acosh")},
    "arctanh": "atanh",
    "fabs": "abs",
    "power": "pow",
    "size": "len",
    "isnan": "is_missing",
    "deltar": "delta_r",
    "deltaphi": "delta_phi",
    "deltaeta": "delta_eta",
    "sum$": "sum",
    "length$": "len",
    "alt$": "default",
}


def canonical(name: str) -> str:
    """The function that a spelling such as TMath::Abs, fabs or Sum$ stands for."""
    if name == "TMath::Sign":
        return "copysign"
    namespace, _, bare = name.rpartition("::")
    if namespace not in ("", "TMath", "TVector2", "std"):
        return name
    lower = bare.lower()
    return _SPELLINGS.get(lower, lower if lower in FUNCTIONS.entries else name)
