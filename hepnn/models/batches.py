"""Runs a module over rows of inputs, a batch at a time."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor

from hepnn.core.columns import Array
from hepnn.core.inputs import Inputs, Ragged, batch
from hepnn.models.base import Network
from hepnn.models.scorer import Bag, Scorer


def tensors(inputs: Inputs, rows: Array, device: torch.device | str = "cpu") -> dict[str, Tensor]:
    return {name: torch.from_numpy(x).to(device) for name, x in batch(inputs, rows).items()}


def apply(module: Network | Scorer | Bag, inputs: Inputs, rows: Array, outputs: int) -> Array:
    """The module's float32 outputs for `rows`."""
    device = next(module.parameters()).device
    order, lengths = np.arange(len(rows)), np.zeros(len(rows), int)
    if lists := [values for values in inputs.values() if isinstance(values, Ragged)]:
        for ragged in lists:
            lengths += ragged.offsets[rows + 1] - ragged.offsets[rows]
        order = np.argsort(lengths, kind="stable")  # similar lengths need little padding
    network = module if isinstance(module, Network) else module.network
    size = network.scoring_rows(int(lengths.max(initial=1)))
    result = np.empty((len(rows), outputs), np.float32)
    with torch.inference_mode():
        for start in range(0, len(rows), size):
            part = order[start : start + size]
            result[part] = module(tensors(inputs, rows[part], device)).cpu().numpy()
    return result


@contextmanager
def torch_threads(count: int, afterwards: int) -> Iterator[None]:
    """For this thread. Its count is also that of threads that start later, hence `afterwards`."""
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(afterwards)
