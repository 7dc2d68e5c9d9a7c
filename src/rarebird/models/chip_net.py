"""Networks for chips: a small one, and the synthesis paper's ResNet-50."""

from contextlib import nullcontext

from torch import Tensor, nn

from rarebird.models.device import mixed_precision
from rarebird.models.resnet import ResNet

_WIDTHS_AND_STRIDES = ((16, 2), (32, 1), (32, 2), (64, 1), (64, 2), (128, 1))
# ResNet's last strided convolution then gets a map one cell wide. For such a map, torch 2.14's
# bfloat16 kernel on a CPU takes the weights' gradient from memory that it never wrote.
_TOO_SMALL_FOR_BFLOAT16 = 16


class ChipNet(nn.Module):
    def __init__(self, kind: str, classes: int, channels: int) -> None:
        super().__init__()
        self.channels = channels
        self.standardise = nn.BatchNorm2d(channels, affine=False)  # chips have no usual brightness
        self.body = _small(channels) if kind == "small" else ResNet(50, learns_whole=True)
        width = 2048 if isinstance(self.body, ResNet) else _WIDTHS_AND_STRIDES[-1][0]
        self.head = nn.Linear(width, classes)

    def features(self, chips: Tensor) -> Tensor:
        """Chips (B, channels, H, W), from 0 to 1, to (B, width)."""
        chips = self.standardise(chips)
        is_tiny = chips.shape[-1] <= _TOO_SMALL_FOR_BFLOAT16
        with nullcontext() if is_tiny else mixed_precision(chips.device):
            is_resnet = isinstance(self.body, ResNet)
            maps = self.body(chips.expand(-1, 3, -1, -1))[-1] if is_resnet else self.body(chips)
        return maps.float().mean(dim=(2, 3))

    def forward(self, chips: Tensor) -> Tensor:
        """Logits (B, classes)."""
        return self.head(self.features(chips))


def _small(channels: int) -> nn.Module:
    layers: list[nn.Module] = []
    inputs, kernel = channels, 5
    for width, stride in _WIDTHS_AND_STRIDES:
        conv = nn.Conv2d(inputs, width, kernel, stride, kernel // 2, bias=False)
        layers += [conv, nn.BatchNorm2d(width), nn.ReLU(True)]
        inputs, kernel = width, 3
    return nn.Sequential(*layers)
