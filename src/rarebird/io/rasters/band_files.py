"""Files that are the bands of one image, as Landsat's and Sentinel-2's are."""

import logging
import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from rarebird.core.address import Address, BandFiles
from rarebird.core.errors import RarebirdError
from rarebird.io.folders import is_product
from rarebird.io.rasters.dataset import open_dataset

log = logging.getLogger(__name__)

_BAND = re.compile(
    r"(?P<before>(.*[^a-z0-9])?)"
    r"(?P<band>b(and)?_?(?P<number>\d\d?a?)|red|green|blue|nir|[hv]{2})"
    r"(?P<after>([^a-z0-9].*)?)",
    re.I,
)
_SEPARATORS = "_-. "


class _Ground(NamedTuple):
    bands: int
    crs: Any
    bounds: Any
    pixel: float

    def is_under(self, other: "_Ground") -> bool:
        """Bands of unlike resolution may differ by a pixel."""
        slack = max(self.pixel, other.pixel) if self.crs else 0
        gaps = (abs(a - b) for a, b in zip(self.bounds, other.bounds, strict=True))
        return self.crs == other.crs and max(gaps) <= slack


def join_band_files(files: Sequence[Path]) -> list[Address]:
    """The same files, but those that differ only in a band's name and cover one ground are one."""
    families: dict[tuple[Path, str, str], list[tuple[re.Match[str], Path]]] = defaultdict(list)
    for file in files:
        if match := _BAND.fullmatch(file.stem):
            families[file.parent, match["before"], match["after"] + file.suffix].append(
                (match, file)
            )

    images: dict[Path, Address] = {file: _with_bands(file) for file in files}
    for (folder, before, after), members in families.items():
        if len(members) < 2 or not (ground := _shared_ground(members)):
            continue
        stem = before.rstrip(_SEPARATORS) or folder.absolute().name
        image = BandFiles(folder / (stem + after), _named(members))
        if image.path in images:  # the bands were split from it
            del images[image.path]
        for _, file in members:
            del images[file]
        # A product's masks and quick-looks would be searched, and all objects counted again.
        for file in [f for f, each in images.items() if f == each and f.parent == folder]:
            other = _ground_of(file) if ground.crs and file.name.startswith(before) else None
            if other and other.is_under(ground) and not _BAND.fullmatch(file.stem):
                log.info("Passed over %s, which goes with the bands of %s.", file, image.name)
                del images[file]
        images[image.path] = image
    return list(images.values())


def _shared_ground(members: Sequence[tuple[re.Match[str], Path]]) -> _Ground | None:
    grounds = [ground for _, file in members if (ground := _ground_of(file))]
    if not grounds or not all(each.bands == 1 and each.is_under(grounds[0]) for each in grounds):
        return None
    # With no coordinates to compare, `tile_B1` and `tile_B2` may be squares of a grid.
    is_numbered = any(match["number"] for match, _ in members)
    return None if is_numbered and not grounds[0].crs else grounds[0]


def _ground_of(file: Path) -> _Ground | None:
    """None for a damaged file, which is reported when it is read."""
    try:
        with open_dataset(file) as dataset:
            return _Ground(dataset.count, dataset.crs, dataset.bounds, max(dataset.res))
    except RarebirdError:
        return None


def _named(members: Sequence[tuple[re.Match[str], Path]]) -> tuple[tuple[str, Path], ...]:
    """In the order of their numbers. Of two files of one band, the first is taken."""
    bands: dict[str, Path] = {}
    for match, file in sorted(members, key=lambda m: int((m[0]["number"] or "0").rstrip("aA"))):
        bands.setdefault(f"B{match['number']}" if match["number"] else match["band"], file)
    return tuple(bands.items())


def _with_bands(file: Path) -> Address:
    """A Sentinel-2 product is its bands. The finest of each sorts first."""
    inside = sorted(file.glob("GRANULE/*/IMG_DATA/**/*.jp2")) if is_product(file) else []
    members = [(match, each) for each in inside if (match := _BAND.fullmatch(each.stem))]
    return BandFiles(file, _named(members)) if members else file
