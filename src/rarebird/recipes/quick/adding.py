"""Adding to a model without its data. Its experts stay as they are, and a new one joins them."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from rarebird.data.shots import Shots
from rarebird.recipes.quick.bank import Bank
from rarebird.recipes.quick.detector import QuickDetector
from rarebird.recipes.quick.levels import merge_levels
from rarebird.recipes.quick.unboxed import agreed_finds, are_touching

_SURE = 0.25  # of the head's score
_MARGIN = 1.15


def with_known_objects(bank: Bank, base: QuickDetector) -> Shots:
    """The shots, with the objects that `base` knows to be of other classes marked as such.

    Unmarked, a look-alike would be learned as an unboxed object of the new class. The base may
    mistake that class for its own too, so a find must well outscore those on the new boxes.
    """
    images = list(bank.shots.images)
    for expert, taught in base.each_expert():
        own = tuple(n for n, c in enumerate(taught) if base.classes[c] not in bank.shots.classes)
        if not own:
            continue
        peaks = bank.searched(partial(expert.head.find, class_ids=own, upright=base.upright))
        found, bars = list(agreed_finds(bank, peaks)), np.full(len(taught), _SURE)
        for image, its in zip(images, found, strict=True):
            mistaken = are_touching(its.boxes, image.boxes)
            np.maximum.at(bars, its.class_ids[mistaken], _MARGIN * its.scores[mistaken])
        known = (its.boxes[its.scores > bars[its.class_ids]] for its in found)
        images = [
            replace(image, others=np.vstack([image.others, boxes]))
            for image, boxes in zip(images, known, strict=True)
        ]
    return replace(bank.shots, images=tuple(images))


def joined(base: QuickDetector, new: QuickDetector, gains: Sequence[float]) -> QuickDetector:
    """Classes match by name, and those of `base` keep their numbers."""
    classes = tuple(dict.fromkeys([*base.classes, *new.classes]))
    numbers = tuple(map(classes.index, new.classes))
    levels = (replace(v, class_ids=tuple(numbers[n] for n in v.class_ids)) for v in new.levels)
    settings = replace(base.settings, experts=(*base.settings.experts, numbers))
    both = QuickDetector(settings, classes, merge_levels([*base.levels, *levels]), base.upright)
    new.newest.gains = new.newest.gains.new_tensor(gains)
    both.backbone, both.experts = base.backbone, base.experts + new.experts
    return both.eval()
