"""SOAP (Vyas and others, 2024): Adam in the eigenbases of a gradient's two covariances."""

import math
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

from hepnn.models.shortcuts import product
from hepnn.training.optim.base import Group, Optimizer, as_matrices

MOMENTUM, MEMORY = 0.95, 0.99
OBSERVE, REFRESH = 4, 40  # steps between updates of the covariances, and of their eigenbases
# Adam's own steps stay below 1.7. But a new basis can turn momentum into a direction that has
# seen no gradient, and the step there would be a million times as large.
LARGEST = 2
WIDEST = 1024  # a longer side isn't rotated, because its cost grows with the cube


class Soap(Optimizer):
    """For weights with two or more axes."""

    def __init__(self, params: Iterable[Any], lr: float = 1e-2) -> None:
        super().__init__(params, {"lr": lr})

    def update(self, group: Group) -> None:
        for weight in group["params"]:
            if (gradient := weight.grad) is None:
                continue
            state = self.state[weight]
            count = state["step"] = int(state.get("step", 0)) + 1
            if weight.ndim == 2:
                update = _Matrix(state, 0, gradient).update(gradient, count)
            else:
                each = enumerate(as_matrices(gradient))
                updates = [_Matrix(state, k, own).update(own, count) for k, own in each]
                update = torch.stack(updates).view(weight.shape)
            unbiased = math.sqrt(1 - MEMORY**count) / (1 - MOMENTUM**count)
            weight.sub_(update, alpha=group["lr"] * unbiased)


class _Matrix:
    """One matrix's part of a weight's state. Both moments are kept in the rotated frame, and each
    basis has its vectors as rows."""

    def __init__(self, state: dict[str, Tensor], number: int, like: Tensor) -> None:
        sides = [side for side, size in enumerate(like.shape) if 1 < size <= WIDEST]
        if f"mean {number}" not in state:
            state |= {f"{name} {number}": torch.zeros_like(like) for name in ("mean", "square")}
            for side in sides:
                basis = state[f"basis {number} {side}"] = torch.eye(like.shape[side]).to(like)
                state[f"covariance {number} {side}"] = torch.zeros_like(basis)
        self.mean, self.square = state[f"mean {number}"], state[f"square {number}"]
        self.bases = {side: state[f"basis {number} {side}"] for side in sides}
        self.covariances = {side: state[f"covariance {number} {side}"] for side in sides}

    def _rotated(self, x: Tensor) -> Tensor:
        x = product(self.bases[0], x) if 0 in self.bases else x
        return product(x, self.bases[1].T) if 1 in self.bases else x

    def _restored(self, x: Tensor) -> Tensor:
        x = product(self.bases[0].T, x) if 0 in self.bases else x
        return product(x, self.bases[1]) if 1 in self.bases else x

    def update(self, gradient: Tensor, count: int) -> Tensor:
        if count % OBSERVE == 1:
            for side, covariance in self.covariances.items():
                rows = gradient.T if side else gradient
                covariance.lerp_(product(rows, rows.T), OBSERVE * (1 - MEMORY))
        if count % REFRESH == 1 or count in (5, 9, 17):
            self._refresh(first=count == 1)
        rotated = self._rotated(gradient)
        self.mean.lerp_(rotated, 1 - MOMENTUM)
        self.square.mul_(MEMORY).addcmul_(rotated, rotated, value=1 - MEMORY)
        step = (self.mean / self.square.sqrt().add_(1e-12)).clamp_(-LARGEST, LARGEST)
        return self._restored(step)

    def _refresh(self, first: bool) -> None:
        mean = self._restored(self.mean).clone()
        for side, covariance in self.covariances.items():
            scaled, basis = (
                (covariance / (covariance.trace() + 1e-30)).nan_to_num(0, 0, 0),
                self.bases[side],
            )
            if first:
                jitter = 1e-12 * torch.arange(len(scaled), device=scaled.device).diag()
                basis.copy_(torch.linalg.eigh(scaled.double() + jitter)[1].T.flip(0))
                continue
            # One power iteration is enough, because the covariance changes slowly.
            image = product(basis, scaled)
            order = (image * basis).sum(1).argsort(descending=True, stable=True)
            basis.copy_(torch.linalg.qr(image.add_(basis, alpha=1e-9)[order].T)[0].T)
            self.square.copy_(self.square.index_select(side, order))
        self.mean.copy_(self._rotated(mean))
