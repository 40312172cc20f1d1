"""Which friend goes with which file."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from hepnn.core.errors import InputError
from hepnn.readers.base import Source

Group = Sequence[Source]
"""What one path or glob matches."""
Rule = tuple[Sequence[str], Sequence[Iterable[str]]]
"""The key that each file asks for, and the keys that each friend has."""


class GlobMatches(list[Source]):
    """A group that nobody chose one by one: even a single match may be another file's friend."""


def with_friends(files: Sequence[Group], friends: Sequence[Group]) -> list[Source]:
    """The files' sources. Patterns of friends are taken together until there is a friend for each
    file; further ones give each file a second friend, and so on."""
    sources = _flat(files)
    pending: list[Group] = []
    for position, group in enumerate(friends, 1):
        pending.append(group)
        if len(_flat(pending)) >= len(sources) or position == len(friends):
            paired = _paired(_flat(files), _flat(pending)) or _as_listed(files, pending)
            if paired is None:
                raise _unpaired(sources, _flat(pending))
            both = zip(sources, paired, strict=True)
            sources = [replace(own, friends=(*own.friends, friend)) for own, friend in both]
            pending = []
    return sources


def _flat(groups: Iterable[Group]) -> list[Source]:
    return [source for group in groups for source in group]


def _as_listed(files: Sequence[Group], friends: Sequence[Group]) -> list[Source] | None:
    """Where names don't tell: the first pattern of friends with the first of files, and so on."""
    parts = [_paired(*both) or _named_pair(*both) for both in zip(files, friends, strict=False)]
    if len(files) != len(friends) or not all(parts):
        return None
    paired = _flat(filter(None, parts))
    _refuse_contradiction(_flat(files), paired)
    return paired


def _named_pair(files: Group, friends: Group) -> list[Source] | None:
    chosen = len(files) == len(friends) == 1 and not isinstance(friends, GlobMatches)
    return list(friends) if chosen else None


def _refuse_contradiction(files: Group, paired: Group) -> None:
    """A file's name, or the numbers in it, must not fit only another file's friend."""

    def numbers(source: Source) -> str:
        return " ".join(str(int(number)) for number in re.findall(r"\d+", source.stem))

    by_numbers = [*map(numbers, files)], [[numbers(friend)] for friend in paired]
    for wanted, keys in (*_rules(files, paired), by_numbers):
        having = _having(paired, keys)
        for file, friend, key in zip(files, paired, wanted, strict=True):
            if key and friend not in (fitting := having.get(key, [friend])):
                raise InputError(
                    f"by its place in 'friends', {file} gets {friend}, but by its name "
                    f"{fitting[0]}. List them in the same order, or rename the friends"
                )


def _paired(files: Group, friends: Group) -> list[Source] | None:
    """A friend for each file, by their names. Sorted order alone could pair any two."""
    found = (_by_keys(wanted, friends, keys) for wanted, keys in _rules(files, friends))
    return next(filter(None, found), None)


def _rules(files: Group, friends: Group) -> Iterator[Rule]:
    stems = [file.stem for file in files]
    yield [file.path for file in files], [[each.path] for each in friends]
    yield stems, [[each.stem] for each in friends]
    if len(files) == len(friends) > 1:
        yield _differences(files), [[key] for key in _differences(friends)]
    yield stems, [_parts(each.stem) for each in friends]


def _having(friends: Group, keys: Iterable[Iterable[str]]) -> dict[str, list[Source]]:
    having: dict[str, list[Source]] = {}
    for friend, own in zip(friends, keys, strict=True):
        for key in own:
            having.setdefault(key, []).append(friend)
    return having


def _by_keys(
    wanted: Sequence[str], friends: Group, keys: Iterable[Iterable[str]]
) -> list[Source] | None:
    """The friend that has each wanted key, if there is just one and it serves no other."""
    having = _having(friends, keys)
    if any(len(having.get(key, ())) != 1 for key in wanted):
        return None
    found = [having[key][0] for key in wanted]
    return found if len(set(found)) == len(found) else None


def _differences(sources: Group) -> list[str]:
    """Each name without the start and the end that all share. A number stays whole."""
    names = [re.findall(r"\d+|\D", str(source)) for source in sources]
    for _ in ("start", "end"):
        shared = len(os.path.commonprefix(names))  # noqa: RUF071
        names = [name[shared:][::-1] for name in names]
    return ["".join(name) for name in names]


def _parts(stem: str) -> set[str]:
    """The runs of whole words in a name: `tt_1` is one of `tt_1_Friend`, but not of `tt_10`."""
    words = list(re.finditer(r"[^\W_]+", stem))
    return {stem[a.start() : b.end()] for k, a in enumerate(words) for b in words[k:]}


def _unpaired(files: Group, friends: Group) -> InputError:
    def some(sources: Group) -> str:
        names = ", ".join(source.name for source in sources[:3])
        return f"{len(sources):,} ({names}{', ...' * (len(sources) > 3)})"

    return InputError(
        f"the names don't give each file one friend: the files are {some(files)}, and the friends "
        f"{some(friends)}. Give each friend its file's name or number, or list both the files and "
        "the 'friends' one by one, in the same order and without globs"
    )
