"""Brings the models of earlier formats up to the current one. They score as they did."""

from typing import Any

from torch import Tensor

# Format 3 added these. As a network is built, they leave its outputs alone.
_ADDED = (
    *(".limit", "scaling.ends", "scaling.tail_slopes", "scaling.narrow"),
    *("scaling.narrow_places", "codes.columns", "codes.values", "codes.vectors"),
)


def migrated_description(data: dict[str, Any]) -> dict[str, Any]:
    """The content of model.json."""
    if data["format"] >= 3:
        return data
    model = data["model"]
    unlabelled = "reconstruct" if model["type"] == "autoencoder" else "regress"
    labelled = "parameterised" if data.get("points") else "classify"
    if model["type"] == "interaction":
        model = model | {"packed": False, "anchors": 32}
    elif model["type"] == "dnn" and model.get("hidden") is None:
        model = model | {"bins": 24, "curves": 3}
    return data | {"task": labelled if data["labels"] else unlabelled, "model": model}


def migrated_state(
    stored: dict[str, Tensor], untrained: dict[str, Tensor], version: int
) -> dict[str, Tensor]:
    """A fold's tensors, for a network whose own are `untrained`."""
    if version >= 3:
        return stored
    kept = {name: x for name, x in stored.items() if not name.endswith("body.scaling.median")}
    return {name: x for name, x in untrained.items() if name.endswith(_ADDED)} | kept
