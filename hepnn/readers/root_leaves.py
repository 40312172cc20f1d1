"""The names under which a TTree's branches and an RNTuple's fields are read."""

import re
from typing import Any

import numpy as np

from hepnn.core.conversion import leaf_paths

_NUMBERS = re.compile(r"([\w:]*(RVec|vector|Cardinality)<)*(bool|float|double|std::u?int\d+_t)>*")
_VECTOR_CLASS = re.compile(r"TLorentzVector|TVector[23]|Math::|\bpair<")

Leaf = tuple[Any, tuple[str, ...]]  # a branch, and the fields to follow inside it


def field_leaves(parent: Any) -> dict[str, Leaf]:
    leaves: dict[str, Leaf] = {}
    for field in parent.fields:
        # NanoAOD's collections appear again under their usual names.
        if field.name.startswith("_collection") or field.in_variant:
            continue
        # uproot searches all fields for each one's members, which takes seconds in a NanoAOD.
        members = {} if _NUMBERS.fullmatch(field.typename) else field_leaves(field)
        leaves |= members or {field.path: (field, ())}
    return leaves


def branch_leaves(parent: Any, prefix: str = "") -> dict[str, Leaf]:
    leaves: dict[str, Leaf] = {}
    for branch in parent.branches:
        name = branch.name.partition("[")[0] or branch.name
        if prefix and not name.startswith(f"{prefix}."):
            name = f"{prefix}.{name}"
        if branch.branches:
            found = branch_leaves(branch, name.rstrip("."))
        else:
            found = {".".join((name, *path)): (branch, path) for path in _members(branch)}
        for leaf_name, leaf in found.items():
            leaves.setdefault(leaf_name, leaf)
    return leaves


def _members(branch: Any) -> list[tuple[str, ...]]:
    try:
        if len(branch.member("fLeaves")) > 1:
            return [(name,) for name in branch.interpretation.from_dtype.names or ()] or [()]
        if _holds_vectors(branch) and branch.interpretation.numpy_dtype == np.dtype(object):
            return leaf_paths(branch.interpretation.awkward_form(branch.file)) or [()]
    except Exception:  # what uproot can't interpret is refused if it is used, and not before
        pass
    return [()]


def _holds_vectors(branch: Any) -> bool:
    """By the stored names of classes, since interpreting every branch would take seconds."""
    if not (owner := branch.member("fClassName", none_if_missing=True)):
        return False
    # A member of a split class has that class's name, and its own type only in the streamer.
    member = getattr(getattr(branch, "streamer", None), "typename", "")
    return bool(_VECTOR_CLASS.search(f"{owner} {member}"))
