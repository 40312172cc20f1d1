"""Each particle of some groups by itself, standardised, and pooling over a list."""

from collections.abc import Sequence

import torch
from torch import Tensor

from hepnn.core.layout import Group
from hepnn.models.base import Batch, Calibrated
from hepnn.models.flattening import feature_count, particle_features
from hepnn.models.scaling import Standardise


def present(particles: Tensor, group: Group) -> Tensor:
    """[rows, particles]: what isn't padding."""
    return ~particles.isnan().all(-1) if group.momentum == "none" else ~particles[..., 0].isnan()


class ParticleEncoder(Calibrated):
    """One set of columns and one scaling for all `groups`, so that they can share a tower."""

    def __init__(self, groups: Sequence[Group], gaps: Sequence[str], features: str) -> None:
        super().__init__()
        self.groups, self.features = list(groups), features
        keys = {}
        for group in groups:
            kinematic = feature_count(group, features) - len(group.attributes)
            kind = "transverse" if group.momentum == "transverse" else "full"
            keys[group.name] = [*(f"{kind} {i}" for i in range(kinematic)), *group.attributes]
        columns = list(dict.fromkeys(key for own in keys.values() for key in own))
        self.places = {name: [columns.index(key) for key in own] for name, own in keys.items()}
        told = {name for group in groups if group.name in gaps for name in group.attributes}
        self.flagged = [i for i, key in enumerate(columns) if key in told]
        self.scaling = Standardise(len(columns), robust=features == "auto")
        self.width = len(columns) + len(self.flagged)

    def _raw(self, particles: Tensor, group: Group) -> Tensor:
        own = particle_features(particles, group, self.features)
        raw = own.new_full((*own.shape[:2], len(self.scaling.centre)), torch.nan)
        raw[..., self.places[group.name]] = own
        return raw

    def calibrate(self, batch: Batch) -> None:
        self.scaling.calibrate(
            torch.cat([self._raw(batch[g.name][:4096], g) for g in self.groups], 1)
        )

    def forward(self, particles: Tensor, group: Group) -> Tensor:
        raw = self._raw(particles, group)
        return torch.cat([self.scaling(raw), raw[..., self.flagged].isnan().to(raw.dtype)], -1)


def pooled(states: Tensor, mask: Tensor, size: int) -> Tensor:
    """[rows, particles, width] to [rows, 2 width]: a scaled sum, which counts, and the maximum
    or 0. Both are finite for an empty list."""
    masked = states * mask[..., None]
    return torch.cat([masked.sum(1) * (2 / (size + 1)), masked.amax(1).clamp(min=0)], -1)
