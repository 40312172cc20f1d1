"""Prints an entry of `particles`: found or spelled out, merged, cut, cleaned and sorted."""

import ast
from collections.abc import Callable, Mapping
from functools import partial, reduce
from itertools import accumulate
from typing import TYPE_CHECKING

from hepunits import GeV, MeV

from hepnn.events.collections import Members, with_patterns
from hepnn.events.particle_lists import (
    SOURCE_INDEX,
    ancestry_fields,
    kept_components,
    size_of_vector,
)
from hepnn.events.references import ID, ID_BITS, REFERENCES, constituent_settings
from hepnn.export.cpp.code import MISSING, Code, integer, let, loop
from hepnn.export.cpp.expressions import Scope
from hepnn.export.cpp.functions import attribute, distance, sort
from hepnn.export.cpp.operators import binary
from hepnn.export.cpp.values import (
    List,
    Number,
    Particle,
    Value,
    as_list,
    elementwise,
    innermost,
    list_of,
    matched_up,
    merge,
    number,
    particle,
    pick,
    within,
)
from hepnn.features.kinematics import ANGULAR, CARTESIAN
from hepnn.features.particles import View, lazily
from hepnn.workflow import particles as schema

if TYPE_CHECKING:
    from hepnn.export.cpp.scopes import EventScope

ONLY = integer(0)  # the index of a particle that is in no list


def from_members(members: Members, scope: "EventScope") -> Value:
    """A stored collection."""
    stored = partial(scope.numbered, numbers=members.numbers) if members.numbers else scope.stored
    shape = stored(next(iter(members.components.values())))
    view = View(genvector=any("fCoordinates" in branch for branch in members.components.values()))

    def element(index: Code) -> Particle:
        def member(branches: Mapping[str, str], name: str) -> Value:
            value = stored(branches[name])
            listed = isinstance(shape, List) and isinstance(value, List)
            return list_of(value).beside(index, list_of(shape).size) if listed else value

        components = lazily(members.components, partial(member, members.components))
        return Particle(components, lazily(members.fields, partial(member, members.fields)), view)

    return _with_ancestry(shape.holding(element)) if isinstance(shape, List) else element(ONLY)


def _with_ancestry(lists: List) -> List:
    """Adds `mother` and `parent` where the collection has mother links and PDG ids."""
    if not (fields := ancestry_fields(particle(lists.content).fields)):
        return lists
    links, species = (list_of(attribute(lists, name)) for name in fields)

    def mother(index: Code) -> Code:
        return let("place({}, {})", number(links[index]).code, lists.size)

    def parent(index: Code) -> Code:
        template = "parent_of({}, {}, {}, {})"
        return loop(template, index, lists.size, mother, lambda i: number(species[i]).code)

    def element(index: Code) -> Value:
        relatives = {
            "pdg_id": lambda: species[index],
            "mother": lambda: linked.take(mother(index)),
            "parent": lambda: linked.take(parent(index)),
        }
        return particle(lists[index]).extended(relatives)

    linked: List = lists.holding(element)
    return linked


class _Inside(Scope):
    """For `where`, `sort` and attributes: the particles' own fields, then the event's names."""

    def __init__(self, event: Scope, name: str, value: Value) -> None:
        self.event, self.name, self.value, self.selection = event, name, value, event.selection

    def argument(self, name: str, meaning: str, like: Value) -> Value:
        own = self.name or "constituents"
        meaning = f"{meaning}, in {own} before any cut"
        return self.event.argument(f"{own}_{name}", meaning, like)

    def branch(self, name: str) -> Value | None:
        return None if name.partition(".")[0] == self.name else self.event.branch(name)

    def find(self, name: str) -> Value | None:
        if name == self.name:
            return self.value
        own = any(particle(innermost(self.value)).resolve(name))
        return attribute(self.value, name) if own else self.event.find(name)

    def applied(
        self, texts: Mapping[str, str], change: Callable[[Particle, dict[str, Value]], Value]
    ) -> Value:
        """Each particle, changed by its values of the expressions."""

        def apply(each: Particle, *values: Value) -> Value:
            return change(each, dict(zip(texts, values, strict=True)))

        return elementwise(apply, self.value, *map(self.evaluate, texts.values()))


def build_entry(name: str, entry: schema.Particle, scope: "EventScope") -> Value:
    value = _unfiltered(name, entry, scope)
    if entry.constituents is not None:
        value = _with_constituents(value, entry, scope)
    return _filtered(name, value, entry, scope)


def _with_constituents(jets: Value, entry: schema.Particle, scope: "EventScope") -> Value:
    settings, by_reference, _ = constituent_settings(entry, scope.event.names)
    candidates = _unfiltered("", settings, scope)
    inside = _Inside(scope, "", candidates)
    index = list_of(inside.evaluate(settings.index)) if settings.index else None
    passing = as_list(_filtered("", candidates, settings, scope))

    def belongs(jet: Particle, position: Code, candidate: Particle) -> Code:
        if settings.within is not None:
            return let("{} < {}", distance(jet, candidate), settings.within)
        own = number(jet.find(SOURCE_INDEX) or Number(position, "i")).code
        place = number(candidate.field(SOURCE_INDEX)).code
        if by_reference or index is None:
            listed = list_of(index.at(own) if index else jet.field(REFERENCES))
            same, place = f"same_object({{}}, {{}}, {ID_BITS})", number(candidate.field(ID)).code
        elif isinstance(index.content, List):
            listed, same = list_of(index.at(own)), "{} == {}"
        else:
            owners = elementwise(lambda _, owner: owner, candidates, index)
            return let("{} == {}", number(list_of(owners).at(place)).code, own)
        found = loop(
            "any_of({}, {})", listed.size, lambda i: let(same, number(listed[i]).code, place)
        )
        return let("holds({})", found)

    def with_own(position: Code) -> Value:
        jet = particle(within(jets, position))

        def own() -> Value:
            kept = passing.keep(lambda i: belongs(jet, position, particle(passing[i])))
            return List(kept.size, kept.element)

        return jet.extended({"constituents": own})

    return jets.holding(with_own) if isinstance(jets, List) else with_own(ONLY)


