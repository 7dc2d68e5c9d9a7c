"""Labels that are past each limit, or whose image is: how to write them, and what is said."""

import sqlite3
import zipfile
from contextlib import closing

import rasterio
from helpers import HALF_METRE, on_map, write_dota, write_layer, write_text

from rarebird.core import limits

BOX, TOO_MANY, DEEP = (9, 9, 9, 9, 0), limits.BOXES + 1, 100_000


def text(name, make):
    return lambda folder: write_text(folder / name, make())


def image(side, **options):
    def write(folder):
        about = {"dtype": "uint8", "crs": "EPSG:32631", "transform": HALF_METRE, "sparse_ok": True}
        rasterio.open(folder / "a.tif", "w", "GTiff", side, side, 1, **about, **options).close()
        return write_dota(folder / "a.txt", [BOX])

    return write


def large(name, start):
    def write(folder):
        with write_text(folder / name, start).open("ab") as file:
            file.truncate(limits.FILE_BYTES + 1)
        return folder / name

    return write


def zip_that_swells(folder):
    with zipfile.ZipFile(folder / "a.zip", "w") as archive:
        archive.writestr("a.txt", "")
        archive.infolist()[0].file_size = limits.FILE_BYTES + 1
    return folder / "a.zip"


def crowded_geopackage(folder):
    with closing(sqlite3.connect(write_layer(folder / "a.gpkg", [on_map(BOX)]))) as file, file:
        file.execute("UPDATE gpkg_ogr_contents SET feature_count = ?", [TOO_MANY])
    return folder / "a.gpkg"


def deep_folders(folder):
    write_text(folder.joinpath(*"a" * (limits.NESTING + 2), "a.txt"), "")
    return folder / "a"


def deep_yaml(folder):
    write_text(folder / "data.yaml", "names: " + "[" * DEEP)
    return write_text(folder / "a.txt", "0 0.5 0.5 0.1 0.1")


def laughs():
    entities = "".join(f'<!ENTITY e{n + 1} "' + f"&e{n};" * 10 + '">' for n in range(10))
    return f'<!DOCTYPE a [<!ENTITY e0 "ha">{entities}]><annotation>&e10;</annotation>'


BOXES, BYTES, NESTED = (
    f"{limits.BOXES:,} boxes",
    f"{limits.FILE_BYTES:,}",
    f"{limits.NESTING} nested",
)
CASES = {
    "pixels": (
        image(limits.IMAGE_SIDE + 1, tiled=True, blockxsize=4096, blockysize=4096),
        "pixels a side",
    ),
    "one block": (image(40_000, tiled=True, blockxsize=40_000, blockysize=40_000), "one block"),
    "rows": (text("a.txt", lambda: "0 0 9 0 9 9 0 9 a\n" * TOO_MANY), BOXES),
    "objects": (text("a.xml", lambda: "<annotation>" + "<object></object>" * TOO_MANY), BOXES),
    "annotations": (
        text("a.json", lambda: '{"file_name","categories"' + '"category_id"' * TOO_MANY),
        BOXES,
    ),
    "GeoJSON features": (text("a.geojson", lambda: '{"type":"Feature"},' * TOO_MANY), BOXES),
    "GeoPackage features": (crowded_geopackage, BOXES),
    "text bytes": (large("a.txt", "0 0 9 0 9 9 0 9 a\n"), BYTES),
    "XML bytes": (large("a.xml", "<annotation>"), BYTES),
    "JSON bytes": (large("a.json", "{"), BYTES),
    "GeoJSON bytes": (large("a.geojson", "{"), BYTES),
    "zip bytes": (zip_that_swells, BYTES),
    "XML nesting": (text("a.xml", lambda: "<annotation>" + "<a>" * DEEP), NESTED),
    "JSON nesting": (text("a.json", lambda: '{"shapes":' + "[" * DEEP), NESTED),
    "GeoJSON nesting": (
        text("a.geojson", lambda: '{"type":"FeatureCollection","features":' + "[" * DEEP),
        "200 nested values",
    ),
    "YAML nesting": (deep_yaml, NESTED),
    "folder nesting": (deep_folders, NESTED),
    "XML entities": (text("a.xml", laughs), "entities"),
}
