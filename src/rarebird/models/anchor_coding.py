"""Boxes as changes to anchors: the coding, the assignment and the loss of both S2A-Net stages.

Boxes here are float32 tensors with their angle in [-π/4, 3π/4), as the published weights have it.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from rarebird.core.iou import iou

STRIDES = (8, 16, 32, 64, 128)

_ANCHOR_SIDE = 4  # strides
_MAX_LOG_RATIO = abs(math.log(16 / 1000))
_POSITIVE_IOU, _NEGATIVE_IOU = 0.5, 0.4
_TIE = 1 - 1e-4  # anchors that all hold a small box whole differ only by rounding
_FOCAL_ALPHA, _SMOOTH_L1_BETA = 0.25, 0.11


class Truth(NamedTuple):
    """What a batch of crops holds. Boxes are in order of their crops."""

    boxes: Tensor
    """(N, 5), canonical."""
    class_ids: Tensor
    crop_ids: Tensor
    known: Tensor
    """(B, H / 8, W / 8): False where ground without a box is not known to be background."""


class Assignment(NamedTuple):
    positives: Tensor
    """(P,): positions among a batch's anchors, counted through all its crops."""
    boxes: Tensor
    class_ids: Tensor
    overlaps: Tensor
    """(P,): each positive anchor's IoU with its box."""
    taught: Tensor
    """(B × A,): the positives and the negatives."""


def square_anchors(features: Tensor, stride: int, centred: bool) -> Tensor:
    """(H, W, 5): one for each cell of a map (B, C, H, W), at its first pixel or in its middle."""
    ys, xs = (torch.arange(side, device=features.device).float() for side in features.shape[2:])
    centres = torch.stack(torch.meshgrid(xs, ys, indexing="xy"), dim=-1) * stride
    sides = torch.full_like(centres, _ANCHOR_SIDE * stride)
    return functional.pad(torch.cat([centres + centred * (stride - 1) / 2, sides], dim=-1), (0, 1))


def encode(anchors: Tensor, boxes: Tensor, upright: bool) -> Tensor:
    """The deltas (..., 5) that `decode` turns into these boxes."""
    x, y, width, height, angle = anchors.unbind(-1)
    dx, dy, cos, sin = boxes[..., 0] - x, boxes[..., 1] - y, angle.cos(), angle.sin()
    shift = torch.stack([(dx * cos + dy * sin) / width, (dy * cos - dx * sin) / height], dim=-1)
    sides, turn = boxes[..., 2:4], _wrap(boxes[..., 4:] - anchors[..., 4:])
    if upright:
        sides, turn = torch.where(turn.sin().abs() > 0.5, sides.flip(-1), sides), turn * 0
    return torch.cat([shift, (sides / anchors[..., 2:4]).log(), turn / math.pi], dim=-1)


def decode(anchors: Tensor, deltas: Tensor, upright: bool) -> Tensor:
    x, y, width, height, angle = anchors.unbind(-1)
    along, across = deltas[..., 0] * width, deltas[..., 1] * height
    cos, sin = angle.cos(), angle.sin()
    centres = torch.stack([x + along * cos - across * sin, y + along * sin + across * cos], dim=-1)
    sides = anchors[..., 2:4] * deltas[..., 2:4].clamp(-_MAX_LOG_RATIO, _MAX_LOG_RATIO).exp()
    angles = _wrap(anchors[..., 4:] + deltas[..., 4:] * (0 if upright else math.pi))
    return torch.cat([centres, sides, angles], dim=-1)


def _wrap(angles: Tensor) -> Tensor:
    return (angles + math.pi / 4) % math.pi - math.pi / 4


