"""Writing a GeoPackage or GeoJSON."""

import logging
import os
import shutil
import sqlite3
import warnings
from collections.abc import Iterable
from contextlib import closing
from pathlib import Path

import numpy as np
import shapely
from pyproj import CRS

from rarebird.core.arrays import Floats, Shapes
from rarebird.core.location import LON_LAT, is_in_degrees, near_longitude
from rarebird.core.scene import Scene
from rarebird.io.layers.columns import Columns, Layer
from rarebird.io.layers.earlier import check_geopackage_writable, keep_if_edited
from rarebird.io.layers.features import plainly_named
from rarebird.io.layers.style import add_style
from rarebird.io.output import replacing

log = logging.getLogger(__name__)

# GDAL's default is 1.4, at which a QGIS with an older GDAL warns of partial support.
GEOPACKAGE = {"driver": "GPKG", "dataset_options": {"VERSION": "1.2"}}


def write_geopackage(layer: Layer, path: Path) -> None:
    """In the scenes' CRS; in degrees if they differ; as a GIS lays them if none has one.

    The file's other layers and its styles are kept.
    """
    check_geopackage_writable(path, layer.name)
    crs = shared_crs(layer.scenes.values())
    with replacing(path) as scratch:
        if is_there := path.exists() and path.stat().st_size:
            shutil.copyfile(path, scratch)
        polygons = _polygons(layer, crs)
        write_features(scratch, layer.name, polygons, layer.columns(), crs=crs, **GEOPACKAGE)
        try:
            with closing(sqlite3.connect(scratch)) as file, file:
                _check_whole(file, layer)
                add_style(file, layer.name, layer.classes)
            if is_there:
                keep_if_edited(path, layer.name)
        except sqlite3.Error as error:
            raise OSError(str(error)) from error


def shared_crs(scenes: Iterable[Scene]) -> str | None:
    systems = dict.fromkeys(scene.frame.crs for scene in scenes if scene.location)
    crs = next(iter(systems), None)
    are_several = len(systems) > 1 and any(CRS(each) != CRS(crs) for each in systems)  # spellings
    return LON_LAT if are_several else crs


def on_map(scene: Scene, corners: Floats, crs: str | None) -> Shapes:
    """On a map, a box in a scene that is not located gets no shape: pixels are not degrees."""
    if crs and not scene.location:
        return np.full(len(corners), None)
    points = scene.frame.to_map(corners, crs)
    if is_in_degrees(crs):
        points = near_longitude(points, points[:, :1, 0])
    return shapely.polygons(points)


def write_geojson(layer: Layer, path: Path) -> None:
    options = {"RFC7946": "YES", "COORDINATE_PRECISION": "8"}
    with replacing(path) as scratch:
        polygons = _polygons(layer, LON_LAT)
        how = {"driver": "GeoJSON", "crs": LON_LAT, "layer_options": options}
        write_features(scratch, layer.name, polygons, layer.columns(), **how)
        with scratch.open("rb") as file:  # GDAL does not notice if its last bytes fail
            file.seek(max(0, file.seek(0, os.SEEK_END) - 16))
            if not file.read().replace(b"\r", b"").endswith(b"\n]\n}\n"):
                raise OSError("the file was cut off, as by a full disk")


def _polygons(layer: Layer, crs: str | None) -> Shapes:
    polygons = np.full(len(layer.labels), None)
    for scene, rows in layer.parts():
        polygons[rows] = on_map(scene, layer.labels.corners[rows], crs)
    if unplaced := int(shapely.is_missing(polygons).sum()):
        log.warning(
            "%d boxes are in images with no georeference, so they have pixel columns but no shape. "
            "To draw them, write those images' boxes to a .gpkg of their own.",
            unplaced,
        )
    return polygons


def write_features(
    file: Path, layer: str, polygons: Shapes, columns: Columns, **options: object
) -> None:
    import pyogrio
    from pyogrio.errors import DataLayerError, DataSourceError

    with plainly_named(file) as plain, warnings.catch_warnings(action="ignore"):
        try:
            pyogrio.raw.write(
                plain,
                shapely.to_wkb(shapely.orient_polygons(polygons)),
                list(columns.values()),
                list(columns),
                layer=layer,
                geometry_type="Polygon",
                promote_to_multi=False,
                **options,
            )
        except (DataSourceError, DataLayerError) as error:
            raise OSError(str(error).partition("failed: ")[2][:200] or str(error)[:200]) from error
        shutil.move(plain, file)


def _check_whole(file: sqlite3.Connection, layer: Layer) -> None:
    """GDAL builds the spatial index last, and does not say if the disk then fills."""
    rows = f'SELECT count(*), count(geom) FROM "{layer.name}"'
    count, shapes = file.execute(rows).fetchone()
    (indexed,) = file.execute(f'SELECT count(*) FROM "rtree_{layer.name}_geom_rowid"').fetchone()
    if (count, indexed) != (len(layer.labels), shapes):
        raise OSError("the file was cut off, as by a full disk")
