"""The grid of overlapping tiles that covers a scene."""

import math
from dataclasses import dataclass

import numpy as np

from rarebird.core.arrays import Floats


@dataclass(frozen=True, eq=False)
class TileGrid:
    """Tiles of one size, row by row. The last of a row or column may reach past the scene."""

    windows: Floats
    """(T, 4): left, top, right, bottom, in whole pixels."""
    territories: Floats
    """(T, 4): the part of the plane that each tile sees best. Sides with no neighbour are ±inf."""


def cover(width: int, height: int, max_side: int, overlap: int, multiple: int) -> TileGrid:
    """The fewest tiles, and the smallest such, that cover a scene with at least `overlap`."""
    columns = _cover_axis(width, max_side, overlap, multiple)
    rows = _cover_axis(height, max_side, overlap, multiple)
    x, y = np.tile(columns, (len(rows), 1)), np.repeat(rows, len(columns), axis=0)
    interleaved = np.stack([x, y], axis=-1).reshape(-1, 8)
    return TileGrid(windows=interleaved[:, :4], territories=interleaved[:, 4:])


def _cover_axis(extent: int, max_side: int, overlap: int, multiple: int) -> Floats:
    """(n, 4): each tile's start and end, then its territory's."""
    count = max(1, math.ceil((extent - overlap) / (max_side - overlap)))
    side = multiple * math.ceil((extent + (count - 1) * overlap) / count / multiple)
    starts = np.linspace(0, max(extent - side, 0), count).round()
    borders = np.concatenate([[-np.inf], (starts[1:] + starts[:-1] + side) / 2, [np.inf]])
    return np.stack([starts, starts + side, borders[:-1], borders[1:]], axis=1)


def devkit_starts(extent: int, side: int, stride: int) -> list[int]:
    """Where the DOTA devkit's tiles start along one axis: the last is pulled back to the border."""
    last = max(extent - side, 0)
    return [*range(0, last, stride), last]
