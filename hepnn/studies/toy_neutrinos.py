"""A toy neutrino detector with two views. It is a cartoon, not a simulation."""

from typing import Any

import awkward as ak
import numpy as np

from hepnn.generators.toys import ToyReader
from hepnn.workflow.generators import Neutrinos

SIDE = 24
DEPOSITS = 40  # per particle
# Each kind's length in cells, transverse spread at its end, and energy.
_MUON, _SHOWER, _HADRON = (30, 0.1, 1.0), (12, 1.3, 2.0), (6, 0.6, 1.0)
_LEADING = {"numu": _MUON, "nue": _SHOWER, "neutral": _HADRON}


class NeutrinosReader(ToyReader):
    def generate(self, random: np.random.Generator, events: int) -> dict[str, Any]:
        settings = self.source.generator
        assert isinstance(settings, Neutrinos)
        kinds = np.tile(
            np.array([_LEADING[settings.interaction], _HADRON, _HADRON]), (events, 1, 1)
        )
        kinds[random.random(events) < 0.3, 1] = _SHOWER  # a neutral pion, which fakes an electron
        length, spread, energy = (kinds * random.lognormal(0, 0.4, kinds.shape)).T[..., None]
        vertex = random.uniform([8, 8, 1], [16, 16, 6], (events, 3))
        along = random.random((3, events, DEPOSITS))
        depth = vertex[:, 2:] + along * length
        branches = {}
        for axis, name in enumerate(("view_xz", "view_yz")):
            slope = random.normal(0, 0.35, (3, events, 1))
            across = vertex[:, axis, None] + along * (
                length * slope + random.normal(0, spread, along.shape)
            )
            inside = (depth < SIDE) & (across >= 0) & (across < SIDE)
            cell = (np.arange(events)[:, None] * SIDE + across.astype(int)) * SIDE + depth.astype(
                int
            )
            deposits = np.broadcast_to(energy / DEPOSITS, along.shape)
            image = np.bincount(cell[inside], deposits[inside], events * SIDE**2)
            branches[name] = ak.from_regular(image.reshape(events, -1).astype(np.float32))
        return branches
