"""The optimisers, under one learning-rate schedule and one decoupled weight decay."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from hepnn.models.base import Recipe
from hepnn.training.checkpoints import State
from hepnn.training.optim.adam import Adam
from hepnn.training.optim.base import as_matrices
from hepnn.training.optim.muon import Muon
from hepnn.training.optim.soap import Soap

_CLASSICS: dict[str, tuple[str, dict[str, Any]]] = {
    "sgd": ("SGD", {}),
    "momentum": ("SGD", {"momentum": 0.9}),
    "nesterov": ("SGD", {"momentum": 0.9, "nesterov": True}),
    "rmsprop": ("RMSprop", {}),
    "rprop": ("Rprop", {"step_sizes": (1e-6, 0.02)}),
}


@dataclass
class ParameterGroup:
    """A tensor that trains, and how."""

    tensor: Tensor
    decaying: Tensor | None
    """The part of it that weight decay shrinks."""
    role: str = "other"
    """`hidden` or `output` for a layer's matrix."""
    rate: float = 1.0
    decay: float = 1.0
    """Factors on the recipe's learning rate and weight decay."""


class Optimizers:
    """Those that a recipe needs: Muon takes the hidden matrices, SOAP all matrices, and Adam
    what they leave."""

    def __init__(self, groups: list[ParameterGroup], recipe: Recipe) -> None:
        self.recipe, name = recipe, recipe.optimizer
        self.decaying: dict[float, list[Tensor]] = {}
        matrices: list[Tensor] = []
        others: dict[float, list[Tensor]] = {}
        for each in groups:
            if each.decaying is not None and each.decay * recipe.weight_decay:
                self.decaying.setdefault(each.rate * each.decay, []).append(each.decaying)
            wide = each.role == "hidden" and min(as_matrices(each.tensor).shape[1:]) > 2
            taken = wide if name == "muon" else name == "soap" and each.role != "other"
            (matrices if taken else others.setdefault(each.rate, [])).append(each.tensor)
        listed = [{"params": tensors, "factor": factor} for factor, tensors in others.items()]
        self.all: list[torch.optim.Optimizer] = []
        self.clipped: list[Tensor] = []
        if name in _CLASSICS:
            kind, options = _CLASSICS[name]
            rate = recipe.learning_rate
            self.all.append(getattr(torch.optim, kind)(listed, lr=rate, foreach=True, **options))
            # SGD's step is as large as the gradient, and one rate has to suit all networks.
            self.clipped = [x for own in others.values() for x in own] if kind == "SGD" else []
        elif listed:
            self.all.append(Adam(listed, memory={"muon": 0.95, "soap": 0.99, "adam": 0.999}[name]))
        if matrices:
            self.all.append((Muon if name == "muon" else Soap)(matrices))

    def step(self, factor: float) -> None:
        """At that multiple of the peak rate. The caller has switched gradients off."""
        rate = self.recipe.learning_rate * factor
        for decay, tensors in self.decaying.items():
            torch._foreach_mul_(tensors, max(1 - rate * decay * self.recipe.weight_decay, 0))
        if self.clipped:
            torch.nn.utils.clip_grad_norm_(self.clipped, 1.0)
        for optimizer in self.all:
            for group in optimizer.param_groups:
                group["lr"] = rate * group.get("factor", 1)
            optimizer.step()

    def state(self) -> State:
        """Flat, for a checkpoint."""
        return {
            f"{number}/{position}/{name}": torch.as_tensor(value)
            for number, optimizer in enumerate(self.all)
            for position, weight in enumerate(_weights(optimizer))
            for name, value in optimizer.state.get(weight, {}).items()
            if value is not None
        }

    def load(self, state: State) -> None:
        for key, value in state.items():
            number, position, name = key.split("/")
            weight = _weights(optimizer := self.all[int(number)])[int(position)]
            optimizer.state[weight][name] = value if name == "step" else value.to(weight.device)


def _weights(optimizer: torch.optim.Optimizer) -> list[Tensor]:
    return [weight for group in optimizer.param_groups for weight in group["params"]]
