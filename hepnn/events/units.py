"""Refuses momenta that would be taken for GeV and aren't. A file has one unit, unless the
workflow says otherwise."""

import ast
from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING

import numpy as np

from hepnn.core.errors import ExpressionError, HepnnError, InputError
from hepnn.events.collections import list_collections
from hepnn.expressions.parsing import is_number, parse
from hepnn.features.combinatorics import particles_in
from hepnn.features.particles import Particles
from hepnn.workflow.particles import Entry
from hepnn.workflow.schema import Selection

if TYPE_CHECKING:
    from hepnn.events.scopes import EventScope

# A pT in GeV, and the share and number of particles above it that no LHC sample has.
IMPLAUSIBLE = ((7000, 0.01, 3), (2500, 0.5, 20))
MASSES_IN_MEV = (105.658, 139.570, 493.677, 938.272)  # μ, π, K, p
MOST_PARTICLES = 10_000


def _too_hard(particles: Particles) -> str | None:
    """A stray mismeasured track mustn't trip this."""
    pt = particles.stored("pt").operand()
    for limit, share, fewest in IMPLAUSIBLE:
        if (high := np.count_nonzero(pt > limit)) >= max(fewest, share * len(pt)):
            return f"{high / len(pt):.0%} of these particles have pT above {limit}"
    return None


def _too_heavy(particles: Particles) -> str | None:
    if particles.components.keys() & {"mass", "e"}:
        mass = particles["mass"]
        for known in MASSES_IN_MEV:
            if np.count_nonzero(np.abs(mass - known) < 5e-4 * known) >= max(3, 0.3 * len(mass)):
                return f"these particles have a mass of {known:.1f}"
    return None


def require_plausible(particles: Particles, remedy: str) -> None:
    if evidence := _too_hard(particles):
        raise InputError(
            f"{evidence}, which is implausible in GeV. {remedy} 'units: MeV', or 'units: GeV' "
            "if it is right"
        )


def _nodes(text: str, selection: Selection, seen: set[str]) -> Iterator[ast.AST]:
    """Of an expression and of the definitions that it uses. What only picks an element, as an
    index or a condition does, gives it no unit."""
    pending: list[ast.AST] = [parse(text).tree]
    while pending:
        yield (node := pending.pop())
        if isinstance(node, ast.Name) and node.id in selection.define and node.id not in seen:
            yield from _nodes(selection.define[node.id], selection, seen | {node.id})
        elif isinstance(node, ast.Subscript):
            pending.append(node.value)
        elif not isinstance(node, ast.Compare):
            pending += ast.iter_child_nodes(node)


def check_entry(name: str, entry: Entry, scope: "EventScope") -> None:
    """What the workflow's own text says of an entry's units."""
    selection = scope.selection
    texts = entry.source or [text for text in (entry.pt, entry.px) if text]
    texts = [t for t in texts if t in selection.define or not entry.source or not t.isidentifier()]
    nodes = []
    with suppress(ExpressionError):  # a collection's name needn't be an expression
        nodes = [node for text in texts for node in _nodes(text, selection, set())]
    names = {node.id for node in nodes if isinstance(node, ast.Name)}
    others = (names & selection.particles.keys()) - {name}
    if entry.units == "MeV":
        if others and others == names - selection.define.keys():
            raise ExpressionError("'units: MeV' would convert what another entry has put in GeV")
        mass = float(entry.mass) if entry.mass and is_number(entry.mass) else 0
        if 0 < mass < 100 and abs(mass - 0.511) > 0.001:  # only the electron is that light
            raise ExpressionError(
                f"with 'units: MeV' the mass is in MeV too; write {1000 * mass:g}"
            )
    elif entry.units is None and not entry.source and nodes and not others:
        constants = (node.value for node in nodes if isinstance(node, ast.Constant))
        if not any(value in (1000, 0.001) for value in constants):
            assume_gev(f"'{name}'", scope, "Add")


def assume_gev(what: str, scope: "EventScope", remedy: str) -> None:
    """For momenta that come from the file with no `units`."""
    for name, entry in scope.selection.particles.items():
        if entry.units == "MeV":
            raise InputError(
                f"'{name}' is in MeV, so {what}, from the same file, probably is too. {remedy} "
                "'units: MeV', or 'units: GeV' if it differs"
            )
    scope.assumed_gev.setdefault(what, remedy)


def require_file_in_gev(scope: "EventScope", short: "EventScope") -> None:
    """Soft particles look the same in either unit, but the file's other collections may tell.
    The scope has evaluated the workflow's expressions; what it hasn't read comes from `short`,
    the file's first events."""
    stated = any(entry.units for entry in scope.selection.particles.values())
    if stated or not scope.assumed_gev or scope.format1:
        return
    what, remedy = next(iter(scope.assumed_gev.items()))
    if evidence := evidence_of_mev(scope, short):
        raise InputError(
            f"the file seems to be in MeV: {evidence}. Then {what} is in MeV too. "
            f"{remedy} 'units: MeV', or 'units: GeV' if it is right"
        )


def evidence_of_mev(scope: "EventScope", short: "EventScope") -> str | None:
    """From any of the file's collections. Those that `scope` hasn't read come from `short`."""
    for name, members in list_collections(scope.chunk.names).items():
        own = scope if scope.chunk.loaded.keys() & members.components.values() else short
        try:
            particles = particles_in(own.collection(name))  # type: ignore[arg-type]
            particles = particles.take(np.arange(min(len(particles), MOST_PARTICLES)))
            evidence = _too_hard(particles) or _too_heavy(particles)
        except HepnnError:  # what can't be read says nothing
            continue
        if evidence:
            return f"in {name}, {evidence}"
    return None
