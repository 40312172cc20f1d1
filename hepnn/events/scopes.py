"""What names mean: for a chunk's events, and for some rows of it."""

from collections.abc import Callable, Iterable, Sequence
from typing import Self

import numpy as np

from hepnn.core.chunk import Chunk
from hepnn.core.columns import Array, Column, Lists, Numbers, innermost
from hepnn.core.errors import ExpressionError, InputError, at, suggestion
from hepnn.core.pieces import reserve
from hepnn.events.branches import stored_name, without_sentinels
from hepnn.events.collections import find_collection, list_collections
from hepnn.events.numbered import numbered_columns, stacked
from hepnn.events.particle_lists import build_entry, from_members
from hepnn.events.units import assume_gev, require_plausible
from hepnn.expressions.evaluation import Scope
from hepnn.features.combinatorics import particles_in
from hepnn.workflow.schema import Selection

ELEMENT_BYTES = 60  # what a list's element takes once its particle is built
REPEATED_BYTES = 120  # and once it is repeated for a row, with what is derived from it


class _Defining(Scope):
    """Works out each of the workflow's names once. Inside its own definition a name means the
    branch or collection that it hides."""

    def __init__(self, selection: Selection) -> None:
        self.selection, self.format1 = selection, selection.format1
        self.corrections = {n: each.content or "" for n, each in selection.corrections.items()}
        self.known: dict[str, Column] = {}
        self.open: list[str] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        # Lazy columns refer back to their scope; left alone, a chunk would wait for the collector.
        self.known.clear()

    def _once(self, section: str, name: str, make: Callable[[], Column]) -> Column | None:
        if self.open and name == self.open[-1]:
            return None
        if name in self.open:
            raise ExpressionError(f"circular definition: {' -> '.join([*self.open, name])}")
        if name not in self.known:
            self.open.append(name)
            try:
                with at(section, name):
                    self.known[name] = make()
            finally:
                self.open.pop()
        return self.known[name]

    def _defined(self, name: str) -> Column | None:
        text = self.selection.define.get(name)
        return None if text is None else self._once("define", name, lambda: self.evaluate(text))


