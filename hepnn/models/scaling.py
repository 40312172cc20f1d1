"""Input scaling that is stored with the network."""

import torch
from torch import Tensor, nn

CORE = 4.0  # standard deviations, within which nothing is compressed
UNLIMITED = 1e30
GAP = 5  # outliers are this many times as far from the median as any other value


def signed_log(x: Tensor) -> Tensor:
    size = torch.log(x.abs() + 1)
    return torch.where(x < 0, -size, size)  # SOFIE has no Sign


def floor_log(x: Tensor, floor: float = 1e-3) -> Tensor:
    return torch.log(x.clamp(min=0) + floor)


class Standardise(nn.Module):
    """Mean 0 and variance 1 along the last axis; missing becomes 0.

    With `robust`, the tails don't set the scale and are compressed logarithmically. Without, that
    holds only for values far apart from all others, since a regression may need a long tail as it
    is. A spread below `least` isn't magnified: in a derived quantity it is rounding noise.
    """

    centre: Tensor
    gain: Tensor
    limit: Tensor

    def __init__(self, features: int, robust: bool = False, least: float = 0) -> None:
        super().__init__()
        self.robust, self.least = robust, least
        self.register_buffer("centre", torch.zeros(features))
        self.register_buffer("gain", torch.ones(features))
        if not robust:
            self.register_buffer("limit", torch.full((features,), UNLIMITED))

    def calibrate(self, x: Tensor) -> None:
        x = x.flatten(0, -2).double()
        if not x.numel():
            return
        some = x[:: len(x) // 100_000 + 1]
        if self.robust:
            bulk = x.clamp(*some.nanquantile(x.new_tensor([0.01, 0.99]), dim=0))
            spread = torch.where((inner := _spread(bulk)) > 0, inner, _spread(x))
        else:
            spread = _spread(bulk := _without_outliers(some))
        centre = bulk.nanmean(0).nan_to_num()
        if not self.robust:
            reach = ((bulk - centre) / spread).abs().nan_to_num().amax(0)
            self.limit.copy_((GAP * reach).clamp(CORE, UNLIMITED))
        self.centre.copy_(centre)
        # What was constant in training is ignored, whatever it is later.
        self.gain.copy_(
            torch.where(spread > 1e-7 * centre.abs() + 1e-30, 1 / spread.clamp(min=self.least), 0)
        )

    def forward(self, x: Tensor) -> Tensor:
        scaled = torch.where(x.isnan(), 0.0, (x - self.centre) * self.gain)
        core = scaled.clamp(-CORE, CORE) if self.robust else scaled.clamp(-self.limit, self.limit)
        return core + signed_log(scaled - core)


def _without_outliers(x: Tensor) -> Tensor:
    """NaN in place of the values past a gap among each column's furthest 2%."""
    distance = (x - x.nanmedian(0).values).abs().nan_to_num()
    furthest = distance.topk(min(len(x) // 50 + 2, len(x)), dim=0).values
    outer, inner = furthest, torch.cat([furthest[1:], furthest[-1:]])
    last_kept = torch.where((outer > GAP * inner) & (inner > 0), inner, torch.inf).amin(0)
    return torch.where(distance > last_kept, torch.nan, x)


def _spread(x: Tensor) -> Tensor:
    return (x - x.nanmean(0)).square().nanmean(0).sqrt().nan_to_num()
