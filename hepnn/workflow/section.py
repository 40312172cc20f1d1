"""What all parts of the schema share."""

import os
from typing import Annotated, Any, Self, get_args

import numpy as np
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Discriminator,
    Field,
    ModelWrapValidatorHandler,
    Tag,
    model_validator,
)
from pydantic_core import PydanticCustomError

from hepnn.core.errors import ExpressionError, suggestion
from hepnn.expressions.parsing import parse


class Section(BaseModel):
    """A mapping with a fixed set of keys. A key with nothing after it counts as unset."""

    model_config = ConfigDict(
        extra="forbid",
        coerce_numbers_to_str=True,
        allow_inf_nan=False,
        use_attribute_docstrings=True,
        serialize_by_alias=True,
    )

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, given: Any) -> Any:
        given = cls.expand(given)
        if not isinstance(given, dict):
            return given
        keys = [field.alias or name for name, field in cls.model_fields.items()]
        for key in given:
            if key not in keys:
                raise refusal(f"unknown key '{key}'. {suggestion(str(key), keys)}", key)
        return {key: value for key, value in given.items() if value is not None}

    @model_validator(mode="wrap")
    @classmethod
    def _no_boolean_as_number(cls, given: Any, validate: ModelWrapValidatorHandler[Self]) -> Self:
        section = validate(given)
        if isinstance(given, dict):
            for name, field in cls.model_fields.items():
                if _became_a_number(given.get(key := field.alias or name), getattr(section, name)):
                    raise refusal("true and false aren't numbers", key)
        return section

    @classmethod
    def expand(cls, given: Any) -> Any:
        """The full mapping that a shorthand stands for."""
        return given


def _became_a_number(given: Any, read: Any) -> bool:
    if isinstance(given, dict) and isinstance(read, dict):
        return any(map(_became_a_number, given.values(), read.values()))
    if isinstance(read, list | tuple):
        return any(map(_became_a_number, _listed(given), read))
    return isinstance(given, bool) and type(read) in (int, float)


def refusal(message: str, *key: str | int) -> PydanticCustomError:
    """An error for validators to raise; `key` leads from the section to the offending value."""
    return PydanticCustomError("refusal", "{message}", {"message": message, "key": key})


def choice(options: Any) -> BeforeValidator:
    """Match the values of a Literal in any letter case, and suggest the nearest."""
    names = {name.lower(): name for name in get_args(options)}

    def match(value: Any) -> str:
        if (plain := str(value).lower().replace("-", "_")) not in names:
            raise refusal(f"unknown value '{value}'. {suggestion(str(value), names.values())}")
        return str(names[plain])

    return BeforeValidator(match)


def parsed(text: str) -> str:
    try:
        parse(text)
    except ExpressionError as error:
        raise refusal(error.message) from None
    return text


def _as_text(value: Any) -> Any:
    if isinstance(value, bool | np.number):
        return str(value)
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def _listed(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


def one_or_more(item: Any) -> BeforeValidator:
    """Accept a single value for a list of `item`."""
    return BeforeValidator(_listed, json_schema_input_type=list[item] | item)


Text = Annotated[str, BeforeValidator(_as_text)]
Formula = Annotated[
    str,
    BeforeValidator(_as_text, json_schema_input_type=str | float | bool),
    AfterValidator(parsed),
    Field(title="expression"),
]
Formulas = Annotated[list[Formula], one_or_more(Formula)]
ScaleFactors = Annotated[
    Annotated[dict[str, Formula], Tag("map")] | Annotated[Formulas, Tag("list")],
    Discriminator(lambda given: "map" if isinstance(given, dict) else "list"),
]
"""A list, or a map whose names a variation can refer to."""
Texts = Annotated[list[Text], one_or_more(str)]
Name = Annotated[str, Field(pattern=r"^[^\W\d]\w*$")]
