"""Polygons on a map, as labels or as areas to search, and how they meet an image's pixels."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import shapely

from rarebird.core.arrays import Floats, Indices, Shapes
from rarebird.core.boxes import from_corners, to_corners
from rarebird.core.location import LON_LAT, Grid, Location, is_in_degrees, near_longitude
from rarebird.core.scene import BELOW_THE_AXIS, Scene

_PIXELS = Grid((1, 0, 0, 0, 1, 0))
_LEAST_PIXELS = 3  # as degrees, this is far more than any object
_STEPS_A_SIDE = 8
_SHARED = 0.02  # of a scene's area


@dataclass(frozen=True, eq=False)
class Polygons:
    shapes: Shapes
    crs: str | None
    """None to take each image's own."""

    def meeting(self, scene: Scene, outlines: Floats) -> tuple[Indices, Indices]:
        """The pairs that touch, of a point (N, 1, 2) or a ring (N, K, 2) of pixels, and a shape.

        Pixels go to the map, not shapes to pixels: a far-off shape has no place in a projection.
        """
        rows, shapes = self._on_map(scene, outlines)
        mine, theirs = self._tree.query(shapes, predicate="intersects")
        rows, theirs = np.unique(np.stack([rows[mine], theirs]), axis=1)
        return rows, theirs

    def covered_by(self, scenes: Iterable[Scene]) -> Floats:
        """The share of each shape that lies on some scene."""
        outlines = [self._on_map(scene, scene.corners[None])[1] for scene in scenes]
        ground = shapely.union_all(shapely.make_valid(np.concatenate(outlines)))
        inside = shapely.area(shapely.intersection(self.shapes, ground))
        return inside / np.maximum(shapely.area(self.shapes), np.finfo(float).tiny)

    def over(self, scene: Scene) -> Indices:
        """The shapes that touch a scene."""
        return self.meeting(scene, scene.corners[None])[1]

    def in_pixels(self, scene: Scene, rows: Indices) -> Shapes:
        """Those of the shapes, which must be `over` the scene."""
        frame = self._frame_of(scene) or scene.frame
        return shapely.transform(self.shapes[rows], lambda xy: frame.to_pixels(xy, self.crs))

    def _on_map(self, scene: Scene, outlines: Floats) -> tuple[Indices, Shapes]:
        """Row numbers and shapes. In degrees each comes thrice, since longitudes may pass 180."""
        frame = self._frame_of(scene)
        if frame is None or not len(outlines):
            return np.empty(0, dtype=np.intp), np.empty(0, dtype=object)
        is_ring = outlines.shape[1] > 1
        points = frame.to_map(_with_steps(outlines) if is_ring else outlines, self.crs)
        rows = np.flatnonzero(np.isfinite(points).all(axis=(1, 2)))
        points = points[rows]
        if frame.crs and is_in_degrees(self.crs or frame.crs):
            whole = near_longitude(points, points[:, :1, 0])
            points = np.concatenate([np.add(whole, (turn, 0)) for turn in (0, -360, 360)])
            rows = np.tile(rows, 3)
        return rows, shapely.polygons(points) if is_ring else shapely.points(points[:, 0])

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


def sharing_ground(scenes: Iterable[Scene]) -> tuple[str, str] | None:
    """The names of two located scenes that overlap, if any do."""
    located = [scene for scene in scenes if scene.location]
    if len(located) < 2:
        return None
    corners = np.array([scene.frame.to_map(scene.corners, LON_LAT) for scene in located])
    corners = np.nan_to_num(near_longitude(corners, corners[:, :1, 0]), posinf=0, neginf=0)
    outlines = shapely.convex_hull(shapely.multipoints(corners))
    tree = shapely.STRtree(outlines)
    for number, outline in enumerate(outlines):
        others = np.setdiff1d(tree.query(outline), [number])
        shared = shapely.area(shapely.intersection(outline, outlines[others]))
        for other in others[shared > _SHARED * outline.area]:
            return located[number].name, located[other].name
    return None


def _with_steps(rings: Floats) -> Floats:
    """More points on each side, because a straight side is bent on the map."""
    shares = np.arange(_STEPS_A_SIDE)[:, None] / _STEPS_A_SIDE
    sides = np.roll(rings, -1, axis=1) - rings
    return (rings[:, :, None] + shares * sides[:, :, None]).reshape(len(rings), -1, 2)


def smallest_corners(shapes: Shapes) -> Floats:
    """The corners (N, 4, 2) of the smallest box round each shape, however many points it has."""
    # The rectangle round points in a row is a line, and round one point a point.
    rectangles = shapely.oriented_envelope(shapes)
    counts = shapely.get_num_coordinates(rectangles)[:, None]
    rows = counts.cumsum()[:, None] - counts + np.minimum(np.arange(4), counts - 1)
    return to_corners(from_corners(shapely.get_coordinates(rectangles)[rows]))
