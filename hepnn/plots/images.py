"""Mean images."""

from collections.abc import Mapping

import numpy as np
from matplotlib.colors import CenteredNorm, LogNorm, Normalize
from matplotlib.figure import Figure

from hepnn.core.columns import Array
from hepnn.plots.look import panels, verbatim


def mean_images(images: Mapping[str, Array]) -> Figure:
    """Each class's mean image on one scale, and the difference of the first two.

    Args:
        images: For each class, its mean image. The first three are drawn.

    Example:
        >>> figure = mean_images({"W": np.eye(8), "QCD": np.full((8, 8), 0.1)})
    """
    shown = dict(list(images.items())[:3])
    figure, grid = panels(columns=len(shown) + (len(shown) > 1), size=(5, 4.6))
    top = max(float(image.max()) for image in shown.values())
    scales: list[tuple[str, Array, Normalize | None, str]] = [
        (name, image, LogNorm(top / 1e4, top, clip=True) if top > 0 else None, "viridis")
        for name, image in shown.items()
    ]
    if len(shown) > 1:
        (first, a), (second, b) = list(shown.items())[:2]
        reach = float(np.quantile(np.abs(a - b), 0.99)) or 1
        scales.append((f"{first} − {second}", a - b, CenteredNorm(0, reach), "RdBu_r"))
    for axes, (name, image, norm, colours) in zip(grid, scales, strict=True):
        mesh = axes.pcolormesh(image, norm=norm, cmap=colours, rasterized=True)
        figure.colorbar(mesh, shrink=0.85)
        axes.set_xlabel(verbatim(name, 30), loc="center")
    return figure
