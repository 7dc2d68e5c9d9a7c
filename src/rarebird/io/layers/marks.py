"""`review`'s GeoPackage, as a table: boxes, rejected finds and complete regions, a layer each."""

import sqlite3
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from pyproj import CRS

from rarebird.core.arrays import Floats
from rarebird.core.errors import RarebirdError
from rarebird.core.labels import Kind, Labels
from rarebird.core.scene import Scene
from rarebird.io.layers import geopackage
from rarebird.io.layers.columns import CORNERS, REVIEW_LAYERS
from rarebird.io.layers.style import add_style
from rarebird.io.layers.vector import GEOPACKAGE, on_map, shared_crs, write_features
from rarebird.io.output import replacing

_TYPES = {"image": object, "class": object, "difficult": bool, "upright": bool}
_COLUMNS = ("fid", "geom", *_TYPES, *CORNERS)


class Row(NamedTuple):
    kind: Kind
    fid: int | None
    blob: bytes | None
    image: str | None
    class_name: str | None
    difficult: bool | None
    upright: bool | None
    pixels: tuple[float | None, ...]
    """Its corners, which count only if it has no shape."""

    @property
    def version(self) -> int:
        """Changes with any edit, whoever makes it."""
        pixels = None if self.blob else self.pixels
        about = self.blob, self.image, self.class_name, bool(self.difficult), pixels
        return zlib.crc32(repr(about).encode())


class MarkFile:
    """Other programs may edit it meanwhile. One thread at a time may use this."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with self._explained():
            self._file = geopackage.connect(path)
            self._srs_id, definition = self._file.execute(
                """SELECT srs_id, definition FROM gpkg_spatial_ref_sys
                JOIN gpkg_geometry_columns USING (srs_id) WHERE table_name = 'labels'"""
            ).fetchone()
        self.crs = None if "undefined" in definition.lower() else CRS(definition).to_wkt()

    def close(self) -> None:
        self._file.close()

    def outside_edits(self) -> int:
        """A number that changes whenever another program commits."""
        with self._explained():
            return self._file.execute("PRAGMA data_version").fetchone()[0]

    def rows(self) -> list[Row]:
        with self._explained():
            return [row for kind in REVIEW_LAYERS for row in self._select(kind)]

    def row(self, kind: Kind, fid: int) -> Row | None:
        return next(self._select(kind, "WHERE fid = ?", fid), None)

    def new_rows(
        self, scene: Scene, corners: Floats, about: Sequence[tuple[Kind, str, bool, bool]]
    ) -> list[Row]:
        """From outlines in pixels, each with its kind, class, and if difficult and upright."""
        blobs = geopackage.to_blobs(on_map(scene, corners, self.crs), self._srs_id)
        columns = zip(about, blobs, corners.reshape(-1, 8).tolist(), strict=True)
        return [
            Row(kind, None, blob, scene.name, name, difficult, upright, tuple(pixels))
            for (kind, name, difficult, upright), blob, pixels in columns
        ]

    @contextmanager
    def editing(self) -> Iterator[None]:
        """All of the edits are on the disk when this ends, or none is."""
        with self._explained():
            if not self.path.exists():
                raise sqlite3.OperationalError("it was moved or deleted")
            self._file.execute("BEGIN IMMEDIATE")
            with self._file:
                yield
                # GDAL works out an extent that is null.
                self._file.execute(
                    """UPDATE gpkg_contents SET min_x = NULL, min_y = NULL, max_x = NULL,
                    max_y = NULL WHERE table_name IN (?, ?, ?)""",
                    REVIEW_LAYERS,
                )

    def put(self, row: Row) -> Row:
        """Columns that the user has added keep their values."""
        values = (*row[1:-1], *row.pixels)
        if row.fid is not None and self.row(row.kind, row.fid):
            settings = ", ".join(f"{name} = ?" for name in _COLUMNS[1:])
            self._file.execute(
                f"UPDATE {row.kind} SET {settings} WHERE fid = ?", (*values[1:], row.fid)
            )
            return row
        names, marks = ", ".join(_COLUMNS), ", ".join("?" * len(_COLUMNS))
        added = self._file.execute(f"INSERT INTO {row.kind} ({names}) VALUES ({marks})", values)
        return row._replace(fid=added.lastrowid)

    def delete(self, kind: Kind, fid: int) -> None:
        self._file.execute(f"DELETE FROM {kind} WHERE fid = ?", [fid])

    def restyle(self, classes: Sequence[str]) -> None:
        add_style(self._file, "labels", classes)
        for kind in REVIEW_LAYERS[1:]:
            add_style(self._file, kind, ())

    def _select(self, kind: Kind, where: str = "", *values: Any) -> Iterator[Row]:
        for row in self._file.execute(f"SELECT {', '.join(_COLUMNS)} FROM {kind} {where}", values):
            yield Row(kind, *row[:6], row[6:])  # type: ignore[call-arg]

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            raise RarebirdError(f"Can't use the labels in {self.path}: {error}.") from error


def is_mark_file(path: Path) -> bool:
    if path.suffix.lower() != ".gpkg" or not path.is_file():
        return False
    try:
        with closing(geopackage.connect(path)) as file:
            query = "SELECT name FROM pragma_table_info(?)"
            columns = ({name for (name,) in file.execute(query, [kind])} for kind in REVIEW_LAYERS)
            return all(each >= set(_COLUMNS) for each in columns)
    except sqlite3.OperationalError as error:  # locked, which says nothing of what it is
        raise RarebirdError(f"Can't open {path}: {error}.") from error
    except sqlite3.DatabaseError:
        return False


def create_mark_file(path: Path, scenes: Mapping[str, Scene], labels: Labels | None) -> None:
    """`labels` go by the names of `scenes`."""
    types = _TYPES | dict.fromkeys(CORNERS, float)
    columns = {name: np.empty(0, dtype=kind) for name, kind in types.items()}
    with replacing(path) as scratch:
        crs, nothing = shared_crs(scenes.values()), np.empty(0, dtype=object)
        for kind in REVIEW_LAYERS:
            write_features(scratch, kind, nothing, columns, crs=crs, **GEOPACKAGE)
        with closing(MarkFile(scratch)) as file, file.editing():
            file.restyle(labels.classes if labels else ())
            for row in _rows_of(file, scenes, labels) if labels else ():
                file.put(row)


def _rows_of(file: MarkFile, scenes: Mapping[str, Scene], labels: Labels) -> Iterator[Row]:
    for name, rows in labels.rows_by_image().items():
        if len(rows):
            flags = zip(labels.class_names[rows], labels.difficult[rows].tolist(), strict=True)
            about: list[tuple[Kind, str, bool, bool]]
            about = [("labels", each, difficult, labels.upright) for each, difficult in flags]
            yield from file.new_rows(scenes[name], labels.corners[rows], about)
