"""Adding to a model without its data. Its experts stay as they are, and a new one joins them."""

from dataclasses import replace

import numpy as np

from rarebird.data.shots import Shots
from rarebird.recipes.quick.bank import Bank
from rarebird.recipes.quick.detector import QuickDetector
from rarebird.recipes.quick.levels import merge_levels
from rarebird.recipes.quick.unboxed import agreed_finds, are_touching

_SURE = 0.25  # of the head's score


def with_known_objects(bank: Bank, base: QuickDetector) -> Shots:
    """The shots, with the objects that `base` knows to be of other classes marked as such.

    Unmarked, a look-alike would be learned as an unboxed object of the new class. The base may
    mistake that class for its own too, so a find must outscore all those on the new boxes.
    """
    images = list(bank.shots.images)
    for expert, taught in base.each_expert():
        for own, class_id in enumerate(taught):
            if base.classes[class_id] in bank.shots.classes:
                continue
            peaks = (expert.head.find(v[None], (own,), base.upright).numpy() for v in bank.features)
            found = list(zip(images, agreed_finds(bank, peaks), strict=True))
            mistakes = [its.scores[are_touching(its.boxes, image.boxes)] for image, its in found]
            bar = np.concatenate(mistakes).max(initial=_SURE)
            images = [
                replace(image, others=np.vstack([image.others, its.boxes[its.scores > bar]]))
                for image, its in found
            ]
    return replace(bank.shots, images=tuple(images))


def joined(base: QuickDetector, new: QuickDetector) -> QuickDetector:
    """Classes match by name, and those of `base` keep their numbers."""
    classes = tuple(dict.fromkeys([*base.classes, *new.classes]))
    numbers = tuple(map(classes.index, new.classes))
    levels = (replace(v, class_ids=tuple(numbers[n] for n in v.class_ids)) for v in new.levels)
    settings = replace(base.settings, experts=(*base.settings.experts, numbers))
    both = QuickDetector(settings, classes, merge_levels([*base.levels, *levels]), base.upright)
    both.backbone, both.experts = base.backbone, base.experts + new.experts
    return both.eval()
