"""Files that are the bands of one image, as Landsat's and Sentinel-2's are."""

import logging
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from rarebird.core.address import Address, BandFiles
from rarebird.core.errors import RarebirdError
from rarebird.io.folders import is_product
from rarebird.io.rasters.dataset import open_dataset

log = logging.getLogger(__name__)

# The last name of a band counts, so `red_farm_B4` is band 4.
_BAND = re.compile(
    r"(?P<before>(.*[^a-z0-9])?)"
    r"(?P<band>b(and)?_?(?P<number>\d\d?a?)|red[ _-]?edge|red|green|blue|nir|[hv]{2})"
    r"(_\d\dm|_vcid_\d)?(?P<after>([^a-z0-9].*)?)",
    re.I,
)
_BEFORE_A_BAND = re.compile(r"(_S[RT])?[-_. ]*$")  # Landsat's reflectance and temperature
_COMPANION = re.compile(
    r"(?<![a-z])(qa|scl|tci|aot|wvp|msk|mask|udm|st_[a-z]+|[sv][az]a|dem|(inc|ls)_map|area|rgb"
    r"|thumb|browse|preview|quick)(?![a-z])|\.(png|jpe?g)$",
    re.I,
)


class _Band(NamedTuple):
    name: str
    number: int
    file: Path


class _Ground(NamedTuple):
    bands: int
    crs: Any
    bounds: Any
    pixel: float

    def is_under(self, other: _Ground) -> bool:
        """Bands of unlike resolution may differ by a pixel."""
        slack = max(self.pixel, other.pixel) if self.crs else 0
        gaps = (abs(a - b) for a, b in zip(self.bounds, other.bounds, strict=True))
        return self.crs == other.crs and max(gaps) <= slack


def join_band_files(files: Sequence[Path], *, keep_companions: bool = False) -> list[Address]:
    """The same files, but those that differ only in a band's name and cover one ground are one.

    A product's masks and quick-looks are left out, or all its objects would be counted again.
    """
    ground_of, present = cache(_ground_of), set(files)
    companions = defaultdict(list)
    for file in files:
        if _COMPANION.search(file.name) and not keep_companions:
            companions[file.parent].append(file)

    joined: list[Address] = []
    spare: set[Path] = set()
    for path, bands in _families(files).items():
        grounds = [ground_of(band.file) for band in bands] if len(bands) > 1 else []
        if not (ground := _shared_ground(bands, grounds)):
            continue
        spare.update(band.file for band in bands)
        if path in present:
            log.info("Using %s, not the files of its bands.", path)
        else:
            joined.append(BandFiles(path, _in_order(bands)))
        for file in set(companions[path.parent] if ground.crs else ()) - spare - {path}:
            if (other := ground_of(file)) and other.is_under(ground):
                log.info("Passed over %s, which goes with the bands of %s.", file, path.name)
                spare.add(file)
    return [*(_with_bands(file) for file in files if file not in spare), *joined]


def _families(files: Iterable[Path]) -> dict[Path, list[_Band]]:
    """Under what each would be called as one file."""
    families = defaultdict(list)
    for file in files:
        if match := _BAND.fullmatch(file.stem):
            stem = _BEFORE_A_BAND.sub("", match["before"]) or file.absolute().parent.name
            name = f"B{match['number']}" if match["number"] else match["band"]
            number = int((match["number"] or "0").rstrip("aA"))
            whole = file.with_name(stem + match["after"] + file.suffix)
            families[whole].append(_Band(name, number, file))
    return families


def _shared_ground(bands: Sequence[_Band], grounds: Sequence[_Ground | None]) -> _Ground | None:
    known = [ground for ground in grounds if ground]
    if not known or not all(each.bands == 1 and each.is_under(known[0]) for each in known):
        return None
    # With no coordinates to compare, `tile_B1` and `tile_B2` may be squares of a grid.
    return None if any(band.number for band in bands) and not known[0].crs else known[0]


def _ground_of(file: Path) -> _Ground | None:
    """None for a damaged file, which is reported when it is read."""
    try:
        with open_dataset(file) as dataset:
            return _Ground(dataset.count, dataset.crs, dataset.bounds, max(dataset.res))
    except RarebirdError:
        return None


def _in_order(bands: Iterable[_Band]) -> tuple[tuple[str, Path], ...]:
    """Of two files of one band, such as at 10 m and at 20 m, the first is taken."""
    files: dict[str, Path] = {}
    for band in sorted(bands, key=lambda band: band.number):
        files.setdefault(band.name, band.file)
    return tuple(files.items())


def _with_bands(file: Path) -> Address:
    """A Sentinel-2 product is its bands."""
    inside = sorted(file.glob("GRANULE/*/IMG_DATA/**/*.jp2")) if is_product(file) else []
    bands = [band for family in _families(inside).values() for band in family]
    return BandFiles(file, _in_order(bands)) if bands else file
