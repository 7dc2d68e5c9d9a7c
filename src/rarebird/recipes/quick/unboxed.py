"""Objects that nobody boxed: first kept out of the background, then found and learned from."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from rarebird.core.arrays import Floats, Indices, Mask
from rarebird.core.boxes import canonical, to_corners
from rarebird.core.iou import iou
from rarebird.core.overlap import neighbours, suppress
from rarebird.data.remarks import are_denied
from rarebird.data.shots import LabelledImage, Shots
from rarebird.data.views import View
from rarebird.models.centre_coding import decode, decode_boxes, encode_shapes
from rarebird.models.centre_head import CentreHead
from rarebird.models.finds import Peaks
from rarebird.recipes.quick.bank import INNER_REACH, Bank, are_inner
from rarebird.recipes.quick.levels import best_zooms

_SHRINKAGE = 0.3
_CENTRAL_HEAT = 0.3
_ALIKE = 0.4  # of the way from average ground to the average boxed patch

_MIN_SIGHTING = 0.05
_SEPARATE_IOU = 0.3
_SAME_IOU = 0.4
_TOUCHING_IOU = 0.15
_SEEN_LOG_RATIO = 1.2  # a view further than this from a find's best zoom has no say
_SURE, _DOUBTFUL = 0.17, 0.08  # mean heat over the views that show the place


class Agreed(NamedTuple):
    """The finds in one image."""

    boxes: Floats
    scores: Floats
    """Means, over the views that show each."""
    class_ids: Indices
    surveyed: Floats


def look_alike_cells(bank: Bank) -> Tensor:
    """(views, classes, H, W): cells that a linear discriminant finds like the boxed ones."""
    ground = bank.ground()
    mean, covariance = ground.mean(dim=0), torch.cov(ground.T).cpu()
    even = torch.eye(len(covariance)) * (covariance.diagonal().mean() + 1e-6)
    weights = functional.avg_pool2d(bank.targets().heat, 2)
    weights = weights * (weights > _CENTRAL_HEAT * weights.amax(dim=(0, 2, 3), keepdim=True))
    views = list(zip(weights, bank.features, strict=True))
    sums = sum(weight.flatten(1) @ features.flatten(0, 1).float() for weight, features in views)
    leads = sums / weights.sum(dim=(0, 2, 3))[:, None].clamp(min=1e-6) - mean
    directions = torch.linalg.solve(covariance.lerp(even, _SHRINKAGE), leads.T.cpu()).to(leads)
    directions /= (directions * leads.T).sum(dim=0)

    likeness = torch.stack([(features.float() - mean) @ directions for _, features in views])
    smooth = functional.avg_pool2d(likeness.movedim(-1, 1), 3, 1, 1, count_include_pad=False)
    widened = functional.max_pool2d(smooth, 3, stride=1, padding=1)
    return functional.interpolate(widened, scale_factor=2).cpu() > _ALIKE


@torch.no_grad()
def find_unboxed(bank: Bank, head: CentreHead, sure: float = _SURE) -> Shots:
    """The shots, with the finds that their views agree on added as objects or doubts."""
    shots, images = bank.shots, []
    classes = tuple(range(len(shots.classes)))
    peaks = bank.searched(lambda features: decode(head(features), classes, shots.upright))
    for image, (finds, heats, class_ids, surveyed) in zip(
        shots.images, agreed_finds(bank, peaks), strict=True
    ):
        heats[are_denied(image.remarks, finds, class_ids, len(classes))] = 0
        images.append(replace(_add_finds(image, finds, heats, class_ids, sure), surveyed=surveyed))
    return replace(shots, images=tuple(images))


def agreed_finds(bank: Bank, of_views: Iterable[Peaks]) -> Iterator[Agreed]:
    """For each image, from what was found in each view."""
    sightings: list[list[tuple[View, Peaks]]] = [[] for _ in bank.shots.images]
    for collage, peaks in zip(bank.collages, of_views, strict=True):
        clear = (peaks.scores > _MIN_SIGHTING) & are_inner(peaks.boxes[:, :2])
        clear &= ~collage.covers(peaks.boxes[:, :2])
        sightings[collage.view.image_id].append((collage.view, peaks.where(clear)))
    for zoom, seen in zip(bank.shots.zooms(), sightings, strict=True):
        surveyed = np.reshape([view.footprint(INNER_REACH) for view, _ in seen], (-1, 5))
        yield Agreed(*_consensus(seen, zoom, bank.shots.upright), surveyed)


def are_touching(finds: Floats, boxes: Floats) -> Mask:
    near, theirs = neighbours(to_corners(finds), to_corners(boxes))
    return np.isin(np.arange(len(finds)), near[iou(finds[near], boxes[theirs]) > _TOUCHING_IOU])


def _consensus(
    sightings: list[tuple[View, Peaks]], image_zoom: float, upright: bool
) -> tuple[Floats, Floats, Indices]:
    """The mean box of each find, its mean heat over the views that show it, and its class."""
    if not sightings:
        return np.empty((0, 5)), np.empty(0), np.empty(0, dtype=np.intp)
    boxes = np.concatenate([view.boxes_to_image(peaks.boxes) for view, peaks in sightings])
    heats = np.concatenate([peaks.scores for _, peaks in sightings])
    class_ids = np.concatenate([peaks.class_ids for _, peaks in sightings])
    view_ids = np.repeat(np.arange(len(sightings)), [len(peaks.scores) for _, peaks in sightings])

    leaders = suppress(boxes, heats, class_ids, _SEPARATE_IOU)
    finds, members = neighbours(to_corners(boxes[leaders]), to_corners(boxes))
    agree = iou(boxes[leaders[finds]], boxes[members]) > _SAME_IOU
    agree &= class_ids[leaders[finds]] == class_ids[members]
    finds, members = finds[agree], members[agree]

    votes = np.column_stack([boxes[:, :2], encode_shapes(boxes), np.ones(len(boxes))])
    sums = np.zeros((len(leaders), votes.shape[1]))
    np.add.at(sums, finds, votes[members] * heats[members, None] ** 2)
    means = sums[:, :-1] / sums[:, -1:]

    heat_in_view = np.zeros((len(leaders), len(sightings)), dtype=np.float32)
    np.maximum.at(heat_in_view, (finds, view_ids[members]), heats[members])
    centres, shapes = torch.tensor(means[:, :2]), torch.tensor(means[:, 2:])
    mean_boxes = canonical(decode_boxes(centres, shapes, upright).numpy())
    zooms = best_zooms(mean_boxes, image_zoom)
    shown = np.array([are_inner(view.points_to_view(means[:, :2])) for view, _ in sightings]).T
    apt = abs(np.log([view.zoom for view, _ in sightings] / zooms[:, None])) < _SEEN_LOG_RATIO
    heat_in_view *= apt
    # The half keeps one lucky view from counting as much as many.
    chances = (shown & apt).sum(axis=1).clip(min=1)
    return mean_boxes, heat_in_view.sum(axis=1) / (chances + 0.5), class_ids[leaders]


def _add_finds(
    image: LabelledImage, finds: Floats, heats: Floats, class_ids: Indices, least: float
) -> LabelledImage:
    """A find gives way to any box that a person drew, and to a stronger find."""
    drawn = np.concatenate([image.boxes, image.difficult, image.others])
    heats = heats * ~are_touching(finds, drawn)
    kept = suppress(finds, heats, np.zeros_like(class_ids), _TOUCHING_IOU)
    sure = kept[heats[kept] > least]
    doubtful = kept[(heats[kept] > _DOUBTFUL) & (heats[kept] <= least)]
    return replace(
        image,
        boxes=np.concatenate([image.boxes, finds[sure]]),
        class_ids=np.concatenate([image.class_ids, class_ids[sure]]),
        difficult=np.concatenate([image.difficult, finds[doubtful]]),
        guessed=len(sure),
    )
