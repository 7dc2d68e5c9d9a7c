"""Chips as pixels, read as scenes are."""

import logging
from collections.abc import Mapping, Sequence

import numpy as np

from rarebird.core.address import Address
from rarebird.core.arrays import Pixels
from rarebird.core.framing import Framing
from rarebird.core.progress import each_of
from rarebird.core.reading import Reading
from rarebird.core.scene import usual_resolution
from rarebird.data.alike import read_alike
from rarebird.io.rasters.raster import Raster, check_image

log = logging.getLogger(__name__)

_SIDES = (32, 96)
_UNLIKE = 1.5


def check_chips(chips: Mapping[str, Address], reading: Reading) -> list[Raster]:
    names = each_of("Checking the chips", list(chips))
    return [check_image(chips[name], name, reading) for name in names]


def choose_framing(
    rasters: Sequence[Raster], asked: Reading, side: int | None
) -> tuple[Framing, list[Raster]]:
    """The framing in which a chip of the usual size fills the square, and the chips read by it."""
    scenes = [raster.scene for raster in rasters]
    resolution = usual_resolution(scenes)
    usual = _usual_side(rasters, resolution)
    # An object is in the middle of its chip, and must not be clipped to white.
    middles = [
        np.array([[s.width / 2, s.height / 2, s.width / 4, s.height / 4, 0]]) for s in scenes
    ]
    reading, alike = read_alike(list(zip(rasters, middles, strict=True)), asked)
    side = side or round(np.clip(usual, *_SIDES))
    return Framing(side, side / usual, resolution, reading), alike


def frame(rasters: Sequence[Raster], framing: Framing) -> Pixels:
    """(N, side, side, 3): the middle of each chip, with black round one that is smaller."""
    usual, learned = _usual_side(rasters, framing.resolution_m), framing.side / framing.scale
    if not 1 / _UNLIKE < usual / learned < _UNLIKE:
        log.warning(
            "These chips are about %.0f px, and those learned from were %.0f. They are cut or "
            "padded, not resized, so their pixels must cover the same ground.",
            *(usual, learned),
        )
    pixels = np.empty((len(rasters), framing.side, framing.side, 3), dtype=np.uint8)
    for number, raster in enumerate(rasters):
        scale = framing.scale * raster.scene.zoom_to(framing.resolution_m)
        left, top = ((extent - framing.side) // 2 for extent in raster.size(scale))
        with raster.open() as reader:
            patch = reader.read(left, top, left + framing.side, top + framing.side, scale)
        pixels[number] = patch.pixels
    return pixels


def _usual_side(rasters: Sequence[Raster], resolution: float | None) -> float:
    scenes = (raster.scene for raster in rasters)
    return float(np.median([max(s.width, s.height) * s.zoom_to(resolution) for s in scenes]))
