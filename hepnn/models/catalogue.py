"""Networks by their workflow name."""

import inspect
from collections.abc import Mapping
from typing import Any

from hepnn.core.errors import WorkflowError, suggestion
from hepnn.core.layout import Layout
from hepnn.core.registry import Registry
from hepnn.models.base import Network
from hepnn.models.initialisation import initialise

GENERAL = ("type", "init", "ensemble")
"""The keys that every type takes."""

MODELS: Registry[type[Network]] = Registry(
    "model",
    "hepnn.models",
    {
        "dnn": "hepnn.models.dnn:DNN",
        "siamese": "hepnn.models.siamese:Siamese",
        "interaction": "hepnn.models.interaction:Interaction",
        "lstm": "hepnn.models.lstm:LSTM",
        "cnn": "hepnn.models.cnn:CNN",
        "autoencoder": "hepnn.models.autoencoder:Autoencoder",
        "bdt": "hepnn.models.bdt:BDT",
    },
)


def resolve_model(
    given: Mapping[str, Any], layout: Layout, rows: int, regression: bool
) -> dict[str, Any]:
    """The workflow's `model` with its type and every default."""
    options = dict(given)
    name = options.pop("type", None) or _default_type(layout, options)
    network = MODELS[name.lower() if name.lower() in MODELS else name]
    keys = {
        key: parameter.default
        for key, parameter in inspect.signature(network).parameters.items()
        if parameter.kind is parameter.KEYWORD_ONLY
    }
    for key in options.keys() - {*keys, *GENERAL}:
        message = f"'{name}' takes no '{key}'. {suggestion(key, keys)}"
        raise WorkflowError(message, key=("model", key))
    suited = network.suited(layout, rows, regression, options)
    dropped = {key: None for key, value in suited.items() if value is None}
    chosen = keys | suited | options | dropped
    kept = {key: value for key, value in chosen.items() if value is not None}
    return {"type": name.lower() if name.lower() in MODELS else name, **kept}


def _default_type(layout: Layout, options: Mapping[str, Any]) -> str:
    if layout.images:
        return "cnn"
    if any(group.momentum == "none" and group.is_list for group in layout.groups):
        return "lstm"
    structured = layout.particles > 1 or any(group.is_list for group in layout.groups)
    return "interaction" if structured and "features" not in options else "dnn"


def build_network(model: Mapping[str, Any], layout: Layout, outputs: int) -> Network:
    options = {key: value for key, value in model.items() if key not in GENERAL}
    network = MODELS[model["type"]](layout, outputs, **options)
    if "init" in model:
        initialise(network, model["init"])
    return network
