"""Finds a collection's four-vector among branch names, by rules on how components are spelled."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import lru_cache

_SPELLINGS = {
    "pt": ("pt", "met", "magnitude", "transversemomentum"),
    "eta": ("eta", "pseudorapidity"),
    "phi": ("phi",),
    "px": ("px", "mpx"),
    "py": ("py", "mpy"),
    "pz": ("pz",),
    "mass": ("mass", "m"),
    "e": ("e", "energy", "en"),
}
_COMPONENT = {spelling: name for name, known in _SPELLINGS.items() for spelling in known}
# Inside a vector object, or a member called momentum, x is a momentum and not a position.
_INSIDE_VECTOR = _COMPONENT | {"x": "px", "y": "py", "z": "pz", "t": "e", "rho": "pt"}
_VECTOR_MEMBER = re.compile(
    r"(?:(?i:p4|momentum|p)[._])?(?:fCoordinates\.|fP\.)?f([A-Z]\w*)|(?i:p4|momentum)[._](\w+)"
)
_MOMENTA = (("px", "py", "pz"), ("pt", "eta", "phi"), ("pt", "phi"), ("px", "py"))


@dataclass(frozen=True)
class Members:
    """Branch names: of the momentum's components, and of every member by its short name."""

    components: Mapping[str, str]
    fields: Mapping[str, str]


def find_collection(name: str, branches: Collection[str]) -> Members | None:
    """The collection of that name, if enough components of a momentum are found."""
    part = name.lower()
    return _find(name, tuple(branch for branch in branches if part in branch.lower()))


@lru_cache(maxsize=256)
def _find(name: str, branches: tuple[str, ...]) -> Members | None:
    stem = re.escape(name)
    separated = rf"{stem}(?:Aux(?:Dyn)?\.|[_.])(.+)"
    # Jet_pt and Jet.PT; then METPhi and jetpt; then pt_jet and px1; then any letter case.
    for pattern in (separated, rf"{stem}_?(.*)", rf"(.*?\D)_?{stem}", f"(?i){separated}"):
        fields = {m[1]: branch for branch in branches if (m := re.fullmatch(pattern, branch))}
        if components := _momentum(fields):
            fields = {short.replace(".", "_"): branch for short, branch in fields.items() if short}
            return Members(components, fields)
    return None


def _momentum(fields: Mapping[str, str]) -> dict[str, str]:
    found: dict[str, str] = {}
    for short in sorted(fields, key=len, reverse=True):  # the plainest spelling is written last
        inner = _VECTOR_MEMBER.fullmatch(short)
        spelling = (inner[1] or inner[2] if inner else short).lower()
        if component := (_INSIDE_VECTOR if inner else _COMPONENT).get(spelling):
            found[component] = fields[short]
    lower = {short.lower(): branch for short, branch in fields.items()}
    if "met" in lower and found.get("pt") == lower["met"]:
        found.pop("eta", None)  # Delphes stores a direction for what has none
    if "eta" not in found and (size := lower.get("et", lower.get(""))):
        found.setdefault("pt", size)
    for momentum in _MOMENTA:
        if found.keys() >= set(momentum):
            energy = [name for name in ("mass", "e") if name in found and len(momentum) == 3]
            return {name: found[name] for name in (*momentum, *energy)}
    return {}


def list_collections(branches: Collection[str]) -> dict[str, Members]:
    """Every collection that `from` would find."""
    ending = r"(?:Aux(?:Dyn)?\.|[_.])?(?:(?:p4|momentum|fCoordinates|fP)[._])?f?(?i:phi|px|x)"
    candidates = [re.fullmatch(rf"(.+?){ending}|(?i:phi|px)_?(\w+)", name) for name in branches]
    candidates += [re.fullmatch(r"(.+?)(?:AuxDyn\.|[_.])mpx()", name) for name in branches]
    names = dict.fromkeys(match[1] or match[2] for match in candidates if match)
    found = {name: find_collection(name, branches) for name in names}
    return {name: members for name, members in found.items() if members}
