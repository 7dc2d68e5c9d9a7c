"""A look at a few blocks of an image, to settle how all of it is rendered."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import product
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from rasterio.enums import ColorInterp
from rasterio.windows import Window

from rarebird.core.errors import RarebirdError
from rarebird.core.reading import Reading, Stretch, Values
from rarebird.io.rasters.bands import COLOUR, Choice, band_names, choose_bands
from rarebird.io.rasters.rendering import Rendering, as_amplitudes, has_palette, is_complex, is_deep

_BLOCK, _CORNER = 128, 4
_BLOCKS_A_SIDE = (8, 32, 128)  # more only if the first are nearly all nodata
_ENOUGH = 2**14
_PERCENTILES = (0.5, 50, 99.5)
_LEAST_SPAN = 12  # steps between neighbours, so that an empty sea is not stretched into noise
_DECIBELS = (-60, -2)  # where the median of calibrated radar lies
# What 255 becomes when 8-bit pixels are saved in a wider type.
_WHITES = (1, 255, 1020, 1023, 2040, 2047, 4080, 4095, 10_000, 16_320, 16_383, 65_280, 65_535)
_MANY_LEVELS = 8
_FULL_RANGES, _FILLED = (1, 255, 1023, 2047, 4095, 16_383, 65_535), 0.65
_COLLARS = (0, 65_535)


@dataclass(frozen=True)
class Survey:
    rendering: Rendering
    bands: Choice
    band_count: int
    is_widened: bool = False
    """Whether it is an 8-bit picture in a wider type, which its stretches turn back exactly."""
    is_out_of_range: bool = False
    """Whether it keeps its own stretches, because the model's would blank it."""

    def under(self, stretches: Sequence[Stretch]) -> Self:
        """With a model's stretches, so that like ground looks alike in every image."""
        own = self.rendering.stretches
        if self.is_widened or not (own and stretches):
            return self
        if len(own) != len(stretches) or not all(map(_suits, stretches, own, strict=True)):
            return replace(self, is_out_of_range=True)
        return replace(self, rendering=replace(self.rendering, stretches=tuple(stretches)))


def survey(dataset: Any, reading: Reading, image: str) -> Survey:
    """What a model was told of its own images is used only where it fits these."""
    if reading.learned_values and not reading.values and is_deep(dataset):
        with suppress(RarebirdError):
            told = _survey(dataset, replace(reading, values=reading.learned_values), image)
            if not told.is_out_of_range:
                return told
    return _survey(dataset, reading, image)


def _survey(dataset: Any, reading: Reading, image: str) -> Survey:
    if has_palette(dataset):
        rendering = Rendering((1,), alpha=_alpha_band(dataset, (1,)))
        return Survey(rendering, choose_bands(COLOUR, reading, image), len(COLOUR))
    is_paired = _is_paired(dataset, reading.values)
    names = band_names(dataset, is_paired)
    bands = choose_bands(names, reading, image)
    rendering = Rendering(tuple(n + 1 for n in bands.positions))
    if is_paired:
        rendering = Rendering(tuple(2 * n + half for n in bands.positions for half in (1, 2)), "iq")
    rendering = replace(rendering, alpha=_alpha_band(dataset, rendering.indexes))
    rendering = replace(rendering, fill=_collar(dataset, rendering))
    if not is_deep(dataset):
        return Survey(rendering, bands, len(names))

    sample = _sample(dataset, rendering)
    if not (is_paired or is_complex(dataset)):
        values = _kind_of_values(sample, dataset.units[bands.positions[0]], reading.values)
        rendering, sample = replace(rendering, values=values), as_amplitudes(sample, values)
    stretches = tuple(_stretch(channel) for channel in sample)
    white = _widened_white(sample)
    if top := white or _filled_range(sample, stretches):
        stretches = tuple(Stretch(0, each.median, top) for each in stretches)
    is_widened = white not in (None, 255)  # a dark sea is whole numbers under 255 too
    result = Survey(replace(rendering, stretches=stretches), bands, len(names), is_widened)
    return result.under(reading.stretches)


