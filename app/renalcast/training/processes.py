"""The processes of one training run: one, or as many as `torchrun` started."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TypeVar

import torch
import torch.distributed as distributed
from torch import Tensor

from renalcast.errors import RenalcastError

Item = TypeVar("Item")


@dataclass(frozen=True)
class Processes:
    device: torch.device = field(default_factory=lambda: torch.device("cpu"))
    rank: int = 0
    count: int = 1

    @property
    def leads(self) -> bool:
        return self.rank == 0

    def share(self, items: Sequence[Item]) -> Sequence[Item]:
        return items[self.rank :: self.count]

    def total(self, tensor: Tensor) -> Tensor:
        """The sum over processes, in place."""
        if self.count > 1:
            distributed.all_reduce(tensor)
        return tensor

    def from_leader(self, item: Item) -> Item:
        held = [item]
        if self.count > 1:
            distributed.broadcast_object_list(held)
        return held[0]


@contextmanager
def joined(device_type: str) -> Iterator[Processes]:
    device = torch.device("cpu")
    if device_type == "cuda":
        if not torch.cuda.is_available():
            raise RenalcastError("torch finds no CUDA device here; use --device cpu")
        device = torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0)))
        torch.cuda.set_device(device)
    if "TORCHELASTIC_RUN_ID" not in os.environ:
        yield Processes(device)
        return
    distributed.init_process_group("nccl" if device_type == "cuda" else "gloo")
    try:
        yield Processes(device, distributed.get_rank(), distributed.get_world_size())
    finally:
        distributed.destroy_process_group()
