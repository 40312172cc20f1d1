"""Jets that refer to their constituents, as Delphes' do. A reference (ROOT's TRefArray) is the
`fUniqueID` of an object in any of the event's collections, and not a place in one."""

from collections.abc import Collection, Sequence

import numpy as np

from hepnn.core.columns import Array, Column, Lists, Numbers
from hepnn.core.errors import ExpressionError
from hepnn.events.collections import list_collections
from hepnn.events.constituents import jet_lists, stored_places
from hepnn.expressions.indexing import linked
from hepnn.expressions.operators import numbers
from hepnn.features.combinatorics import particles_in
from hepnn.workflow.particles import Constituents, Particle

ID, REFERENCES = "fUniqueID", "Constituents"
ID_BITS = 24  # ROOT keeps the number of the writing process above these
ENOUGH = 100  # references, that some must be to any collection which the jets are made of
MUON = 13


def constituent_settings(
    jets: Particle, branches: Collection[str]
) -> tuple[Constituents, bool, bool]:
    """The jets' `constituents` with what the branches imply; whether they are found by reference;
    and whether `from` was left open, so that all of them have to be found."""
    assert jets.constituents is not None
    own = jets.constituents.model_copy(update={"units": jets.constituents.units or jets.units})
    if len(own.source) == 1 and own.index is None and _holds_references(own.source[0], branches):
        own.index, own.source = own.source[0], []
    by_reference = own.within is None and (not own.index or _holds_references(own.index, branches))
    if complete := by_reference and not own.source:
        own.source = _referenced_collections(jets.source, branches)
    if not (own.source or own.components or (own.attributes and not by_reference)):
        raise ExpressionError("constituents need 'from', and either 'index' or 'within'")
    return own, by_reference, complete


def _holds_references(text: str, branches: Collection[str]) -> bool:
    owner, _, member = text.strip("`").rpartition(".")
    return member in (REFERENCES, "Particles") and f"{owner}.{ID}" in branches


def _referenced_collections(jets: Sequence[str], branches: Collection[str]) -> list[str]:
    """The collections in which these jets' constituents may be. The generator's long record
    counts only for its own jets, such as GenJet."""
    generated = any(name.lower().startswith("gen") for name in jets)
    return [
        name
        for name, members in list_collections(branches).items()
        if ID in members.fields and len(members.components) > 2
        if ("Status" in members.fields) == generated
        if generated or REFERENCES not in members.fields
    ]


def _keys(events: Array, ids: Column) -> Array:
    """One number for an object of an event; -1 for a null reference."""
    own = np.nan_to_num(numbers(ids).floats()).astype(np.int64) % (1 << ID_BITS)
    return np.where(own > 0, events << ID_BITS | own, -1)


def _locate(wanted: Array, lists: Lists) -> Array:
    """The flat index of the first particle with each key, or -1."""
    keys, first = np.unique(_keys(lists.rows, particles_in(lists).field(ID)), return_index=True)
    if not len(keys):
        return np.full(len(wanted), -1)
    place = np.searchsorted(keys, wanted).clip(max=len(keys) - 1)
    return np.where((keys[place] == wanted) & (wanted >= 0), first[place], -1)


def _has_unused_kind(wanted: Array, candidates: Lists) -> bool:
    """Whether no reference is to the towers among the candidates, or none to the tracks. Muons
    don't count: Delphes' energy flow copies each track that leaves energy in a calorimeter, and
    passes a muon on as it is, so that it has one id in both Track and EFlowTrack."""
    particles = particles_in(candidates)
    used = np.isin(_keys(candidates.rows, particles.field(ID)), wanted)
    if "PID" not in particles.fields:
        return not used.any()
    species = np.abs(numbers(particles.field("PID")).floats())
    kinds = np.isnan(species), np.isfinite(species) & (species != MUON)
    return not used.any() or any(kind.any() and not used[kind].any() for kind in kinds)


def referenced_constituents(
    jets: Column, candidates: Lists, passing: Lists, references: Column | None, complete: bool
) -> Lists:
    """A list for each jet, of those `passing` (a cut and sorted part of `candidates`) that it
    refers to. If `complete`, every reference has to be to a candidate."""
    jets = jet_lists(jets)
    if isinstance(references, Lists):
        references = linked(references, jets.rows, Numbers(stored_places(jets)))
    elif REFERENCES in particles_in(jets).fields:
        references = particles_in(jets).field(REFERENCES)
    if not isinstance(references, Lists) or ID not in particles_in(candidates).fields:
        raise ExpressionError("constituents need either 'index' or 'within'")
    wanted = _keys(jets.rows[references.rows], references.content)
    lost = _locate(wanted[wanted >= 0], candidates) < 0
    if complete and lost.any():
        raise ExpressionError(
            f"{lost.mean():.0%} of the jets' constituents aren't stored, so the rest don't add up "
            "to the jets. To go on with those, list their collections under 'from'"
        )
    if len(lost) >= ENOUGH and lost.any() and _has_unused_kind(wanted[wanted >= 0], candidates):
        raise ExpressionError(
            "the jets refer to nothing in one of these collections, or only to its muons. Leave "
            "'from' out for what they are made of, or give 'within' for what is near them"
        )
    found = _locate(wanted, passing)
    jet, found = references.rows[found >= 0], found[found >= 0]
    counts = np.bincount(jet, minlength=len(jets.content))
    return Lists.from_counts(counts, passing.content.take(found[np.lexsort((found, jet))]))
