"""Four-vector formulas. Cartesian vectors are (px, py, pz, e)."""

from collections.abc import Callable, Collection
from typing import Any

import numpy as np

from hepnn.core.columns import Array

FourVector = tuple[Array, Array, Array, Array]
CARTESIAN = ("px", "py", "pz", "e")


def _root(square: Array) -> Array:
    # Rounding in a stored energy can leave m² just below zero.
    return np.asarray(np.sqrt(np.maximum(square, 0)))


def _sinh(x: Array) -> Array:
    # Twice as fast as np.sinh without AVX-512. The error in pz stays under 10⁻¹⁵ of the momentum.
    growth = np.exp(x)
    return np.asarray((growth - 1 / growth) / 2)


def _wrapped(angle: Array) -> Array:
    return np.asarray(angle - 2 * np.pi * np.rint(angle / (2 * np.pi)))


Component = Callable[[str], Array]

DERIVED: dict[str, Callable[[Component], Array]] = {
    # One tangent gives both, and NumPy vectorises it where it doesn't sin and cos.
    "_tangent": lambda c: np.tan(c("phi") / 2),
    "_reach": lambda c: 2 * c("pt") / (1 + c("_tangent") ** 2),
    "px": lambda c: c("_reach") - c("pt"),
    "py": lambda c: c("_reach") * c("_tangent"),
    "pz": lambda c: c("pt") * _sinh(c("eta")),
    "pt": lambda c: np.sqrt(c("px") ** 2 + c("py") ** 2),
    "phi": lambda c: np.arctan2(c("py"), c("px")),
    "eta": lambda c: np.where(c("pz") == 0, 0, np.arcsinh(c("pz") / c("pt"))),
    "p2": lambda c: c("pt") ** 2 + c("pz") ** 2,
    "p": lambda c: np.sqrt(c("p2")),
    # ROOT's convention: a negative stored mass stands for a negative m².
    "e": lambda c: _root(c("p2") + c("mass") * np.abs(c("mass"))),
    "mass": lambda c: _root(c("e") ** 2 - c("p2")),
    "mass2": lambda c: c("mass") ** 2,
    "pt2": lambda c: c("pt") ** 2,
    "mt": lambda c: np.sqrt(c("pt2") + c("mass2")),
    "et": lambda c: c("e") * c("pt") / c("p"),
    "rapidity": lambda c: np.arcsinh(c("pz") / c("mt")),
    "theta": lambda c: np.arctan2(c("pt"), c("pz")),
    "costheta": lambda c: c("pz") / c("p"),
    "beta": lambda c: c("p") / c("e"),
    "gamma": lambda c: c("e") / c("mass"),
}
"""Each quantity from others. Any complete set of components ends the recursion."""

LONGITUDINAL = ("pz", "eta", "rapidity", "theta", "costheta")
"""Any one of them completes a transverse momentum."""

ANGULAR = frozenset({"phi", *LONGITUDINAL[1:]})
TRANSVERSE = frozenset({"px", "py", "pt", "phi", "pt2", "_tangent", "_reach"})


def formula(name: str, stored: Collection[str]) -> Callable[[Component], Array]:
    """How to derive a quantity. pz comes from whichever longitudinal component is `stored`."""
    if name != "pz" or "eta" in stored:
        return DERIVED[name]
    if "theta" in stored:
        return lambda c: c("pt") / np.tan(c("theta"))
    if "costheta" in stored:
        return lambda c: c("pt") * c("costheta") / np.sqrt(1 - c("costheta") ** 2)
    if "e" in stored and "mass" not in stored:
        return lambda c: c("e") * np.tanh(c("rapidity"))
    return lambda c: c("mt") * np.sinh(c("rapidity"))


def _float64(*values: Any) -> list[Array]:
    return [np.asarray(value, np.float64) for value in values]


def derive(name: str, **components: Any) -> Array:
    """Any quantity in `DERIVED` from a complete set of components."""
    if name in components:
        return np.asarray(components[name], np.float64)
    return DERIVED[name](lambda other: derive(other, **components))


def cartesian(pt: Any, eta: Any, phi: Any, mass: Any = 0.0) -> FourVector:
    """(px, py, pz, e) from polar components."""
    px, py, pz, e = (derive(name, pt=pt, eta=eta, phi=phi, mass=mass) for name in CARTESIAN)
    return px, py, pz, e


def invariant_mass(*particles: FourVector) -> Array:
    """The mass of the sum of Cartesian four-vectors."""
    total = [sum(_float64(*component)) for component in zip(*particles, strict=True)]
    return derive("mass", **dict(zip(CARTESIAN, total, strict=True)))


def delta_phi(phi1: Any, phi2: Any) -> Array:
    """φ1 − φ2 in [−π, π]."""
    first, second = _float64(phi1, phi2)
    return _wrapped(first - second)


def delta_r(eta1: Any, phi1: Any, eta2: Any, phi2: Any) -> Array:
    """The distance in (η, φ)."""
    first, second = _float64(eta1, eta2)
    return np.asarray(np.sqrt((first - second) ** 2 + delta_phi(phi1, phi2) ** 2))


def transverse_mass(pt1: Any, phi1: Any, pt2: Any, phi2: Any) -> Array:
    """√(2 pT1 pT2 (1 − cos Δφ)), in a form that stays precise at small Δφ."""
    first, second = _float64(pt1, pt2)
    return np.asarray(2 * np.sqrt(first * second) * np.abs(np.sin(delta_phi(phi1, phi2) / 2)))


def boost_to_rest_frame(particle: FourVector, frame: FourVector) -> FourVector:
    """`particle` as seen in the rest frame of `frame`; NaN where that is massless."""
    px, py, pz, e = _float64(*particle)
    fx, fy, fz, fe = _float64(*frame)
    mass = invariant_mass(frame)
    mass = np.where(mass > 0, mass, np.nan)
    energy = (e * fe - px * fx - py * fy - pz * fz) / mass
    shift = (e + energy) / (fe + mass)
    return px - shift * fx, py - shift * fy, pz - shift * fz, energy
