"""One whole box for an object that several tiles saw."""

from dataclasses import replace

import numpy as np
import shapely

from rarebird.core.arrays import Indices, Mask
from rarebird.core.boxes import bounds, from_corners
from rarebird.core.detections import Detections
from rarebird.core.overlap import neighbours, shared_areas
from rarebird.core.polygons import smallest_corners
from rarebird.core.tiles import TileGrid

_EDGE = 4.0  # a box this near a tile's side, in tile pixels, may go on beyond it
_SAME_OBJECT_IOU = 0.5
CREDIBLE_SHARE = 1 / 3  # of an object's best score: weaker views have no say in its box


def merge_seams(found: Detections, grid: TileGrid, overlap: int, upright: bool) -> Detections:
    """Drop the parts that tiles cut off objects, or join them where no tile saw the whole.

    Boxes are in the grid's pixels, and `scene_ids` are tile numbers. An object that two tiles saw
    whole may still have two boxes, which NMS resolves.
    """
    centres, territories = found.boxes[:, :2], grid.territories[found.scene_ids]
    slack = overlap / 4  # two tiles may each place a centre on the other's side
    at_home = (centres >= territories[:, :2] - slack) & (centres <= territories[:, 2:] + slack)
    found = found[at_home.all(axis=1)]

    cut = _are_cut(found, grid)
    objects = _connected(len(found), *_same_object_pairs(found, grid, cut))
    best_scores = np.zeros(len(found))
    np.maximum.at(best_scores, objects, found.scores)
    found, credible = (
        replace(found, scores=np.where(cut, found.scores, best_scores[objects])),
        found.scores >= CREDIBLE_SHARE * best_scores[objects],
    )
    whole = credible & ~cut
    part = credible & cut & ~np.isin(objects, objects[whole])
    alone = np.bincount(objects[part], minlength=len(found))[objects] == 1
    to_join = part & ~alone
    joined = _join_parts(found[to_join], objects[to_join], grid, upright)
    return Detections.join([found[whole | (part & alone)], joined])


def _are_cut(found: Detections, grid: TileGrid) -> Mask:
    beyond = (bounds(found.corners) - grid.windows[found.scene_ids]) * (-1, -1, 1, 1)
    has_neighbour = np.isfinite(grid.territories[found.scene_ids])
    return np.logical_or.reduce((beyond > -_EDGE) & has_neighbour, axis=1)


def _same_object_pairs(found: Detections, grid: TileGrid, cut: Mask) -> tuple[Indices, Indices]:
    """Pairs of a cut box and another tile's box that agree on the ground both tiles saw."""
    corners, tiles = found.corners, found.scene_ids
    first, second = neighbours(corners[cut], corners)
    first = np.flatnonzero(cut)[first]
    likely = (tiles[first] != tiles[second]) & (found.class_ids[first] == found.class_ids[second])
    first, second = first[likely], second[likely]

    windows = shapely.box(*grid.windows.T)
    strips = shapely.intersection(windows[tiles[first]], windows[tiles[second]])
    a, b = (shapely.intersection(shapely.polygons(corners[i]), strips) for i in (first, second))
    shared = shared_areas(a, b)
    agree = shared > _SAME_OBJECT_IOU * (shapely.area(a) + shapely.area(b) - shared)
    return first[agree], second[agree]


def _connected(count: int, first: Indices, second: Indices) -> Indices:
    """For each of `count` rows, the lowest row that the pairs link it to."""
    lowest = np.arange(count)
    while (lowest[first] != lowest[second]).any():
        np.minimum.at(lowest, first, lowest[second])
        np.minimum.at(lowest, second, lowest[first])
        lowest = lowest[lowest]
    return lowest


def _join_parts(parts: Detections, objects: Indices, grid: TileGrid, upright: bool) -> Detections:
    """For each object, the smallest box round what its tiles saw of it.

    The largest part speaks first, and each later one only for ground not yet seen, because a
    box round a small corner of an object says little of its outline.
    """
    if not len(parts):
        return parts
    order = np.lexsort((-parts.boxes[:, 2] * parts.boxes[:, 3], objects))
    parts = parts[order]
    _, firsts, numbers = np.unique(objects[order], return_index=True, return_inverse=True)
    windows = shapely.box(*grid.windows[parts.scene_ids].T)
    seen = shapely.intersection(shapely.polygons(parts.corners), windows)
    ranks, covered = np.arange(len(parts)) - firsts[numbers], windows[firsts]
    for rank in range(1, ranks.max() + 1):
        rows, owners = ranks == rank, numbers[ranks == rank]
        seen[rows] = shapely.difference(seen[rows], covered[owners])
        covered[owners] = shapely.union(covered[owners], windows[rows])
    wholes = shapely.geometrycollections(seen, indices=numbers)
    corners = smallest_corners(shapely.envelope(wholes) if upright else wholes)
    scores = np.maximum.reduceat(parts.scores, firsts)
    return replace(parts[firsts], boxes=from_corners(corners), scores=scores)
