"""Mistakes that a user can mend. The command line shows each as one message."""

import difflib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any

KeyPath = tuple[str | int, ...]


class HepnnError(Exception):
    """A refusal. `key` and `file` are filled in on the way up, by whoever knows them."""

    def __init__(self, message: str, *, key: KeyPath = (), file: str = "") -> None:
        super().__init__(message)
        self.message = message
        self.key = key
        self.file = file
        self.line = ""

    def __str__(self) -> str:
        place = [part for part in (self.line, dotted(self.key)) if part]
        text = ": ".join([*place, self.message])
        return f"{text}\n  in {self.file}" if self.file else text


class WorkflowError(HepnnError):
    """The workflow is malformed or asks for something that would be wrong."""


class ExpressionError(HepnnError):
    """An expression can't be parsed, or doesn't fit the data."""


class InputError(HepnnError):
    """A file or array is unreadable, or holds values that can't be used."""


class OutputError(HepnnError):
    """Writing would lose something, or failed."""


class TrainingError(HepnnError):
    """The events don't allow training, or it diverged."""


class InputWarning(UserWarning):
    """Events are scored that are unlike those of the training."""


def dotted(key: KeyPath) -> str:
    """Spell ("select", 0) as select[0]."""
    return "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in key).lstrip(".")


def suggestion(name: str, known: Iterable[str]) -> str:
    """A sentence that gives the nearest valid name, or some of the valid ones."""
    names = {candidate.lower(): candidate for candidate in known}
    if nearest := difflib.get_close_matches(name.lower(), names, n=1):
        return f"Did you mean '{names[nearest[0]]}'?"
    listed = ", ".join(list(names.values())[:12]) + (", ..." if len(names) > 12 else "")
    return f"Known: {listed or 'none'}."


def import_extra(module: str, purpose: str, extra: str) -> Any:
    """An optional library, or a refusal that gives the command to install it."""
    try:
        return import_module(module)
    except ImportError:
        raise HepnnError(
            f"{purpose} needs {module.partition('.')[0]}. In hepnn's source folder, run: "
            f'pip install --prefer-binary ".[{extra}]"'
        ) from None


@contextmanager
def at(*key: str | int, file: str = "") -> Iterator[None]:
    """Tell refusals from inside which workflow key or file they concern, unless they know."""
    try:
        yield
    except HepnnError as error:
        error.key = error.key or key
        error.file = error.file or file
        raise
