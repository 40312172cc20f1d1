"""The classes to build a model, a reader, a function, a task or an extension on."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from hepnn.core.columns import Column, Lists, Numbers, elementwise
from hepnn.features.particles import Particles
from hepnn.readers.arrays import chunk_of
from hepnn.readers.base import Reader

if TYPE_CHECKING:
    from hepnn.models.base import Network, Recipe, SelfFitting
    from hepnn.models.context import Context
    from hepnn.tasks.base import Task
    from hepnn.tasks.classify import Classify
    from hepnn.tasks.regress import Regress
    from hepnn.training.extensions.base import Extension
    from hepnn.training.losses import Distance, Loss
    from hepnn.training.objective import Objective
    from hepnn.training.optim import Muon, Soap

__all__ = [
    "Classify",
    "Column",
    "Context",
    "Distance",
    "Extension",
    "Lists",
    "Loss",
    "Muon",
    "Network",
    "Numbers",
    "Objective",
    "Particles",
    "Reader",
    "Recipe",
    "Regress",
    "SelfFitting",
    "Soap",
    "Task",
    "chunk_of",
    "elementwise",
]

# Imported on first use, so that a reader doesn't wait for torch.
_HOMES = {
    "Context": "models.context",
    "Network": "models.base",
    "Recipe": "models.base",
    "SelfFitting": "models.base",
    "Task": "tasks.base",
    "Classify": "tasks.classify",
    "Regress": "tasks.regress",
    "Objective": "training.objective",
    "Loss": "training.losses",
    "Distance": "training.losses",
    "Extension": "training.extensions.base",
    "Muon": "training.optim",
    "Soap": "training.optim",
}


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"hepnn.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'hepnn.plugins' has no attribute {name!r}")
