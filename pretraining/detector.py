"""Measures toy collisions. Each call draws another detector and another selection."""

import numpy as np

from hepnn.features.kinematics import delta_phi
from hepnn.models.pretrained import LAYOUT

LEPTONS, _, JETS = (group.size for group in LAYOUT.groups)
FEWEST, MOST = 3, 9  # particles in an event
MOST_PARENTS = 8


def _tags(random, is_b, shape):
    """A flag, a continuous score, two working points, or no tag at all."""
    rates = np.where(is_b, random.uniform(0.5, 0.85), random.uniform(0.02, 0.15))
    flag, blur = random.random(shape) < rates, random.random(shape)
    score = np.where(flag, 1 - 0.5 * blur**2, 0.4 * blur**3)
    levels = flag * np.where(blur < np.where(is_b, 0.2, 0.7), 0.5, 1)
    return [flag, score, levels, flag * np.nan][random.choice(4, p=[0.35, 0.4, 0.15, 0.1])]


def _leading(values, chosen, kept, size):
    """The `kept` hardest of the chosen particles, padded to `size`, and each one's bit."""
    order = np.argsort(np.where(chosen, -values[..., 0], 1), axis=1)[:, :kept]
    found, padding = np.take_along_axis(chosen, order, 1), ((0, 0), (0, size - order.shape[1]))
    leading = np.where(found[..., None], np.take_along_axis(values, order[..., None], 1), np.nan)
    padded = np.pad(leading, (*padding, (0, 0)), constant_values=np.nan)
    return padded, np.pad(found * 2**order, padding)


def measure(collisions, random):
    """The selected events: the groups of LAYOUT, and the truth."""
    kinds, (_, px, py, pz) = np.array(collisions.kinds), np.stack(collisions.momenta, -1)
    jet, unseen, shape = np.isin(kinds, ["q", "b"]), kinds == "n", px.shape
    true_pt, true_phi = np.hypot(px, py) + 1e-6, np.arctan2(py, px)

    resolution = random.uniform(0.6, 1.3) * np.sqrt(0.06**2 + 0.8 / np.maximum(true_pt, 15))
    # Radiation out of the cone and neutrinos in b jets make a tail of low response.
    in_tail = random.random(shape) < np.where(kinds == "b", 0.3, 0.18)
    response = random.uniform(0.92, 1.06) * (1 - 0.55 * in_tail * random.random(shape) ** 1.5)
    pt = (
        true_pt * np.where(jet, response, 1) * random.lognormal(0, np.where(jet, resolution, 0.015))
    )
    eta = random.normal(np.arcsinh(pz / true_pt), 0.04 * jet)
    phi = delta_phi(random.normal(true_phi, 0.04 * jet), 0)
    mass = 0.13 * pt * random.lognormal(0, 0.3, shape) * jet * (random.random() < 0.6)
    values = np.stack([pt, eta, phi, mass, _tags(random, kinds == "b", shape)], -1)

    lost, noise = (true_pt - pt * ~unseen) * np.where(jet, 0.5, 1), random.uniform(8, 20)
    x, y = (random.normal((lost * f(true_phi)).sum(1), noise) for f in (np.cos, np.sin))
    met = np.stack([np.hypot(x, y), 0 * x, np.arctan2(y, x), 0 * x], -1)[:, None]
    has_met = random.random() < (0.9 if unseen.any() else 0.4)
    met_bits = (2 ** np.flatnonzero(unseen)).sum() or 2 ** len(kinds)

    jets = (
        jet & (pt > random.choice([20, 20, 25, 30])) & (abs(eta) < random.choice([2.5] * 3 + [4.5]))
    )
    leptons = ~jet & ~unseen & (pt > random.choice([10, 20, 25])) & (abs(eta) < 2.5)
    distance = np.hypot(eta[..., None] - eta[:, None], delta_phi(phi[..., None], phi[:, None]))
    isolated = ~((distance < 0.42) & jets[:, None] & (pt[:, None] > pt[..., None])).any(-1)
    leptons, lepton_bits = _leading(values[..., :4], leptons & isolated, LEPTONS, LEPTONS)
    jets, jet_bits = _leading(values, jets & isolated, random.choice([4, 4, 5, 6, JETS]), JETS)

    bits = np.concatenate([lepton_bits, np.full((len(x), 1), met_bits * has_met), jet_bits], 1)
    parents = (collisions.parents + [(0, 0)] * MOST_PARENTS)[:MOST_PARENTS]
    count = (bits > 0).sum(1)
    # Most analyses ask for about as many particles as their process has.
    selected = (count >= max(FEWEST, np.median(count) * (random.random() < 0.7))) & (count <= MOST)
    events = {
        "leptons": leptons,
        "met": met if has_met else met * np.nan,
        "jets": jets,
        "bits": bits,
        "parents": np.broadcast_to(parents, (len(x), MOST_PARENTS, 2)),
        "count": count,
        "mass": collisions.mass,
    }
    return {
        name: column[selected].astype(np.float32 if column.dtype.kind == "f" else np.int16)
        for name, column in events.items()
    }
