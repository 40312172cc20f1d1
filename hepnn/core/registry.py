"""Named models, readers, functions, tasks and extensions, to which users add their own."""

import pickle
import re
from functools import cached_property
from importlib.metadata import entry_points
from pkgutil import resolve_name
from typing import Any, Generic, TypeVar

from hepnn.core.code_digest import code_digest
from hepnn.core.errors import HepnnError, WorkflowError, suggestion

Entry = TypeVar("Entry")

_REGISTERED: dict[tuple[str, str], Any] = {}
"""What this process has registered, by group and name."""


class Registry(Generic[Entry]):
    """Entries are objects, or "module:name" strings that are imported on first use. Installed
    packages add theirs through the entry points of `group`."""

    def __init__(self, kind: str, group: str, entries: dict[str, Entry | str]) -> None:
        self.kind = kind
        self.group = group
        self.entries = entries

    @cached_property
    def _installed(self) -> dict[str, str]:
        return {point.name: point.value for point in entry_points(group=self.group)}

    @property
    def registered(self) -> dict[str, Entry]:
        return {name: entry for (group, name), entry in _REGISTERED.items() if group == self.group}

    def register(self, name: str, entry: Entry) -> None:
        """A name may be registered again, as it is when a notebook's cell runs twice."""
        if name.lower() in self.entries:
            raise HepnnError(f"'{name}' is a built-in {self.kind}; choose another name")
        _REGISTERED[self.group, name] = entry

    def digest(self, name: str | None) -> str:
        """Of the code of an entry that isn't built in."""
        return code_digest(self[name]) if name and name in self and name not in self.entries else ""

    def own_names_in(self, text: str) -> list[str]:
        """Those of the entries that aren't built in, and that are words of the text."""
        words = set(re.findall(r"\w+", text))
        return [name for name in self.names() if name in words and name not in self.entries]

    def names(self) -> list[str]:
        return [*self.entries, *self.registered, *self._installed]

    def __contains__(self, name: str) -> bool:
        return name in self.entries or (self.group, name) in _REGISTERED or name in self._installed

    def __getitem__(self, name: str) -> Entry:
        if name not in self:
            raise WorkflowError(
                f"unknown {self.kind} '{name}'. {suggestion(name, self.names())} "
                "One of your own has to be registered first, as with --plugin FILE"
            )
        entry = self.entries.get(name) or self.registered.get(name) or self._installed[name]
        loaded: Entry = resolve_name(entry) if isinstance(entry, str) else entry
        return loaded


class Registrations:
    """Part of what is sent to another process. Unpickling it there registers the user's entries,
    which that process has no way to import."""

    def __reduce__(self) -> tuple[Any, ...]:
        import cloudpickle

        return _register_all, (cloudpickle.dumps(_REGISTERED),)


def _register_all(pickled: bytes) -> Registrations:
    _REGISTERED.update(pickle.loads(pickled))
    return Registrations()
