"""Changes to a chip that leave its class alone.

Shadow, layover and sidelobes follow the sensor, so a chip is turned only a little.
"""

import math
from collections.abc import Iterator

import torch
from torch import Tensor
from torch.nn import functional

_MAX_TURN, _TEST_TURN = math.radians(15), math.radians(8)
_MAX_SHIFT = 0.12  # of half a side
_MAX_LOG_ZOOM, _MAX_LOG_GAIN = 0.05, 0.2


def jittered(pixels: Tensor, generator: torch.Generator) -> Tensor:
    """Bytes (B, H, W, 3) to (B, 3, H, W), each turned, moved, zoomed and brightened at random."""
    amounts = (torch.rand(5, len(pixels), generator=generator) * 2 - 1).to(pixels.device)
    turns, zooms, gains, shifts = amounts[0], amounts[1], amounts[2], amounts[3:].T
    chips = _warped(pixels, turns * _MAX_TURN, (zooms * _MAX_LOG_ZOOM).exp(), shifts * _MAX_SHIFT)
    return chips * (gains * _MAX_LOG_GAIN).exp().view(-1, 1, 1, 1)


def fixed_views(pixels: Tensor) -> Iterator[Tensor]:
    """A few fixed turns, whose logits are averaged."""
    ones = torch.ones(len(pixels), device=pixels.device)
    for turn in (-_TEST_TURN, 0, _TEST_TURN):
        yield _warped(pixels, ones * turn, ones, ones.new_zeros(len(pixels), 2))


def _warped(pixels: Tensor, turns: Tensor, zooms: Tensor, shifts: Tensor) -> Tensor:
    chips = pixels.permute(0, 3, 1, 2) / 255
    cos, sin = turns.cos() * zooms, turns.sin() * zooms
    matrices = torch.stack([cos, -sin, shifts[:, 0], sin, cos, shifts[:, 1]], dim=1).view(-1, 2, 3)
    grid = functional.affine_grid(matrices, list(chips.shape), align_corners=False)
    warped = functional.grid_sample(chips, grid, padding_mode="reflection", align_corners=False)
    return warped.contiguous(memory_format=torch.channels_last)
