"""Finds a collection's four-vector among branch names, by rules on how components are spelled."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import lru_cache

from hepnn.core.chunk import Chunk
from hepnn.features.kinematics import LONGITUDINAL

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
# Less usual ones, which count only where those above leave a gap.
_RARER = {
    "pz": ("mpz",),
    "rapidity": ("rapidity", "rap", "y"),
    "theta": ("theta",),
    "costheta": ("costheta", "cos_theta"),
    "mass": ("mm", "invm", "invmass", "inv_mass", "invariantmass"),
    "e": ("pe", "p_e", "ene", "ener", "etot"),
}
# Inside a vector object, or a member called momentum, x is a momentum and not a position.
_INSIDE_VECTOR = _COMPONENT | {"x": "px", "y": "py", "z": "pz", "t": "e", "rho": "pt"}
_VECTOR_MEMBER = re.compile(
    r"(?:(?i:p4|momentum|p)[._])?(?:(?:fCoordinates\.)+|fP\.)?f([A-Z]\w*)|(?i:p4|momentum)[._](\w+)"
)
_MOMENTA: tuple[tuple[str, ...], ...] = (
    ("px", "py", "pz"),
    ("pt", "eta", "phi"),
    ("pt", "phi"),
    ("px", "py"),
)


@dataclass(frozen=True)
class Members:
    """Branch names: of the momentum's components, and of every member by its short name."""

    components: Mapping[str, str]
    fields: Mapping[str, str]


def find_collection(name: str, branches: Collection[str], format1: bool = False) -> Members | None:
    """The collection of that name, if enough components of a momentum are found. A model of
    format 1 goes on without the components that it was trained without."""
    part = name.lower()
    return _find(name, tuple(branch for branch in branches if part in branch.lower()), format1)


@lru_cache(maxsize=256)
def _find(name: str, branches: tuple[str, ...], format1: bool) -> Members | None:
    stem = re.escape(name)
    separated = rf"{stem}(?:Aux(?:Dyn)?\.|[_.])(.+)"
    # Jet_pt and Jet.PT; then METPhi and jetpt; then pt_jet and px1; then any letter case.
    for pattern in (separated, rf"{stem}_?(.*)", rf"(.*?\D)_?{stem}", f"(?i){separated}"):
        fields = {m[1]: branch for branch in branches if (m := re.fullmatch(pattern, branch))}
        if not format1:  # ATLAS marks the nominal value of whatever has variations
            fields = {short.removesuffix("_NOSYS"): b for short, b in fields.items()} | fields
        if components := _momentum(fields, format1):
            fields = {short.replace(".", "_"): branch for short, branch in fields.items() if short}
            return Members(components, fields)
    return None


def _momentum(fields: Mapping[str, str], format1: bool) -> dict[str, str]:
    found: dict[str, str] = {}
    for short in sorted(fields, key=len, reverse=True):  # the plainest spelling is written last
        inner = _VECTOR_MEMBER.fullmatch(short)
        spelling = (inner[1] or inner[2] if inner else short).lower()
        if component := (_INSIDE_VECTOR if inner else _COMPONENT).get(spelling):
            found[component] = fields[short]
    lower = {short.lower(): branch for short, branch in fields.items()}
    if is_met := "met" in lower and found.get("pt") == lower["met"]:
        found.pop("eta", None)  # Delphes stores a direction for what has none
    if "eta" not in found and (size := lower.get("et", lower.get(""))):
        found.setdefault("pt", size)
    momenta = _MOMENTA
    if not format1 and not is_met:
        if lower.keys() & {"x", "fx"}:  # then y is a position or a momentum, not a rapidity
            lower = {short: branch for short, branch in lower.items() if short not in ("y", "fy")}
        for name, spellings in _RARER.items():
            known = [
                lower[s] for spelling in spellings for s in (spelling, f"f{spelling}") if s in lower
            ]
            if known and not (name == "mass" and "e" in found):
                found.setdefault(name, known[0])
        mixed = [(*plane, third) for third in LONGITUDINAL for plane in _MOMENTA[2:]]
        momenta = (*_MOMENTA[:2], *mixed, *_MOMENTA[2:])
    for momentum in momenta:
        if found.keys() >= set(momentum):
            energy = [name for name in ("mass", "e") if name in found and len(momentum) == 3]
            return {name: found[name] for name in (*momentum, *energy)}
    return {}


def list_collections(branches: Collection[str]) -> dict[str, Members]:
    """Every collection that `from` would find."""
    ending = r"(?:Aux(?:Dyn)?\.|[_.])?(?:(?:p4|momentum|fCoordinates|fP)[._])*f?(?i:phi|px|x)"
    ending += "(?:_NOSYS)?"
    candidates = [re.fullmatch(rf"(.+?){ending}|(?i:phi|px)_?(\w+)", name) for name in branches]
    candidates += [re.fullmatch(r"(.+?)(?:AuxDyn\.|[_.])mpx()", name) for name in branches]
    names = dict.fromkeys(match[1] or match[2] for match in candidates if match)
    found = {name: find_collection(name, branches) for name in names}
    return {name: members for name, members in found.items() if members}


def with_collections(chunk: Chunk) -> list[str]:
    """The branches that were read from the chunk, and the other components of their particles."""
    used = set(chunk.loaded)
    for members in list_collections(chunk.names).values():
        if used & set(members.components.values()):
            used |= set(members.components.values())
    return sorted(used)
