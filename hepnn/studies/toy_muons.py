"""A toy of muons that cross a detector upward or downward. It is a cartoon, not a simulation."""

from typing import Any

import awkward as ak
import numpy as np
from hepunits import c_light, m, ns

from hepnn.generators.toys import ToyReader
from hepnn.workflow.generators import Muons

HEIGHT = 15  # m
WINDOW = 500  # ns
NOISE = 0.1  # the share of hits that come at random times


class MuonsReader(ToyReader):
    def generate(self, random: np.random.Generator, events: int) -> dict[str, Any]:
        settings = self.source.generator
        assert isinstance(settings, Muons)
        counts = random.integers(5, 40, events)
        event = np.repeat(np.arange(events), counts)
        height, slope = random.uniform(0, HEIGHT, len(event)), random.normal(0, 0.6, events)[event]
        crossed = height if settings.direction == "up" else HEIGHT - height
        flight = crossed * np.hypot(1, slope) / (c_light * ns / m)
        time = random.uniform(100, WINDOW - 200, events)[event] + flight
        time += random.normal(0, settings.time_resolution, len(event))
        time = np.where(
            random.random(len(event)) < NOISE, random.uniform(0, WINDOW, len(event)), time
        )
        across = random.uniform(-3, 3, events)[event] + slope * (height - HEIGHT / 2)
        hits = {"hit_time": time, "hit_x": across, "hit_y": height}
        return {name: ak.unflatten(values, counts) for name, values in hits.items()}
