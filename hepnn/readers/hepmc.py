"""HepMC 2 and 3 text files, through pyhepmc."""

from collections.abc import Iterator
from typing import IO, Any

import numpy as np
from hepunits import GeV, MeV

from hepnn.core.columns import Array
from hepnn.core.errors import import_extra
from hepnn.features.kinematics import CARTESIAN, invariant_mass
from hepnn.readers.record import PARTICLE
from hepnn.readers.streams import GeneratorFile


class HepMCReader(GeneratorFile):
    format = "HepMC"
    event_marker = b"\nE "
    closing = b"END_EVENT_LISTING"
    block_events = 500
    latest_cross_section = 0.0

    def events(self, stream: IO[bytes]) -> Iterator[dict[str, Any]]:
        pyhepmc = import_extra("pyhepmc", "Reading HepMC", "generators")
        with pyhepmc.open(stream) as file:
            for event in file:
                data = pyhepmc.GenEventData()
                event.write_data(data)
                if event.cross_section is not None:  # a running estimate: the last is the best
                    self.latest_cross_section = event.cross_section.xsec()
                unit = MeV / GeV if data.momentum_unit == pyhepmc.Units.MEV else 1
                weights = [float(weight) for weight in data.weights]
                yield {
                    "particles": _particles(data, unit).tobytes(),
                    "weight": weights[0] if weights else 1.0,
                    "weights": weights,
                    "event": data.event_number,
                }

    def cross_section(self) -> float:
        return self.latest_cross_section or super().cross_section()


def _particles(data: Any, unit: float) -> Array:
    stored = data.particles
    particles = np.zeros(len(stored), PARTICLE)
    px, py, pz, e = (stored[name] * unit for name in CARTESIAN)
    for name, values in zip(CARTESIAN, (px, py, pz, e), strict=True):
        particles[name] = values
    particles["mass"] = np.where(
        stored["is_mass_set"], stored["mass"] * unit, invariant_mass((px, py, pz, e))
    )
    particles["pdg_id"], particles["status"] = stored["pid"], stored["status"]
    # Links join particles (1, 2, ...) and vertices (-1, -2, ...), in the direction of flight.
    origin, target = np.asarray(data.links1), np.asarray(data.links2)
    entering = origin > 0
    vertex = np.zeros(len(stored), int)
    vertex[target[~entering] - 1] = -origin[~entering]
    incoming = np.full((2, len(data.vertices) + 1), -1)
    incoming[0, -target[entering][::-1]] = origin[entering][::-1] - 1
    incoming[1, -target[entering]] = origin[entering] - 1
    first, last = incoming[:, vertex]
    particles["mother1"], particles["mother2"] = first, np.where(last == first, -1, last)
    return particles
