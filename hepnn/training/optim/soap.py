"""SOAP (Vyas and others, 2024): Adam in the eigenbases of a gradient's two covariances."""

import math

import torch
from torch import Tensor

from hepnn.models.products import product
from hepnn.training.checkpoints import State
from hepnn.training.optim.muon import as_matrices

MOMENTUM, MEMORY = 0.95, 0.99
OBSERVE, REFRESH = 4, 40  # steps between updates of the covariances, and of their eigenbases
WIDEST = 1024  # a longer side isn't rotated, because its cost grows with the cube


class Soap:
    def __init__(self, weights: list[Tensor]) -> None:
        self.weights = weights
        self.matrices = [
            [_Matrix(matrix) for matrix in as_matrices(weight.detach())] for weight in weights
        ]
        every = (matrix for own in self.matrices for matrix in own)
        self.state: State = {
            f"{number} {name}": tensor
            for number, matrix in enumerate(every)
            for name, tensor in matrix.state().items()
        }

    def step(self, rate: float, count: int) -> None:
        rate *= math.sqrt(1 - MEMORY**count) / (1 - MOMENTUM**count)
        for weight, matrices in zip(self.weights, self.matrices, strict=True):
            if (gradient := weight.grad) is None:
                continue
            if weight.ndim == 2:
                weight.sub_(matrices[0].update(gradient, count), alpha=rate)
            else:
                pairs = zip(matrices, as_matrices(gradient), strict=True)
                updates = torch.stack([matrix.update(own, count) for matrix, own in pairs])
                weight.sub_(updates.view(weight.shape), alpha=rate)


class _Matrix:
    """Both moments are kept in the rotated frame. Each basis has its vectors as rows."""

    def __init__(self, like: Tensor) -> None:
        self.mean, self.square = torch.zeros_like(like), torch.zeros_like(like)
        sides = [side for side, size in enumerate(like.shape) if 1 < size <= WIDEST]
        self.bases = {side: torch.eye(like.shape[side], device=like.device) for side in sides}
        self.covariances = {side: torch.zeros_like(basis) for side, basis in self.bases.items()}

    def state(self) -> State:
        return (
            {"mean": self.mean, "square": self.square}
            | {f"basis {side}": basis for side, basis in self.bases.items()}
            | {f"covariance {side}": matrix for side, matrix in self.covariances.items()}
        )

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
        return self._restored(self.mean / self.square.sqrt().add_(1e-12))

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
