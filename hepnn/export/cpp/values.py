"""The value of an expression in one event: code for a number, a list or a particle."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from typing import Any, Literal

from hepnn.core.columns import Numbers
from hepnn.core.errors import ExpressionError
from hepnn.export.cpp.code import MISSING, NO_INDEX, Code, integer, let, literal, loop
from hepnn.features.kinematics import formula
from hepnn.features.particles import ParticleNames, View, joined_parts, lazily

Kind = Literal["b", "i", "f", "U"]


@dataclass(frozen=True, eq=False)
class Number:
    """A condition, an integer, a float or text, by NumPy's letters. A missing one is NaN, so
    conditions are doubles, and integers are the runtime's `Integer`. Text has no code."""

    code: Code
    kind: Kind = "f"
    constant: Numbers | None = None

    @classmethod
    def of(cls, constant: Numbers) -> "Number":
        if constant.kind == "U":
            return cls(MISSING, "U", constant)
        if constant.kind in "iu" and not constant.missing():
            return cls(Code(f"Integer({int(constant.data)}.0L)"), "i", constant)
        kind: Kind = "b" if constant.kind == "b" else "f" if constant.kind == "f" else "i"
        return cls(literal(float(constant.floats())), kind, constant)

    @property
    def double(self) -> Code:
        if self.constant is not None and self.kind != "U":
            return literal(float(self.constant.floats()))
        return let("double({})", self.code) if self.kind == "i" else self.code

    @property
    def holds(self) -> Code:
        return let("holds({})", self.code)


@dataclass(frozen=True, eq=False)
class List:
    """`element` prints the value at an index. That may be -1, and then the value is arbitrary.
    `absent` is true where the list itself is missing."""

    size: Code
    element: Callable[[Code], "Value"]
    absent: Code | None = None
    _known: dict[Any, "Value"] = field(default_factory=dict, init=False)

    def __getitem__(self, index: Code) -> "Value":
        if index.key not in self._known:
            value = self.element(index)
            plain = replace(value, constant=None) if isinstance(value, Number) else value
            self._known[index.key] = plain
        return self._known[index.key]

    @cached_property
    def content(self) -> "Value":
        """An element, to see what kind they are."""
        return self[NO_INDEX]

    def holding(self, element: Callable[[Code], "Value"]) -> "List":
        return List(self.size, element, self.absent)

    def take(self, index: Code) -> "Value":
        """The element at an index, which is missing at -1."""
        return pick(let("{} < 0 ? -1 : 0", index), [self[index]])

    def at(self, position: Code) -> "Value":
        """The element at a stored index, which is missing outside the list."""
        return self.take(let("place({}, {})", position, self.size))

    def beside(self, index: Code, size: Code) -> "Value":
        """The element for one of another list, whose length this one has to have."""
        if size.key == self.size.key:
            return self[index]
        return self[let("place({}, same_size({}, {}))", index, size, self.size)]

    def reordered(self, indices: Code) -> "List":
        """The elements at the runtime's `Indices`."""
        size = let("{}.size()", indices)
        return List(size, lambda i: self[let("{}[{}]", indices, i)], self.absent)

    def keep(self, passes: Callable[[Code], Code]) -> "List":
        return self.reordered(loop("filter({}, {})", self.size, passes))


Parts = Mapping[str, Callable[[], "Value"]]


class Particle(ParticleNames):
    components: Parts
    fields: Parts

    def __init__(
        self,
        components: Parts,
        fields: Parts | None = None,
        view: View | None = None,
        absent: Code | None = None,
    ) -> None:
        self.components, self.fields = components, fields or {}
        self.view, self.absent = view or View(), absent
        self._kinematics: dict[str, Code] = {}
        self._fields: dict[str, Value] = {}

    @classmethod
    def of(cls, components: Mapping[str, Code]) -> "Particle":
        return cls(lazily(components, lambda name: Number(components[name])))

    def __getitem__(self, name: str) -> Code:
        """A kinematic quantity."""
        if name not in self._kinematics:
            if name in self.components:
                code = number(self.components[name]()).double
            elif name == "mass" and "e" not in self.components:
                code = let("{} ? missing : 0.0", self.missing)
            else:
                code = formula(name, self.components)(self.__getitem__)
            self._kinematics[name] = code
        return self._kinematics[name]

    def quantity(self, name: str) -> Number:
        return Number(self[name])

    @property
    def missing(self) -> Code:
        if self.components:
            return let("is_missing({})", self["pt"])
        return Code("false") if self.absent is None else self.absent

    def find(self, name: str) -> "Value | None":
        quantity, field = self.resolve(name)
        if quantity is not None:
            return self.quantity(quantity)
        if field is not None and field not in self._fields:
            value = self.fields[field]()
            self._fields[field] = (
                replace(value, constant=None) if isinstance(value, Number) else value
            )
        return None if field is None else self._fields[field]

    def field(self, name: str) -> "Value":
        if (found := self.find(name)) is None:
            raise ExpressionError(f"the particle has no '{name}'")
        return found

    def extended(self, fields: Parts, **view: Any) -> "Particle":
        known = {**lazily(self.fields, self.field), **fields}
        particle = Particle(self.components, known, replace(self.view, **view), self.absent)
        particle._kinematics = self._kinematics
        return particle

    def moved(self, components: Parts) -> "Particle":
        return Particle(components, self.fields, self.view, self.absent)


