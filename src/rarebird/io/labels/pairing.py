"""From sheets to one table: each gets its image, a name of its own, and that image's pixels."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from itertools import compress
from os.path import commonpath
from pathlib import Path, PurePosixPath

import numpy as np

from rarebird.core.address import as_path
from rarebird.core.errors import RarebirdError
from rarebird.core.labels import Label, Labels
from rarebird.io.labels.nearby import ImageFinder
from rarebird.io.rasters.dataset import turn_of_photo
from rarebird.io.rasters.finding import is_image, without_suffix
from rarebird.io.rasters.raster import read_scene
from rarebird.io.sheet import Sheet

log = logging.getLogger(__name__)

# By EXIF orientation: whether x, and whether y, runs backwards once the axes are swapped.
_SIDEWAYS = {5: (False, False), 6: (True, False), 7: (True, True), 8: (False, True)}


def join_sheets(sheets: Sequence[Sheet], finder: ImageFinder) -> Labels:
    only = finder.only if len({sheet.references for sheet in sheets}) == 1 else None
    pairs = [
        sheet._replace(image=sheet.image or only or finder.find(sheet.file, sheet.references))
        for sheet in sheets
    ]
    _check_fractions(pairs)

    rows_of: dict[str, list[Label]] = {}
    owners: dict[str, Sheet] = {}
    for name, sheet in zip(_names(pairs), map(_in_pixels, pairs), strict=True):
        if name in owners and not sheet.is_partial:
            if sheet.rows == owners[name].rows:  # a split that is also kept whole
                continue
            raise RarebirdError(
                f"{owners[name].file} and {sheet.file} both label {sheet.image or name}. "
                "Give only the labels that you mean."
            )
        owners[name] = sheet
        rows_of.setdefault(name, []).extend(sheet.rows)
    labels = Labels.from_rows(rows_of, {name: sheet.image for name, sheet in owners.items()})
    return replace(labels, sizes={name: sheet.size for name, sheet in owners.items() if sheet.size})


def _names(sheets: Sequence[Sheet]) -> list[str]:
    """File names; with their folders if they lie in several, as in `train/` and `val/`."""
    paths = [as_path(sheet.image) if sheet.image else _supposed(sheet) for sheet in sheets]
    stems_recur = len({without_suffix(path.name) for path in set(paths)}) < len(set(paths))
    counts = [bool(sheet.image) or stems_recur for sheet in sheets]
    top = commonpath([*{path.parent for path in compress(paths, counts)}] or [Path("/")])
    return [
        path.relative_to(top).as_posix() if has_folders else path.name
        for path, has_folders in zip(paths, counts, strict=True)
    ]


def _supposed(sheet: Sheet) -> Path:
    """Where a missing image would be."""
    parts = PurePosixPath(sheet.references[0]).parts or ("unnamed",)
    return sheet.file.absolute().parent.joinpath(*(p for p in parts if p.strip("/.")))


def _check_fractions(sheets: Sequence[Sheet]) -> None:
    relative = [sheet for sheet in sheets if sheet.in_fractions and sheet.rows]
    lost = [sheet for sheet in relative if not sheet.image]
    if lost and len(lost) == len(relative):
        raise RarebirdError(
            f"{lost[0].file} gives shares of an image's size, but its image was not found. "
            "Give the images with --images."
        )
    if lost:
        log.warning("Left out %d files that have no image, such as %s", len(lost), lost[0].file)


def _in_pixels(sheet: Sheet) -> Sheet:
    if sheet.in_fractions and sheet.rows:
        if not sheet.image:
            return sheet._replace(rows=[])
        scene = read_scene(sheet.image, sheet.image.name)
        return _mapped(sheet, np.diag([scene.width, scene.height]), (0, 0))
    is_photo = isinstance(sheet.image, Path) and sheet.image.suffix.lower() in (".jpg", ".jpeg")
    if sheet.size and is_photo and isinstance(sheet.image, Path):
        sheet = _as_shown(sheet, sheet.image, sheet.size)
    return _resized(sheet)


def _resized(sheet: Sheet) -> Sheet:
    """People label a small copy of a scene. Under its own name, the size may just be stale."""
    if not (sheet.image and sheet.size and sheet.rows):
        return sheet
    endings = {path.suffix.lower() for path in map(Path, sheet.references) if is_image(path)}
    is_copy = endings and Path(sheet.image.name).suffix.lower() not in endings
    if not (is_copy or sheet.was_in_shares):
        return sheet
    try:
        scene = read_scene(sheet.image, sheet.image.name)
    except RarebirdError:  # it is reported by the verbs that need its pixels
        return sheet
    size = scene.width, scene.height
    zoom = np.divide(size, sheet.size)
    if size == sheet.size or abs(zoom[0] / zoom[1] - 1) > 1 / min(*size, *sheet.size):
        return sheet
    log.info("%s was labelled at %d × %d px, so its boxes are resized.", scene.name, *sheet.size)
    return _mapped(sheet, np.diag(zoom), (0, 0))._replace(size=size)


def _as_shown(sheet: Sheet, photo: Path, stated: tuple[int, int]) -> Sheet:
    """A tool that ignored the photo's EXIF turn gives itself away by the size that it states."""
    backwards = _SIDEWAYS.get(turn_of_photo(photo))
    if backwards is None or stated[0] == stated[1]:
        return sheet
    scene = read_scene(photo, photo.name)
    shown = scene.width, scene.height
    if stated != shown[::-1]:
        return sheet
    swap = np.array([[0, 1], [1, 0]]) * np.where(backwards, -1, 1)
    return _mapped(sheet, swap, tuple(np.multiply(backwards, shown)))._replace(size=shown)


def _mapped(sheet: Sheet, matrix: np.ndarray, shift: tuple[float, ...]) -> Sheet:
    rows = [
        row._replace(points=(np.reshape(row.points, (-1, 2)) @ matrix + shift).ravel().tolist())
        for row in sheet.rows
    ]
    return sheet._replace(rows=rows)
