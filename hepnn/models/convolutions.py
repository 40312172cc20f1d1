"""The kinds of block in a convolutional tower. Each keeps the image's size and channels."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from hepnn.models.base import ACTIVATIONS


def convolution(
    before: int, after: int, size: int, activation: str, stride: tuple[int, int] = (1, 1)
) -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(before, after, size, stride, size // 2), ACTIVATIONS[activation]()
    )


class Maxout(nn.Module):
    """The larger of two linear filters, in place of an activation."""

    def __init__(self, filters: int, activation: str) -> None:
        super().__init__()
        self.both = nn.Conv2d(filters, 2 * filters, 3, padding=1)

    def forward(self, x: Tensor) -> Tensor:
        return torch.maximum(*self.both(x).chunk(2, 1))


class Inception(nn.Module):
    """Filters of three sizes and a pooling, side by side."""

    def __init__(self, filters: int, activation: str) -> None:
        super().__init__()
        part = max(filters // 4, 1)
        self.branches = nn.ModuleList(
            [
                convolution(filters, max(filters - 3 * part, 1), 1, activation),
                *(
                    nn.Sequential(
                        convolution(filters, part, 1, activation),
                        convolution(part, part, size, activation),
                    )
                    for size in (3, 5)
                ),
                nn.Sequential(nn.MaxPool2d(3, 1, 1), convolution(filters, part, 1, activation)),
            ]
        )

    def forward(self, x: Tensor) -> Tensor:
        return torch.cat([branch(x) for branch in self.branches], 1)[:, : x.shape[1]]


class Residual(nn.Module):
    def __init__(self, filters: int, activation: str) -> None:
        super().__init__()
        self.change = nn.Sequential(
            convolution(filters, filters, 3, activation), nn.Conv2d(filters, filters, 1)
        )

    def forward(self, x: Tensor) -> Tensor:
        result: Tensor = x + self.change(x)
        return result


BLOCKS: dict[str, Callable[[int, str], nn.Module]] = {
    "plain": lambda filters, activation: convolution(filters, filters, 3, activation),
    "maxout": Maxout,
    "network_in_network": lambda filters, activation: nn.Sequential(
        *(convolution(filters, filters, size, activation) for size in (3, 1, 1))
    ),
    "inception": Inception,
    "residual": Residual,
}
