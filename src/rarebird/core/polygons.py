"""Polygons on a map, as labels or as areas to search, and how they meet an image's pixels."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import shapely

from rarebird.core.arrays import Floats, Indices, Shapes
from rarebird.core.location import Grid, Location, is_in_degrees, near_longitude
from rarebird.core.scene import BELOW_THE_AXIS, Scene

_PIXELS = Grid((1, 0, 0, 0, 1, 0))
_LEAST_PIXELS = 3  # as degrees, this is far more than any object
_STEPS_A_SIDE = 8


@dataclass(frozen=True, eq=False)
class Polygons:
    shapes: Shapes
    crs: str | None
    """None to take each image's own."""

    def meeting(self, scene: Scene, outlines: Floats) -> tuple[Indices, Indices]:
        """The pairs that touch, of a point (N, 1, 2) or a ring (N, K, 2) of pixels, and a shape.

        Pixels go to the map, not shapes to pixels: a far-off shape has no place in a projection.
        """
        frame = self._frame_of(scene)
        if frame is None or not len(outlines):
            return np.empty(0, dtype=np.intp), np.empty(0, dtype=np.intp)
        is_ring = outlines.shape[1] > 1
        points = frame.to_map(_with_steps(outlines) if is_ring else outlines, self.crs)
        turns = [0]
        if is_in_degrees(self.crs or frame.crs):
            points, turns = near_longitude(points, points[:, :1, 0]), [0, -360, 360]
        rows = np.flatnonzero(np.isfinite(points).all(axis=(1, 2)))
        pairs = []
        for turn in turns:
            moved = points[rows] + (turn, 0)
            ours = shapely.polygons(moved) if is_ring else shapely.points(moved[:, 0])
            pairs.append(self._tree.query(ours, predicate="intersects"))
        mine, theirs = np.unique(np.concatenate(pairs, axis=1), axis=1)
        return rows[mine], theirs

    def over(self, scene: Scene) -> Indices:
        """The shapes that touch a scene."""
        return self.meeting(scene, scene.corners[None])[1]

    def in_pixels(self, scene: Scene, rows: Indices) -> Shapes:
        """Those of the shapes, which must be `over` the scene."""
        frame = self._frame_of(scene) or scene.frame
        return shapely.transform(self.shapes[rows], lambda xy: frame.to_pixels(xy, self.crs))

    def _frame_of(self, scene: Scene) -> Location | None:
        if scene.location or scene.frame != BELOW_THE_AXIS:
            return scene.frame
        # A layer drawn over a plain picture often claims to be in degrees all the same.
        size, y = self._typical
        if self.crs and size < _LEAST_PIXELS:
            return None
        return _PIXELS if y > 0 else BELOW_THE_AXIS

    @cached_property
    def _typical(self) -> tuple[float, float]:
        """The median of the shapes' longer sides, and of their y."""
        left, bottom, right, top = shapely.bounds(self.shapes).T
        if not len(left):
            return 0, 0
        return np.median(np.maximum(right - left, top - bottom)), np.median(bottom + top) / 2

    @cached_property
    def _tree(self) -> shapely.STRtree:
        return shapely.STRtree(self.shapes)


@dataclass(frozen=True, eq=False)
class Areas(Polygons):
    """The places to search."""

    names: tuple[str, ...]


def _with_steps(rings: Floats) -> Floats:
    """More points on each side, because a straight side is bent on the map."""
    shares = np.arange(_STEPS_A_SIDE)[:, None] / _STEPS_A_SIDE
    sides = np.roll(rings, -1, axis=1) - rings
    return (rings[:, :, None] + shares * sides[:, :, None]).reshape(len(rings), -1, 2)
