"""A second look at each find, in a crop that its box fills whatever its size, shape and angle.

A box is corrected by five offsets: two from its centre in half sides, the logs of how its sides
grow, and a turn, which counts for more as the box gets longer.
"""

import math
from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional

from rarebird.models.device import mixed_precision
from rarebird.models.dinov2 import PATCH
from rarebird.models.finds import Finds
from rarebird.models.proportions import Proportions

GRID = 6  # patches a side; eight cost nearly twice as much, and told objects apart no better
OFFSETS = 5

_SPAN, _CONTEXT = 1.35, 0.4  # a crop's side: of the box's side, plus of the root of its area
_WIDTH, _NARROW, _HIDDEN = 64, 16, 128
_CHANNEL_DROPOUT = 0.1
_EXEMPLARS, _NEAREST = 256, 3
_POOR_IOU, _GOOD_IOU = 0.2, 0.8
_MARGIN = 2.0  # tile pixels: boxes of new objects come out short, and most so for small ones
_FIT_POWER = 0.25  # small, because the fit is learned from few objects and is too sure


def cut_crops(pixels: Tensor, boxes: Tensor) -> Tensor:
    """From bytes (H, W, 3), the bytes (N, side, side, 3) round each box, with its length across."""
    side = GRID * PATCH
    steps = (torch.arange(side, device=boxes.device) + 0.5) / side - 0.5
    x, y, length, width, angle = boxes[..., None, None].unbind(dim=1)
    context = _CONTEXT * (length * width).sqrt()
    along, across = steps * (_SPAN * length + context), steps[:, None] * (_SPAN * width + context)
    cos, sin = angle.cos(), angle.sin()
    xs, ys = x + along * cos - across * sin, y + along * sin + across * cos
    grid = torch.stack([xs / pixels.shape[1], ys / pixels.shape[0]], dim=-1) * 2 - 1
    picture = pixels.permute(2, 0, 1)[None].float()
    crops = functional.grid_sample(picture, grid.flatten(1, 2)[None], align_corners=False)
    return crops[0].permute(1, 2, 0).unflatten(1, (side, side)).round().byte()


def quarter_turned(boxes: Tensor, quarters: Tensor | int) -> Tensor:
    """The same rectangles, whose crops are turned."""
    turns = torch.as_tensor(quarters, device=boxes.device).reshape(-1, 1)
    sides = torch.where(turns % 2 == 1, boxes[:, [3, 2]], boxes[:, 2:4])
    return torch.cat([boxes[:, :2], sides, boxes[:, 4:] + turns * (math.pi / 2)], dim=1)


def moved(boxes: Tensor, offsets: Tensor, upright: bool) -> Tensor:
    along, across = (offsets[:, :2] * boxes[:, 2:4] / 2).unbind(dim=1)
    cos, sin = boxes[:, 4].cos(), boxes[:, 4].sin()
    shift = torch.stack([along * cos - across * sin, along * sin + across * cos], dim=1)
    sides = boxes[:, 2:4] * offsets[:, 2:4].clamp(-1, 1).exp()
    angle = boxes[:, 4:] if upright else boxes[:, 4:] + offsets[:, 4:] / _leverage(boxes)
    return torch.cat([boxes[:, :2] + shift, sides, angle], dim=1)


def offsets_to(boxes: Tensor, goals: Tensor) -> Tensor:
    """What moves each box onto its goal, by the smallest turn."""
    goals = quarter_turned(goals, ((boxes[:, 4] - goals[:, 4]) / (math.pi / 2)).round().long())
    dx, dy = (goals[:, :2] - boxes[:, :2]).unbind(dim=1)
    cos, sin = boxes[:, 4].cos(), boxes[:, 4].sin()
    shift = torch.stack([dx * cos + dy * sin, dy * cos - dx * sin], dim=1) * 2 / boxes[:, 2:4]
    turn = (goals[:, 4:] - boxes[:, 4:]) * _leverage(boxes)
    return torch.cat([shift, (goals[:, 2:4] / boxes[:, 2:4]).log(), turn], dim=1)


def _leverage(boxes: Tensor) -> Tensor:
    return ((boxes[:, 2:3] / boxes[:, 3:4]).log().abs() / 2).exp()


