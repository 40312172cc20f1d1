"""Networks as plain torch modules, with their preprocessing inside."""

from hepnn.core.layout import Group, Layout
from hepnn.models.base import Network, Recipe
from hepnn.models.dnn import DNN

__all__ = ["DNN", "Group", "Layout", "Network", "Recipe"]
