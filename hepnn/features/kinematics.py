"""Four-vector formulas, on vector's arrays or plain ones. Plain four-vectors are (px, py, pz, e).

A formula is written out only where vector's is too slow or less precise. The tests compare each
of these with vector's.
"""

from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any

import awkward as ak
import numpy as np

from hepnn.core.columns import Array

FourVector = tuple[Array, Array, Array, Array]
CARTESIAN = ("px", "py", "pz", "e")
LARGEST_GAMMA = 1e7  # beyond it, a mass that comes from E² − p² is only rounding
AT_REST = 1e-13  # a boost leaves a momentum of about a thousandth of this times E γ


def as_vector(**components: Any) -> Any:
    """vector's array of these components, which are broadcast and become float64."""
    import vector  # slow to import, and most workflows never come here

    arrays = np.broadcast_arrays(*(np.asarray(c, np.float64) for c in components.values()))
    vectors: Any = vector.array(dict(zip(components, arrays, strict=True)))
    return vectors[()]  # single numbers give a single vector


def _root(square: Any) -> Any:
    # Rounding in a stored energy can leave m² just below zero, where vector's mass is negative.
    return np.sqrt(np.maximum(square, 0))


def _sinh(x: Any) -> Any:
    # Twice as fast as np.sinh without AVX-512. The error in pz stays under 10⁻¹⁵ of the momentum.
    growth = np.exp(x)
    return (growth - 1 / growth) / 2


def _wrapped(angle: Any) -> Any:
    return angle - 2 * np.pi * np.rint(angle / (2 * np.pi))


Component = Callable[[str], Any]


DERIVED: dict[str, Callable[[Component], Any]] = {
    # These run on every particle of most workflows, and each step is worked out only once.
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
    # In vector these cancel for light particles near the beam.
    "mt": lambda c: np.sqrt(c("pt2") + c("mass2")),
    "rapidity": lambda c: np.arcsinh(c("pz") / c("mt")),
    "theta": lambda c: np.arctan2(c("pt"), c("pz")),
    "gamma": lambda c: c("e") / c("mass"),
    # These are missing for a null vector, where vector gives 0 or 1.
    "costheta": lambda c: c("pz") / c("p"),
    "et": lambda c: c("e") * c("pt") / c("p"),
    "beta": lambda c: c("p") / c("e"),
}
"""Each quantity from others. Any complete set of components ends the recursion. An export prints
these as C++, so they use only operators and NumPy's elementary functions."""

LONGITUDINAL = ("pz", "eta", "rapidity", "theta", "costheta")
"""Any one of them completes a transverse momentum."""

ANGULAR = frozenset({"phi", *LONGITUDINAL[1:]})
TRANSVERSE = frozenset({"px", "py", "pt", "phi", "pt2", "_tangent", "_reach"})


def formula(name: str, stored: Collection[str]) -> Callable[[Component], Any]:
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


def derive(name: str, **components: Any) -> Array:
    """Any quantity in `DERIVED` from a complete set of components."""
    if name in components:
        return np.asarray(components[name], np.float64)
    return np.asarray(DERIVED[name](lambda other: derive(other, **components)))


def _is_vector(value: Any) -> bool:
    return hasattr(value, "azimuthal")  # asking vector would import it


def _float64(value: Any) -> Any:
    """Numbers or vectors in float64. In float32 a 500 GeV muon at η = 2.4 has a mass of 1 GeV."""
    if not _is_vector(value):
        return np.asarray(value, np.float64)
    if isinstance(value, ak.Record):
        return _float64(ak.Array(ak.to_packed(value).layout.array, behavior=value.behavior))[0]
    if isinstance(value, ak.Array):
        return ak.values_astype(value, np.float64)
    if isinstance(value, np.ndarray):
        return value.astype([(name, np.float64) for name in value.dtype.names or ()])
    parts = {n: getattr(value, n, None) for n in ("azimuthal", "longitudinal", "temporal")}
    return type(value)(**{n: type(p)(*map(np.float64, p)) for n, p in parts.items() if p})


def _components(arguments: Iterable[Any], *names: str) -> list[Any]:
    """The named components of each vector, or the numbers that were given in its place."""
    given = (_float64(value) for value in arguments if value is not None)
    return [c for v in given for c in ([getattr(v, n) for n in names] if _is_vector(v) else [v])]


def _four_components(particle: Any) -> list[Any]:
    return _components([particle] if _is_vector(particle) else particle, "x", "y", "z", "t")


