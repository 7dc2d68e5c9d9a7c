"""Reading labels. To add a format, write a module like `dota.py` and list it in `FORMATS`."""

import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Protocol

from rarebird.core.errors import RarebirdError
from rarebird.core.labels import Label, Labels
from rarebird.io.images import IMAGE_SUFFIXES, visible_files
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
    sets: dict[tuple[Path, str], Format] = {}  # by folder and suffix
    for each in FORMATS:
        for file in files:
            if _set_of(file) not in sets and _may_hold(file, each) and each.recognises(file):
                sets[_set_of(file)] = each
    if not sets:
        raise _no_labels(path, files)

    chosen = min(sets.values(), key=FORMATS.index)
    for (folder, _), other in sets.items():
        if other is not chosen:
            log.info("Using the %s labels, not the %s ones in %s", chosen.NAME, other.NAME, folder)
    # Empty or unreadable files count too, if they lie where labels would.
    names = {folder.name for (folder, _), each in sets.items() if each is chosen}
    files = [f for f in files if _may_hold(f, chosen) and sets.get(_set_of(f), chosen) is chosen]
    taken = [f for f in files if _set_of(f) in sets or f.parent.name in names or _has_image(f)]
    if len(taken) < len(files):
        example = min(set(files) - set(taken))
        log.warning("Passed over files that hold no %s labels, such as %s", chosen.NAME, example)
    return chosen, taken


def _set_of(file: Path) -> tuple[Path, str]:
    return file.parent, file.suffix.lower()


def _has_image(file: Path) -> bool:
    return any(file.with_suffix(suffix).exists() for suffix in IMAGE_SUFFIXES)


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
