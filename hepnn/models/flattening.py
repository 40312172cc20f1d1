"""All inputs as one matrix, for networks with a fixed set of columns."""

import torch
from torch import Tensor, nn

from hepnn.core.layout import FEATURES, Group, Layout
from hepnn.models.base import Batch
from hepnn.models.invariants import Polar, around_axis, pair_mass, resized, wrapped
from hepnn.models.scaling import floor_log

PAIRED = 8  # pair invariants are derived among this many leading particles


def particle_features(particles: Tensor, group: Group, features: str) -> Tensor:
    """[rows, particles, channels] to what a network sees of each particle by itself."""
    if group.momentum == "none":
        return particles
    p = Polar.of(particles)
    full = group.momentum == "full"
    if features == "cartesian":
        columns = list(p.cartesian()[: 4 if full else 2])
    elif features == "polar":
        columns = list(p) if full else [p.pt, p.phi]
    else:
        columns = [floor_log(p.pt), p.phi.cos(), p.phi.sin()]
        columns += [p.eta, floor_log(p.mass, 1)] if full else []
        if group.size > 1:
            eta, phi, share = around_axis(p)
            columns += [eta, phi, floor_log(share, 1e-5), floor_log(torch.hypot(eta, phi), 1e-2)]
    return torch.cat([torch.stack(columns, -1), particles[..., 4:]], -1)


def feature_count(group: Group, features: str) -> int:
    return particle_features(torch.zeros(1, 1, len(group.channels)), group, features).shape[-1]


class Flatten(nn.Module):
    """The numbers, then each particle slot's features, pair invariants and pixels. NaN stays."""

    def __init__(self, layout: Layout, features: str) -> None:
        super().__init__()
        self.layout, self.features = layout, features
        self.flagged = [i for i, name in enumerate(layout.numbers) if name in layout.gaps]
        """The columns whose absence a network has to be told of."""
        self.width = len(layout.numbers)
        self.derived: list[int] = []
        """The logarithms and angles that are worked out from the momenta."""
        slots: list[tuple[int, int]] = []
        for group in layout.groups:
            count = feature_count(group, features)
            told = [0] if group.is_list or group.name in layout.gaps else []
            if group.name in layout.gaps:
                told = sorted({0, *range(count - len(group.attributes), count)})
            self.flagged += [self.width + i * count + k for i in range(group.size) for k in told]
            kinematic = range(count - len(group.attributes) if features == "auto" else 0)
            self.derived += [
                self.width + i * count + k for i in range(group.size) for k in kinematic
            ]
            self.width += group.size * count
            if group.momentum != "none":
                slots += [(position, len(slots) + position) for position in range(group.size)]
        self.paired = [slot for _, slot in sorted(slots)[:PAIRED]] if features == "auto" else []
        pairs = 3 * (len(self.paired) * (len(self.paired) - 1) // 2)
        self.derived += range(self.width, self.width + pairs)
        self.width += pairs
        self.width += sum(image.height * image.width for image in layout.images)

    def forward(self, batch: Batch) -> Tensor:
        if not self.layout.groups and not self.layout.images:
            return batch[FEATURES]
        columns = [batch[FEATURES]] if self.layout.numbers else []
        momenta = []
        for group in self.layout.groups:
            particles = resized(batch[group.name], group.size)
            columns.append(particle_features(particles, group, self.features).flatten(1))
            momenta += [particles[..., :4]] if group.momentum != "none" else []
        if len(self.paired) > 1:
            leading = torch.cat(momenta, 1)[:, self.paired]
            first, second = torch.triu_indices(len(self.paired), len(self.paired), 1)
            a, b = Polar.of(leading[:, first]), Polar.of(leading[:, second])
            columns += [
                floor_log(pair_mass(a, b)),
                wrapped(a.phi - b.phi).abs(),
                (a.eta - b.eta).abs(),
            ]
        columns += [batch[image.name].flatten(1) for image in self.layout.images]
        return torch.cat(columns, 1)
