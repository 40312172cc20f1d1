"""One region's processes as HistFactory samples whose sum is never negative.

pyhf adds up `histosys` shifts and extrapolates them linearly. Where that can take a bin below zero
the likelihood is NaN, and the minimiser returns its starting point as if it had converged. Such
shifts become `normsys` factors instead, which agree at ±1σ and stay positive everywhere.
"""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np

from hepnn.core.columns import Array

Sample = dict[str, Any]
REACH = 5
"""pyhf lets a nuisance parameter move this many standard deviations."""
LARGEST_FACTOR = 20
"""Much beyond this or its inverse, the polynomial that interpolates a `normsys` can be negative."""
_PULLS = np.linspace(-1, 1, 81)[:, None, None]


@dataclass
class Yields:
    """The signal's or the background's processes in one region. Arrays end in [process, bin]."""

    processes: list[str]
    nominal: Array
    variance: Array
    varied: dict[str, Array]
    """[up and down, process, bin] for each nuisance parameter."""
    rates: Collection[str] = ()
    """The parameters that scale a yield, and so are always a `normsys`."""


def non_negative(values: Array) -> Array:
    """Negative processes become 0, and the others in that bin shrink so that the total is kept."""
    positive = np.maximum(values, 0)
    total = np.maximum(values.sum(-2, keepdims=True), 0)
    return np.asarray(positive * _ratio(total, positive.sum(-2, keepdims=True)))


def samples(yields: Yields) -> tuple[list[tuple[int, int | None, Sample]], Array]:
    """(process, bin if it holds only that one, sample without a name) for non-negative yields.

    Also, for each bin, the variance of the shifts that no factor can give, such as from nothing.
    """
    nominal, varied = yields.nominal, yields.varied
    plain = {name: np.ones((2, len(nominal), 1)) for name in varied}
    totals = nominal.sum(-1, keepdims=True)
    rates = {name: _factor(x.sum(-1, keepdims=True), totals) for name, x in varied.items()}
    plain |= {name: rates[name] for name in yields.rates}
    options = [(_fragile(yields, factors), factors) for factors in (plain, rates)]
    fragile, factors = min(options, key=lambda option: np.count_nonzero(option[0] * nominal))

    listed: list[tuple[int, int | None, Sample]] = []
    for k, kept in enumerate(~fragile):
        data, modifiers = nominal[k] * kept, []
        for name, values in varied.items():
            modifiers += _normsys(name, factors[name][:, k, 0])
            modifiers += _histosys(name, data, values[:, k] * kept / factors[name][:, k])
        listed.append((k, None, {"data": data.tolist(), "modifiers": modifiers}))

    own = {name: _factor(values, nominal) for name, values in varied.items()}
    for k, place in np.argwhere(fragile & (nominal > 0)).tolist():
        data = nominal[k] * (np.arange(nominal.shape[1]) == place)
        modifiers = [m for name in varied for m in _normsys(name, own[name][:, k, place])]
        listed.append((k, place, {"data": data.tolist(), "modifiers": modifiers}))
    lost = np.zeros(nominal.shape[1])
    for name, values in varied.items():
        lost += np.maximum((values - own[name] * nominal) * fragile, 0).sum(1).max(0) ** 2
    return listed, lost


def _fragile(yields: Yields, factors: dict[str, Array]) -> Array:
    """[process, bin]: what could take a bin's total below zero, were all but `factors` linear."""
    nominal = yields.nominal
    lowest, least, most = nominal.copy(), np.ones_like(nominal), np.ones_like(nominal)
    for name, values in yields.varied.items():
        lowest += _lowest_shift(*(values / factors[name] - nominal))
        largest = np.maximum(factors[name], 1 / factors[name]).max(0) ** REACH
        least, most = least / largest, most * largest
    lowest -= 0.01 * nominal  # a margin for rounding, and for the dip between two of the pulls
    unsafe = (lowest * np.where(lowest > 0, least, most)).sum(0) < 0
    return np.asarray(unsafe & (lowest < 0))


def _lowest_shift(up: Array, down: Array) -> Array:
    """Over a parameter's whole range, in pyhf's default interpolation `code4p`."""
    bend = _PULLS**2 * (15 - 10 * _PULLS**2 + 3 * _PULLS**4) / 16
    inside = _PULLS * (up - down) / 2 + bend * (up + down)
    return np.asarray(np.minimum(1.01 * inside.min(0), REACH * np.minimum(up, down)))


def _ratio(top: Array, bottom: Array) -> Array:
    return np.where(bottom > 0, top / np.where(bottom > 0, bottom, 1), 1)


def _factor(varied: Array, nominal: Array) -> Array:
    return np.clip(_ratio(varied, nominal), 1 / LARGEST_FACTOR, LARGEST_FACTOR)


def _normsys(name: str, factors: Array) -> list[dict[str, Any]]:
    data = {"hi": float(factors[0]), "lo": float(factors[1])}
    return [] if (factors == 1).all() else [{"name": name, "type": "normsys", "data": data}]


def _histosys(name: str, nominal: Array, varied: Array) -> list[dict[str, Any]]:
    if np.allclose(varied, nominal, rtol=1e-12, atol=0):
        return []
    data = {"hi_data": varied[0].tolist(), "lo_data": varied[1].tolist()}
    return [{"name": name, "type": "histosys", "data": data}]