def _unfiltered(name: str, entry: schema.Entry, scope: "EventScope") -> Value:
    """All particles of the entry's sources, in GeV, with their attributes."""
    entry = with_patterns(entry, scope.event.names, scope.selection.define)
    sources = [scope.source(text) for text in entry.source] or [_spelled_out(entry, scope)]
    known = [scope.source_counts.get(text) for text in entry.source] or [None]
    counts = [count or as_list(each).size for count, each in zip(known, sources, strict=True)]
    value, scope.source_counts[name] = _merged(sources, counts), reduce(Code.__add__, counts)
    if isinstance(entry, schema.Particle) and entry.cluster is not None:
        jets = _clustered(name, as_list(value), entry.cluster, scope)
        value, scope.source_counts[name] = numbered(jets, ONLY), jets.size
    if entry.source and entry.components:
        value = _Inside(scope, name, value).applied(entry.components, _with_components)
    if entry.units == "MeV":
        value = elementwise(_in_gev, value)

    def with_attributes(each: Particle, own: dict[str, Value]) -> Value:
        names = tuple(own) or each.view.attributes
        return each.extended(lazily(own, own.__getitem__), attributes=names, limit=entry.max)

    return _Inside(scope, name, value).applied(entry.attributes, with_attributes)


def _clustered(name: str, inputs: List, settings: schema.Clustering, scope: Scope) -> List:
    """The jets are arguments, with their constituents if those are used."""
    own = particle(inputs.content)
    inside = inputs.holding(lambda _: own.extended({}, limit=None, ordered=True))
    fields: dict[str, Callable[[], Value]] = {"constituents": lambda: inside}
    fields |= {"charge": lambda: Number(MISSING)} if own.charged else {}
    jet = Particle.of(dict.fromkeys(CARTESIAN, MISSING)).extended(fields)
    meaning = (
        f"the {settings.algorithm} jets with R = {settings.radius:g} above {settings.min_pt:g} GeV"
        ", in GeV and hardest first, like their constituents"
    )
    return list_of(scope.argument(name, meaning, inputs.holding(lambda _: jet)))


def _with_components(each: Particle, given: dict[str, Value]) -> Value:
    kept = lazily(kept_components(each, given), each.quantity)
    return each.moved(kept | lazily(given, given.__getitem__))


def _spelled_out(entry: schema.Entry, scope: Scope) -> Value:
    def made(*values: Value) -> Value:
        own = dict(zip(entry.components, values, strict=False))
        return Particle(lazily(own, own.__getitem__))

    return elementwise(made, *map(scope.evaluate, (entry.components or entry.attributes).values()))


def _merged(sources: list[Value], counts: list[Code]) -> Value:
    """One list, whose particles remember their place in the collections that they came from."""
    if len(sources) == 1 and not isinstance(sources[0], List):
        return sources[0]
    shifts = accumulate(counts[:-1], initial=ONLY)
    return merge([numbered(as_list(s), shift) for s, shift in zip(sources, shifts, strict=True)])


def numbered(lists: List, shift: Code) -> List:
    def element(index: Code) -> Value:
        own = particle(lists[index])

        def place() -> Value:
            known = own.find(SOURCE_INDEX) or Number(index, "i")
            return known if shift is ONLY else binary(ast.Add, known, Number(shift, "i"))

        return own.extended({SOURCE_INDEX: place})

    return lists.holding(element)


def _in_gev(each: Particle) -> Value:
    def converted(name: str) -> Value:
        return Number(each[name] if name in ANGULAR else each[name] / (GeV / MeV))

    return each.moved(lazily(each.components, converted))


def _real(each: Particle, in_list: bool, size: str) -> Code:
    """Padding is no particle: a pT that is missing or negative or, in a list, a null vector."""
    if not each.components:
        return let("!{}", each.missing)
    if not in_list:
        return let("{} >= 0", each["pt"])
    if each.momentum != "full":
        return let("{} > 0", each["pt"])
    return let("{0} > 0 || ({0} == 0 && {1} > 0)", each["pt"], each[size])


def _filtered(name: str, value: Value, entry: schema.Entry, scope: "EventScope") -> Value:
    inside = _Inside(scope, name, value)
    cuts = list(map(inside.evaluate, entry.where))
    others = [(as_list(scope.source(text)), radius) for text, radius in entry.clean.items()]

    def isolated(each: Value, other: List, radius: float) -> Code:
        near = lambda i: let("{} < {}", distance(each, other[i]), radius)  # noqa: E731
        return loop("!holds(any_of({}, {}))", other.size, near)

    def passes(index: Code) -> Code:
        each = particle(within(value, index))
        tests = [_real(each, isinstance(value, List), size_of_vector(entry))]
        tests += [number(within(cut, index)).holds for cut in cuts]
        tests += [isolated(each, other, radius) for other, radius in others]
        return let(" && ".join("{}" for _ in tests), *tests)

    if not isinstance(value, List):
        return pick(let("{} ? 0 : -1", passes(ONLY)), [value])
    kept = loop("filter({}, {})", matched_up(value, *cuts), passes)
    if entry.sort is None:
        return value.reordered(kept)
    keys = list_of(elementwise(lambda _, key: key, value, inside.evaluate(entry.sort)))
    return sort(value.reordered(kept), keys.reordered(kept))
