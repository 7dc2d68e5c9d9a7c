"""Learning with the quick recipe, from top to bottom."""

from collections.abc import Sequence
from copy import deepcopy
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from rarebird.core.arrays import Floats
from rarebird.core.progress import progress
from rarebird.data.shots import Shots
from rarebird.data.views import plan_views
from rarebird.models.centre_coding import Targets, loss
from rarebird.models.centre_head import CentreHead
from rarebird.models.device import repeatable
from rarebird.models.pretrained import load_dinov2
from rarebird.recipes.quick.bank import Bank, Objects, fill_bank
from rarebird.recipes.quick.detector import QuickDetector
from rarebird.recipes.quick.levels import choose_levels
from rarebird.recipes.quick.thresholds import choose_thresholds
from rarebird.recipes.quick.unboxed import find_unboxed, look_alike_cells
from rarebird.training.loop import train


class Budget(NamedTuple):
    views: int
    scout_steps: int
    steps: int


BUDGETS = {
    "low": Budget(views=200, scout_steps=150, steps=300),
    "normal": Budget(views=480, scout_steps=250, steps=800),
    "high": Budget(views=1440, scout_steps=400, steps=2000),
}

_TAP_DEPTHS = (0.25, 0.5, 0.75)  # the last quarter of the backbone costs time and adds nothing
_BATCH = 12
_LEARNING_RATE = 1.5e-3


def learn_quick(
    shots: Shots, effort: str, seed: int, device: torch.device, backbone: Path | None
) -> tuple[QuickDetector, Floats]:
    """Returns the detector, and a threshold for each class."""
    budget, levels, rng = BUDGETS[effort], choose_levels(shots), np.random.default_rng(seed)
    with repeatable(seed):
        network = load_dinov2(backbone, _TAP_DEPTHS)
        detector = QuickDetector(network, shots.classes, levels, shots.upright).to(device)
        head = detector.head
        bank = fill_bank(shots, plan_views(shots, levels, budget.views, rng), network, rng)
        head.mean = bank.ground().mean(dim=0)

        objects = [Objects(image.boxes, image.class_ids, image.difficult) for image in shots.images]
        if not shots.complete:
            scout = deepcopy(head)
            targets = bank.targets(objects, look_alike_cells(bank, bank.targets(objects).heat))
            _fit(scout, bank, targets, budget.scout_steps, rng, "Finding unboxed objects")
            objects = find_unboxed(bank, scout)
        _fit(head, bank, bank.targets(objects), budget.steps, rng, "Learning")

        head.prototypes = _prototypes(head, bank, objects)
        return detector.eval(), choose_thresholds(bank, head, objects)


def _fit(
    head: CentreHead, bank: Bank, targets: Targets, steps: int, rng: np.random.Generator, title: str
) -> None:
    def batch_loss() -> Tensor:
        rows = torch.from_numpy(rng.integers(len(bank.views), size=_BATCH))
        return loss(head(bank.features[rows]), Targets(*(column[rows] for column in targets)))

    with progress(title, steps) as advance:
        train(head, batch_loss, steps, _LEARNING_RATE, advance)


def _prototypes(head: CentreHead, bank: Bank, objects: Sequence[Objects]) -> Tensor:
    sums = torch.zeros_like(head.prototypes)
    for features, boxes, class_ids in bank.examples(objects):
        descriptions = head.describe(features, boxes, np.zeros_like(class_ids))
        sums += torch.eye(len(sums))[class_ids].T.to(sums) @ descriptions
    return functional.normalize(sums, dim=1)
