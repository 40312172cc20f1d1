"""Gradients of any network, by autograd."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from hepnn.core.columns import Array
from hepnn.datasets.training_set import ShuffleBuffer
from hepnn.models.base import Network
from hepnn.models.scorer import tensors
from hepnn.training.learner import Learner, Targets, rows_of
from hepnn.training.optim.recipes import ParameterGroup


class Gradients:
    """`groups` hold the weights that train. Frozen ones are left alone, by the decay too."""

    def __init__(self, learner: Learner) -> None:
        self.learner, self.network, events = learner, learner.network, learner.events
        self.mixed = learner.config.settings.precision == "bfloat16"
        weight = events.table.values["training_weight"][events.rows].astype(np.float64)
        self.effective_rows = float(
            weight.sum() ** 2 / np.square(weight).sum() * max(events.count / len(weight), 1)
        )
        self.groups = self._groups()

    def _groups(self) -> list[ParameterGroup]:
        return parameter_groups(self.network, self.network.tuning)

    def targets(self, buffer: ShuffleBuffer) -> Targets:
        if "targets" not in buffer.tensors:
            buffer.tensors["targets"] = self.learner.targets(buffer.table)
        targets: Targets = buffer.tensors["targets"]
        return targets

    def over(self, buffer: ShuffleBuffer, batches: Sequence[Array]) -> Iterator[Tensor]:
        """Set the gradients for each batch in turn, and give its loss."""
        device, targets = self.learner.device, self.targets(buffer)
        for rows in map(buffer.order.take, batches):
            for group in self.groups:
                group.tensor.grad = None
            batch, own = tensors(buffer.table.inputs, rows, device), rows_of(targets, rows)
            with torch.enable_grad():
                with torch.autocast(device.type, torch.bfloat16, self.mixed):
                    outputs = self.learner.loss.training_outputs(self.network, batch, own["truth"])
                loss = self.learner.training_loss(outputs.float(), own)
                torch.autograd.backward(loss + self.network.penalty(self.effective_rows))
            yield loss.detach()

    def write(self, weights: Sequence[Tensor], network: Network) -> None:
        """Put values like those of the groups into a copy of the network."""
        torch._foreach_copy_(list(_trainable(network).values()), list(weights))
        for buffer, own in zip(network.buffers(), self.network.buffers(), strict=True):
            buffer.copy_(own)


def parameter_groups(
    network: nn.Module, tuning: Callable[[str], tuple[float, float]] = lambda _: (1, 1)
) -> list[ParameterGroup]:
    groups = []
    for name, parameter in _trainable(network).items():
        is_matrix = "weight" in name.rpartition(".")[2] and parameter.ndim > 1
        role = "other" if not is_matrix else "output" if "output" in name else "hidden"
        decaying = parameter if parameter.ndim > 1 else None
        groups.append(ParameterGroup(parameter, decaying, role, *tuning(name)))
    return groups


def _trainable(network: nn.Module) -> dict[str, Tensor]:
    return {name: x for name, x in network.named_parameters() if x.requires_grad}
