"""Outlines as a file gives them, whoever or whatever drew them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Literal, NamedTuple, Self

import numpy as np
import shapely

from rarebird.core.address import Address
from rarebird.core.arrays import Floats, Indices, Mask, Names
from rarebird.core.boxes import from_corners
from rarebird.core.errors import RarebirdError
from rarebird.core.lists import listed_names
from rarebird.core.polygons import smallest_corners
from rarebird.core.scene import Scene

Kind = Literal["labels", "rejected", "complete"]
"""An object; a find that is not one; or a region in which every object of the class is boxed."""


class Label(NamedTuple):
    """One object, as a reader yields it."""

    class_name: str
    points: Sequence[float]
    """x1, y1, x2, y2, ... in pixels. Any number but four stand for the smallest box round them."""
    difficult: bool = False
    score: float = 1.0
    upright: bool = False
    """Whether it is only an envelope, which says nothing of the object's direction."""
    fields: Mapping[str, str] | None = None
    """What else the file says of it, for captions."""
    kind: Kind = "labels"


@dataclass(frozen=True, eq=False)
class Labels:
    """A table of quadrilaterals. They are kept as drawn, because scoring uses them exactly."""

    image_names: Names
    class_names: Names
    corners: Floats
    """(N, 4, 2), in pixels."""
    difficult: Mask
    scores: Floats
    images: Mapping[str, Address | None]
    """Every image that the labels speak of, with or without objects, and its place if known."""
    upright: bool = False
    """Whether all are envelopes."""
    sizes: Mapping[str, tuple[int, int]] = field(default_factory=dict)
    """The width and height that the labels give for an image, if they do."""
    fields: Names | None = None
    """Each row's `Label.fields`, if any row has some."""
    remarks: Mapping[str, Sequence[Label]] = field(default_factory=dict)
    """By image: the rejected finds and complete regions, which are not rows of the table."""

    @classmethod
    def from_rows(
        cls, rows_of: Mapping[str, Sequence[Label]], images: Mapping[str, Address | None] = {}
    ) -> Self:
        """From each image's rows."""
        remarks = {n: [row for row in its if row.kind != "labels"] for n, its in rows_of.items()}
        rows_of = {n: [row for row in its if row.kind == "labels"] for n, its in rows_of.items()}
        rows = list(chain.from_iterable(rows_of.values()))
        names = np.array(list(rows_of), dtype=object)
        return cls(
            image_names=names.repeat(np.array(list(map(len, rows_of.values())), dtype=np.intp)),
            class_names=np.array([row.class_name for row in rows], dtype=object),
            corners=_quadrilaterals([row.points for row in rows]),
            difficult=np.array([row.difficult for row in rows], dtype=bool),
            scores=np.array([row.score for row in rows], dtype=np.float64),
            images={**dict.fromkeys(rows_of), **images},
            upright=bool(rows) and all(row.upright for row in rows),
            fields=np.array([row.fields for row in rows]) if any(r.fields for r in rows) else None,
            remarks={name: its for name, its in remarks.items() if its},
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
            fields=None if self.fields is None else self.fields[rows],
        )

    @property
    def classes(self) -> list[str]:
        return sorted(set(self.class_names))

    @property
    def boxes(self) -> Floats:
        return from_corners(self.corners)

    def rows_by_image(self) -> dict[str, Indices]:
        """The row numbers of every image, also of those with none."""
        nothing = np.empty(0, dtype=np.intp)
        return dict.fromkeys(self.images, nothing) | rows_by_name(self.image_names)

    def size_mismatch(self, scene: Scene) -> str | None:
        size = scene.width, scene.height
        if (stated := self.sizes.get(scene.name, size)) == size:
            return None
        return (
            f"{scene.name} is {size[0]} × {size[1]} px, but was {stated[0]} × {stated[1]} when it "
            "was labelled. See that its boxes fit, with `rarebird check --preview`."
        )

    def choose_classes(self, wanted: str | Sequence[str] | None) -> list[str]:
        """A list of classes, or `"a, b"`, checked against those present; by default, all."""
        present = self.classes
        if wanted is None:
            return present
        wanted = listed_names(wanted, present)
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


def _quadrilaterals(outlines: Sequence[Sequence[float]]) -> Floats:
    counts = np.array([len(each) // 2 for each in outlines], dtype=np.intp)
    points = np.fromiter(chain.from_iterable(outlines), dtype=np.float64).reshape(-1, 2)
    corners, is_four = np.empty((len(counts), 4, 2)), counts == 4
    corners[is_four] = points[is_four.repeat(counts)].reshape(-1, 4, 2)
    if not is_four.all():
        owners = np.arange((~is_four).sum()).repeat(counts[~is_four])
        others = shapely.multipoints(points[~is_four.repeat(counts)], indices=owners)
        corners[~is_four] = smallest_corners(others)
    return _uncrossed(corners)


def _uncrossed(corners: Floats) -> Floats:
    """Corners may be listed in any order, and an outline that turns twice each way crosses."""
    points = corners @ np.array([1, 1j])
    sides = np.roll(points, -1, axis=1) - points
    turns = np.sign((sides.conj() * np.roll(sides, -1, axis=1)).imag)
    crossed = (turns.sum(axis=1) == 0) & turns.all(axis=1)
    order = np.angle(points - points.mean(axis=1, keepdims=True))[crossed].argsort(axis=1)
    corners[crossed] = np.take_along_axis(corners[crossed], order[..., None], axis=1)
    return corners
