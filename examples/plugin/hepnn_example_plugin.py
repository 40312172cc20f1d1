"""A model, a reader and an expression function, which hepnn finds through entry points."""

import json
from pathlib import Path

import torch

from hepnn.plugins import Context, Network, Numbers, Reader, chunk_of


class Polynomial(Network):
    """Keyword-only arguments are the model's keys in a workflow."""

    def __init__(self, layout, outputs, *, degree=2):
        super().__init__(layout, outputs)
        self.inputs, self.degree = Context(layout), degree
        self.output = torch.nn.Linear(degree * self.inputs.width, outputs)

    def forward(self, batch):
        x = self.inputs(batch)
        return self.output(torch.cat([x ** (k + 1) for k in range(self.degree)], 1))


class JsonReader(Reader):
    """The entry point's name is the files' suffix."""

    def chunks(self, stop=None):
        lists = json.loads(Path(self.source.path).read_text())
        yield chunk_of(self.source, 0, {name: values[:stop] for name, values in lists.items()})


def pt_balance(first, second):
    """Takes and gives columns. A particle's components are float64 arrays, NaN if it is missing."""
    return Numbers((first["pt"] - second["pt"]) / (first["pt"] + second["pt"]))
