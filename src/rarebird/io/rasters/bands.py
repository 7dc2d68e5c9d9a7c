"""The names of an image's bands, and which of them to read."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from rarebird.core.errors import RarebirdError
from rarebird.core.reading import Reading

COLOUR, GREY = ("red", "green", "blue"), ("grey",)

_MARKS = (*COLOUR, "alpha")
_POLARISATIONS = ("vv", "hh", "vh", "hv")
_POLARISATION = re.compile(r"(?<![a-z])[hv]{2}(?![a-z])")  # as in Sigma0_VV_db
_NUMBERED = re.compile(r"(?<![a-z0-9])b0?(\d\d?a?)(?![a-z0-9])")  # as in SR_B4 or B04
_HALF_A_WAVE = re.compile(r"^[iq]_")
_UNNAMED = re.compile(r"(band|layer)[ _]?(\d+)")
_SATELLITE_COLOUR = ("b4", "b3", "b2")  # Sentinel-2, and Landsat since 8
_LISTED = 20


class Choice(NamedTuple):
    positions: tuple[int, ...]
    """From 0."""
    names: tuple[str, ...]
    """What a model records, to find the same bands in another image."""
    lacks: bool = False
    """Whether these only stand in for the bands that were wanted."""


def band_names(dataset: Any, in_pairs: bool) -> list[str]:
    """In lower case, and blank where a band has none."""
    names = []
    for index, description in zip(dataset.indexes, dataset.descriptions, strict=True):
        name = (description or dataset.tags(index).get("POLARIZATION", "")).strip().lower()
        names.append("" if _UNNAMED.fullmatch(name) else name)
    if in_pairs:
        return [_HALF_A_WAVE.sub("", name) for name in names[::2]]
    # GDAL marks any three or four bands of bytes as RGBA, so descriptions are trusted first.
    unused = set(_MARKS) - set(names)
    marks = (each.name if each.name in unused else "" for each in dataset.colorinterp)
    return [name or mark for name, mark in zip(names, marks, strict=True)]


def choose_bands(names: Sequence[str], reading: Reading, image: str) -> Choice:
    shorts = _distinct_shorts(names)
    usual = _usual(shorts)
    wanted = tuple(_UNNAMED.sub(r"\2", each.lower()) for each in reading.bands)
    wanted = tuple(each if each in names else _short(each) for each in wanted)
    by_number = reading.band_count in (None, len(names))
    known = {str(n + 1): n for n in range(len(names)) if by_number}
    known |= {name: each.index(name) for each in (names, shorts) for name in each if name}
    if wanted and all(each in known for each in wanted):
        positions = tuple(known[each] for each in wanted)
        better = tuple(shorts[n] for n in positions)
        # A colour's mark may be GDAL's guess, which is why numbers were given.
        is_clear = all(name and name not in _MARKS and shorts.count(name) == 1 for name in better)
        return Choice(positions, better if is_clear else wanted)
    if wanted in ((), usual.names):
        return usual
    if wanted in (COLOUR, GREY):
        return Choice((usual.positions[1 if usual.names == COLOUR else 0],), GREY, lacks=True)
    if len(wanted) == len(names) and not any(names) and not any(map(str.isdecimal, wanted)):
        return Choice(tuple(range(len(names))), wanted, lacks=True)
    missing = next(each for each in wanted if each not in known)
    if not by_number and missing.isdecimal():
        missing += f" of {reading.band_count}"
    has = [f"{n} ({name})" if name else str(n) for n, name in enumerate(names[:_LISTED], start=1)]
    raise RarebirdError(
        f"{image} lacks the band {missing}. It has {', '.join(has)}. Choose with --bands."
    )


def _usual(names: Sequence[str]) -> Choice:
    # B1 to B4 are any four bands, but a satellite's are more, or a few of them.
    is_satellite = len(names) > 4 or "b1" not in names
    for colours in (COLOUR, _SATELLITE_COLOUR) if is_satellite else (COLOUR,):
        if set(colours) <= set(names):
            return Choice(tuple(map(names.index, colours)), COLOUR)
    if polarised := tuple(name for name in _POLARISATIONS if name in names)[:3]:
        return Choice(tuple(map(names.index, polarised)), polarised)
    first = tuple(n for n, name in enumerate(names) if name != "alpha")[:3] or (0,)
    return Choice(first, {1: GREY, 2: ("1", "2"), 3: COLOUR}[len(first)])


def _distinct_shorts(names: Sequence[str]) -> list[str]:
    """Of `sigma0_vv` and `gamma0_vv`, only the first is `vv`."""
    shorts: list[str] = []
    for name in names:
        shorts.append(name if _short(name) in shorts else _short(name))
    return shorts


def _short(name: str) -> str:
    if (polarisation := _POLARISATION.search(name)) and not _HALF_A_WAVE.match(name):
        return polarisation[0]
    numbered = _NUMBERED.search(name)
    return f"b{numbered[1]}" if numbered else name
