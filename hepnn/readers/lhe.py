"""Les Houches event files, through pylhe."""

import warnings
from collections.abc import Iterator
from typing import IO, Any

from hepnn.core.errors import InputError, import_extra
from hepnn.readers.record import particle_bytes
from hepnn.readers.streams import GeneratorFile


class LheReader(GeneratorFile):
    format = "LHE"
    event_marker = b"</event>"
    closing = b"</LesHouchesEvents>"
    block_events = 5000

    def events(self, stream: IO[bytes]) -> Iterator[dict[str, Any]]:
        file = import_extra("pylhe", "Reading LHE", "generators").LHEFile.frombuffer(stream)
        self.init, self.total_weight = file.init, 0.0
        for event in file.events:
            info = event.eventinfo
            if len(event.particles) != info.nparticles:
                raise InputError(
                    f"an event lists {len(event.particles)} of its {info.nparticles} particles"
                )
            self.total_weight += info.weight
            particles = [
                particle_bytes(
                    p.px, p.py, p.pz, p.e, p.m, p.id, p.status, p.mother1 - 1, p.mother2 - 1
                )
                for p in event.particles
            ]
            yield {
                "particles": b"".join(particles),
                "weight": info.weight,
                "weights": list(event.weights.values()),
                "process_id": info.pid,
                "scale": info.scale,
                "alpha_qed": info.aqed,
                "alpha_qcd": info.aqcd,
            }

    def parse(self, events: Iterator[dict[str, Any]], count: int) -> list[dict[str, Any]]:
        with warnings.catch_warnings():
            warnings.filterwarnings("error", "Parse Error")  # pylhe only warns, and stops
            return super().parse(events, count)

    def cross_section(self) -> float:
        stated = sum(process.xSection for process in self.init.procInfo)
        if stated > 0:
            return float(stated)
        if abs(self.init.initInfo.weightingStrategy) == 4:  # the mean weight, as in POWHEG
            return self.total_weight / (self.entries or 1)
        return super().cross_section()
