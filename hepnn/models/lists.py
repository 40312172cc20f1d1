"""The lists that a sequence or image network reads."""

import torch
from torch import Tensor

from hepnn.core.layout import Group, Layout
from hepnn.models.base import Batch


class InputLists:
    """The suitable lists among the inputs; failing those, the single particles as one list."""

    def __init__(self, layout: Layout, need_momentum: bool, join: bool = True) -> None:
        usable = [g for g in layout.groups if g.momentum != "none" or not need_momentum]
        self.groups = [group for group in usable if group.is_list]
        self.singles = (
            [] if self.groups or not join else [g for g in usable if g.momentum != "none"]
        )
        self.taken = [group.name for group in self.groups]
        """The inputs that nothing else has to look at."""
        if self.singles:
            names = tuple(dict.fromkeys(name for g in self.singles for name in g.attributes))
            self.groups = [Group("all particles", len(self.singles), names, is_list=True)]

    def of(self, batch: Batch) -> dict[str, Tensor]:
        if not self.singles:
            return {group.name: batch[group.name] for group in self.groups}
        (joined,) = self.groups
        rows = batch[self.singles[0].name]
        particles = rows.new_full((rows.shape[0], joined.size, len(joined.channels)), torch.nan)
        for slot, group in enumerate(self.singles):
            places = [0, 1, 2, 3, *(4 + joined.attributes.index(n) for n in group.attributes)]
            particles[:, slot, places] = batch[group.name][:, 0]
        return {joined.name: particles}
