"""Convolutional towers on jet images and on stored images, one tower for each view."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from hepnn.core.errors import WorkflowError
from hepnn.core.layout import Layout
from hepnn.models.base import Batch, Network, Recipe, deep_recipe
from hepnn.models.context import Context, no_columns
from hepnn.models.convolutions import BLOCKS, convolution
from hepnn.models.invariants import Polar, around_axis
from hepnn.models.jet_images import check_channels, jet_image
from hepnn.models.layers import Head, full_precision
from hepnn.models.lists import InputLists
from hepnn.models.scaling import Standardise, floor_log

WIDEST_GRID = 4  # a tower's last map is pooled to at most this, so large images stay affordable


class CNN(Network):
    """A convolutional tower for each jet image or stored image, then dense layers."""

    def __init__(
        self,
        layout: Layout,
        outputs: int,
        *,
        pixels: int = 32,
        width: float | None = None,
        channels: Sequence[str] = ("pt", "count"),
        filters: Sequence[int] = (32, 48, 64),
        block: str = "residual",
        shared: bool = False,
        hidden: Sequence[int] = (128, 64),
        activation: str = "relu",
        dropout: float = 0,
    ) -> None:
        super().__init__(layout, outputs)
        self.source = InputLists(layout, need_momentum=True, join=not layout.images)
        self.lists = self.source.groups
        self.pixels, self.width, self.channels = pixels, width, tuple(channels)
        for group in self.lists:
            check_channels(group, channels)
        shapes = [(len(channels), pixels, pixels)] * len(self.lists)
        shapes += [(1, image.height, image.width) for image in layout.images]
        if not shapes:
            raise WorkflowError("'cnn' needs particles or an image among the inputs")
        if shared and len(set(shapes)) > 1:
            raise WorkflowError("a shared tower needs views of one size")
        self.shapes, self.filters = shapes, filters
        towers = [
            _Tower(shape, filters, block, activation) for shape in shapes[: 1 if shared else None]
        ]
        self.towers = nn.ModuleList(towers)
        self.extent: Tensor
        self.register_buffer("extent", torch.full((len(self.lists),), width or 1.6))
        self.sizes = Standardise(len(self.lists))
        self.context = Context(layout, self.source.taken + [i.name for i in layout.images])
        seen = sum(tower.outputs for tower in towers) * (len(shapes) if shared else 1)
        self.head = Head(
            [seen + len(self.lists) + self.context.width, *hidden], outputs, activation, dropout
        )

    def recipe(self, rows: int, regression: bool) -> Recipe:
        return deep_recipe(rows, regression, 8, 5e-3)

    def activations(self) -> int:
        # A stage keeps about six maps, each a quarter the size of the last stage's.
        per_pixel = sum(6 * count / 4**stage for stage, count in enumerate(self.filters, 1))
        return int(sum(height * width * (per_pixel + 4 * n) for n, height, width in self.shapes))

    def images(self, batch: Batch) -> dict[str, Tensor]:
        """Each view as [rows, channels, height, width], before any scaling."""
        batch = {name: x.to(self.extent.device) for name, x in batch.items()}
        lists = self.source.of(batch)
        with full_precision(self.extent):
            made = {
                g.name: jet_image(lists[g.name], g, self.pixels, extent, self.channels)
                for g, extent in zip(self.lists, self.extent, strict=True)
            }
        return made | {
            image.name: batch[image.name][:, None].nan_to_num() for image in self.layout.images
        }

    def _total_pt(self, batch: Batch) -> Tensor:
        """The images hold shares of pT, so the scale goes in beside them."""
        totals = [
            floor_log(x[..., 0].nansum(1, keepdim=True), 1) for x in self.source.of(batch).values()
        ]
        return torch.cat(totals, 1) if totals else no_columns(batch)

    def calibrate(self, batch: Batch) -> None:
        super().calibrate(batch)
        some = {name: values[:2048] for name, values in batch.items()}
        for position, particles in enumerate(
            self.source.of(some).values() if self.width is None else ()
        ):
            radius = torch.hypot(*around_axis(Polar.of(particles))[:2])
            self.extent[position] = 2 * radius.flatten().nanquantile(0.99).nan_to_num(0.8).clamp(
                min=0.05
            )
        self.sizes.calibrate(self._total_pt(batch))
        for tower, image in zip(self.towers, self.images(some).values(), strict=False):
            assert isinstance(tower, _Tower)
            tower.fit(image)

    def forward(self, batch: Batch) -> Tensor:
        views = self.images(batch).values()
        seen = [self.towers[i % len(self.towers)](image) for i, image in enumerate(views)]
        result: Tensor = self.head(
            torch.cat([*seen, self.sizes(self._total_pt(batch)), self.context(batch)], 1)
        )
        return result


class _Tower(nn.Module):
    """Each stage halves the image and applies a block."""

    typical: Tensor

    def __init__(
        self, shape: tuple[int, int, int], filters: Sequence[int], block: str, activation: str
    ) -> None:
        super().__init__()
        channels, height, width = shape
        self.register_buffer("typical", torch.ones(channels, 1, 1))
        layers: list[nn.Module] = []
        for stage, count in enumerate(filters):
            # Across a single pixel any stride is the same, but for 2 oneDNN's gradient in
            # bfloat16 is wrong.
            stride = min(height, 2), min(width, 2)
            layers += [
                convolution(channels, count, 3 if stage else 5, activation, stride),
                BLOCKS[block](count, activation),
            ]
            channels, height, width = count, math.ceil(height / 2), math.ceil(width / 2)
        step = (math.ceil(height / WIDEST_GRID), math.ceil(width / WIDEST_GRID))
        layers += [nn.MaxPool2d(step, ceil_mode=True)] if step != (1, 1) else []
        self.layers = nn.Sequential(*layers, nn.Flatten())
        self.outputs = channels * math.ceil(height / step[0]) * math.ceil(width / step[1])

    def fit(self, images: Tensor) -> None:
        for channel, values in enumerate(images.abs().unbind(1)):
            self.typical[channel] = values[values > 0].median().nan_to_num(1)

    def forward(self, images: Tensor) -> Tensor:
        # Deposits span decades: linear around a typical one, and logarithmic above.
        scaled = images.sign() * torch.log1p(images.abs() / self.typical)
        result: Tensor = self.layers(scaled.contiguous(memory_format=torch.channels_last))
        return result
