"""Ground that a person said holds no further object of a class."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
import shapely

from rarebird.core.arrays import Floats, Indices, Mask
from rarebird.core.boxes import from_corners
from rarebird.core.labels import Label
from rarebird.core.polygons import smallest_corners

_CORE = 0.6  # of a rejected box's sides; a find is also rejected for being half on an object


class Remark(NamedTuple):
    class_id: int
    ground: Any
    """A shapely polygon, in the image's pixels."""
    is_region: bool
    """A completely labelled one, or else a rejected find."""

    @classmethod
    def rejecting(cls, class_id: int, points: Floats) -> Self:
        core = points.mean(axis=0) + _CORE * (points - points.mean(axis=0))
        return cls(class_id, shapely.multipoints(core).convex_hull, is_region=False)

    @property
    def box(self) -> Floats:
        """(5,): that of the find which was rejected."""
        core = from_corners(smallest_corners(np.array([self.ground])))[0]
        core[2:4] = core[2:4].clip(min=1)
        return core / (1, 1, _CORE, _CORE, 1)


def read_remarks(rows: Sequence[Label], class_ids: Mapping[str, int]) -> tuple[Remark, ...]:
    """Those about the classes that are being learned."""
    remarks = []
    for row in (row for row in rows if row.class_name in class_ids):
        class_id, points = class_ids[row.class_name], np.reshape(row.points, (-1, 2))
        if row.kind == "complete":
            remarks.append(Remark(class_id, shapely.make_valid(shapely.polygons(points)), True))
        else:
            remarks.append(Remark.rejecting(class_id, points))
    return tuple(remarks)


def remarked(remarks: Sequence[Remark], points: Floats, classes: int) -> Mask:
    """(classes, ...): whether a remark covers each of the image's points (..., 2)."""
    covered = np.zeros((classes, *points.shape[:-1]), dtype=bool)
    if remarks and points.size:
        flat = points.reshape(-1, 2)
        extent = shapely.box(*flat.min(axis=0), *flat.max(axis=0))
        near = shapely.intersects([each.ground for each in remarks], extent)
        for each in (remarks[n] for n in np.flatnonzero(near).tolist()):
            covered[each.class_id] |= shapely.intersects_xy(
                each.ground, *np.moveaxis(points, -1, 0)
            )
    return covered


def are_denied(remarks: Sequence[Remark], finds: Floats, class_ids: Indices, classes: int) -> Mask:
    return remarked(remarks, finds[:, :2], classes)[class_ids, np.arange(len(finds))]
