"""Reading the polygons and columns of a GeoPackage, GeoJSON file or Shapefile.

pyogrio is imported only on use, because it loads pandas if that is installed.
"""

import glob
import shutil
import warnings
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Literal

import numpy as np
import shapely
from numpy.typing import NDArray
from pydantic import TypeAdapter
from pyproj import CRS
from shapely.errors import GEOSException

from rarebird.core import limits
from rarebird.core.arrays import Indices, Mask, Shapes
from rarebird.core.errors import RarebirdError
from rarebird.core.polygons import Areas, Polygons
from rarebird.io.layers.columns import DETECTIONS, REVIEW_LAYERS
from rarebird.io.markup import Record, checked, read_json
from rarebird.io.text import LARGEST_NUMBER, check_box_count, check_size, count_marks, head

SUFFIXES = (".gpkg", ".geojson", ".shp", ".json")

_NAME_COLUMNS = ("name", "label", "id")
_POLYGONAL = (shapely.GeometryType.POLYGON, shapely.GeometryType.MULTIPOLYGON)


class _Feature(Record):
    type: Literal["Feature"]
    geometry: dict[str, Any] | None = None


class _Collection(Record):
    features: tuple[_Feature, ...] = ()


_COLLECTION = TypeAdapter(_Collection)


class NoPolygons(RarebirdError):
    """A layer of points or lines."""


@dataclass(frozen=True, eq=False)
class Features:
    file: Path
    name: str
    """The file's, or the layer's if the file has several."""
    ids: Indices
    columns: dict[str, NDArray[Any]]
    """Under their names in lower case."""
    polygons: Polygons
    is_reviewed: bool
    """Whether these are `review`'s labels, with its other layers beside them."""

    @property
    def place(self) -> str:
        """For messages."""
        return str(self.file) if self.name == self.file.stem else f"{self.file}, layer {self.name}"

    def __len__(self) -> int:
        return len(self.ids)

    @cached_property
    def has_shape(self) -> Mask:
        return ~shapely.is_missing(self.polygons.shapes)

    def texts(self, column: str) -> list[str]:
        """Blank for a null, and for every row if there is no such column."""
        values = self.columns[column].tolist() if column in self.columns else [None] * len(self)
        # Whole numbers come as floats if any is null.
        return [
            "" if v is None or v != v else str(v).removesuffix(".0" * isinstance(v, float)).strip()
            for v in values
        ]


def read_features(file: Path, layer: str | None = None, detections: bool | None = None) -> Features:
    """Of several layers, `detections` says whether rarebird's own is wanted, if that is known."""
    import pyogrio
    from pyogrio.errors import DataLayerError, DataSourceError

    _check_kind(file)
    try:
        with plainly_named(file) as plain, warnings.catch_warnings(action="ignore"):
            layers = {name: kind for name, kind in pyogrio.list_layers(plain) if kind}
            wanted = {n: kind for n, kind in layers.items() if (n == DETECTIONS) == detections}
            is_review = wanted.keys() != {DETECTIONS} and layers.keys() >= set(REVIEW_LAYERS)
            layer = layer or (REVIEW_LAYERS[0] if is_review else None)
            chosen = _choose_layer(file, layers if layer else wanted or layers, layer)
            if file.suffix.lower() in (".gpkg", ".shp"):
                about = pyogrio.read_info(plain, chosen, force_feature_count=True)
                limits.refuse_boxes(about["features"], file)
            about, ids, geometry, columns = pyogrio.raw.read(
                plain,
                layer=chosen,
                # With no filter, only as many rows are read as the file's own tally says. QGIS
                # leaves that short if another program adds a row while it edits.
                where="1 = 1" if file.suffix.lower() == ".gpkg" else None,
                force_2d=True,
                return_fids=True,
                datetime_as_string=True,
            )
        shapes = shapely.from_wkb(geometry, on_invalid="fix")
    except (DataSourceError, DataLayerError, GEOSException, UnicodeDecodeError) as error:
        if _is_json(file):
            read_json(file)  # which says where it is broken, as GDAL does not
        cause = str(error).partition("; It might help")[0].rstrip(".")
        raise RarebirdError(
            f"Can't read {file} as a map layer: {cause}. Export it again."
        ) from error
    if _is_json(file):
        _check_none_lost(file, shapes)
    shapes[shapely.is_empty(shapes)] = None
    _check_shapes(file, ids, shapes)
    return Features(
        file=file,
        name=chosen if len(layers) > 1 else file.stem,
        ids=ids,
        columns={name.lower(): each for name, each in zip(about["fields"], columns, strict=True)},
        polygons=Polygons(shapes, _credible_crs(about["crs"], shapes)),
        is_reviewed=is_review and chosen == REVIEW_LAYERS[0],
    )


