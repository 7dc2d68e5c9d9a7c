"""The crops that the refiner learns from: boxes that nearly fit, and boxes round nothing."""

from collections.abc import Sequence

import numpy as np
import torch

from rarebird.core.arrays import Floats
from rarebird.core.iou import all_ious
from rarebird.core.progress import each_of
from rarebird.data.views import SIDE
from rarebird.models.centre_head import CentreHead
from rarebird.models.dinov2 import Dinov2
from rarebird.models.refiner import cut_crops, moved, quarter_turned
from rarebird.recipes.quick.bank import Bank, Closeups, are_inner
from rarebird.recipes.quick.examples import APART_IOU, GUESSED_WEIGHT
from rarebird.recipes.quick.levels import SIZE

_OBJECT_SHARE, _REJECTED_SHARE = 0.65, 0.15
_JITTER, _SIZE_JITTER = np.array([0.3, 0.3, 0.25, 0.25, 0.3]), 0.25
_STRONG, _SLIGHT = (0.3, 1.3), (0.1, 0.3)
_CROPS_AT_ONCE = 32


def take_closeups(
    bank: Bank, head: CentreHead, backbone: Dinov2, count: int, rng: np.random.Generator
) -> list[Closeups]:
    """For each view."""
    # A row is a view's number, then a box in it.
    rows = _near_objects(bank, round(_OBJECT_SHARE * count), rng)
    rows = np.vstack([rows, _rejected(bank, round(_REJECTED_SHARE * count), rng)])
    rows = np.vstack([rows, _false_finds(bank, head, max(count - len(rows), 1), rng)])
    rows = rows[np.argsort(rows[:, 0], kind="stable")]
    counts = np.bincount(rows[:, 0].astype(int), minlength=len(bank)).tolist()

    quarters = torch.tensor(rng.integers(4, size=len(rows)))
    boxes = quarter_turned(torch.tensor(rows[:, 1:]), quarters).float().split(counts)
    crops = torch.cat(list(map(cut_crops, bank.pixels, boxes, strict=True))).to(bank.device)
    batches = each_of("Looking closer", crops.split(_CROPS_AT_ONCE))
    features = torch.cat([backbone(batch).bfloat16() for batch in batches]).split(counts)
    # Copies, or one view that a later round keeps would hold on to all.
    return list(map(Closeups, boxes, map(torch.clone, features), strict=True))


def _near_objects(bank: Bank, count: int, rng: np.random.Generator) -> Floats:
    """Each class gets as many, and a crowded view no more than one with a single object."""
    rows, chances = _numbered([each.boxes for each in bank.objects]), []
    for each in bank.objects:
        weights = np.where(each.are_guessed, GUESSED_WEIGHT, 1) * are_inner(each.boxes[:, :2])
        chances.append(weights / np.bincount(each.class_ids, weights)[each.class_ids].clip(min=1))
    weights = np.concatenate(chances)
    class_ids = np.concatenate([each.class_ids for each in bank.objects])
    shown, parts = np.unique(class_ids[weights > 0]), [rows[:0]]
    for its in (weights * (class_ids == class_id) for class_id in shown):
        chosen = rng.choice(rows, max(count // len(shown), 1), p=its / its.sum())
        # The first is left as it is, so that every class has an exemplar.
        parts += [chosen[:1], _jittered(chosen[1:], _STRONG, bank.shots.upright, rng)]
    return np.vstack(parts)


def _rejected(bank: Bank, count: int, rng: np.random.Generator) -> Floats:
    rows = _numbered([each.rejected for each in bank.objects])
    rows = rng.permutation(rows[are_inner(rows[:, 1:3])])[:count]
    return _jittered(rows, _SLIGHT, bank.shots.upright, rng)


def _false_finds(bank: Bank, head: CentreHead, count: int, rng: np.random.Generator) -> Floats:
    """The head's strongest; and if there are too few, boxes at random."""
    boxes, scores, classes = [], [], tuple(range(len(bank.shots.classes)))
    of_views = bank.searched(lambda features: head.find(features, classes, bank.shots.upright))
    for objects, found in zip(bank.objects, of_views, strict=True):
        overlaps = all_ious(found.boxes, np.vstack([objects.boxes, objects.doubtful]))
        wrong = (overlaps.max(axis=1, initial=0) < APART_IOU) & are_inner(found.boxes[:, :2])
        boxes.append(found.boxes[wrong])
        scores.append(found.scores[wrong])
    strongest = _numbered(boxes)[np.argsort(-np.concatenate(scores), kind="stable")]
    low = 0, SIZE, SIZE, SIZE, SIZE / 3, 0
    high = len(bank), SIDE - SIZE, SIDE - SIZE, 2 * SIZE, SIZE, 0
    return np.vstack([strongest, rng.uniform(low, high, (count, 6))])[:count]


def _numbered(boxes: Sequence[Floats]) -> Floats:
    numbers = np.repeat(np.arange(len(boxes)), [len(each) for each in boxes])
    return np.column_stack([numbers, np.concatenate(boxes)])


def _jittered(
    rows: Floats, strengths: tuple[float, float], upright: bool, rng: np.random.Generator
) -> Floats:
    offsets = rng.normal(size=(len(rows), len(_JITTER))) * _JITTER
    offsets[:, 2:4] += rng.normal(size=(len(rows), 1)) * _SIZE_JITTER
    offsets *= rng.uniform(*strengths, (len(rows), 1))
    boxes = moved(torch.tensor(rows[:, 1:]), torch.tensor(offsets), upright)
    return np.column_stack([rows[:, 0], boxes.numpy()])
