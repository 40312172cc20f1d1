"""A model and a function of your own. Use them with `--plugin examples/my_plugin.py`."""

from torch import nn

import hepnn


@hepnn.register_model("mine")
def mine(inputs: int, outputs: int, *, width: int = 16) -> nn.Module:
    return nn.Sequential(nn.Linear(inputs, width), nn.Tanh(), nn.Linear(width, outputs))


@hepnn.register_function("balance")
def balance(first, second):
    return (first.pt - second.pt) / (first.pt + second.pt)
