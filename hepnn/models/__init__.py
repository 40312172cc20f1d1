"""Networks as plain torch modules, with their preprocessing inside."""

from hepnn.core.layout import Group, Image, Layout
from hepnn.models.autoencoder import Autoencoder
from hepnn.models.base import Network, Recipe
from hepnn.models.bdt import BDT
from hepnn.models.cnn import CNN
from hepnn.models.dnn import DNN
from hepnn.models.interaction import Interaction
from hepnn.models.lstm import LSTM
from hepnn.models.siamese import Siamese

__all__ = [
    "BDT",
    "CNN",
    "DNN",
    "LSTM",
    "Autoencoder",
    "Group",
    "Image",
    "Interaction",
    "Layout",
    "Network",
    "Recipe",
    "Siamese",
]
