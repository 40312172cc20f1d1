"""A column of particles, whose components and attributes are worked out on demand."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, Literal, TypeVar

import numpy as np

from hepnn.core.columns import Array, Column, Lists, Numbers, chained, repeated
from hepnn.core.errors import ExpressionError, suggestion
from hepnn.features.kinematics import CARTESIAN, DERIVED, LONGITUDINAL, TRANSVERSE, formula

Momentum = Literal["full", "transverse", "none"]
Fields = Mapping[str, Callable[[], Column]]
Made = TypeVar("Made")

QUANTITIES = [name for name in DERIVED if not name.startswith("_")]
ALIASES = {"m": "mass", "energy": "e", "m2": "mass2", "perp": "pt", "rho": "pt"}


def component_name(name: str) -> str | None:
    """The kinematic quantity that `name` spells, in vector's or ROOT's way."""
    canonical = ALIASES.get(name.lower(), name.lower())
    return canonical if canonical in QUANTITIES else None


@dataclass(frozen=True)
class View:
    """What a network sees of a list: which fields, how many particles, and whether in order.

    `in_gev` is set once the units are settled. `genvector` marks ROOT::Math's vectors, whose
    Rho() is pT where a TLorentzVector's is |p|.
    """

    attributes: tuple[str, ...] = ()
    limit: int | None = None
    ordered: bool = False
    in_gev: bool = False
    genvector: bool = False


class ParticleNames:
    """What the names of a particle's parts mean. `components` are the stored parts of the
    momentum and `fields` whatever else is known."""

    components: Mapping[str, Callable[[], Any]]
    fields: Mapping[str, Callable[[], Any]]
    view: View

    @property
    def momentum(self) -> Momentum:
        if not self.components:
            return "none"
        return "full" if self.components.keys() & LONGITUDINAL else "transverse"

    @property
    def charged(self) -> bool:
        return "charge" in map(str.lower, self.fields)

    def resolve(self, name: str) -> tuple[str | None, str | None]:
        """The kinematic quantity or the field that `.name` is: a declared attribute, else a
        quantity, else any other field."""
        component = component_name(name) if self.components else None
        # A stored p or mt may be another quantity, but a stored component needs its units.
        derived = name not in self.fields or component in (*CARTESIAN, "pt", "eta", "phi", "mass")
        if component is not None and derived and name not in self.view.attributes:
            return component, None
        if name in self.fields:
            return None, name
        spellings = [field for field in self.fields if field.lower() == name.lower()]
        return self.resolve(spellings[0]) if len(spellings) == 1 else (None, None)

    def method(self, name: str) -> str | None:
        """The quantity that ROOT's `.Name()` is. It comes from the four-vector, whatever else is
        stored."""
        quantity = component_name(name) if self.components else None
        return "p" if name == "Rho" and quantity and not self.view.genvector else quantity


class Particles(ParticleNames, Column):
    components: Fields
    fields: Fields

    def __init__(
        self,
        length: int,
        components: Fields,
        fields: Fields | None = None,
        view: View | None = None,
        absent: Array | None = None,
    ) -> None:
        self.length = length
        self.components = components
        self.fields = fields or {}
        self.view = view or View()
        self.absent = absent
        self._kinematics: dict[str, Array] = {}
        self._stored: dict[str, Numbers] = {}
        self._fields: dict[str, Column] = {}
        self._origin: tuple[Particles, Callable[[], Array]] | None = None

    @classmethod
    def of(cls, components: Mapping[str, Array], fields: Fields | None = None) -> "Particles":
        """Particles from components that are already computed."""
        length = len(next(iter(components.values())))
        return cls(length, lazily(components, lambda name: Numbers(components[name])), fields)

    def __len__(self) -> int:
        return self.length

    def describe(self) -> str:
        return "a particle"

    def missing(self) -> Array:
        return np.asarray(np.isnan(self["pt"])) if self.components else super().missing()

    def __getitem__(self, name: str) -> Array:
        """A kinematic quantity in float64."""
        if name not in self._kinematics:
            self._kinematics[name] = self._compute(name)
        return self._kinematics[name]

    def stored(self, name: str) -> Numbers:
        """A kinematic quantity, in the file's precision if it is a component."""
        if name not in self.components:
            return Numbers(self[name])
        if name not in self._stored:
            stored = repeated(self.components[name](), self.length)
            if not isinstance(stored, Numbers):
                raise ExpressionError(f"a particle's {name} is {stored.describe()}, not a number")
            self._stored[name] = stored
        return self._stored[name]

    def _compute(self, name: str) -> Array:
        if name in self.components:
            return self.stored(name).floats()
        if self.momentum == "none":
            raise ExpressionError(f"these objects have no momentum, so no {name}")
        if self.momentum == "transverse" and name not in TRANSVERSE:
            raise ExpressionError(
                f"a transverse-only particle, or a sum with one, has no {name}. "
                "It has pt, phi, px and py; mt(a, b) is the transverse mass"
            )
        if name == "mass" and "e" not in self.components:
            return np.where(self.missing(), np.nan, 0.0)
        return np.asarray(formula(name, self.components)(self.__getitem__))

    def find(self, name: str, widened: bool = True) -> Column | None:
        quantity, field = self.resolve(name)
        if quantity is not None:
            return Numbers(self[quantity] if widened else self.stored(quantity).operand())
        if field is None:
            return None
        if field not in self._fields:
            self._fields[field] = repeated(self.fields[field](), self.length)
        return self._fields[field]

    def names(self) -> list[str]:
        return [*(QUANTITIES if self.components else ()), *self.fields]

    def field(self, name: str) -> Column:
        if (found := self.find(name)) is None:
            raise ExpressionError(f"the particle has no '{name}'. {suggestion(name, self.names())}")
        return found

    def charge(self) -> Array:
        column = self.field("charge")
        assert isinstance(column, Numbers)
        return column.floats()

    def take(self, index: Array) -> "Particles":
        # After a cut, a selection and an index, each component is still gathered only once.
        source, earlier = self._origin or (self, None)
        flat = cache(lambda: index if earlier is None else chained(earlier(), index))
        taken = Particles(
            len(index),
            lazily(self.components, lambda name: source.stored(name).take(flat())),
            lazily(self.fields, lambda name: self.field(name).take(index)),
            self.view,
            self._absent_at(index),
        )
        taken._origin = source, flat
        return taken

    def extended(self, fields: Fields, **view: Any) -> "Particles":
        """The same particles with more fields, or another view."""
        known = {**lazily(self.fields, self.field), **fields}
        seen = replace(self.view, **view)
        particles = Particles(self.length, self.components, known, seen, self.absent)
        particles._kinematics, particles._stored = self._kinematics, self._stored
        particles._origin = self._origin
        return particles

    def moved(self, components: Fields) -> "Particles":
        """The same particles with another momentum."""
        return Particles(self.length, components, self.fields, self.view, self.absent)


