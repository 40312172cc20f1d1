"""Turns each column of a table into a few numbers that a network learns from easily."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from hepnn.models.codes import CodeEmbedding
from hepnn.models.layers import take_stored_shapes
from hepnn.models.patterns import find_patterns
from hepnn.models.scaling import UNLIMITED, signed_log

ALL = slice(None)
SAMPLE = 8192  # rows, for means and correlations
NARROW = 0.01  # a combination of the ranks is narrow if its variance is below this
MOST_NARROW, MOST_GAIN = 8, 300.0
MOST_CLASSES = 8  # that are searched for patterns


class QuantileEmbedding(nn.Module):
    """Each number becomes its Gaussianised rank and some learned piecewise-linear `curves`.

    The knots are at quantiles, so units and outliers don't matter and a narrow peak is resolved,
    as it is by a decision tree. Past the last knots the rank goes on logarithmically, so tails
    keep their order. A missing number gets a learned vector.
    """

    knots: Tensor
    slopes: Tensor
    fill: Tensor
    rank: Tensor
    seen_absent: Tensor
    ends: Tensor
    tail_slopes: Tensor
    narrow: Tensor
    narrow_places: Tensor

    def __init__(self, features: int, bins: int, curves: int) -> None:
        super().__init__()
        self.channels = 1 + curves
        for name in ("knots", "slopes", "fill"):
            self.register_buffer(name, torch.zeros(features, 1, bins))
        self.register_buffer("rank", torch.zeros(features, bins, 1))
        self.register_buffer("seen_absent", torch.zeros(features, 1))
        for name in ("ends", "tail_slopes"):
            self.register_buffer(name, torch.zeros(2, features, 1))
        self.register_buffer("narrow", torch.zeros(0, features))
        self.register_buffer("narrow_places", torch.zeros(0, dtype=torch.long))
        self.curves = nn.Parameter(0.3 * torch.randn(features, bins, curves) / bins**0.5)
        self.absent = nn.Parameter(torch.randn(features, self.channels))
        self.codes = CodeEmbedding(curves)
        take_stored_shapes(self, "narrow", "narrow_places")

    def calibrate(self, x: Tensor, derived: Sequence[int] = ()) -> None:
        """No ramp of a `derived` column is steep enough to magnify its rounding noise."""
        levels = torch.linspace(0.002, 0.998, self.knots.shape[-1] + 1, device=x.device)
        # Some knots are evenly spaced, so that the sparse stretch beside a rare class has a few.
        low, high = x.nanquantile(levels[[0, -1]], dim=0)
        even = torch.lerp(low, high, torch.linspace(0, 1, len(x) // 6, device=x.device)[:, None])
        edges = torch.cat([x, even]).nanquantile(levels, dim=0).T.nan_to_num()
        # A flag that is rarely set has all its quantiles equal; its range still has two ends.
        flat = edges[:, 0] == edges[:, -1]
        filled = torch.where(x.isnan(), edges[:, 0], x)
        edges[flat, 0], edges[flat, -1] = filled.amin(0)[flat], filled.amax(0)[flat]
        widths = edges.diff()
        self.knots.copy_(edges[:, None, :-1])
        self.slopes.copy_(torch.where(widths > 1e-30, 1 / widths, 0)[:, None])
        self.slopes[list(derived)] = self.slopes[list(derived)].clamp(max=100)
        self.seen_absent.copy_(x.isnan().any(0)[:, None])
        some = x[:SAMPLE].T
        known = ~some.isnan()[:, None]
        ramps = self.rises(some.nan_to_num()) * self.slopes.mT
        self.fill.copy_(((ramps * known).sum(2) / known.sum(2).clamp(min=1))[:, None])
        steps = torch.special.ndtri(levels).diff()
        ranks = steps @ ((ramps - self.fill.mT) * known)
        scale = (ranks.square().sum(1) / known.sum((1, 2)).clamp(min=1)).sqrt().clamp(min=0.1)
        self.rank.copy_((steps / scale[:, None])[..., None])
        self.ends.copy_(edges.T[[0, -1], :, None])
        slopes = self.slopes[:, 0]
        # Each tail goes on as the outermost ramp that has a width ends.
        order = (slopes > 0) * torch.arange(1, slopes.shape[1] + 1, device=x.device)
        outermost = torch.stack([(slopes > 0).int().argmax(1), order.argmax(1)], 1)
        self.tail_slopes.copy_((slopes * self.rank[..., 0]).gather(1, outermost).T[..., None])
        self._find_narrow(ranks / scale[:, None], derived)

    def _find_narrow(self, ranks: Tensor, derived: Sequence[int]) -> None:
        """Where columns nearly determine each other, as two measurements of one momentum do,
        their small difference is what tells. Gradient descent is very slow to magnify it."""
        usable = (self.seen_absent[:, 0] == 0) & (ranks.std(1, correction=0) > 0.5)
        usable[list(derived)] = False
        own = ranks[usable].double()
        self.narrow, self.narrow_places = self.narrow[:0], self.narrow_places[:0]
        if not 1 < len(own) < own.shape[1] / 10:
            return
        variances, directions = torch.linalg.eigh(own @ own.T / own.shape[1])
        chosen = ((variances < NARROW) & (variances > 1e-9)).nonzero()[:MOST_NARROW, 0]
        gains = variances[chosen].rsqrt().clamp(max=MOST_GAIN)
        self.narrow = ranks.new_zeros(len(chosen), len(ranks))
        self.narrow[:, usable] = (directions[:, chosen] * gains).T.float()
        places, shares = [], self.narrow.abs()
        for share in shares:  # each joins the curves of a column that takes part in it
            places.append(int(share.argmax()))
            shares[:, places[-1]] = -1
        self.narrow_places = torch.tensor(places, dtype=torch.long, device=ranks.device)

    def study(self, x: Tensor, labels: Tensor) -> None:
        """Find the codes, and start a column's first curve as its part in a fine pattern."""
        self.codes.find(x, labels)
        bins, classes = self.knots.shape[-1], torch.unique(labels)
        places = torch.searchsorted(
            self.knots[:, 0, 1:].contiguous(), x.T.nan_to_num().contiguous()
        )
        for label in classes[1:MOST_CLASSES]:
            for column, heights in reversed(find_patterns(places, (labels == label).float(), bins)):
                at_knots = torch.cat([heights[:1], (heights[1:] + heights[:-1]) / 2, heights[-1:]])
                self.curves[column, :, 0] = at_knots.diff()

    def rises(self, x: Tensor, columns: Tensor | slice = ALL) -> Tensor:
        """[columns, rows] to how far each number reaches into each bin: [columns, bins, rows]."""
        slopes = self.slopes[columns].mT
        widths = torch.where(slopes > 0, 1 / slopes, 0)
        return (x[:, None] - self.knots[columns].mT).clamp_(min=0).clamp_(max=widths)

    @property
    def when_missing(self) -> Tensor:
        """[columns, channels]."""
        return self.absent * self.seen_absent

    @property
    def has_further(self) -> bool:
        return bool(len(self.narrow) or len(self.codes.columns))

    def further(self, x: Tensor, ranks: Tensor, columns: Tensor | slice = ALL) -> Tensor:
        """What narrow combinations and codes add to the curves: [columns, curves, rows]."""
        further = x.new_zeros(x.shape[1], self.channels - 1, x.shape[0])
        further[self.narrow_places, -1] = 2 * signed_log(self.narrow[:, columns] @ ranks)
        further[self.codes.columns] += self.codes(x.T)
        return further[columns]

    def forward(self, x: Tensor, columns: Tensor | slice = ALL) -> Tensor:
        """[rows, all columns] to [columns, channels, rows]. The others have to be missing."""
        own = x.T[columns].contiguous()
        (low, high), (down, up) = self.ends[:, columns], self.tail_slopes[:, columns]
        missing = own.isnan()
        filled = torch.where(missing, low, own)
        heights = torch.cat([self.rank, self.curves], -1)[columns].mT
        start = -(heights * self.fill[columns]).sum(-1, keepdim=True)
        embedded = torch.baddbmm(start, heights * self.slopes[columns], self.rises(filled, columns))
        beyond = (filled - high).clamp_(min=0) * up + (filled - low).clamp_(max=0) * down
        ranks = embedded[:, 0].detach() + signed_log(beyond.clamp(-UNLIMITED, UNLIMITED))
        curves = embedded[:, 1:]
        if self.has_further:
            curves = curves + self.further(x, torch.where(missing, 0, ranks), columns)
        embedded = torch.cat([ranks[:, None], curves], 1)
        return torch.where(missing[:, None], self.when_missing[columns, :, None], embedded)
