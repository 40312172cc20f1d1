"""Toy events with two parents among other jets, for `assign`."""

import awkward as ak
import numpy as np
import vector

PARENTS = {"h1": {"q": ["a0", "a1"]}, "h2": {"q": ["b0", "b1"]}}
TRUTHS = ["a0", "a1", "b0", "b1"]


def _daughters(random, events, mass):
    cosine, phi = random.uniform(-1, 1, events), random.uniform(-np.pi, np.pi, events)
    pt, pz = mass / 2 * np.sqrt(1 - cosine**2), mass / 2 * cosine
    parent = {"pt": random.exponential(90, events), "eta": random.normal(0, 1, events)}
    parent |= {"phi": random.uniform(-np.pi, np.pi, events), "mass": np.full(events, mass)}
    for sign in (1, -1):
        rest = {"px": sign * pt * np.cos(phi), "py": sign * pt * np.sin(phi), "pz": sign * pz}
        own = vector.array(rest | {"E": np.full(events, mass / 2)}).boost_p4(vector.array(parent))
        yield own.pt * random.lognormal(0, 0.08, events), own.eta, own.phi


def two_parents(events=600, seed=0, mass=100.0, others=2):
    """Each decays to two jets. A tenth of the jets are lost, and the rest come in any order."""
    random = np.random.default_rng(seed)
    jets = [jet for _ in range(2) for jet in _daughters(random, events, mass)]
    for _ in range(others):
        direction = random.normal(0, 1.5, events), random.uniform(-np.pi, np.pi, events)
        jets.append((10 + random.exponential(40, events), *direction))
    order = random.random((events, len(jets))).argsort(1)
    kept = random.random(order.shape) < 0.9
    branches = {"event": np.arange(events) + 10**6 * seed}
    for name, values in zip(("pt", "eta", "phi"), np.transpose(jets, (1, 2, 0)), strict=True):
        flat = np.take_along_axis(values, order, 1)[kept].astype(np.float32)
        branches[f"Jet_{name}"] = ak.unflatten(flat, kept.sum(1))
    for number, name in enumerate(TRUTHS):
        branches[name] = np.where((order == number) & kept, kept.cumsum(1) - 1, -1).max(1)
    return branches


def assigning(sample, steps=4, **more):
    return {
        "samples": {"s": sample},
        "particles": {"jets": {"from": "Jet", "where": "pt > 15", "sort": "eta"}},
        "inputs": ["jets"],
        "assign": {"from": "jets", "parents": PARENTS, "interchangeable": [["h1", "h2"]]},
        "model": {"nodes": 16, "depth": 1},
        "train": {"steps": steps, "batch_size": 128},
        "split": {"folds": 2},
    } | more
