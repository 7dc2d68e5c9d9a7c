"""Which detections are right, by the rules of the DOTA devkit."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np
import shapely

from rarebird.core.arrays import Floats, Indices, Shapes
from rarebird.core.labels import Labels, rows_by_name
from rarebird.core.overlap import neighbours, shared_areas


class Outcome(IntEnum):
    FALSE = 0
    TRUE = 1
    IGNORED = 2


class Matches(NamedTuple):
    """Detections by falling score, each with its `best_overlaps`."""

    truth: Labels
    found: Labels
    targets: Indices
    overlaps: Floats

    def of_class(self, name: str) -> Matches:
        rows = self.found.class_names == name
        return Matches(self.truth, self.found[rows], self.targets[rows], self.overlaps[rows])

    def outcomes(self, least_iou: float) -> Indices:
        """Each one's `Outcome`. The first to overlap a box by more takes it."""
        outcomes = np.full(len(self.found), Outcome.FALSE, dtype=np.intp)
        claims = np.flatnonzero(self.overlaps > least_iou)
        outcomes[claims[np.unique(self.targets[claims], return_index=True)[1]]] = Outcome.TRUE
        outcomes[claims[self.truth.difficult[self.targets[claims]]]] = Outcome.IGNORED
        return outcomes


def match(truth: Labels, found: Labels) -> Matches:
    """Image names must agree."""
    found = found[np.argsort(-found.scores, kind="stable")]
    return Matches(truth, found, *best_overlaps(found, truth))


def best_overlaps(found: Labels, truth: Labels) -> tuple[Indices, Floats]:
    """For each detection, the true outline of its class and image that it overlaps most.

    Returns that outline's row in `truth`, the first of equals, and the exact polygon IoU. Both are
    0 for a detection that overlaps none.
    """
    targets, overlaps = np.zeros(len(found), dtype=np.intp), np.zeros(len(found))
    true_rows = rows_by_name(truth.image_names)
    pairs = [np.empty((2, 0), dtype=np.intp)]
    for image, rows in rows_by_name(found.image_names).items():
        if image in true_rows:
            mine, theirs = neighbours(found.corners[rows], truth.corners[true_rows[image]])
            pairs.append(np.stack([rows[mine], true_rows[image][theirs]]))
    mine, theirs = np.concatenate(pairs, axis=1)
    same_class = found.class_names[mine] == truth.class_names[theirs]
    mine, theirs = mine[same_class], theirs[same_class]

    iou = _polygon_iou(found.corners[mine], truth.corners[theirs])
    order = np.lexsort((theirs, -iou, mine))
    best = order[np.unique(mine[order], return_index=True)[1]]
    targets[mine[best]], overlaps[mine[best]] = theirs[best], iou[best]
    return targets, overlaps


def _polygon_iou(first: Floats, second: Floats) -> Floats:
    """Labels may be any quadrilateral, so this is not the box IoU of `core.overlap`."""
    a, b = _polygons(first), _polygons(second)
    shared = shared_areas(a, b)
    union = shapely.area(a) + shapely.area(b) - shared
    return np.divide(shared, union, out=np.zeros_like(shared), where=union > 0)


def _polygons(corners: Floats) -> Shapes:
    polygons = shapely.polygons(corners)
    crossed = ~shapely.is_valid(polygons)  # corners listed out of order
    polygons[crossed] = shapely.convex_hull(polygons[crossed])
    return polygons
