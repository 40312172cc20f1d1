"""Jet clustering, through FastJet."""

import threading

import awkward as ak
import numpy as np

from hepnn.core.columns import Lists, Numbers
from hepnn.core.conversion import to_awkward, to_column
from hepnn.core.errors import import_extra
from hepnn.features.combinatorics import particles_in, summed
from hepnn.features.particles import View

_ALGORITHMS = {
    "antikt": "antikt_algorithm",
    "kt": "kt_algorithm",
    "cambridge": "cambridge_algorithm",
}
_LOCK = threading.Lock()  # FastJet's Python bindings don't promise to be thread-safe


def cluster(particles: Lists, algorithm: str, radius: float, min_pt: float) -> Lists:
    """Each event's jets, hardest first, with `constituents`, hardest first."""
    fastjet = import_extra("fastjet", "Clustering jets", "jets")
    flat = particles_in(particles)
    counts, sizes, index = np.zeros(len(particles), int), np.zeros(0, int), np.zeros(0, int)
    if len(filled := np.flatnonzero(particles.counts)):
        axes = {"px": "px", "py": "py", "pz": "pz", "E": "e"}
        momenta = ak.zip(
            {k: to_awkward(particles.holding(Numbers(flat[c]))) for k, c in axes.items()}
        )
        definition = fastjet.JetDefinition(getattr(fastjet, _ALGORITHMS[algorithm]), radius)
        with _LOCK:
            sequence = fastjet.ClusterSequence(ak.to_packed(momenta[filled]), definition)
            members = to_column(sequence.constituent_index(min_pt))
        assert isinstance(members, Lists) and isinstance(members.content, Lists)  # noqa: PT018
        assert isinstance(members.content.content, Numbers)
        counts[filled], sizes = members.counts, members.content.counts
        starts = particles.offsets[filled][members.rows][members.content.rows]
        index = starts + members.content.content.data.astype(int)
    inside = Lists.from_counts(sizes, flat.take(index))
    hardest = inside.content.take(inside.descending(flat["pt"][index]))
    inside = inside.holding(particles_in(hardest).extended({}, limit=None, ordered=True))
    totals = summed(inside).extended({"constituents": lambda: inside}, **vars(View(in_gev=True)))
    jets = Lists.from_counts(counts, totals)
    return jets.holding(totals.take(jets.descending(totals["pt"])))