def read_areas(file: Path, layer: str | None = None) -> Areas:
    """Each is named by its column `name`, `label` or `id`, or else by its number in the file."""
    if not file.is_file():
        raise RarebirdError(f"There is no map layer at {file}. Check --area.")
    features = read_features(file, layer, detections=False)
    rows = np.flatnonzero(features.has_shape)
    if not len(rows):
        raise RarebirdError(f"{file} holds no polygon. Draw the area to search, and save it.")
    texts = next(filter(any, map(features.texts, _NAME_COLUMNS)), [""] * len(features))
    times = Counter(texts)
    names = (
        texts[n] if texts[n] and times[texts[n]] == 1 else f"{texts[n]} #{n + 1}".strip()
        for n in rows
    )
    return Areas(
        shapely.make_valid(features.polygons.shapes[rows]), features.polygons.crs, tuple(names)
    )


@contextmanager
def plainly_named(path: Path) -> Iterator[Path]:
    """`path`, or else a copy with its companions, where pyogrio would take the name for a URI."""
    from pyogrio.util import vsi_path

    if vsi_path(path.absolute()) == str(path.absolute()):
        yield path.absolute()
        return
    with TemporaryDirectory(prefix="rarebird-") as folder:
        for file in filter(Path.is_file, path.parent.glob(f"{glob.escape(path.stem)}.*")):
            shutil.copyfile(file, Path(folder, f"layer{file.name.removeprefix(path.stem)}"))
        yield Path(folder, f"layer{path.suffix}")


def _check_kind(file: Path) -> None:
    """GDAL goes by content, and would follow a virtual layer's links to other files and hosts."""
    suffix = file.suffix.lower()
    if suffix not in SUFFIXES:
        raise RarebirdError(
            f"{file} is not a GeoPackage, GeoJSON file or Shapefile. Export it as one."
        )
    if head(file).lstrip().startswith("<"):
        raise RarebirdError(f"{file} holds XML, not a {suffix} layer. Export it again.")
    if _is_json(file):
        check_size(file)
        check_box_count([file], [b'"Feature"'], file)


def _is_json(file: Path) -> bool:
    return file.suffix.lower() in (".geojson", ".json")


def _check_none_lost(file: Path, shapes: Shapes) -> None:
    """GDAL silently passes over a feature or a geometry that breaks GeoJSON's rules."""
    is_missing = shapely.is_missing(shapes)
    if count_marks(file, [b'"coordinates"'])[0] <= (~is_missing).sum():
        return
    for row, feature in enumerate(checked(read_json(file), _COLLECTION, file).features):
        if (feature.geometry or {}).get("coordinates") and is_missing[row]:
            raise RarebirdError(
                f"{file}, at features[{row}].geometry: expected a polygon whose rings are lists "
                "of [x, y] numbers. Correct it."
            )


def _choose_layer(file: Path, layers: dict[str, str], wanted: str | None) -> str:
    if wanted in layers:
        return str(wanted)
    likely = [name for name, kind in layers.items() if "Point" not in kind and "Line" not in kind]
    if not wanted and len(likely or layers) == 1:
        return next(iter(likely or layers))
    if not layers:
        raise RarebirdError(f"{file} holds no layer of shapes. Save the polygons into it.")
    problem = f"no layer {wanted!r}" if wanted else "several layers"
    raise RarebirdError(f"{file} has {problem}. Choose --layer from: {', '.join(layers)}.")


def _check_shapes(file: Path, ids: Indices, shapes: Shapes) -> None:
    for row in np.flatnonzero(~np.isin(shapely.get_type_id(shapes), (*_POLYGONAL, -1))):
        parts = shapely.get_parts(shapely.get_parts(shapes[row]))
        parts = parts[np.isin(shapely.get_type_id(parts), _POLYGONAL)]
        if not len(parts):
            has_polygons = np.isin(shapely.get_type_id(shapes), _POLYGONAL).any()
            raise (RarebirdError if has_polygons else NoPolygons)(
                f"{file}, feature {ids[row]}: a {shapes[row].geom_type} has no area. "
                "Draw polygons, and delete the points and lines."
            )
        shapes[row] = shapely.multipolygons(parts)
    if not (abs(shapely.get_coordinates(shapes)) < LARGEST_NUMBER).all():
        raise RarebirdError(f"{file} has coordinates that are on no map. Check its CRS.")


def _credible_crs(crs: str | None, shapes: Shapes) -> str | None:
    """GeoJSON claims degrees when it says nothing, though tools fill it with metres or pixels."""
    if not crs or not (CRS(crs).is_geographic or CRS(crs).is_projected) or "Undefined" in crs:
        return None
    is_beyond = (abs(shapely.get_coordinates(shapes)) > (360, 90)).any()
    return None if CRS(crs).is_geographic and is_beyond else crs
