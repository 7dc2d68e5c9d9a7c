"""A threshold for each class, with no validation set."""

from collections.abc import Sequence

import numpy as np

from rarebird.core.arrays import Floats
from rarebird.core.overlap import iou
from rarebird.models.centre_head import CentreHead
from rarebird.recipes.quick.bank import Bank, Objects

_SHARE = 0.55
_LEAST = 0.1


def choose_thresholds(bank: Bank, head: CentreHead, objects: Sequence[Objects]) -> Floats:
    """A fixed share of the median score that each class's known objects get in the views.

    Objects that were not trained on score lower than these, by a ratio that is steadier from class
    to class than the scores themselves.
    """
    scores: list[list[float]] = [[] for _ in bank.shots.classes]
    for view, (features, boxes, class_ids) in zip(bank.views, bank.examples(objects), strict=True):
        if not len(boxes):
            continue
        peaks = head.find(features, view.level.class_ids, bank.shots.upright)
        known, found = np.nonzero(class_ids[:, None] == peaks.class_ids)
        best = np.zeros(len(boxes))
        np.maximum.at(
            best, known, peaks.scores[found] * (iou(boxes[known], peaks.boxes[found]) > 0.3)
        )
        for class_id, score in zip(class_ids, best, strict=True):
            scores[class_id].append(score)
    return np.maximum([_SHARE * np.median(each or [0]) for each in scores], _LEAST).round(3)
