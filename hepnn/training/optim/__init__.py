"""Optimisers, which also work in any torch loop."""

from hepnn.training.optim.adam import Adam
from hepnn.training.optim.muon import Muon
from hepnn.training.optim.soap import Soap

__all__ = ["Adam", "Muon", "Soap"]
