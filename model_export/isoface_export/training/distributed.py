"""The process group of a run: a single process, or those that torchrun started."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, TypeVar

import torch
from torch import Tensor, distributed

from isoface.errors import IsofaceError

COLLECTIVE_TIMEOUT = timedelta(hours=6)  # other ranks wait while rank 0 embeds the entire data set

T = TypeVar("T")


@dataclass(frozen=True)
class DistributedContext:
    device: torch.device
    rank: int = 0
    world_size: int = 1

    @property
    def is_main_process(self) -> bool:
        """Only rank 0 accesses the run directory, so nodes need no shared file system."""
        return self.rank == 0

    def broadcast_result(self, compute: Callable[[], T]) -> T:
        objects: list[Any] = [compute() if self.is_main_process else None]
        if self.world_size > 1:
            distributed.broadcast_object_list(objects)
        result: T = objects[0]
        return result

    def reduce_mean(self, value: Tensor) -> float:
        if self.world_size > 1:
            distributed.all_reduce(value)
        return float(value) / self.world_size


def _select_device(requested: str) -> torch.device:
    if requested == "cpu" or (requested == "auto" and not torch.cuda.is_available()):
        return torch.device("cpu")
    local_rank, device_count = int(os.environ.get("LOCAL_RANK", 0)), torch.cuda.device_count()
    if local_rank >= device_count:
        raise IsofaceError(
            f"PyTorch {torch.__version__} detects {device_count} CUDA devices, "
            f"and {local_rank + 1} are required; "
            "start one process per GPU, install a CUDA build, or pass --device cpu."
        )
    torch.cuda.set_device(local_rank)
    return torch.device("cuda", local_rank)


@contextmanager
def init_distributed(requested_device: str) -> Iterator[DistributedContext]:
    device = _select_device(requested_device)
    if not distributed.is_torchelastic_launched():
        yield DistributedContext(device)
        return
    distributed.init_process_group(
        "nccl" if device.type == "cuda" else "gloo", timeout=COLLECTIVE_TIMEOUT
    )
    try:
        yield DistributedContext(device, distributed.get_rank(), distributed.get_world_size())
    finally:
        distributed.destroy_process_group()
