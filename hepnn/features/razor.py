"""Variables for a pair of particles that each decay to a visible and an invisible one."""

from typing import Any

import numpy as np

from hepnn.core.columns import Array
from hepnn.core.errors import import_extra
from hepnn.features.kinematics import FourVector, boost_to_rest_frame, delta_phi, invariant_mass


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


def _massless(particle: FourVector) -> FourVector:
    px, py, pz = (np.asarray(c, np.float64) for c in particle[:3])
    return px, py, pz, np.sqrt(px**2 + py**2 + pz**2)


def razor(a: FourVector, b: FourVector, px: Any, py: Any) -> dict[str, Array]:
    """M_R, M_T^R and their ratio R. The visible particles count as massless."""
    a, b = _massless(a), _massless(b)
    m_r = np.sqrt((a[3] + b[3]) ** 2 - (a[2] + b[2]) ** 2)
    scalar = np.hypot(px, py) * (np.hypot(*a[:2]) + np.hypot(*b[:2]))
    m_tr = np.sqrt(np.maximum(scalar - px * (a[0] + b[0]) - py * (a[1] + b[1]), 0) / 2)
    return {"m_r": m_r, "m_tr": m_tr, "r": m_tr / m_r}


def super_razor(a: FourVector, b: FourVector, px: Any, py: Any) -> dict[str, Array]:
    """Estimates from three boosts: along the beam, against the pair's recoil, and into each
    parent's frame. The visible particles count as massless."""
    a, b = _massless(a), _massless(b)
    zero = np.zeros_like(a[0])
    along_beam = (zero, zero, a[2] + b[2], a[3] + b[3])
    a, b = (boost_to_rest_frame(p, along_beam) for p in (a, b))
    energy, x, y = a[3] + b[3], a[0] + b[0], a[1] + b[1]
    total_x, total_y = x + px, y + py
    overlap, recoil = x * total_x + y * total_y, total_x**2 + total_y**2
    root = np.sqrt(np.maximum(energy**2 + recoil - 2 * overlap, 0))
    s_hat = 2 * (energy**2 - overlap + energy * root)
    pair = (total_x, total_y, zero, np.sqrt(recoil + s_hat))
    a, b = (boost_to_rest_frame(p, pair) for p in (a, b))
    parent = (a[0] - b[0], a[1] - b[1], a[2] - b[2], a[3] + b[3])
    speed = np.sqrt(parent[0] ** 2 + parent[1] ** 2 + parent[2] ** 2)
    inner = boost_to_rest_frame(a, parent)
    cosine = (inner[0] * parent[0] + inner[1] * parent[1] + inner[2] * parent[2]) / (
        inner[3] * speed
    )
    turn = delta_phi(np.arctan2(a[1] + b[1], a[0] + b[0]), np.arctan2(total_y, total_x))
    return {
        "sqrt_s_r": np.sqrt(s_hat),
        "m_delta_r": 2 * inner[3],
        "beta_r": np.sqrt(recoil) / pair[3],
        "beta_r1": speed / parent[3],
        "delta_phi_r": np.abs(turn),
        "cos_theta_r1": np.abs(cosine),
    }
