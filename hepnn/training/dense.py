"""Gradients of a plain stack, by hand. Autograd's bookkeeping would cost more than a small one."""

from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate

import numpy as np
import torch
from torch import Tensor

from hepnn.core.columns import Array
from hepnn.core.inputs import Inputs
from hepnn.models.base import Network
from hepnn.models.batches import tensors
from hepnn.models.dnn import PlainStack, plain_stack
from hepnn.training.gradients import Gradients
from hepnn.training.objective import Objective, Targets, rows_of
from hepnn.training.optimisers import Tunable
from hepnn.training.products import product

GATHERED = 400_000  # numbers that are standardised at once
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


def suits(network: Network) -> bool:
    stack = plain_stack(network)
    return stack is not None and stack.activation in ACTIVATIONS and not stack.dropout


def _stack(network: Network) -> PlainStack:
    stack = plain_stack(network)
    assert stack is not None
    return stack


class DenseGradients(Gradients):
    """Each layer is one matrix whose last column is the bias. Activations are [nodes + 1, rows],
    ending in a row of ones: with the rows last, narrow layers multiply several times faster."""

    def __init__(self, network: Network, objective: Objective, effective_rows: float) -> None:
        self.stack = _stack(network)
        self.matrices = [
            torch.cat([layer.weight, layer.bias[:, None]], 1).detach()
            for layer in self.stack.layers
        ]
        self.gradients = [torch.zeros_like(matrix) for matrix in self.matrices]
        super().__init__(network, objective, effective_rows)
        self.activate, self.backward, self.needs_input = ACTIVATIONS[self.stack.activation]
        # Converting to bfloat16 pays only for wide layers.
        self.mixed &= max(matrix.numel() for matrix in self.matrices) > 2000
        self.dtype = torch.bfloat16 if self.mixed else torch.float32
        self.working = [matrix.to(self.dtype) for matrix in self.matrices]
        self.transposed = [matrix[:, :-1].T for matrix in self.working]
        self.spaces: dict[int, _Space] = {}

    def _tunables(self) -> list[Tunable]:
        for matrix, gradient in zip(self.matrices, self.gradients, strict=True):
            matrix.grad = gradient
        roles = ["hidden"] * (len(self.matrices) - 1) + ["output"]
        return [Tunable(m, m[:, :-1], role) for m, role in zip(self.matrices, roles, strict=True)]

    def standardised(self, inputs: Inputs, rows: Array, dtype: torch.dtype) -> Tensor:
        columns: Tensor = self.stack.inputs(tensors(inputs, rows, self.objective.device)).T
        x = columns.new_ones((len(columns) + 1, len(rows)), dtype=dtype)
        x[:-1] = columns
        return x

    def over(self, inputs: Inputs, targets: Targets, batches: Sequence[Array]) -> Iterator[Tensor]:
        together = max(GATHERED // (len(batches[0]) * self.matrices[0].shape[1]), 1)
        for first in range(0, len(batches), together):
            group = batches[first : first + together]
            rows, sizes = np.concatenate(group), [len(batch) for batch in group]
            columns = self.standardised(inputs, rows, self.dtype).split_with_sizes(sizes, 1)
            own = rows_of(targets, rows)
            if self.objective.plain_mse:
                truth = own["truth"].T.contiguous().split_with_sizes(sizes, 1)
                scale = 2 / (len(truth[0]) * len(rows) / len(group))
                weights = (own["weight"] * scale).split_with_sizes(sizes)
                for x, y, weight in zip(columns, truth, weights, strict=True):
                    residual = self._forward(x).sub_(y)
                    self._backward(x, slope := residual * weight)
                    yield slope.mul_(residual).sum().mul_(0.5)
                continue
            for x, stop in zip(columns, accumulate(sizes), strict=True):
                outputs = self._forward(x).requires_grad_()
                with torch.enable_grad():
                    part = {name: y[stop - x.shape[1] : stop] for name, y in own.items()}
                    loss = self.objective(outputs.T[None], part)
                    (slope,) = torch.autograd.grad(loss, outputs)
                self._backward(x, slope)
                yield loss.detach()

    def _forward(self, x: Tensor) -> Tensor:
        if self.mixed:
            torch._foreach_copy_(self.working, self.matrices)
        if (rows := x.shape[1]) not in self.spaces:
            self.spaces = dict(list(self.spaces.items())[-2:])
            self.spaces[rows] = _Space(self.working[:-1], rows, self.needs_input)
        space = self.spaces[rows]
        for matrix, nodes, padded, before in zip(
            self.working, space.nodes, space.padded, space.before, strict=False
        ):
            product(matrix, x, out=nodes)
            if self.needs_input:
                before.copy_(nodes)
            self.activate(nodes)
            x = padded
        return product(self.working[-1], x).float()

    def _backward(self, x: Tensor, slope: Tensor) -> None:
        space, slope = self.spaces[x.shape[1]], slope.to(self.dtype)
        for layer in range(len(self.matrices) - 1, -1, -1):
            below = space.transposed[layer - 1] if layer else x.T
            if self.mixed:
                self.gradients[layer].copy_(product(slope, below))
            else:
                product(slope, below, out=self.gradients[layer])
            if layer:
                slope = product(self.transposed[layer], slope, out=space.slopes[layer - 1])
                self.backward(slope, space.before[layer - 1])

    def write(self, weights: Sequence[Tensor], network: Network) -> None:
        for layer, matrix in zip(_stack(network).layers, weights, strict=True):
            layer.weight.copy_(matrix[:, :-1])
            layer.bias.copy_(matrix[:, -1])


class _Space:
    """The hidden layers' buffers for one batch size."""

    def __init__(self, matrices: Sequence[Tensor], rows: int, needs_input: bool) -> None:
        self.padded = [matrix.new_ones(len(matrix) + 1, rows) for matrix in matrices]
        self.transposed = [padded.T for padded in self.padded]
        self.nodes = [padded[:-1] for padded in self.padded]
        self.slopes = [torch.empty_like(nodes) for nodes in self.nodes]
        self.before = [torch.empty_like(x) for x in self.nodes] if needs_input else self.nodes
