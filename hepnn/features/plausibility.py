"""Refuses stored four-vectors whose components can't belong together."""

from collections.abc import Mapping

import numpy as np

from hepnn.core.columns import Array, Numbers
from hepnn.core.errors import InputError
from hepnn.features.particles import Particles, lazily

FIRST_PARTICLES = 1000
FEWEST = 5
# With room for rounding, and for a φ that is a sum of two.
_LIMITS = {"phi": 4 * np.pi, "theta": 3.2, "costheta": 1.01}


def checked(particles: Particles, sources: Mapping[str, str]) -> Particles:
    """The same particles, with each component checked when it is first read, so that unused ones
    cost nothing. `sources` are the components' branches or expressions."""

    def component(name: str) -> Numbers:
        if name in _LIMITS or (name == "e" and particles.momentum == "full"):
            first = particles.take(np.arange(min(len(particles), FIRST_PARTICLES)))
            if problem := _energy_problem(first) if name == "e" else _angle_problem(first, name):
                raise InputError(f"'{sources[name]}' {problem}")
        return particles.stored(name)

    return particles.moved(lazily(particles.components, component))


def _mostly(odd: Array, values: Array) -> bool:
    """Equal values count once, so a sentinel such as -999 has no say however common it is."""
    if np.count_nonzero(odd) < FEWEST:
        return False
    return len(np.unique(values[odd])) >= max(FEWEST, len(np.unique(values)) / 2)


def _angle_problem(particles: Particles, name: str) -> str | None:
    angle = particles[name]
    if not _mostly(np.abs(angle) > _LIMITS[name], angle):
        return None
    if name == "costheta":
        return "is outside [-1, 1] for most particles, so it is no cosine"
    eta = ", and 'eta: -log(tan(theta * pi / 360))'" if name == "theta" else ""
    return (
        "is too large for radians in most particles. If it is in degrees, give the components "
        f"under 'particles' in place of 'from', with 'phi: phi * pi / 180'{eta}"
    )


def _energy_problem(particles: Particles) -> str | None:
    e, p = particles["e"], particles["p"]
    filled = e > 0 if (e > 0).any() else e == 0
    real = filled & (particles["pt"] > 0) & np.isfinite(p)
    e, p = e[real], p[real]
    if _mostly(e < p / 2, p):
        problem, factor = "is far below the momentum", "*"
    # A resonance at rest has such an energy too, but always about the same one.
    elif _mostly((e > 900 * p) & (e < 20_000 * p), p) and _varies(e):
        problem, factor = "is about 1000 times the momentum", "/"
    else:
        return None
    return (
        f"{problem} for most particles. If their units differ, give the components under "
        f"'particles' in place of 'from', with 'e: energy {factor} 1000'; or give a 'mass'"
    )


def _varies(values: Array) -> bool:
    low, high = np.quantile(np.unique(values), [0.1, 0.9])
    return bool(high > 1.1 * low)
