"""Candidates in events with a lepton, missing energy and jets."""

from itertools import combinations
from typing import Any

import numpy as np

from hepnn.core.columns import Array
from hepnn.features.kinematics import FourVector, delta_phi, invariant_mass

W_MASS, TOP_MASS = 80.369, 172.57  # GeV


def neutrino(lepton: FourVector, px: Any, py: Any, mass: Any = W_MASS) -> FourVector:
    """The massless particle with that pT that makes `mass` with the lepton. Of two solutions this
    has the smaller |pz|; if there is none, the real part."""
    lx, ly, lz, energy = (np.asarray(c, np.float64) for c in lepton)
    px, py = np.asarray(px, np.float64), np.asarray(py, np.float64)
    own = invariant_mass(lepton) ** 2
    transverse, mu = lx**2 + ly**2 + own, (np.square(mass) - own) / 2 + lx * px + ly * py
    root = energy * np.sqrt(np.maximum(mu**2 - transverse * (px**2 + py**2), 0))
    pz = (mu * lz - np.copysign(root, mu * lz)) / transverse
    return px, py, pz, np.sqrt(px**2 + py**2 + pz**2)


def axial_met(met_px: Any, met_py: Any, px: Any, py: Any) -> Array:
    """The missing momentum that recoils against a transverse vector."""
    return np.asarray(-(met_px * px + met_py * py) / np.hypot(px, py), np.float64)


def relative_met(met: Any, nearest: Any) -> Array:
    """MET · sin Δφ to the nearest jet or lepton, or all of it if that is past π/2."""
    return np.asarray(met * np.sin(np.minimum(np.abs(delta_phi(nearest, 0)), np.pi / 2)))


def cascade_masses(
    lepton: FourVector, invisible: FourVector, jets: Array, tags: Array
) -> dict[str, Array]:
    """The masses that tell H → W H± → W W h → ℓν jj bb from top pairs.

    `jets` is [4 components, events, slots], hardest first and NaN-padded. The two with the highest
    `tags` are the b jets. Of the others, the pair nearest the W mass is the W. Each b joins the W
    that puts both tops nearest their mass.
    """
    rows = np.arange(jets.shape[1])
    order = np.argsort(np.where(np.isnan(jets[0]), np.inf, -np.nan_to_num(tags)), 1, kind="stable")
    first, second, *light = (jets[:, rows, slot] for slot in order.T)
    pairs = np.stack([a + b for a, b in combinations(light, 2)], axis=-1)
    distance = np.nan_to_num(np.abs(invariant_mass(pairs) - W_MASS), nan=np.inf)
    hadronic, leptonic = pairs[:, rows, distance.argmin(1)], np.add(lepton, invisible)
    tops = np.array(
        [
            [invariant_mass(hadronic + a), invariant_mass(leptonic + b)]
            for a, b in ((first, second), (second, first))
        ]
    )
    misfit = np.square(tops - TOP_MASS).sum(1)
    m_jjj, m_jlv = np.where(
        misfit[0] <= misfit[1], tops[0], np.where(np.isnan(misfit[0]), np.nan, tops[1])
    )
    return {
        "m_jj": invariant_mass(hadronic),
        "m_jjj": m_jjj,
        "m_lv": invariant_mass(leptonic),
        "m_jlv": m_jlv,
        "m_bb": invariant_mass(first + second),
        "m_wbb": invariant_mass(hadronic + first + second),
        "m_wwbb": invariant_mass(leptonic + hadronic + first + second),
    }
