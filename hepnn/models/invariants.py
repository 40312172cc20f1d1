"""Kinematics in torch, in forms that don't cancel in float32."""

import math
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional


class Polar(NamedTuple):
    pt: Tensor
    eta: Tensor
    phi: Tensor
    mass: Tensor

    @classmethod
    def of(cls, particles: Tensor) -> "Polar":
        # torch's functions are vectorised only where the numbers lie side by side.
        pt, eta, phi, mass = particles[..., :4].movedim(-1, 0).contiguous()
        return cls(pt, eta, phi, mass.clamp(min=0))

    def cartesian(self) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        pz = self.pt * self.eta.sinh()
        energy = torch.sqrt(self.pt**2 + pz**2 + self.mass**2)
        return self.pt * self.phi.cos(), self.pt * self.phi.sin(), pz, energy


def wrapped(angle: Tensor) -> Tensor:
    return angle.sub((angle / (2 * math.pi)).round_(), alpha=2 * math.pi)


def as_channels(columns: list[Tensor]) -> Tensor:
    """Stacked along a last axis, while each stays in one piece in memory."""
    return torch.stack(columns).movedim(0, -1)


def rapidity(pz: Tensor, energy: Tensor) -> Tensor:
    """Finite along the beam, and 0 for nothing."""
    return torch.atanh((pz / (energy + 1e-9)).clamp(-0.9999, 0.9999))


def dot(a: Polar, b: Polar) -> Tensor:
    """The Minkowski product, as a sum of terms that are each positive."""
    opening = torch.sinh((a.eta - b.eta) / 2) ** 2 + torch.sin((a.phi - b.phi) / 2) ** 2
    size_a, size_b = a.pt * a.eta.cosh(), b.pt * b.eta.cosh()
    # E − |p| of each, without the subtraction
    slow_a = a.mass**2 / (torch.sqrt(size_a**2 + a.mass**2) + size_a + 1e-20)
    slow_b = b.mass**2 / (torch.sqrt(size_b**2 + b.mass**2) + size_b + 1e-20)
    return 2 * a.pt * b.pt * opening + size_a * slow_b + slow_a * (size_b + slow_b)


def pair_mass(a: Polar, b: Polar) -> Tensor:
    return torch.sqrt(a.mass**2 + b.mass**2 + 2 * dot(a, b))


def around_axis(particles: Polar) -> tuple[Tensor, Tensor, Tensor]:
    """Each particle's Δη and Δφ from its list's summed momentum, and its share of the ΣpT."""
    px, py, pz = (c.nansum(-1, keepdim=True) for c in particles.cartesian()[:3])
    eta = torch.asinh(pz / (torch.sqrt(px**2 + py**2) + 1e-20))
    share = particles.pt / (particles.pt.nansum(-1, keepdim=True) + 1e-20)
    return particles.eta - eta, wrapped(particles.phi - torch.atan2(py, px)), share


def resized(particles: Tensor, size: int) -> Tensor:
    """A batch of lists, cut or NaN-padded to `size` particles."""
    return functional.pad(
        particles[:, :size], (0, 0, 0, max(size - particles.shape[1], 0)), value=math.nan
    )


def picked(particles: Tensor, places: Tensor) -> Tensor:
    """Those at [rows, places]. take_along_dim would freeze the number of rows in an export."""
    return particles.gather(1, places[..., None].expand(-1, -1, particles.shape[2]))


class Cloud(NamedTuple):
    """All four-vectors of a batch as [rows, particles], with zeros for padding."""

    polar: Polar
    mask: Tensor
    visible: Tensor
    """Where η is known."""
    rapidity: Tensor
    """Of the sum of the visible ones, as [rows, 1]."""

    def part(self, rows: Tensor | slice, width: int) -> "Cloud":
        """The first places of some rows."""
        *polar, mask, visible = (x[rows, :width] for x in (*self.polar, self.mask, self.visible))
        return Cloud(Polar(*polar), mask, visible, self.rapidity[rows])
