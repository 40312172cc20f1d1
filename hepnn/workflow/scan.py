"""The schema of `scan`."""

import math
from typing import Any, Self

from pydantic import Field, NonNegativeFloat, model_serializer, model_validator
from pydantic.json_schema import SkipJsonSchema

from hepnn.workflow.section import Section, refusal

MOST_TRIALS = 10_000
SETTINGS = ("trials", "variants", "tolerance")
_RANGE_ENDS = {"low", "high", "min", "max", "start", "stop", "from", "to"}
_RANGE_OPTIONS = {"log", "scale", "n", "num", "count", "points", "step", "steps", "distribution"}
Changes = dict[str, Any]
"""Dotted keys of the workflow, and their new values."""


class Scan(Section, json_schema_extra={"additionalProperties": {"type": ["array", "object"]}}):
    """What `hepnn scan` trains. Any other key is a dotted key of the workflow with a list of values
    (`model.hidden: [[25], [100]]`), or with `{name: value}`. All combinations are trained."""

    trials: int = Field(1, ge=1, le=1000)
    """Trainings of each point, with other initial weights and the same events."""
    variants: dict[str, Changes | None] = {}
    """`{name: {dotted key: value}}`: named sets of changes, each combined with the grid."""
    tolerance: NonNegativeFloat | None = None
    """How far above the best validation loss still suffices, as a fraction of it. Default: 0.01
    for a classifier, else 0.2."""
    grid: SkipJsonSchema[dict[str, list[Any] | dict[str, Any]]] = {}

    @classmethod
    def expand(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        axes = {str(k): v for k, v in given.items() if k not in SETTINGS and v is not None}
        for key, values in axes.items():
            if not isinstance(values, list | dict) or not values:
                known = ", ".join(SETTINGS)
                raise refusal(f"a scanned key needs a list of values. The others are {known}", key)
            names = {str(name).lower() for name in values} if isinstance(values, dict) else set()
            if names & _RANGE_ENDS and names & _RANGE_OPTIONS:
                raise refusal(
                    "a scan takes no range, and would read each of these as a value; 'true' or a "
                    "count is not a number to try. List the values, as in [0.001, 0.01, 0.1]",
                    key,
                )
        return {key: given[key] for key in SETTINGS if key in given} | {"grid": axes}

    @model_serializer(mode="wrap")
    def _as_written(self, plain: Any) -> dict[str, Any]:
        data = plain(self)
        return {**data.pop("grid"), **data}

    @model_validator(mode="after")
    def _affordable(self) -> Self:
        points = math.prod(map(len, self.grid.values())) * max(len(self.variants), 1)
        if points * self.trials > MOST_TRIALS:
            raise refusal(f"these are {points * self.trials:,} trials; at most {MOST_TRIALS:,}")
        return self
