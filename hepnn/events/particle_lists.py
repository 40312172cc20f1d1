"""Builds an entry of `particles`: found or spelled out, merged, cut, cleaned and sorted."""

from collections.abc import Iterable, Mapping
from functools import partial, reduce
from itertools import accumulate
from typing import TYPE_CHECKING

import numpy as np
from hepunits import GeV, MeV

from hepnn.core.columns import Array, Column, Lists, Numbers, innermost, within
from hepnn.core.errors import ExpressionError, at
from hepnn.events.collections import Members, with_patterns
from hepnn.events.constituents import constituents_of
from hepnn.events.references import constituent_settings, referenced_constituents
from hepnn.events.units import check_entry, require_plausible
from hepnn.expressions.evaluation import Scope
from hepnn.expressions.operators import numbers
from hepnn.expressions.parsing import is_number
from hepnn.features.combinatorics import as_lists, distances, merge, particles_in
from hepnn.features.genealogy import flat_links, parents
from hepnn.features.jets import cluster
from hepnn.features.kinematics import ANGULAR
from hepnn.features.particles import ParticleNames, Particles, View, lazily
from hepnn.features.plausibility import checked
from hepnn.workflow.particles import Entry, Particle

if TYPE_CHECKING:
    from hepnn.events.scopes import EventScope

SOURCE_INDEX = "source_index"
_ANCESTRY = (("mother1", "genpartidxmother", "m1"), ("pdg_id", "pdgid", "pid"))


def from_members(members: Members, scope: "EventScope") -> Column:
    """A stored collection. Only the branches that get used are read."""
    stored = partial(scope.numbered, numbers=members.numbers) if members.numbers else scope.stored
    first = next(iter(members.components.values()))
    shape = stored(first)

    def member(branch: str) -> Column:
        column = shape if branch == first else stored(branch)
        return within(shape, column) if isinstance(shape, Lists) else column

    fields = lazily(members.fields, lambda name: member(members.fields[name]))
    components = lazily(members.components, lambda name: member(members.components[name]))
    view = View(genvector=any("fCoordinates" in branch for branch in members.components.values()))
    length = len(shape.content) if isinstance(shape, Lists) else len(scope)
    particles = Particles(length, components, fields, view)
    if not scope.format1:
        particles = checked(particles, members.components)
    if not isinstance(shape, Lists):
        return particles
    return shape.holding(_with_ancestry(shape, particles))


def ancestry_fields(fields: Iterable[str]) -> tuple[str, str] | None:
    """The mother link and the PDG id, if a collection has both."""
    known = {name.lower(): name for name in fields}
    link, species = (next((known[n] for n in names if n in known), None) for names in _ANCESTRY)
    return (link, species) if link and species else None


def _with_ancestry(lists: Lists, particles: Particles) -> Particles:
    """Adds `mother` and `parent` where the collection has mother links and PDG ids."""
    if not (fields := ancestry_fields(particles.fields)):
        return particles
    link, species = fields

    def mothers() -> Array:
        return flat_links(lists, numbers(particles.field(link)).floats())

    def parent() -> Column:
        return linked.take(parents(mothers(), numbers(particles.field(species)).data))

    relatives = {"mother": lambda: linked.take(mothers()), "parent": parent}
    linked: Particles = particles.extended(
        {"pdg_id": lambda: particles.field(species), **relatives}
    )
    return linked


class _Inside(Scope):
    """For `where`, `sort` and attributes: the particles' own fields, then the event's names."""

    def __init__(self, event: Scope, name: str, column: Column) -> None:
        self.event, self.name, self.column = event, name, column
        self.particles, self.format1 = particles_in(column), event.format1
        self.corrections = event.corrections

    def __len__(self) -> int:
        return len(self.event)

    def names(self) -> Iterable[str]:
        return [*self.event.names(), *self.particles.names()]

    def branch(self, name: str) -> Column | None:
        return None if name.partition(".")[0] == self.name else self.event.branch(name)

    def find(self, name: str) -> Column | None:
        if name == self.name:
            return self.column
        own = self.particles.find(name, widened=False)
        return self.event.find(name) if own is None else _like(self.column, own)

    def each(self, text: str) -> Column:
        """An expression's value for each particle."""
        value = self.evaluate(text)
        return within(self.column, value) if isinstance(self.column, Lists) else value


