"""Physics on plain arrays, in float64."""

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
