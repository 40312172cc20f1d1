"""Named models, readers, functions, tasks and extensions, to which users add their own."""

import inspect
import pickle
from contextlib import suppress
from functools import cached_property
from importlib.metadata import entry_points
from pkgutil import resolve_name
from typing import Any, Generic, TypeVar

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

    def source_of(self, name: str) -> str:
        """A registered entry's source code, where Python has it; else nothing."""
        with suppress(KeyError, OSError, TypeError):
            entry: Any = self.registered[name]
            return inspect.getsource(getattr(entry, "make", entry))
        return ""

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
