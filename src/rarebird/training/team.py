"""The processes that train together under `accelerate launch` or `torchrun`; usually just one."""

import os
from typing import TypeVar

import torch
from accelerate import Accelerator, DistributedDataParallelKwargs
from accelerate.utils import broadcast_object_list, gather_object
from torch import Tensor

Value = TypeVar("Value")


class Team:
    def __init__(self, device: torch.device) -> None:
        """accelerate gives each process its own GPU as the current one, which `cuda` then means."""
        launched = int(os.environ.get("WORLD_SIZE", 1)) > 1
        self.accelerator = Accelerator(
            cpu=launched and device.type == "cpu",
            device_placement=False,
            # Buffers are constant, or kept alike by `gather`.
            kwargs_handlers=[DistributedDataParallelKwargs(broadcast_buffers=False)],
        )
        self.device = device
        self.rank: int = self.accelerator.process_index
        self.size: int = self.accelerator.num_processes

    @property
    def leads(self) -> bool:
        """Whether this is the one process that writes files."""
        return self.rank == 0

    def gather(self, rows: Tensor) -> Tensor:
        """The rows of every process, however many each has, in order of rank."""
        if self.size == 1:
            return rows
        counts = self.accelerator.gather(torch.tensor([len(rows)], device=rows.device)).tolist()
        padded = rows.new_zeros(max(*counts, 1), *rows.shape[1:])
        padded[: len(rows)] = rows
        parts = self.accelerator.gather(padded).chunk(self.size)
        return torch.cat([part[:count] for part, count in zip(parts, counts, strict=True)])

    def collect(self, value: Value) -> list[Value]:
        """The value of every process."""
        return gather_object([value])

    def leaders(self, value: Value) -> Value:
        """The leader's value, so that machines need share no disk to agree."""
        return broadcast_object_list([value])[0]
