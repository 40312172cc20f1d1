"""Data-parallel training under torchrun: each rank takes a share of every batch."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import timedelta
from typing import TypeVar

import torch
from torch import Tensor, distributed

Value = TypeVar("Value")


@dataclass(frozen=True)
class Ranks:
    rank: int = 0
    size: int = 1

    def average(self, tensors: Sequence[Tensor]) -> None:
        flat = torch.cat([tensor.flatten() for tensor in tensors])
        distributed.all_reduce(flat)
        parts = flat.div_(self.size).split_with_sizes([tensor.numel() for tensor in tensors])
        for tensor, part in zip(tensors, parts, strict=True):
            tensor.copy_(part.view_as(tensor))

    def broadcast(self, value: Value) -> Value:
        """The first rank's."""
        values = [value]
        if self.size > 1:
            distributed.broadcast_object_list(values)
        return values[0]


ALONE = Ranks()


@contextmanager
def joined(device: str) -> Iterator[Ranks]:
    """The ranks that torchrun started, if it did."""
    if "TORCHELASTIC_RUN_ID" not in os.environ or int(os.environ.get("WORLD_SIZE", "1")) < 2:
        yield ALONE
        return
    backend = "gloo"  # left to itself, a build with an accelerator has none for the CPU
    if device in ("auto", "cuda") and (gpus := torch.cuda.device_count()):
        with suppress(RuntimeError):  # choose_device says why, or takes the CPU
            torch.cuda.set_device(int(os.environ["LOCAL_RANK"]) % gpus)
            if int(os.environ["LOCAL_WORLD_SIZE"]) <= gpus:  # NCCL refuses a shared GPU
                backend = "cpu:gloo,cuda:nccl"
    if own := not distributed.is_initialized():
        # The others wait while the first rank reads the files.
        distributed.init_process_group(backend, timeout=timedelta(days=1))
    try:
        yield Ranks(distributed.get_rank(), distributed.get_world_size())
    finally:
        if own:
            distributed.destroy_process_group()
