"""What the C++ is given for an event: branches, and the values that it can't work out itself."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from hepnn.core.columns import Column, Lists, Numbers
from hepnn.core.names import branch_name
from hepnn.export.cpp.code import MISSING, Code, NoCppForm, integer, let
from hepnn.export.cpp.values import Kind, List, Number, Particle, Value, list_of, particle
from hepnn.features.particles import Particles, lazily
from hepnn.training.description import BranchType

MOST_DEPTH = 2
_READ = re.compile(r"= event\[(\d+)\];$", re.MULTILINE)
Path = Sequence[tuple[Code, Code]]
"""Into nested lists: each index, with the length that its list has to have."""


@dataclass(frozen=True)
class Source:
    """A branch or, if it has a `meaning`, an argument."""

    name: str
    type: BranchType
    meaning: str = ""

    def __str__(self) -> str:
        shape = ("a number", "a list", "a list of lists")[self.type.depth]
        return f"{self.name} ({shape}): {self.meaning}"


class Event:
    """Hands out code that reads a source, and remembers which were asked for."""

    def __init__(self, types: Mapping[str, BranchType | None]) -> None:
        self.types, self.names = types, types.keys()
        self._sources: dict[Source, int] = {}
        self._meanings: dict[str, str] = {}

    def read(self, source: Source) -> Value:
        if source.type.depth > MOST_DEPTH:
            raise NoCppForm(f"'{source.name}' is a list of lists of lists")
        number = self._sources.setdefault(source, len(self._sources))
        branch = let("event[{}]", integer(number), kind="auto&")
        kinds: dict[str, Kind] = {"b": "b", "i": "i", "u": "i", "U": "U"}
        kind = kinds.get(source.type.kind, "f")

        def at(*indices: Code) -> Value:
            places = ", ".join("{}" for _ in indices)
            if len(indices) < source.type.depth:
                return List(
                    let(f"{{}}.size({places})", branch, *indices), lambda i: at(*indices, i)
                )
            if kind == "U":
                return Number(MISSING, kind)
            template = f"{{}}.at({places})" if kind == "i" else f"double({{}}.at({places}))"
            return Number(let(template, branch, *indices), kind)

        return at()

    def argument(self, name: str, meaning: str, like: Value, path: Path = ()) -> Value:
        """A value of that kind which the caller works out. A particle is one argument for each
        of its parts that is used."""
        name = branch_name(name.encode("ascii", "replace").decode())
        if isinstance(like, Particle):

            def part(key: str, kind: Value) -> Value:
                return self.argument(f"{name}_{key}", f"{meaning}, its {key}", kind, path)

            components = lazily(like.components, lambda key: part(key, Number(MISSING)))
            return Particle(
                components, lazily(like.fields, lambda k: part(k, like.field(k))), like.view
            )
        leaf: Value = like
        depth, own = len(path), (name, meaning)
        while not isinstance(leaf, Number):  # a list of particles is as long as their first part
            if isinstance(leaf, List):
                leaf, depth = leaf.content, depth + 1
            else:
                key = next(iter(leaf.components or leaf.fields))
                leaf, own = leaf.field(key), (f"{own[0]}_{key}", f"{own[1]}, its {key}")
        value = self.read(Source(self._free(*own), BranchType(leaf.kind, depth), own[1]))
        for index, size in path:
            value = list_of(value).beside(index, size)
        if not isinstance(like, List):
            return value
        size = list_of(value).size
        return List(size, lambda i: self.argument(name, meaning, like.content, [*path, (i, size)]))

    def _free(self, name: str, meaning: str) -> str:
        """A name that no branch or other argument has."""
        while name in self.names or self._meanings.setdefault(name, meaning) != meaning:
            name += "_"
        return name

    def numbered(self, code: str) -> tuple[str, list[Source]]:
        """The code with only the sources that it reads, numbered from 0; and those."""
        used = sorted({int(number) for number in _READ.findall(code)})
        places, sources = {old: new for new, old in enumerate(used)}, list(self._sources)
        code = _READ.sub(lambda match: f"= event[{places[int(match[1])]}];", code)
        return code, [sources[number] for number in used]


def empty_column(value: Value) -> Column:
    """A column of that kind with no rows, to see what a Python function makes of it."""
    if isinstance(value, Number):
        kind = {"b": bool, "i": int, "f": float, "U": str}[value.kind]
        return Numbers(np.zeros(0, kind)) if value.constant is None else value.constant
    if isinstance(value, List):
        return Lists(np.zeros(1, int), empty_column(value.content))
    components = lazily(value.components, lambda _: Numbers(np.zeros(0)))
    fields = lazily(value.fields, lambda name: empty_column(particle(value).field(name)))
    return Particles(0, components, fields, value.view)


def kind_of(column: Column) -> Value:
    """A value of the column's kind, without code."""
    if isinstance(column, Lists):
        return List(integer(0), lambda _: kind_of(column.content))
    if isinstance(column, Particles):
        components = lazily(column.components, lambda _: Number(MISSING))
        fields = lazily(column.fields, lambda name: kind_of(column.field(name)))
        return Particle(components, fields, column.view)
    assert isinstance(column, Numbers)
    return Number(MISSING, Number.of(Numbers(np.zeros((), column.data.dtype))).kind)
