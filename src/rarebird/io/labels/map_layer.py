"""GeoPackage, GeoJSON and Shapefile polygons, brought into the pixels of the images under them."""

import logging
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import chain
from pathlib import Path

import numpy as np
import shapely

from rarebird.core.address import Address
from rarebird.core.arrays import Indices, Mask, Shapes
from rarebird.core.errors import RarebirdError
from rarebird.core.labels import Label, rows_by_name
from rarebird.core.polygons import Polygons
from rarebird.io.labels.nearby import ImageFinder
from rarebird.io.layers.columns import CLASS_COLUMNS, CORNERS, parse_row
from rarebird.io.layers.features import SUFFIXES, Features, read_features
from rarebird.io.rasters.raster import check_image, read_scene
from rarebird.io.sheet import Sheet
from rarebird.io.text import count_marks, numbers, parse_rows

log = logging.getLogger(__name__)

_GAP = 0.25  # pixels; parts that are nearer, such as the halves of a box cut at 180°, are one


class MapLayers:
    """The format. A shape outranks the pixel columns beside it, which a GIS does not update."""

    NAME = "map layer"
    SUFFIXES = SUFFIXES
    MARKS = ()  # `read_features` counts them

    def __init__(
        self,
        finder: ImageFinder,
        layer: str | None = None,
        class_field: str | None = None,
        *,
        folder: Path | None = None,
        as_detections: bool = False,
    ) -> None:
        """`folder` is the one that was given as the labels, if one was."""
        self._finder, self._layer, self._class_field = finder, layer, class_field
        self._folder, self._as_detections = folder, as_detections
        self._scene = cache(lambda image: read_scene(image, image.name))
        self._northings = cache(self._find_northings)

    def recognises(self, file: Path) -> bool:
        if file.suffix.lower() != ".json":
            return True
        return any(count_marks(file, [b'"FeatureCollection"', b'"Feature"']))

    def read(self, file: Path) -> Iterator[Sheet]:
        features = read_features(file, self._layer, detections_first=self._as_detections)
        polygons, namesake = features.polygons, self._finder.find(file, [file.stem])
        blanks = self._without_points(features, namesake is not None)
        has_columns = set(CORNERS) <= features.columns.keys()
        is_detected = has_columns and "score" in features.columns
        sheet = Sheet(file, (), [], is_partial=True, is_detected=is_detected)
        has_shape = ~shapely.is_missing(polygons.shapes)
        left = np.ones(len(features), dtype=bool)

        # rarebird's own layers name each feature's image.
        names: dict[Address, str] = {}
        for name, rows in rows_by_name(features.texts("image")).items():
            image, outlines = self._finder.find(file, [name]) if name else None, []
            if image:
                names[image] = name
                over = np.intersect1d(rows, polygons.over(self._scene(image)))
                outlines, left[over] = self._labels(polygons, image, over, blanks), False
            if name and has_columns:
                rest = rows[left[rows] & (~has_shape[rows] | self._as_detections)]
                outlines, left[rest] = outlines + _from_columns(features, rest, blanks), False
            if outlines:
                yield sheet._replace(references=(name,), rows=outlines, image=image)

        nearest = [list(names), [namesake] if namesake and not self._finder.given else []]
        for images in chain(nearest, (each.images for each in self._finder.albums(file, True))):
            if not (left & has_shape).any():
                break
            for image, rows in self._under(polygons, images, left, first=bool(left.all())):
                outlines, left[rows] = self._labels(polygons, image, rows, blanks, True), False
                name = names.get(image, image.name)
                yield sheet._replace(references=(name,), rows=outlines, image=image)
        if namesake and not len(features):
            yield sheet._replace(references=(namesake.name,), image=namesake)
        _report(file, left, has_shape)

    def _under(
        self, polygons: Polygons, images: Sequence[Address], left: Mask, first: bool
    ) -> list[tuple[Address, Indices]]:
        """Those of the images that lie under shapes which are `left`, each with its shapes."""
        _, south, _, north = shapely.total_bounds(polygons.shapes[left])
        found, times = [], np.zeros(len(left), dtype=int)
        for image in images:
            try:
                scene = self._scene(image)
            except RarebirdError:
                if self._finder.given:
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

    def _find_northings(self, image: Address, crs: str | None) -> tuple[float, float]:
        """A loose range of y, so that a thousand layers need not each try a thousand images."""
        scene = self._scene(image)
        y = scene.frame.to_map(scene.corners, crs)[:, 1]
        return (y.min() - np.ptp(y), y.max() + np.ptp(y)) if np.isfinite(y).all() else (np.nan,) * 2

    def _labels(
        self,
        polygons: Polygons,
        image: Address,
        rows: Indices,
        blanks: Sequence[Label],
        doubt_outside: bool = False,
    ) -> list[Label]:
        """A label for each separate part. One that is mostly in the next image is difficult."""
        scene = self._scene(image)
        parts, owners = shapely.get_parts(
            _joined(polygons.in_pixels(scene, rows)), return_index=True
        )
        rings = shapely.get_exterior_ring(shapely.orient_polygons(parts))  # clockwise on screen
        points, ends = shapely.get_coordinates(rings).ravel(), 2 * shapely.get_num_points(rings)
        middles = shapely.bounds(rings).reshape(-1, 2, 2).mean(axis=1)
        outside = doubt_outside & ((middles < 0) | (middles > scene.corners[2])).any(axis=1)
        labels = []
        for row, end, count, doubt in zip(rows[owners], ends.cumsum(), ends, outside, strict=True):
            name, _, difficult, score, _ = blanks[row]
            labels.append(
                Label(name, points[end - count : end - 2].tolist(), difficult or doubt, score)
            )
        return labels

    def _without_points(self, features: Features, has_namesake: bool) -> list[Label]:
        wanted = self._class_field
        if wanted and wanted.lower() not in features.columns and len(features):
            raise RarebirdError(
                f"{features.file} has no column {wanted!r}. Choose --class-field from: "
                f"{', '.join(features.columns)}."
            )
        columns = [features.texts(each) for each in ([wanted.lower()] if wanted else CLASS_COLUMNS)]
        # Layers that are each named after their image are not each a class.
        name = self._folder.absolute().name if self._folder and has_namesake else features.name
        names = next(filter(any, columns), columns[0] if wanted else [name] * len(features))
        cells = zip(names, features.texts("score"), features.texts("difficult"), strict=True)
        has_shape = ~shapely.is_missing(features.polygons.shapes)
        # A GIS keeps the empty row of a feature whose shape was deleted.
        rows = (
            (number, (each or ("" if shaped else name), score, difficult, ()))
            for number, shaped, (each, score, difficult) in zip(
                features.ids, has_shape, cells, strict=True
            )
        )
        return list(parse_rows(features.file, rows, lambda row: parse_row(*row), "feature"))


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


def _from_columns(features: Features, rows: Indices, blanks: Sequence[Label]) -> list[Label]:
    corners = zip(*(features.columns[name][rows].tolist() for name in CORNERS), strict=True)
    cells = ((features.ids[row], (row, each)) for row, each in zip(rows, corners, strict=True))

    def parse(cell: tuple[int, Sequence[str]]) -> Label:
        return blanks[cell[0]]._replace(points=numbers(cell[1]))

    return list(parse_rows(features.file, cells, parse, "feature"))


def _report(file: Path, left: Mask, has_shape: Mask) -> None:
    if has_shape.any() and left.all():
        raise RarebirdError(
            f"No image was found under the shapes of {file}. Give the image that they were drawn "
            "on with --images, and check that both have the right CRS."
        )
    for lost, reason in (
        (left & has_shape, "lie on no image"),
        (left & ~has_shape, "have no shape"),
    ):
        if lost.any():
            log.warning("Left out %d features of %s that %s.", lost.sum(), file, reason)
