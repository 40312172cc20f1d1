"""Gradients of a multilayer perceptron, by hand. For a small one, autograd's bookkeeping would
cost more than the arithmetic."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from hepnn.core.columns import Array
from hepnn.core.inputs import Inputs
from hepnn.datasets.training_set import ShuffleBuffer
from hepnn.models.base import Network
from hepnn.models.dnn import MLP, mlp_of
from hepnn.models.scorer import tensors
from hepnn.models.shortcuts import product, rectified_product
from hepnn.training.extensions.base import Extension
from hepnn.training.gradients import Gradients
from hepnn.training.learner import Learner, rows_of
from hepnn.training.optim.recipes import ParameterGroup

GATHERED = 400_000  # numbers that are standardised at once
NARROW = 64  # inputs; up to this, a standardised copy of the whole pool is worth its memory
_aten = torch.ops.aten
_relu_backward = _aten.threshold_backward.grad_input

# For each: the function in place; its gradient in place; whether that needs the function's input.
ACTIVATIONS: dict[str, tuple[Callable[[Tensor], object], Callable[..., object], bool]] = {
    "relu": (torch.relu_, lambda g, y: _relu_backward(g, y, 0, grad_input=g), False),
    "tanh": (torch.tanh_, lambda g, y: _aten.tanh_backward(g, y, grad_input=g), False),
    "sigmoid": (torch.sigmoid_, lambda g, y: _aten.sigmoid_backward(g, y, grad_input=g), False),
    "silu": (_aten.silu_, lambda g, x: _aten.silu_backward(g, x, grad_input=g), True),
    "gelu": (_aten.gelu_, lambda g, x: _aten.gelu_backward(g, x, grad_input=g), True),
}


def suits(learner: Learner) -> bool:
    """The weights train outside the network, where no extension could reach them."""
    mlp = mlp_of(learner.network)
    plain = mlp is not None and mlp.activation in ACTIVATIONS and not mlp.dropout
    return plain and not any(extension.uses_weights for extension in learner.extensions)


def _mlp(network: Network) -> MLP:
    mlp = mlp_of(network)
    assert mlp is not None
    return mlp


class DenseGradients(Gradients):
    """Each layer is one matrix whose last column is the bias. Activations are [nodes + 1, rows],
    ending in a row of ones: with the rows last, narrow layers multiply several times faster."""

    def __init__(self, learner: Learner) -> None:
        self.mlp = _mlp(learner.network)
        # A further row of each matrix makes the next row of ones.
        self.extended = [
            functional.pad(layer.weight.detach(), (0, 1, 0, 1)) for layer in self.mlp.layers
        ]
        for matrix in self.extended:
            matrix[-1, -1] = 1
        self.matrices = [matrix[:-1] for matrix in self.extended]
        for matrix, layer in zip(self.matrices, self.mlp.layers, strict=True):
            matrix[:, -1], matrix.grad = layer.bias.detach(), torch.zeros_like(matrix)
        super().__init__(learner)
        self.activate, self.backward, self.needs_input = ACTIVATIONS[self.mlp.activation]
        # Converting to bfloat16 pays only for wide layers.
        self.mixed &= max(matrix.numel() for matrix in self.matrices) > 2000
        self.dtype = torch.bfloat16 if self.mixed else torch.float32
        self.working = [matrix.to(self.dtype) for matrix in self.extended]
        self.last = self.working[-1][:-1]
        self.transposed = [matrix[:-1, :-1].T for matrix in self.working]
        self.spaces: dict[int, tuple[list[Tensor], list[Tensor]]] = {}

    def _groups(self) -> list[ParameterGroup]:
        roles = ["hidden"] * (len(self.matrices) - 1) + ["output"]
        return [
            ParameterGroup(m, m[:, :-1], role) for m, role in zip(self.matrices, roles, strict=True)
        ]

    def standardised(self, inputs: Inputs, rows: Array) -> Tensor:
        """[rows, inputs + 1]."""
        x = self.mlp.inputs(tensors(inputs, rows, self.learner.device))
        return functional.pad(x, (0, 1), value=1)

    def _table(self, buffer: ShuffleBuffer, rows: Array) -> Tensor:
        """The standardised inputs, then the truth and the weight, so that one gather takes all."""
        own = rows_of({name: self.targets(buffer)[name] for name in ("truth", "weight")}, rows)
        return torch.cat(
            [
                self.standardised(buffer.table.inputs, rows),
                *(x.view(len(rows), -1) for x in own.values()),
            ],
            1,
        )

    def over(self, buffer: ShuffleBuffer, batches: Sequence[Array]) -> Iterator[Tensor]:
        width, closed_form = self.matrices[0].shape[1], self.learner.loss.closed_form
        if any(type(each).loss is not Extension.loss for each in self.learner.extensions):
            closed_form = None
        if width <= NARROW and "matrix" not in buffer.tensors:
            pieces = np.array_split(buffer.order, len(buffer.order) * width // GATHERED + 1)
            buffer.tensors["matrix"] = torch.cat([self._table(buffer, rows) for rows in pieces])
        together = max(GATHERED // (len(batches[0]) * (width + 4)), 1)
        for first in range(0, len(batches), together):
            group = batches[first : first + together]
            places, sizes = np.concatenate(group), [len(batch) for batch in group]
            if (whole := buffer.tensors.get("matrix")) is None:
                table = self._table(buffer, buffer.order[places])
            else:
                table = whole.index_select(0, torch.from_numpy(places).to(whole.device))
            table = table.T.contiguous()
            parts = (
                table[:width].to(self.dtype),
                table[width:-1],
                table[-1] / (len(places) / len(group)),
            )
            for x, truth, share, batch in zip(
                *(p.split_with_sizes(sizes, -1) for p in parts), group, strict=True
            ):
                layers, outputs = self._forward(x)
                if closed_form:
                    loss, slope = closed_form(outputs, truth, share)
                else:
                    with torch.enable_grad():
                        outputs.requires_grad_()
                        loss = self.learner.training_loss(
                            outputs.T[None], rows_of(self.targets(buffer), buffer.order[batch])
                        )
                        (slope,) = torch.autograd.grad(loss, outputs)
                    loss = loss.detach()
                self._backward(layers, slope)
                yield loss

    def _forward(self, x: Tensor) -> tuple[list[tuple[Tensor, Tensor]], Tensor]:
        """Each layer's input, with what the activation's gradient needs of it; and the outputs."""
        if self.mixed:
            torch._foreach_copy_(self.working, self.extended)
        if (rows := x.shape[1]) not in self.spaces:
            self.spaces = dict(list(self.spaces.items())[-2:])
            nodes = [matrix.new_empty(len(matrix), rows) for matrix in self.working[:-1]]
            self.spaces[rows] = nodes, [torch.empty_like(space[:-1]) for space in nodes]
        layers = [(x, x)]
        for matrix, space in zip(self.working, self.spaces[rows][0], strict=False):
            if self.mlp.activation == "relu":
                before = x = rectified_product(matrix, x, space)
            else:
                before = x = product(matrix, x, space)
                x = x.clone() if self.needs_input else x
                self.activate(x[:-1])
            layers.append((x, before))
        outputs = product(self.last, x)
        return layers, outputs.float() if self.mixed else outputs

    def _backward(self, layers: list[tuple[Tensor, Tensor]], slope: Tensor) -> None:
        spaces, slope = self.spaces[slope.shape[1]][1], slope.bfloat16() if self.mixed else slope
        for layer in range(len(layers) - 1, -1, -1):
            (x, before), matrix = layers[layer], self.matrices[layer]
            gradient = product(slope, x.T)
            matrix.grad = gradient.float() if self.mixed else gradient
            if layer:
                slope = product(self.transposed[layer], slope, spaces[layer - 1])
                self.backward(slope, before[:-1])

    def write(self, weights: Sequence[Tensor], network: Network) -> None:
        for layer, matrix in zip(_mlp(network).layers, weights, strict=True):
            layer.weight.copy_(matrix[:, :-1])
            layer.bias.copy_(matrix[:, -1])
