"""What another package needs to add a model, a reader or an expression function."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from hepnn.core.columns import Column, Lists, Numbers, elementwise
from hepnn.features.particles import Particles
from hepnn.readers.arrays import chunk_of
from hepnn.readers.base import Reader

if TYPE_CHECKING:
    from hepnn.models.base import Network, Recipe
    from hepnn.models.context import Context

__all__ = [
    "Column",
    "Context",
    "Lists",
    "Network",
    "Numbers",
    "Particles",
    "Reader",
    "Recipe",
    "chunk_of",
    "elementwise",
]


def __getattr__(name: str) -> Any:
    """The models' parts are imported on first use, so that a reader doesn't wait for torch."""
    if name in ("Context", "Network", "Recipe"):
        return getattr(
            import_module(f"hepnn.models.{'context' if name == 'Context' else 'base'}"), name
        )
    raise AttributeError(f"module 'hepnn.plugins' has no attribute {name!r}")
