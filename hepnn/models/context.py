"""Global features: the inputs that a network's own structure doesn't take."""

from collections.abc import Collection
from dataclasses import replace

import torch
from torch import Tensor

from hepnn.core.layout import Layout
from hepnn.models.base import Batch, Calibrated
from hepnn.models.flattening import Flatten
from hepnn.models.scaling import Standardise


def no_columns(batch: Batch) -> Tensor:
    """An empty matrix with the batch's rows."""
    example = next(iter(batch.values()))
    return example.new_zeros(example.shape[0], 0)


class Context(Calibrated):
    """Turns a batch into one standardised matrix of `width` columns, with a flag for each input
    that may be missing.

    Args:
        layout: The network's inputs.
        taken: The names of particles, lists and images to leave out.
        features: What a particle becomes, as for `model.features`.
        robust: Whether outliers are compressed, and kept from setting the scale.
    """

    def __init__(
        self,
        layout: Layout,
        taken: Collection[str] = (),
        features: str = "auto",
        robust: bool = True,
    ) -> None:
        super().__init__()
        groups = tuple(group for group in layout.groups if group.name not in taken)
        images = tuple(image for image in layout.images if image.name not in taken)
        self.flatten = Flatten(replace(layout, groups=groups, images=images), features)
        self.scaling = Standardise(self.flatten.width, robust)
        self.width = self.flatten.width + len(self.flatten.flagged)

    def calibrate(self, batch: Batch) -> None:
        if self.width:
            self.scaling.calibrate(self.flatten(batch))

    def forward(self, batch: Batch) -> Tensor:
        if not self.width:
            return no_columns(batch)
        x = self.flatten(batch)
        scaled: Tensor = self.scaling(x)
        if not self.flatten.flagged:
            return scaled
        return torch.cat(
            [
                scaled,
                x.index_select(1, torch.tensor(self.flatten.flagged, device=x.device))
                .isnan()
                .to(x.dtype),
            ],
            1,
        )
