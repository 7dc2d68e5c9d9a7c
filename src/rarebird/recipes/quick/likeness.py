"""What finds are compared with: each class's mean look, its shape, and the ground round it."""

import numpy as np
import torch
from torch.nn import functional

from rarebird.data.shots import Shots
from rarebird.models.centre_head import CentreHead
from rarebird.models.proportions import Proportions
from rarebird.models.surroundings import ROWS, round_box
from rarebird.recipes.quick.bank import Bank, are_inner, stacked

_APART = 3.0  # of an object's size: nearer objects share their ground
_MOST_USUAL = 0.65  # examples in one image agree more, but new objects seldom do
_MOST_BETWEEN_IMAGES = 0.82  # as of open water; more comes from two images of one site


def choose_prototypes(head: CentreHead, bank: Bank) -> None:
    sums = head.prototypes.new_zeros(2, *head.prototypes.shape)  # of drawn objects, and of guessed
    counts = sums.new_zeros(sums.shape[:2])
    for features, its in zip(bank.features, bank.objects, strict=True):
        clear = are_inner(its.boxes[:, :2])
        tile_ids = sums.new_zeros(clear.sum(), dtype=torch.long)
        descriptions = head.describe(features[None], sums.new_tensor(its.boxes[clear]), tile_ids)
        where = tuple(tile_ids.new_tensor(each[clear]) for each in (its.are_guessed, its.class_ids))
        sums.index_put_(where, descriptions, accumulate=True)
        counts.index_put_(where, counts.new_ones(()), accumulate=True)
    head.prototypes = functional.normalize(sums.sum(dim=0), dim=1)
    head.coherences = (sums[0].norm(dim=1) / counts[0]).nan_to_num(nan=1)


def choose_proportions(proportions: Proportions, shots: Shots) -> None:
    if not shots.upright:  # the shape of an envelope changes with its object's heading
        for class_id, sides in enumerate(shots.sides()):
            proportions.fit(class_id, torch.tensor(sides))


def choose_surroundings(head: CentreHead, bank: Bank) -> None:
    """Those of drawn objects, where they stood and not where they were pasted."""
    rows = []
    for number, its in enumerate(bank.objects):
        chosen = ~(its.are_guessed | its.are_pasted) & are_inner(its.boxes[:, :2])
        rows += [(number, n, its.class_ids[n]) for n in np.flatnonzero(chosen)]
    for class_id, memory in enumerate(head.surroundings.known):
        own = [(view, n) for view, n, its_class in rows if its_class == class_id]
        if not own:
            continue
        own = [own[n] for n in np.linspace(0, len(own) - 1, ROWS).round().astype(int)]
        views = [view for view, _ in own]
        boxes = np.array([bank.objects[view].boxes[n] for view, n in own])
        tile_ids = torch.arange(ROWS, device=memory.device)
        features = stacked(bank.features, views)
        seen = head.describe(features, head.mean.new_tensor(boxes), tile_ids, round_box)
        memory[:] = seen

        images, xs, ys = np.array([bank.objects[view].origins[n] for view, n in own]).T
        sizes = np.sqrt(boxes[:, 2] * boxes[:, 3]) / [bank.collages[n].view.zoom for n in views]
        gaps = np.hypot(xs[:, None] - xs, ys[:, None] - ys)
        cosines, elsewhere = (seen @ seen.T).cpu().numpy(), images[:, None] != images
        nearby, between_images = (
            np.median(cosines.max(axis=1, initial=-1, where=pairs))
            for pairs in (elsewhere | (gaps > _APART * sizes), elsewhere)
        )
        usual = max(min(nearby, _MOST_USUAL), min(between_images, _MOST_BETWEEN_IMAGES))
        head.surroundings.usual[class_id] = float(usual)
