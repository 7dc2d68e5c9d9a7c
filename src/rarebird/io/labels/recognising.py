"""Which of a folder's files hold labels, and in what format."""

import logging
from collections.abc import Sequence
from pathlib import Path

from rarebird.core.errors import RarebirdError
from rarebird.io.labels.nearby import LABEL_FOLDER
from rarebird.io.layers import task1
from rarebird.io.markup import read_json, read_xml
from rarebird.io.rasters.finding import is_image
from rarebird.io.sheet import Format
from rarebird.io.text import numbered_lines, read_text

log = logging.getLogger(__name__)

_NOT_LABELS = {"readme", "license", "licence", "classes", "notes"}
_IMAGE_LISTS = {"train", "val", "valid", "trainval", "test"}
_PARSERS = {".xml": read_xml, ".json": read_json, ".csv": read_text}


def sort_by_format(
    path: Path, files: Sequence[Path], formats: Sequence[Format]
) -> dict[Format, list[Path]]:
    """Each format that is there with all its files, so that a bad one is not passed over."""
    pictured = {file.with_suffix("") for file in files if is_image(file)}
    if path.is_dir():
        files = [f for f in files if f.with_suffix("") in pictured or not _is_aside(f, formats)]
    texts = [f for f in files if f.suffix.lower() == ".txt" and not task1.recognises(f)]
    kinds = _by_folder(texts, formats, pictured) | _one_by_one(sorted({*files} - {*texts}), formats)
    if not kinds:
        raise _no_labels(path, files, formats)
    sets = {each: [file for file, kind in kinds.items() if kind is each] for each in formats}
    return {each: its_files for each, its_files in sets.items() if its_files}


def _format_of(file: Path, formats: Sequence[Format]) -> Format | None:
    possible = (each for each in formats if file.suffix.lower() in each.SUFFIXES)
    return next((each for each in possible if each.recognises(file)), None)


def _is_aside(file: Path, formats: Sequence[Format]) -> bool:
    is_list = file.suffix == ".txt" and file.stem in _IMAGE_LISTS and not _format_of(file, formats)
    return is_list or file.name.lower().partition(".")[0] in _NOT_LABELS


def _by_folder(
    texts: Sequence[Path], formats: Sequence[Format], pictured: set[Path]
) -> dict[Path, Format]:
    """An empty or damaged text file shows no format, so it takes that of its neighbours."""
    of_folder: dict[Path, Format] = {}
    for file in texts:
        if file.parent not in of_folder and (found := _format_of(file, formats)):
            of_folder[file.parent] = found
    if not of_folder:
        return {}
    usual = min(of_folder.values(), key=formats.index)
    names = {folder.name for folder, each in of_folder.items() if each is usual}

    def lies_where_labels_do(file: Path) -> bool:
        in_split = LABEL_FOLDER.search(file.parent.parent.name)
        return bool(in_split) or file.parent.name in names or file.with_suffix("") in pictured

    taken = [file for file in texts if file.parent in of_folder or lies_where_labels_do(file)]
    if others := sorted({*texts} - {*taken}):
        log.warning("Passed over text files that hold no labels, such as %s", others[0])
    return {file: of_folder.get(file.parent, usual) for file in taken}


def _one_by_one(files: Sequence[Path], formats: Sequence[Format]) -> dict[Path, Format]:
    kinds = {file: found for file in files if (found := _format_of(file, formats))}
    labelled = {(file.parent, file.suffix) for file in kinds}
    for file in files:
        if file not in kinds and (file.parent, file.suffix) in labelled:
            _check_whole(file)  # a sidecar of another kind is fine, but not a cut-off label file
    return kinds


def _check_whole(file: Path) -> None:
    if parse := _PARSERS.get(file.suffix.lower()):
        parse(file)


def _no_labels(path: Path, files: Sequence[Path], formats: Sequence[Format]) -> RarebirdError:
    known = f"rarebird reads {', '.join(each.NAME for each in formats)}"
    for file in files:
        _check_whole(file)
        if file.suffix.lower() == ".txt" and (lines := numbered_lines(file)):
            number, line = lines[0]
            return RarebirdError(
                f"{file}, line {number}: {line[:60]!r} is not a box. {known}; a DOTA row is "
                "'x1 y1 x2 y2 x3 y3 x4 y4 class'."
            )
    return RarebirdError(
        f"No boxes in {path}. {known}. Chips in a folder for each class go to `classify`."
    )
