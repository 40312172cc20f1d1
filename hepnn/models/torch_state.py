"""torch's global settings, changed for a block and then left as the caller had them."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

import torch

_LOCK = threading.RLock()  # the settings are shared by all of a Dask worker's threads


@contextmanager
def own_torch_state(device: str = "cpu") -> Iterator[None]:
    """For building and training networks: random generators of their own, and float32."""
    with _LOCK, torch.random.fork_rng([] if device == "cpu" else range(torch.cuda.device_count())):
        callers = torch.get_default_dtype()
        torch.set_default_dtype(torch.float32)
        try:
            yield
        finally:
            torch.set_default_dtype(callers)


@contextmanager
def torch_threads(count: int, afterwards: int) -> Iterator[None]:
    """For this thread. Its count is also that of threads that start later, hence `afterwards`."""
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(afterwards)