@torch.no_grad()
def assign(anchors: Tensor, truth: Truth) -> Assignment:
    """Match anchors (B, A, 5) to boxes by exact IoU. Each box also claims its best anchors."""
    box_ids, anchor_ids = _near_pairs(anchors, truth)
    overlaps = iou(truth.boxes[box_ids], anchors.flatten(0, 1)[anchor_ids], torch)
    count = anchors.shape[0] * anchors.shape[1]
    claimed = overlaps > _TIE * _largest(overlaps, box_ids, len(truth.boxes))[box_ids]
    bids = (overlaps + claimed) * (claimed | (overlaps >= _POSITIVE_IOU))
    won = (bids > 0) & (bids == _largest(bids, anchor_ids, count)[anchor_ids])
    pair_numbers = torch.arange(1, len(won) + 1, device=won.device)
    winners = _largest(pair_numbers * won, anchor_ids, count)  # of equal bids, the last
    (positives,) = winners.nonzero(as_tuple=True)
    pairs = winners[positives] - 1

    steps = (stride // STRIDES[0] for stride in STRIDES)
    known = torch.cat([truth.known[:, ::step, ::step].flatten(1) for step in steps], dim=1)
    negative = (_largest(overlaps, anchor_ids, count) < _NEGATIVE_IOU) & known.flatten()
    owners = box_ids[pairs]
    taught = negative | (winners > 0)
    return Assignment(
        positives, truth.boxes[owners], truth.class_ids[owners], overlaps[pairs], taught
    )


def _near_pairs(anchors: Tensor, truth: Truth) -> Tensor:
    """(2, pairs): a box, and an anchor of its crop whose envelope meets its own."""
    counts = truth.crop_ids.bincount(minlength=len(anchors)).tolist()
    ours, theirs = _envelopes(truth.boxes)[:, :, None].split(counts, dim=1), _envelopes(anchors)
    pairs, first_box = [], 0
    for crop, (left, top, right, bottom) in enumerate(ours):
        other = theirs[:, crop]
        meet = (left < other[2]) & (top < other[3]) & (right > other[0]) & (bottom > other[1])
        box_ids, anchor_ids = meet.nonzero(as_tuple=True)
        pairs.append(torch.stack([box_ids + first_box, anchor_ids + crop * anchors.shape[1]]))
        first_box += counts[crop]
    return torch.cat(pairs, dim=1)


def _envelopes(boxes: Tensor) -> Tensor:
    """Boxes (..., 5) to (4, ...): left, top, right, bottom."""
    x, y, width, height, angle = boxes.unbind(-1)
    cos, sin = angle.cos().abs() / 2, angle.sin().abs() / 2
    half_x, half_y = width * cos + height * sin, width * sin + height * cos
    return torch.stack([x - half_x, y - half_y, x + half_x, y + half_y])


def _largest(values: Tensor, groups: Tensor, count: int) -> Tensor:
    """(count,): the largest of each group's values, or 0."""
    return values.new_zeros(count).scatter_reduce_(0, groups, values, "amax")


def loss(
    anchors: Tensor, logits: Tensor, deltas: Tensor, assigned: Assignment, upright: bool
) -> Tensor:
    """One stage's L_cls + L_reg (Eq. 7): focal loss and smooth L1, over the number of positives."""
    crops, logits = len(logits), logits.flatten(0, 1)
    wanted = torch.zeros_like(logits)
    wanted[assigned.positives, assigned.class_ids] = 1
    entropy = functional.binary_cross_entropy_with_logits(logits, wanted, reduction="none")
    balance = (1 - _FOCAL_ALPHA) + wanted * (2 * _FOCAL_ALPHA - 1)
    focal = entropy * balance * (logits.sigmoid() - wanted).square() * assigned.taught[:, None]

    anchors, deltas = (each.flatten(0, 1)[assigned.positives] for each in (anchors, deltas))
    errors = functional.smooth_l1_loss(
        deltas, encode(anchors, assigned.boxes, upright), reduction="sum", beta=_SMOOTH_L1_BETA
    )
    return (focal.sum() + errors) / max(len(assigned.positives), crops)
