"""Files of boxes on a map or in a table: GeoPackage, GeoJSON, CSV and DOTA Task 1."""

from collections.abc import Sequence
from pathlib import Path

from rarebird.core.detections import Detections
from rarebird.core.errors import RarebirdError
from rarebird.io.layers import earlier, table, task1, vector
from rarebird.io.layers.columns import DETECTIONS, FIND_COLUMNS, OPTIONAL_COLUMNS, Layer
from rarebird.io.output import check_writable

_WRITERS = {".gpkg": vector.write_geopackage, ".geojson": vector.write_geojson, ".csv": table.write}


def check_output(path: Path, classes: Sequence[str], images: Sequence[str], dota: bool) -> None:
    """Fail now if `write_detections` would, or if it would erase other work."""
    suffix = path.suffix.lower()
    if dota and suffix in _WRITERS:
        raise RarebirdError(f"--dota writes a folder, not {path}. Change -o, or leave --dota out.")
    if not dota and suffix not in _WRITERS:
        raise RarebirdError(
            f"Can't write detections to {path}. End it in {', '.join(_WRITERS)}, "
            "or give --dota and a folder for DOTA Task 1 files."
        )
    check_writable(path, folder=dota)
    if dota:
        task1.check_replaceable(path, classes, images)
    elif suffix == ".gpkg":
        earlier.check_geopackage_writable(path, DETECTIONS)
    else:
        earlier.check_columns(path, FIND_COLUMNS, OPTIONAL_COLUMNS)


def write_detections(found: Detections, path: Path, dota: bool = False) -> None:
    write_layer(Layer.of_detections(found), path, dota)


def write_layer(layer: Layer, path: Path, dota: bool = False) -> None:
    """It checks again, since a file may have come there during a long search."""
    check_output(path, layer.classes, list(layer.scenes), dota)
    (task1.write if dota else _WRITERS[path.suffix.lower()])(layer, path)
