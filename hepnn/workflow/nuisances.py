"""Which variations are the two sides of one nuisance parameter."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence

from hepnn.core.errors import WorkflowError, suggestion

Nuisances = dict[str, dict[str, str]]
"""{parameter: {"up" or "down": variation}}"""

KEY = ("templates", "nuisances")
_STARTS_WORD = r"(?:(?<![A-Za-z])|(?<=[a-z])(?=[A-Z]))"
_UP_DOWN = re.compile(r"(?P<up>up)|down|dn|dwn?|do$", re.IGNORECASE)
# High and low also name ranges, as in `lowPt`, so they count only as the last word.
_ANY_SIDE = re.compile(
    rf"(?P<up>(?i:up|plus)|{_STARTS_WORD}(?i:hi|high|pos)$)"
    rf"|(?i:down|dn|dwn?|minus)|{_STARTS_WORD}(?i:lo|low|neg)$"
)
_LAST_WORD = re.compile(rf"(.+?)((?:{_STARTS_WORD}|(?=Up|Down))(?i:up|down|dn)|DOWN)")


def nuisances(
    variations: Sequence[str], given: Mapping[str, Sequence[str]] | None = None
) -> Nuisances:
    """Pair the names that differ only in their side. `given` is `templates.nuisances`.

    It takes a partner to split a word, so `jerup` pairs with `jerdown` and `setup` stays whole.
    """
    found, left = {}, list(variations)
    for parameter, names in (given or {}).items():
        for name in names:
            if name not in left:
                problem = "is listed twice." if name in variations else "isn't a variation."
                hint = "" if name in variations else f" {suggestion(name, variations)}"
                raise WorkflowError(f"'{name}' {problem}{hint}", key=(*KEY, parameter))
            left.remove(name)
        found[parameter] = dict(zip(("up", "down"), names, strict=False))
    # Up and down come first, so that `Wplus_up` goes with `Wplus_down`, not with `Wminus_up`.
    for words in (_UP_DOWN, _ANY_SIDE):
        for spelled in (str, str.lower):
            readings: dict[tuple[str, ...], list[tuple[str, str, str]]] = {}
            for name in left:
                for rest, side in _readings(name, words):
                    key = tuple(map(spelled, rest))
                    readings.setdefault(key, []).append((side, name, _stem(rest) or name))
            for stem, sides in _pairs(readings.values()):
                found[unused(stem, found, "_pair")] = sides
                left = [name for name in left if name not in sides.values()]
    for name in left:
        match = _LAST_WORD.fullmatch(name)
        stem = _stem([match[1].rstrip("_")]) if match else name
        if not stem or stem in found or stem in left:
            stem = unused(name, found, "_alone")
        found[stem] = {"down" if match and match[2].lower() != "up" else "up": name}
    return found


def unused(name: str, taken: Collection[str], suffix: str) -> str:
    while name in taken:
        name += suffix
    return name


def _readings(name: str, words: re.Pattern[str]) -> Iterator[tuple[list[str], str]]:
    """What is left of the name, and its side, for each word that could be the side."""
    matches = list(words.finditer(name))
    choices = [[match] for match in matches]
    if len(matches) > 1 and len({bool(match["up"]) for match in matches}) == 1:
        choices.append(matches)  # as in muRUp_muFUp
    for chosen in choices:
        cuts = [0, *(place for match in chosen for place in match.span()), len(name)]
        rest = [
            name[start:stop].strip("_") for start, stop in zip(cuts[::2], cuts[1::2], strict=True)
        ]
        yield rest, "up" if chosen[0]["up"] else "down"


def _stem(rest: list[str]) -> str:
    """ATLAS's `JER__1up` is one standard deviation of JER."""
    return "_".join(filter(None, rest)).removesuffix("__1")


def _pairs(
    groups: Iterable[list[tuple[str, str, str]]],
) -> Iterator[tuple[str, dict[str, str]]]:
    """Each group holds the (side, name, stem) of the names that agree in all but their side."""
    partners: dict[str, list[str]] = {}
    for group in groups:
        sides = {side: name for side, name, _ in sorted(group, reverse=True)}
        if len(sides) < 2:
            continue
        for side, name, _ in group:
            others = partners.setdefault(name, [])
            others += [other for its_side, other, _ in group if its_side != side]
            if len(others) > 1:
                raise WorkflowError(
                    f"the variation '{name}' could pair with '{others[0]}' or with '{others[1]}'. "
                    "List the pairs here, as {parameter: [up, down]}",
                    key=KEY,
                )
        yield group[0][2], sides
