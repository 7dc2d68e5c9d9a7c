"""The small network that the quick recipe trains on frozen features."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from rarebird.core.arrays import Floats, Indices
from rarebird.models.centre_coding import CODE, Peaks, cell_centres, decode, squared_distances
from rarebird.models.device import has_bfloat16, mixed_precision
from rarebird.models.dinov2 import PATCH

_WIDTH = 128
_DILATIONS = (1, 2, 3)
_RARE_LOGIT = -4.0  # start by believing that almost no cell is a centre
_POOL_SPREAD = 0.3
_BOXES_AT_ONCE = 64  # each has a weight for every patch of its tile


class CentreHead(nn.Module):
    """Finds centres and boxes, then scores each by how like the examples it looks.

    The convolutions have seen only a few images, and can be sure of things that they never met.
    The likeness, which is not trained, holds such finds down.
    """

    mean: Tensor
    """(channels,): the features of average ground."""
    prototypes: Tensor
    """(classes, described): the mean description of each class's examples, of length 1."""

    def __init__(self, channels: int, described: int, classes: int) -> None:
        """An object is described by the last `described` channels, which are the deepest."""
        super().__init__()
        self.register_buffer("mean", torch.zeros(channels))
        self.register_buffer("prototypes", torch.zeros(classes, described))
        self.project = nn.Linear(channels, _WIDTH)
        self.context = nn.ModuleList(
            nn.Conv2d(_WIDTH, _WIDTH, 3, padding=step, dilation=step) for step in _DILATIONS
        )
        self.output = nn.Conv2d(_WIDTH, 4 * (classes + CODE), 3, padding=1)
        with torch.no_grad():
            self.output.weight *= 0.1
            self.output.get_parameter("bias").zero_()[: 4 * classes] = _RARE_LOGIT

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
    def find(self, features: Tensor, class_ids: tuple[int, ...], upright: bool) -> Peaks:
        peaks = decode(self(features), class_ids, upright)
        descriptions = self.describe(features, peaks.boxes, peaks.tile_ids)
        likeness = (descriptions * self.prototypes[peaks.class_ids]).sum(dim=1).clamp(0, 1)
        return peaks._replace(scores=np.sqrt(peaks.scores) * likeness.cpu().numpy())

    def describe(self, features: Tensor, boxes: Floats, tile_ids: Indices) -> Tensor:
        """(N, described): the direction in which each box's features differ from the ground's."""
        described = self.prototypes.shape[1]
        cells = cell_centres(features.shape[1], features.shape[2], PATCH)
        pooled = self.prototypes.new_zeros(len(boxes), described)
        for tile in np.unique(tile_ids).tolist():
            deepest = features[tile, ..., -described:].flatten(0, 1).float()
            mine = np.flatnonzero(tile_ids == tile)
            for rows in np.split(mine, range(_BOXES_AT_ONCE, len(mine), _BOXES_AT_ONCE)):
                distances = squared_distances(cells, boxes[rows], _POOL_SPREAD, PATCH / 3)
                weights = (torch.from_numpy(distances).flatten(1).float() / -2).softmax(dim=1)
                pooled[rows] = weights.to(deepest.device) @ deepest
        return functional.normalize(pooled - self.mean[-described:], dim=1)
