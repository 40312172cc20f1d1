"""Les Houches event files, through pylhe."""

import math
import re
import warnings
from collections.abc import Iterator
from dataclasses import replace
from typing import IO, Any

import numpy as np

from hepnn.core.columns import Array
from hepnn.core.errors import InputError, import_extra
from hepnn.evaluation.estimate import Estimate
from hepnn.readers.base import reading
from hepnn.readers.lhe_text import LheText, lhe_text, read_header
from hepnn.readers.lhe_xml import well_formed
from hepnn.readers.record import particle_bytes
from hepnn.readers.streams import GeneratorFile, open_bytes
from hepnn.readers.weights import GeneratorRun, agree, is_placeholder

_NOT_IN_PB = re.compile(rb"""^\s*['"]?(sum|unity)['"]?\s*=\s*event_norm""", re.I | re.M)


class LheReader(GeneratorFile):
    format = "LHE"
    event_marker = b"</event>"
    closing = b"</LesHouchesEvents>"
    block_events = 5000
    counts_trials = False

    def events(self, stream: IO[bytes]) -> Iterator[dict[str, Any]]:
        pylhe = import_extra("pylhe", "Reading LHE", "generators")
        file = pylhe.LHEFile.frombuffer(well_formed(stream))
        self.init = file.init
        for event in file.events:
            info = event.eventinfo
            if len(event.particles) != info.nparticles:
                raise InputError(
                    f"an event lists {len(event.particles)} of its {info.nparticles} particles"
                )
            self.counts_trials |= "trials" in event.attributes
            names = self.run.names = self.run.names or tuple(event.weights)
            weights = event.weights
            if tuple(weights) != names:  # a name has the same place in every event's list
                weights = dict.fromkeys(names, math.nan) | weights
            particles = [
                particle_bytes(
                    p.px, p.py, p.pz, p.e, p.m, p.id, p.status, p.mother1 - 1, p.mother2 - 1
                )
                for p in event.particles
            ]
            yield {
                "particles": b"".join(particles),
                "weight": info.weight,
                "weights": list(weights.values()),
                "trials": float(event.attributes.get("trials", 1)),
                "process_id": info.pid,
                "scale": info.scale,
                "alpha_qed": info.aqed,
                "alpha_qcd": info.aqcd,
            }

    def parse(self, events: Iterator[dict[str, Any]], count: int) -> list[dict[str, Any]]:
        with warnings.catch_warnings():
            warnings.filterwarnings("error", "Parse Error")  # pylhe only warns, and stops
            return super().parse(events, count)

    def text(self) -> LheText:
        with reading(self.source, "the file as LHE"):
            return lhe_text(self.source.path, self.version())

    def hard_events(self) -> tuple[str, Array]:
        return self.text().events_digest, np.arange(self.entries or 0)

    def generator_run(self) -> GeneratorRun:
        run = self.run
        if not run.events:
            return run
        processes, strategy = self.init.procInfo, abs(self.init.initInfo.weightingStrategy)
        header = Estimate(
            sum(process.xSection for process in processes),
            math.hypot(*(process.error for process in processes)),
        )
        stated = not is_placeholder(header) and any(
            (process.xSection, process.error) != (1, 1) for process in processes
        )
        # The accord has weights in pb for the strategies ±1 and ±4. Sherpa's are, whatever it says.
        if not (strategy in (1, 4) or self.counts_trials):
            return replace(run, cross_section=header if stated else None)
        mean = run.mean_weight
        if stated and agree(header, mean):
            best = mean.value if mean.error < header.error else header.value
            return replace(run, cross_section=Estimate(best, header.error))
        if stated and self._weights_are_relative(header):
            return replace(run, cross_section=header)
        if stated and header != (1, 0):  # exactly 1 pb is a placeholder too, unless it is borne out
            problem = (
                f"the header's cross section is {header.value:.5g} pb, but the weights give "
                f"{mean.value:.5g} ± {mean.error:.2g} pb"
            )
            return replace(run, problem=problem)
        # Under ±1 each process has a mean of its own, and the file's mixture is arbitrary.
        if mean.value <= 0 or (strategy == 1 and len(processes) > 1):
            return run
        return replace(run, cross_section=mean, from_weights=True)

    def _weights_are_relative(self, header: Estimate) -> bool:
        """Whether they are ±1, or add up to the cross section, by MadGraph's `event_norm`."""
        run = self.run
        if run.squares == run.events or agree(header, run.mean_weight.times(self.entries or 0)):
            return True
        with reading(self.source, "the header"), open_bytes(self.source.path) as stream:
            return bool(_NOT_IN_PB.search(read_header(stream)))
