"""A threshold for each class, with no validation set."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from rarebird.core.arrays import Floats, Indices
from rarebird.core.detections import Detections
from rarebird.core.iou import iou

_SHARE, _LEAST = 0.7, 0.1
_SAME_IOU = 0.3


class Trial(NamedTuple):
    """What was found in a training view, and the objects that it is known to show."""

    found: Detections
    boxes: Floats
    class_ids: Indices


def choose_thresholds(trials: Iterable[Trial], classes: int) -> Floats:
    """A share of the median score that each class's known objects get.

    Objects that were not trained on score lower than these, by a ratio that is steadier from class
    to class than the scores themselves. It was chosen on images held aside from training.
    """
    scores: list[list[float]] = [[] for _ in range(classes)]
    for found, boxes, class_ids in trials:
        known, rows = np.nonzero(class_ids[:, None] == found.class_ids)
        best, same = np.zeros(len(boxes)), iou(boxes[known], found.boxes[rows]) > _SAME_IOU
        np.maximum.at(best, known, found.scores[rows] * same)
        for class_id, score in zip(class_ids, best, strict=True):
            scores[class_id].append(score)
    return np.maximum([_SHARE * np.median(each or [0]) for each in scores], _LEAST).round(3)
