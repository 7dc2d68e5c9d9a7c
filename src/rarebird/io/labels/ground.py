"""Which images lie under shapes on a map, and where the shapes are in their pixels."""

from collections.abc import Sequence
from functools import cache

import numpy as np
import shapely

from rarebird.core.address import Address
from rarebird.core.arrays import Indices, Mask, Shapes
from rarebird.core.errors import RarebirdError
from rarebird.core.labels import Label
from rarebird.core.polygons import Polygons
from rarebird.io.rasters.raster import check_image, read_scene

_GAP = 0.25  # pixels; parts that are nearer, such as the halves of a box cut at 180°, are one
_WHOLE = 0.9


class Ground:
    """It reads each image's header once."""

    def __init__(self, is_given: bool) -> None:
        """`is_given` says whether the user named the images, or they were found nearby."""
        self._is_given = is_given
        self.scene = cache(lambda image: read_scene(image, image.name))
        self._northings = cache(self._find_northings)

    def is_footprint(self, image: Address, labels: Sequence[Label]) -> bool:
        sides = np.ptp(np.reshape(labels[0].points, (-1, 2)), axis=0)
        return len(labels) == 1 and bool((sides > _WHOLE * self.scene(image).corners[2]).all())

    def under(
        self, polygons: Polygons, images: Sequence[Address], left: Mask, first: bool
    ) -> list[tuple[Address, Indices]]:
        """Those of the images that lie under shapes which are `left`, each with its shapes."""
        _, south, _, north = shapely.total_bounds(polygons.shapes[left])
        found, times = [], np.zeros(len(left), dtype=int)
        for image in images:
            try:
                scene = self.scene(image)
            except RarebirdError:
                if self._is_given:
                    raise
                continue  # an image that merely lies nearby may be damaged without harm
            if scene.location:
                low, high = self._northings(image, polygons.crs)
                if low > north or high < south:
                    continue
            # Plain pictures all lie in one place, so a layer can't say which of them it means.
            elif len(images) > 1 or (polygons.crs and not first):
                continue
            rows = polygons.over(scene)
            found.append((image, rows[left[rows]]))
            times[rows] += 1
        kept = ((i, rows[_on_data(polygons, i, rows, times[rows] > 1)]) for i, rows in found)
        return [(image, rows) for image, rows in kept if len(rows)]

    def labels(
        self,
        polygons: Polygons,
        image: Address,
        rows: Indices,
        blanks: Sequence[Label],
        doubt_outside: bool = False,
    ) -> list[Label]:
        """A label for each separate part. One that is mostly in the next image is difficult."""
        scene = self.scene(image)
        parts, owners = shapely.get_parts(
            _joined(polygons.in_pixels(scene, rows)), return_index=True
        )
        rings = shapely.get_exterior_ring(shapely.orient_polygons(parts))  # clockwise on screen
        points, ends = shapely.get_coordinates(rings).ravel(), 2 * shapely.get_num_points(rings)
        middles = shapely.bounds(rings).reshape(-1, 2, 2).mean(axis=1)
        outside = doubt_outside & ((middles < 0) | (middles > scene.corners[2])).any(axis=1)
        labels = []
        for row, end, count, doubt in zip(rows[owners], ends.cumsum(), ends, outside, strict=True):
            name, _, difficult, *rest = blanks[row]
            outline = points[end - count : end - 2].tolist()
            labels.append(Label(name, outline, difficult or doubt, *rest))
        return labels

    def _find_northings(self, image: Address, crs: str | None) -> tuple[float, float]:
        """A loose range of y, so that a thousand layers need not each try a thousand images."""
        scene = self.scene(image)
        y = scene.frame.to_map(scene.corners, crs)[:, 1]
        return (y.min() - np.ptp(y), y.max() + np.ptp(y)) if np.isfinite(y).all() else (np.nan,) * 2


def _joined(shapes: Shapes) -> Shapes:
    several = shapely.get_num_geometries(shapes) > 1
    grown = shapely.buffer(shapely.make_valid(shapes[several]), _GAP, join_style="mitre")
    shapes[several] = shapely.buffer(grown, -_GAP, join_style="mitre")
    return shapes


def _on_data(polygons: Polygons, image: Address, rows: Indices, shared: Mask) -> Mask:
    """Where images overlap, one's nodata may lie under a shape that was drawn on the other."""
    kept = np.ones(len(rows), dtype=bool)
    if shared.any():
        raster = check_image(image, image.name)
        middles = shapely.centroid(polygons.in_pixels(raster.scene, rows[shared]))
        pixels = shapely.get_coordinates(middles).clip(0, raster.scene.corners[2] - 1).astype(int)
        with raster.open() as reader:
            kept[shared] = [reader.read(x, y, x + 1, y + 1).valid[0, 0] for x, y in pixels.tolist()]
    return kept