class EventScope(_Defining):
    """Particle entries, then defined names, then branches, then collections."""

    def __init__(self, chunk: Chunk, selection: Selection, raw: bool = False) -> None:
        super().__init__(selection)
        self.chunk = chunk
        self.sentinels = [] if raw else selection.missing
        self.source_counts: dict[str, Array] = {}
        self.assumed_gev: dict[str, str] = {}
        """The momenta that were read with no `units`, and how to give them some."""
        self._branches: dict[str, Column] = {}

    def __len__(self) -> int:
        return len(self.chunk)

    def names(self) -> Iterable[str]:
        selection = self.selection
        own = [name for name in (*selection.particles, *selection.define) if name not in self.open]
        return [*self.chunk.names, *own]

    def branch(self, name: str) -> Column | None:
        if name not in self.chunk.names and numbered_columns(name, self.chunk.names):
            return self.numbered(name)
        owner = name.partition(".")[0]
        hidden = owner in self.selection.particles or owner in self.selection.define
        if "." in name and (name not in self.chunk.names or (hidden and owner not in self.open)):
            return None
        stored = stored_name(self.chunk, name)
        return None if stored is None else self.stored(stored)

    def stored(self, name: str) -> Column:
        if name not in self._branches:
            if isinstance(column := self.chunk[name], Lists):
                reserve(ELEMENT_BYTES * len(innermost(column)))
            self._branches[name] = without_sentinels(column, self.sentinels)
        return self._branches[name]

    def numbered(self, pattern: str, numbers: Sequence[int] = ()) -> Column:
        """Numbered columns as a list: of those `numbers`, or of all."""
        columns = numbered_columns(pattern, self.chunk.names)
        reserve(ELEMENT_BYTES * len(self) * len(numbers or columns))
        stored = {number: self.stored(branch) for number, branch in columns.items()}
        return stacked(pattern, stored, numbers or list(columns), len(self))

    def find(self, name: str) -> Column | None:
        if name == "Entry$":
            return Numbers(np.arange(self.chunk.start, self.chunk.stop))
        if (found := self._own(name)) is not None:
            return found
        try:
            found = self.branch(name)
        except InputError:  # in PHYSLITE an unreadable object has its collection's name
            if find_collection(name, self.chunk.names) is None:
                raise
        if found is None and (found := self.collection(name)) is not None:
            self._check_units(name, found, f"List {name} under 'particles' with")
        return found

    def _check_units(self, name: str, collection: Column, remedy: str) -> None:
        """Unless an entry that is being built from it states them."""
        entries = [entry for key in self.open if (entry := self.selection.particles.get(key))]
        if any(entry.units for entry in entries):
            return
        own = [entry.constituents for entry in entries if entry.constituents]
        if not any(part.units and name in part.source for part in own):
            require_plausible(particles_in(collection), remedy)
            if not self.format1:
                assume_gev(name, self, remedy)

    def _own(self, name: str) -> Column | None:
        if name not in self.selection.particles:
            return self._defined(name)
        entry = self.selection.particles[name]
        return self._once("particles", name, lambda: build_entry(name, entry, self))

    def collection(self, name: str) -> Column | None:
        members = find_collection(name, self.chunk.names, self.format1)
        return None if members is None else from_members(members, self)

    def source(self, text: str) -> Column:
        """What `from` names: an entry or a collection, or else an expression."""
        found = self._own(text)
        if found is None and (found := self.collection(text)) is not None and not self.format1:
            self._check_units(
                text, found, "Add" if self.open else f"List {text} under 'particles' with"
            )
        if found is None and (text.isidentifier() or text.endswith("*")):
            known = [*list_collections(self.chunk.names), *self.selection.particles]
            if f"{text}*" in known:
                raise ExpressionError(f"the columns of '{text}' are numbered; write '{text}*'")
            raise ExpressionError(
                f"no collection '{text}' with pt and phi, or px and py. "
                + suggestion(text, (name for name in known if name not in self.open))
            )
        return self.evaluate(text) if found is None else found


def restricted(scope: "EventScope | RowScope", rows: Array) -> "EventScope | RowScope":
    """The scope for some of its rows, in order."""
    return scope if len(rows) == len(scope) else RowScope(scope, rows)


class RowScope(_Defining):
    """Some rows of another scope, perhaps repeated, with names of their own.

    A definition that the parent hasn't needed is worked out here, for these rows alone.
    """

    def __init__(self, parent: _Defining, index: Array, **bound: Column) -> None:
        super().__init__(parent.selection)
        self.parent, self.open = parent, parent.open
        self.index = index
        self.bound = bound

    def __len__(self) -> int:
        return len(self.index)

    def names(self) -> Iterable[str]:
        return [*self.bound, *self.parent.names()]

    def branch(self, name: str) -> Column | None:
        if name.partition(".")[0] in self.bound:
            return None
        stored = self.parent.branch(name)
        return None if stored is None else self._taken(stored)

    def find(self, name: str) -> Column | None:
        if name in self.bound:
            return self.bound[name]
        if self.open and name == self.open[-1]:
            return self._inherited(name)
        if name in self.selection.define and (self.bound or name not in self.parent.known):
            return self._defined(name)
        if name not in self.known and (found := self._inherited(name)) is not None:
            self.known[name] = found
        return self.known.get(name)

    def _inherited(self, name: str) -> Column | None:
        found = self.parent.find(name)
        return None if found is None else self._taken(found)

    def _taken(self, column: Column) -> Column:
        if self.bound and isinstance(column, Lists):  # each row gets a copy of its event's list
            edges, inner = column.offsets, column.content
            while isinstance(inner, Lists):
                edges, inner = inner.offsets[edges], inner.content
            reserve(REPEATED_BYTES * int(np.diff(edges)[self.index].sum()))
        return column.take(self.index)
