"""A digest of a user's function or class, with all of their own code and values that it uses."""

import hashlib
import inspect
import pickle
import sysconfig
from collections.abc import Collection, Iterable, Iterator
from functools import partial
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

_LIBRARIES = (*map(sysconfig.get_path, ("stdlib", "purelib")), f"{Path(__file__).parent.parent}/")


def code_digest(entry: object) -> str:
    """It is of the compiled code, so it holds for a notebook's cells, and ignores comments."""
    digest = hashlib.sha256()
    for part in _parts(entry, (), {}):
        digest.update(part)
    return digest.hexdigest()[:16]


def _is_library(owner: object) -> bool:
    module = owner if isinstance(owner, ModuleType) else inspect.getmodule(owner)
    if module is None or module.__name__ == "__main__":
        return False
    return (getattr(module, "__file__", None) or _LIBRARIES[0]).startswith(_LIBRARIES)


def _parts(value: Any, names: Collection[str], seen: dict[int, object]) -> Iterator[bytes]:
    """`names` are those that the enclosing code mentions, and so may look up in a module."""
    if isinstance(value, str | bytes | int | float | Path | None):
        yield repr(value).encode()
    elif id(value) not in seen:
        seen[id(value)] = value  # held, so that no other object gets its id
        yield type(value).__name__.encode()
        for inner in _contents(value, names):
            mentioned = _names(value.__code__) if isinstance(value, FunctionType) else names
            yield from _parts(inner, mentioned, seen)


def _names(code: CodeType) -> list[str]:
    inner = (name for each in code.co_consts if isinstance(each, CodeType) for name in _names(each))
    return [*code.co_names, *inner]


def _contents(value: Any, names: Collection[str]) -> Iterable[Any]:
    if isinstance(value, dict):
        return list(value.items())
    if isinstance(value, list | tuple | set | frozenset):
        return value if isinstance(value, list | tuple) else sorted(map(repr, value))
    if isinstance(value, CodeType):
        return value.co_code, value.co_consts, value.co_names
    if isinstance(value, FunctionType | type | ModuleType) and _is_library(value):
        # hepnn wraps a user's function in a class of its own.
        return value.__name__, vars(value).get("make") if isinstance(value, type) else None
    if isinstance(value, FunctionType):
        used = [value.__globals__.get(name) for name in _names(value.__code__)]
        cells = [cell.cell_contents for cell in value.__closure__ or ()]
        return value.__code__, value.__defaults__, value.__kwdefaults__, cells, used
    if isinstance(value, type):
        return value.__bases__, [
            x for k, x in vars(value).items() if k not in ("__module__", "__doc__")
        ]
    if isinstance(value, ModuleType):
        return [vars(value).get(name) for name in names]
    if hasattr(value, "tolist"):  # NumPy's and torch's arrays
        return [pickle.dumps(value.tolist())]
    if isinstance(value, staticmethod | classmethod | property | partial):
        return [
            getattr(value, name, None) for name in ("__func__", "fget", "func", "args", "keywords")
        ]
    has_values = hasattr(value, "state_dict") or not _is_library(type(value))
    return type(value), getattr(value, "__dict__", None) if has_values else None