def cartesian(pt: Any, eta: Any = None, phi: Any = None, mass: Any = 0.0) -> Any:
    """A four-vector in Cartesian components, in float64.

    Args:
        pt: The transverse momentum, or vector's four-vectors in any components.
        eta: The pseudorapidity, unless `pt` holds four-vectors.
        phi: The azimuth, likewise.
        mass: The mass, likewise.

    Returns:
        vector's four-vectors if those were given, or else the arrays (px, py, pz, e).

    Example:
        >>> [float(component) for component in cartesian(4, 0, 0, mass=3)]
        [4.0, 0.0, 0.0, 5.0]
    """
    if _is_vector(pt):
        return _float64(pt).to_xyzt()
    if eta is None or phi is None:
        raise TypeError("cartesian takes vector's four-vectors, or pt, eta and phi")
    return tuple(derive(name, pt=pt, eta=eta, phi=phi, mass=mass) for name in CARTESIAN)


def invariant_mass(*particles: Any) -> Any:
    """The mass of a sum of particles. It is 0 where m² is negative.

    Args:
        *particles: Each is vector's four-vectors, or the arrays (px, py, pz, e).

    Example:
        >>> import vector
        >>> muons = vector.zip({"pt": [[45, 45]], "eta": 0, "phi": [[0, np.pi]], "mass": 0})
        >>> invariant_mass(muons[:, 0], muons[:, 1]).tolist()
        [90.0]
    """
    px, py, pz, e = map(sum, zip(*map(_four_components, particles), strict=True))
    return _root(e**2 - (px**2 + py**2 + pz**2))


def delta_phi(phi1: Any, phi2: Any) -> Any:
    """φ1 − φ2, in [−π, π].

    Args:
        phi1: The first azimuth, or vector's particles.
        phi2: The second azimuth, or vector's particles.

    Example:
        >>> delta_phi([3.0, 1.0], -3.0).round(3).tolist()
        [-0.283, -2.283]
    """
    first, second = _components((phi1, phi2), "phi")
    return _wrapped(first - second)


def delta_r(eta1: Any, phi1: Any, eta2: Any = None, phi2: Any = None) -> Any:
    """The distance in (η, φ), as `delta_r(a, b)` of vector's particles or from four numbers.

    Args:
        eta1: The first pseudorapidity, or the first particles.
        phi1: The first azimuth, or the second particles.
        eta2: The second pseudorapidity.
        phi2: The second azimuth.

    Example:
        >>> import vector
        >>> jets = vector.zip({"pt": [[50, 40], []], "eta": [[1, -2], []], "phi": 0})
        >>> delta_r(jets, vector.obj(pt=30, eta=0, phi=0)).tolist()
        [[1.0, 2.0], []]
    """
    eta1, phi1, eta2, phi2 = _components((eta1, phi1, eta2, phi2), "eta", "phi")
    return np.sqrt((eta1 - eta2) ** 2 + _wrapped(phi1 - phi2) ** 2)


def transverse_mass(pt1: Any, phi1: Any, pt2: Any = None, phi2: Any = None) -> Any:
    """√(2 pT1 pT2 (1 − cos Δφ)), as `transverse_mass(a, b)` of vector's particles or from numbers.

    Args:
        pt1: The first transverse momentum, or the first particles.
        phi1: The first azimuth, or the second particles.
        pt2: The second transverse momentum.
        phi2: The second azimuth.

    Example:
        >>> import vector
        >>> float(transverse_mass(vector.obj(pt=40, phi=0), vector.obj(px=-40, py=0)))
        80.0
    """
    pt1, phi1, pt2, phi2 = _components((pt1, phi1, pt2, phi2), "rho", "phi")
    # With the sine it stays precise at small Δφ.
    return 2 * np.sqrt(pt1 * pt2) * np.abs(np.sin(_wrapped(phi1 - phi2) / 2))


def boost_to_rest_frame(particle: Any, frame: Any) -> Any:
    """A particle as seen in the rest frame of another.

    Args:
        particle: vector's four-vectors, or the arrays (px, py, pz, e).
        frame: The particle that comes to rest, in either form.

    Returns:
        The boosted particle, in the form that it came in. It is NaN where `frame` is massless.

    Example:
        >>> import vector
        >>> photon, parent = vector.obj(px=0, py=0, pz=8, e=8), vector.obj(px=0, py=0, pz=3, e=5)
        >>> float(boost_to_rest_frame(photon, parent).e)
        4.0
    """
    moving, resting = (
        _float64(p) if _is_vector(p) else as_vector(**dict(zip(CARTESIAN, p, strict=True)))
        for p in (particle, frame)
    )
    massive = resting.tau * LARGEST_GAMMA > np.abs(resting.t)
    boosted = moving.boostCM_of_p4(resting.scale(np.where(massive, 1, np.nan)))
    return boosted if _is_vector(particle) else tuple(_four_components(boosted))


def without_rounding(momentum: Sequence[Any], energy: Any, gamma: Any) -> list[Any]:
    """Of a particle of that energy after a boost by that γ: 0 if it has come to rest. What is
    left would point anywhere, and elsewhere on each machine. An export prints this as C++."""
    px, py, pz = momentum
    still = np.maximum(px**2 + py**2 + pz**2 - (AT_REST * energy * gamma) ** 2, 0) == 0
    return [np.where(still, 0, component) for component in momentum]
