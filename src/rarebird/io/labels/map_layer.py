"""GeoPackage, GeoJSON and Shapefile polygons, with the classes that their columns give."""

import logging
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np
import shapely

from rarebird.core.address import Address
from rarebird.core.arrays import Indices, Mask
from rarebird.core.errors import RarebirdError
from rarebird.core.labels import Kind, Label, rows_by_name
from rarebird.io.labels.ground import Ground
from rarebird.io.labels.nearby import ImageFinder
from rarebird.io.layers.columns import CLASS_COLUMNS, CORNERS, REVIEW_LAYERS, parse_row
from rarebird.io.layers.features import SUFFIXES, Features, NoPolygons, read_features
from rarebird.io.sheet import Sheet, is_true
from rarebird.io.text import count_marks, numbers, parse_rows

log = logging.getLogger(__name__)

_COLUMNS_LISTED = 8


class _Reading(NamedTuple):
    features: Features
    blanks: list[Label]
    """For each feature, its label without points."""
    left: Mask
    """The features that have no image yet."""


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
        self._ground = Ground(is_given=bool(finder.given))

    def recognises(self, file: Path) -> bool:
        if file.suffix.lower() != ".json":
            return True
        return any(count_marks(file, [b'"FeatureCollection"', b'"Feature"']))

    def read(self, file: Path) -> Iterator[Sheet]:
        try:
            features = read_features(file, self._layer, self._as_detections or None)
        except NoPolygons:
            if not self._folder:
                raise
            log.info("Passed over %s, which holds no polygons.", file)
            return
        sheets = list(self._sheets(features, self._class_column(features), "labels"))
        for kind in REVIEW_LAYERS[1:] if features.is_reviewed else ():
            if len(remarks := read_features(file, kind)):
                _check_solid(remarks)
                known = [sheet.image for sheet in sheets if sheet.image]
                sheets += self._sheets(remarks, CLASS_COLUMNS[0], kind, known)
        yield from sheets

    def _sheets(
        self, features: Features, column: str | None, kind: Kind, known: Sequence[Address] = ()
    ) -> Iterator[Sheet]:
        """`known` are the images of the file's other layers."""
        file = features.file
        namesake = self._finder.find(file, [file.stem])
        # Layers that are each named after their image are not each a class.
        name = self._folder.absolute().name if self._folder and namesake else features.name
        blanks = _without_points(features, column, name)
        if features.is_reviewed or kind != "labels":
            flags = zip(blanks, map(is_true, features.texts("upright")), strict=True)
            blanks = [blank._replace(upright=upright, kind=kind) for blank, upright in flags]
        reading = _Reading(features, blanks, np.ones(len(features), dtype=bool))
        sheet = Sheet(file, (), [], is_partial=True, is_classless=not column)
        sheet = sheet._replace(is_detected={"score", *CORNERS} <= features.columns.keys())

        named = list(self._by_name(reading))
        names = {image: name for name, image, _ in named if image}
        # Without a CRS, the shapes of an image that is not here would lie on any other.
        called = np.array(features.texts("image"), dtype=object)
        is_absent = (
            reading.left & (called != "") & (not features.polygons.crs and len({*called}) > 1)
        )
        is_absent &= ~np.isin(called, [*names.values()])
        reading.left[is_absent] = False
        nearest = [namesake] if namesake and not self._finder.given else []
        placed = [
            (names.get(i, i.name), i, rows)
            for i, rows in self._by_place(reading, [*dict.fromkeys([*names, *known])], nearest)
        ]
        may_be_stray = self._folder and not column
        if may_be_stray and any(self._ground.is_footprint(i, rows) for _, i, rows in placed):
            log.info("Passed over %s, which outlines a whole image.", file)
            return
        for name, image, rows in [*named, *placed]:
            yield sheet._replace(references=(name,), rows=rows, image=image)
        if namesake and not len(features):
            yield sheet._replace(references=(namesake.name,), image=namesake)
        _report(features, reading.left | is_absent, kind)

    def _by_name(self, reading: _Reading) -> Iterator[tuple[str, Address | None, list[Label]]]:
        """rarebird's own layers name each feature's image."""
        features, blanks, left = reading
        for name, rows in rows_by_name(features.texts("image")).items():
            image = self._finder.find(features.file, [name]) if name else None
            labels = []
            if image:
                over = np.intersect1d(rows, features.polygons.over(self._ground.scene(image)))
                labels += self._ground.labels(features.polygons, image, over, blanks)
                left[over] = False
            if name and set(CORNERS) <= features.columns.keys():
                rest = rows[left[rows] & (~features.has_shape[rows] | self._as_detections)]
                labels += _from_columns(features, rest, blanks)
                left[rest] = False
            if labels:
                yield name, image, labels

    def _by_place(
        self, reading: _Reading, *first: list[Address]
    ) -> Iterator[tuple[Address, list[Label]]]:
        """The other shapes go to the nearest images that lie under them."""
        features, blanks, left = reading
        steps = self._finder.steps(features.file, widely=True)
        nearby = ([image for index in indexes for image in index.images] for indexes in steps)
        for images in chain(first, nearby):
            if not (left & features.has_shape).any():
                return
            for image, rows in self._ground.under(
                features.polygons, images, left, bool(left.all())
            ):
                yield image, self._ground.labels(features.polygons, image, rows, blanks, True)
                left[rows] = False

    def _class_column(self, features: Features) -> str | None:
        if not (wanted := self._class_field):
            return next((each for each in CLASS_COLUMNS if any(features.texts(each))), None)
        if wanted.lower() not in features.columns and len(features):
            raise RarebirdError(
                f"{features.file} has no column {wanted!r}. Choose --class-field from: "
                f"{', '.join(features.columns)}."
            )
        return wanted.lower()


