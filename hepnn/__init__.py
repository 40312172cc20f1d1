"""Neural networks for particle physics."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from hepnn.core.errors import HepnnError, InputWarning

if TYPE_CHECKING:
    from hepnn.estimators import Classifier, Regressor
    from hepnn.events.inspection import inspect
    from hepnn.events.read import read
    from hepnn.export.features import write_features
    from hepnn.export.generated import generate
    from hepnn.inference.predict import predict
    from hepnn.inference.predictor import Predictor, load
    from hepnn.registration import (
        register_extension,
        register_function,
        register_model,
        register_reader,
        register_task,
    )
    from hepnn.report.comparison import compare
    from hepnn.runs.check import check
    from hepnn.runs.own_loop import Fold, folds
    from hepnn.runs.run import Run
    from hepnn.runs.train import train
    from hepnn.scans.scan import scan
    from hepnn.training.extensions.callbacks import Validation
    from hepnn.training.extensions.tensorboard import TensorBoard
    from hepnn.workflow.examples import example
    from hepnn.workflow.schema import Workflow

__version__ = "0.4.0"
__all__ = [
    "Classifier",
    "Fold",
    "HepnnError",
    "InputWarning",
    "Predictor",
    "Regressor",
    "Run",
    "TensorBoard",
    "Validation",
    "Workflow",
    "check",
    "compare",
    "example",
    "folds",
    "generate",
    "inspect",
    "load",
    "predict",
    "read",
    "register_extension",
    "register_function",
    "register_model",
    "register_reader",
    "register_task",
    "scan",
    "train",
    "write_features",
]

# Imported on first use, so that `hepnn --help` doesn't wait for torch.
_HOMES = {
    "estimators": ("Classifier", "Regressor"),
    "events.inspection": ("inspect",),
    "events.read": ("read",),
    "export.features": ("write_features",),
    "export.generated": ("generate",),
    "inference.predict": ("predict",),
    "inference.predictor": ("Predictor", "load"),
    "registration": (
        "register_model",
        "register_function",
        "register_reader",
        "register_task",
        "register_extension",
    ),
    "report.comparison": ("compare",),
    "runs.check": ("check",),
    "runs.own_loop": ("folds", "Fold"),
    "runs.run": ("Run",),
    "runs.train": ("train",),
    "scans.scan": ("scan",),
    "training.extensions.callbacks": ("Validation",),
    "training.extensions.tensorboard": ("TensorBoard",),
    "workflow.examples": ("example",),
    "workflow.schema": ("Workflow",),
}


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"hepnn.{module}"), name)
    if name in ("evaluation", "features", "models", "plots", "plugins"):
        return import_module(f"hepnn.{name}")
    raise AttributeError(f"module 'hepnn' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "evaluation", "features", "models", "plots", "plugins"]