Value = Number | List | Particle


def number(value: Value) -> Number:
    if not isinstance(value, Number):
        raise ExpressionError("expected a number")
    return value


def particle(value: Value) -> Particle:
    if not isinstance(value, Particle):
        raise ExpressionError("expected a particle")
    return value


def list_of(value: Value) -> List:
    if not isinstance(value, List):
        raise ExpressionError("expected a list")
    return value


def innermost(value: Value) -> Number | Particle:
    return innermost(value.content) if isinstance(value, List) else value


def as_list(value: Value) -> List:
    """A list as it is; a single value as a list of one, or of none if it is a missing particle."""
    if isinstance(value, List):
        return value
    size = let("{} ? 0 : 1", value.missing) if isinstance(value, Particle) else integer(1)
    return List(size, lambda _: value)


def within(value: Value, index: Code) -> Value:
    """A list's element; what is no list applies to each element."""
    return value[index] if isinstance(value, List) else value


def matched_up(*values: Value) -> Code:
    """The one length of the lists among these."""
    sizes = {value.size.key: value.size for value in values if isinstance(value, List)}
    return reduce(lambda a, b: let("same_size({}, {})", a, b), sizes.values())


def elementwise(function: Callable[..., Value], *values: Value) -> Value:
    """Apply `function` to the innermost elements."""
    first = next((value for value in values if isinstance(value, List)), None)
    if first is None:
        return function(*values)
    return List(
        matched_up(*values),
        lambda i: elementwise(function, *(within(value, i) for value in values)),
        first.absent,
    )


def common_kind(numbers: Sequence[Number]) -> Kind:
    return max((each.kind for each in numbers), key="bifU".index)


def pick(which: Code, options: Sequence[Value]) -> Value:
    """The option of that number, among values of one kind. It is missing if `which` is -1."""

    def choice(codes: Sequence[Code], otherwise: str) -> Code:
        cases = "".join(f"{{0}} == {k} ? {{{k + 1}}} : " for k in range(len(codes)))
        return let(cases + otherwise, which, *codes)

    def absent(parts: Sequence[List | Particle]) -> Code:
        return choice([Code("false") if p.absent is None else p.absent for p in parts], "true")

    if isinstance(options[0], Number):
        numbers = list(map(number, options))
        kind = common_kind(numbers)
        return Number(
            choice([n.double if kind == "f" else n.code for n in numbers], "missing"), kind
        )
    if isinstance(options[0], List):
        lists = list(map(list_of, options))

        def element(index: Code) -> Value:
            own = (let(f"{{}} == {k} ? {{}} : -1", which, index) for k in range(len(lists)))
            return pick(which, [each[i] for each, i in zip(lists, own, strict=True)])

        return List(choice([each.size for each in lists], "0"), element, absent(lists))
    parts = list(map(particle, options))
    components, fields, view = joined_parts(parts)

    def field(name: str) -> Value:
        found = [part.find(name) for part in parts]
        example = next(value for value in found if value is not None)
        return pick(which, [pick(NO_INDEX, [example]) if each is None else each for each in found])

    return Particle(
        lazily(components, lambda name: pick(which, [part.quantity(name) for part in parts])),
        lazily(fields, field),
        view if len(parts) > 1 else parts[0].view,
        absent(parts),
    )


def merge(values: Sequence[Value]) -> List:
    """One list of each value's elements in turn."""
    parts = [as_list(value) for value in values]
    if len(parts) == 1:
        return parts[0]
    sizes = ", ".join("{}" for _ in parts)
    joined = let(f"Joined({{{{{sizes}}}}})", *(part.size for part in parts))

    def element(index: Code) -> Value:
        which, place = let("{}.part({})", joined, index), let("{}.place({})", joined, index)
        own = (let(f"{{}} == {k} ? {{}} : -1", which, place) for k in range(len(parts)))
        return pick(which, [part[i] for part, i in zip(parts, own, strict=True)])

    return List(let("{}.size()", joined), element)