def _without_points(features: Features, column: str | None, name: str) -> list[Label]:
    texts = [each for each, values in features.columns.items() if values.dtype == object]
    if texts and not column:
        log.info(
            "%s has no column `class`, so its boxes are all %r. Or give --class-field: %s.",
            *(features.file, name, ", ".join(texts[:_COLUMNS_LISTED])),
        )
    names = features.texts(column) if column else [name] * len(features)
    # A GIS keeps the empty row of a feature whose shape was deleted.
    for row in np.flatnonzero(~features.has_shape):
        names[row] = names[row] or name
    cells = zip(names, features.texts("score"), features.texts("difficult"), strict=True)
    rows = zip(features.ids, cells, strict=True)
    return list(parse_rows(features.place, rows, lambda row: parse_row(*row, ()), "feature"))


def _check_solid(features: Features) -> None:
    """Only outlines are kept, so a hole would count as completely labelled."""
    parts, owners = shapely.get_parts(features.polygons.shapes, return_index=True)
    for row in owners[shapely.get_num_interior_rings(parts) > 0]:
        raise RarebirdError(
            f"{features.place}, feature {features.ids[row]}: it has a hole. "
            "Split it into polygons without one."
        )


def _from_columns(features: Features, rows: Indices, blanks: Sequence[Label]) -> list[Label]:
    corners = zip(*(features.columns[name][rows].tolist() for name in CORNERS), strict=True)
    cells = ((features.ids[row], (row, each)) for row, each in zip(rows, corners, strict=True))

    def parse(cell: tuple[int, Sequence[str]]) -> Label:
        return blanks[cell[0]]._replace(points=numbers(cell[1]))

    return list(parse_rows(features.place, cells, parse, "feature"))


def _report(features: Features, left: Mask, kind: Kind) -> None:
    has_shape = features.has_shape
    if has_shape.any() and left.all() and kind == "labels":
        raise RarebirdError(
            f"No image was found under the shapes of {features.file}. Give the image that they "
            "were drawn on with --images, and check that both have the right CRS."
        )
    # Plain pictures all lie in one place, so only that column can say which a shape is on.
    needs_name = not features.polygons.crs and "image" in features.columns
    is_unnamed = needs_name & (np.array(features.texts("image"), dtype=object) == "")
    for lost, reason in (
        (left & has_shape & is_unnamed, "name no image. Fill in their column `image`"),
        (left & has_shape & ~is_unnamed, "lie on no image"),
        (left & ~has_shape, "have no shape"),
    ):
        if lost.any():
            log.warning("In %s, left out %d features that %s.", features.place, lost.sum(), reason)
