"""Validation against a schema, with one clear message for a mistake."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from hepnn.core.errors import KeyPath, WorkflowError

Schema = TypeVar("Schema", bound=BaseModel)


def validated(schema: type[Schema], data: Any) -> Schema:
    with as_refusal(data):
        return schema.model_validate(data)


@contextmanager
def as_refusal(data: Any) -> Iterator[None]:
    """Turn pydantic's list of errors in `data` into one message."""
    try:
        yield
    except ValidationError as invalid:
        error = invalid.errors()[0]
        key = _present(data, (*error["loc"], *error.get("ctx", {}).get("key", ())))
        message = error["msg"]
        if error["type"] == "missing":
            message = f"'{error['loc'][-1]}' is required"
        elif error["type"] in ("model_type", "dict_type", "model_attributes_type"):
            message = f"expected keys with values, but got {error['input']!r:.60}"
        elif error["type"] == "string_pattern_mismatch" and "[key]" in error["loc"]:
            message = "a name is made of letters, digits and _, and starts with no digit"
        elif error["type"] != "refusal":
            message = f"{message[0].lower()}{message[1:]}, but got {error['input']!r:.60}"
        raise WorkflowError(message, key=key) from None


def _present(data: Any, location: KeyPath) -> KeyPath:
    """The location without the names that pydantic adds for the members of a union."""
    key: list[str | int] = []
    for part in location:
        if isinstance(data, dict) and part in data:
            key.append(str(part))
        elif isinstance(data, list) and isinstance(part, int) and part < len(data):
            key.append(part)
        else:
            continue
        data = data[part]
    return tuple(key)
