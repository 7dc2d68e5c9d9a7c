"""Outlines as a file gives them, whoever or whatever drew them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from rarebird.core.arrays import Floats, Indices, Mask, Names
from rarebird.core.boxes import from_corners
from rarebird.core.errors import RarebirdError


class Label(NamedTuple):
    """One object, as a reader yields it. `corners` is x1, y1, ..., x4, y4 in pixels."""

    image: str
    class_name: str
    corners: Sequence[float]
    difficult: bool = False
    score: float = 1.0


@dataclass(frozen=True, eq=False)
class Labels:
    """A table of quadrilaterals. They are kept as drawn, because scoring uses them exactly."""

    image_names: Names
    class_names: Names
    corners: Floats
    """(N, 4, 2), in pixels."""
    difficult: Mask
    scores: Floats
    images: Mapping[str, Path | None]
    """Every image that the labels speak of, with or without objects, and its file if known."""
    upright: bool = False
    """Whether the format holds only envelopes, which say nothing of an object's direction."""

    @classmethod
    def from_rows(
        cls, rows: Iterable[Label], images: Mapping[str, Path | None], upright: bool = False
    ) -> Self:
        rows = list(rows)
        return cls(
            image_names=np.array([row.image for row in rows], dtype=object),
            class_names=np.array([row.class_name for row in rows], dtype=object),
            corners=np.array([row.corners for row in rows], dtype=np.float64).reshape(-1, 4, 2),
            difficult=np.array([row.difficult for row in rows], dtype=bool),
            scores=np.array([row.score for row in rows], dtype=np.float64),
            images={**dict.fromkeys(row.image for row in rows), **images},
            upright=upright,
        )

    def __len__(self) -> int:
        return len(self.corners)

    def __getitem__(self, rows: Mask | Indices) -> Self:
        return replace(
            self,
            image_names=self.image_names[rows],
            class_names=self.class_names[rows],
            corners=self.corners[rows],
            difficult=self.difficult[rows],
            scores=self.scores[rows],
        )

    @property
    def classes(self) -> list[str]:
        return sorted(set(self.class_names))

    @property
    def boxes(self) -> Floats:
        return from_corners(self.corners)

    def choose_classes(self, wanted: str | Sequence[str] | None) -> list[str]:
        """A list of classes, or `"a, b"`, checked against those present; by default, all."""
        present = self.classes
        if wanted is None:
            return present
        if isinstance(wanted, str):
            parts = [wanted] if wanted in present else wanted.split(",")
            wanted = [part.strip() for part in parts if part.strip()]
        unknown = [name for name in wanted if name not in present]
        if unknown or not wanted:
            raise RarebirdError(
                f"The labels have no class {', '.join(map(repr, unknown or ['']))}. "
                f"Choose from: {', '.join(present)}."
            )
        return sorted(set(wanted))


def rows_by_name(names: Iterable[str]) -> dict[str, Indices]:
    """The row numbers that hold each name, found in one pass."""
    rows: dict[str, list[int]] = {}
    for row, name in enumerate(names):
        rows.setdefault(name, []).append(row)
    return {name: np.array(numbers) for name, numbers in rows.items()}
