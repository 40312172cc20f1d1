"""Input scaling that is stored with the network."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn


def floor_log(x: Tensor, floor: float = 1e-3) -> Tensor:
    return torch.log(x.clamp(min=0) + floor)


class Standardise(nn.Module):
    """Mean 0 and variance 1 along the last axis; missing becomes 0.

    With `robust`, outliers don't set the scale and are compressed logarithmically. A spread
    below `least` isn't magnified: in a derived quantity it is rounding noise.
    """

    centre: Tensor
    gain: Tensor

    def __init__(self, features: int, robust: bool = False, least: float = 0) -> None:
        super().__init__()
        self.robust, self.least = robust, least
        self.register_buffer("centre", torch.zeros(features))
        self.register_buffer("gain", torch.ones(features))

    def calibrate(self, x: Tensor) -> None:
        x = x.flatten(0, -2).double()
        if not x.numel():
            return
        spread = _spread(x)
        if self.robust:
            some = x[:: len(x) // 100_000 + 1]
            x = x.clamp(some.nanquantile(0.01, dim=0), some.nanquantile(0.99, dim=0))
            spread = torch.where(_spread(x) > 0, _spread(x), spread)
        centre = x.nanmean(0).nan_to_num()
        self.centre.copy_(centre)
        # What was constant in training is ignored, whatever it is later.
        self.gain.copy_(
            torch.where(spread > 1e-7 * centre.abs() + 1e-30, 1 / spread.clamp(min=self.least), 0)
        )

    def forward(self, x: Tensor) -> Tensor:
        scaled = torch.where(x.isnan(), 0.0, (x - self.centre) * self.gain)
        if not self.robust:
            return scaled
        core = scaled.clamp(-4, 4)
        return core + torch.log1p((scaled - core).abs()) * scaled.sign()


def _spread(x: Tensor) -> Tensor:
    return (x - x.nanmean(0)).square().nanmean(0).sqrt().nan_to_num()


class QuantileEmbedding(nn.Module):
    """Each number becomes its Gaussianised rank and a few learned piecewise-linear functions.

    The knots are at quantiles, so units, tails and outliers don't matter and a narrow peak is
    resolved, as it is by a decision tree. A missing number gets a learned vector.
    """

    knots: Tensor
    slopes: Tensor
    fill: Tensor
    rank: Tensor
    median: Tensor

    def __init__(self, features: int, bins: int = 24, learned: int = 3) -> None:
        super().__init__()
        self.channels = 1 + learned
        for name in ("knots", "slopes", "fill"):
            self.register_buffer(name, torch.zeros(features, 1, bins))
        self.register_buffer("rank", torch.zeros(features, bins, 1))
        self.register_buffer("median", torch.zeros(features))
        self.curves = nn.Parameter(torch.randn(features, bins, learned) / bins**0.5)
        self.absent = nn.Parameter(torch.randn(features, self.channels))
        self.seen_absent: Tensor
        self.register_buffer("seen_absent", torch.zeros(features, 1))

    def calibrate(self, x: Tensor, derived: Sequence[int] = ()) -> None:
        """No ramp of a `derived` column is steep enough to magnify its rounding noise."""
        levels = torch.linspace(0.002, 0.998, self.knots.shape[-1] + 1, device=x.device)
        edges = x.nanquantile(levels, dim=0).T.nan_to_num()
        # A flag that is rarely set has all its quantiles equal; its range still has two ends.
        flat = edges[:, 0] == edges[:, -1]
        filled = torch.where(x.isnan(), edges[:, 0], x)
        edges[flat, 0], edges[flat, -1] = filled.amin(0)[flat], filled.amax(0)[flat]
        widths = edges.diff()
        self.knots.copy_(edges[:, None, :-1])
        self.slopes.copy_(torch.where(widths > 1e-30, 1 / widths, 0)[:, None])
        self.slopes[list(derived)] = self.slopes[list(derived)].clamp(max=100)
        self.median.copy_(edges[:, len(levels) // 2])
        self.seen_absent.copy_(x.isnan().any(0)[:, None])
        self.fill.zero_()
        ramps = self._ramps(x[:8192])
        self.fill.copy_(ramps.mean(1, keepdim=True))
        steps = torch.special.ndtri(levels).diff()[:, None]
        self.rank.copy_(steps / (ramps @ steps).std(1, keepdim=True, correction=0).clamp(min=0.1))

    def _ramps(self, x: Tensor) -> Tensor:
        filled = torch.where(x.isnan(), self.median, x).T[..., None]
        return (filled - self.knots).mul_(self.slopes).clamp_(0, 1).sub_(self.fill)

    def forward(self, x: Tensor) -> Tensor:
        """[rows, features] to [rows, features, channels]."""
        embedded = torch.bmm(self._ramps(x), torch.cat([self.rank, self.curves], -1))
        return torch.where(
            x.isnan()[..., None], self.absent * self.seen_absent, embedded.transpose(0, 1)
        )
