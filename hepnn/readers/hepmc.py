"""HepMC 2 and 3 text files, through pyhepmc."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import IO, Any

import numpy as np
from hepunits import GeV, MeV

from hepnn.core.columns import Array
from hepnn.core.errors import InputError, import_extra
from hepnn.evaluation.estimate import Estimate
from hepnn.features.kinematics import CARTESIAN, invariant_mass
from hepnn.readers.record import PARTICLE
from hepnn.readers.streams import EditedLines, GeneratorFile
from hepnn.readers.weights import GeneratorRun, agree, is_placeholder, nominal_position

_DISORDER = 100  # by how many places a generator with several threads may misorder its events
_FIRST_BYTES = 1 << 16
# HepMC 3.0 wrote its records under HepMC 2's heading. Only in 3 does an event's line have just
# three numbers, and perhaps a position after an @.
_OLD_HEADING = b"HepMC::IO_GenEvent"
_NEW_EVENT = re.compile(rb"\nE( -?\d+){3} *(@|\r?\n)")


class HepMCReader(GeneratorFile):
    format = "HepMC"
    event_marker = b"\nE "
    closing = b"END_EVENT_LISTING"
    block_events = 500
    latest: Any = None
    """The last event with a cross section. That is a running estimate, so the last is the best."""
    trials_position: int | None = None

    def events(self, stream: IO[bytes]) -> Iterator[dict[str, Any]]:
        pyhepmc = import_extra("pyhepmc", "Reading HepMC", "generators")
        start = stream.read(_FIRST_BYTES)
        stream.seek(0)
        misnamed = _OLD_HEADING in start and _NEW_EVENT.search(start)
        with (
            pyhepmc.open(EditedLines(stream, _with_new_heading), format="hepmc3")
            if misnamed
            else pyhepmc.open(stream)
        ) as file:
            nominal: int | None = 0
            self.latest, first, previous = None, 0, 0
            for number, event in enumerate(file):
                data = pyhepmc.GenEventData()
                event.write_data(data)
                current = data.event_number
                if number == 0:
                    first = current
                elif current < previous and (current <= first or current < previous - _DISORDER):
                    self.run.joined.append(self._stated()[0])  # the numbers restart with each run
                    first = current
                previous = current
                if event.cross_section is not None:
                    self.latest = event
                names = tuple(event.run_info.weight_names) if event.run_info else ()
                if number == 0:
                    self.run.names, nominal = names, nominal_position(names)
                    trials = (i for i, name in enumerate(names) if name.endswith("NTrials"))
                    self.trials_position = next(trials, None)
                elif names != self.run.names:
                    raise InputError(f"the weights' names change at event {number + 1:,}")
                unit = MeV / GeV if data.momentum_unit == pyhepmc.Units.MEV else 1
                weights = [float(weight) for weight in data.weights]
                yield {
                    "particles": _particles(data, unit).tobytes(),
                    **({} if nominal is None else {"weight": weights[nominal] if weights else 1.0}),
                    "weights": weights,
                    "trials": 1 if self.trials_position is None else weights[self.trials_position],
                    "event": data.event_number,
                }

    def _stated(self) -> tuple[Estimate, list[float]]:
        """The latest nominal cross section, and each weight's if they have their own."""
        if self.latest is None:
            return Estimate(0), []
        given = self.latest.cross_section
        values = [given.xsec(i) for i in range(max(len(self.latest.weights), 1))]
        # A file with one cross section has it first, and after it copies or zeros.
        each = any(value > 0 and value != values[0] for value in values[1:])
        position = (nominal_position(self.run.names) or 0) if each else 0
        return Estimate(values[position], given.xsec_err(position)), values if each else []

    def generator_run(self) -> GeneratorRun:
        stated, each = self._stated()
        joined = [part for part in (*self.run.joined, stated) if not is_placeholder(part)]
        run = replace(self.run, stated=each, joined=joined)
        mean = run.mean_weight
        if self.trials_position is None or mean.value <= 0:
            return replace(run, cross_section=None if is_placeholder(stated) else stated)
        if is_placeholder(stated):
            return replace(run, cross_section=mean, from_weights=True, stated=[])
        if agree(stated, mean) or run.squares == run.events:  # weights of ±1 aren't in pb
            return replace(run, cross_section=stated)
        problem = (
            f"the file's cross section is {stated.value:.5g} pb, but its weights and trials give "
            f"{mean.value:.5g} ± {mean.error:.2g} pb"
        )
        return replace(run, problem=problem)


def _with_new_heading(text: bytes) -> bytes:
    return text.replace(_OLD_HEADING, b"HepMC::Asciiv3")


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
