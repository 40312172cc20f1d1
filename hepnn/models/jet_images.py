"""Constituents to a centred, rotated and flipped image."""

from collections.abc import Sequence

import torch
from torch import Tensor

from hepnn.core.errors import WorkflowError, suggestion
from hepnn.core.layout import Group
from hepnn.models.invariants import Polar, around_axis


def check_channels(group: Group, channels: Sequence[str]) -> None:
    known = ["pt", "count", *group.attributes]
    for name in channels:
        if name not in known:
            message = f"{group.name} has no channel '{name}'. {suggestion(name, known)}"
            message += " The sizes of the convolutions are 'filters'." * name.isdigit()
            raise WorkflowError(message, key=("model", "channels"))


def jet_image(
    particles: Tensor, group: Group, pixels: int, width: float | Tensor, channels: Sequence[str]
) -> Tensor:
    """[rows, channels, pixels, pixels]: the share of pT, the count, or pT-weighted attributes.

    The principal axis is vertical. Each particle is shared among the four nearest pixels, which
    keeps its position to better than a pixel.
    """
    eta, phi, share = (x.nan_to_num() for x in around_axis(Polar.of(particles)))
    eta, phi = (x - (share * x).sum(1, keepdim=True) for x in (eta, phi))
    mixed, difference = 2 * eta * phi, eta**2 - phi**2
    angle = (
        torch.atan2((share * mixed).sum(1, keepdim=True), (share * difference).sum(1, keepdim=True))
        / 2
    )
    along, across = eta * angle.cos() + phi * angle.sin(), phi * angle.cos() - eta * angle.sin()
    spread = []
    for x in (along, across):
        x = torch.where((share * x**3).sum(1, keepdim=True) < 0, -x, x)
        place = (x / width + 0.5) * pixels - 0.5
        spread.append(
            (1 - (place[..., None] - torch.arange(pixels, device=x.device)).abs()).clamp_(min=0)
        )
    values = {"pt": share, "count": (~particles[..., 0].isnan()).to(share.dtype)}
    values |= {
        name: share * particles[..., 4 + i].nan_to_num() for i, name in enumerate(group.attributes)
    }
    return torch.stack(
        [(spread[0] * values[name][..., None]).mT @ spread[1] for name in channels], 1
    )
