"""What the person has marked, in each image's pixels, and edits of it."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from os.path import samestat
from typing import Annotated

import numpy as np
import shapely
from pydantic import AfterValidator, BaseModel, Field

from rarebird.core.arrays import Floats, Indices, Mask, Names, Shapes
from rarebird.core.boxes import bounds
from rarebird.core.errors import RarebirdError
from rarebird.core.labels import Kind
from rarebird.core.polygons import Polygons, smallest_corners
from rarebird.core.scene import Scene
from rarebird.io.layers.geopackage import from_blobs
from rarebird.io.layers.marks import MarkFile, Row
from rarebird.io.sheet import class_name, plain_name
from rarebird.io.text import LARGEST_NUMBER
from rarebird.web.album import Album

_SAME_PIXELS = 0.05

Coordinate = Annotated[float, Field(gt=-LARGEST_NUMBER, lt=LARGEST_NUMBER)]
Point = tuple[Coordinate, Coordinate]


class Content(BaseModel):
    name: Annotated[str, Field(max_length=200), AfterValidator(class_name)]
    corners: tuple[Point, Point, Point, Point]
    difficult: bool = False


class Edit(BaseModel):
    """Without a `version` it adds a mark, and without `content` it deletes one."""

    image: int
    kind: Kind
    fid: Annotated[int, Field(ge=0, lt=2**63)] | None = None
    version: int | None = None
    """Of the mark as the page last saw it."""
    content: Content | None = None


class Conflict(RarebirdError):
    """An edit of a mark that has changed since the page saw it."""


@dataclass(frozen=True, eq=False)
class ImageMarks:
    rows: Names
    """Each is a `Row`."""
    kinds: Names
    names: Names
    fids: Indices
    shapes: Shapes
    corners: Floats

    @cached_property
    def envelopes(self) -> Floats:
        return bounds(self.corners)

    def has(self, kind: Kind, name: str, corners: Floats) -> bool:
        twins = self.where(abs(self.envelopes - bounds(corners)).max(axis=1) < _SAME_PIXELS)
        return bool(((twins.kinds == kind) & (twins.names == name)).any())

    def columns(self) -> tuple[np.ndarray, ...]:
        return self.rows, self.kinds, self.names, self.fids, self.shapes, self.corners

    def where(self, rows: Mask) -> ImageMarks:
        return ImageMarks(*(column[rows] for column in self.columns()))

    def joined(self, other: ImageMarks) -> ImageMarks:
        return ImageMarks(*map(np.concatenate, zip(self.columns(), other.columns(), strict=True)))


class Marks:
    """The file is the truth; this is a copy that follows it. One thread at a time may use it."""

    def __init__(self, file: MarkFile, album: Album) -> None:
        self.file, self._album, self._opened = file, album, file.path.stat()
        self.classes: list[str] = []
        """In the order of their first use, so that each keeps its colour."""
        self.revision, self._seen = 0, -1
        self.refresh()

    def refresh(self) -> None:
        """Take in what other programs have saved."""
        if (now := self.file.outside_edits()) == self._seen:
            return
        rows = [row for row in self.file.rows() if row.blob or None not in row.pixels]
        self.by_image = self._share_out(rows)
        placed = [row for marks in self.by_image.values() for row in marks.rows]
        self.counts = Counter((row.kind, _name(row)) for row in placed)
        self.unplaced = len(rows) - len(placed)
        boxes = [row for row in rows if row.kind == "labels"]
        self._upright = bool(boxes) and all(row.upright for row in boxes)
        self.classes = list(dict.fromkeys([*self.classes, *map(_name, rows)]))
        self._seen, self.revision = now, self.revision + 1

    def of(self, image: int) -> ImageMarks:
        return self.by_image.get(image, _NO_MARKS)

    def apply(self, edits: Sequence[Edit]) -> list[Row | None]:
        """All of them or none. Returns the rows that they leave."""
        with self.file.editing():
            # With a write-ahead log, SQLite would go on writing to the file that is gone.
            if not samestat(self._opened, self.file.path.stat()):
                raise RarebirdError(
                    f"{self.file.path} was replaced by another program. Stop `rarebird review`, "
                    "and run it again."
                )
            self.refresh()
            before = [self._current(edit) for edit in edits]
            after = list(map(self._write, edits, before, strict=True))
            classes = list(dict.fromkeys([*self.classes, *map(_name, filter(None, after))]))
            if classes != self.classes:
                self.file.restyle(classes)
        for edit, old, new in zip(edits, before, after, strict=True):
            self._follow(edit.image, old, new)
        self.classes, self.revision = classes, self.revision + 1
        return after

    def _share_out(self, rows: Sequence[Row]) -> dict[int, ImageMarks]:
        """Each row to one image: the one that it names, or else the first that lies under it."""
        scenes, crs = self._album.scenes, self.file.crs
        named: dict[int, list[Row]] = {}
        for row in rows:
            if (image := self._album.number_of(row.image)) is not None:
                named.setdefault(image, []).append(row)
        by_image = {image: _place(its, scenes[image], crs) for image, its in named.items()}
        placed = {row[:2] for marks in by_image.values() for row in marks.rows}
        if not (strays := [row for row in rows if row.blob and row[:2] not in placed]):
            return by_image
        polygons = Polygons(from_blobs([row.blob for row in strays]), crs)
        for image, scene in enumerate(scenes):
            over = [strays[number] for number in polygons.over(scene).tolist()]
            if not scene.location:  # plain pictures all lie in one place
                over = [row for row in over if len(scenes) == 1 and not row.image]
            if over := [row for row in over if row[:2] not in placed]:
                by_image[image] = by_image.get(image, _NO_MARKS).joined(_place(over, scene, crs))
                placed |= {row[:2] for row in over}
        return by_image

    def _current(self, edit: Edit) -> Row | None:
        row = None if edit.fid is None else self.file.row(edit.kind, edit.fid)
        if (row and row.version) != edit.version:
            raise Conflict(
                "That box was changed in another tab or program, so this edit was not made."
            )
        return row

    def _write(self, edit: Edit, old: Row | None) -> Row | None:
        scene = self._album.scenes[self._album.check(edit.image)]
        if not (content := edit.content):
            if old and old.fid is not None:
                self.file.delete(old.kind, old.fid)
            return None
        corners = np.array([content.corners])
        outline = shapely.polygons(corners[0])
        if not (outline.is_valid and outline.area >= 1):
            raise RarebirdError("That box has no area. Draw a larger one.")
        if not outline.centroid.intersects(shapely.polygons(scene.corners)):
            raise RarebirdError("The middle of a box must lie on the image.")
        if not old and self.of(edit.image).has(edit.kind, content.name, corners):
            raise Conflict("That box is already there.")
        about = edit.kind, content.name, content.difficult, self._upright
        return self.file.put(self.file.new_rows(scene, corners, [about])[0]._replace(fid=edit.fid))

    def _follow(self, image: int, old: Row | None, new: Row | None) -> None:
        marks = self.of(image)
        if old:
            marks = marks.where((marks.fids != old.fid) | (marks.kinds != old.kind))
            self.counts[old.kind, _name(old)] -= 1
        if new:
            marks = marks.joined(_place([new], self._album.scenes[image], self.file.crs))
            self.counts[new.kind, _name(new)] += 1
        self.by_image[image] = marks


def _name(row: Row) -> str:
    return plain_name(str(row.class_name or ""))


def _place(rows: Sequence[Row], scene: Scene, crs: str | None) -> ImageMarks:
    """Those of the rows that lie on a scene."""
    shapes = np.full(len(rows), None)
    if rows:
        polygons = Polygons(from_blobs([row.blob for row in rows]), crs)
        over = polygons.over(scene)
        shapes[over] = polygons.in_pixels(scene, over)
    for number, row in enumerate(rows):
        if not row.blob:
            shapes[number] = shapely.polygons(np.array(row.pixels).reshape(4, 2))
    kept = np.flatnonzero(~shapely.is_missing(shapes))
    rows, shapes = [rows[number] for number in kept.tolist()], shapes[kept]
    is_four, corners = shapely.get_num_coordinates(shapes) == 5, np.empty((len(rows), 4, 2))
    corners[is_four] = shapely.get_coordinates(shapes[is_four]).reshape(-1, 5, 2)[:, :4]
    if not is_four.all():
        corners[~is_four] = smallest_corners(shapes[~is_four])
    return ImageMarks(
        rows=np.fromiter(rows, dtype=object, count=len(rows)),
        kinds=np.array([row.kind for row in rows], dtype=object),
        names=np.array(list(map(_name, rows)), dtype=object),
        fids=np.array([row.fid for row in rows], dtype=np.intp),
        shapes=shapes,
        corners=corners,
    )


_NO_MARKS = _place([], Scene("", 1, 1), None)
