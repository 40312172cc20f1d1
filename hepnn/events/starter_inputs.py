"""The particles and the numbers that a starter workflow proposes as inputs."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import islice
from typing import Any

import numpy as np

from hepnn.core.chunk import Chunk
from hepnn.core.columns import Array, Lists, Numbers
from hepnn.core.errors import HepnnError
from hepnn.core.names import branch_name
from hepnn.events import roles
from hepnn.events.collections import Members, branches_of, list_collections
from hepnn.events.folds import usual_ids
from hepnn.events.plan import Plan
from hepnn.events.scopes import EventScope
from hepnn.events.units import evidence_of_mev
from hepnn.expressions.operators import numbers
from hepnn.expressions.parsing import quoted
from hepnn.features.particles import component_name
from hepnn.workflow.schema import Selection

MOST_PARTICLES, MOST_NUMBERS, FEW_NUMBERS = 8, 100, 30
ENOUGH = 20  # events, for their values to show a pattern
_USUAL = ("muon", "electron", "lepton", "photon", "jet", "met", "missing")
_ATTRIBUTE = re.compile(r"(?i)charge|q|b[-_]?tag")
_LHCB = re.compile(r"nCandidate|\w+_(OWNPV|TRUEID|BKGCAT)")  # whose unit is MeV


def single_numbers(chunk: Chunk, name: str) -> Numbers | None:
    """The branch, if it can be read and has one value for each event."""
    with suppress(HepnnError):
        if isinstance(column := chunk[name], Numbers):
            return column
    return None


def is_list(chunk: Chunk, members: Members) -> bool:
    first = next(iter(members.components.values()))
    return bool(members.numbers) or single_numbers(chunk, first) is None


def _may_be_input(name: str) -> bool:
    return not (roles.is_truth(name) or roles.is_weight(name) or roles.is_label(name))


def _is_generated(name: str, members: Members) -> bool:
    fields = {field.lower() for field in members.fields}
    record = fields & {"status", "generatorstatus"} and fields & {"pid", "pdg", "pdg_id", "pdgid"}
    return roles.is_truth(name) or bool(record)


def whole_collections(names: Collection[str]) -> dict[str, Members]:
    """Without those that are one of a long list's numbered columns, or a list of just two."""
    found = list_collections(names)
    found = {name: members for name, members in found.items() if len(members.numbers) != 2}
    numbered = (branches_of(m, m.components.values(), names) for m in found.values() if m.numbers)
    listed = set().union(*numbered)
    return {name: m for name, m in found.items() if not listed & {*m.components.values()}}


def _chosen_collections(chunk: Chunk) -> dict[str, Members]:
    """What a detector measured; of many collections, those with the usual names."""
    found = whole_collections(chunk.names)
    inner = tuple(name + joint for name in found for joint in (".", "Aux"))
    found = {n: m for n, m in found.items() if not n.startswith(inner) and not roles.is_partial(n)}
    measured = {n: members for n, members in found.items() if not _is_generated(n, members)}
    if not measured and not any(map(roles.is_label, chunk.names)):  # a generator's file
        measured = found
    if len(measured) > 4 and any(is_list(chunk, members) for members in measured.values()):
        objects = [name for name in measured if "flow" not in name.lower()]  # not jets' parts
        matches = ([name for name in objects if word in name.lower()] for word in _USUAL)
        usual = [min(names, key=len) for names in matches if names]
        return {name: measured[name] for name in usual} or measured
    return measured


def _entry(collection: str, members: Members, chunk: Chunk) -> dict[str, Any]:
    attributes = [field for field in members.fields if _ATTRIBUTE.fullmatch(field)]
    entry: dict[str, Any] = {"from": collection}
    if collection == "*":
        entry, attributes = dict(members.components), []
    if attributes and is_list(chunk, members):
        entry["attributes"] = attributes
    if "status" in members.fields and _is_generated(collection, members):
        entry["where"] = "status == 1 and pt > 0"
    return entry


def _works(chunk: Chunk, name: str, entry: dict[str, Any], missing: list[float]) -> bool:
    keys = {"particles": {name: entry}, "inputs": [name], "missing": missing}
    with suppress(HepnnError):
        lists = Plan(Selection.model_validate(keys)).rows(chunk, strict=True).inputs[name]
        return isinstance(lists, Lists) and bool(lists.counts.any() or not len(chunk))
    return False


def proposed_particles(
    chunk: Chunk, missing: list[float]
) -> tuple[dict[str, dict[str, Any]], list[Members]]:
    """Entries of `particles` that work on these events, and their collections."""
    with EventScope(chunk, Selection(missing=missing)) as scope, np.errstate(all="ignore"):
        in_mev = evidence_of_mev(scope, scope) or any(map(_LHCB.match, chunk.names))
    entries, collections = {}, []
    for collection, members in _chosen_collections(chunk).items():
        name = branch_name(collection.replace("*", "s")).lower()
        name = "particles" if collection == "*" else name
        name = name if name.isidentifier() and name not in chunk.names else f"p4_{name}"
        entry = _entry(collection, members, chunk) | ({"units": "MeV"} if in_mev else {})
        if _works(chunk, name, entry, missing):
            entries[name] = entry
            collections.append(members)
        if len(entries) == MOST_PARTICLES:
            break
    return entries, collections


