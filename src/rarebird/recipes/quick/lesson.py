"""What a round of learning keeps, and how new labels differ from it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from rarebird.core.arrays import Floats, Mask
from rarebird.core.boxes import to_corners
from rarebird.core.reading import Reading
from rarebird.data.remarks import Remark
from rarebird.data.shots import LabelledImage, Shots
from rarebird.recipes.job import Job
from rarebird.recipes.quick.bank import Bank
from rarebird.recipes.quick.budget import Budget
from rarebird.recipes.quick.collage import sources
from rarebird.recipes.quick.detector import QuickDetector
from rarebird.recipes.quick.places import Place

_LIKE = 1.4  # stretches within this ratio are covered by the views' own variety
_SAME_RESOLUTION = 1.02
_MOST_WITHDRAWN = 0.3  # of the boxes; weights forget more than that too slowly


@dataclass(frozen=True, eq=False)
class Lesson:
    job: Job
    budget: Budget
    shots: Shots
    """As they were drawn. The bank's have the unboxed objects too."""
    bank: Bank
    detector: QuickDetector

    def suits(self, shots: Shots, job: Job) -> bool:
        """Whether revising would end near to where learning afresh does."""
        old = self.shots
        if _setting(old, self.job) != _setting(shots, job):
            return False
        return (
            _are_near(_spans(old.reading), _spans(shots.reading), _LIKE)
            and _are_near([old.resolution or 1], [shots.resolution or 1], _SAME_RESOLUTION)
            and self.withdrawn(shots) <= _MOST_WITHDRAWN * sum(old.counts())
        )

    def withdrawn(self, shots: Shots) -> int:
        """How many boxes were deleted or changed."""
        return sum(not place.is_remark for place in _new_places(shots, self.shots))

    def changes(self, shots: Shots) -> tuple[Shots, list[Place]]:
        """The shots with each withdrawn box rejected, lest it be found again; and what is new."""
        before = {image.raster.fingerprint: image for image in self.shots.images}
        images = []
        for image in shots.images:
            old = before.get(image.raster.fingerprint, image)
            gone = _are_new(old, image)
            rejected = map(
                Remark.rejecting, old.class_ids[gone], to_corners(old.boxes[gone]), strict=True
            )
            images.append(replace(image, remarks=(*image.remarks, *rejected)))
        shots = replace(shots, images=tuple(images))
        return self._with_earlier_withdrawals(shots), _new_places(self.shots, shots)

    def _with_earlier_withdrawals(self, shots: Shots) -> Shots:
        """They are the remarks that the bank has, and that nobody made."""
        withdrawals = {}
        for made, taught in zip(self.shots.images, self.bank.shots.images, strict=True):
            withdrawals[made.raster.fingerprint] = taught.remarks[len(made.remarks) :]
        images = (
            replace(each, remarks=(*each.remarks, *withdrawals.get(each.raster.fingerprint, ())))
            for each in shots.images
        )
        return replace(shots, images=tuple(images))

    def carried_to(self, shots: Shots, most: int, rng: np.random.Generator) -> Bank:
        """The bank for the images that are still labelled, with at most so many views."""
        ids = {image.raster.fingerprint: n for n, image in enumerate(shots.images)}
        names = enumerate(image.raster.fingerprint for image in self.shots.images)
        now = {number: ids[name] for number, name in names if name in ids}
        boxed = {None, *(source for its in sources(shots) for source in its)}
        moved = {
            row: collage
            for row, old in enumerate(self.bank.collages)
            if (collage := old.renumbered(now)) and boxed >= {each.source for each in old.pastes}
        }
        rows = sorted(rng.permutation(list(moved))[:most].tolist())
        return replace(self.bank[rows], shots=shots, collages=[moved[row] for row in rows])


def _new_places(old: Shots, new: Shots) -> list[Place]:
    """Where `new` says something that `old` did not."""
    before = {image.raster.fingerprint: image for image in old.images}
    places: list[Place] = []
    for image_id, image in enumerate(new.images):
        earlier = before.get(image.raster.fingerprint)
        rows, said = _are_new(image, earlier), set(earlier.remarks if earlier else ())
        places += map(
            partial(Place.of_box, image_id), image.class_ids[rows], image.boxes[rows], strict=True
        )
        places += [Place.of_remark(image_id, each) for each in image.remarks if each not in said]
    return places


def _are_new(image: LabelledImage, earlier: LabelledImage | None) -> Mask:
    def rows(each: LabelledImage) -> Floats:
        return np.column_stack([each.boxes, each.class_ids]).round(1)

    known = set(map(tuple, rows(earlier))) if earlier else set()
    return np.array([tuple(row) not in known for row in rows(image)], dtype=bool)


def _setting(shots: Shots, job: Job) -> tuple[object, ...]:
    about = job.effort, job.seed, job.backbone, job.team.device
    return shots.classes, shots.upright, shots.complete, shots.reading.bands, about


def _spans(reading: Reading) -> list[float]:
    return [each.white - each.black for each in reading.stretches]


def _are_near(old: Sequence[float], new: Sequence[float], ratio: float) -> bool:
    return len(old) == len(new) and bool((abs(np.log(np.divide(old, new))) < np.log(ratio)).all())