def _like(column: Column, content: Column) -> Column:
    return column.holding(content) if isinstance(column, Lists) else content


def build_entry(name: str, entry: Particle, scope: "EventScope") -> Column:
    column = _unfiltered(name, entry, scope)
    if entry.constituents is not None:
        with at("particles", name, "constituents"):
            column = _with_constituents(column, entry, scope)
    return _filtered(name, column, entry, scope)


def _with_constituents(jets: Column, entry: Particle, scope: "EventScope") -> Column:
    settings, by_reference, complete = constituent_settings(entry, scope.chunk.names)
    candidates = _unfiltered("", settings, scope)
    owners = None
    if settings.index is not None:
        owners = _Inside(scope, "", candidates).evaluate(settings.index)
    passing = _filtered("", candidates, settings, scope)
    lists = as_lists(candidates), as_lists(passing)
    if by_reference:
        inner = referenced_constituents(jets, *lists, owners, complete)
    else:
        inner = constituents_of(jets, *lists, owners, settings.within)
    return _like(jets, particles_in(jets).extended({"constituents": lambda: inner}))


def _unfiltered(name: str, entry: Entry, scope: "EventScope") -> Column:
    """All particles of the entry's sources, in GeV, with their attributes."""
    entry = with_patterns(entry, scope.chunk.names, scope.selection.define)
    if entry.source:
        sources = [scope.source(text) for text in entry.source]
        counts = [
            scope.source_counts.get(text, as_lists(source).counts)
            for text, source in zip(entry.source, sources, strict=True)
        ]
        column = _merged(sources, counts)
        scope.source_counts[name] = reduce(np.add, counts)
        if isinstance(entry, Particle) and entry.cluster is not None:
            inputs = as_lists(_like(column, _in_gev(particles_in(column), entry)))
            jets = cluster(
                inputs.keep(particles_in(inputs)["pt"] > 0), **entry.cluster.model_dump()
            )
            column = _numbered(jets, np.zeros(len(scope), int))
            scope.source_counts[name] = jets.counts
    else:
        column = _merged([_spelled_out(entry, scope)], [np.zeros(len(scope), int)])
        scope.source_counts[name] = as_lists(column).counts
    particles = particles_in(column)
    if entry.source and entry.components:
        particles = _with_components(_Inside(scope, name, column), entry.components)
    column = _like(column, _in_gev(particles, entry))
    if not scope.format1:
        check_entry(name, entry, scope)
    inside = _Inside(scope, name, column)
    attributes = {key: numbers(inside.each(text)) for key, text in entry.attributes.items()}
    view = {"attributes": tuple(attributes) or particles.view.attributes, "limit": entry.max}
    seen = inside.particles.extended(lazily(attributes, attributes.__getitem__), **view)
    return _like(column, seen)


def kept_components(particles: ParticleNames, given: Iterable[str]) -> list[str]:
    """Those that stay beside the `given` ones: the others in the same coordinates, and the mass."""
    kept, given, energies = list(particles.components), set(given), {"mass", "e"}
    if given - energies:
        kept = ["pt", "phi", "eta"] if given & {"pt", "phi", "eta"} else ["px", "py", "pz"]
        kept = [*kept, "mass"] if particles.momentum == "full" else kept[:2]
    elif "rapidity" in kept and energies & set(kept):
        kept[kept.index("rapidity")] = "pz"  # it was that of the stored mass; the momentum stays
    return [name for name in kept if not (name in energies and given & energies)]


def _with_components(inside: _Inside, texts: Mapping[str, str]) -> Particles:
    particles, given = inside.particles, {key: inside.each(text) for key, text in texts.items()}
    kept = lazily(kept_components(particles, given), particles.stored)
    return particles.moved({**kept, **lazily(given, given.__getitem__)})


