"""A small network for chips. Radar is so unlike photographs that it starts from random weights."""

from torch import Tensor, nn

from rarebird.models.device import mixed_precision

_WIDTHS_AND_STRIDES = ((16, 2), (32, 1), (32, 2), (64, 1), (64, 2), (128, 1))


class ChipNet(nn.Module):
    def __init__(self, classes: int) -> None:
        super().__init__()
        layers: list[nn.Module] = [
            nn.BatchNorm2d(3, affine=False)
        ]  # chips have no usual brightness
        inputs, kernel = 3, 5
        for width, stride in _WIDTHS_AND_STRIDES:
            conv = nn.Conv2d(inputs, width, kernel, stride, kernel // 2, bias=False)
            layers += [conv, nn.BatchNorm2d(width), nn.ReLU(True)]
            inputs, kernel = width, 3
        self.body = nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten())
        self.head = nn.Linear(inputs, classes)

    def forward(self, chips: Tensor) -> Tensor:
        """Chips (B, 3, H, W), from 0 to 1, to logits (B, classes)."""
        with mixed_precision(chips.device):
            return self.head(self.body(chips)).float()
