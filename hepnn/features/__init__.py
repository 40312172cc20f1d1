"""Kinematics in float64, on vector's particles (single, NumPy or awkward) or on plain arrays."""

from hepnn.features.kinematics import (
    boost_to_rest_frame,
    cartesian,
    delta_phi,
    delta_r,
    invariant_mass,
    transverse_mass,
)

__all__ = [
    "boost_to_rest_frame",
    "cartesian",
    "delta_phi",
    "delta_r",
    "invariant_mass",
    "transverse_mass",
]
