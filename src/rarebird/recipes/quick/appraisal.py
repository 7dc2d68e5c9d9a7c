"""How well an expert will know objects that it has not met, judged with no validation set.

The networks have learned the boxes by heart, but the descriptions are not trained. So each drawn
object is compared with the exemplars of all the others, as a new one would be.
"""

import logging
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from rarebird.core.arrays import Floats, Indices
from rarebird.core.iou import all_ious
from rarebird.data.shots import Shots
from rarebird.models.centre_head import USUAL_COHERENCE
from rarebird.models.refiner import Refiner, nearness
from rarebird.recipes.quick.bank import Bank
from rarebird.recipes.quick.examples import APART_IOU, EXEMPLAR_IOU

log = logging.getLogger(__name__)

_THRESHOLD_SHARE, _HALF_SURE_BOXES, _LEAST_THRESHOLD = 0.63, 1.5, 0.1
# The smaller an object, the more places an image has for things that pass for it.
_USUAL_SIZE, _FITTED_SIZES, _SIZE_POWER = 50, (25, 100), -0.4
_SURE_BOXES = 10  # past this, a likeness grows with their number by itself
_MOST_EXEMPLARS = 1200  # among more, as at a high effort, the nearest are nearer by chance alone
_LONE_KINSHIP, _LONE_MIMICRY = 0.5, 0.28  # for a class with one object: usual for several
_WEAK_LEAD = 0.925
_MISTAKEN_SHARE = 0.25
_LEAST_SIZE = 8.0  # pixels: the root of an area
_GROUND = -1


class Appraisal(NamedTuple):
    """Of one class."""

    kinship: float
    """The median likeness of a drawn object to the others."""
    mimicry: float
    """The median likeness of one of the head's false finds to them."""
    lead: float
    """The chance that such an object is more like them than one of the head's false finds is."""
    loner: Floats | None
    """The image and the centre of the one that is least like them."""
    rival: int | None
    """Another class, if many of these objects are more like it."""

    def threshold(self, boxes: int, size: float, coherence: float) -> float:
        """Between objects and mimics, in a form fitted to counts on training images held aside."""
        boxes = min(boxes, _SURE_BOXES)
        share = _THRESHOLD_SHARE * boxes / (boxes + _HALF_SURE_BOXES)
        share *= float(np.clip(size, *_FITTED_SIZES) / _USUAL_SIZE) ** _SIZE_POWER
        share *= min(coherence / USUAL_COHERENCE, 1)  # new objects of such a class score less
        return round(max(share * (self.kinship + self.mimicry) / 2, _LEAST_THRESHOLD), 3)


class _Described(NamedTuple):
    descriptions: Tensor
    class_ids: Indices
    origins: Floats
    are_drawn: np.ndarray

    def descriptions_of(self, class_id: int) -> Tensor:
        return self.descriptions[torch.from_numpy(self.class_ids == class_id)]


def appraise(bank: Bank, refiner: Refiner) -> list[Appraisal]:
    descriptions, *columns = zip(*_described(bank, refiner), strict=True)
    seen = _Described(torch.cat(descriptions).cpu(), *map(np.concatenate, columns))
    classes = len(bank.shots.classes)
    return [_appraisal(seen, class_id, classes) for class_id in range(classes)]


def warn_of_weakness(shots: Shots, appraisals: list[Appraisal], known: Sequence[str]) -> None:
    """Not of the `known` classes, whose earlier boxes these appraisals have not seen."""
    for name, count, size, its in zip(
        shots.classes, shots.counts(), shots.typical_sizes(), appraisals, strict=True
    ):
        if name in known:
            continue
        if count == 1:
            why = "One object says little of the others. Box four more that differ from it."
        elif size < _LEAST_SIZE:
            why = f"At about {size:.0f} px across, they show too little. Use sharper images."
        elif its.rival is not None:
            other = shots.classes[its.rival]
            why = f"It looks much like {other!r}. Box more of both, best where they stand together."
        elif its.loner is not None and its.lead < _WEAK_LEAD:
            image_id, x, y = its.loner
            why = (
                f"Its {count} boxes are little more like one another than some of the ground is. "
                f"Box more, first some like the one at pixel ({x:.0f}, {y:.0f}) of "
                f"{shots.images[int(image_id)].scene.name}, which is least like the rest."
            )
        else:
            continue
        log.warning("The model is likely to be weak on %r. %s", name, why)


def _described(bank: Bank, refiner: Refiner) -> Iterator[_Described]:
    """Of each view, the close-ups that fit an object or hold none."""
    for (boxes, features), objects in zip(bank.closeups, bank.objects, strict=True):
        # The last column stands for the ground, and wins where no object is near.
        ious = all_ious(boxes.double().numpy(), objects.boxes)
        best = np.insert(ious, len(objects.boxes), APART_IOU, axis=1).argmax(axis=1)
        rows = (best == len(objects.boxes)) | (ious.max(axis=1, initial=0) > EXEMPLAR_IOU)
        yield _Described(
            refiner.describe(features)[rows.tolist()],
            np.append(objects.class_ids, _GROUND)[best[rows]],
            np.vstack([objects.origins, np.zeros(3)])[best[rows]],
            np.append(~objects.are_guessed, False)[best[rows]],
        )


def _appraisal(seen: _Described, class_id: int, classes: int) -> Appraisal:
    rows = np.flatnonzero(seen.class_ids == class_id)
    rows = rows[np.linspace(0, len(rows) - 1, min(len(rows), _MOST_EXEMPLARS)).round().astype(int)]
    origins, owners = np.unique(seen.origins[rows], axis=0, return_inverse=True)
    exemplars, drawn = seen.descriptions[rows.tolist()], seen.are_drawn[rows]
    if len(origins) < 2 or not drawn.any():
        return Appraisal(_LONE_KINSHIP, _LONE_MIMICRY, 0, None, None)
    judged = exemplars[drawn.tolist()]
    own = nearness(judged @ exemplars.T * torch.tensor(owners[drawn, None] != owners))
    false = nearness(seen.descriptions_of(_GROUND) @ exemplars.T)
    lead = 1 - (own[:, None] <= false).sum().item() / max(len(own) * len(false), 1)

    counts = np.bincount(owners[drawn])
    means = np.where(counts, np.bincount(owners[drawn], own) / counts.clip(min=1), np.inf)
    mistaken = [
        (nearness(judged @ seen.descriptions_of(other).T) > own).sum() * (other != class_id)
        for other in range(classes)
    ]
    rival = int(np.argmax(mistaken)) if max(mistaken) > _MISTAKEN_SHARE * len(own) else None
    mimicry = false.median().item() if len(false) else _LONE_MIMICRY
    return Appraisal(own.median().item(), mimicry, lead, origins[means.argmin()], rival)
