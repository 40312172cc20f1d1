"""A toy generator of resonances and non-resonant backgrounds."""

from typing import Any

import awkward as ak
import numpy as np
from hepunits import GeV
from particle import Particle, ParticleNotFound

from hepnn.core.columns import Array
from hepnn.core.errors import WorkflowError
from hepnn.features.kinematics import as_vector
from hepnn.generators.toys import ToyReader
from hepnn.workflow.generators import Decays


class DecaysReader(ToyReader):
    def generate(self, random: np.random.Generator, events: int) -> dict[str, Any]:
        settings = self.source.generator
        assert isinstance(settings, Decays)
        masses, charges = np.array([_species(name) for name in settings.daughters]).T
        mass = _parent_mass(random, events, settings, masses.sum())
        pt, phi = random.exponential(settings.pt, events), random.uniform(-np.pi, np.pi, events)
        pz = np.hypot(mass, pt) * np.sinh(random.normal(0, settings.rapidity, events))
        parent = as_vector(pt=pt, phi=phi, pz=pz, mass=mass).to_xyzt()
        daughters = _decay(random, parent, mass, masses)
        if settings.mixed:
            daughters = [d[np.roll(np.arange(events), slot)] for slot, d in enumerate(daughters)]
        shape = (events, len(masses))
        columns = {
            name: np.stack([getattr(daughter, name) for daughter in daughters], axis=1)
            for name in ("pt", "eta", "phi")
        }
        columns["pt"] *= np.exp(random.normal(0, settings.smear, shape))
        columns |= {
            "mass": np.broadcast_to(masses, shape),
            "charge": np.broadcast_to(charges, shape).astype(np.int32),
        }
        return {
            **{f"Daughter_{name}": ak.from_regular(values) for name, values in columns.items()},
            **{f"Parent_{name}": getattr(parent, name).copy() for name in ("px", "py", "pz")},
            "Parent_mass": mass,
        }


def _species(daughter: float | str) -> tuple[float, float]:
    """The mass in GeV, and the charge."""
    if not isinstance(daughter, str):
        return daughter, 0
    try:
        found = Particle.from_name(daughter)
    except ParticleNotFound:
        raise WorkflowError(f"unknown particle '{daughter}'; write mu-, pi+, gamma, ...") from None
    return (found.mass or 0) / GeV, float(found.charge or 0)


def _parent_mass(
    random: np.random.Generator, events: int, settings: Decays, threshold: float
) -> Array:
    if np.min(settings.mass) <= threshold:
        raise WorkflowError(f"the parent's mass has to exceed the daughters' {threshold:.4g} GeV")
    uniform = random.random(events)
    if isinstance(settings.mass, tuple):
        low, high = settings.mass
        if not (slope := settings.slope):
            return low + (high - low) * uniform
        return np.asarray(low - np.log1p(uniform * np.expm1(-slope * (high - low))) / slope)
    if not (half := settings.width / 2):
        return np.full(events, settings.mass)
    reach = np.arctan((settings.mass - threshold) / half)  # symmetric, down to the threshold
    return np.asarray(settings.mass + half * np.tan(reach * (2 * uniform - 1)))


def breakup(mass: Array, first: Array | float, second: Array | float) -> Array:
    """The momentum of either product of a two-body decay, in the parent's frame."""
    product = (mass**2 - (first + second) ** 2) * (mass**2 - (first - second) ** 2)
    return np.asarray(np.sqrt(np.maximum(product, 0)) / (2 * mass))


def _subsystem_masses(random: np.random.Generator, mass: Array, masses: Array) -> Array:
    """The mass of the first 1, 2, ... daughters, flat in phase space (Raubold and Lynch)."""
    floors = np.cumsum(masses)
    chain = np.empty((len(mass), len(masses)))
    pending = np.arange(len(mass))
    while len(pending):
        spare = mass[pending, None] - floors[-1]
        shares = np.sort(random.random((len(pending), len(masses) - 2)), axis=1)
        trial = floors + spare * np.pad(shares, ((0, 0), (1, 1)), constant_values=(0, 1))
        weight = breakup(trial[:, 1:], trial[:, :-1], masses[1:]).prod(axis=1)
        ceiling = breakup(floors[1:] + spare, floors[:-1], masses[1:]).prod(axis=1)
        chain[pending] = trial
        pending = pending[random.random(len(pending)) * ceiling > weight]
    return chain


def _decay(random: np.random.Generator, system: Any, mass: Array, masses: Array) -> list[Any]:
    """Each daughter's four-vectors in the laboratory, split off from the `system` one by one."""
    chain, daughters = _subsystem_masses(random, mass, masses), []
    for last in range(len(masses) - 1, 0, -1):
        direction = random.normal(size=(3, len(mass)))
        size = breakup(chain[:, last], chain[:, last - 1], masses[last])
        px, py, pz = size * direction / np.linalg.norm(direction, axis=0)
        daughter = as_vector(px=px, py=py, pz=pz, e=np.hypot(size, masses[last])).boost_p4(system)
        daughters.append(daughter)
        system = system - daughter
    return [system, *reversed(daughters)]
