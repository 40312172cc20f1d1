"""The optimisers, under one learning-rate schedule and one decoupled weight decay."""

import math
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from hepnn.models.base import Recipe
from hepnn.training.checkpoints import State
from hepnn.training.optim.muon import Muon, as_matrices
from hepnn.training.optim.soap import Soap

_CLASSICS: dict[str, tuple[str, dict[str, Any]]] = {
    "sgd": ("SGD", {}),
    "momentum": ("SGD", {"momentum": 0.9}),
    "nesterov": ("SGD", {"momentum": 0.9, "nesterov": True}),
    "rmsprop": ("RMSprop", {}),
    "rprop": ("Rprop", {"step_sizes": (1e-6, 0.02)}),
}


def rate_factor(schedule: str, step: float, steps: int) -> float:
    if schedule == "constant":
        return 1.0
    done = step / steps
    decay = min(1, 1.5 * (1 - done)) if schedule == "linear" else (1 + math.cos(math.pi * done)) / 2
    return min(1, (step + 1) / (0.05 * steps)) * decay


@dataclass
class ParameterGroup:
    tensor: Tensor
    decaying: Tensor | None
    """The part of it that weight decay shrinks."""
    role: str = "other"
    """`hidden` or `output` for a layer's matrix."""
    rate: float = 1.0
    decay: float = 1.0


class Optimiser:
    """Muon takes the hidden matrices, and SOAP all; Adam takes what they leave."""

    def __init__(self, tunables: list[ParameterGroup], recipe: Recipe) -> None:
        self.recipe, self.count, name = recipe, 0, recipe.optimizer
        self.decaying: dict[float, list[Tensor]] = {}
        matrices: list[Tensor] = []
        others: dict[float, list[Tensor]] = {}
        for each in tunables:
            if each.decaying is not None and each.decay * recipe.weight_decay:
                self.decaying.setdefault(each.rate * each.decay, []).append(each.decaying)
            wide = each.role == "hidden" and min(as_matrices(each.tensor).shape[1:]) > 2
            taken = wide if name == "muon" else name == "soap" and each.role != "other"
            (matrices if taken else others.setdefault(each.rate, [])).append(each.tensor)
        self.parts: list[Muon | Soap | _Adam | _Classic] = []
        if name in _CLASSICS:
            self.parts.append(_Classic(name, others, recipe.learning_rate))
        else:
            memory = {"muon": 0.95, "soap": 0.99, "adam": 0.999}[name]
            self.parts += [_Adam(tensors, rate, memory) for rate, tensors in others.items()]
            self.parts += [(Muon if name == "muon" else Soap)(matrices)] if matrices else []

    def step(self, factor: float) -> None:
        """The caller has switched gradients off."""
        rate = self.recipe.learning_rate * factor
        self.count += 1
        for decay, tensors in self.decaying.items():
            torch._foreach_mul_(tensors, max(1 - rate * decay * self.recipe.weight_decay, 0))
        for part in self.parts:
            part.step(rate, self.count)

    def state(self) -> State:
        return {"count": torch.tensor(self.count)} | {
            f"{number}/{name}": tensor
            for number, part in enumerate(self.parts)
            for name, tensor in part.state.items()
        }

    def load(self, state: State) -> None:
        self.count = int(state["count"])
        for number, part in enumerate(self.parts):
            prefix = f"{number}/"
            own = {n.removeprefix(prefix): x for n, x in state.items() if n.startswith(prefix)}
            if isinstance(part, _Classic):
                part.load(own)
            else:
                for name, tensor in part.state.items():
                    tensor.copy_(own[name])


class _Adam:
    """torch's fused kernel without its Optimizer class, which takes a second to import and more
    time per step than a small network does."""

    def __init__(self, tensors: list[Tensor], factor: float, memory: float) -> None:
        self.tensors, self.factor, self.memory = tensors, factor, memory
        self.means, self.squares = ([torch.zeros_like(x) for x in tensors] for _ in range(2))
        self.state: State = {str(n): x for n, x in enumerate(self.means + self.squares)}
        self.count = torch.zeros((), device=tensors[0].device)

    def step(self, rate: float, count: int) -> None:
        torch._fused_adam_(
            self.tensors,
            [torch.zeros_like(x) if x.grad is None else x.grad for x in self.tensors],
            self.means,
            self.squares,
            [],
            [self.count.fill_(count)] * len(self.tensors),
            lr=rate * self.factor,
            beta1=0.9,
            beta2=self.memory,
            weight_decay=0.0,
            eps=1e-8,
            amsgrad=False,
            maximize=False,
        )


class _Classic:
    def __init__(self, name: str, groups: dict[float, list[Tensor]], rate: float) -> None:
        kind, options = _CLASSICS[name]
        self.clipped = [x for tensors in groups.values() for x in tensors] if kind == "SGD" else []
        listed = [{"params": tensors, "factor": factor} for factor, tensors in groups.items()]
        self.inner = getattr(torch.optim, kind)(listed, lr=rate, foreach=True, **options)

    def step(self, rate: float, count: int) -> None:
        if self.clipped:  # the step is as large as the gradient, and one rate has to suit all
            torch.nn.utils.clip_grad_norm_(self.clipped, 1.0)
        for group in self.inner.param_groups:
            group["lr"] = rate * group["factor"]
        self.inner.step()

    @property
    def state(self) -> State:
        saved = self.inner.state_dict()["state"]
        return {
            f"{n} {key}": x for n, own in saved.items() for key, x in own.items() if x is not None
        }

    def load(self, state: State) -> None:
        saved: dict[int, State] = {}
        for name, tensor in state.items():
            number, key = name.split()
            saved.setdefault(int(number), {})[key] = tensor
        self.inner.load_state_dict(self.inner.state_dict() | {"state": saved})
