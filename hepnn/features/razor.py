"""Variables for a pair of particles that each decay to a visible and an invisible one."""

from typing import Any

import numpy as np

from hepnn.core.columns import Array
from hepnn.core.errors import import_extra
from hepnn.features.kinematics import FourVector, as_vector, boost_to_rest_frame, invariant_mass


def mt2(a: FourVector, b: FourVector, px: Any, py: Any, invisible_mass: Any = 0.0) -> Array:
    """The stransverse mass, for missing momentum (px, py)."""
    solve = import_extra("mt2", "MT2", "mt2").mt2
    visible = [c for p in (a, b) for c in (invariant_mass(p), p[0], p[1])]
    arguments = np.array(
        np.broadcast_arrays(*visible, px, py, invisible_mass, invisible_mass), float
    )
    known, result = np.isfinite(arguments).all(0), np.full(arguments.shape[1:], np.nan)
    result[known] = solve(*arguments[:, known])
    return result


def _massless(particle: FourVector) -> Any:
    return as_vector(px=particle[0], py=particle[1], pz=particle[2], mass=0).to_xyzt()


def razor(first: FourVector, second: FourVector, px: Any, py: Any) -> dict[str, Array]:
    """M_R, M_T^R and their ratio R. The visible particles count as massless."""
    a, b, met = _massless(first), _massless(second), as_vector(px=px, py=py)
    m_r = (a + b).mt
    m_tr = np.sqrt(np.maximum(met.pt * (a.pt + b.pt) - met.dot((a + b).to_2D()), 0) / 2)
    return {"m_r": m_r, "m_tr": m_tr, "r": m_tr / m_r}


def super_razor(first: FourVector, second: FourVector, px: Any, py: Any) -> dict[str, Array]:
    """Estimates from three boosts: along the beam, against the pair's recoil, and into each
    parent's frame. The visible particles count as massless."""
    a, b = _massless(first), _massless(second)
    along_beam = as_vector(px=0, py=0, pz=a.pz + b.pz, e=a.e + b.e)
    a, b = (boost_to_rest_frame(p, along_beam) for p in (a, b))
    energy, visible = a.e + b.e, (a + b).to_2D()
    recoil = visible + as_vector(px=px, py=py)
    overlap = visible.dot(recoil)
    root = np.sqrt(np.maximum(energy**2 + recoil.pt2 - 2 * overlap, 0))
    sqrt_s = np.sqrt(2 * (energy**2 - overlap + energy * root))
    pair = as_vector(px=recoil.px, py=recoil.py, pz=0, mass=sqrt_s)
    a, b = (boost_to_rest_frame(p, pair) for p in (a, b))
    parent = a + b.neg3D
    inner = boost_to_rest_frame(a, parent)
    # vector's `beta` and `deltaangle` would turn a missing value into a number.
    return {
        "sqrt_s_r": sqrt_s,
        "m_delta_r": 2 * inner.e,
        "beta_r": pair.p / pair.e,
        "beta_r1": parent.p / parent.e,
        "delta_phi_r": np.abs((a + b).deltaphi(pair)),
        "cos_theta_r1": np.abs(inner.to_3D().dot(parent.to_3D())) / (inner.e * parent.p),
    }
