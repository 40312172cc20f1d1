"""The parents whose daughters are to be found in a list, and what it costs to try them all."""

from dataclasses import dataclass
from math import comb

MOST_DAUGHTERS, MOST_PARENTS = 4, 6
PARENT_OUTPUTS = ("pt", "eta", "phi", "mass", "probability")
NONE = -1
"""The index of a daughter that wasn't reconstructed, or wasn't found."""
UNSEEN = -2
"""In the truth: the daughter is in the list, but past the particles that the network sees."""
SHARED = -3
"""In the truth: two daughters have the same particle, which then is neither's."""
MOST_PARTICLES = 24


@dataclass(frozen=True)
class Parent:
    name: str
    daughters: tuple[tuple[str, ...], ...]
    """The names of their outputs. Those in one tuple are interchangeable."""
    kind: int
    """Equal for interchangeable parents."""

    @property
    def shape(self) -> tuple[int, ...]:
        """How many daughters each role has: (1, 2) for a b and the two quarks of a W."""
        return tuple(map(len, self.daughters))

    @property
    def size(self) -> int:
        return sum(self.shape)


@dataclass(frozen=True)
class Assignment:
    source: str
    """The input list that holds the daughters."""
    parents: tuple[Parent, ...]

    @property
    def daughters(self) -> list[str]:
        return [name for parent in self.parents for role in parent.daughters for name in role]

    @property
    def outputs(self) -> list[str]:
        """All daughters' indices, and then each parent's four-vector and probability."""
        own = [f"{parent.name}_{name}" for parent in self.parents for name in PARENT_OUTPUTS]
        return self.daughters + own

    def output(self, parent: int, name: str) -> int:
        """The position of one of that parent's `PARENT_OUTPUTS`."""
        return self.outputs.index(f"{self.parents[parent].name}_{name}")

    @property
    def columns(self) -> list[slice]:
        """Where each parent's daughters are among all daughters."""
        sizes = [parent.size for parent in self.parents]
        return [slice(sum(sizes[:k]), sum(sizes[: k + 1])) for k in range(len(sizes))]

    @property
    def kinds(self) -> list[list[int]]:
        """The parents' numbers, with interchangeable ones together."""
        kinds = dict.fromkeys(parent.kind for parent in self.parents)
        return [[k for k, p in enumerate(self.parents) if p.kind == kind] for kind in kinds]

    def name_of(self, kind: list[int]) -> str:
        return ", ".join(self.parents[k].name for k in kind)

    def _cost(self, particles: int) -> float:
        """The numbers in the largest table. One holds each candidate for a parent against each
        set of particles that the other parents can use, and one relates the network's states."""
        total = sum(parent.size for parent in self.parents)
        tables = (_sets(particles, p.size) * _sets(particles, total - p.size) for p in self.parents)
        states = _sets(particles, max(3, *(parent.size for parent in self.parents)))
        return max(max(tables) / 10, states**2)

    @property
    def usual_limit(self) -> int:
        """How many particles the network sees, unless the list has a `max`."""
        return next(n for n in range(16, 0, -1) if self._cost(n) <= 650_000)

    @property
    def highest_limit(self) -> int:
        return next(n for n in range(MOST_PARTICLES, 0, -1) if self._cost(n) <= 6_500_000)


def _sets(particles: int, most: int) -> int:
    return sum(comb(particles, size) for size in range(most + 1))
