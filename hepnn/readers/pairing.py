"""Which friend goes with which file."""

import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace

from hepnn.core.errors import InputError
from hepnn.readers.base import Source

Group = Sequence[Source]
"""What one path or glob matches."""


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
    parts = [_paired(*both) for both in zip(files, friends, strict=False)]
    return _flat(filter(None, parts)) if len(files) == len(friends) and all(parts) else None


def _paired(files: Group, friends: Group) -> list[Source] | None:
    """A friend for each file, by their names. Sorted order alone could pair any two."""
    stems = [file.stem for file in files]
    found = _by_keys([file.path for file in files], friends, ([each.path] for each in friends))
    found = found or _by_keys(stems, friends, ([each.stem] for each in friends))
    if not found and len(files) == len(friends):
        found = _by_keys(_differences(files), friends, ([key] for key in _differences(friends)))
    return found or _by_keys(stems, friends, (_parts(each.stem) for each in friends))


def _by_keys(
    wanted: Sequence[str], friends: Group, keys: Iterable[Iterable[str]]
) -> list[Source] | None:
    """The friend that has each wanted key, if there is just one and it serves no other."""
    having: dict[str, list[Source]] = {}
    for friend, own in zip(friends, keys, strict=True):
        for key in own:
            having.setdefault(key, []).append(friend)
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
        "the 'friends' one by one, in the same order"
    )
