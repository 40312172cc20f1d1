"""Gradients of any network, by autograd."""

from collections.abc import Iterator, Sequence

import torch
from torch import Tensor

from hepnn.core.columns import Array
from hepnn.models.base import Network
from hepnn.models.batches import tensors
from hepnn.training.objective import Objective, rows_of
from hepnn.training.optim.recipes import ParameterGroup
from hepnn.training.schedule import ShuffleBuffer


class Gradients:
    """`tunables` hold the weights that train."""

    def __init__(self, network: Network, objective: Objective, effective_rows: float) -> None:
        self.network, self.objective, self.effective_rows = network, objective, effective_rows
        self.mixed = objective.settings.precision == "bfloat16"
        self.tunables = self._tunables()

    def _tunables(self) -> list[ParameterGroup]:
        tunables = []
        for name, parameter in self.network.named_parameters():
            is_matrix = "weight" in name.rpartition(".")[2] and parameter.ndim > 1
            role = "other" if not is_matrix else "output" if "output" in name else "hidden"
            decaying = parameter if parameter.ndim > 1 else None
            tunables.append(ParameterGroup(parameter, decaying, role, *self.network.tuning(name)))
        return tunables

    def over(self, deck: ShuffleBuffer, batches: Sequence[Array]) -> Iterator[Tensor]:
        """Set the gradients for each batch in turn, and give its loss."""
        device = self.objective.device
        for rows in map(deck.order.take, batches):
            for tunable in self.tunables:
                tunable.tensor.grad = None
            with torch.enable_grad():
                with torch.autocast(device.type, torch.bfloat16, self.mixed):
                    outputs = self.network.member_outputs(tensors(deck.inputs, rows, device))
                loss = self.objective(outputs.float(), rows_of(deck.targets, rows))
                torch.autograd.backward(loss + self.network.penalty(self.effective_rows))
            yield loss.detach()

    def write(self, weights: Sequence[Tensor], network: Network) -> None:
        """Put values like those of the tunables into a copy of the network."""
        torch._foreach_copy_(list(network.parameters()), list(weights))
        for buffer, own in zip(network.buffers(), self.network.buffers(), strict=True):
            buffer.copy_(own)
