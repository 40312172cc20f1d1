"""Networks by their workflow name."""

import inspect
from collections.abc import Mapping
from typing import Any

from hepnn.core.errors import WorkflowError, suggestion
from hepnn.core.layout import Layout
from hepnn.core.names import COMMON_MODEL_KEYS
from hepnn.core.registry import Registry
from hepnn.models.base import Network
from hepnn.models.initialisation import initialise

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
        "assigner": "hepnn.models.assigner:Assigner",
    },
)


def model_class(name: str) -> type[Network]:
    return MODELS[_spelled(name)]


def _spelled(name: str) -> str:
    return name.lower() if name.lower() in MODELS and name not in MODELS else name


def resolve_model(
    given: Mapping[str, Any], layout: Layout, rows: int, regression: bool
) -> dict[str, Any]:
    """The workflow's `model` with its type and every default."""
    options = dict(given)
    name = _spelled(options.pop("type", None) or _default_type(layout, options))
    network = MODELS[name]
    keys = network.option_parameters()
    for key in options.keys() - {*keys, *COMMON_MODEL_KEYS}:
        message = f"'{name}' takes no '{key}'. {suggestion(key, keys)}"
        raise WorkflowError(message, key=("model", key))
    defaults = network.default_options(layout, rows, regression, options)
    dropped = {key: None for key, value in defaults.items() if value is None}
    chosen = {key: each.default for key, each in keys.items()} | defaults | options | dropped
    for key in (key for key, value in chosen.items() if value is inspect.Parameter.empty):
        raise WorkflowError(f"'{name}' needs the key '{key}'", key=("model",))
    # A default that is an object, such as a layer, can't be stored; it applies all the same.
    kept = {k: v for k, v in chosen.items() if v is not None and (k in options or _is_plain(v))}
    return {"type": name, **kept}


def _is_plain(value: object) -> bool:
    if isinstance(value, list | tuple | dict):
        return all(map(_is_plain, value.values() if isinstance(value, dict) else value))
    return isinstance(value, str | int | float)


def _default_type(layout: Layout, options: Mapping[str, Any]) -> str:
    if layout.images:
        return "cnn"
    if any(group.momentum == "none" and group.is_list for group in layout.groups):
        return "lstm"
    structured = layout.particles > 1 or any(group.is_list for group in layout.groups)
    return "interaction" if structured and "features" not in options else "dnn"


def _checked(key: str, value: Any, parameters: Mapping[str, inspect.Parameter]) -> Any:
    """A number, for a parameter whose annotation or default is one."""
    if key not in parameters:
        raise WorkflowError(f"the model no longer takes '{key}'", key=("model", key))
    annotation, default = parameters[key].annotation, parameters[key].default
    number = type(default) in (int, float) or annotation in (int, float, "int", "float")
    whole = annotation in (int, "int")
    if number and type(value) not in ((int,) if whole else (int, float)):
        wanted = "a whole number" if whole else "a number"
        raise WorkflowError(f"expected {wanted}, but got {value!r:.60}", key=("model", key))
    return value


def build_network(model: Mapping[str, Any], layout: Layout, outputs: int) -> Network:
    options = {key: value for key, value in model.items() if key not in COMMON_MODEL_KEYS}
    kind = MODELS[model["type"]]
    if model["type"] not in MODELS.entries:  # the schema has checked the built-in ones' keys
        options = {key: _checked(key, x, kind.option_parameters()) for key, x in options.items()}
    network = kind(layout, outputs, **options)
    if "init" in model:
        initialise(network, model["init"])
    return network
