"""Detections as a GeoPackage or GeoJSON."""

import logging
import shutil
import sqlite3
import warnings
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyogrio
import shapely
from pyogrio.errors import DataLayerError, DataSourceError

from rarebird.core.detections import Detections
from rarebird.core.errors import RarebirdError
from rarebird.core.labels import Label
from rarebird.core.scene import LON_LAT
from rarebird.io.layers.columns import from_rows, located_rows, to_columns
from rarebird.io.output import replacing

log = logging.getLogger(__name__)

LAYER = "detections"


def write_geopackage(found: Detections, path: Path) -> None:
    """In the scenes' CRS; longitude and latitude if they differ; pixels if none has one.

    The file's other layers and its styles are kept.
    """
    systems = {scene.location.crs for scene in found.scenes if scene.location}
    if systems:
        crs = systems.pop() if len(systems) == 1 else "EPSG:4326"
        _write(found, path, _polygons_on_map(found, crs), driver="GPKG", crs=crs)
    else:
        # QGIS lays an image with no georeference below the x axis.
        _write(found, path, shapely.polygons(found.corners * (1, -1)), driver="GPKG")


def write_geojson(found: Detections, path: Path) -> None:
    options = {"RFC7946": "YES", "COORDINATE_PRECISION": "8"}
    polygons = _polygons_on_map(found, LON_LAT)
    _write(found, path, polygons, driver="GeoJSON", crs="EPSG:4326", layer_options=options)


def check_geopackage_writable(path: Path) -> None:
    if not path.exists() or not path.stat().st_size:
        return
    # SQLite would replay the old file's log into the new one.
    if Path(f"{path}-wal").exists():
        raise RarebirdError(f"{path} is open in another program. Close it there, or change -o.")
    try:
        with closing(sqlite3.connect(f"{path.absolute().as_uri()}?immutable=1", uri=True)) as file:
            file.execute("SELECT table_name FROM gpkg_contents")
    except sqlite3.DatabaseError as error:
        raise RarebirdError(
            f"{path} is not a whole GeoPackage, and writing would erase it. Change -o."
        ) from error


def read(path: Path) -> Iterator[Label]:
    try:
        with _plainly_named(path, with_content=True) as file:
            layer = LAYER if LAYER in pyogrio.list_layers(file)[:, 0] else 0
            about, ids, _, columns = pyogrio.raw.read(
                file, layer=layer, read_geometry=False, return_fids=True, datetime_as_string=True
            )
    except (DataSourceError, DataLayerError) as error:
        raise RarebirdError(
            f"Can't read {path} as a map layer. It may be cut off or damaged: run detect again."
        ) from error
    if not len(ids):  # GeoJSON with no features has no columns either
        return iter(())
    rows = zip(ids, zip(*columns, strict=True), strict=False)
    return from_rows(path, list(about["fields"]), rows, "feature")


def _polygons_on_map(found: Detections, crs: str) -> np.ndarray:
    """A box in a scene that is not located gets no geometry: pixels are not degrees."""
    polygons, corners = np.full(len(found), None), found.corners
    for location, rows in located_rows(found):
        polygons[rows] = shapely.polygons(location.to_map(corners[rows], crs))
    if unplaced := int(shapely.is_missing(polygons).sum()):
        log.warning(
            "%d finds are in images with no georeference, so they have pixel columns but no shape. "
            "To draw them, write those images' finds to a .gpkg of their own.",
            unplaced,
        )
    return polygons


def _write(found: Detections, path: Path, polygons: np.ndarray, **options: object) -> None:
    columns = to_columns(found)
    keeps_layers = options["driver"] == "GPKG" and path.exists() and path.stat().st_size > 0
    with (
        replacing(path) as scratch,
        _plainly_named(path, with_content=keeps_layers) as file,
        warnings.catch_warnings(),
    ):
        warnings.filterwarnings("ignore", message="'crs' was not provided")
        try:
            pyogrio.raw.write(
                file,
                shapely.to_wkb(shapely.orient_polygons(polygons)),
                list(columns.values()),
                list(columns),
                layer=LAYER,
                geometry_type="Polygon",
                **options,
            )
        except (DataSourceError, DataLayerError) as error:
            raise OSError(str(error)) from error
        shutil.move(file, scratch)


@contextmanager
def _plainly_named(path: Path, with_content: bool) -> Iterator[Path]:
    """A stand-in for `path`, because pyogrio reads `!` and `;` in a name as parts of a URI."""
    with TemporaryDirectory(prefix="rarebird-") as folder:
        file = Path(folder) / f"layer{path.suffix.lower()}"
        if with_content:
            shutil.copyfile(path, file)
        yield file
