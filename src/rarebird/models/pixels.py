"""Pixels as every backbone here takes them."""

import torch
from torch import Tensor

_MEAN, _DEVIATION = (123.675, 116.28, 103.53), (58.395, 57.12, 57.375)  # ImageNet's, of 255


def standardise(pixels: Tensor) -> Tensor:
    """RGB bytes (B, H, W, 3) to float32 (B, 3, H, W), laid out with channels last."""
    mean, deviation = torch.tensor([_MEAN, _DEVIATION], device=pixels.device)
    return ((pixels - mean) / deviation).permute(0, 3, 1, 2)
