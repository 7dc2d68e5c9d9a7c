"""S2A-Net (Han and others, 2021) in plain PyTorch: refine anchors, align to them, then detect."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from rarebird.models.anchor_coding import STRIDES, decode, square_anchors
from rarebird.models.device import mixed_precision
from rarebird.models.pixels import standardise
from rarebird.models.resnet import Pyramid, ResNet
from rarebird.models.winograd import Conv3x3, conv3x3

TURNS = 8
_GROUPS = 4
_RING = (0, 1, 2, 5, 8, 7, 6, 3)  # the outer taps of a 3×3 filter, clockwise
_RARE_LOGIT = -math.log(99)  # start by believing that one anchor in a hundred holds an object


@dataclass(frozen=True)
class Shape:
    depth: int
    """Of the ResNet."""
    width: int
    """Channels of the neck and the head."""
    filters: int
    """Active rotating filters, each of which gives `TURNS` channels."""
    class_kernel: int = 1
    """1 for FOMC's fully connected class layer (Section IV-C); 3 for S2A-Net's convolution."""
    # Published weights differ in these.
    aligns: int = 1
    """1 if the levels share their AlignConv, or one for each."""
    centred_anchors: bool = False


class Outputs(NamedTuple):
    """Each is (B, A, ...), with the A anchors level by level and row by row."""

    anchors: Tensor
    rough_logits: Tensor
    """Empty unless training."""
    rough_deltas: Tensor
    refined: Tensor
    """The anchors of the second stage."""
    logits: Tensor
    deltas: Tensor
    class_features: Tensor
    """What the class layer reads, which does not depend on an object's direction."""


class AlignConv(nn.Module):
    """A 3×3 convolution whose taps are spread over each cell's own box."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.empty(width, width, 3, 3))

    def forward(self, features: Tensor, boxes: Tensor) -> Tensor:
        """`boxes` (B, H, W, 5) are in cells, with cell (0, 0) at the origin."""
        batch, _, rows, columns = features.shape
        x, y, width, height, angle = boxes.flatten(1, 2)[:, None].unbind(-1)
        taps = torch.arange(9, device=boxes.device)[:, None]
        along, across = width / 3 * (taps % 3 - 1), height / 3 * (taps // 3 - 1)
        cos, sin = angle.cos(), angle.sin()
        x, y = x + along * cos - across * sin, y + along * sin + across * cos
        grid = torch.stack([(2 * x + 1) / columns - 1, (2 * y + 1) / rows - 1], dim=-1)
        # A CPU shares out only the images of a batch, so groups of channels pose as images.
        groups = features.float().contiguous().view(batch * _GROUPS, -1, rows, columns)
        samples = functional.grid_sample(
            groups, grid.repeat_interleave(_GROUPS, 0), align_corners=False
        )
        filters = self.weight.flatten(1).expand(batch, -1, -1)
        aligned = filters @ samples.view(batch, -1, rows * columns)
        return aligned.unflatten(2, (rows, columns)).contiguous(memory_format=torch.channels_last)


class RotatingFilters(nn.Module):
    """Channel 8f + k is filter f with its outer taps moved k places clockwise."""

    def __init__(self, width: int, filters: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.empty(filters, width, 3, 3))
        self.bias = nn.Parameter(torch.empty(filters * TURNS))

    def turned(self) -> Tensor:
        sources = [
            [4 if tap == 4 else _RING[_RING.index(tap) - turn] for tap in range(9)]
            for turn in range(TURNS)
        ]
        taps = self.weight.flatten(2)
        turned = torch.stack([taps[..., each] for each in sources], dim=1)
        return turned.flatten(0, 1).unflatten(2, (3, 3))


def _tower(inputs: int, width: int, outputs: int | None = None) -> nn.Sequential:
    layers = [Conv3x3(inputs, width), nn.ReLU(True), Conv3x3(width, width), nn.ReLU(True)]
    return nn.Sequential(*layers, *([Conv3x3(width, outputs)] if outputs else []))


class Head(nn.Module):
    """One for all levels."""

    def __init__(self, shape: Shape, classes: int, upright: bool) -> None:
        super().__init__()
        self.shape, self.upright, width = shape, upright, shape.width
        self.rough_box = _tower(width, width, 5)
        self.rough_class = _tower(width, width, classes)
        self.align = nn.ModuleList(AlignConv(width) for _ in range(shape.aligns))
        self.rotating = RotatingFilters(width, shape.filters)
        self.box = _tower(shape.filters * TURNS, width, 5)
        self.class_tower = _tower(shape.filters, width)
        self.classify = nn.Conv2d(width, classes, shape.class_kernel, padding="same")

        for name, parameter in self.named_parameters():
            # The usual 0.01 at 256 channels. A narrower head needs more to pass its signal on.
            nn.init.normal_(parameter, std=0 if name.endswith("bias") else 2.56 / width)
        for layer, bias in (
            (self.rough_box[-1], 0),
            (self.box[-1], 0),
            (self.rough_class[-1], _RARE_LOGIT),
            (self.classify, _RARE_LOGIT),
        ):
            nn.init.normal_(layer.get_parameter("weight"), std=0.01)
            nn.init.constant_(layer.get_parameter("bias"), bias)

    def forward(self, pyramid: list[Tensor]) -> Outputs:
        filters = self.rotating.turned()
        levels = [self._level(features, level, filters) for level, features in enumerate(pyramid)]
        columns = zip(*levels, strict=True)
        return Outputs(*(torch.cat([m.flatten(1, 2) for m in maps], 1).float() for maps in columns))

    def _level(self, features: Tensor, level: int, filters: Tensor) -> Outputs:
        """Here the anchors are still (H, W)."""
        stride = STRIDES[level]
        anchors = square_anchors(features, stride, self.shape.centred_anchors)
        rough_logits = self.rough_class(features) if self.training else features[:, :0]
        rough_deltas = self.rough_box(features).movedim(1, -1).float()
        refined = decode(anchors, rough_deltas.detach(), self.upright)

        in_cells = torch.cat([refined[..., :4] / stride, refined[..., 4:]], dim=-1)
        aligned = self.align[level % len(self.align)](features, in_cells).relu()
        sensitive = conv3x3(aligned, filters, self.rotating.bias)
        invariant = sensitive.movedim(1, -1).unflatten(-1, (-1, TURNS)).amax(dim=-1)
        class_features = self.class_tower(invariant.movedim(-1, 1))
        return Outputs(
            anchors=anchors.expand_as(refined),
            rough_logits=rough_logits.movedim(1, -1),
            rough_deltas=rough_deltas,
            refined=refined,
            logits=self.classify(class_features).movedim(1, -1),
            deltas=self.box(sensitive).movedim(1, -1),
            class_features=class_features.movedim(1, -1),
        )


class S2ANet(nn.Module):
    def __init__(self, shape: Shape, classes: int, upright: bool) -> None:
        super().__init__()
        self.shape, self.upright = shape, upright
        self.backbone = ResNet(shape.depth)
        self.neck = Pyramid(self.backbone.channels, shape.width)
        self.head = Head(shape, classes, upright)

    def forward(self, pixels: Tensor) -> Outputs:
        """RGB bytes (B, H, W, 3), with sides that are multiples of 32."""
        with mixed_precision(pixels.device):
            return self.head(self.neck(self.backbone(standardise(pixels))))
