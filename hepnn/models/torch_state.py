"""torch's global settings, changed for a block and then left as the caller had them."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, cast

import torch

from hepnn.core.parallel import slot_cores

_LOCK = threading.RLock()  # the settings are shared by all of a Dask worker's threads


@contextmanager
def own_torch_state(device: str = "cpu") -> Iterator[None]:
    """For building and training networks: random generators of their own, and float32. From
    then on torch also keeps to the batch slot, of which it knows only OMP_NUM_THREADS."""
    if torch.get_num_threads() > (granted := slot_cores()):
        torch.set_num_threads(granted)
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


class _FullPrecision:
    """For scoring. By default a GPU rounds a convolution's float32 to 10 bits, and a caller may
    have asked for the like in products. The last thread to leave puts the settings back."""

    def __init__(self) -> None:
        self.lock, self.inside = threading.Lock(), 0
        self.callers: list[Any] = []
        backends: Any = torch.backends
        self.switches = [backends.cuda.matmul, backends.cudnn]
        self.name, self.exact = "allow_tf32", cast(Any, False)
        if hasattr(backends, "fp32_precision"):  # from torch 2.9
            self.switches = [backends.cuda.matmul, backends.cudnn.conv, backends.cudnn.rnn]
            self.switches += [backends.mkldnn.matmul, backends.mkldnn.conv, backends.mkldnn.rnn]
            self.name, self.exact = "fp32_precision", "ieee"

    def __enter__(self) -> None:
        with self.lock:
            if not self.inside:
                self.callers = [getattr(switch, self.name) for switch in self.switches]
                self._set([self.exact] * len(self.switches))
            self.inside += 1

    def __exit__(self, *_: object) -> None:
        with self.lock:
            self.inside -= 1
            if not self.inside:
                self._set(self.callers)

    def _set(self, values: list[Any]) -> None:
        for switch, value in zip(self.switches, values, strict=True):
            setattr(switch, self.name, value)


EXACT_FLOAT32 = _FullPrecision()
