"""Which labels to use, where a folder holds several sets."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from rarebird.core.errors import RarebirdError
from rarebird.core.labels import Label
from rarebird.io.rasters.finding import without_suffix
from rarebird.io.sheet import Format, Sheet
from rarebird.io.text import check_box_count

log = logging.getLogger(__name__)


class _Rank(NamedTuple):
    """The least is best."""

    is_empty: bool
    is_detected: bool
    is_classless: bool
    is_upright: bool


def read_best(path: Path, sets: Mapping[Format, Sequence[Path]]) -> tuple[Format, list[Sheet]]:
    """The sheets of the first format that has oriented boxes which somebody drew, if any has."""
    results: dict[Format, list[Sheet]] = {}
    for each, files in sets.items():
        try:
            check_box_count(files, each.MARKS, path)
            results[each] = _best_sets([sheet for file in files for sheet in each.read(file)])
        except RarebirdError as error:
            if all(_rank(sheets)[:2] != (False, False) for sheets in results.values()):
                raise
            log.warning("Passed over the %s files. %s", each.NAME, error)
        if each in results and not any(_rank(results[each])):
            break
    chosen = min(results, key=lambda each: _rank(results[each]))
    for other in (each for each in sets if each is not chosen):
        place = sets[other][0] if len(sets[other]) == 1 else sets[other][0].parent
        log.info("Using the %s labels, not the %s ones in %s", chosen.NAME, other.NAME, place)
    return chosen, results[chosen]


def _best_sets(sheets: list[Sheet]) -> list[Sheet]:
    """Of sets in one format, drop finds, copies, and lesser labels of the same images."""
    sets: dict[Path, list[Sheet]] = {}
    for sheet in sheets:
        is_for_one = sheet.file.stem in sheet.references and not sheet.is_partial
        sets.setdefault(sheet.file.parent if is_for_one else sheet.file, []).append(sheet)
    ranks = {place: _rank(its_sheets) for place, its_sheets in sets.items()}
    best = min(ranks.values(), default=_rank([]))
    covered = {_stem(sheet) for place in sets if ranks[place] == best for sheet in sets[place]}
    kept, layers = [], set()
    for place, its_sheets in sets.items():
        rank, first = ranks[place], its_sheets[0]
        # Layers add up, unless one is the same in another kind of file.
        is_covered = not first.is_partial and covered >= set(map(_stem, its_sheets))
        is_copy = first.is_partial and first.file.with_suffix("") in layers
        if is_copy or (rank > best and (rank.is_detected or is_covered)):
            log.info("Passed over %s, because better labels cover its images.", place)
        else:
            kept += its_sheets
            layers.add(first.file.with_suffix(""))
    return kept


def _stem(sheet: Sheet) -> str:
    return without_suffix(sheet.references[0].rpartition("/")[2])


def _rank(sheets: Sequence[Sheet]) -> _Rank:
    filled = [sheet for sheet in sheets if sheet.rows]
    return _Rank(
        is_empty=not filled,
        is_detected=bool(filled) and all(sheet.is_detected for sheet in filled),
        is_classless=all(sheet.is_classless for sheet in filled),
        is_upright=all(_is_level(row) for sheet in filled for row in sheet.rows),
    )


def _is_level(row: Label) -> bool:
    """DOTA's upright labels are written as its oriented ones are."""
    return row.upright or len(set(row.points[::2])) == len(set(row.points[1::2])) == 2
