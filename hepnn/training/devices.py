"""Where, and at what precision, to train."""

from functools import cache

import torch

from hepnn.core.errors import WorkflowError
from hepnn.models.shortcuts import cpu_has_bfloat16


def choose_device(name: str) -> torch.device:
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    device = torch.device(name)
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        raise WorkflowError(f"this machine's torch has no '{name}'", key=("train", "device"))
    return device


@cache
def has_bfloat16(device: torch.device) -> bool:
    """Whether bfloat16 products are done in hardware; emulated, they are slower than float32."""
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return cpu_has_bfloat16()
