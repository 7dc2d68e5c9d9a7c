"""Boxes that are likely to be mistakes."""

import numpy as np

from rarebird.core.arrays import Floats, Mask
from rarebird.core.boxes import bounds
from rarebird.core.labels import Labels, rows_by_name
from rarebird.core.overlap import suppress
from rarebird.core.scene import Scene

ODD_RATIO = 5

_REPEAT_IOU = 0.9
_ENOUGH_TO_COMPARE = 4


def are_slivers(boxes: Floats) -> Mask:
    return boxes[:, 3] < 1


def are_repeats(labels: Labels, boxes: Floats) -> Mask:
    """True for each box but one round the same object, of the same class."""
    groups = np.empty(len(labels), dtype=np.intp)
    pairs = map(repr, zip(labels.image_names, labels.class_names, strict=True))
    for group, rows in enumerate(rows_by_name(pairs).values()):
        groups[rows] = group
    repeats = np.ones(len(labels), dtype=bool)
    repeats[suppress(boxes, -labels.difficult.astype(float), groups, _REPEAT_IOU)] = False
    return repeats


def are_outside(corners: Floats, scene: Scene) -> Mask:
    envelopes = bounds(corners)
    return ((envelopes[:, :2] >= scene.corners[2]) | (envelopes[:, 2:] <= 0)).any(axis=1)


def are_odd_sized(labels: Labels, lengths: Floats) -> Mask:
    """Far longer or shorter than most of their class. A difficult box may be a mere corner."""
    odd = np.zeros(len(labels), dtype=bool)
    for rows in rows_by_name(labels.class_names).values():
        if len(rows) >= _ENOUGH_TO_COMPARE:
            usual = np.median(lengths[rows])
            odd[rows] = (lengths[rows] > ODD_RATIO * usual) | (ODD_RATIO * lengths[rows] < usual)
    return odd & ~labels.difficult
