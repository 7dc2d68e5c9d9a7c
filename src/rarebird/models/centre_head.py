"""The small network that the quick recipe trains on frozen features."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional

from rarebird.models.centre_coding import CODE, decode, start_rare
from rarebird.models.device import has_bfloat16, mixed_precision
from rarebird.models.dinov2 import PATCH
from rarebird.models.finds import Finds
from rarebird.models.surroundings import Surroundings, round_box

USUAL_COHERENCE = 0.55  # classes that stand out from their ground have this or more

_WIDTH = 96
_DILATIONS = (1, 2, 3)
_POOL_SPREAD = 0.3
_BOXES_AT_ONCE = 64  # each has a weight for every patch of its tile

Weighing = Callable[[Tensor, Tensor, Tensor, Tensor], Tensor]
"""Logs of patches' weights, from how far along and across a box they lie, and its two sides."""


def _under_box(along: Tensor, across: Tensor, length: Tensor, width: Tensor) -> Tensor:
    along = along / (length * _POOL_SPREAD).clamp(min=PATCH / 3)
    across = across / (width * _POOL_SPREAD).clamp(min=PATCH / 3)
    return (along.square() + across.square()) / -2


class CentreHead(nn.Module):
    """Finds centres and boxes, then scores each by how like the examples it looks.

    The convolutions have seen only a few images, and can be sure of things that they never met.
    The likeness, which is not trained, holds such finds down.
    """

    mean: Tensor
    """(channels,): the features of average ground."""
    prototypes: Tensor
    """(classes, described): the mean description of each class's examples, of length 1."""
    coherences: Tensor
    """(classes,): the mean cosine of its examples with their mean."""

    def __init__(self, channels: int, described: int, classes: int) -> None:
        """An object is described by the last `described` channels, which are the deepest."""
        super().__init__()
        self.register_buffer("mean", torch.zeros(channels))
        self.register_buffer("prototypes", torch.zeros(classes, described))
        self.register_buffer("coherences", torch.full([classes], USUAL_COHERENCE))
        self.surroundings = Surroundings(described, classes)
        width = min(_WIDTH, described)
        self.project = nn.Linear(channels, width)
        self.context = nn.ModuleList(
            nn.Conv2d(width, width, 3, padding=step, dilation=step) for step in _DILATIONS
        )
        self.output = nn.Conv2d(width, 4 * (classes + CODE), 3, padding=1)
        start_rare(self.output, classes)

    def forward(self, features: Tensor) -> Tensor:
        """Features (B, H, W, channels) to float32 maps (B, classes + CODE, 2H, 2W)."""
        # Centring through the bias spares a pass over the features.
        bias = self.project.bias - self.project.weight @ self.mean
        with mixed_precision(features.device):
            features = features if has_bfloat16(features.device) else features.float()
            hidden = functional.linear(features, self.project.weight, bias)
            hidden = functional.gelu(hidden).permute(0, 3, 1, 2)
            for convolution in self.context:
                hidden = hidden + functional.gelu(convolution(hidden))
            return functional.pixel_shuffle(self.output(hidden), 2).float()

    @torch.no_grad()
    def find(
        self, features: Tensor, class_ids: tuple[int, ...], upright: bool, min_score: float = 0
    ) -> Finds:
        finds = decode(self(features), class_ids, upright).scoring(min_score**2)
        descriptions = self.describe(features, finds.boxes, finds.tile_ids)
        cosines = (descriptions * self.prototypes[finds.class_ids]).sum(dim=1)
        # Trees in a wood are much like average ground, so how they differ from it says little.
        trust = (1 - USUAL_COHERENCE) / (1 - self.coherences.clamp(max=USUAL_COHERENCE))
        likeness = (1 - trust[finds.class_ids] * (1 - cosines)).clamp(0, 1)
        return finds._replace(scores=finds.scores.sqrt() * likeness).scoring(min_score)

    def on_known_ground(self, features: Tensor, finds: Finds) -> Finds:
        grounds = self.describe(features, finds.boxes, finds.tile_ids, round_box)
        shares = self.surroundings(grounds, finds.class_ids)
        return finds._replace(scores=finds.scores * shares.square())  # the refiner takes the root

    def describe(
        self, features: Tensor, boxes: Tensor, tile_ids: Tensor, weigh: Weighing = _under_box
    ) -> Tensor:
        """(N, described): the direction in which each box's features differ from the ground's."""
        described = self.prototypes.shape[1]
        deepest = features[..., -described:].float()
        if torch.compiler.is_exporting():  # one tile, and no count of boxes to loop over
            pooled = _pooled(deepest[0], boxes, weigh)
        else:
            pooled = self.prototypes.new_zeros(len(boxes), described)
            for tile in tile_ids.unique().tolist():
                for rows in (tile_ids == tile).nonzero()[:, 0].split(_BOXES_AT_ONCE):
                    pooled[rows] = _pooled(deepest[tile], boxes[rows], weigh)
        return functional.normalize(pooled - self.mean[-described:], dim=1)


def _pooled(features: Tensor, boxes: Tensor, weigh: Weighing) -> Tensor:
    """Features (H, W, channels), averaged for each box."""
    ys, xs = (
        (torch.arange(side, device=boxes.device) + 0.5) * PATCH for side in features.shape[:2]
    )
    x, y, length, width, angle = boxes[..., None, None].unbind(dim=1)
    dx, dy, cos, sin = xs - x, ys[:, None] - y, angle.cos(), angle.sin()
    logs = weigh(dx * cos + dy * sin, dy * cos - dx * sin, length, width)
    weights = logs.flatten(1).softmax(dim=1)
    return weights @ features.flatten(0, 1)
