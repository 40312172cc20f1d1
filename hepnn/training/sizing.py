"""Refuses a network that can't fit the memory, before it is built."""

import math
import os
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.overrides import TorchFunctionMode

from hepnn.core.errors import WorkflowError
from hepnn.core.layout import Layout
from hepnn.models.catalogue import build_network
from hepnn.models.torch_state import own_torch_state

# Float32 weights with their gradient, average, best and validated copies and two moments.
BYTES_PER_PARAMETER = 4 * 8
USUAL_BATCH = 256


def memory_limit() -> float:
    """The machine's memory, or the less that a container or a batch slot grants."""
    limit = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    with suppress(OSError, ValueError):
        limit = min(limit, int(Path("/sys/fs/cgroup/memory.max").read_text(encoding="ascii")))
    return limit


def _require(needed: float) -> None:
    if needed > (limit := memory_limit()):
        raise WorkflowError(
            f"training this network would take over {needed / 1e9:,.0f} GB of memory, and there "
            f"are {limit / 1e9:,.0f}. Make it smaller",
            key=("model",),
        )


class _DryRun(TorchFunctionMode):
    """Adds up tensors as they are asked for, and leaves weights unset so that they take no memory
    and no time. (The meta device would take a second to import, and can't run all constructors.)"""

    def __init__(self, bytes_each: int) -> None:
        super().__init__()
        self.bytes_each, self.needed = bytes_each, 0

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func in (torch.empty, torch.rand, torch.randn) and args:
            self.needed += self.bytes_each * math.prod(np.ravel(args).astype(int).tolist())
            if self.needed > 1e9:
                _require(self.needed)
        elif getattr(func, "__name__", "").endswith(("uniform_", "normal_")):
            return args[0] if args else kwargs["tensor"]
        return func(*args, **kwargs)


def require_room(
    model: dict[str, Any], layout: Layout, outputs: int, batch_size: int | None
) -> None:
    options = {key: value for key, value in model.items() if key != "init"}
    with (
        own_torch_state(),
        _DryRun(BYTES_PER_PARAMETER + 4 * model.get("ensemble", 1)) as run,
    ):
        network = build_network(options, layout, outputs)
    _require(run.needed + 4 * (batch_size or USUAL_BATCH) * network.activations())
