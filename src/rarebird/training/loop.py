"""The training loop."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

_WEIGHT_DECAY = 0.05
_WARM_UP_SHARE = 0.15
_MAX_GRADIENT_NORM = 5.0


def train(
    network: nn.Module,
    batch_loss: Callable[[], Tensor],
    steps: int,
    learning_rate: float,
    advance: Callable[[float], None],
) -> None:
    """AdamW through one cycle of the learning rate. `batch_loss` draws a batch and scores it."""
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=_WEIGHT_DECAY, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimiser, learning_rate, total_steps=steps, pct_start=_WARM_UP_SHARE
    )
    network.train()
    for _ in range(steps):
        optimiser.zero_grad()
        batch_loss().backward()
        nn.utils.clip_grad_norm_(network.parameters(), _MAX_GRADIENT_NORM)
        optimiser.step()
        schedule.step()
        advance(1)
    network.eval()