def proposed_lists(chunk: Chunk, missing: list[float]) -> dict[str, dict[str, Any]]:
    """Entries for lists without a momentum, such as tracks.d0 and tracks.z0."""
    groups: dict[str, dict[str, str]] = {}
    for name in filter(_may_be_input, chunk.names):
        if not (parts := re.fullmatch(r"(.+?)[._](.+)", name)) or roles.is_bookkeeping(name):
            continue
        with suppress(HepnnError):
            values = column.content if isinstance(column := chunk[name], Lists) else None
            if isinstance(values, Numbers) and values.kind != "U" and len(set(values.data)) > 1:
                field = parts[2] if parts[2].isidentifier() else branch_name(name)
                groups.setdefault(branch_name(parts[1]).lower(), {})[field] = quoted(name)
    # An entry hides the branches that start with its name.
    entries = {f"{name}_list": {"attributes": fields} for name, fields in groups.items()}
    working = (item for item in entries.items() if _works(chunk, *item, missing))
    return dict(islice(working, MOST_PARTICLES))


def matrix_inputs(chunk: Chunk, name: str) -> list[str]:
    """Each column of a matrix, or an image as a whole."""
    if not isinstance(rows := chunk[name], Lists) or not len(chunk):
        return []
    if isinstance(rows.content, Lists):
        return [name] if isinstance(rows.content.content, Numbers) else []
    return [f"{name}[{i}]" for i in range(rows.counts.min())]


def candidate_masses(
    chunk: Chunk, particles: Mapping[str, Mapping[str, Any]], collections: list[Members]
) -> list[str]:
    """Expressions for what a yield may be fitted in: the stored masses that vary or, without
    any, those of the four-vectors."""

    def is_composite(name: str) -> bool:
        return not (roles.is_jet(name) or roles.is_lepton(name))

    named = [name for name in chunk.names if roles.is_mass(name) and is_composite(name)]
    if masses := [*map(quoted, _measured(chunk, filter(_may_be_input, named)))]:
        return masses
    with EventScope(chunk, Selection.model_validate({"particles": particles})) as scope:
        for name, members in zip(particles, collections, strict=True):
            if "e" in members.components and is_composite(name) and not is_list(chunk, members):
                mass2, e = (numbers(scope.evaluate(f"{name}.{q}")).floats() for q in ("mass2", "e"))
                # A track's mass varies only by the rounding of its energy.
                if len(e) and (abs(mass2 - np.nanmedian(mass2)) > 1e-6 * e**2).mean() > 0.25:
                    masses.append(f"{name}.mass")
    return masses


def without_mass(name: str, members: Members, chunk: Chunk) -> list[str]:
    """The inputs for an entry beside a candidate. Its four-vector holds the mass, and so does its
    daughters' sum, for which their pT and η would do. So each gives only its pT."""
    if roles.is_jet(name):
        return [name]
    if 0 < len(members.numbers) <= MOST_PARTICLES:
        return [f"{extreme}({name}.pt)" for extreme in ("min", "max")]
    return [name if is_list(chunk, members) else f"{name}.pt"]


def gives_away(chunk: Chunk, name: str, classes: Iterable[Array]) -> bool:
    """Whether the branch has one value throughout a class and often another outside it, as
    truth that only the signal has does."""
    values = np.nan_to_num(numbers(chunk[name]).floats(), nan=np.inf)
    for inside in classes:
        own, others = values[inside], values[~inside]
        fixed = min(len(own), len(others)) >= ENOUGH and (own == own[0]).all()
        if fixed and (others != own[0]).mean() > 0.25:
            return True
    return False


def proposed_numbers(
    chunk: Chunk, particles: Mapping[str, Mapping[str, Any]], collections: list[Members]
) -> list[str]:
    """The measured numbers that the particles lack. Of very many, those that judge a candidate."""
    taken = set(usual_ids(chunk.names))
    for members in collections:
        seen = [branch for field, branch in members.fields.items() if component_name(field)]
        own = members.fields.values() if members.numbers else [*members.components.values(), *seen]
        taken |= branches_of(members, own, chunk.names)
    lists = [*chunk.names, *(entry.get("from", "") for entry in particles.values())]
    counters = {form.format(name).lower() for name in lists for form in ("n{}", "{}_size", "{}_")}
    names = [
        name
        for name in chunk.names
        if name not in taken and name.lower() not in counters
        if _may_be_input(name)
    ]
    if particles and len(names) > 2 * FEW_NUMBERS:
        single = (members for members in collections if not is_list(chunk, members))
        fields = {branch for members in single for branch in members.fields.values()}
        names = [name for name in names if name in fields and roles.is_quality(name)]
    most = FEW_NUMBERS if particles else MOST_NUMBERS
    return [name for name, _ in zip(_measured(chunk, names), range(most), strict=False)]


def _measured(chunk: Chunk, names: Iterable[str]) -> Iterator[str]:
    for name in names:
        if (column := single_numbers(chunk, name)) is None or column.kind == "U":
            continue
        values = column.floats()[~column.missing()]
        whole = (values == np.rint(values)).all()
        constant = len(chunk) > 1 and len(np.unique(values)) < 2
        counting = len(values) > ENOUGH and (np.diff(values) > 0).all()
        is_id = whole and (counting or roles.is_bookkeeping(name))
        if not is_id and not constant and (np.abs(values) < np.finfo(np.float32).max).all():
            yield name
