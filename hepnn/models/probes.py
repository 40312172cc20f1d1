"""Made-up events in the range that a network knows, with everything that can be missing."""

import numpy as np
from torch import nn

from hepnn.core.columns import Array
from hepnn.core.layout import FEATURES, Group, Layout
from hepnn.models.bdt import BDT
from hepnn.models.context import Context
from hepnn.models.embedding import QuantileEmbedding


def probes(
    network: nn.Module, layout: Layout, rows: int, length: int, seed: int
) -> dict[str, Array]:
    """Lists get up to `length` particles, or as many as the network sees; the last row has none."""
    random = np.random.default_rng(seed)
    numbers = _numbers(network, random.normal(size=(rows, len(layout.numbers))), random)
    numbers[1:][random.random(numbers[1:].shape) < 0.05] = np.nan
    batch = {FEATURES: numbers}
    for group in layout.groups:
        batch[group.name] = _particles(group, rows, min(length, group.size), random)
    for image in layout.images:
        shape = (rows, image.height, image.width)
        batch[image.name] = random.exponential(1, shape) * (random.random(shape) < 0.2)
    return {name: values.astype(np.float32) for name, values in batch.items()}


def _numbers(network: nn.Module, normal: Array, random: np.random.Generator) -> Array:
    """The numbers are the first columns of whatever scales the inputs."""
    count = normal.shape[1]
    for module in network.modules():
        if isinstance(module, Context):
            centre, gain = (
                x[:count].cpu().numpy() for x in (module.scaling.centre, module.scaling.gain)
            )
            return np.asarray(centre + normal / np.where(gain > 0, gain, np.inf))
        if isinstance(module, QuantileEmbedding):
            knots = module.knots[:count, 0].cpu().numpy()
            pairs = knots[
                np.arange(count), random.integers(knots.shape[1], size=(2, *normal.shape))
            ]
            return np.asarray(pairs.mean(0))
        if isinstance(module, BDT):
            column, cuts = (
                module.column.cpu().numpy() % module.flatten.width,
                module.threshold.cpu().numpy(),
            )
            for k in range(count):
                if len(own := cuts[column == k]):
                    normal[:, k] = random.choice(own, (2, len(normal))).mean(0)
    return normal


def _particles(group: Group, rows: int, length: int, random: np.random.Generator) -> Array:
    shape = (rows, length)
    particles = random.random((*shape, len(group.channels)))
    if group.momentum != "none":
        spread = 0.3 if group.size > 20 else 1.2  # a long list is likely a jet's constituents
        full = group.momentum == "full"
        particles[..., 0] = 1 + random.exponential(40 * spread, shape)
        particles[..., 1] = random.normal(0, spread, shape) * full
        particles[..., 2] = np.clip(random.normal(0, spread, shape), -3.1, 3.1)
        particles[..., 3] = random.exponential(spread, shape) * full
    counts = random.integers(1, length + 1, rows)
    counts[0], counts[1:][-1:] = length, 0
    particles[np.arange(length) >= counts[:, None]] = np.nan
    return particles
