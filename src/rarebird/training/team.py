"""The processes that train together under `accelerate launch` or `torchrun`; usually just one."""

import os
from datetime import timedelta

import torch
from accelerate import Accelerator, DistributedDataParallelKwargs, InitProcessGroupKwargs
from accelerate.utils import broadcast_object_list, gather_object
from torch import Tensor

from rarebird.core.errors import RarebirdError

_PATIENCE = timedelta(hours=2)  # one process may wait for another to search large scenes


class Team:
    def __init__(self, device: torch.device) -> None:
        """accelerate gives each process its own GPU as the current one, which `cuda` then means."""
        launched, on_cpu = int(os.environ.get("WORLD_SIZE", 1)) > 1, device.type == "cpu"
        if launched and device.index is not None:
            raise RarebirdError(f"Several processes can't share {device}. Leave --device out.")
        # Buffers are constant, or kept alike by `gather`.
        handlers = [DistributedDataParallelKwargs(broadcast_buffers=False)]
        if launched and not on_cpu:
            handlers.append(InitProcessGroupKwargs(timeout=_PATIENCE))
        self.accelerator = Accelerator(
            cpu=launched and on_cpu, device_placement=False, kwargs_handlers=handlers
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

    def collect[Value](self, value: Value) -> list[Value]:
        """The value of every process."""
        return gather_object([value])

    def leaders[Value](self, value: Value) -> Value:
        """The leader's value, so that machines need share no disk to agree."""
        return broadcast_object_list([value])[0]
