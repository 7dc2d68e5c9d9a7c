"""The names of an image's bands, and which of them to read."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from rarebird.core.errors import RarebirdError
from rarebird.core.reading import Reading

COLOUR, GREY = ("red", "green", "blue"), ("grey",)

_POLARISATIONS = ("vv", "hh", "vh", "hv")
_POLARISATION = re.compile(r"(?<![a-z])[hv]{2}(?![a-z])")  # as in Sigma0_VV_db
_NUMBERED = re.compile(r"(?<![a-z0-9])b0?(\d\d?a?)(?![a-z0-9])")  # as in SR_B4 or B04
_UNNAMED = re.compile(r"(band|layer)[ _]?\d+")
_SATELLITE_COLOUR = ("b4", "b3", "b2")  # Sentinel-2, and Landsat since 8


class Choice(NamedTuple):
    positions: tuple[int, ...]
    """From 0."""
    names: tuple[str, ...]
    """What a model records, to find the same bands in another image."""
    lacks: bool = False
    """Whether these only stand in for the bands that were wanted."""


def band_names(dataset: Any) -> list[str]:
    """Blank where a band has none."""
    names = [
        _plain(description or dataset.tags(index).get("POLARIZATION", ""))
        for index, description in zip(dataset.indexes, dataset.descriptions, strict=True)
    ]
    # GDAL marks any three or four bands of bytes as RGBA, so descriptions are trusted first.
    marked = [each.name if each.name in (*COLOUR, "alpha") else "" for each in dataset.colorinterp]
    return [name or mark * (mark not in names) for name, mark in zip(names, marked, strict=True)]


def choose_bands(names: Sequence[str], reading: Reading, image: str) -> Choice:
    wanted, usual = tuple(map(_plain, reading.bands)), _usual(names)
    if not wanted:
        return usual
    by_number = reading.band_count in (None, len(names))
    known = {str(n + 1): n for n in range(len(names)) if by_number}
    known |= {name: names.index(name) for name in names if name}
    if all(each in known for each in wanted):
        positions = tuple(known[each] for each in wanted)
        # A colour's mark may be GDAL's guess, which is why numbers were given.
        better = [names[n] if names[n] not in (*COLOUR, "alpha") else "" for n in positions]
        is_clear = all(better) and all(names.count(name) == 1 for name in better)
        return Choice(positions, tuple(better) if is_clear else wanted)
    if wanted == usual.names:
        return usual
    if wanted in (COLOUR, GREY):
        return Choice((usual.positions[1 if usual.names == COLOUR else 0],), GREY, lacks=True)
    if len(wanted) == len(names) and not any(names) and not any(map(str.isdecimal, wanted)):
        return Choice(tuple(range(len(names))), wanted, lacks=True)
    missing = next(each for each in wanted if each not in known)
    if not by_number and missing.isdecimal():
        missing += f" of {reading.band_count}"
    has = ", ".join(
        f"{n + 1} ({name})" if name else str(n + 1) for n, name in enumerate(names[:20])
    )
    raise RarebirdError(f"{image} lacks the band {missing}. It has {has}. Choose with --bands.")


def _usual(names: Sequence[str]) -> Choice:
    is_satellite = len(names) > 4 or "b1" not in names
    for colours in (COLOUR, _SATELLITE_COLOUR)[: 1 + is_satellite]:
        if set(colours) <= set(names):
            return Choice(tuple(map(names.index, colours)), COLOUR)
    if polarised := tuple(name for name in _POLARISATIONS if name in names)[:3]:
        return Choice(tuple(map(names.index, polarised)), polarised)
    first = tuple(n for n, name in enumerate(names) if name != "alpha")[:3] or (0,)
    return Choice(first, {1: GREY, 2: ("1", "2"), 3: COLOUR}[len(first)])


def _plain(name: str) -> str:
    name = name.strip().lower()
    if polarisation := _POLARISATION.search(name):
        return polarisation[0]
    if numbered := _NUMBERED.search(name):
        return f"b{numbered[1]}"
    return "" if _UNNAMED.fullmatch(name) else name