def _sample(dataset: Any, rendering: Rendering) -> NDArray[Any]:
    """Amplitudes (channels, rows, columns): blocks that hold some data, one below another."""
    for count in _BLOCKS_A_SIDE:
        blocks = (rendering.amplitudes(dataset, *block) for block in _blocks(dataset, count))
        kept = [block for block in blocks if not np.isnan(block).all()]
        enough = sum(np.isfinite(block[0]).sum() for block in kept) >= _ENOUGH
        if enough or count * _BLOCK >= max(dataset.shape):
            break
    channels = len(rendering.indexes) // (1 + (rendering.values == "iq"))
    return np.concatenate(kept[:: len(kept) // 128 + 1] or [np.zeros((channels, 1, 1))], axis=1)


def _blocks(dataset: Any, count: int) -> Iterator[tuple[Window, tuple[int, int]]]:
    """Whole blocks, because thinning out a scene's pixels would decode every one of them."""
    height, width = (min(extent, _BLOCK) for extent in dataset.shape)
    starts = (
        np.linspace(0, extent - side, min(count, -(-extent // side))).astype(int).tolist()
        for extent, side in zip(dataset.shape, (height, width), strict=True)
    )
    for top, left in product(*starts):
        yield Window(left, top, width, height), (height, width)


def _alpha_band(dataset: Any, chosen: tuple[int, ...]) -> int | None:
    bands = zip(dataset.indexes, dataset.colorinterp, dataset.descriptions, strict=True)
    for index, mark, description in bands:
        is_marked = mark == ColorInterp.alpha and not description
        if index not in chosen and (is_marked or (description or "").lower() == "alpha"):
            # GDAL marks any fourth band of bytes as alpha, and infrared can be zero over water.
            is_doubtful = is_marked and index == 4 and dataset.driver in ("GTiff", "VRT")
            return None if is_doubtful and _has_shades(dataset, index) else index
    return None


def _has_shades(dataset: Any, index: int) -> bool:
    """Where an alpha band is not zero, it is nearly all one number."""
    values = np.stack([dataset.read(index, window=window) for window, _ in _blocks(dataset, 3)])
    return (values == values.max()).sum() < (values > 0).sum() / 2


def _collar(dataset: Any, rendering: Rendering) -> int | None:
    """The number round a scene, which warping and Sentinel-1 leave without declaring it nodata."""
    if not (is_deep(dataset) or dataset.crs or dataset.gcps[0]):
        return None
    height, width = (min(extent, _CORNER) for extent in dataset.shape)
    for top, left in product((0, dataset.height - height), (0, dataset.width - width)):
        stored, valid = rendering.stored(dataset, Window(left, top, width, height), (height, width))
        for fill in _COLLARS:
            if valid.all() and (stored == fill).all():
                return fill
    return None


def _is_paired(dataset: Any, asked: Values | None) -> bool:
    """Whether real bands are I and Q by turns: centred on zero, and unrelated to each other."""
    if is_complex(dataset) or not is_deep(dataset):
        return False
    if asked == "iq" and dataset.count % 2:
        raise RarebirdError(f"--values iq needs bands in pairs, not {dataset.count}. Leave it out.")
    if asked or dataset.count not in (2, 4, 8) or dataset.dtypes[0].startswith("uint"):
        return asked == "iq"
    signs = np.nan_to_num(np.sign(_sample(dataset, Rendering(dataset.indexes))))
    signs = signs.reshape(dataset.count, -1)
    leanings = np.concatenate([signs, signs[::2] * signs[1::2]])
    return bool((abs(leanings.sum(axis=1)) < 0.25 * abs(leanings).sum(axis=1)).all())


def _kind_of_values(sample: NDArray[Any], unit: str | None, asked: Values | None) -> Values:
    """Power can't be told from amplitude, so a model that learned on it may meet decibels too."""
    least, most = _DECIBELS
    median = np.median(sample[np.isfinite(sample)])
    seems_decibels = (unit or "").lower() == "db" or least < median < most
    if asked in (None, "power") and seems_decibels:
        return "decibels"
    return asked or "linear"


def _stretch(channel: NDArray[Any]) -> Stretch:
    numbers, steps = (each[np.isfinite(each)] for each in (channel, abs(np.diff(channel))))
    if not len(numbers):
        return Stretch(0, 0, 1)
    black, median, white = np.percentile(numbers, _PERCENTILES).tolist()
    white = max(white, black + _LEAST_SPAN * float(np.median(steps) if len(steps) else 0))
    if white == black:  # a few objects on flat ground
        black, white = float(numbers.min()), float(numbers.max())
    if white == black:
        black, white = min(black, 0), max(white, 0) or 1
    return Stretch(black, median, white)


def _widened_white(sample: NDArray[Any]) -> float | None:
    """The white under which every value is one of 256 even steps from zero, if there is one."""
    levels = np.unique(sample[np.isfinite(sample)]).astype(np.float64)
    if len(levels) > 256 or levels[0] < 0:
        return None
    # Wide steps also fall on narrower ones; but a few values fall on wide ones by chance.
    for white in sorted(_WHITES, reverse=len(levels) >= _MANY_LEVELS):
        step, slack = white / 255, 1 if white > 255 else white / 255 / 100
        steps = (levels / step).round()
        is_even = (abs(levels - steps * step) < slack).all() and np.diff(steps).all()
        if is_even and levels[-1] <= white:
            return white
    return None


def _filled_range(sample: NDArray[Any], stretches: Sequence[Stretch]) -> float | None:
    """The top of the bit depth, if a colour image fills most of it and so is ready to be shown."""
    tops = (top for top in _FULL_RANGES if np.nanmax(sample) <= top)
    if len(stretches) != 3 or not (top := next(tops, None)):
        return None
    black, _, white = np.transpose(stretches) / top
    return top if 0 <= black.min() < 1 - _FILLED and white.max() > _FILLED else None


def _suits(learned: Stretch, own: Stretch) -> bool:
    """Open sea may be a little under the black of a coast, but not at a 16th of its median."""
    darkest = learned.black - (learned.white - learned.black) / 20
    if learned.median > 0:
        darkest = max(darkest, learned.median / 16)
    return darkest <= own.median <= learned.white
