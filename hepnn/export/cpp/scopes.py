"""What names mean in the C++: for an event, and for one particle of `each`."""

from collections.abc import Callable, Sequence

from hepnn.events.branches import spelling_among
from hepnn.events.collections import find_collection
from hepnn.events.numbered import numbered_columns
from hepnn.export.cpp.code import MISSING, Code, NoCppForm, integer, let
from hepnn.export.cpp.event import Event, Source
from hepnn.export.cpp.expressions import Scope
from hepnn.export.cpp.particle_lists import build_entry, from_members
from hepnn.export.cpp.values import List, Number, Value, common_kind, elementwise, number
from hepnn.workflow.schema import Selection


class _Defining(Scope):
    """Inside its own definition a name means the branch or collection that it hides."""

    def __init__(self, selection: Selection, unfinished: list[str]) -> None:
        self.selection, self.open = selection, unfinished
        self.known: dict[str, Value] = {}

    def _once(self, name: str, make: Callable[[], Value]) -> Value | None:
        if self.open and name == self.open[-1]:
            return None
        if name not in self.known:
            self.open.append(name)
            self.known[name] = make()
            self.open.pop()
        return self.known[name]

    def _defined(self, name: str) -> Value | None:
        text = self.selection.define.get(name)
        return None if text is None else self._once(name, lambda: self.evaluate(text, name))


class EventScope(_Defining):
    """Particle entries, then defined names, then branches, then collections."""

    def __init__(self, event: Event, selection: Selection, raw: bool = False) -> None:
        super().__init__(selection, [])
        self.event, self.sentinels = event, [] if raw else selection.missing
        self.source_counts: dict[str, Code] = {}
        self._branches: dict[str, Value] = {}

    def argument(self, name: str, meaning: str, like: Value) -> Value:
        return self.event.argument(name, meaning, like)

    def branch(self, name: str) -> Value | None:
        names = self.event.names
        if name not in names and numbered_columns(name, names):
            return self.numbered(name)
        owner = name.partition(".")[0]
        hidden = owner in self.selection.particles or owner in self.selection.define
        if "." in name and (name not in names or (hidden and owner not in self.open)):
            return None
        stored = spelling_among(names, name)
        # In PHYSLITE an unreadable object has its collection's name.
        return self.stored(stored) if stored and self.event.types[stored] else None

    def stored(self, name: str) -> Value:
        if name not in self._branches:
            if (type := self.event.types[name]) is None:
                raise NoCppForm(f"the model doesn't know what the branch '{name}' holds")
            value = self.event.read(Source(name, type))
            for sentinel in self.sentinels if type.kind in "fi" else ():
                value = _without(sentinel, value)
            self._branches[name] = value
        return self._branches[name]

    def numbered(self, pattern: str, numbers: Sequence[int] = ()) -> Value:
        """Numbered columns as a list: of those `numbers`, or of all."""
        columns = numbered_columns(pattern, self.event.names)
        stored = {k: number(self.stored(branch)) for k, branch in columns.items()}
        kind, wanted = common_kind(list(stored.values())), numbers or list(columns)
        codes = [stored[k].code if k in stored else MISSING for k in wanted]
        type = "Integer" if kind == "i" else "double"
        items = let(f"array_of<{type}>({', '.join('{}' for _ in codes)})", *codes)
        return List(integer(len(codes)), lambda i: Number(let("item({}, {})", items, i), kind))

    def find(self, name: str) -> Value | None:
        if name == "Entry$":
            return self.argument("Entry", "the entry's number in its file", Number(MISSING, "i"))
        for find in (self._own, self.branch, self.collection):
            if (found := find(name)) is not None:
                return found
        return None

    def _own(self, name: str) -> Value | None:
        if name not in self.selection.particles:
            return self._defined(name)
        return self._once(name, lambda: build_entry(name, self.selection.particles[name], self))

    def collection(self, name: str) -> Value | None:
        members = find_collection(name, self.event.names)
        return None if members is None else from_members(members, self)

    def source(self, text: str) -> Value:
        """What `from` names: an entry or a collection, or else an expression."""
        return self._own(text) or self.collection(text) or self.evaluate(text)


def _without(sentinel: float, value: Value) -> Value:
    def apply(x: Number) -> Value:
        return Number(let("unless({}, {})", x.code, sentinel), x.kind)

    return elementwise(apply, value)


class RowScope(_Defining):
    """One particle of the event, which has that `name`. It is at `slot` of its collection."""

    def __init__(
        self, event: EventScope, name: str, particle: Value, slot: Code, slots: Code
    ) -> None:
        super().__init__(event.selection, event.open)
        self.event, self.name, self.particle, self.path = event, name, particle, [(slot, slots)]

    def argument(self, name: str, meaning: str, like: Value) -> Value:
        meaning = f"{meaning}, for each {self.name} before any cut"
        return self.event.event.argument(f"{self.name}_{name}", meaning, like, self.path)

    def branch(self, name: str) -> Value | None:
        return None if name.partition(".")[0] == self.name else self.event.branch(name)

    def find(self, name: str) -> Value | None:
        if name == self.name:
            return self.particle
        if name not in self.selection.define or self.open[-1:] == [name]:
            return self.event.find(name)
        return self._defined(name)
