"""The one result type."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from rarebird.core.arrays import Floats, Indices, Names
from rarebird.core.boxes import to_corners
from rarebird.core.errors import RarebirdError
from rarebird.core.labels import Labels, rows_by_name
from rarebird.core.polygons import Areas
from rarebird.core.scene import Scene


@dataclass(frozen=True, eq=False, repr=False)
class Detections:
    """Oriented boxes found in one or more scenes. Slice it like an array: `found[mask]`."""

    boxes: Floats
    """(N, 5): cx, cy, length, width, angle, in the scene's pixels (see `core.boxes`)."""
    scores: Floats
    """(N,), from 0 to 1."""
    class_ids: Indices
    """(N,), positions in `classes`."""
    scene_ids: Indices
    """(N,), positions in `scenes`; from a `Detector`, positions in its batch of tiles."""
    classes: tuple[str, ...]
    scenes: tuple[Scene, ...] = ()
    """Every scene that was searched, with or without finds."""
    areas: Areas | None = None
    """The polygons that the search was limited to."""

    def __post_init__(self) -> None:
        count = len(self.scores)
        shapes = [self.boxes.shape, self.scores.shape, self.class_ids.shape, self.scene_ids.shape]
        if shapes != [(count, 5), (count,), (count,), (count,)]:
            raise ValueError(f"Expected boxes (N, 5) and three columns (N,), got {shapes}")
        if not (np.isfinite(self.boxes).all() and np.isfinite(self.scores).all()):
            raise ValueError("Boxes and scores must be finite")

    @classmethod
    def empty(cls, classes: tuple[str, ...]) -> Self:
        nothing = np.empty(0, dtype=np.intp)
        return cls(np.empty((0, 5)), np.empty(0), nothing, nothing, classes)

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        """The rows of all parts, which number their classes and scenes as the first does."""
        return replace(
            parts[0],
            boxes=np.concatenate([part.boxes for part in parts]),
            scores=np.concatenate([part.scores for part in parts]),
            class_ids=np.concatenate([part.class_ids for part in parts]),
            scene_ids=np.concatenate([part.scene_ids for part in parts]),
        )

    def __len__(self) -> int:
        return len(self.scores)

    def __getitem__(self, rows: ArrayLike | slice) -> Self:
        chosen = np.atleast_1d(np.arange(len(self))[rows])  # type: ignore[index]
        return replace(
            self,
            boxes=self.boxes[chosen],
            scores=self.scores[chosen],
            class_ids=self.class_ids[chosen],
            scene_ids=self.scene_ids[chosen],
        )

    def __repr__(self) -> str:
        return f"Detections({self.counts()} in {len(self.scenes)} scene(s))"

    @property
    def corners(self) -> Floats:
        """(N, 4, 2), in pixels, clockwise on screen."""
        return to_corners(self.boxes)

    @property
    def class_names(self) -> Names:
        return np.array(self.classes, dtype=object)[self.class_ids]

    @property
    def image_names(self) -> Names:
        return np.array([scene.name for scene in self.scenes], dtype=object)[self.scene_ids]

    def counts(self) -> dict[str, int]:
        """How many of each class were found, zeros included."""
        totals = np.bincount(self.class_ids, minlength=len(self.classes))
        return dict(zip(self.classes, totals.tolist(), strict=True))

    def counts_by_area(self) -> dict[str, dict[str, int]]:
        """`counts` for each of `areas`. A find counts in every one that holds its centre."""
        names = self.areas.names if self.areas else ()
        rows, area_ids = self.in_areas()
        totals = np.zeros((len(names), len(self.classes)), dtype=int)
        np.add.at(totals, (area_ids, self.class_ids[rows]), 1)
        counts = (dict(zip(self.classes, each, strict=True)) for each in totals.tolist())
        return dict(zip(names, counts, strict=True))

    def in_areas(self) -> tuple[Indices, Indices]:
        """The pairs of a row, and one of `areas` that holds its centre."""
        pairs = [np.empty((2, 0), dtype=np.intp)]
        if self.areas:
            rows_of = rows_by_name(self.image_names)
            for scene in (scene for scene in self.scenes if scene.name in rows_of):
                rows = rows_of[scene.name]
                mine, area_ids = self.areas.meeting(scene, self.boxes[rows, None, :2])
                pairs.append(np.stack([rows[mine], area_ids]))
        rows, area_ids = np.concatenate(pairs, axis=1)
        return rows, area_ids

    def to_labels(self) -> Labels:
        return Labels(
            image_names=self.image_names,
            class_names=self.class_names,
            corners=self.corners,
            difficult=np.zeros(len(self), dtype=bool),
            scores=self.scores,
            images=dict.fromkeys(scene.name for scene in self.scenes),
        )


class SkippedImages(RarebirdError):
    """Some images could not be read. The others were searched, and their finds were written."""

    def __init__(self, detections: Detections, reasons: Mapping[str, str]) -> None:
        super().__init__(detections, reasons)
        self.detections, self.reasons = detections, reasons

    def __str__(self) -> str:
        total = len(self.reasons) + len(self.detections.scenes)
        return (
            f"{len(self.reasons)} of {total} images could not be searched, such as "
            f"{next(iter(self.reasons))}. The result holds the others."
        )
