"""Reading tiles on one thread while a `Detector` searches them on the others."""

from collections import deque
from collections.abc import Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import groupby, islice
from typing import NamedTuple

import numpy as np

from rarebird.core.arrays import Floats, Mask
from rarebird.core.detections import Detections
from rarebird.core.detector import Detector, Level
from rarebird.core.errors import RarebirdError
from rarebird.io.rasters.raster import Patch, Raster

FIND_COLUMNS = 7
"""A find is its box in the enlarged scene's pixels, its score and its class."""

_BATCHES_AHEAD = 2
_SPOTS = np.array([(along, across) for along in (0, -1, 1) for across in (0, -1, 1)]) / 3


@dataclass(frozen=True, eq=False)
class Pass:
    """One level's look at one image."""

    key: str
    raster: Raster
    level: Level
    scale: float
    floors: Floats
    """For each class, the least score that is worth keeping."""


class Tile(NamedTuple):
    part_of: Pass
    number: int
    window: tuple[int, int, int, int]


class Outcome(NamedTuple):
    key: str
    number: int
    finds: Floats | RarebirdError


def search_tiles(detector: Detector, batch: int, tiles: Iterable[Tile]) -> Iterator[Outcome]:
    """After a tile that can't be read, the rest of its pass is given up."""
    for some, patches in _read_ahead(_read(tiles, batch)):
        this = some[0].part_of
        if isinstance(patches, RarebirdError):
            yield Outcome(this.key, some[0].number, patches)
            continue
        # A tile of one colour, as nodata is, holds nothing.
        busy = [n for n, patch in enumerate(patches) if patch.valid.any() and _is_varied(patch)]
        found = Detections.empty(detector.classes)
        if busy:
            pixels = np.stack([patches[n].pixels for n in busy])
            found = detector.predict(pixels, this.level, this.floors.min())
            found = found[found.scores >= this.floors[found.class_ids]]
            found = found[_on_data(found, np.stack([patches[n].valid for n in busy]))]
        rows = np.column_stack([found.boxes, found.scores, found.class_ids])
        owners = np.array(busy, dtype=np.intp)[found.scene_ids]
        for n, tile in enumerate(some):
            yield Outcome(
                this.key, tile.number, rows[owners == n] + (*tile.window[:2], 0, 0, 0, 0, 0)
            )


def _read(
    tiles: Iterable[Tile], batch: int
) -> Generator[tuple[list[Tile], list[Patch] | RarebirdError]]:
    for this, its_tiles in groupby(tiles, key=lambda tile: tile.part_of):
        some = list(islice(its_tiles, batch))
        try:
            with this.raster.open(rows=round(this.level.tile / this.scale)) as reader:
                while some:
                    yield some, [reader.read(*tile.window, this.scale) for tile in some]
                    some = list(islice(its_tiles, batch))  # noqa: B031
        except RarebirdError as error:
            yield some, error


def _read_ahead[Item](items: Generator[Item]) -> Iterator[Item]:
    """The generator runs wholly on one thread, because GDAL's settings belong to a thread."""
    with ThreadPoolExecutor(1, "rarebird-reader") as thread:
        try:
            coming = deque(thread.submit(next, items, None) for _ in range(_BATCHES_AHEAD))
            while (item := coming.popleft().result()) is not None:
                coming.append(thread.submit(next, items, None))
                yield item
        finally:
            thread.submit(items.close)


def _is_varied(patch: Patch) -> bool:
    first_row = patch.pixels[0]
    return bool((first_row != first_row[0]).any() or (patch.pixels != first_row).any())


def _on_data(found: Detections, valid: Mask) -> Mask:
    """By its centre; or by most of nine spots, since one glint or shadow can equal the nodata."""
    _, height, width = valid.shape
    along, across = np.moveaxis(_SPOTS * found.boxes[:, None, 2:4], -1, 0)
    offsets = (along + 1j * across) * np.exp(1j * found.boxes[:, 4:])
    columns = (found.boxes[:, :1] + offsets.real).clip(0, width - 1).astype(int)
    rows = (found.boxes[:, 1:2] + offsets.imag).clip(0, height - 1).astype(int)
    spots = valid[found.scene_ids[:, None], rows, columns]
    return spots[:, 0] | (spots.mean(axis=1) > 0.5)
