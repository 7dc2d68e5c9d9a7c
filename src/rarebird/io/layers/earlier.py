"""What a new layer would replace, and what of that is somebody's work."""

import logging
import shutil
import sqlite3
from collections.abc import Collection
from contextlib import closing, suppress
from itertools import count
from pathlib import Path

from pydantic_core import from_json

from rarebird.core.errors import RarebirdError
from rarebird.io.layers.columns import CORNERS, REVIEW_LAYERS
from rarebird.io.layers.style import styled_at
from rarebird.io.output import replacing
from rarebird.io.text import head

log = logging.getLogger(__name__)


def check_geopackage_writable(path: Path, layer: str) -> None:
    if not path.exists() or not path.stat().st_size:
        return
    # SQLite would replay the old file's log into the new one.
    if Path(f"{path}-wal").exists():
        raise RarebirdError(f"{path} is open in another program. Close it there, or change -o.")
    try:
        with _opened(path) as file:
            tables = {name for (name,) in file.execute("SELECT table_name FROM gpkg_contents")}
            columns = {
                name for (name,) in file.execute("SELECT name FROM pragma_table_info(?)", [layer])
            }
    except sqlite3.DatabaseError as error:
        raise RarebirdError(
            f"{path} is not a whole GeoPackage, and writing would erase it. Change -o."
        ) from error
    if tables >= set(REVIEW_LAYERS):  # `review` may have it open, and would go on in the old file
        raise RarebirdError(f"{path} holds the labels of `rarebird review`. Change -o.")
    if columns and not columns >= set(CORNERS):
        raise RarebirdError(
            f"{path} has a layer {layer!r} of your own, which would be lost. Change -o."
        )


def check_columns(path: Path, needed: Collection[str], optional: Collection[str] = ()) -> None:
    """A CSV or GeoJSON is replaced only if it has just these. Any other is somebody's work."""
    start = head(path).strip() if path.is_file() else ""
    if not start:
        return
    is_table = path.suffix.lower() == ".csv"
    columns = set(start.partition("\n")[0].split(",")) if is_table else _first_properties(start)
    if columns is not None and not set(needed) <= columns <= {*needed, *optional}:
        raise RarebirdError(f"{path} is a file of your own, which would be lost. Change -o.")


def _first_properties(start: str) -> set[str] | None:
    """Their names, from the start of a GeoJSON file; None if it has no feature to lose."""
    with suppress(ValueError):
        match from_json(start, allow_partial=True):
            case {"features": []}:
                return None
            case {"features": [{"properties": dict(properties)}, *_]}:
                return set(properties)
    return set()


def keep_if_edited(path: Path, layer: str) -> None:
    """Finds are corrected in place. A GIS then notes the time, which is after that of our style."""
    with _opened(path) as file:
        query = "SELECT last_change FROM gpkg_contents WHERE table_name = ?"
        changed = file.execute(query, [layer]).fetchone()
        if not changed or changed[0] <= styled_at(file, layer):
            return
    names = (path.with_stem(f"{path.stem}.edited-{number}") for number in count(1))
    kept = next(name for name in names if not name.exists())
    with replacing(kept) as scratch:
        shutil.copyfile(path, scratch)
    log.warning("The layer %r of %s was edited, so that file is kept as %s.", layer, path, kept)


def _opened(path: Path) -> closing[sqlite3.Connection]:
    return closing(sqlite3.connect(f"{path.absolute().as_uri()}?immutable=1", uri=True))
