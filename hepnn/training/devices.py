"""Where, and at what precision, to train and score."""

import re
from functools import cache

import torch

from hepnn.core.errors import KeyPath, WorkflowError
from hepnn.models.shortcuts import cpu_has_bfloat16
from hepnn.workflow.learning import DEVICES


def choose_device(name: str, key: KeyPath = ("train", "device")) -> torch.device:
    if not re.fullmatch(DEVICES, name):
        raise WorkflowError(f"'{name}' isn't auto, cpu, cuda or cuda:N", key=key)
    if name == "auto":
        return torch.device("cuda" if torch.cuda.is_available() and not _fault("cuda") else "cpu")
    device = torch.device(name)
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        raise WorkflowError(f"this machine's torch has no '{name}'", key=key)
    if device.type == "cuda" and (fault := _fault(name)):
        raise WorkflowError(f"CUDA can't start on '{name}': {fault}", key=key)
    return device


def _fault(name: str) -> str | None:
    """A GPU can be there, and be another job's or too new for its driver."""
    try:
        torch.zeros(1, device=name)
    except (RuntimeError, AssertionError) as error:
        return str(error).partition("\n")[0]
    return None


@cache
def has_bfloat16(device: torch.device) -> bool:
    """Whether bfloat16 products are done in hardware; emulated, they are slower than float32."""
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return cpu_has_bfloat16()
