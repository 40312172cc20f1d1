"""Finds a collection's four-vector among branch names, by rules on how components are spelled."""

import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache

from hepnn.core.chunk import Chunk
from hepnn.core.errors import ExpressionError
from hepnn.events.numbered import common_numbers, left_out, numbered_columns, patterns_in
from hepnn.features.kinematics import LONGITUDINAL
from hepnn.workflow.particles import Entry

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
    numbers: tuple[int, ...] = ()
    """Of numbered columns, for which the names above are patterns such as jet*_pt."""


def find_collection(name: str, branches: Collection[str], format1: bool = False) -> Members | None:
    """The collection of that name, if enough components of a momentum are found. A model of
    format 1 goes on without the components that it was trained without."""
    if "*" in name:
        return _find_numbered(name, tuple(branches))
    part = name.lower()
    return _find(name, tuple(branch for branch in branches if part in branch.lower()), format1)


@lru_cache(maxsize=256)
def _find(name: str, branches: tuple[str, ...], format1: bool) -> Members | None:
    for fields in _spellings(name, branches, format1):
        if components := _momentum(fields, format1):
            return _members(components, fields)
    for fields in () if format1 else _spellings(name, branches, format1):
        if components := _tower(name, fields):
            return _members(components, fields)
    return None


def _spellings(name: str, branches: Collection[str], format1: bool) -> Iterator[dict[str, str]]:
    """For each way to write a collection's members, the branches by their short names."""
    stem = re.escape(name)
    separated = rf"{stem}(?:Aux(?:Dyn)?\.|[_.])(.+)"
    # Jet_pt and Jet.PT; then METPhi and jetpt; then pt_jet and px1; then any letter case.
    for pattern in (separated, rf"{stem}_?(.*)", rf"(.*?\D)_?{stem}", f"(?i){separated}"):
        fields = {m[1]: branch for branch in branches if (m := re.fullmatch(pattern, branch))}
        if not format1:  # ATLAS marks the nominal value of whatever has variations
            fields = {short.removesuffix("_NOSYS"): b for short, b in fields.items()} | fields
        yield fields


def _members(components: Mapping[str, str], fields: Mapping[str, str]) -> Members:
    named = {short.replace(".", "_"): branch for short, branch in fields.items() if short}
    return Members(components, named)


def _tower(name: str, fields: Mapping[str, str]) -> dict[str, str]:
    """A calorimeter's tower or cluster has ET and a direction, and is massless, so that ET is its
    pT. A stored energy says no more than those, and its rounding would show as a mass."""
    lower = {short.lower(): branch for short, branch in fields.items()}
    massive = lower.keys() & {*_SPELLINGS["mass"], *_RARER["mass"]}
    if massive or not lower.keys() >= {"et", "eta", "phi"}:
        return {}
    direction = ["phi"] if re.search(r"(?i)met|miss", name) else ["eta", "phi"]
    return {"pt": lower["et"]} | {angle: lower[angle] for angle in direction}


def _without_number(pattern: str) -> str:
    """jet*_pt, jet_*_pt and jet_pt_* as jet_pt."""
    return re.sub(r"\[\*\]|[_.]\*(?![^\W_])|^\*[_.]|\*", "", pattern)


@lru_cache(maxsize=256)
def _find_numbered(name: str, branches: tuple[str, ...]) -> Members | None:
    stem = _without_number(name).strip("_.")
    # One list's columns have their number in one place: jet*_pt and jet*_eta, or PX_* and PY_*.
    layouts: dict[tuple[int, str], dict[str, str]] = {}
    for pattern in (matches := patterns_in(branches)):
        if stem.lower() in (plain := _without_number(pattern)).lower():
            for layout in enumerate(pattern.split("*", 1)):
                layouts.setdefault(layout, {}).setdefault(plain, pattern)
    found: list[Members] = []
    for patterns in layouts.values():
        if members := _find(stem, tuple(patterns), False):
            components = {key: patterns[plain] for key, plain in members.components.items()}
            fields = {short: patterns[plain] for short, plain in members.fields.items()}
            numbers = common_numbers(components.values(), branches)
            # The columns of other numbers may be a particle too, such as jet3_px, py and pz.
            rest = {
                plain: branch
                for plain, pattern in patterns.items()
                for number, branch in matches[pattern]
                if number not in numbers
            }
            if other := _find(stem, tuple(rest), False):
                first = next(iter(components.values()))
                raise left_out(first, rest[next(iter(other.components.values()))])
            found.append(Members(components, fields, numbers))
    if len(found) > 1:
        first, second = (next(iter(members.components.values())) for members in found[:2])
        raise ExpressionError(
            f"'{name}' could be {first} or {second}. In place of 'from', give each component, "
            f"as in '{next(iter(found[0].components))}: {first}'"
        )
    return found[0] if found else None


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