class Refiner(nn.Module):
    """Corrects boxes, and scores them by their fit and by the examples that they are most like.

    One mean would blur a class of several looks. The nearest few keep each look, and a find that
    a person accepts or rejects counts at once.
    """

    mean: Tensor
    """(channels,): the description of a crop that holds no object."""
    exemplars: Tensor
    """(classes, rows, channels): descriptions of well boxed objects, of length 1, in float16."""
    rivals: Tensor
    """Likewise, of the finds that were rejected. Rows to spare are 0."""

    def __init__(self, channels: int, classes: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(channels))
        for name in ("exemplars", "rivals"):
            self.register_buffer(name, torch.zeros(classes, _EXEMPLARS, channels).half())
        self.proportions = Proportions(classes)
        self.project = nn.Linear(channels, _WIDTH)
        self.context = nn.ModuleList(nn.Conv2d(_WIDTH, _WIDTH, 3, padding=1) for _ in range(2))
        self.output = nn.Sequential(
            *(nn.Conv2d(_WIDTH, _NARROW, 1), nn.GELU(), nn.Flatten()),
            *(nn.Linear(_NARROW * GRID**2, _HIDDEN), nn.GELU()),
            nn.Linear(_HIDDEN, classes + OFFSETS),
        )

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """Crops' features (N, GRID, GRID, channels) to each class's logit of fit, and offsets."""
        centred = features - self.mean
        if self.training:  # drawn on the CPU, whose generator is the one that is seeded
            kept = functional.dropout(torch.ones(len(features), len(self.mean)), _CHANNEL_DROPOUT)
            centred = centred * kept[:, None, None].to(centred.device)
        with mixed_precision(features.device):
            hidden = functional.gelu(self.project(centred)).movedim(-1, 1)
            for convolution in self.context:
                hidden = hidden + functional.gelu(convolution(hidden))
            output = self.output(hidden).float()
        return output[:, :-OFFSETS], output[:, -OFFSETS:]

    def describe(self, features: Tensor) -> Tensor:
        return functional.normalize(middles(features) - self.mean, dim=1)

    @torch.no_grad()
    def refine(
        self, finds: Finds, look: Callable[[Tensor], Tensor], upright: bool, looks: int
    ) -> Finds:
        """`look` gives the features of boxes' crops. A box ends at the mean of so many looks."""
        boxes = finds.boxes
        for side in range(looks):  # each from another side, so that their errors differ
            boxes = quarter_turned(boxes, side)
            logits, offsets = self(features := look(boxes))
            boxes = quarter_turned(moved(boxes, offsets / (side + 1), upright), -side)

        descriptions = self.describe(features)
        likeness = nearness(cosines_with(descriptions, self.exemplars))
        doubts = (cosines_with(descriptions, self.rivals).amax(dim=2) - likeness).clamp(min=0)
        scores = logits.sigmoid() ** _FIT_POWER * likeness * (-doubts).exp()
        scores = scores.gather(1, finds.class_ids[:, None])[:, 0]
        scores = scores * self.proportions(boxes[:, 2:4], finds.class_ids)
        boxes = boxes + boxes.new_tensor([0, 0, _MARGIN, _MARGIN, 0])
        return finds._replace(boxes=boxes, scores=finds.scores.sqrt() * scores)


def cosines_with(descriptions: Tensor, memory: Tensor) -> Tensor:
    """(N, classes, rows), for a memory (classes, rows, channels)."""
    return (descriptions @ memory.flatten(0, 1).float().T).unflatten(1, memory.shape[:2])


def nearness(cosines: Tensor) -> Tensor:
    """From 0 to 1: the mean of the few highest in the last axis."""
    return functional.pad(cosines, (0, _NEAREST)).topk(_NEAREST).values.mean(dim=-1).clamp(max=1)


def middles(features: Tensor) -> Tensor:
    """(N, channels): the mean of the patches that the box covers."""
    return features[:, 1:-1, 1:-1].float().mean(dim=(1, 2))


class RefinerObjective(nn.Module):
    def __init__(self, refiner: Refiner) -> None:
        super().__init__()
        self.refiner = refiner

    def forward(self, features: Tensor, ious: Tensor, goals: Tensor, weights: Tensor) -> Tensor:
        logits, offsets = self.refiner(features)
        fits = ((ious - _POOR_IOU) / (_GOOD_IOU - _POOR_IOU)).clamp(0, 1)
        entropy = functional.binary_cross_entropy_with_logits(logits, fits, reduction="none")
        weights = weights * (fits.amax(dim=1) > 0)
        errors = (offsets - goals).abs().sum(dim=1)
        return entropy.sum(dim=1).mean() + errors @ weights / weights.sum().clamp(min=1)