def lazily(names: Iterable[str], make: Callable[[str], Made]) -> dict[str, Callable[[], Made]]:
    """For each name, a function that makes its column."""
    return {name: (lambda name=name: make(name)) for name in names}  # type: ignore[misc]


def additive_components(*particles: ParticleNames) -> tuple[str, ...]:
    """The Cartesian components that all of these have."""
    return CARTESIAN if all(p.momentum == "full" for p in particles) else CARTESIAN[:2]


def add(first: Particles, second: Particles, sign: int = 1) -> Particles:
    """The sum, or the difference, of four-vectors. Charges add too."""
    combine = np.add if sign > 0 else np.subtract
    names = additive_components(first, second)
    components = lazily(names, lambda name: Numbers(combine(first[name], second[name])))
    charge = {"charge": lambda: Numbers(combine(first.charge(), second.charge()))}
    fields = charge if first.charged and second.charged else {}
    return Particles(len(first), components, fields, View(genvector=first.view.genvector))


def concatenate(columns: Sequence[Column]) -> Column:
    """The rows of several columns of one kind, one after another."""
    first = columns[0]
    if len(columns) == 1:
        return first
    if any(type(column) is not type(first) for column in columns):
        kinds = " and ".join(dict.fromkeys(column.describe() for column in columns))
        raise ExpressionError(f"{kinds} can't be put together")
    absent = None
    if any(column.absent is not None for column in columns):
        absent = np.concatenate([Column.missing(column) for column in columns])
    if numbers := [column.data for column in columns if isinstance(column, Numbers)]:
        return Numbers(np.concatenate(numbers), absent)
    if lists := [column for column in columns if isinstance(column, Lists)]:
        counts = np.concatenate([column.counts for column in lists])
        return Lists.from_counts(counts, concatenate([c.content for c in lists]), absent)
    return _concatenate_particles([c for c in columns if isinstance(c, Particles)], absent)


def _concatenate_particles(parts: Sequence[Particles], absent: Array | None) -> Particles:
    if len({part.momentum for part in parts}) > 1:
        raise ExpressionError("a transverse-only particle can't share a list with full ones")

    def field(name: str) -> Column:
        found = [part.find(name) for part in parts]
        example = next(column for column in found if column is not None)
        return concatenate(
            [
                example.take(np.full(len(part), -1)) if column is None else column
                for part, column in zip(parts, found, strict=True)
            ]
        )

    components, fields, view = joined_parts(parts)
    return Particles(
        sum(map(len, parts)),
        lazily(components, lambda name: Numbers(np.concatenate([part[name] for part in parts]))),
        lazily(fields, field),
        view,
        absent,
    )


def joined_parts(parts: Sequence[ParticleNames]) -> tuple[list[str], list[str], View]:
    """The components, the fields and the view of a list that holds all of these."""
    names: Iterable[str] = parts[0].components
    if any(part.components.keys() != parts[0].components.keys() for part in parts):
        full = parts[0].momentum == "full"
        names = (*CARTESIAN, "pt", "eta", "phi", "mass") if full else ("pt", "phi")
    view = View(
        tuple(dict.fromkeys(name for part in parts for name in part.view.attributes)),
        in_gev=all(part.view.in_gev for part in parts),
        genvector=all(part.view.genvector for part in parts),
    )
    return list(names), list(dict.fromkeys(name for part in parts for name in part.fields)), view
