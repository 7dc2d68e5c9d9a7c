"""Reading labels. To add a format, write a module like `dota.py` and list it in `FORMATS`."""

import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Protocol

from rarebird.core.errors import RarebirdError
from rarebird.core.labels import Label, Labels
from rarebird.io.images import visible_files
from rarebird.io.labels import dota, hrsc, nwpu
from rarebird.io.labels.pairing import pair_with_images
from rarebird.io.text import numbered_lines

log = logging.getLogger(__name__)


class Format(Protocol):
    NAME: str
    SUFFIX: str
    UPRIGHT: bool

    def recognises(self, file: Path) -> bool: ...

    def read(self, file: Path, image: str) -> Iterator[Label]: ...


FORMATS: tuple[Format, ...] = (dota, hrsc, nwpu)  # oriented first: the first found is used

_NOT_LABELS = {"readme", "license", "licence", "classes", "notes"}


def read_labels(path: Path, images: Path | None = None, *, in_depth: bool = True) -> Labels:
    """Read a label file, or a folder of them, and find the images beside it or in `images`."""
    if not path.exists():
        raise RarebirdError(f"There are no labels at {path}. Check the path.")
    label_format, files = _find_label_files(path, in_depth)
    pairs = pair_with_images(files, path, images)
    rows = [row for file, (name, _) in pairs.items() for row in label_format.read(file, name)]
    return Labels.from_rows(rows, dict(pairs.values()), upright=label_format.UPRIGHT)


def _find_label_files(path: Path, in_depth: bool) -> tuple[Format, list[Path]]:
    """One format, and all its files, so that a bad one is reported and not passed over."""
    files = [path]
    if path.is_dir():
        files = [file for file in visible_files(path) if file.stem.lower() not in _NOT_LABELS]
        files = [file for file in files if in_depth or file.parent == path]
    sets: dict[Path, Format] = {}
    for file in files:
        for each in FORMATS:
            if file.parent not in sets and _may_hold(file, each) and each.recognises(file):
                sets[file.parent] = each
    if not sets:
        raise _no_labels(path, files)

    chosen = min(sets.values(), key=FORMATS.index)
    for folder, other in sets.items():
        if other is not chosen:
            log.info(
                "Using the %s labels. For the %s ones, give %s", chosen.NAME, other.NAME, folder
            )
    return chosen, [f for f in files if sets.get(f.parent) is chosen and _may_hold(f, chosen)]


def _may_hold(file: Path, label_format: Format) -> bool:
    return file.suffix.lower() == label_format.SUFFIX


def _no_labels(path: Path, files: list[Path]) -> RarebirdError:
    known = ", ".join(f"{each.NAME} ({each.SUFFIX})" for each in FORMATS)
    for file in files:
        if any(_may_hold(file, each) for each in FORMATS) and (lines := numbered_lines(file)):
            number, line = lines[0]
            return RarebirdError(
                f"{file}, line {number}: {line[:60]!r} is not a box. rarebird reads {known} "
                "labels; a DOTA row is 'x1 y1 x2 y2 x3 y3 x4 y4 class'."
            )
    return RarebirdError(f"No boxes in {path}. rarebird reads {known} labels.")
