"""Which of a folder's files are the labels."""

import logging
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from rarebird.core import limits
from rarebird.core.errors import RarebirdError
from rarebird.io.labels.nearby import LABEL_FOLDER
from rarebird.io.layers import task1
from rarebird.io.markup import read_json, read_xml
from rarebird.io.rasters.finding import is_image, without_suffix
from rarebird.io.sheet import Format, Sheet
from rarebird.io.text import count_marks, numbered_lines

log = logging.getLogger(__name__)

_NOT_LABELS = {"readme", "license", "licence", "classes", "notes"}
_IMAGE_LISTS = {"train", "val", "valid", "trainval", "test"}
_LEAST_BOX_BYTES = 2

Rank = tuple[bool, bool, bool]


def read_best(
    path: Path, files: Sequence[Path], formats: Sequence[Format]
) -> tuple[Format, list[Sheet]]:
    """The sheets of the first format that has oriented boxes which somebody drew, if any has."""
    pictures = {file.with_suffix("") for file in files if is_image(file)}
    if path.is_dir():
        files = [
            f
            for f in files
            if f.name.lower().partition(".")[0] not in _NOT_LABELS or f.with_suffix("") in pictures
        ]
    sets = _sort_by_format(files, formats, pictures)
    results: dict[Format, list[Sheet]] = {}
    for each, its_files in sets.items():
        check_count(its_files, each.MARKS, path)
        results[each] = _best_sets([sheet for file in its_files for sheet in each.read(file)])
        if not any(_rank(results[each])):
            break
    if not results:
        raise _no_labels(path, files, formats)
    chosen = min(results, key=lambda each: _rank(results[each]))
    for other in (each for each in sets if each is not chosen):
        place = sets[other][0] if len(sets[other]) == 1 else sets[other][0].parent
        log.info("Using the %s labels, not the %s ones in %s", chosen.NAME, other.NAME, place)
    return chosen, results[chosen]


def _sort_by_format(
    files: Sequence[Path], formats: Sequence[Format], pictures: set[Path]
) -> dict[Format, list[Path]]:
    """Each format with all its files, so that a bad one is reported and not passed over."""
    # A damaged text file looks like any other text, so those go by their folder.
    kinds: dict[Path, Format] = {}
    for file in files:
        if _kind_key(file) not in kinds:
            possible = (each for each in formats if file.suffix.lower() in each.SUFFIXES)
            if found := next((each for each in possible if each.recognises(file)), None):
                kinds[_kind_key(file)] = found
    sets: dict[Format, list[Path]] = {each: [] for each in formats}
    text_format = min(
        (kinds[key] for key in kinds if key.name == "*.txt"), key=formats.index, default=None
    )
    labelled = {(key.parent, key.suffix.lower()) for key in kinds}
    folder_names = {key.parent.name for key, each in kinds.items() if each is text_format}
    passed_over = []
    for file in files:
        suffix, has_image = file.suffix.lower(), file.with_suffix("") in pictures
        kind = kinds.get(_kind_key(file))
        if suffix == ".txt" and file.stem in _IMAGE_LISTS and not has_image:
            kind = kind if kind and kind.recognises(file) else None
        elif suffix == ".txt" and text_format and not kind:
            in_place = file.parent.name in folder_names or LABEL_FOLDER.search(
                file.parent.parent.name
            )
            kind = text_format if has_image or in_place else None
            passed_over += [file] * (not kind)
        elif not kind and (file.parent, suffix) in labelled and suffix in (".xml", ".json"):
            (read_xml if suffix == ".xml" else read_json)(
                file
            )  # a whole file of another kind is fine
        if kind:
            sets[kind].append(file)
    if passed_over:
        log.warning("Passed over text files that hold no labels, such as %s", passed_over[0])
    return {each: its_files for each, its_files in sets.items() if its_files}


def _kind_key(file: Path) -> Path:
    is_text = file.suffix.lower() == ".txt" and not task1.recognises(file)
    return file.with_name("*.txt") if is_text else file


def _best_sets(sheets: list[Sheet]) -> list[Sheet]:
    """Of sets in one format, drop those that say the same of the same images, or less."""
    sets: dict[Path, list[Sheet]] = {}
    for sheet in sheets:
        is_for_one = sheet.file.stem in sheet.references and not sheet.is_partial
        sets.setdefault(sheet.file.parent if is_for_one else sheet.file, []).append(sheet)
    ranks = {place: _rank(its_sheets) for place, its_sheets in sets.items()}
    best = min(ranks.values(), default=(True, True, True))
    covered = {_stem(sheet) for place in sets if ranks[place] == best for sheet in sets[place]}
    kept, layers = [], set()
    for place, its_sheets in sets.items():
        _, is_detected, _ = ranks[place]
        is_lesser = ranks[place] > best and (is_detected or covered >= set(map(_stem, its_sheets)))
        is_copy = its_sheets[0].is_partial and place.with_suffix("") in layers
        if is_lesser or is_copy:
            log.info("Passed over %s, because other labels cover its images.", place)
        else:
            kept += its_sheets
            layers.add(place.with_suffix("") if place.name else place)
    return kept


def _stem(sheet: Sheet) -> str:
    return without_suffix(sheet.references[0].rpartition("/")[2])


def _rank(sheets: Sequence[Sheet]) -> Rank:
    """Whether they are empty, from `detect`, and upright. The least is best."""
    return (
        not any(sheet.rows for sheet in sheets),
        all(sheet.is_detected for sheet in sheets),
        all(row.upright for sheet in sheets for row in sheet.rows),
    )


def check_count(files: Sequence[Path], marks: Sequence[bytes], path: Path) -> None:
    if not marks or sum(file.stat().st_size for file in files) < _LEAST_BOX_BYTES * limits.BOXES:
        return
    totals = np.zeros(len(marks), dtype=int)
    for file in files:
        totals += count_marks(file, marks)
        limits.refuse_past(limits.BOXES, totals.max(), "boxes", path, "Give a part of it.")


def _no_labels(path: Path, files: Sequence[Path], formats: Sequence[Format]) -> RarebirdError:
    known = f"rarebird reads {', '.join(each.NAME for each in formats)}"
    for file in files:
        suffix = file.suffix.lower()
        if suffix in (".xml", ".json"):
            (read_xml if suffix == ".xml" else read_json)(file)  # says so if it is damaged
        elif suffix == ".txt" and (lines := numbered_lines(file)):
            number, line = lines[0]
            return RarebirdError(
                f"{file}, line {number}: {line[:60]!r} is not a box. {known}; a DOTA row is "
                "'x1 y1 x2 y2 x3 y3 x4 y4 class'."
            )
    return RarebirdError(f"No boxes in {path}. {known}.")
