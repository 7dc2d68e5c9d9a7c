"""What the refiner is taught about the close-ups, from the labels as they now stand."""

from collections.abc import Sequence
from itertools import chain, compress
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from rarebird.core.iou import all_ious
from rarebird.models.refiner import Refiner, offsets_to
from rarebird.recipes.quick.bank import Bank, Closeups, Objects, stacked

GUESSED_WEIGHT = 0.3  # of a box that a person drew
APART_IOU, EXEMPLAR_IOU = 0.2, 0.6

_ON_IOU = 0.3


class Examples(NamedTuple):
    features: Sequence[Tensor]
    """(GRID, GRID, channels) for each, in bfloat16: the bank's own, and no copies."""
    ious: Tensor
    """(N, classes): with the best object of each."""
    offsets: Tensor
    """To the best object of all."""
    weights: Tensor
    """How far to trust those."""


def examples_of(bank: Bank, last_views: int = 0) -> tuple[Examples, int]:
    """Those that are not on doubtful ground, and how many of them the last views gave."""
    classes = len(bank.shots.classes)
    parts = [_judged(*its, classes) for its in zip(bank.closeups, bank.objects, strict=True)]
    features, *taught = zip(*parts, strict=True)
    examples = Examples([*chain(*features)], *(torch.cat(each).to(bank.device) for each in taught))
    return examples, sum(len(each.ious) for each in parts[len(parts) - last_views :])


def choose_exemplars(
    refiner: Refiner, examples: Examples, new: int, rng: np.random.Generator
) -> None:
    """The last `new` examples may take half of the places, so that a correction counts."""
    for memory, ious in zip(refiner.exemplars, examples.ious.T.cpu(), strict=True):
        rows = rng.permutation(np.flatnonzero(ious >= ious.max().clamp(max=EXEMPLAR_IOU)))
        first = rows[rows >= len(ious) - new][: len(memory) // 2]
        rows = np.resize(np.append(first, rows[~np.isin(rows, first)]), len(memory))
        memory[:] = refiner.describe(stacked(examples.features, rows))


def choose_rivals(refiner: Refiner, bank: Bank, rng: np.random.Generator) -> None:
    """The close-ups of rejected finds, unless one of that class was boxed there after all."""
    class_ids, descriptions = [], [refiner.mean[None][:0]]
    for (boxes, features), objects in zip(bank.closeups, bank.objects, strict=True):
        if not len(objects.rejected):
            continue
        on = all_ious(boxes.double().numpy(), objects.rejected) > EXEMPLAR_IOU
        alike = objects.rejected_class_ids[:, None] == objects.class_ids
        on &= ~(alike & (all_ious(objects.rejected, objects.boxes) > APART_IOU)).any(axis=1)
        rows, rejected = np.nonzero(on)
        class_ids += objects.rejected_class_ids[rejected].tolist()
        descriptions.append(refiner.describe(features[rows.tolist()]))
    described = torch.cat(descriptions)
    for class_id, memory in enumerate(refiner.rivals.zero_()):
        rows = rng.permutation(np.flatnonzero(np.equal(class_ids, class_id)))[: len(memory)]
        memory[: len(rows)] = described[rows.tolist()]


def _judged(closeups: Closeups, objects: Objects, classes: int) -> Examples:
    boxes = closeups.boxes.double()
    overlaps, ious = all_ious(objects.boxes, boxes.numpy()), np.zeros((classes, len(boxes)))
    np.maximum.at(ious, objects.class_ids, overlaps)
    goals, weights = boxes, np.zeros(len(boxes))
    if len(objects.boxes):
        best = overlaps.argmax(axis=0)
        goals = torch.tensor(objects.boxes[best])
        weights = np.where(objects.are_guessed[best], GUESSED_WEIGHT, 1)
    doubts = all_ious(objects.doubtful, boxes.numpy()).max(axis=0, initial=0)
    known = torch.tensor((doubts < APART_IOU) | (ious.max(axis=0) > _ON_IOU))
    taught = torch.tensor(ious.T), offsets_to(boxes, goals), torch.tensor(weights)
    features = list(compress(closeups.features, known.tolist()))
    return Examples(features, *(column[known].float() for column in taught))