def with_patterns(entry: Entry, branches: Collection[str], defined: Collection[str]) -> Entry:
    """The entry with backticks around each component and attribute that is a pattern, so that as
    an expression it is one name. a*b stays a product where a and b exist."""

    def pattern(text: str) -> str | None:
        product = all(name in branches or name in defined for name in text.split("*"))
        return bare if not product and numbered_columns(bare := text.strip("`"), branches) else None

    texts = [*entry.components.values(), *entry.attributes.values()]
    patterns = {text: found for text in texts if (found := pattern(text))}
    if not patterns:
        return entry
    sources = filter(None, (find_collection(text, branches) for text in entry.source))
    stored = [name for each in sources if each.numbers for name in each.components.values()]
    common_numbers([*stored, *patterns.values()], branches)

    def rewritten(texts: Mapping[str, str]) -> dict[str, str]:
        return {key: f"`{patterns[t]}`" if t in patterns else t for key, t in texts.items()}

    return entry.model_copy(
        update={**rewritten(entry.components), "attributes": rewritten(entry.attributes)}
    )


def list_collections(branches: Collection[str]) -> dict[str, Members]:
    """Every collection that `from` would find. Numbered ones, such as jet*, come last."""
    return dict(_list_collections(tuple(branches)))


@lru_cache(maxsize=16)
def _list_collections(branches: tuple[str, ...]) -> dict[str, Members]:
    found = {name: find_collection(name, branches) for name in _candidates(branches)}
    several = [pattern for pattern, matches in patterns_in(branches).items() if len(matches) > 1]
    for stem in [*_candidates([*map(_without_number, several)]), ""] if several else ():
        with suppress(ExpressionError):  # columns that don't match up are no list
            members = _find_numbered(f"{stem}*", branches)
            found[f"{stem}*"] = members if members and len(members.numbers) > 1 else None
    # uproot gives each list its own counter, such as npart_px for part_px.
    counters = {f"n{branch}" for branch in branches}
    return {n: m for n, m in found.items() if m and not counters >= {*m.components.values()}}


def _candidates(branches: Collection[str]) -> Collection[str]:
    """The names that have something like a φ or a px."""
    ending = r"(?:Aux(?:Dyn)?\.|[_.])?(?:(?:p4|momentum|fCoordinates|fP)[._])*f?(?i:phi|px|x)"
    ending += "(?:_NOSYS)?"
    candidates = [re.fullmatch(rf"(.+?){ending}|(?i:phi|px)_?(\w+)", name) for name in branches]
    candidates += [re.fullmatch(r"(.+?)(?:AuxDyn\.|[_.])mpx()", name) for name in branches]
    return dict.fromkeys(match[1] or match[2] for match in candidates if match)


def branches_of(members: Members, names: Collection[str], branches: Collection[str]) -> set[str]:
    """The branches behind some of a collection's components or fields."""
    if not members.numbers:
        return set(names)
    matches = patterns_in(tuple(branches))
    return {branch for name in names for _, branch in matches[name]}


def with_collections(chunk: Chunk) -> list[str]:
    """The branches that were read from the chunk, and the other components of their particles."""
    used = set(chunk.loaded)
    for members in list_collections(chunk.names).values():
        own = branches_of(members, members.components.values(), chunk.names)
        if own & chunk.loaded.keys():
            used |= own
    return sorted(used)
