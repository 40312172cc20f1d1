"""Toy collisions: Standard Model processes and invented ones, as chains of two-body decays."""

from dataclasses import dataclass

import numpy as np

from hepnn.generators.decays import breakup

# Besides these, q is a light quark or a gluon, l a charged lepton, n a neutrino and a a photon.
MASS_AND_WIDTH = {"W": (80.4, 2.1), "Z": (91.2, 2.5), "H": (125.0, 0.01), "t": (172.5, 1.4)}
DECAYS = {  # leptons and photons are more frequent than in nature, as they are after a trigger
    "t": {"Wb": 1},
    "W": {"ln": 0.45, "qq": 0.55},
    "Z": {"ll": 0.35, "nn": 0.1, "bb": 0.15, "qq": 0.4},
    "H": {"bb": 0.85, "aa": 0.15},
}
PARENTS = ("none", *MASS_AND_WIDTH, "new")
STANDARD = (
    *("tt", "ttbb", "ttH", "ttZ", "ttW", "tW", "tqb", "WH", "ZH", "HH", "Hqq", "WW", "WZ", "ZZ"),
    *("Wqq", "Wbb", "Zqq", "Zbb", "qqqq", "bbqq", "bbbb", "aaqq"),
)
RADIATED = 3  # further jets, from the initial state


@dataclass(frozen=True)
class New:
    """An invented particle."""

    mass: float
    daughters: tuple


def _mass(particle):
    return particle.mass if isinstance(particle, New) else MASS_AND_WIDTH.get(particle, [0])[0]


def _final_count(particle):
    if isinstance(particle, New):
        return sum(map(_final_count, particle.daughters))
    return {"t": 3}.get(particle, 2 if particle in DECAYS else 1)


def is_higgs_benchmark(particle):
    """X → W Y with Y → W H, at any masses: the signal of the HIGGS sample, which tests hepnn."""
    inner, other = particle.daughters
    return isinstance(inner, New) and other == "W" and set(inner.daughters) == {"W", "H"}


def _invented(random, chained):
    first, second = map(str, random.choice(list("WWWZZHHttbbqqlna"), 2))
    daughters = (_invented(random, False) if chained else first, second)
    threshold = sum(map(_mass, daughters))
    spare = np.exp(random.uniform(np.log(15 if threshold else 40), np.log(700)))
    return New(threshold + spare, daughters)


def catalogue(count, random):
    """That many processes, each as the particles that the collision makes."""
    processes = list(map(tuple, STANDARD))
    while len(processes) < count:
        new, partner = _invented(random, random.random() < 0.4), str(random.choice(list("WZHtbq")))
        process = [(new,), (new, new), (new, partner)][random.choice(3, p=[0.5, 0.2, 0.3])]
        if 3 <= sum(map(_final_count, process)) <= 7 and not is_higgs_benchmark(new):
            processes.append(process)
    return processes


def _four_vector(pt, rapidity, phi, mass):
    """(E, px, py, pz) along the first axis."""
    mt = np.hypot(pt, mass)
    transverse = pt * np.cos(phi), pt * np.sin(phi)
    return np.stack([mt * np.cosh(rapidity), *transverse, mt * np.sinh(rapidity)])


def _split(random, parent, mass, first, second, forward=0.0):
    """Two daughters of those masses. Production, unlike a decay, favours the `forward` direction.
    Plain arrays, because `vector` would take most of the time on blocks this small."""
    size, cosine = breakup(mass, first, second), random.uniform(-1, 1, len(mass))
    cosine = np.tanh(cosine * forward) / np.tanh(forward) if forward else cosine
    phi, pt = random.uniform(-np.pi, np.pi, len(mass)), size * np.sqrt(1 - cosine**2)
    at_rest = np.stack([np.hypot(size, first), pt * np.cos(phi), pt * np.sin(phi), size * cosine])
    energy = (at_rest * parent).sum(0) / mass
    momentum = at_rest[1:] + parent[1:] * (at_rest[0] + energy) / (parent[0] + mass)
    daughter = np.concatenate([energy[None], momentum])
    return daughter, parent - daughter


class Collisions:
    """Events of one process, all with the same decay modes."""

    def __init__(self, process, events, random):
        self.events, self.random = events, random
        self.kinds, self.momenta = [], []
        """Of each final particle."""
        self.parents = []
        """Each one's final particles as bits, and its place in PARENTS."""
        masses = [self._drawn_mass(particle) for particle in process]
        systems = masses[:1]  # the mass of the first 1, 2, ... particles
        for mass in masses[1:]:
            threshold = systems[-1] + mass
            scale = 0.12 * threshold + 45 if len(process) == 2 or mass.any() else 70
            spare = random.gamma(1.4, scale, events) * random.lognormal(0, 0.45, events)
            systems.append(threshold + spare + (1 if mass.any() else 20))
        self.mass = systems[-1]
        _, px, py, _ = -sum(self._radiate(number) for number in range(RADIATED))
        rapidity = random.normal(0, random.uniform(0.5, 1.1), events)
        system = _four_vector(np.hypot(px, py), rapidity, np.arctan2(py, px), self.mass)
        for k in range(len(process) - 1, 0, -1):
            forward = 1.0 if masses[k].any() else 1.6
            own, system = _split(random, system, systems[k], masses[k], systems[k - 1], forward)
            self._decay(process[k], own, masses[k])
        self._decay(process[0], system, masses[0])

    def _drawn_mass(self, particle):
        pole = _mass(particle)
        width = MASS_AND_WIDTH.get(particle, (pole, 0.01 * pole))[1]
        return pole + width / 2 * np.tan(self.random.uniform(-1.3, 1.3, self.events))

    def _radiate(self, number):
        random, events = self.random, self.events
        least = 12 * (1 + self.mass / 1500) / (1 + 0.3 * number)
        pt = np.minimum(least * (1 + random.pareto(1.3 + 0.7 * number, events)), self.mass + 100)
        jet = _four_vector(
            pt, random.normal(0, 1.8, events), random.uniform(0, 2 * np.pi, events), 0
        )
        self._decay("q", jet, 0)
        return jet

    def _decay(self, particle, momentum, mass):
        if isinstance(particle, New):
            daughters, name = particle.daughters, "new"
        elif modes := DECAYS.get(particle):
            daughters, name = str(self.random.choice(list(modes), p=list(modes.values()))), particle
        else:
            self.kinds.append(particle)
            self.momenta.append(momentum)
            return
        masses = np.array([self._drawn_mass(daughter) for daughter in daughters])
        masses *= np.minimum(1, 0.995 * mass / (masses.sum(0) + 1e-9))  # off shell if need be
        first = len(self.kinds)
        for each in zip(
            daughters, _split(self.random, momentum, mass, *masses), masses, strict=True
        ):
            self._decay(*each)
        self.parents.append((2 ** len(self.kinds) - 2**first, PARENTS.index(name)))
