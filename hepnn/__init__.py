"""Neural networks for particle physics."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from hepnn.core.errors import HepnnError, InputWarning

if TYPE_CHECKING:
    from hepnn.events.read import read
    from hepnn.inference.predictor import Predictor, load
    from hepnn.runs.train import Run, train
    from hepnn.scans.scan import scan
    from hepnn.workflow.schema import Workflow

__version__ = "0.3.0"
__all__ = [
    "HepnnError",
    "InputWarning",
    "Predictor",
    "Run",
    "Workflow",
    "load",
    "read",
    "scan",
    "train",
]

# Imported on first use, so that `hepnn --help` doesn't wait for torch.
_HOMES = {
    "Predictor": "hepnn.inference.predictor",
    "load": "hepnn.inference.predictor",
    "read": "hepnn.events.read",
    "scan": "hepnn.scans.scan",
    "Run": "hepnn.runs.train",
    "train": "hepnn.runs.train",
    "Workflow": "hepnn.workflow.schema",
}


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(_HOMES[name]), name)
    if name in ("evaluation", "features", "models", "plots"):
        return import_module(f"hepnn.{name}")
    raise AttributeError(f"module 'hepnn' has no attribute {name!r}")
