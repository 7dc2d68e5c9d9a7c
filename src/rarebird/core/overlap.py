"""Exact rotated IoU, and suppression that looks only at neighbours."""

import numpy as np
import shapely

from rarebird.core.arrays import Floats, Indices, Shapes
from rarebird.core.boxes import bounds, to_corners, to_local

_PAIRS_AT_ONCE = 16_384  # small enough for the temporaries to stay in cache
_GRID = 2.0**-24  # off a grid, GEOS can find nothing in common between nearly equal polygons


def iou(first: Floats, second: Floats) -> Floats:
    """The IoU (N,) of each box of `first` (N, 5) with the same row of `second`; 0 without area."""
    shared = np.zeros(len(first))
    for start in range(0, len(first), _PAIRS_AT_ONCE):
        rows = slice(start, start + _PAIRS_AT_ONCE)
        shared[rows] = _shared_area(first[rows], second[rows])
    first_area, second_area = first[:, 2] * first[:, 3], second[:, 2] * second[:, 3]
    shared = shared.clip(0, np.minimum(first_area, second_area))
    union = first_area + second_area - shared
    return np.divide(shared, union, out=np.zeros_like(shared), where=union > 0).clip(max=1)


def _shared_area(first: Floats, second: Floats) -> Floats:
    """Clamp the outline of `first` into `second`, and integrate x dy round it (Green's theorem).

    No edges are intersected, so equal boxes and shared edges need no special case.
    """
    x, y = to_local(to_corners(first), second[:, None])
    half_x, half_y = second[:, 2:3] / 2, second[:, 3:4] / 2
    dx, dy = np.roll(x, -1, axis=1) - x, np.roll(y, -1, axis=1) - y
    # Between these stops along an edge, both clamped coordinates are linear.
    stops = [np.zeros_like(x), np.ones_like(x)]
    with np.errstate(over="ignore"):
        for start, step, half in ((x, dx, half_x), (y, dy, half_y)):
            stops += [(side - start) / np.where(step == 0, 1, step) for side in (-half, half)]
    along_edge = np.sort(np.clip(stops, 0, 1), axis=0)
    clamped_x = (x + along_edge * dx).clip(-half_x, half_x)
    clamped_y = (y + along_edge * dy).clip(-half_y, half_y)
    return np.trapezoid(clamped_x, clamped_y, axis=0).sum(axis=1)


def shared_areas(first: Shapes, second: Shapes) -> Floats:
    """The area that each polygon, of any shape, shares with the same row of `second`."""
    return shapely.area(shapely.intersection(first, second, grid_size=_GRID))


def neighbours(first: Floats, second: Floats) -> tuple[Indices, Indices]:
    """Row numbers of the pairs of outlines, (N, K, 2) and (M, K, 2), whose envelopes meet."""
    tree = shapely.STRtree(shapely.box(*bounds(second).T))
    in_first, in_second = tree.query(shapely.box(*bounds(first).T))
    return in_first, in_second


def suppress(boxes: Floats, scores: Floats, groups: Indices, max_iou: float) -> Indices:
    """Greedy NMS within each group. Returns the rows kept, best first; ties keep their order."""
    order = np.argsort(-scores, kind="stable")
    boxes, groups = boxes[order], groups[order]
    corners = to_corners(boxes)
    better, worse = neighbours(corners, corners)
    rivals = (better < worse) & (groups[better] == groups[worse])
    better, worse = better[rivals], worse[rivals]
    clash = iou(boxes[better], boxes[worse]) > max_iou

    kept = [True] * len(boxes)
    for winner, loser in sorted(zip(better[clash].tolist(), worse[clash].tolist(), strict=True)):
        if kept[winner]:
            kept[loser] = False
    return order[np.array(kept, dtype=bool)]
