"""Runs a module over rows of inputs, a batch at a time."""

import numpy as np
import torch
from torch import Tensor, nn

from hepnn.core.columns import Array
from hepnn.core.inputs import Inputs, Ragged, batch


def tensors(inputs: Inputs, rows: Array, device: torch.device | str = "cpu") -> dict[str, Tensor]:
    return {name: torch.from_numpy(x).to(device) for name, x in batch(inputs, rows).items()}


def apply(module: nn.Module, inputs: Inputs, rows: Array, outputs: int) -> Array:
    """The module's float32 outputs for `rows`."""
    device = next(module.parameters()).device
    lists = [values for values in inputs.values() if isinstance(values, Ragged)]
    order, size = np.arange(len(rows)), 2048
    if lists:  # batches of similar lengths need little padding, and small ones stay in cache
        lengths = sum(ragged.offsets[rows + 1] - ragged.offsets[rows] for ragged in lists)
        order, size = np.argsort(lengths, kind="stable"), 256
    result = np.empty((len(rows), outputs), np.float32)
    with torch.inference_mode():
        for start in range(0, len(rows), size):
            part = order[start : start + size]
            result[part] = module(tensors(inputs, rows[part], device)).cpu().numpy()
    return result
