"""Boxes as maps, and back: a heat map of centres for each class, and a box code in every cell.

The code has seven numbers. Two lead from the cell to the box's centre, in half box sizes. Five
are its shape: log size, log aspect × (cos 2θ, sin 2θ), and (cos 4θ, sin 4θ). None of them jumps
as a box turns, and the last two give a square its angle.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from rarebird.core.arrays import Floats, Indices, Mask
from rarebird.core.boxes import canonical, to_local

STRIDE = 7
CODE = 7

_TYPICAL_SIZE = 56.0  # pixels; a log size of 0
_MAX_LOG = 4.0
_SPREAD = 0.16  # of a box's sides: the deviation of its Gaussian
_BOX_CELL_HEAT = 0.2  # cells hotter than this learn the box
_CODE_WEIGHTS = (1.0, 1.0, 2.0, 1.0, 1.0, 0.3, 0.3)
_HEAT_WEIGHT = 4.0
_MIN_HEAT_MASS = 20.0  # about two objects; steadies a batch that holds none
_MIN_PEAK = 0.02


class Targets(NamedTuple):
    """What a batch of views should give, in cells of `STRIDE` pixels."""

    heat: Tensor
    """(B, classes, H, W)."""
    known: Tensor
    """(B, classes, H, W): False where the heat is not taught."""
    codes: Tensor
    """(B, CODE, H, W)."""
    code_weights: Tensor
    """(B, H, W)."""


class Peaks(NamedTuple):
    boxes: Floats
    scores: Floats
    class_ids: Indices
    tile_ids: Indices


def cell_centres(rows: int, columns: int, stride: int = STRIDE) -> Floats:
    """(rows, columns, 2): x and y in pixels."""
    return (np.stack(np.meshgrid(np.arange(columns), np.arange(rows)), axis=-1) + 0.5) * stride


def squared_distances(cells: Floats, boxes: Floats, spread: float, least: float) -> Floats:
    """(N, H, W), in deviations of each box's turned Gaussian, which are at least `least` px."""
    along, across = to_local(cells, boxes[:, None, None])
    deviations = np.maximum(boxes[:, 2:4, None, None] * spread, least)
    return (along / deviations[:, 0]) ** 2 + (across / deviations[:, 1]) ** 2


def cells_inside(cells: Floats, boxes: Floats) -> Mask:
    along, across = to_local(cells, boxes[:, None, None])
    half_sides = np.maximum(boxes[:, 2:4, None, None], STRIDE) / 2
    inside: Mask = (abs(along) <= half_sides[:, 0]) & (abs(across) <= half_sides[:, 1])
    return np.logical_or.reduce(inside)


def encode_shapes(boxes: Floats) -> Floats:
    """Boxes (N, 5) to shape codes (N, 5). The mean of several codes is their mean shape."""
    length, width, angle = boxes[:, 2:].T
    axis, square = np.log(length / width) * np.exp(2j * angle), np.exp(4j * angle)
    log_size = np.log(np.sqrt(length * width) / _TYPICAL_SIZE)
    return np.stack([log_size, axis.real, axis.imag, square.real, square.imag], axis=1)


def decode_boxes(centres: Floats, shapes: Floats, upright: bool) -> Floats:
    """Centres (N, 2) and shape codes (N, 5) to canonical boxes."""
    axis, square = shapes[:, 1] + 1j * shapes[:, 2], shapes[:, 3] + 1j * shapes[:, 4]
    # Both tell the angle up to a quarter turn, and the axis does so better as a box gets longer.
    angle = np.zeros(len(axis)) if upright else np.angle(square + 2 * axis**2) / 4
    stretch = np.exp((axis * np.exp(-2j * angle)).real.clip(-_MAX_LOG, _MAX_LOG) / 2)
    size = _TYPICAL_SIZE * np.exp(shapes[:, 0].clip(-_MAX_LOG, _MAX_LOG))
    return canonical(np.column_stack([centres, size * stretch, size / stretch, angle]))


def encode(
    cells: Floats, boxes: Floats, class_ids: Indices, classes: int
) -> tuple[Floats, Floats, Floats]:
    """One view's heat (classes, H, W), codes (CODE, H, W) and code weights (H, W)."""
    heat = np.zeros((classes, *cells.shape[:2]))
    if not len(boxes):
        return heat, np.zeros((CODE, *heat.shape[1:])), np.zeros(heat.shape[1:])
    gaussians = np.exp(-squared_distances(cells, boxes, _SPREAD, STRIDE / 2) / 2)
    for class_id in np.unique(class_ids):
        heat[class_id] = gaussians[class_ids == class_id].max(axis=0)
    owners, hottest = gaussians.argmax(axis=0), gaussians.max(axis=0)
    sizes = np.sqrt(boxes[:, 2] * boxes[:, 3])[owners]
    offsets = 2 * (boxes[owners, :2] - cells) / sizes[..., None]
    codes = np.concatenate([offsets, encode_shapes(boxes)[owners]], axis=-1)
    # A large box has more cells, but should not have much more say.
    weights = np.where(hottest > _BOX_CELL_HEAT, hottest * _TYPICAL_SIZE / sizes, 0)
    return heat, np.moveaxis(codes, -1, 0), weights


def loss(maps: Tensor, targets: Targets) -> Tensor:
    """Quality focal loss on the heat that is known, and L1 on the codes near centres."""
    logits, codes = maps[:, :-CODE], maps[:, -CODE:]
    entropy = functional.binary_cross_entropy_with_logits(logits, targets.heat, reduction="none")
    focal = entropy * (logits.sigmoid() - targets.heat).square() * targets.known
    heat_loss = focal.sum() / targets.heat.sum().clamp(min=_MIN_HEAT_MASS)
    errors = (codes - targets.codes).abs().movedim(1, -1) @ maps.new_tensor(_CODE_WEIGHTS)
    box_loss = (errors * targets.code_weights).sum() / targets.code_weights.sum().clamp(min=1)
    return _HEAT_WEIGHT * heat_loss + box_loss


def decode(maps: Tensor, class_ids: tuple[int, ...], upright: bool) -> Peaks:
    """A box for each local peak of these classes' heat, voted on by the nine cells round it."""
    heat, codes = maps[:, list(class_ids)].sigmoid(), maps[:, -CODE:]
    is_peak = (heat == functional.max_pool2d(heat, 3, stride=1, padding=1)) & (heat > _MIN_PEAK)
    tiles, channels, rows, columns = is_peak.nonzero(as_tuple=True)

    cells = torch.from_numpy(cell_centres(*maps.shape[2:])).float().to(maps.device).movedim(-1, 0)
    half_sizes = _TYPICAL_SIZE / 2 * codes[:, 2:3].clamp(-_MAX_LOG, _MAX_LOG).exp()
    votes = torch.cat([cells + codes[:, :2] * half_sizes, codes[:, 2:]], dim=1)
    say = heat.amax(dim=1, keepdim=True).square()
    sums = functional.avg_pool2d(torch.cat([votes * say, say], dim=1), 3, stride=1, padding=1)
    at_peaks = sums[tiles, :, rows, columns].cpu().double().numpy()
    voted = at_peaks[:, :-1] / at_peaks[:, -1:]
    return Peaks(
        boxes=decode_boxes(voted[:, :2], voted[:, 2:], upright),
        scores=heat[is_peak].cpu().double().numpy(),
        class_ids=np.array(class_ids)[channels.cpu().numpy()],
        tile_ids=tiles.cpu().numpy(),
    )
