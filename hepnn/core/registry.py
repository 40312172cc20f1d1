"""Named models, readers and functions, which other packages extend through entry points."""

from functools import cached_property
from importlib.metadata import entry_points
from pkgutil import resolve_name
from typing import Generic, TypeVar

from hepnn.core.errors import WorkflowError, suggestion

Entry = TypeVar("Entry")


class Registry(Generic[Entry]):
    """Entries are objects, or "module:name" strings that are imported on first use."""

    def __init__(self, kind: str, group: str, entries: dict[str, Entry | str]) -> None:
        self.kind = kind
        self.group = group
        self.entries = entries

    @cached_property
    def _plugins(self) -> dict[str, str]:
        return {point.name: point.value for point in entry_points(group=self.group)}

    def names(self) -> list[str]:
        return [*self.entries, *self._plugins]

    def __contains__(self, name: str) -> bool:
        return name in self.entries or name in self._plugins

    def __getitem__(self, name: str) -> Entry:
        if name not in self:
            raise WorkflowError(f"unknown {self.kind} '{name}'. {suggestion(name, self.names())}")
        entry = self.entries[name] if name in self.entries else self._plugins[name]
        loaded: Entry = resolve_name(entry) if isinstance(entry, str) else entry
        return loaded