def _spelled_out(entry: Entry, scope: Scope) -> Column:
    texts = entry.components or entry.attributes
    columns: Mapping[str, Column] = {name: scope.evaluate(text) for name, text in texts.items()}
    shape = next((column for column in columns.values() if isinstance(column, Lists)), None)
    if shape is not None:
        columns = {name: within(shape, column) for name, column in columns.items()}
    components = lazily(entry.components, lambda name: numbers(columns[name]))
    particles = Particles(len(scope if shape is None else shape.content), components)
    if not scope.format1:
        particles = checked(particles, entry.components)
    return particles if shape is None else shape.holding(particles)


def _merged(sources: list[Column], counts: list[Array]) -> Column:
    """One list, whose particles remember their place in the collections that they came from."""
    for source in sources:
        if not isinstance(innermost(source), Particles):
            raise ExpressionError(f"'from' needs particles, but got {source.describe()}")
    if len(sources) == 1 and not isinstance(sources[0], Lists):
        return sources[0]
    shifts = accumulate(counts[:-1], initial=np.zeros(len(counts[0]), int))
    return merge([_numbered(as_lists(s), shift) for s, shift in zip(sources, shifts, strict=True)])


def _numbered(lists: Lists, shift: Array) -> Lists:
    particles = particles_in(lists)

    def index() -> Column:
        known = particles.find(SOURCE_INDEX)
        own = lists.positions if known is None else numbers(known).data
        return Numbers(own + shift[lists.rows])

    return lists.holding(particles.extended({SOURCE_INDEX: index}))


def _in_gev(particles: Particles, entry: Entry) -> Particles:
    if entry.units == "MeV":
        if particles.view.in_gev:
            raise ExpressionError("'units: MeV' would convert what another entry has put in GeV")

        def converted(name: str) -> Column:
            return Numbers(particles[name] / (1 if name in ANGULAR else GeV / MeV))

        return particles.moved(lazily(particles.components, converted)).extended({}, in_gev=True)
    if entry.units is None and particles.components and not particles.view.in_gev:
        require_plausible(particles, "Add")
    return particles.extended({}, in_gev=True)


def size_of_vector(entry: Entry) -> str:
    """What is 0 for padding. A mass hypothesis gives even that an energy."""
    return "p" if entry.mass and is_number(entry.mass) else "e"


def _real(particles: Particles, in_list: bool, size: str) -> Array:
    """Padding is no particle: a pT that is missing or negative or, in a list, a null vector."""
    if not particles.components:
        return ~particles.missing()
    pt = particles.stored("pt").operand()
    real = pt >= 0
    if in_list and (null := pt == 0).any():
        real &= ~null | (particles.momentum == "full" and particles[size] > 0)
    return np.asarray(real)


def _filtered(name: str, column: Column, entry: Entry, scope: "EventScope") -> Column:
    inside = _Inside(scope, name, column)
    particles = inside.particles
    size = "e" if scope.format1 else size_of_vector(entry)
    keep = _real(particles, isinstance(column, Lists), size)
    for text in entry.where:
        keep &= numbers(inside.each(text)).true()
    lists = column if isinstance(column, Lists) else Lists(np.arange(len(scope) + 1), column)
    for other, radius in entry.clean.items():
        partners, distance = distances(lists, as_lists(scope.source(other)))
        keep &= ~partners.reduce(np.logical_or, distance < radius, False)
    if not isinstance(column, Lists):
        if entry.sort or entry.max:
            raise ExpressionError("'sort' and 'max' are for lists, and this is one particle")
        return column if keep.all() else column.take(np.where(keep, np.arange(len(keep)), -1))
    kept = column if keep.all() else column.keep(keep)
    if entry.sort is None:
        return kept
    order = kept.descending(numbers(inside.each(entry.sort)).floats()[keep])
    return kept.holding(particles_in(kept).take(order).extended({}, ordered=True))
